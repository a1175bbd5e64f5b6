//! `kasen mirror reverse`: saving what only this cluster has, and cutting it off.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kasen_client::messages::FetchRequest;
use kasen_client::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_client::{Admin, Client, ErrorCode, Offset, OffsetSpec, ProducerId, TopicPartition};
use kasen_wire::records::{Batch, Marker, Outcome, batches};
use reqwest::Method;
use serde_json::{Value, json};

use super::status::{Status, Tail};
use super::{Definition, Mirrors, POLL, lines};
use crate::Target;
use crate::output::{Output, count, progress};
use crate::target::connect;

/// For a step in which no partition moves on.
const PATIENCE: Duration = Duration::from_secs(60);
const FETCH_BYTES: i32 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    definition: Definition,
    /// A new file for the records that only this cluster has [default: NAME-tail-TIME.jsonl]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Cut those records off once they are saved, so that copying can begin
    #[arg(long)]
    truncate: bool,
}

pub async fn reverse(mirrors: &Mirrors, target: &Target, args: Args, output: Output) -> Result<()> {
    let Args { definition, save, truncate } = args;
    // First, so that a wrong address changes nothing.
    let client = connect(&target.config()?).await?;
    let creation = mirrors.create(&definition, json!({ "reverse": true })).await?;
    let name = &creation.name;
    let tails = Vec::from_iter(
        outlast(mirrors, name, "comparing").await?.partitions.into_iter().filter_map(|it| it.tail),
    );
    let file = save
        .unwrap_or_else(|| format!("{name}-tail-{}.jsonl", jiff::Timestamp::now().as_millisecond()).into());
    let mut saved = 0;
    if !tails.is_empty() {
        let cluster = Admin::new(&client).describe_cluster().await?.id;
        ensure!(
            cluster.as_deref() == mirrors.0.get::<Value>("whoami").await?["cluster"].as_str(),
            "--bootstrap-server and --url lead to different clusters; give both for the one that is to follow"
        );
        saved = save_all(&client, &tails, &file)
            .await
            .with_context(|| format!("cannot save the tails in {file:?}"))?;
        if truncate {
            mirrors.call::<Value>(Method::POST, &[name, "truncate"], Some(&json!(tails))).await?;
            outlast(mirrors, name, "cutting").await?;
        }
    }
    let stopped = mirrors.describe(name).await?.partitions.into_iter().filter(|it| it.state == "stopped");
    let stopped = stopped
        .map(|it| format!("{}-{} has stopped: {}", it.topic, it.partition, it.reason.unwrap_or_default()));
    let notes = Vec::from_iter(creation.not_carried.iter().cloned().chain(stopped));
    let report = json!({
        "topics": creation.topics,
        "tails": tails,
        "file": (!tails.is_empty()).then_some(&file),
        "saved": saved,
        "truncated": truncate && !tails.is_empty(),
        "notes": notes,
    });
    output.print(&report, |_| {
        let summary = format!("Mirror {name} has {}", count(creation.topics.len(), "topic"));
        let parts = tails
            .iter()
            .map(|it| format!("{}-{} parts from its source at offset {}", it.topic, it.partition, it.common));
        let saved = format!("Saved {} in {}", count(saved, "record"), file.display());
        let outcome = match (tails.is_empty(), truncate) {
            (true, _) => vec!["Nothing is only here, so nothing had to be cut".to_owned()],
            (false, true) => vec![saved, "Cut them off".to_owned()],
            (false, false) => {
                vec![saved, "Those partitions wait; run this again with --truncate to cut them there".into()]
            }
        };
        lines([summary].into_iter().chain(parts).chain(outcome).chain(notes.iter().cloned()))
    })
}

/// Waits until no partition is in that state.
async fn outlast(mirrors: &Mirrors, name: &str, state: &str) -> Result<Status> {
    let (mut left, mut moved_at) = (0, Instant::now());
    loop {
        let status = mirrors.describe(name).await?;
        let waiting = Vec::from_iter(status.partitions.iter().filter(|partition| partition.state == state));
        let Some(first) = waiting.first() else { return Ok(status) };
        if std::mem::replace(&mut left, waiting.len()) != waiting.len() {
            moved_at = Instant::now();
        } else if moved_at.elapsed() > PATIENCE {
            let reason = first.reason.as_deref().unwrap_or("it waits for its replicas");
            bail!("{}-{} is still {state}: {reason}; run this again later", first.topic, first.partition);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Returns the number of records, once they and the file's name are on disk.
async fn save_all(client: &Client, tails: &[Tail], path: &Path) -> Result<u64> {
    let mut file = BufWriter::new(File::create_new(path)?);
    let saved = progress("Saved", None);
    for tail in tails {
        let partition = TopicPartition::new(&*tail.topic, tail.partition);
        let starts =
            Admin::new(client).list_offsets(std::slice::from_ref(&partition), OffsetSpec::Earliest).await?;
        let from = starts[&partition].max(Offset(tail.stable));
        let mut markers = BTreeMap::<(ProducerId, Offset), Outcome>::new();
        walk(client, tail, from, |batch| {
            markers
                .extend(Marker::parse(batch)?.map(|it| ((it.producer.id, batch.base_offset()), it.outcome)));
            Ok(())
        })
        .await?;
        walk(client, tail, from, |batch| {
            let (id, base) = (batch.producer_id(), batch.base_offset());
            let ending = markers
                .range((id, base)..=(id, Offset(i64::MAX)))
                .next()
                .filter(|_| batch.is_transactional());
            let is_unsettled =
                batch.is_transactional() && ending.is_none_or(|((_, at), _)| at.0 >= tail.common);
            if batch.is_control() || base.0 < tail.common && !is_unsettled {
                return Ok(());
            }
            let transaction = batch.is_transactional().then_some(match ending {
                Some((_, Outcome::Commit)) => "committed",
                Some((_, Outcome::Abort)) => "aborted",
                None => "open",
            });
            for record in batch.records(&mut Vec::new())? {
                let record = record?;
                let headers = record
                    .headers
                    .into_iter()
                    .map(|it| json!({ "key": bytes(Some(it.key)), "value": bytes(it.value) }));
                let line = json!({
                    "topic": tail.topic,
                    "partition": tail.partition,
                    "offset": record.offset,
                    "timestamp": record.timestamp,
                    "transaction": transaction,
                    "key": bytes(record.key),
                    "value": bytes(record.value),
                    "headers": Vec::from_iter(headers),
                });
                writeln!(file, "{line}")?;
                saved.inc(1);
            }
            Ok(())
        })
        .await?;
    }
    file.into_inner()?.sync_all()?;
    File::open(std::path::absolute(path)?.parent().context("it is not a file")?)?.sync_all()?;
    Ok(saved.position())
}

fn bytes(data: Option<&[u8]>) -> Value {
    match data.map(|data| (str::from_utf8(data), data)) {
        None => Value::Null,
        Some((Ok(text), _)) => json!(text),
        Some((Err(_), data)) => json!({ "base64": BASE64_STANDARD.encode(data) }),
    }
}

/// Visits each batch up to the tail's end. A consumer would hide the markers.
async fn walk(
    client: &Client,
    tail: &Tail,
    mut next: Offset,
    mut visit: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let described = Admin::new(client).describe_topic(&tail.topic).await?;
    let leader = described.partitions.get(tail.partition as usize).and_then(|partition| partition.leader);
    let failure =
        |code: ErrorCode| format!("{}-{} answered {code}; run this again", tail.topic, tail.partition);
    let leader = leader.with_context(|| failure(ErrorCode::LEADER_NOT_AVAILABLE))?;
    while next.0 < tail.end {
        let (partition, fetch_offset) = (tail.partition, next.0);
        let partitions = vec![FetchPartition {
            partition,
            fetch_offset,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        }];
        let topics = vec![FetchTopic { topic: tail.topic.clone(), partitions, ..Default::default() }];
        let request = FetchRequest { topics, max_wait_ms: 10_000, min_bytes: 1, ..Default::default() };
        let response = client.send(leader, &request, 12..=12).await?;
        let data =
            response.responses.into_iter().flat_map(|topic| topic.partitions).next().unwrap_or_default();
        ensure!(!data.error_code.is_error(), failure(data.error_code));
        for batch in batches(&data.records.map(|records| records.into_bytes()).unwrap_or_default()) {
            let batch = batch?;
            batch.verify_checksum()?;
            visit(&batch)?;
            next = batch.next_offset();
        }
        ensure!(next.0 > fetch_offset, failure(ErrorCode::OFFSET_NOT_AVAILABLE));
    }
    Ok(())
}

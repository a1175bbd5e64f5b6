//! How soon the console's pages and the metrics answer on a node with very many topics and groups.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use kasen_client::{Producer, Record};
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::{
    CreateTopicsRequest, FindCoordinatorRequest, MetadataRequest, OffsetCommitRequest,
};
use serde::Deserialize;

use super::server::Kind;
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::ask::Conversation;
use crate::broker::{Broker, TIMEOUT};
use crate::connectors::Site;
use crate::process::Run;
use crate::toolchains;

const TOPICS: u64 = 10_000;
const TOPICS_PER_GROUP: usize = 5;
const TOPICS_PER_REQUEST: usize = 250;
const RECORDS_PER_TOPIC: usize = 10;
/// The monitor has then taken samples.
const SETTLING: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
struct Timing {
    path: String,
    seconds: f64,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    toolchains::debian_packages(&["chromium"])?;
    let project = toolchains::node_packages("console/run", "interop/console", "--omit=dev")?;
    let mut node = Broker::kasen(&bench.kasen, &[])?.start()?;
    let names = Vec::from_iter((0..bench.scaled(TOPICS)).map(|index| format!("topic-{index}")));
    fill(&node, &names)?;
    commit_offsets(&node)?;
    thread::sleep(SETTLING);

    let mut pages = BTreeMap::<String, Rounds<f64>>::new();
    for round in 0..=bench.rounds {
        let timings = Command::new("node").arg(project.join("timing.js")).arg(node.url()).run(TIMEOUT)?;
        for line in timings.lines().filter(|_| round > 0) {
            let Timing { path, seconds } = serde_json::from_str(line)?;
            pages.entry(path).or_insert_with(Rounds::new).push(Kind::Kasen, seconds);
        }
    }
    for (path, rounds) in &pages {
        table.row("console", &format!("s until `{path}` is shown"), Target::Always(1.0), rounds, |it| *it);
    }
    let mut memory = Rounds::new();
    memory.push(Kind::Kasen, proc::resident_megabytes(node.process()?.pid())?);
    table.row("console", "resident MB then", Target::None, &memory, |it| *it);
    Ok(())
}

fn fill(node: &Broker, names: &[String]) -> Result<()> {
    for lot in names.chunks(TOPICS_PER_REQUEST) {
        let topic = |name: &String| CreatableTopic {
            name: name.as_str().into(),
            num_partitions: 1,
            replication_factor: 1,
            ..Default::default()
        };
        let topics = lot.iter().map(topic).collect();
        let answer = node.ask(&CreateTopicsRequest { topics, ..Default::default() })?;
        ensure!(answer.topics.iter().all(|topic| !topic.error_code.is_error()), "not made: {answer:?}");
        Site::of(node)?.with_client(async |client| {
            let producer = Producer::new(&client, Default::default())?;
            for name in lot.iter().cycle().take(lot.len() * RECORDS_PER_TOPIC) {
                producer.send(Record::new(name).key("key").value("value")).await?;
            }
            Ok(producer.close().await?)
        })?;
    }
    Ok(())
}

/// Each group is behind on topics of its own.
fn commit_offsets(node: &Broker) -> Result<()> {
    let mut conversation = Conversation::open(node.address)?;
    let topics = conversation.ask(&MetadataRequest { topics: None, ..Default::default() })?.topics;
    conversation
        .ask(&FindCoordinatorRequest { coordinator_keys: vec!["any".into()], ..Default::default() })?;
    for (index, own) in topics.chunks(TOPICS_PER_GROUP).enumerate() {
        let topics = own.iter().map(|topic| OffsetCommitRequestTopic {
            topic_id: topic.topic_id,
            partitions: vec![OffsetCommitRequestPartition {
                committed_offset: 1.into(),
                ..Default::default()
            }],
            ..Default::default()
        });
        let group_id = format!("group-{index}");
        let request = OffsetCommitRequest { group_id, topics: topics.collect(), ..Default::default() };
        until("a commit", || {
            let answer = conversation.ask(&request)?;
            let mut outcomes = answer.topics.iter().flat_map(|topic| &topic.partitions);
            ensure!(outcomes.all(|outcome| !outcome.error_code.is_error()), "cannot commit: {answer:?}");
            Ok(())
        })?;
    }
    Ok(())
}

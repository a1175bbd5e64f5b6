//! `kasen transaction`.

use anyhow::{Result, ensure};
use kasen_client::{Admin, Offset, ProducerId, Timestamp, TopicPartition, TransactionListing};
use kasen_inspect::span::partitions_of;
use serde::Serialize;
use serde_json::json;

use crate::Family;
use crate::output::{Output, commas, or_dash, table};

const OPEN: &str = "Ongoing";

#[derive(clap::Subcommand)]
pub enum Action {
    /// List transactional ids, with the state of their last transactions
    List,
    /// Show a transactional id, or the transactions that are open in a topic
    Describe {
        #[arg(required_unless_present = "topic", conflicts_with = "topic")]
        transactional_id: Option<String>,
        /// Show what holds up this topic's committed readers
        #[arg(short, long)]
        topic: Option<String>,
    },
    /// Abort a transactional id's open transaction and fence its producer, or abort a hanging transaction
    Abort {
        #[arg(required_unless_present = "topic", conflicts_with_all = ["topic", "partition", "start_offset"])]
        transactional_id: Option<String>,
        /// The topic of a transaction that no coordinator is going to end
        #[arg(short, long, requires_all = ["partition", "start_offset"])]
        topic: Option<String>,
        /// Its partition
        #[arg(short, long, value_parser = clap::value_parser!(i32).range(0..))]
        partition: Option<i32>,
        /// Where it begins, as `describe --topic` shows
        #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
        start_offset: Option<i64>,
    },
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let admin = target.admin().await?;
    match action {
        Action::List => list(&admin, output).await,
        Action::Describe { transactional_id: Some(id), .. } => describe(&admin, &id, output).await,
        Action::Describe { topic: Some(topic), .. } => describe_topic(&admin, &topic, output).await,
        Action::Abort { transactional_id: Some(id), .. } => abort(&admin, &id, output).await,
        Action::Abort { topic: Some(topic), partition: Some(number), start_offset: Some(start), .. } => {
            abort_hanging(&admin, &TopicPartition::new(topic, number), Offset(start), output).await
        }
        Action::Describe { .. } | Action::Abort { .. } => unreachable!("the parser demands one or the other"),
    }
}

#[derive(Serialize)]
struct Listed {
    transactional_id: String,
    producer_id: ProducerId,
    state: String,
}

async fn list(admin: &Admin, output: Output) -> Result<()> {
    let listed = |it: TransactionListing| Listed {
        transactional_id: it.id,
        producer_id: it.producer_id,
        state: it.state,
    };
    output.print(&Vec::from_iter(admin.list_transactions().await?.into_iter().map(listed)), |all| {
        let row = |it: &Listed| [it.transactional_id.clone(), it.producer_id.to_string(), it.state.clone()];
        table(["TRANSACTIONAL-ID", "PRODUCER", "STATE"], all.iter().map(row))
    })
}

#[derive(Serialize)]
struct Described {
    transactional_id: String,
    state: String,
    producer_id: ProducerId,
    producer_epoch: i16,
    timeout_ms: u128,
    started: Option<Timestamp>,
    partitions: Vec<TopicPartition>,
}

async fn describe(admin: &Admin, id: &str, output: Output) -> Result<()> {
    let it = admin.describe_transaction(id).await?;
    let report = Described {
        transactional_id: it.id,
        state: it.state,
        producer_id: it.producer_id,
        producer_epoch: it.producer_epoch,
        timeout_ms: it.timeout.as_millis(),
        started: it.started,
        partitions: it.partitions,
    };
    output.print(&report, |it| {
        let row = [
            it.state.clone(),
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            it.timeout_ms.to_string(),
            time(it.started),
            commas(&it.partitions),
        ];
        table(["STATE", "PRODUCER", "EPOCH", "TIMEOUT-MS", "STARTED", "PARTITIONS"], [row])
    })
}

#[derive(Serialize)]
struct Open {
    partition: i32,
    start_offset: Offset,
    producer_id: ProducerId,
    producer_epoch: i16,
    last_timestamp: Timestamp,
    /// `None` if no coordinator knows the producer.
    transactional_id: Option<String>,
}

async fn describe_topic(admin: &Admin, topic: &str, output: Output) -> Result<()> {
    let mut producers = Vec::new();
    for partition in partitions_of(admin, topic).await? {
        let of_partition = admin.describe_producers(&partition).await?.into_iter();
        producers
            .extend(of_partition.filter_map(|it| Some((partition.partition, it.transaction_start?, it))));
    }
    producers.sort_by_key(|(partition, start, _)| (*partition, *start));
    // Listed last, so that a producer that has only just started is among them.
    let ids = admin.list_transactions().await?;
    let open = producers.into_iter().map(|(partition, start_offset, it)| Open {
        partition,
        start_offset,
        producer_id: it.producer_id,
        producer_epoch: it.producer_epoch,
        last_timestamp: it.last_timestamp,
        transactional_id: ids.iter().find(|id| id.producer_id == it.producer_id).map(|id| id.id.clone()),
    });
    output.print(&Vec::from_iter(open), |all| {
        let row = |it: &Open| {
            [
                it.partition.to_string(),
                it.start_offset.to_string(),
                it.producer_id.to_string(),
                it.producer_epoch.to_string(),
                time(Some(it.last_timestamp)),
                or_dash(it.transactional_id.as_ref()),
            ]
        };
        table(
            ["PARTITION", "START-OFFSET", "PRODUCER", "EPOCH", "LAST-RECORD", "TRANSACTIONAL-ID"],
            all.iter().map(row),
        )
    })
}

async fn abort(admin: &Admin, id: &str, output: Output) -> Result<()> {
    let state = admin.describe_transaction(id).await?.state;
    ensure!(state == OPEN, "transactional id {id} has no open transaction to abort; its state is {state}");
    admin.fence_producer(id).await?;
    output.print(&json!({ "transactional_id": id, "fenced": true }), |_| {
        format!("Fenced the producer of {id}, and aborted what it had not committed")
    })
}

async fn abort_hanging(
    admin: &Admin,
    partition: &TopicPartition,
    start: Offset,
    output: Output,
) -> Result<()> {
    admin.abort_transaction(partition, start).await?;
    let report = json!({ "topic": &*partition.topic, "partition": partition.partition, "start_offset": start, "aborted": true });
    output.print(&report, |_| format!("Aborted the transaction at offset {start} of {partition}"))
}

fn time(time: Option<Timestamp>) -> String {
    or_dash(time.and_then(|time| jiff::Timestamp::from_millisecond(time.0).ok()))
}

//! The tools for transactions and for groups of the consumer protocol, and those that read the coordinators'
//! topics. The checks tell one story, in order.

use anyhow::{Context, Result, ensure};
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::messages::{FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest};
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{ProducerId, Records, Timestamp};
use serde_json::{Value, json};

use super::{CONSUMER_GROUPS, Check, Tools, labelled, line_starting, tidy};
use crate::cluster::REPLICATED;
use crate::interop::expect::{PATIENCE, eventually, now_ms, same};
use crate::interop::{Session, stored};
use crate::jvm::Jars;
use crate::process::{Process, Run};

const TOPIC: &str = "ledger";
const TRANSACTIONS: &str = "TransactionsCommand";
const CONSOLE: &str = "consumer.ConsoleConsumer";

/// The transactional id whose producer goes away in the middle of its transactions.
const STALLED: &str = "stalled";

const CHECKS: &[(&str, Check)] = &[
    ("kafka-features shows transaction.version and group.version", features),
    ("kafka-producer-perf-test commits a transaction", commit),
    ("kafka-transactions lists and describes an open transaction", open_transaction),
    ("kafka-transactions aborts in one partition, and terminates", abort),
    ("kafka-configs changes a group", group_configs),
    ("kafka-consumer-groups and kafka-groups describe a group of the consumer protocol", consumer_group),
    ("kafka-dump-log shows the markers", markers),
    ("kafka-dump-log decodes the coordinators' topics", decoders),
    ("kafka-console-consumer formats the coordinators' topics", formatters),
];

pub fn run(session: &mut Session) -> Result<()> {
    let jars = Jars::kafka()?;
    let one_each = [("offsets.topic.num.partitions", "1"), ("transaction.state.log.num.partitions", "1")];
    session.each_new_cluster(&[REPLICATED, &one_each].concat(), |session, cluster| {
        for (title, check) in CHECKS {
            session.record(title, check(&Tools { jars: &jars, cluster }));
        }
    })
}

impl Tools<'_> {
    /// Writes a record in a transaction that nobody ends.
    fn stall(&self) -> Result<()> {
        let topic = self.cluster.nodes[0].topic(TOPIC)?;
        let find = FindCoordinatorRequest {
            key_type: 1,
            coordinator_keys: vec![STALLED.into()],
            ..Default::default()
        };
        let transactional_id = Some(STALLED.to_owned());
        let init = InitProducerIdRequest {
            transactional_id: transactional_id.clone(),
            transaction_timeout_ms: 900_000,
            ..Default::default()
        };
        let producer = eventually(|| {
            let found = self.cluster.nodes[0].ask(&find)?.coordinators.remove(0);
            let producer = self.cluster.node(found.node_id)?.ask(&init)?;
            ensure!(!producer.error_code.is_error(), "cannot start a producer: {producer:?}");
            Ok(producer)
        })?;
        let mut batch = BatchBuilder::new(BatchOptions {
            producer_id: ProducerId(producer.producer_id),
            producer_epoch: producer.producer_epoch,
            base_sequence: 0,
            transactional: true,
            ..Default::default()
        });
        batch.push(Timestamp(now_ms()?), None, Some(b"never committed"), &[]);
        let partition_data =
            vec![PartitionProduceData { index: 0, records: Some(Records::Bytes(batch.finish().into())) }];
        let topic_data =
            vec![TopicProduceData { topic_id: topic.topic_id, partition_data, ..Default::default() }];
        let produce = ProduceRequest { transactional_id, acks: -1, timeout_ms: 10_000, topic_data };
        eventually(|| {
            let answer = self.cluster.node(topic.partitions[0].leader_id)?.ask(&produce)?;
            ensure!(!answer.responses[0].partition_responses[0].error_code.is_error(), "{answer:?}");
            Ok(())
        })
    }

    /// Waits for the last stable offset and the high watermark.
    fn expect_offsets(&self, stable: i64, end: i64) -> Result<()> {
        eventually(|| {
            let found = self.cluster.stability(TOPIC)?[0];
            same((found.stable, found.end), (stable, end))
        })
    }

    fn dump(&self, topic: &str, option: &str) -> Result<Vec<String>> {
        stored::batches(self.cluster, topic)?;
        let segment = stored::first_segment(&self.cluster.nodes[0], topic, 0);
        Ok(tidy(&self.offline("DumpLogSegments").args([option, "--files"]).arg(segment).run(PATIENCE)?))
    }
}

/// The rows of a table that a tool printed, in the named columns. No cell may be empty or hold a space.
fn columns(table: &[String], names: &[&str]) -> Result<Vec<String>> {
    let (heading, rows) = table.split_first().context("nothing was printed")?;
    let pick = |row: &String| {
        let cell = |name: &&str| heading.split(' ').zip(row.split(' ')).find(|(title, _)| title == name);
        let cells: Option<Vec<_>> = names.iter().map(|name| Some(cell(name)?.1)).collect();
        Ok(cells.with_context(|| format!("{table:#?} lacks one of {names:?}"))?.join(" "))
    };
    let mut rows = rows.iter().map(pick).collect::<Result<Vec<_>>>()?;
    rows.sort();
    Ok(rows)
}

fn features(tools: &Tools) -> Result<()> {
    let lines = tools.run("FeatureCommand", "describe")?;
    let level =
        |name| labelled(line_starting(&lines, &format!("Feature: {name} "))?, "FinalizedVersionLevel:");
    same([level("transaction.version")?, level("group.version")?], ["2", "1"])
}

fn commit(tools: &Tools) -> Result<()> {
    eventually(|| tools.cluster.nodes[0].create_topic(TOPIC, 1, &[]))?;
    let load = "--topic ledger --num-records 3 --record-size 10 --throughput -1 \
                --transactional-id done --transaction-duration-ms 600000";
    line_starting(&tools.run("ProducerPerformance", load)?, "3 records sent,")?;
    tools.expect_offsets(4, 4)
}

fn open_transaction(tools: &Tools) -> Result<()> {
    tools.stall()?;
    let listed = columns(&tools.run(TRANSACTIONS, "list")?, &["TransactionalId", "TransactionState"])?;
    same(listed, ["done CompleteCommit", "stalled Ongoing"])?;
    let described = tools.run(TRANSACTIONS, "describe --transactional-id stalled")?;
    let names = ["ProducerEpoch", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"];
    same(columns(&described, &names)?, ["0 Ongoing 900000 ledger-0"])?;
    let producers = tools.run(TRANSACTIONS, "describe-producers --topic ledger --partition 0")?;
    same(columns(&producers, &["ProducerEpoch", "CurrentTransactionStartOffset"])?, ["0 4", "1 None"])?;
    // Its coordinator knows the transaction, so it does not hang, however old it is.
    let hanging = tools.run(TRANSACTIONS, "find-hanging --topic ledger --max-transaction-timeout 0")?;
    same(hanging.len(), 1).with_context(|| hanging.join("\n"))
}

fn abort(tools: &Tools) -> Result<()> {
    tools.expect_offsets(4, 5)?;
    tools.expect(TRANSACTIONS, "abort --topic ledger --partition 0 --start-offset 4", &[])?;
    tools.expect_offsets(6, 6)?;
    // The coordinator knows nothing of that abort, and writes a marker of its own.
    tools.run(TRANSACTIONS, "forceTerminateTransaction --transactionalId stalled")?;
    tools.expect_offsets(7, 7)?;
    tools.cluster.ensure_no_transactions()
}

fn group_configs(tools: &Tools) -> Result<()> {
    let alter = "--alter --group modern --add-config consumer.session.timeout.ms=50000";
    tools.expect("ConfigCommand", alter, &["Completed updating config for group modern."])?;
    eventually(|| {
        let lines = tools.run("ConfigCommand", "--describe --entity-type groups")?;
        line_starting(&lines, "Dynamic configs for group modern are:")?;
        line_starting(&lines, "consumer.session.timeout.ms=50000 sensitive=false").map(drop)
    })
}

fn consumer_group(tools: &Tools) -> Result<()> {
    let options = "--topic ledger --group modern --from-beginning --isolation-level read_committed \
                   --command-property group.protocol=consumer --command-property auto.commit.interval.ms=100";
    let consumer = Process::spawn(&mut tools.command(CONSOLE, options), b"")?;
    eventually(|| same(consumer.stdout()?.lines().count(), 3))?;
    let describe =
        |options: &str| tools.run(CONSUMER_GROUPS, &format!("--describe --group modern {options}"));
    eventually(|| same(columns(&describe("")?, &["TOPIC", "CURRENT-OFFSET", "LAG"])?, ["ledger 7 0"]))?;
    let names = ["CURRENT-EPOCH", "CURRENT-ASSIGNMENT", "TARGET-EPOCH", "TARGET-ASSIGNMENT"];
    same(columns(&describe("--members --verbose")?, &names)?, ["2 ledger:0 2 ledger:0"])?;
    let state = describe("--state")?;
    ensure!(line_starting(&state, "modern ")?.ends_with(" uniform Stable 1"), "{state:#?}");
    same(
        columns(&tools.run("GroupsCommand", "--list")?, &["GROUP", "TYPE", "PROTOCOL"])?,
        ["modern Consumer consumer"],
    )?;
    same(consumer.stdout()?.lines().count(), 3).context("the records that were read")
}

fn markers(tools: &Tools) -> Result<()> {
    let lines = tools.dump(TOPIC, "--print-data-log")?;
    let markers = lines.iter().filter_map(|line| labelled(line, "endTxnMarker:").ok());
    same(Vec::from_iter(markers), ["COMMIT", "ABORT", "ABORT"]).with_context(|| lines.join("\n"))
}

/// Fails unless some line holds all the parts.
fn ensure_line_with(lines: &[String], parts: &[&str]) -> Result<()> {
    let found = lines.iter().any(|line| parts.iter().all(|part| line.contains(part)));
    ensure!(found, "no line has {parts:?} in {lines:#?}");
    Ok(())
}

fn decoders(tools: &Tools) -> Result<()> {
    let transactions = tools.dump("__transaction_state", "--transaction-log-decoder")?;
    ensure_line_with(&transactions, &[STALLED, "900000", TOPIC])?;
    let groups = tools.dump("__consumer_offsets", "--offsets-decoder")?;
    ensure_line_with(&groups, &["modern", r#""subscribedTopicNames":["ledger"]"#])?;
    ensure_line_with(&groups, &["modern", r#""assignedPartitions""#])?;
    ensure_line_with(&groups, &["modern", r#""offset":7"#])?;
    let unread = [transactions, groups].concat().into_iter().find(|line| line.contains("Error"));
    same(unread, None).context("a record was not decoded")
}

fn formatters(tools: &Tools) -> Result<()> {
    let read = |topic: &str, formatter: &str| {
        let count =
            stored::batches(tools.cluster, topic)?.iter().map(|batch| batch.record_count()).sum::<i32>();
        let formatter = format!("org.apache.kafka.tools.consumer.{formatter}");
        let options = format!(
            "--topic {topic} --partition 0 --offset earliest --max-messages {count} --formatter {formatter}"
        );
        let output = tools.command(CONSOLE, &options).run(PATIENCE)?;
        anyhow::Ok(
            serde_json::Deserializer::from_str(&output).into_iter().collect::<Result<Vec<Value>, _>>()?,
        )
    };
    let transactions = read("__transaction_state", "TransactionLogMessageFormatter")?;
    let done = transactions.iter().filter(|record| record["key"]["data"]["transactionalId"] == "done");
    let states: Vec<_> = done.map(|record| &record["value"]["data"]["transactionStatus"]).collect();
    same(json!(states), json!(["Empty", "Ongoing", "PrepareCommit", "CompleteCommit"]))?;

    let offsets = read("__consumer_offsets", "OffsetsMessageFormatter")?;
    let last = offsets.last().context("no offset was formatted")?;
    same(&last["key"]["data"], &json!({"group": "modern", "topic": TOPIC, "partition": 0}))?;
    same(&last["value"]["data"]["offset"], &json!(7))
}

//! Applications run on Kafka, are mirrored through faults, and go on at Kasen.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::faults;
use super::reading::{COMMITTED, Reader, UNCOMMITTED, View};
use super::sites::Sites;
use crate::interop::Session;
use crate::interop::clients::driver::{Driver, Record};
use crate::interop::expect::{PATIENCE, eventually, now_ms, same, same_items};

const MIRROR: &str = "move";
const PARTITIONS: i32 = 3;
/// Tombstones keep their default day, since a mirror that is behind for longer stops.
const COMPACTED: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("segment.ms", "2000"), ("min.cleanable.dirty.ratio", "0.01")];
/// In the order in which a mirror describes them.
const TOPICS: [(&str, &[(&str, &str)]); 3] = [("copies", &[]), ("ledger", &[]), ("table", COMPACTED)];

/// What the applications did on Kafka.
struct Past {
    /// The transactions whose commit succeeded.
    acknowledged: Vec<String>,
    /// By the group `ledger`.
    consumed: Vec<Record>,
}

pub fn run(session: &mut Session, sites: &mut Sites) -> Result<()> {
    let mut reader = Reader::start(&sites.programs)?;
    let acknowledged = mirror_under_faults(session, sites, &mut reader)?;
    let consumed = leave_work_undone(sites, &mut reader)?;
    compare(session, sites, &mut reader)?;
    let promoted: Value = sites.mirrors().ask(&format!("promote {MIRROR}"))?;
    let aborted = same(&promoted["aborted_in"], &json!(["ledger-0", "ledger-1", "ledger-2"]));
    session.record("promotion aborts the open transaction", aborted);
    go_on(session, sites, &mut reader, Past { acknowledged, consumed })?;
    session.record("the nodes survive", sites.kafka.ensure_running().and(sites.kasen.ensure_running()));
    Ok(())
}

/// Returns the transactions whose commit succeeded.
fn mirror_under_faults(session: &mut Session, sites: &mut Sites, reader: &mut Reader) -> Result<Vec<String>> {
    let mut driver = sites.driver(&sites.kafka)?;
    for (topic, configs) in TOPICS {
        driver.create_topic(
            topic,
            PARTITIONS,
            Value::Object(configs.iter().map(|&(key, value)| (key.into(), value.into())).collect()),
        )?;
    }
    drop(driver);
    let mut writers = sites.application("Writers", &sites.kafka)?;
    let mut copier = sites.application("Copying", &sites.kafka)?;
    // So that the mirror is sure to meet gaps.
    eventually(|| reader.read(&sites.kafka, "table", UNCOMMITTED)?.ensure_gaps())?;
    sites.mirrors().tell(&sites.creation(MIRROR, "copies|ledger|table"))?;

    let struck = faults::strike(sites, MIRROR);
    writers.process.ensure_running().and(copier.process.ensure_running()).and(struck)?;
    session.record("copying goes on through kill -9 of leaders on both sides", Ok(()));
    let refusal =
        sites.mirrors().tell(&format!("promote {MIRROR}")).err().context("a busy source was promoted")?;
    let is_explained = same(format!("{refusal:#}").contains("still written to"), true).context(refusal);
    session.record("promotion is refused while Kafka is written to", is_explained);

    copier.kill();
    faults::await_headway_in(sites, MIRROR, None, |topic| topic != "copies")?;
    Ok(writers.kill())
}

/// Leaves a group behind the end of `ledger`, and a transaction open. Returns what the group has read.
fn leave_work_undone(sites: &Sites, reader: &mut Reader) -> Result<Vec<Record>> {
    let mut driver = sites.driver(&sites.kafka)?;
    // Taking over their ids ends what the applications had begun, which Kafka would abort at some later time.
    for id in ["copier", "writer"] {
        begin(&mut driver, id, &format!("after-{id}"), "commit")?;
        driver.tell("end", json!({"producer": id, "commit": true}))?;
    }
    let count = settled(sites, reader)?.records.len();
    driver.join_committed("reader", "ledger")?;
    let consumed = driver.take("reader", count)?;
    driver.leave("reader")?;

    begin(&mut driver, "writer", "unread", "commit")?;
    driver.tell("end", json!({"producer": "writer", "commit": true}))?;
    settled(sites, reader)?;
    begin(&mut driver, "writer", "open", "abort")?;
    Ok(consumed)
}

/// Kafka's `ledger`, once it has its markers. They are written after a commit is acknowledged.
fn settled(sites: &Sites, reader: &mut Reader) -> Result<View> {
    eventually(|| {
        let view = reader.read(&sites.kafka, "ledger", COMMITTED)?;
        same(&view.ends, &reader.read(&sites.kafka, "ledger", UNCOMMITTED)?.ends).map(|()| view)
    })
}

/// A transaction like those of `Writers`.
fn begin(driver: &mut Driver, id: &str, name: &str, fate: &str) -> Result<()> {
    let (timestamp, key, value) = (now_ms()?, Some(name.to_owned()), Some(fate.to_owned()));
    let first = Record { partition: 0, offset: 0, timestamp, key, value, headers: Vec::new() };
    let records = Vec::from_iter((0..PARTITIONS).map(|partition| Record { partition, ..first.clone() }));
    // One stays open while the topics are compared.
    let fields =
        json!({"producer": id, "id": id, "timeout_ms": 600_000, "topic": "ledger", "records": records});
    driver.tell("begin", fields)
}

fn compare(session: &mut Session, sites: &Sites, reader: &mut Reader) -> Result<()> {
    let mut ends = Vec::new();
    for (topic, _) in TOPICS {
        ends.extend(reader.read(&sites.kafka, topic, UNCOMMITTED)?.ends.into_iter().map(Some));
    }
    eventually(|| {
        same(&Vec::from_iter(sites.mirrors().partitions(MIRROR)?.iter().map(|it| it.copied)), &ends)
    })
    .context("the mirror does not catch up")?;

    for (topic, configs) in TOPICS {
        let mut counts = BTreeSet::new();
        for isolation in [COMMITTED, UNCOMMITTED] {
            let source = reader.read(&sites.kafka, topic, isolation)?;
            let copy = reader.read(&sites.kasen, topic, isolation)?;
            let check =
                if configs == COMPACTED { View::ensure_compacted_copy_of } else { View::ensure_copy_of };
            let count = source.records.len();
            session.record(
                &format!("{topic} matches under {isolation}, {count} records"),
                check(&copy, &source),
            );
            counts.insert(count);
        }
        ensure!(configs == COMPACTED || counts.len() == 2, "no transaction was aborted in {topic}");
    }
    Ok(())
}

fn go_on(session: &mut Session, sites: &Sites, reader: &mut Reader, mut past: Past) -> Result<()> {
    let [written, copied] = ["ledger", "copies"].map(|topic| reader.read(&sites.kasen, topic, COMMITTED));
    let (written, inherited) = (written?.records.len(), copied?);
    let copied = inherited.records.len();
    ensure!(0 < copied && copied < written, "the copier moves after {copied} of {written} records");

    let (mut writers, _copier) =
        (sites.application("Writers", &sites.kasen)?, sites.application("Copying", &sites.kasen)?);
    for _ in 0..30 {
        past.acknowledged.push(writers.hear(PATIENCE).context("the writer does not commit on Kasen")?);
    }
    past.acknowledged.extend(writers.kill());
    let mut driver = sites.driver(&sites.kasen)?;
    begin(&mut driver, "writer", "last", "commit")?;
    driver.tell("end", json!({"producer": "writer", "commit": true}))?;

    let mut read_to_last = |topic| {
        eventually(|| {
            let view = reader.read(&sites.kasen, topic, COMMITTED)?;
            (0..PARTITIONS).try_for_each(|partition| same(view.keys(partition).last(), Some(&"last")))?;
            Ok(view)
        })
    };
    let (ledger, copies) = (read_to_last("ledger")?, read_to_last("copies")?);
    session.record(
        "a transactional producer moves with no gap and no duplicate",
        is_whole(&ledger, &past.acknowledged),
    );
    let is_exact =
        (0..PARTITIONS).try_for_each(|it| goes_on(inherited.keys(it), &copies.keys(it), &ledger.keys(it)));
    session.record("so does a loop that consumes and produces in transactions", is_exact);

    driver.join_committed("reader", "ledger")?;
    let rest = driver.take("reader", ledger.records.len() - past.consumed.len())?;
    past.consumed.extend(rest);
    past.consumed.sort_by_key(|record| record.partition);
    session.record(
        "so does a consumer group",
        driver.leave("reader").and(same_items(&past.consumed, &ledger.records)),
    );
    Ok(())
}

/// What Kafka committed is taken as it is, since the copy was compared with it: a killed Kafka 2.8 can repeat records.
fn goes_on<'a>(mut inherited: Vec<&'a str>, copies: &[&str], ledger: &[&'a str]) -> Result<()> {
    let last = ledger.iter().position(|key| Some(key) == inherited.last());
    inherited.extend(&ledger[last.context("the last copy made on Kafka is not in the ledger")? + 1..]);
    same_items(copies, &inherited)
}

/// A transaction whose writer never heard the outcome may be there too, but then in every partition.
fn is_whole(ledger: &View, acknowledged: &[String]) -> Result<()> {
    same(ledger.records.iter().find(|record| record.value.as_deref() != Some("commit")), None::<&Record>)?;
    let mut names = ledger.keys(0);
    (1..PARTITIONS).try_for_each(|partition| same_items(&ledger.keys(partition), &names))?;
    same(BTreeSet::from_iter(&names).len(), names.len()).context("a transaction is there twice")?;
    names.retain(|name| acknowledged.iter().any(|it| it == name));
    same_items(&names, acknowledged).context("the acknowledged transactions")
}

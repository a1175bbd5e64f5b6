//! `docs/disaster-recovery.md` and `docs/migrating.md`, with what happens between their commands.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use kasen_client::{Admin, Offset, TopicPartition};
use serde_json::Value;

use crate::broker::Broker;
use crate::connectors::Site;
use crate::interop::Session;
use crate::interop::expect::{eventually, same};
use crate::interop::guide::Guide;
use crate::jvm::SHORT_LIVED;

const TOPIC: &str = "orders";
const GROUP: &str = "billing";

pub fn disaster_recovery(session: &mut Session) -> Result<()> {
    let binary = session.kasen_binary()?;
    let (mut east, mut west) = (Broker::kasen(&binary, &[])?.start()?, Broker::kasen(&binary, &[])?.start()?);
    let mut guide = Guide::open("disaster-recovery.md", &binary)?;
    introduce(&mut guide, "EAST", &east);
    introduce(&mut guide, "WEST", &west);
    begin_on(&east)?;
    guide.run("Prepare")?;
    session.record("the west follows the east", holds(&west, &["a", "b"], 1));

    west.kill();
    write(&east, "only in the east")?;
    east.kill();
    let west = west.start()?;
    guide.run("Fail over")?;
    write(&west, "c")?;
    commit(&west, 3)?;
    session.record("the west takes over", holds(&west, &["a", "b", "c"], 3));

    let east = east.start()?;
    guide.run("Bring the east back")?;
    let saved = fs::read_to_string(guide.folder.path().join("east-only.jsonl"))?;
    let saved = saved.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let values = Vec::from_iter(saved.iter().map(|record| record["value"].as_str()));
    session.record("what only the east had is saved", same(values, [Some("only in the east")]));
    session.record("the east follows the west", holds(&east, &["a", "b", "c"], 3));

    guide.run("Return")?;
    write(&east, "d")?;
    commit(&east, 4)?;
    let outcome = [&east, &west].into_iter().try_for_each(|site| holds(site, &["a", "b", "c", "d"], 4));
    session.record("the east takes over again, and the west follows", outcome);
    guide.ensure_all_run()
}

pub fn migrating(session: &mut Session) -> Result<()> {
    let binary = session.kasen_binary()?;
    let (kafka, kasen) = (Broker::kafka(SHORT_LIVED, &[])?.start()?, Broker::kasen(&binary, &[])?.start()?);
    let mut guide = Guide::open("migrating.md", &binary)?;
    introduce(&mut guide, "KAFKA", &kafka);
    introduce(&mut guide, "KASEN", &kasen);
    begin_on(&kafka)?;
    let listed = guide.run("1.")?;
    ensure!(listed.contains(TOPIC), "the dry run printed {listed}");
    session.record("the dry run changes nothing", same(kasen.topic(TOPIC).is_ok(), false));
    guide.run("2.")?;
    session.record("Kasen follows Kafka", holds(&kasen, &["a", "b"], 1));

    write(&kafka, "c")?;
    commit(&kafka, 2)?;
    let listed = guide.run("3.")?;
    ensure!(listed.contains(GROUP), "the switch printed {listed}");
    write(&kasen, "d")?;
    session.record("Kasen takes over", holds(&kasen, &["a", "b", "c", "d"], 2));
    guide.ensure_all_run()
}

fn introduce(guide: &mut Guide, name: &str, node: &Broker) {
    guide.set(name, node.bootstrap());
    guide.set(&format!("{name}_URL"), node.url());
}

fn begin_on(node: &Broker) -> Result<()> {
    eventually(|| node.create_topic(TOPIC, 1, &[]))?;
    write(node, "a")?;
    write(node, "b")?;
    commit(node, 1)
}

fn write(node: &Broker, value: &str) -> Result<()> {
    Site::of(node)?.produce(TOPIC, [("key".to_owned(), value.to_owned())])
}

fn commit(node: &Broker, offset: i64) -> Result<()> {
    let offsets = BTreeMap::from([(TopicPartition::new(TOPIC, 0), Offset(offset))]);
    Site::of(node)?
        .with_client(async |client| Ok(Admin::new(&client).alter_group_offsets(GROUP, &offsets).await?))
}

/// Waits for these records, and for this offset of the group.
fn holds(node: &Broker, values: &[&str], committed: i64) -> Result<()> {
    let site = Site::of(node)?;
    eventually(|| {
        same(site.texts(TOPIC)?, values)?;
        let offsets =
            site.with_client(async |client| Ok(Admin::new(&client).group_offsets(GROUP).await?))?;
        same(Vec::from_iter(offsets.into_values()), [Offset(committed)])
    })
}

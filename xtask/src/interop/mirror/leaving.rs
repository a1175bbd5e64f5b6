//! MirrorMaker 2 copies from Kasen to Apache Kafka, with the settings that `docs/migrating.md` gives.

use anyhow::{Context, Result, ensure};

use super::reading::{COMMITTED, Reader, UNCOMMITTED, View};
use super::sites::Sites;
use crate::broker::{Broker, TIMEOUT};
use crate::cluster::Cluster;
use crate::connectors::Site;
use crate::interop::clients::driver::Record;
use crate::interop::expect::{eventually, same_items};
use crate::interop::{Session, guide};
use crate::jvm::SHORT_LIVED;
use crate::process::wait_for;
use crate::servers::MirrorMaker;

/// What is compared of a topic.
type Contents = fn(&View) -> Vec<Record>;

/// The sites are those that the applications have moved between.
pub fn run(session: &mut Session, mut sites: Sites) -> Result<()> {
    sites.kafka = Cluster::of(Broker::kafka(SHORT_LIVED, &[("auto.create.topics.enable", "false")])?);
    let (kafka, kasen) = (sites.kafka.start()?, sites.kasen);
    eventually(|| kasen.nodes[0].create_topic("native", 2, &[]))?;
    Site::of(&kasen.nodes[0])?
        .produce("native", (0..1000).map(|it| (format!("key-{it}"), format!("value-{it}"))))?;

    let written = guide::quote("migrating.md", "Leaving Kasen", "properties")?;
    let addresses =
        [&kasen, &kafka].map(|it| format!("{}.bootstrap.servers={}\n", it.name(), it.bootstrap()));
    let kept = written.lines().filter(|line| !line.contains("bootstrap.servers"));
    let properties = addresses.concat() + &Vec::from_iter(kept).join("\n");
    let mut maker = MirrorMaker::start(&properties, "kafka", SHORT_LIVED)?;
    wait_for("MirrorMaker to create a topic", TIMEOUT, || {
        maker.process().ensure_running()?;
        std::thread::sleep(std::time::Duration::from_millis(200));
        Ok(kafka.nodes[0].topic("native").ok())
    })?;

    let mut reader = Reader::start(&sites.programs)?;
    let cases: [(_, _, Contents); 3] = [
        ("a topic that began on Kasen", "native", |view| unnumbered(&view.records)),
        ("the committed records of a promoted topic", "ledger", |view| unnumbered(&view.records)),
        ("the table of a promoted topic", "table", |view| unnumbered(view.table().into_values())),
    ];
    for (what, topic, contents) in cases {
        let original = contents(&reader.read(&kasen, topic, COMMITTED)?);
        ensure!(!original.is_empty(), "{topic} is empty");
        let outcome = eventually(|| {
            kafka.nodes[0].topic(topic)?;
            same_items(&contents(&reader.read(&kafka, topic, UNCOMMITTED)?), &original)
        });
        let log = maker.process().last_lines()?;
        session.record(&format!("MirrorMaker 2 copies {what}"), outcome.context(log));
    }
    Ok(())
}

/// MirrorMaker keeps all but the offsets.
fn unnumbered<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Record> {
    records.into_iter().map(|record| Record { offset: 0, ..record.clone() }).collect()
}

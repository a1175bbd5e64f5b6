//! What a mirror carries beside records, and what it says of the rest.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::sites::Sites;
use crate::cluster::Cluster;
use crate::interop::Session;
use crate::interop::clients::driver::{LATEST, Producer, Record};
use crate::interop::expect::{PATIENCE, eventually, now_ms, same};
use crate::process::Run;

const MIRROR: &str = "carried";

#[derive(Deserialize)]
struct Creation {
    not_carried: Vec<String>,
}

/// Of Kafka 4.4.
pub fn users_and_acls(session: &mut Session, sites: &Sites) -> Result<()> {
    let kasen = |cluster: &Cluster, arguments: &str| {
        let mut command = Command::new(&sites.binary);
        command.args(arguments.split(' ')).args(["-b", &cluster.bootstrap()]);
        command.run_with_input(b"alice-secret\n", PATIENCE)
    };
    eventually(|| sites.kafka.nodes[0].create_topic("guarded", 1, &[]))?;
    kasen(&sites.kafka, "user create alice")?;
    kasen(&sites.kafka, "acl add --user alice --consumer --topic guarded --group readers")?;
    kasen(&sites.kafka, "acl add --user bob --deny --operation write --topic guard --prefix")?;
    let creation = sites.creation(MIRROR, "guarded");
    session
        .record("a dry run lists SCRAM users", eventually(|| lists(sites, &creation, &["SCRAM", "alice"])));

    sites.mirrors().tell(&creation)?;
    let outcome = eventually(|| {
        let original = kasen(&sites.kafka, "acl list")?;
        ensure!(original.contains("alice") && original.contains("bob"), "Kafka lists {original}");
        same(kasen(&sites.kasen, "acl list")?, original)
    });
    session.record("ACLs are carried", outcome);
    sites.mirrors().tell(&format!("delete {MIRROR} --with-topics"))
}

/// Of Kafka 2.8, whose fetches name no topic id.
pub fn what_is_too_old(session: &mut Session, sites: &Sites) -> Result<()> {
    let mut driver = sites.driver(&sites.kafka)?;
    let (timestamp, value) = (now_ms()?, Some("the same".to_owned()));
    let records = [Record { partition: 0, offset: 0, timestamp, key: None, value, headers: Vec::new() }];
    for (topic, configs) in [("ancient", json!({"message.format.version": "0.10.2"})), ("reborn", json!({}))]
    {
        driver.create_topic(topic, 1, configs)?;
        driver.produce(topic, Producer::PLAIN, &records)?;
    }
    let creation = sites.creation(MIRROR, "ancient|reborn");
    session.record(
        "a dry run lists batches from before v2",
        lists(sites, &creation, &["ancient-0", "before format v2"]),
    );
    let setting = lists(sites, &creation, &["message.format.version", "ancient", "not carried"]);
    session.record("a dry run lists a setting that Kasen lacks", setting);

    sites.mirrors().tell(&creation)?;
    session.record("such batches stop their partition", stops(sites, "ancient", "offset 0 have format 1"));

    eventually(|| same(sites.mirrors().partitions(MIRROR)?.last().and_then(|it| it.copied), Some(1)))?;
    driver.tell("delete_topic", json!({"topic": "reborn"}))?;
    eventually(|| driver.create_topic("reborn", 1, json!({})))?;
    // Its first batch is the old one again, so that the contents give nothing away.
    driver.produce("reborn", Producer::PLAIN, &records)?;
    driver.produce("reborn", Producer::PLAIN, &records.map(|record| Record { offset: 1, ..record }))?;
    let outcome = stops(sites, "reborn", "deleted and created again")
        .and_then(|()| same(sites.driver(&sites.kasen)?.offset("reborn", 0, LATEST)?, 1));
    session.record("a topic that is created again stops its partition", outcome);
    sites.mirrors().tell(&format!("delete {MIRROR} --with-topics"))
}

fn lists(sites: &Sites, creation: &str, words: &[&str]) -> Result<()> {
    let notes = sites.mirrors().ask::<Creation>(&format!("{creation} --dry-run"))?.not_carried;
    let is_listed = notes.iter().any(|note| words.iter().all(|word| note.contains(word)));
    ensure!(is_listed, "no note has {words:?} in {notes:#?}");
    Ok(())
}

fn stops(sites: &Sites, topic: &str, reason: &str) -> Result<()> {
    eventually(|| {
        let partitions = sites.mirrors().partitions(MIRROR)?;
        let found = partitions.iter().find(|it| it.topic == topic).context("the topic is not mirrored")?;
        let is_explained = found.reason.as_ref().is_some_and(|it| it.contains(reason));
        ensure!(found.state == "stopped" && is_explained, "the mirror shows {found:?}");
        Ok(())
    })
}

//! Whether a leader's memory grows with the number of objects that its partition has in the bucket.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::replay::{TOPIC, wait_until_offloaded};
use super::server::Kind;
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::broker::{Broker, TIMEOUT};
use crate::process::Run;
use crate::workspace;

const OBJECTS_AT_ONCE: u64 = 1000;
const GROWTH: u64 = 20;
/// Older than any leader's own objects.
const STRAY: &str = "0000000000-0000000000001-0000000000000001.log";

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let bucket = workspace::scratch()?;
    let url = format!("file://{}", bucket.path().display());
    let settings = [
        ("remote.storage.url", &*url),
        ("remote.log.manager.task.interval.ms", "100"),
        ("remote.storage.collection.grace.ms", "100"),
    ];
    let mut node = Broker::kasen(&bench.kasen, &settings)?.start()?;
    // Each record takes a segment.
    let configs = [
        ("remote.storage.enable", "true"),
        ("internal.segment.bytes", "200"),
        ("local.retention.bytes", "1"),
    ];
    node.create_topic(TOPIC, 1, &configs)?;

    let mut peak_after = |lots: u64| {
        for _ in 0..lots {
            let mut load = Command::new(&bench.kasen);
            load.args(["bench", "single", "--topic", TOPIC, "--bootstrap-server", &node.bootstrap()]);
            load.arg(format!("--requests={}", bench.scaled(OBJECTS_AT_ONCE))).run(TIMEOUT)?;
            wait_until_offloaded(&node)?;
        }
        node.stop()?;
        // Its removal shows that the next leader has read every page, and listed every object.
        let home = (0..3).try_fold(bucket.path().to_owned(), |folder, _| {
            let mut names = fs::read_dir(&folder)?.flatten().map(|entry| entry.file_name());
            let name = names.find(|name| name != ".incoming" && name != "probes").context("no object")?;
            anyhow::Ok(folder.join(name))
        })?;
        fs::write(home.join(STRAY), "")?;
        node.spawn()?;
        until("the leader to list its objects", || {
            ensure!(!home.join(STRAY).exists(), "a stray object is still there");
            Ok(())
        })?;
        proc::peak_resident_megabytes(node.process()?.pid())
    };
    let mut rounds = Rounds::new();
    rounds.push(Kind::Kasen, (peak_after(1)?, peak_after(GROWTH - 1)?));
    let figure = format!("peak resident MB of a new leader, {} objects", bench.scaled(OBJECTS_AT_ONCE));
    table.row("replay", &figure, Target::None, &rounds, |(few, _)| *few);
    let figure = format!("that with {GROWTH} times the objects, over it");
    table.row("replay", &figure, Target::Always(1.2), &rounds, |(few, many)| many / few);
    Ok(())
}

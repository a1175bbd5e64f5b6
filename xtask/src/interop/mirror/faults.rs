//! `kill -9` on either side of a mirror, which must go on copying meanwhile and afterwards.

use anyhow::{Context, Result, ensure};

use super::sites::Sites;
use crate::cluster::Cluster;
use crate::interop::expect::eventually;
use crate::mirrors::Mirrors;

/// How far each partition must get beyond where its source was.
const HEADWAY: i64 = 10;

/// The topic whose first partition loses its leader on Kafka, and the one on Kasen.
const ROUNDS: [(Option<&str>, Option<&str>); 3] =
    [(Some("ledger"), None), (None, Some("ledger")), (Some("table"), Some("table"))];

pub fn strike(sites: &mut Sites, mirror: &str) -> Result<()> {
    await_headway(sites, mirror, None)?;
    for round @ (on_kafka, on_kasen) in ROUNDS {
        let mut play = || {
            let down_there = on_kafka.map(|topic| kill_leader(&mut sites.kafka, topic)).transpose()?;
            let down_here = on_kasen.map(|topic| kill_leader(&mut sites.kasen, topic)).transpose()?;
            await_headway(sites, mirror, down_here)?;
            down_there.map_or(Ok(()), |id| bring_back(&mut sites.kafka, id))?;
            down_here.map_or(Ok(()), |id| bring_back(&mut sites.kasen, id))
        };
        play().with_context(|| format!("after killing the leaders of {round:?}"))?;
    }
    await_headway(sites, mirror, None)
}

/// Waits until every partition has copied records that were written after the call.
pub fn await_headway(sites: &Sites, mirror: &str, down: Option<i32>) -> Result<()> {
    await_headway_in(sites, mirror, down, |_| true)
}

/// The same, of some topics.
pub fn await_headway_in(
    sites: &Sites,
    mirror: &str,
    down: Option<i32>,
    is_chosen: fn(&str) -> bool,
) -> Result<()> {
    let node = sites.kasen.nodes.iter().find(|node| Some(node.id) != down).context("no node is up")?;
    let offsets = || {
        let partitions = Mirrors { binary: &sites.binary, node }.partitions(mirror)?;
        ensure!(partitions.iter().all(|it| it.state == "copying"), "not all are copied: {partitions:?}");
        let chosen = partitions.iter().filter(|it| is_chosen(&it.topic));
        let offsets: Option<Vec<_>> = chosen.map(|it| it.copied.zip(it.source_end)).collect();
        offsets.filter(|all| !all.is_empty()).with_context(|| format!("offsets are missing: {partitions:?}"))
    };
    let before = eventually(offsets)?;
    eventually(|| {
        let now = offsets()?;
        let has_advanced = now.iter().zip(&before).all(|((copied, _), (_, end))| *copied >= end + HEADWAY);
        ensure!(
            has_advanced,
            "the copied offsets and the source's ends went only from {before:?} to {now:?}"
        );
        Ok(())
    })
}

/// Returns its id, once the partition has another leader.
fn kill_leader(cluster: &mut Cluster, topic: &str) -> Result<i32> {
    let leader = |cluster: &Cluster, asked: i32| {
        let first =
            cluster.node(asked)?.topic(topic)?.partitions.into_iter().find(|it| it.partition_index == 0);
        first.map(|it| it.leader_id).filter(|&id| id > 0).with_context(|| format!("{topic}-0 has no leader"))
    };
    let victim = eventually(|| leader(cluster, 1))?;
    cluster.node_mut(victim)?.kill();
    eventually(|| {
        ensure!(leader(cluster, victim % 3 + 1)? != victim, "node {victim} still leads {topic}-0");
        Ok(victim)
    })
}

fn bring_back(cluster: &mut Cluster, id: i32) -> Result<()> {
    cluster.node_mut(id)?.spawn()?;
    cluster.wait_until_ready()?;
    eventually(|| {
        ["ledger", "copies", "table"].into_iter().try_for_each(|topic| cluster.ensure_in_sync(topic))
    })
}

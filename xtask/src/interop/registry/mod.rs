//! Other people's registry clients and codecs. Apache Kafka has no registry, so there is no control.

mod avro;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Session;
use crate::cluster::{Cluster, REPLICATED};
use crate::process::{Run, wait_for};
use crate::security::User;
use crate::talker::Talker;
use crate::toolchains;
use crate::workspace::root;

const TIMEOUT: Duration = Duration::from_mins(3);

pub fn run(session: &mut Session) -> Result<()> {
    session.record(
        "Avro's Java library agrees on which schemas read which",
        avro::agrees(if session.full { 100_000 } else { 10_000 }),
    );
    let (kasen, python, go) =
        (session.kasen_binary()?, toolchains::python("registry")?, toolchains::go_program("go/registry")?);
    let script = |name: &str| {
        let mut command = Command::new(&python);
        command.arg("-B").arg(root().join("interop/python").join(name));
        command
    };
    for is_secured in session.securings() {
        let mut cluster = Cluster::kasen(&kasen, REPLICATED)?;
        if is_secured {
            cluster.secure()?;
        }
        let (mut cluster, how) = (cluster.start()?, if is_secured { "secured" } else { "open" });
        let outcome = aimed(script("formats.py").arg(&kasen), &cluster, 1).run(TIMEOUT).map(drop);
        session.record(
            &format!("{how}: fastavro, protobuf and Python's own codecs agree with Kasen's"),
            outcome,
        );
        let outcome = across_failover(&mut script("serializers.py"), &mut cluster);
        session.record(&format!("{how}: Confluent's Python serializers work across a failover"), outcome);
        let outcome = across_failover(&mut Command::new(&go), &mut cluster);
        session.record(&format!("{how}: franz-go's registry client works across a failover"), outcome);
    }
    Ok(())
}

/// Adds the brokers, and the nodes' URLs from `first` on.
fn aimed<'a>(program: &'a mut Command, cluster: &Cluster, first: i32) -> &'a mut Command {
    let scheme = if cluster.security().is_some() { "https" } else { "http" };
    let mut urls = Vec::from_iter(cluster.nodes.iter().map(|node| format!("{scheme}://{}", node.http)));
    urls.rotate_left(first as usize - 1);
    cluster.access(User::Operator).grant(program.args([cluster.bootstrap(), urls.join(",")]))
}

/// When the program asks, kills the node that it talks to first, which also leads `_schemas`.
fn across_failover(program: &mut Command, cluster: &mut Cluster) -> Result<()> {
    let leader = cluster.nodes[0]
        .topic("_schemas")?
        .partitions
        .first()
        .context("_schemas has no partition")?
        .leader_id;
    let mut talker = Talker::spawn(aimed(program, cluster, leader))?;
    let mut hear = |word: &str| {
        wait_for(word, TIMEOUT, || Ok(talker.news()?.iter().any(|line| line == word).then_some(())))
    };
    hear("kill")?;
    cluster.node_mut(leader)?.kill();
    let outcome = talker.say("killed").and_then(|()| talker.process.finish(TIMEOUT));
    cluster.node_mut(leader)?.spawn()?;
    cluster.wait_until_ready()?;
    wait_for("_schemas to be in sync", TIMEOUT, || Ok(cluster.ensure_in_sync("_schemas").ok()))?;
    outcome.map(drop)
}

//! The web console in Chromium. The checks are in `interop/console`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use kasen_wire::messages::CreateTopicsRequest;
use kasen_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use serde::Deserialize;

use super::Session;
use crate::broker::Broker;
use crate::cluster::{Cluster, REPLICATED};
use crate::process::Run;
use crate::toolchains;

const TIMEOUT: Duration = Duration::from_mins(15);

/// So that charts and findings come soon.
const WATCHFUL: &[(&str, &str)] = &[("monitor.interval.ms", "500"), ("monitor.window.ms", "30000")];

#[derive(Deserialize)]
struct Outcome {
    check: String,
    faults: Vec<String>,
}

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_packages(&["chromium"])?;
    let project = toolchains::node_packages("console/run", "interop/console", "--omit=dev")?;
    let binary = session.kasen_binary()?;

    let open = Broker::kasen(&binary, WATCHFUL)?.start()?;
    let bare = Broker::kasen(&binary, &[("services", "console")])?.start()?;
    let mut secured = Cluster::kasen(&binary, &[REPLICATED, &[("auto.balance.enable", "false")]].concat())?;
    secured.secure()?;
    let mut secured = secured.start()?;
    create_lopsided_topic(&secured.nodes[0])?;

    let mut script = Command::new("node");
    script.arg(project.join("run.js")).arg(&session.only).env("KASEN", &binary);
    script.env("SECURED_URL", format!("https://{}", secured.nodes[0].http));
    for (name, node) in [("OPEN", &open), ("BARE", &bare)] {
        script.env(format!("{name}_URL"), format!("http://{}", node.http));
        script.env(format!("{name}_BOOTSTRAP"), node.bootstrap());
    }
    for line in script.run(TIMEOUT)?.lines() {
        let Outcome { check, faults } = serde_json::from_str(line)?;
        session.record(&check, if faults.is_empty() { Ok(()) } else { Err(anyhow!(faults.join("\n"))) });
    }
    secured.ensure_running()
}

/// For the balancer to spread.
fn create_lopsided_topic(node: &Broker) -> Result<()> {
    let here = |partition_index| CreatableReplicaAssignment { partition_index, broker_ids: vec![node.id] };
    let topic = CreatableTopic {
        name: "lopsided".into(),
        num_partitions: -1,
        replication_factor: -1,
        assignments: (0..12).map(here).collect(),
        ..Default::default()
    };
    let answer = node.ask(&CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
    ensure!(!answer.topics[0].error_code.is_error(), "the topic was refused: {answer:?}");
    Ok(())
}

//! The tools that move replicas, leaders and voters. The checks tell one story about one partition, in order.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Check, Tools, labelled, line_starting, placement, tidy};
use crate::broker::PROPERTIES;
use crate::cluster::Cluster;
use crate::interop::expect::{PATIENCE, Placement, eventually, same};
use crate::interop::{Session, stored};
use crate::jvm::Jars;
use crate::process::Run;
use crate::workspace;

const LOG_DIRS: [&str; 2] = ["data", "more-data"];

/// Many fetches' worth, because a throttle lets the first through whole.
const MEGABYTES: u64 = 20;

const QUORUM: &str = "MetadataQuorumCommand";
const REASSIGN: &str = "reassign.ReassignPartitionsCommand";
const SEGMENT: &str = "moved-0/00000000000000000000.log";
const STARTED: &str = "Successfully started partition reassignment for moved-0";
const COMPLETED: &str = "Reassignment of partition moved-0 is completed.";

const CHECKS: &[(&str, Check)] = &[
    ("a partition is filled on two chosen nodes", fill),
    ("kafka-reassign-partitions throttles, lists and cancels a move", cancelled_move),
    ("kafka-reassign-partitions completes a move and lifts its throttle", completed_move),
    ("kafka-reassign-partitions raises the replication factor", third_replica),
    ("kafka-leader-election elects the preferred leader", preferred_leader),
    ("kafka-reassign-partitions moves a replica to another directory", other_directory),
    ("the Java consumer reads from its own rack", own_rack),
    ("kafka-features keeps the level within what the nodes support", features),
    ("kafka-metadata-quorum removes and adds a controller", voters),
];

pub fn run(session: &mut Session) -> Result<()> {
    let jars = Jars::kafka()?;
    let log_dirs = LOG_DIRS.join(",");
    let settings = [
        ("log.dirs", log_dirs.as_str()),
        ("auto.leader.rebalance.enable", "false"),
        ("offsets.topic.num.partitions", "1"),
        ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
    ];
    session.each_new_cluster(&settings, |session, cluster| {
        for (title, check) in CHECKS {
            session.record(title, check(&Tools { jars: &jars, cluster }));
        }
        session.record("kafka-cluster unregisters a stopped node", unregister(&jars, cluster));
    })
}

impl Tools<'_> {
    /// Runs kafka-reassign-partitions on a plan for the partition.
    fn reassign(&self, mut plan: Value, args: &str) -> Result<Vec<String>> {
        (plan["topic"], plan["partition"]) = (json!("moved"), json!(0));
        let folder = workspace::scratch()?;
        fs::write(folder.path().join("plan.json"), json!({"version": 1, "partitions": [plan]}).to_string())?;
        let args = format!("--reassignment-json-file plan.json {args}");
        Ok(tidy(&self.command(REASSIGN, &args).current_dir(&folder).run(PATIENCE)?))
    }

    fn expect_of_plan(&self, plan: &Value, args: &str, line: &str) -> Result<()> {
        line_starting(&self.reassign(plan.clone(), args)?, line).map(drop)
    }

    fn placement(&self) -> Result<Placement> {
        placement(line_starting(
            &self.run("TopicCommand", "--describe --topic moved")?,
            "Topic: moved Partition:",
        )?)
    }

    /// The log directory in which a node keeps the partition.
    fn home(&self, node: i32) -> Result<PathBuf> {
        let folder = self.cluster.node(node)?.folder();
        let home = LOG_DIRS.iter().map(|name| folder.join(name)).find(|home| home.join("moved-0").exists());
        home.with_context(|| format!("node {node} has no replica"))
    }

    /// Checks that these nodes, and no others, hold all the records.
    fn expect_copies(&self, nodes: &[i32]) -> Result<()> {
        eventually(|| {
            same(
                Vec::from_iter(self.cluster.ids().into_iter().filter(|&node| self.home(node).is_ok())),
                nodes,
            )?;
            let segments = nodes.iter().map(|&node| Ok(self.home(node)?.join(SEGMENT)));
            let size = stored::identical(segments.collect::<Result<Vec<_>>>()?)?.len();
            ensure!(size as u64 > MEGABYTES * 1_000_000, "the replicas hold only {size} bytes");
            Ok(())
        })
    }

    /// Each member of the quorum as its id, directory id and whether it votes, in the order of ids.
    fn members(&self) -> Result<Vec<(String, String, bool)>> {
        let member = |line: &String| {
            let words: Vec<_> = line.split(' ').collect();
            let [id, directory, .., role] = words[..] else { bail!("too few columns in {line}") };
            Ok((id.to_owned(), directory.to_owned(), role != "Observer"))
        };
        let lines = self.run(QUORUM, "describe --replication")?;
        let mut members = lines.iter().skip(1).map(member).collect::<Result<Vec<_>>>()?;
        members.sort();
        Ok(members)
    }
}

fn fill(tools: &Tools) -> Result<()> {
    tools.expect(
        "TopicCommand",
        "--create --topic moved --replica-assignment 1:2",
        &["Created topic moved."],
    )?;
    let load = format!("--topic moved --num-records {MEGABYTES}000 --record-size 1000 --throughput -1");
    line_starting(&tools.run("ProducerPerformance", &load)?, &format!("{MEGABYTES}000 records sent,"))?;
    tools.expect_copies(&[1, 2])
}

fn cancelled_move(tools: &Tools) -> Result<()> {
    let plan = &json!({"replicas": [3, 2]});
    tools.expect_of_plan(plan, "--execute --throttle 1000", STARTED)?;
    let listed = ["Current partition reassignments:", "moved-0: replicas: 3,2,1. adding: 3. removing: 1."];
    tools.expect(REASSIGN, "--list", &listed)?;
    tools.expect_of_plan(plan, "--verify", "Reassignment of partition moved-0 is still in progress.")?;

    tools.expect_of_plan(plan, "--cancel", "Successfully cancelled partition reassignment for: moved-0")?;
    tools.expect(REASSIGN, "--list", &["No partition reassignments found."])?;
    tools.expect_copies(&[1, 2])
}

fn completed_move(tools: &Tools) -> Result<()> {
    let plan = &json!({"replicas": [3, 2]});
    let is_throttled = || {
        let settings = tools.run("ConfigCommand", "--describe --topic moved")?;
        anyhow::Ok(
            settings.iter().any(|line| line.starts_with("follower.replication.throttled.replicas=0:3 ")),
        )
    };
    tools.expect_of_plan(plan, "--execute --throttle 50000000", STARTED)?;
    eventually(|| same(is_throttled()?, true))?;
    tools.expect_copies(&[2, 3])?;
    eventually(|| tools.expect_of_plan(plan, "--verify", COMPLETED))?;
    eventually(|| same(is_throttled()?, false))
}

fn third_replica(tools: &Tools) -> Result<()> {
    tools.expect_of_plan(&json!({"replicas": [1, 2, 3]}), "--execute", STARTED)?;
    tools.expect_copies(&[1, 2, 3])?;
    eventually(|| {
        let Placement { leader, replicas, isr, .. } = tools.placement()?;
        same((leader, replicas, isr.len()), (3, vec![1, 2, 3], 3))
    })
}

fn preferred_leader(tools: &Tools) -> Result<()> {
    let elect = |line| {
        tools.expect(
            "LeaderElectionCommand",
            "--election-type preferred --topic moved --partition 0",
            &[line],
        )
    };
    elect("Successfully completed leader election (PREFERRED) for partitions moved-0")?;
    eventually(|| same(tools.placement()?.leader, 1))?;
    elect("Valid replica already elected for partitions moved-0")
}

fn other_directory(tools: &Tools) -> Result<()> {
    let (folder, home) = (tools.cluster.node(1)?.folder(), tools.home(1)?);
    let other = LOG_DIRS.iter().map(|name| folder.join(name)).find(|other| *other != home);
    let other = other.context("there is no other directory")?;
    let plan = &json!({"replicas": [1, 2, 3], "log_dirs": [other, "any", "any"]});
    tools.expect_of_plan(plan, "--execute", "Successfully started moving log directory to")?;
    eventually(|| {
        tools.expect_of_plan(plan, "--verify", "Reassignment of replica moved-0-1 completed successfully.")
    })?;
    eventually(|| same(tools.home(1)?, &*other))?;
    ensure!(!home.join("moved-0").exists(), "the replica is still in {}", home.display());
    tools.expect_copies(&[1, 2, 3])
}

fn own_rack(tools: &Tools) -> Result<()> {
    let read = format!("--topic moved --num-records {MEGABYTES}000 --timeout 50000 --print-metrics");
    let lines = tools.run("ConsumerPerformance", &format!("{read} --command-property client.rack=rack-3"))?;
    let megabytes_from = |node: i32| {
        let label = format!("node-id=node-{node}}} : ");
        let totals =
            lines.iter().filter(|line| line.starts_with("consumer-node-metrics:incoming-byte-total:"));
        let bytes = totals.filter_map(|line| line.split_once(&label)).map(|(_, bytes)| bytes.parse::<f64>());
        bytes.sum::<Result<f64, _>>().map(|bytes| (bytes / 1e6) as u64)
    };
    same([megabytes_from(1)?, megabytes_from(2)?, megabytes_from(3)?], [0, 0, MEGABYTES])
        .context("the megabytes from each node")
}

fn features(tools: &Tools) -> Result<()> {
    let before = tools.own_feature()?;
    let name = labelled(&before, "Feature:")?;
    let mut upgrade = tools.command("FeatureCommand", &format!("upgrade --feature {name}=999"));
    let refusal = upgrade.run(PATIENCE).err().context("a level that no node supports was accepted")?;
    ensure!(refusal.to_string().contains(&format!("Could not upgrade {name} to 999.")), refusal);

    let finalized = |line: &str| labelled(line, "FinalizedVersionLevel:").map(str::to_owned);
    same(finalized(&tools.own_feature()?)?, finalized(&before)?)
}

fn voters(tools: &Tools) -> Result<()> {
    let mut members = tools.members()?;
    same(
        Vec::from_iter(members.iter().map(|(id, _, votes)| (id.as_str(), *votes))),
        [("1", true), ("2", true), ("3", true)],
    )?;
    let directory = members[2].1.clone();

    let remove = format!("remove-controller --controller-id 3 --controller-directory-id={directory}");
    tools.expect(QUORUM, &remove, &[&format!("Removed KRaft controller 3 with directory id {directory}")])?;
    members[2].2 = false;
    eventually(|| same(&tools.members()?, &members))?;

    // The tool runs on the node to be added, and takes its identity from its settings and its directory.
    let folder = tools.cluster.node(3)?.folder();
    fs::write(
        folder.join("add.properties"),
        fs::read_to_string(folder.join(PROPERTIES))? + &tools.access().lines(""),
    )?;
    let mut add = tools.offline(QUORUM);
    add.args([
        "--bootstrap-server",
        &tools.cluster.bootstrap(),
        "--command-config",
        "add.properties",
        "add-controller",
    ]);
    let added = tidy(&add.current_dir(folder).run(PATIENCE)?);
    line_starting(&added, &format!("Added controller 3 with directory id {directory} "))?;
    members[2].2 = true;
    eventually(|| same(&tools.members()?, &members))
}

fn unregister(jars: &Jars, cluster: &mut Cluster) -> Result<()> {
    cluster.node_mut(3)?.stop()?;
    cluster.nodes.retain(|node| node.id != 3);
    let tools = Tools { jars, cluster };
    // This tool wants its options after its subcommand.
    let run = |args: &str| {
        let mut tool = tools.offline("ClusterTool");
        tools.aim(tool.args(args.split(' ')));
        anyhow::Ok(tidy(&tool.run(PATIENCE)?))
    };
    let expect_states = |expected: &[&str]| {
        eventually(|| {
            let lines = run("list-endpoints --include-fenced-brokers")?;
            let id_and_state = |line: &String| line.split(' ').step_by(4).collect::<Vec<_>>().join(" ");
            let mut found: Vec<_> = lines.iter().skip(1).map(id_and_state).collect();
            found.sort();
            same(found, expected).with_context(|| lines.join("\n"))
        })
    };
    expect_states(&["1 unfenced", "2 unfenced", "3 fenced"])?;
    same(run("unregister --id 3")?, ["Broker 3 is no longer registered."])?;
    expect_states(&["1 unfenced", "2 unfenced"])
}

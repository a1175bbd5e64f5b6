//! Kasen's own client, as a library and through the commands built on it, beside the Java client.

mod groups;
mod transactions;

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_client::{Client, Config, GroupProtocol};
use serde_json::{Value, json};

use super::Session;
use super::expect::{PATIENCE, eventually, same, same_items};
use crate::cluster::Cluster;
use crate::jvm::{Classes, Jars};
use crate::process::{Process, Run};
use crate::security::{Access, User};
use crate::workspace;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// One that only a coordinator has, and so stands for the consumer protocol.
const REMOTE_ASSIGNOR: &str = "uniform";

/// The options that make Kasen's lines the same as the Java program's.
const AS_LINES: &str = "--format base64 --key-separator :";

pub fn run(session: &mut Session) -> Result<()> {
    let (binary, jars) = (session.kasen_binary()?, Jars::kafka()?);
    let classes = jars.compile("interop/client")?;
    // The library's tasks go on while a check waits for a program.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    session.each_cluster(|session, cluster| {
        let peers = Peers {
            binary: &binary,
            classes: &classes,
            cluster,
            access: cluster.access(User::Operator),
            runtime: &runtime,
        };
        session.record("every command works", peers.commands());
        session.record("a group resumes from its commits", peers.resuming());
        session.record("a group is reset to a time", peers.reset_to_time());
        session.record("a group's offsets in one topic are deleted", peers.deleting_offsets());
        session.record("a static member keeps its place and fences its double", peers.static_member());
        session.record("the benchmark reads back what it wrote", peers.bench());
        session.record("keys go where Java puts them", peers.partitioning());
        session.record("we read Java's batches in every codec", peers.java_writes());
        session.record("Java reads ours in every codec", peers.java_reads());
        for assignor in ["range", "cooperative-sticky"] {
            for (leader, java_leads) in [("Java", true), ("Kasen", false)] {
                let check = format!("a {assignor} group is shared, with {leader} leading");
                session.record(&check, peers.shared_group(assignor, java_leads));
            }
        }
        consumer_protocol(session, &peers);
        transactions(session, &peers);
    })
}

fn consumer_protocol(session: &mut Session, peers: &Peers) {
    session
        .record("a consumer-protocol group is shared with Java", peers.shared_group(REMOTE_ASSIGNOR, true));
    session.record(
        "a pattern and then a name are subscribed to",
        peers.library(async |it| peers.pattern(it).await),
    );
    let check = "a static member returns under the consumer protocol";
    session.record(check, peers.library(async |it| peers.modern_static_member(it).await));
    session.record("a group has settings", peers.library(groups::settings));
}

fn transactions(session: &mut Session, peers: &Peers) {
    session.record("we read what Java's transactions commit", peers.java_writes_transactions());
    for (version, protocol) in [(1, GroupProtocol::Classic), (2, GroupProtocol::Consumer)] {
        let mut record =
            |check, outcome| session.record(&format!("transaction version {version}: {check}"), outcome);
        record(
            "Java reads what is committed",
            peers.library(async |it| peers.java_reads_transactions(it, version).await),
        );
        record("a copy is exact", peers.library(async |it| peers.exact_copy(it, version, protocol).await));
        record(
            "the commands show and abort one",
            peers.library(async |it| peers.aborting(it, version).await),
        );
        record(
            "one that times out cannot commit",
            peers.library(async |it| peers.timeout(it, version).await),
        );
    }
}

struct Peers<'a> {
    binary: &'a Path,
    classes: &'a Classes<'a>,
    cluster: &'a Cluster,
    access: Access,
    runtime: &'a tokio::runtime::Runtime,
}

impl Peers<'_> {
    fn kasen(&self, arguments: &str) -> Command {
        let mut command = self.kasen_without_login(arguments);
        command.args(self.access.tool_args());
        command
    }

    fn kasen_without_login(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.binary);
        command.args(arguments.split(' ')).args(["-b", &self.access.bootstrap]);
        command
    }

    /// A member of the group that is named after the topic. `config` has its settings and its login.
    fn member(&self, name: &str, config: &Path) -> Command {
        let mut command =
            self.kasen_without_login(&format!("consume {name} -g {name} --from-beginning {AS_LINES}"));
        command.arg("--command-config").arg(config);
        command
    }

    fn java(&self, arguments: &str) -> Command {
        let mut command = self.classes.program("Peer");
        self.access.grant(&mut command).arg(&self.access.bootstrap).args(arguments.split(' '));
        command
    }

    /// Runs a check with a client of its own, and bounds its waits.
    fn library(&self, check: impl AsyncFnOnce(&Client) -> Result<()>) -> Result<()> {
        let cluster = [("bootstrap.servers", self.access.bootstrap.clone())];
        let client = Client::new(
            Config::from_properties(self.access.properties().into_iter().chain(cluster))?.client,
        )?;
        self.runtime.block_on(async {
            tokio::time::timeout(3 * PATIENCE, check(&client)).await.context("the check is stuck")?
        })
    }

    fn json(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kasen(arguments).arg("--json").run(PATIENCE)?)?)
    }

    fn produce(&self, arguments: &str, lines: &str) -> Result<()> {
        self.kasen(&format!("produce {arguments} {AS_LINES}"))
            .run_with_input(lines.as_bytes(), PATIENCE)
            .map(drop)
    }

    fn read_all(&self, arguments: &str) -> Result<String> {
        self.kasen(&format!("consume {arguments} --from-beginning --until-end {AS_LINES}")).run(PATIENCE)
    }

    fn commands(&self) -> Result<()> {
        let name = "client-commands";
        self.json(&format!("topic create {name} -c retention.ms=600000"))?;
        self.json(&format!("topic alter {name} -p 2 -c segment.ms=900000 --delete-config retention.ms"))?;
        eventually(|| {
            same(
                &self.json(&format!("topic describe {name}"))?["configs"],
                &json!({ "segment.ms": "900000" }),
            )
        })?;
        ensure!(self.kasen("topic list").run(PATIENCE)?.contains(name), "the topic is not listed");

        self.produce(&format!("{name} -p 1"), &lines(0..5))?;
        same(&self.json(&format!("topic skew {name}"))?["skew"], &json!(2.0))?;
        same(self.read_all(&format!("{name} -g {name} -n 2"))?, lines(0..2))?;
        same(&self.json(&format!("group describe {name}"))?["lag"], &json!(3))?;
        self.json(&format!("group reset {name} -t {name} -p 1 --shift-by 1"))?;
        same(self.read_all(&format!("{name} -g {name}"))?, lines(3..5))?;
        ensure!(self.kasen("group list").run(PATIENCE)?.contains(name), "the group is not listed");
        self.json(&format!("group delete {name}"))?;
        ensure!(self.json(&format!("group describe {name}")).is_err(), "the group is still there");

        let status = self.json("cluster status")?;
        ensure!(
            self.cluster.ids().iter().any(|&id| status["quorum"]["leader"] == id),
            "no leader in {status}"
        );
        same(&self.json(&format!("topic delete {name}"))?["deleted"], &json!(true))
    }

    fn resuming(&self) -> Result<()> {
        let name = "client-resuming";
        self.json(&format!("topic create {name} -p 3"))?;
        self.produce(name, &lines(0..100))?;
        let mut read = self.read_all(&format!("{name} -g {name} -n 40"))?;
        same(&self.json(&format!("group describe {name}"))?["lag"], &json!(60))?;
        self.produce(name, &lines(100..150))?;
        read += &self.read_all(&format!("{name} -g {name}"))?;
        same_lines(&sorted(&read), &sorted(&lines(0..150)))?;
        same_lines(&self.read_all(&format!("{name} -g {name} -p 0"))?, "")
    }

    fn reset_to_time(&self) -> Result<()> {
        let name = "client-times";
        self.json(&format!("topic create {name}"))?;
        self.produce(name, &lines(0..3))?;
        self.produce(name, &lines(3..5))?;
        let time_of = |offset: u32| {
            let record = self.json(&format!("consume {name} -p 0 --offset {offset} -n 1 --format base64"))?;
            record["timestamp"].as_i64().context("no timestamp")
        };
        for (time, offset) in [(time_of(4)? + 1, 5), (time_of(3)?, 3), (time_of(0)? - 1, 0)] {
            let time = jiff::Timestamp::from_millisecond(time)?;
            self.json(&format!("group reset {name} -t {name} --to-datetime {time}"))?;
            same(
                &self.json(&format!("group describe {name}"))?["partitions"][0]["committed"],
                &json!(offset),
            )?;
        }
        Ok(())
    }

    fn deleting_offsets(&self) -> Result<()> {
        let (group, dropped, kept) = ("client-offsets", "client-offsets-dropped", "client-offsets-kept");
        for topic in [dropped, kept] {
            self.json(&format!("topic create {topic}"))?;
            self.produce(topic, &lines(0..3))?;
            same(self.read_all(&format!("{topic} -g {group}"))?, lines(0..3))?;
        }
        self.json(&format!("group delete {group} -t {dropped}"))?;
        same(self.read_all(&format!("{dropped} -g {group}"))?, lines(0..3))?;
        same_lines(&self.read_all(&format!("{kept} -g {group}"))?, "")
    }

    fn static_member(&self) -> Result<()> {
        let name = "client-static";
        self.json(&format!("topic create {name}"))?;
        let scratch = workspace::scratch()?;
        let config = scratch.path().join("client.properties");
        let settings = "group.instance.id=till\nsession.timeout.ms=600000\nheartbeat.interval.ms=100\n";
        fs::write(&config, self.access.lines("") + settings)?;
        let member = || self.member(name, &config);
        self.produce(name, &lines(0..3))?;
        same(member().arg("--until-end").run(PATIENCE)?, lines(0..3))?;
        let absent = &self.json(&format!("group describe {name}"))?["members"][0];
        same([&absent["instance_id"], &absent["partitions"]], [&json!("till"), &json!(1)])?;

        // A newcomer would wait for the absent member for longer than our patience.
        let mut returned = Process::spawn(&mut member(), b"")?;
        self.produce(name, &lines(3..5))?;
        eventually(|| same(returned.stdout()?, lines(3..5)))?;

        let _double = Process::spawn(&mut member(), b"")?;
        same(returned.wait(PATIENCE)?.code(), Some(1))?;
        let error = returned.stderr()?;
        ensure!(error.contains("FENCED_INSTANCE_ID"), "it ended for another reason: {error}");
        Ok(())
    }

    fn bench(&self) -> Result<()> {
        let report = self.json("bench small --requests 3")?;
        same([&report["records_written"], &report["records_read"]], [&json!(3 * 160); 2])
    }

    fn partitioning(&self) -> Result<()> {
        let (partitions, lines) = (7, lines(0..5000));
        for topic in ["client-keys-java", "client-keys-kasen"] {
            self.json(&format!("topic create {topic} -p {partitions}"))?;
        }
        self.java("produce client-keys-java none").run_with_input(lines.as_bytes(), PATIENCE)?;
        self.produce("client-keys-kasen", &lines)?;
        let mut compared = 0;
        for partition in 0..partitions {
            let [ours, theirs] =
                ["kasen", "java"].map(|side| self.read_all(&format!("client-keys-{side} -p {partition}")));
            let ours = ours?;
            same_lines(&ours, &theirs?).with_context(|| format!("in partition {partition}"))?;
            compared += ours.lines().count();
        }
        same(compared, lines.lines().count())
    }

    fn java_writes(&self) -> Result<()> {
        let lines = lines_of_all_sizes();
        self.json("topic create client-from-java")?;
        self.java("produce client-from-java").args(CODECS).run_with_input(lines.as_bytes(), PATIENCE)?;
        same_lines(&self.read_all("client-from-java")?, &lines.repeat(CODECS.len()))
    }

    fn java_reads(&self) -> Result<()> {
        let lines = lines_of_all_sizes();
        self.json("topic create client-to-java")?;
        let java = Process::spawn(&mut self.java("consume client-to-java range"), b"")?;
        for codec in CODECS {
            self.produce(&format!("client-to-java --compression {codec}"), &lines)?;
        }
        eventually(|| same_lines(&java.stdout()?, &lines.repeat(CODECS.len())))
    }

    /// The member that joins first leads, if any does. Each record must be read once, across the handover too.
    fn shared_group(&self, assignor: &str, java_leads: bool) -> Result<()> {
        let name = format!("client-{assignor}-{java_leads}");
        self.json(&format!("topic create {name} -p 4"))?;
        let scratch = workspace::scratch()?;
        let config = scratch.path().join("client.properties");
        let settings = match assignor {
            REMOTE_ASSIGNOR => format!("group.protocol=consumer\ngroup.remote.assignor={assignor}\n"),
            _ => format!("partition.assignment.strategy={assignor}\nheartbeat.interval.ms=100\n"),
        };
        fs::write(&config, self.access.lines("") + &settings)?;
        let kasen = self.member(&name, &config);
        let java = self.java(&format!("consume {name} {assignor}"));
        let [mut first, mut second] = if java_leads { [java, kasen] } else { [kasen, java] };

        let first = Process::spawn(&mut first, b"")?;
        self.produce(&name, &lines(0..100))?;
        eventually(|| same_lines(&sorted(&first.stdout()?), &sorted(&lines(0..100))))?;

        let second = Process::spawn(&mut second, b"")?;
        eventually(|| {
            let group = self.json(&format!("group describe {name}"))?;
            let members = group["members"].as_array().context("no members")?;
            same(Vec::from_iter(members.iter().map(|member| &member["partitions"])), [&json!(2); 2])?;
            let owners = group["partitions"].as_array().context("no partitions")?.iter();
            same(BTreeSet::from_iter(owners.map(|partition| partition["member"].to_string())).len(), 2)?;
            same(&group["protocol"], &json!(assignor))
        })?;
        self.produce(&name, &lines(100..200))?;
        eventually(|| same_lines(&sorted(&(first.stdout()? + &second.stdout()?)), &sorted(&lines(0..200))))?;
        ensure!(!second.stdout()?.is_empty(), "the second member read nothing");
        let java_led = (first.stderr()? + &second.stderr()?).lines().any(|line| line == "led 2");
        same(java_led, java_leads && assignor != REMOTE_ASSIGNOR)
            .context("whether Java assigned the partitions")
    }
}

/// Records whose keys have many lengths, the empty one too, and bytes with and without the high bit.
fn records(numbers: Range<u32>) -> impl Iterator<Item = (Vec<u8>, String)> {
    numbers.map(|number| {
        ((1..=number % 23).map(|place| (number * place * 37 / 5) as u8).collect(), number.to_string())
    })
}

fn lines(numbers: Range<u32>) -> String {
    let line = |(key, value)| format!("{}:{}\n", BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(value));
    records(numbers).map(line).collect()
}

/// One value spans several of each codec's blocks.
fn lines_of_all_sizes() -> String {
    format!("{}:\na2V5:{}\n", lines(0..300), BASE64_STANDARD.encode(lines(0..8000)))
}

fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}

fn same_lines(found: &str, expected: &str) -> Result<()> {
    same_items(&Vec::from_iter(found.lines()), &Vec::from_iter(expected.lines()))
}

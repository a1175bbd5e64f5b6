//! Debian's kcat. Its librdkafka (2.0.2 in Debian 12) uses a feature only if the broker still
//! advertises certain very old API versions, so these checks prove that each feature switches on.

use std::collections::BTreeSet;
use std::ops::Range;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::expect::{PATIENCE, Placement, eventually, now_ms, on_every_node, same, same_items};
use super::{Session, stored};
use crate::cluster::Cluster;
use crate::process::{Process, Run};
use crate::security::User;
use crate::toolchains;

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_program("kcat", "kcat")?;
    session.each_cluster(|session, cluster| {
        let kcat = Kcat { cluster };
        session.record("lists the cluster", kcat.metadata());
        for acks in ["0", "1", "all"] {
            let outcome = kcat.round_trip(&format!("kcat-acks-{acks}"), &format!("-X acks={acks}"));
            session.record(&format!("produces with acks {acks}"), outcome);
        }
        for codec in stored::CODECS {
            let topic = format!("kcat-{codec}");
            let outcome = kcat.round_trip(&topic, &format!("-z {codec}"));
            let outcome = outcome.and_then(|()| stored::ensure_codec(cluster, &topic, codec));
            session.record(&format!("stores codec {codec}"), outcome);
        }
        let outcome = kcat.round_trip("kcat-idempotent", "-X enable.idempotence=true");
        let outcome = outcome.and_then(|()| stored::ensure_idempotent(cluster, "kcat-idempotent", true));
        session.record("produces idempotently", outcome);
        session.record("keeps headers, nulls and timestamps", kcat.shapes());
        session.record("looks up offsets by time", kcat.time_lookup());
        for strategy in ["roundrobin", "cooperative-sticky"] {
            session.record(&format!("rebalances by {strategy} and resumes"), kcat.rebalance(strategy));
        }
        session.record("restarts a static member without a rebalance", kcat.static_member());
    })
}

struct Kcat<'a> {
    cluster: &'a Cluster,
}

impl Kcat<'_> {
    /// kcat with these arguments, none of which holds a space.
    fn command(&self, args: &str) -> Command {
        let mut kcat = Command::new("kcat");
        kcat.args(self.cluster.access(User::Application).kcat_args());
        kcat.args(["-b", &self.cluster.bootstrap(), "-m", "60"]).args(args.split_whitespace());
        kcat
    }

    /// Creates a topic of one partition by asking for it, and waits until it is served.
    fn create(&self, topic: &str) -> Result<()> {
        self.command(&format!("-L -t {topic} -X allow.auto.create.topics=true")).run(PATIENCE)?;
        eventually(|| self.expect_offset(topic, -1, 0))
    }

    fn expect_offset(&self, topic: &str, time: i64, offset: i64) -> Result<()> {
        let found = self.command(&format!("-Q -t {topic}:0:{time}")).run(PATIENCE)?;
        same(found.trim(), format!("{topic} [0] offset {offset}")).with_context(|| format!("at time {time}"))
    }

    fn produce(&self, topic: &str, options: &str, lines: &[String]) -> Result<()> {
        let mut kcat = self.command(&format!("-P -t {topic} {options}"));
        kcat.run_with_input(lines.join("\n").as_bytes(), PATIENCE).map(drop)
    }

    fn consume(&self, topic: &str, options: &str) -> Result<Vec<String>> {
        let mut kcat =
            self.command(&format!("-C -t {topic} -X check.crcs=true -X fetch.wait.max.ms=50 {options}"));
        Ok(kcat.run(PATIENCE)?.lines().map(str::to_owned).collect())
    }

    fn metadata(&self) -> Result<()> {
        self.create("kcat-listed")?;
        let found: Value = serde_json::from_str(&self.command("-L -J -t kcat-listed").run(PATIENCE)?)?;
        let listed =
            |list: &Value| list.as_array().cloned().with_context(|| format!("a list is missing in {found}"));
        let mut brokers = listed(&found["brokers"])?;
        brokers.sort_by_key(|broker| broker["id"].as_i64());
        let nodes = self.cluster.nodes.iter().map(|node| json!({"id": node.id, "name": node.bootstrap()}));
        same(brokers, Vec::from_iter(nodes))?;

        let ids = |list: &Value| {
            listed(list).map(|nodes| Vec::from_iter(nodes.iter().map(|node| node["id"].clone())))
        };
        let placement = |each: &Value| -> Result<Placement> {
            let (replicas, isr) = (ids(&each["replicas"])?, ids(&each["isrs"])?);
            let (partition, leader) = (&each["partition"], &each["leader"]);
            Ok(serde_json::from_value(
                json!({"partition": partition, "leader": leader, "replicas": replicas, "isr": isr}),
            )?)
        };
        same(&found["topics"][0]["topic"], "kcat-listed")?;
        let partitions = listed(&found["topics"][0]["partitions"])?;
        on_every_node(partitions.iter().map(placement).collect::<Result<_>>()?, 1, self.cluster)
    }

    fn round_trip(&self, topic: &str, options: &str) -> Result<()> {
        let sent = lines(topic, 0..500);
        self.create(topic)?;
        self.produce(topic, options, &sent)?;
        eventually(|| self.expect_offset(topic, -1, 500))?;
        same_items(&self.consume(topic, "-e")?, &sent)
    }

    fn shapes(&self) -> Result<()> {
        let (topic, before) = ("kcat-shapes", now_ms()?);
        self.create(topic)?;
        self.produce(topic, "-K: -Z -H trace=7 -H null -H empty=", &["k:v", ":v", "k:"].map(str::to_owned))?;
        let producing = before..=now_ms()?;

        let mut found = Vec::new();
        for line in self.consume(topic, "-e -J")? {
            let record: Value = serde_json::from_str(&line)?;
            ensure!(
                record["ts"].as_i64().is_some_and(|time| producing.contains(&time)),
                "wrong time in {line}"
            );
            same(&record["tstype"], "create")?;
            same(&record["headers"], &json!(["trace", "7", "null", null, "empty", ""]))?;
            found.push(json!([record["key"], record["payload"]]));
        }
        same(found, [json!(["k", "v"]), json!([null, "v"]), json!(["k", null])])
    }

    fn time_lookup(&self) -> Result<()> {
        let topic = "kcat-times";
        self.create(topic)?;
        self.produce(topic, "", &lines(topic, 0..3))?;
        let between = now_ms()? + 1;
        eventually(|| same(now_ms()? > between, true))?;
        self.produce(topic, "", &lines(topic, 3..5))?;

        self.expect_offset(topic, between, 3)?;
        self.expect_offset(topic, now_ms()? + 1, -1)?;
        same_items(&self.consume(topic, &format!("-e -o s@{between}"))?, &lines(topic, 3..5))
    }

    fn rebalance(&self, strategy: &str) -> Result<()> {
        let group = Group::new(self, &format!("kcat-{strategy}"), strategy)?;
        let mut first = group.join("")?;
        group.deliver(0..5, &mut [&mut first])?;
        let mut second = group.join("")?;
        group.deliver(5..10, &mut [&mut first, &mut second])?;
        first.leave()?;
        group.deliver(10..15, &mut [&mut second])?;
        second.leave()?;
        let mut third = group.join("")?;
        group.deliver(15..20, &mut [&mut third])?;
        third.leave()
    }

    fn static_member(&self) -> Result<()> {
        let group = Group::new(self, "kcat-static", "roundrobin")?;
        let mut first = group.join("-X group.instance.id=first")?;
        group.deliver(0..5, &mut [&mut first])?;
        let mut second = group.join("-X group.instance.id=second")?;
        group.deliver(5..10, &mut [&mut first, &mut second])?;

        let rebalances = first.rebalances()?;
        second.leave()?;
        let mut second = group.join("-X group.instance.id=second")?;
        group.deliver(10..15, &mut [&mut first, &mut second])?;
        same(first.rebalances()?, rebalances)
    }
}

/// Lines that compress well.
fn lines(topic: &str, offsets: Range<u32>) -> Vec<String> {
    offsets.map(|offset| format!("{topic} {offset:04} {}", "x".repeat(100))).collect()
}

/// A group that reads two topics of one partition, since kcat cannot add partitions.
struct Group<'a> {
    kcat: &'a Kcat<'a>,
    options: String,
    topics: [String; 2],
}

impl<'a> Group<'a> {
    fn new(kcat: &'a Kcat, name: &str, strategy: &str) -> Result<Self> {
        let topics = ["a", "b"].map(|suffix| format!("{name}-{suffix}"));
        topics.iter().try_for_each(|topic| kcat.create(topic))?;
        let options = format!(
            "-u -G {name} -X partition.assignment.strategy={strategy} -X auto.offset.reset=earliest \
             -X heartbeat.interval.ms=100 -X fetch.wait.max.ms=50 -X auto.commit.interval.ms=50"
        );
        Ok(Self { kcat, options, topics })
    }

    fn join(&self, options: &str) -> Result<Member> {
        let mut kcat = self.kcat.command(&format!("{} {options}", self.options));
        Ok(Member { process: Process::spawn(kcat.args(&self.topics), b"")?, expected: Vec::new() })
    }

    /// Once the members share the topics evenly, writes to both and checks who reads what.
    fn deliver(&self, offsets: Range<u32>, members: &mut [&mut Member]) -> Result<()> {
        let shares = eventually(|| {
            let shares = members.iter().map(|member| member.topics()).collect::<Result<Vec<_>>>()?;
            same(
                shares.iter().flatten().collect::<BTreeSet<_>>(),
                self.topics.iter().collect::<BTreeSet<_>>(),
            )?;
            ensure!(shares.iter().all(|share| share.len() * shares.len() == 2), "uneven shares: {shares:?}");
            Ok(shares)
        })?;
        for (member, share) in members.iter_mut().zip(shares) {
            for topic in share {
                let sent = lines(&topic, offsets.clone());
                self.kcat.produce(&topic, "", &sent)?;
                member.expected.extend(sent);
                eventually(|| member.check_output())?;
            }
        }
        Ok(())
    }
}

struct Member {
    process: Process,
    expected: Vec<String>,
}

impl Member {
    /// What kcat has said about rebalances.
    fn rebalances(&self) -> Result<Vec<String>> {
        Ok(self
            .process
            .stderr()?
            .lines()
            .filter(|line| line.starts_with("% Group "))
            .map(str::to_owned)
            .collect())
    }

    /// The topics that it owns now.
    fn topics(&self) -> Result<BTreeSet<String>> {
        let mut owned = BTreeSet::new();
        for line in self.rebalances()? {
            let (event, partitions) = line.rsplit_once(": ").context(line.clone())?;
            for topic in partitions.split(", ").filter_map(|partition| partition.strip_suffix(" [0]")) {
                if event.contains("revoke") {
                    owned.remove(topic);
                } else {
                    owned.insert(topic.to_owned());
                }
            }
        }
        Ok(owned)
    }

    fn check_output(&self) -> Result<()> {
        same_items(&self.process.stdout()?.lines().collect::<Vec<_>>(), &self.expected)
    }

    /// Asks kcat to stop, which commits its offsets.
    fn leave(mut self) -> Result<()> {
        self.process.signal(Signal::TERM)?;
        self.process.finish(PATIENCE)?;
        self.check_output()
    }
}

//! A mirror beside MirrorMaker 2, each following the same load on one node of Apache Kafka.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kasen_client::{Admin, OffsetSpec};

use super::server::{Kind, Server};
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::connectors::Site;
use crate::mirrors::Mirrors;
use crate::servers::MirrorMaker;

/// With the requests of a round.
const LOADS: [(&str, u64); 2] = [("bulk", 1_600), ("small", 10_000)];
/// One for each partition.
const FIRST_REQUESTS: u64 = 4;
/// The JVM's compiler needs these.
const DISCARDED_ROUNDS: usize = 2;
/// Those of Kafka's start script, but for a collector that costs less CPU.
const JVM_FLAGS: &[&str] = &["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC"];
/// So that asking is no load on the target.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(150);

/// It looks for topics as often as a mirror does. With its default batches and buffers it would cost more.
const MIRROR_MAKER: &str = "clusters=a,b
a->b.enabled=true
a->b.topics=kafka-.*
replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy
refresh.topics.interval.seconds=5
sync.topic.acls.enabled=false
a.consumer.receive.buffer.bytes=-1
a.consumer.max.poll.records=5000
b.producer.send.buffer.bytes=-1
b.producer.batch.size=524288
b.producer.linger.ms=20
";

/// A target, and what copies to it.
struct Follower {
    target: Server,
    site: Site,
    worker: Option<MirrorMaker>,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut source = start_server(Kind::Kafka, bench)?;
    let followers = bench.brokers.iter().map(|&kind| Follower::start(kind, bench, &source));
    let mut followers = followers.collect::<Result<Vec<_>>>()?;
    for (load, requests) in LOADS {
        let mut rounds = Rounds::new();
        for round in 0..DISCARDED_ROUNDS + bench.rounds {
            for follower in &mut followers {
                let kind = follower.target.kind;
                let topic = format!("{kind:?}-{load}-{round}").to_lowercase();
                let cost = follower.follow(bench, &mut source, &topic, load, bench.scaled(requests));
                let cost = cost.with_context(|| format!("cannot copy {topic}"))?;
                eprintln!("{topic}: {cost:.2} CPU seconds per GB");
                if round >= DISCARDED_ROUNDS {
                    rounds.push(kind, cost);
                }
            }
        }
        table.row("mirror", &format!("`{load}`: CPU seconds per GB"), Target::Below(3.0), &rounds, |it| *it);
    }
    Ok(())
}

/// It creates no topic unasked, or MirrorMaker's clients would bring back those of past rounds.
fn start_server(kind: Kind, bench: &Bench) -> Result<Server> {
    let mut server = Server::prepare(kind, bench, 1)?;
    server.cluster()?.nodes[0].add_settings(&[("auto.create.topics.enable", "false".to_owned())])?;
    server.launch().map(|()| server)
}

impl Follower {
    fn start(kind: Kind, bench: &Bench, source: &Server) -> Result<Follower> {
        let (mut target, from) = (start_server(kind, bench)?, source.address());
        let node = &target.cluster()?.nodes[0];
        let worker = if kind == Kind::Kasen {
            Mirrors { binary: &bench.kasen, node }
                .tell(&format!("create bench --source {from} --topics kasen-.*"))?;
            None
        } else {
            let addresses = format!("a.bootstrap.servers={from}\nb.bootstrap.servers={}\n", node.bootstrap());
            Some(MirrorMaker::start(&(addresses + MIRROR_MAKER), "b", JVM_FLAGS)?)
        };
        Ok(Follower { site: Site::of(node)?, target, worker })
    }

    /// Returns CPU seconds per GB, from when the topic is being followed until the copy is whole.
    fn follow(
        &mut self,
        bench: &Bench,
        source: &mut Server,
        topic: &str,
        load: &str,
        requests: u64,
    ) -> Result<f64> {
        let original = Site::of(&source.cluster()?.nodes[0])?;
        bench.generator.run(source, load, FIRST_REQUESTS, &["--topic", topic])?;
        self.catch_up(&original, topic)?;

        let before = self.cpu_seconds()?;
        let report = bench.generator.run(source, load, requests, &["--topic", topic])?;
        let written = self.catch_up(&original, topic)?;
        let seconds = self.cpu_seconds()? - before;

        let copied = self.site.records(topic)?.len() as i64;
        ensure!(copied == written, "{copied} records were read back, of {written}");
        for site in [&original, &self.site] {
            site.with_client(async |client| Ok(Admin::new(&client).delete_topic(topic).await?))?;
        }
        source.wait_for_removal_of(topic)?;
        Ok(seconds / (report.bytes / 1e9))
    }

    /// Returns how many records the source has.
    fn catch_up(&mut self, source: &Site, topic: &str) -> Result<i64> {
        let written = size(source, topic)?;
        until("the copy to be whole", || {
            std::thread::sleep(BETWEEN_QUESTIONS);
            let copied = size(&self.site, topic)?;
            ensure!(copied >= written, "it has {copied} of {written} records");
            Ok(written)
        })
    }

    fn cpu_seconds(&mut self) -> Result<f64> {
        let worker = self.worker.as_mut().map(|worker| worker.process().pid());
        self.target.pids()?.into_iter().chain(worker).map(proc::cpu_seconds).sum()
    }
}

fn size(site: &Site, topic: &str) -> Result<i64> {
    site.with_client(async |client| {
        let admin = Admin::new(&client);
        let partitions =
            Vec::from_iter(admin.describe_topic(topic).await?.partitions.into_iter().map(|it| it.partition));
        Ok(admin.list_offsets(&partitions, OffsetSpec::Latest).await?.values().map(|end| end.0).sum())
    })
}

//! Three replicas of one partition on simulated disks. The test plays the network and the controller.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_env::sim::{Crash, Machine, START_MS};
use kasen_log::{Advance, DirectoryConfig, LogConfig, LogDirectory, LogId};
use kasen_replication::{
    Acks, CopyError, Feed, FollowerFetch, Following, IsrRules, Leadership, Mismatch, Position, Proposal,
    Proposals, Replica, Role, Written,
};
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Timestamp, TopicPartition, Uuid};
use tokio::time::Instant;

pub const MAX_LAG: Duration = Duration::from_secs(10);
pub const BROKER_EPOCH: i64 = 7;

pub struct Rig {
    pub machines: Vec<Machine>,
    pub replicas: Vec<Arc<Replica>>,
    pub leader: usize,
    pub min_isr: usize,
    /// As the next election or change of the ISR will have it.
    pub assigned: Vec<usize>,
    /// The brokers that the controller would not let into the ISR.
    pub fenced: Vec<usize>,
    epoch: i32,
    partition_epoch: i32,
    written: usize,
    feed: Feed,
    directories: Vec<Arc<LogDirectory>>,
}

fn node(index: usize) -> NodeId {
    NodeId(index as i32)
}

async fn open(machine: &Machine, index: usize, config: Arc<LogConfig>) -> (Arc<LogDirectory>, Arc<Replica>) {
    let (env, settings) = (machine.env(), DirectoryConfig::default());
    let directory = LogDirectory::open(&env, Path::new("/data"), node(index), settings).await.unwrap();
    let id = LogId { partition: TopicPartition::new("t", 0), topic_id: Uuid::from_random([1; 16]) };
    let log = directory.open_log(id, config).await.unwrap();
    (directory, Replica::open(log, &Proposals::default()).await.unwrap())
}

impl Rig {
    /// Node 0 leads, all are in sync, and two must be.
    pub async fn new(config: LogConfig) -> Rig {
        let machines = Vec::from_iter((0..3).map(Machine::new));
        let (mut replicas, mut directories) = (Vec::new(), Vec::new());
        for (index, machine) in machines.iter().enumerate() {
            let (directory, replica) = open(machine, index, Arc::new(config.clone())).await;
            replicas.push(replica);
            directories.push(directory);
        }
        let mut rig = Rig {
            machines,
            replicas,
            leader: 0,
            min_isr: 2,
            assigned: vec![0, 1, 2],
            fenced: Vec::new(),
            epoch: -1,
            partition_epoch: -1,
            written: 0,
            feed: Feed::default(),
            directories,
        };
        rig.elect(0, &[0, 1, 2]);
        rig
    }

    /// The replica is opened again without them, and has no role until the next election.
    pub async fn lose_segments(&mut self, index: usize, bases: &[i64]) {
        let (id, config) = (self.replicas[index].log().id().clone(), self.replicas[index].log().config());
        self.directories[index].close_log(&id).await.unwrap();
        for base in bases {
            let path = format!("/data/t-0/{base:020}.log");
            self.machines[index].env().fs.remove_file(Path::new(&path)).unwrap();
        }
        let log = self.directories[index].open_log(id, config).await.unwrap();
        self.replicas[index] = Replica::open(log, &Proposals::default()).await.unwrap();
    }

    /// The replica is opened again, and has no role until the next election or change of the ISR.
    pub async fn crash(&mut self, index: usize, crash: Crash) {
        let (machine, config) = (&self.machines[index], self.replicas[index].log().config());
        machine.disk.heal();
        machine.disk.crash(crash);
        (self.directories[index], self.replicas[index]) = open(machine, index, config).await;
    }

    pub fn elect(&mut self, leader: usize, isr: &[usize]) {
        (self.leader, self.epoch) = (leader, self.epoch + 1);
        self.commit_isr(isr);
    }

    pub fn commit_isr(&mut self, isr: &[usize]) {
        self.partition_epoch += 1;
        let (epoch, leader) = (LeaderEpoch(self.epoch), self.leader);
        let others =
            |all: &[usize]| all.iter().filter(|&&other| other != leader).map(|&it| node(it)).collect();
        for (index, replica) in self.replicas.iter().enumerate() {
            replica.set_role(if index == leader {
                Role::Leader(Leadership {
                    writer: kasen_replication::Writer::Clients { from: Offset(0) },
                    epoch,
                    partition_epoch: self.partition_epoch,
                    followers: others(&self.assigned),
                    in_sync_followers: others(isr),
                    min_in_sync_replicas: self.min_isr,
                    is_throttled: false,
                })
            } else {
                let is_in_sync = isr.contains(&index);
                Role::Follower(Following { leader: node(leader), epoch, is_in_sync, is_throttled: false })
            });
        }
    }

    pub fn leader(&self) -> &Arc<Replica> {
        &self.replicas[self.leader]
    }

    pub fn high_watermark(&self) -> i64 {
        self.leader().high_watermark().0
    }

    /// One record that no other write has.
    pub async fn try_write(&mut self, acks: Acks) -> Result<Written, ErrorCode> {
        self.try_write_with(BatchOptions::default(), acks).await
    }

    pub async fn try_write_with(&mut self, options: BatchOptions, acks: Acks) -> Result<Written, ErrorCode> {
        self.written += 1;
        let mut batch = BatchBuilder::new(options);
        batch.push(Timestamp(START_MS), Some(b"key"), Some(self.written.to_string().as_bytes()), &[]);
        self.leader().append(&batch.finish().into(), acks).await.map_err(|refusal| refusal.error.code)
    }

    pub async fn write(&mut self, records: usize) {
        for _ in 0..records {
            let commit = self.try_write(Acks::Leader).await.unwrap().commit;
            futures_util::future::OptionFuture::from(commit).await.transpose().unwrap();
        }
    }

    fn with_rules<T>(&self, apply: impl FnOnce(IsrRules<'_>) -> T) -> T {
        let may_join = |id: NodeId, epoch| epoch == BROKER_EPOCH && !self.fenced.contains(&(id.0 as usize));
        apply(IsrRules { now: Instant::now(), max_lag: MAX_LAG, may_join: &may_join })
    }

    pub fn review(&self) -> Option<Proposal> {
        self.with_rules(|rules| self.leader().review_isr(rules))
    }

    /// The followers that the leader wants in the ISR, if that is a change.
    pub fn proposed(&self) -> Option<Vec<i32>> {
        self.review().map(|proposal| proposal.in_sync_followers.iter().map(|node| node.0).collect())
    }

    /// One request and its answer, which holds at most one batch. Returns whether the follower's log changed.
    pub async fn fetch(&self, follower: usize) -> bool {
        self.fetch_as(follower, BROKER_EPOCH).await
    }

    pub async fn fetch_as(&self, follower: usize, broker_epoch: i64) -> bool {
        self.try_fetch_as(follower, broker_epoch).await.unwrap()
    }

    pub async fn try_fetch_as(&self, follower: usize, broker_epoch: i64) -> Result<bool, CopyError> {
        let (replica, leader) = (&self.replicas[follower], self.leader());
        let tenure = replica.tenure().unwrap();
        let position = replica.position(tenure).await?;
        let Position { reader, log_start, report, .. } = position;
        let fetch = FollowerFetch { follower: node(follower), broker_epoch, reader, log_start, report };
        let before = (replica.log().offsets().start, replica.log().position());
        match self.with_rules(|rules| leader.note_fetch(fetch, &self.feed, rules)) {
            Ok(()) => {
                let supply = leader.supply(fetch, &self.feed).unwrap();
                let cleanliness = leader.log().cleanliness();
                let records = leader.log().read_bytes(reader.offset, supply.end, 1).await.unwrap();
                replica.copy(tenure, &records, supply.bounds, leader.guidance(cleanliness)).await?;
            }
            Err(Mismatch::Diverged(bounds, epoch, end)) => {
                replica.rewind(tenure, epoch, bounds.log_start..end).await?
            }
            Err(Mismatch::OutOfRange(bounds)) => replica.start_over(tenure, bounds.log_start).await?,
            Err(Mismatch::Offloaded(bounds)) => {
                let snapshot = leader.log().snapshot_at(bounds.local_start).await.unwrap();
                replica.skip_to_leader(tenure, bounds.local_start, snapshot).await?
            }
            Err(refusal) => panic!("{refusal:?}"),
        }
        Ok((replica.log().offsets().start, replica.log().position()) != before)
    }

    pub async fn catch_up(&self, follower: usize) {
        for _ in 0..1000 {
            if !self.fetch(follower).await {
                return;
            }
        }
        panic!("node {follower} never catches up");
    }

    /// A whole round, if one is due.
    pub async fn compact(&self, index: usize) {
        let mut next = self.replicas[index].begin_compaction(1 << 20, false).await.unwrap();
        while let Some(round) = next.take() {
            if let (_, Advance::Paused(round)) = round.advance(u64::MAX).await.unwrap() {
                next = Some(round);
            }
        }
    }

    /// Each batch from `from` on, with its offset and leader epoch.
    pub async fn batches(&self, index: usize, from: Offset) -> Vec<Bytes> {
        let (log, mut batches) = (self.replicas[index].log(), Vec::new());
        for offset in from.0..log.offsets().end.0 {
            batches.push(log.read_bytes(Offset(offset), Offset(i64::MAX), 1).await.unwrap());
        }
        batches
    }
}

//! The controller among model replicas that crash, lose data, act on old images and are heard late.
//!
//! Two replicas must be in sync and only one at a time loses data, so no election may lose a committed
//! record.

use std::collections::BTreeMap;

use kasen_env::planted::Bug;
use kasen_env::sim::{SimRandom, plant};
use kasen_metadata::controller::{self, ElectionType, IsrChange, ReplicaReport, ReplicaState};
use kasen_metadata::{BrokerEpoch, BrokerInfo, Election, Image, MetadataRecord, Partition};
use kasen_wire::NodeId;

use crate::board::{Board, Event, MIN_ISR, TOPIC, holds, replace_disk};
use crate::steps::apply;

const BROKERS: i32 = 5;

/// A leader epoch, and a number that no other record has.
type Record = (i32, u64);

/// What survives a restart.
#[derive(Default)]
struct Disk {
    log: Vec<Record>,
    is_lost: bool,
    was_replaced: bool,
    clean_shutdown_of: Option<BrokerEpoch>,
}

struct Run {
    epoch: BrokerEpoch,
    seen: Partition,
    min_isr: usize,
    is_offline: bool,
    leading: Leading,
}

/// Forgotten with each leader epoch.
#[derive(Default)]
struct Leading {
    followers: BTreeMap<NodeId, (usize, BrokerEpoch)>,
    /// What a follower needs to join: the start of the epoch, or the high watermark if that is further.
    threshold: usize,
    proposed: Option<Vec<NodeId>>,
}

#[derive(Clone)]
enum Message {
    Isr(IsrChange),
    Report(ReplicaReport),
    Unfence,
}

struct World {
    random: SimRandom,
    board: Board,
    disks: BTreeMap<NodeId, Disk>,
    runs: BTreeMap<NodeId, Run>,
    in_flight: Vec<(NodeId, BrokerEpoch, Message)>,
    committed: Vec<Record>,
    /// The replica that lost data, and the run that this ended, if any, until that is made good.
    damaged: Option<(NodeId, Option<BrokerEpoch>)>,
}

impl World {
    fn new(seed: u64) -> World {
        let mut world = World {
            random: SimRandom::new(seed),
            board: Board::new(&[1, 2, 3]),
            disks: brokers().map(|id| (id, Disk::default())).collect(),
            runs: BTreeMap::new(),
            in_flight: Vec::new(),
            committed: Vec::new(),
            damaged: None,
        };
        brokers().for_each(|id| world.begin_run(id));
        world
    }

    fn below(&self, bound: usize) -> usize {
        self.random.below(bound as u64) as usize
    }

    fn any_broker(&self) -> NodeId {
        NodeId(self.below(BROKERS as usize) as i32 + 1)
    }

    fn min_isr(&self) -> usize {
        self.board.image.min_isr(self.board.image.topic(TOPIC).unwrap(), self.board.partition())
    }

    fn begin_run(&mut self, id: NodeId) {
        let (epoch, seen) = (self.board.epoch(id.0), self.board.partition().clone());
        let run =
            Run { epoch, seen, min_isr: self.min_isr(), is_offline: false, leading: Leading::default() };
        self.runs.insert(id, run);
    }

    fn start(&mut self, id: NodeId) {
        if self.runs.contains_key(&id) {
            return;
        }
        let disk = self.disks.get_mut(&id).unwrap();
        let registered = self.board.register(id.0, |registration| {
            registration.clean_shutdown_of = disk.clean_shutdown_of.take();
            if std::mem::take(&mut disk.was_replaced) {
                replace_disk(registration);
            }
        });
        registered.unwrap();
        // The index of a real log keeps epochs apart even across an unregistration.
        let epoch = BrokerEpoch(self.random.below(1 << 60).cast_signed());
        let broker = BrokerInfo { epoch, ..self.board.image.broker(id).unwrap().clone() };
        self.board.image.apply(&MetadataRecord::BrokerRegistered(broker));
        self.begin_run(id);
    }

    /// The broker reads the newest image, and says what it has to.
    fn refresh(&mut self, id: NodeId) {
        let (now, min_isr, topic) = (self.board.partition(), self.min_isr(), self.board.topic_id());
        let (Some(run), Some(disk)) = (self.runs.get_mut(&id), self.disks.get_mut(&id)) else { return };
        if now.has_retired(id) {
            (disk.log, disk.is_lost, run.is_offline) = (Vec::new(), false, false);
        }
        disk.is_lost &= run.is_offline || !now.may_recreate(id);
        if now.leader_epoch != run.seen.leader_epoch {
            run.leading = Leading { threshold: disk.log.len(), ..Leading::default() };
        } else if now.partition_epoch != run.seen.partition_epoch {
            run.leading.proposed = None;
        }
        (run.seen, run.min_isr) = (now.clone(), min_isr);

        let last_epoch = disk.log.last().map_or(-1, |record| record.0);
        let state = match (disk.is_lost, run.is_offline) {
            (true, _) => Some(ReplicaState::Lost),
            (_, true) => Some(ReplicaState::Offline),
            _ => now.wants_report(id).then(|| holds(last_epoch, disk.log.len() as i64)),
        };
        if now.leader == id && state.is_none() {
            assert!(disk.log.starts_with(&self.committed), "a leader lacks committed records: {now:?}");
        }
        let report = |state| ReplicaReport { topic, partition: 0, leader_epoch: now.leader_epoch, state };
        self.in_flight.extend(state.map(|state| (id, run.epoch, Message::Report(report(state)))));
        if !self.board.image.is_unfenced(id) {
            self.in_flight.push((id, run.epoch, Message::Unfence));
        }
    }

    fn deliver(&mut self, (id, epoch, message): (NodeId, BrokerEpoch, Message)) {
        let outcome = self.board.commit(|image| match message {
            Message::Isr(change) => controller::alter_partitions(image, id, epoch, &[change]),
            Message::Report(report) => controller::report_replicas(image, id, epoch, &[report]),
            Message::Unfence => controller::unfence_broker(image, id, epoch),
        });
        assert_eq!(outcome.is_ok(), self.board.image.broker(id).is_some_and(|it| it.epoch == epoch));
    }

    fn serving(&self, id: NodeId) -> Option<&Run> {
        let run = self.runs.get(&id)?;
        (!run.is_offline && !self.disks[&id].is_lost && run.seen.replicas.contains(&id)).then_some(run)
    }

    /// As a leader it appends and commits, and as a follower it fetches.
    fn work(&mut self, id: NodeId) {
        let Some(run) = self.serving(id) else { return };
        let (leader, epoch, broker_epoch) = (run.seen.leader, run.seen.leader_epoch, run.epoch);
        if leader == id {
            self.commit_records(id);
            self.disks.get_mut(&id).unwrap().log.push((epoch.0, self.random.below(u64::MAX)));
        } else if self.serving(leader).is_some_and(|theirs| theirs.seen.leader_epoch == epoch) {
            let source = self.disks[&leader].log.clone();
            let log = &mut self.disks.get_mut(&id).unwrap().log;
            if source.starts_with(log) {
                self.runs.get_mut(&leader).unwrap().leading.followers.insert(id, (log.len(), broker_epoch));
                *log = source;
            } else {
                log.truncate(log.iter().zip(&source).take_while(|(ours, theirs)| ours == theirs).count());
            }
        }
    }

    fn commit_records(&mut self, id: NodeId) {
        let (Run { seen, min_isr, leading, .. }, log) =
            (self.runs.get_mut(&id).unwrap(), &self.disks[&id].log);
        if seen.isr.len() >= *min_isr {
            let counted = seen.isr.iter().chain(leading.proposed.iter().flatten()).filter(|&&it| it != id);
            let end = counted.map(|it| leading.followers.get(it).map_or(0, |it| it.0)).min().unwrap();
            leading.threshold = leading.threshold.max(end);
            if !self.committed.starts_with(&log[..end]) {
                assert!(log[..end].starts_with(&self.committed), "two histories were committed");
                self.committed = log[..end].to_vec();
            }
        }
    }

    /// The leader asks to add the follower if it has caught up, or to drop it.
    fn propose(&mut self, id: NodeId, follower: NodeId, may_drop: bool) {
        if self.serving(id).is_none_or(|run| run.seen.leader != id || run.leading.proposed.is_some()) {
            return;
        }
        let Run { epoch, seen, leading, .. } = self.runs.get_mut(&id).unwrap();
        let (mut isr, mut joining) = (seen.isr.clone(), Vec::new());
        match leading.followers.get(&follower) {
            _ if isr.contains(&follower) && may_drop && follower != id => isr.retain(|&it| it != follower),
            Some(&(end, run)) if !isr.contains(&follower) && end >= leading.threshold => {
                isr.push(follower);
                joining.push((follower, run));
            }
            _ => return,
        }
        leading.proposed = Some(isr.clone());
        let Partition { leader_epoch, partition_epoch, .. } = *seen;
        let change = IsrChange {
            topic: self.board.topic_id(),
            partition: 0,
            leader_epoch,
            partition_epoch,
            isr,
            joining,
        };
        self.in_flight.push((id, *epoch, Message::Isr(change)));
    }

    fn lose_data(&mut self, id: NodeId) {
        let (kind, kept) = (self.below(4), self.below(self.disks[&id].log.len() + 1));
        let disk = self.disks.get_mut(&id).unwrap();
        disk.log.truncate(if kind == 0 { kept } else { 0 });
        disk.clean_shutdown_of = None;
        match self.runs.get_mut(&id) {
            Some(run) if kind == 1 => {
                (disk.is_lost, run.is_offline) = (true, true);
                self.damaged = Some((id, None));
                return;
            }
            _ if kind > 0 => (disk.is_lost, disk.was_replaced) = (true, true),
            _ => {}
        }
        self.runs.remove(&id);
        self.damaged = Some((id, self.board.image.broker(id).map(|broker| broker.epoch)));
        if kind == 3 && self.board.image.broker(id).is_some() {
            self.board.play(Event::Unregister(id.0)).unwrap();
        }
    }

    /// Damage is made good once the controller knows of it and enough replicas are in sync.
    fn note_repair(&mut self) {
        let now = self.board.partition();
        let is_known = |&mut (id, epoch): &mut (NodeId, Option<BrokerEpoch>)| {
            let is_new_run = self.runs.get(&id).is_some_and(|run| Some(run.epoch) != epoch);
            is_new_run && !self.disks[&id].is_lost
        };
        if now.isr.len() >= self.min_isr() {
            self.damaged.take_if(is_known);
        }
    }

    fn disturb(&mut self) {
        let id = self.any_broker();
        let epoch = self.runs.get(&id).map(|run| run.epoch);
        // Some of these are refused, as they would be for an operator.
        match self.below(14) {
            0 | 1 => _ = self.board.commit(|image| controller::fence_brokers(image, &[id])),
            2 | 3 => drop(self.runs.remove(&id)),
            4 if epoch.is_some() => {
                self.board.play(Event::ShutDown(id.0)).unwrap();
                self.runs.remove(&id);
                self.disks.get_mut(&id).unwrap().clean_shutdown_of = epoch;
            }
            5 => self.runs.retain(|_, _| self.random.one_in(5)),
            6 | 7 if self.damaged.is_none() => self.lose_data(id),
            8 if self.damaged.is_none() && self.board.partition().has_leader() => {
                self.lose_data(self.board.partition().leader);
            }
            9 => _ = self.runs.entry(id).and_modify(|run| run.is_offline = true),
            10 => {
                let target = Vec::from_iter(brokers().filter(|_| !self.random.one_in(3)));
                _ = self.board.reassign((target.len() > 2).then_some(target));
            }
            11 => _ = self.board.play(Event::Cancel),
            12 => _ = self.board.play(Event::SetOnCluster(MIN_ISR, ["2", "3"][self.below(2)])),
            _ => _ = self.board.play(Event::Elect(ElectionType::Preferred)),
        }
    }

    /// A log that failed is used again only once the controller is known to have heard.
    fn mend(&mut self, id: NodeId) {
        if let Some(run) = self.runs.get_mut(&id) {
            run.is_offline &= !run.seen.offline.contains(&id);
        }
    }

    fn step(&mut self) {
        let id = self.any_broker();
        match self.below(100) {
            0..2 => self.disturb(),
            2..8 => self.start(id),
            8..10 => self.mend(id),
            10..30 => self.refresh(id),
            30..55 if !self.in_flight.is_empty() => {
                let index = self.below(self.in_flight.len());
                let is_repeated = self.random.one_in(5);
                let message =
                    if is_repeated { self.in_flight[index].clone() } else { self.in_flight.remove(index) };
                self.deliver(message);
            }
            55..70 => brokers().for_each(|leader| self.propose(leader, id, self.random.one_in(6))),
            _ => self.work(id),
        }
        self.note_repair();
    }

    fn calm_round(&mut self) {
        for id in brokers() {
            self.start(id);
            self.refresh(id);
            self.mend(id);
            self.work(id);
            brokers().for_each(|leader| self.propose(leader, id, false));
            std::mem::take(&mut self.in_flight).into_iter().for_each(|message| self.deliver(message));
        }
    }

    fn check_shape(&self) {
        let it = self.board.partition();
        assert_eq!(it.isr.contains(&it.leader), !it.isr.is_empty(), "{it:?}");
        assert!(
            it.isr.iter().all(|&id| self.board.image.is_unfenced(id) && !it.offline.contains(&id)),
            "{it:?}"
        );
        assert!(it.isr.len() < self.min_isr() || (it.elr.is_empty() && it.candidates.is_empty()), "{it:?}");
        for id in brokers() {
            let places = [it.isr.contains(&id), it.elr.contains(&id), it.candidate(id).is_some()];
            let count = places.into_iter().filter(|&is_there| is_there).count();
            assert!(count <= usize::from(it.replicas.contains(&id)), "{it:?}");
            assert!(!(it.has_retired(id) && it.replicas.contains(&id)), "{it:?}");
        }
    }
}

fn brokers() -> impl Iterator<Item = NodeId> {
    (1..=BROKERS).map(NodeId)
}

#[test]
fn no_clean_election_loses_a_committed_record() {
    let mut elections: BTreeMap<Election, usize> = BTreeMap::new();
    for seed in 0..120 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..4000 {
            let leader = world.board.partition().leader;
            world.step();
            world.check_shape();
            let now = world.board.partition();
            *elections.entry(now.election).or_default() +=
                usize::from(now.has_leader() && now.leader != leader);
        }

        let committed = world.committed.len();
        (0..40).for_each(|_| world.calm_round());
        let now = world.board.partition();
        assert!(now.isr.len() == now.replicas.len() && !now.is_reassigning(), "it did not heal: {now:?}");
        assert!(world.committed.len() > committed);
        let mut restored = Image::default();
        apply(&mut restored, &world.board.image.to_records());
        assert_eq!(restored, world.board.image);
    }
    assert_eq!(
        Vec::from_iter(elections.keys().copied()),
        [Election::InSync, Election::Eligible, Election::Candidate]
    );
    assert!(elections.values().all(|&count| count > 100), "{elections:?}");
}

#[test]
fn the_model_notices_a_controller_that_trusts_a_crashed_broker() {
    plant(Some(Bug::TrustUncleanRestart));
    let outcome = std::panic::catch_unwind(no_clean_election_loses_a_committed_record);
    plant(None);
    assert!(outcome.unwrap_err().downcast::<String>().unwrap().contains("a leader lacks committed records"));
}

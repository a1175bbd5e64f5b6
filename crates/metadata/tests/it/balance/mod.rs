//! The balancer's planner, on a cluster in which each move is carried out by the controller's own rules.

mod evenness;
mod hand_made;
mod leaving;

use std::collections::{BTreeMap, BTreeSet};

use kasen_env::sim::SimRandom;
use kasen_metadata::balance::{self, Circumstances, Key, Load, Move, Plan, Reason};
use kasen_metadata::controller::{self, IsrChange, Layout};
use kasen_metadata::{Image, Partition};
use kasen_wire::NodeId;

use crate::board::{Board, Event};
use crate::steps::{apply, id, nodes};

const MB: u64 = 1_000_000;
const SEEDS: u64 = 36;
const MAX_ROUNDS: usize = 6;
/// One broker for each letter, which names its rack; `-` is none. The second lot joins later.
const GROWTHS: &[(&str, &str)] =
    &[("---", "-"), ("---", "---"), ("-----", "--"), ("abc", "abc"), ("aabbcc", "abc"), ("abcd", "abcd")];

struct World {
    board: Board,
    loads: BTreeMap<Key, Load>,
    room: BTreeMap<NodeId, u64>,
    dead: BTreeSet<NodeId>,
    given_up: BTreeSet<(Key, NodeId)>,
    is_balancing: bool,
    restores_leaders: bool,
    /// Every replica that a move has dropped.
    dropped: BTreeSet<(Key, NodeId)>,
}

impl World {
    fn new(racks: &str) -> World {
        let mut board = Board::default();
        board.commit(|image| controller::found_cluster(image, "world".into(), id(9))).unwrap();
        World::on(board, racks)
    }

    fn on(board: Board, racks: &str) -> World {
        let (loads, room, dead, given_up, dropped) = Default::default();
        let mut world = World {
            board,
            loads,
            room,
            dead,
            given_up,
            is_balancing: true,
            restores_leaders: false,
            dropped,
        };
        world.add_brokers(racks);
        world
    }

    /// Four topics of unlike sizes and traffic, and then brokers that have none of them.
    fn grown(seed: u64) -> World {
        let random = SimRandom::new(seed);
        let (first, later) = GROWTHS[seed as usize % GROWTHS.len()];
        let mut world = World::new(first);
        for name in ["a", "b", "c", "d"] {
            let [bytes, written, read] = [2000, 2, 4].map(|most| MB / 10 + random.below(most * MB));
            let about = |mean: u64| mean / 2 + random.below(mean);
            let load = || Load {
                bytes: about(bytes),
                written_per_second: about(written),
                read_per_second: about(read),
            };
            world.create(name, 30 + random.below(20) as i32, 2 + random.below(2) as i16, load);
        }
        world.add_brokers(later);
        world
    }

    fn image(&self) -> &Image {
        &self.board.image
    }

    /// Ids count from 1.
    fn add_brokers(&mut self, racks: &str) {
        for rack in racks.chars() {
            let node = self.room.len() as i32 + 1;
            self.board.start(node, |it| it.rack = (rack != '-').then(|| rack.to_string()));
            self.room.insert(NodeId(node), u64::MAX);
        }
    }

    fn create(
        &mut self,
        name: &str,
        partitions: i32,
        replication_factor: i16,
        mut load: impl FnMut() -> Load,
    ) {
        self.board.create(name, Layout::Counts { partitions, replication_factor }).unwrap();
        let topic = self.image().topic(name).unwrap().id;
        self.loads.extend((0..partitions).map(|index| ((topic, index), load())));
    }

    fn assign(&mut self, name: &str, replicas: &[&[i32]]) {
        let assignments = (0..).zip(replicas.iter().map(|ids| nodes(ids))).collect();
        self.board.create(name, Layout::Assigned(assignments)).unwrap();
    }

    fn unpin(&mut self) -> usize {
        self.board.commit(|image| controller::unpin(image, None)).unwrap()
    }

    fn partitions(&self) -> impl Iterator<Item = (Key, &Partition)> {
        let topics = self.image().topics();
        topics.flat_map(|topic| (0..).zip(&topic.partitions).map(|(index, it)| ((topic.id, index), &**it)))
    }

    fn racks_of(&self, replicas: &[NodeId]) -> usize {
        BTreeSet::from_iter(replicas.iter().filter_map(|&id| Some(&self.image().broker(id)?.rack))).len()
    }

    fn plan(&self) -> Plan {
        let World { ref loads, ref room, ref dead, ref given_up, is_balancing, restores_leaders, .. } = *self;
        let circumstances =
            Circumstances { loads, room, dead, given_up, tolerance: 0.1, is_balancing, restores_leaders };
        balance::plan(self.image(), circumstances)
    }

    /// Returns how many began.
    fn begin(&mut self, moves: &[Move]) -> usize {
        self.board.commit(|image| controller::begin_moves(image, moves)).unwrap().len()
    }

    /// Every replica on a running broker comes into sync.
    fn catch_up(&mut self) {
        let mut changes: BTreeMap<NodeId, Vec<IsrChange>> = BTreeMap::new();
        for ((topic, partition), it) in self.partitions().filter(|(_, it)| it.has_leader()) {
            let isr = Vec::from_iter(it.replicas.iter().copied().filter(|&id| self.image().is_active(id)));
            if isr.len() > it.isr.len() {
                let joining = isr.iter().map(|&id| (id, self.board.epoch(id.0))).collect();
                let Partition { leader, leader_epoch, partition_epoch, .. } = *it;
                let change = IsrChange { topic, partition, leader_epoch, partition_epoch, isr, joining };
                changes.entry(leader).or_default().push(change);
            }
        }
        for (leader, changes) in changes {
            let epoch = self.board.epoch(leader.0);
            self.board.commit(|image| controller::alter_partitions(image, leader, epoch, &changes)).unwrap();
        }
        self.board.commit(controller::wind_up_moves).unwrap();
    }

    /// Plans and moves until nothing is due, checking what holds for every move. Returns them all.
    #[track_caller]
    fn settle(&mut self, case: &str) -> Vec<Move> {
        let mut all = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let moves = self.plan().moves;
            if moves.is_empty() {
                return all;
            }
            for it in &moves {
                assert_eq!(BTreeSet::from_iter(&it.to).len(), it.from.len(), "{case}: {it:?}");
                let keeps_racks = self.racks_of(&it.to) >= self.racks_of(&it.from);
                assert!(keeps_racks || it.reason == Reason::Rebuild, "{case}: {it:?} loses a rack");
                assert!(it.reason.is_urgent() || !self.image().is_pinned(it.key), "{case}: {it:?} is pinned");
                let goes_back = it.arrivals().any(|node| self.dropped.contains(&(it.key, node)));
                assert!(it.reason.is_urgent() || !goes_back, "{case}: {it:?} goes back");
                self.dropped.extend(it.from.iter().filter(|id| !it.to.contains(id)).map(|&id| (it.key, id)));
            }
            assert_eq!(self.begin(&moves), moves.len(), "{case}");
            let mut restored = Image::default();
            apply(&mut restored, &self.image().to_records());
            assert!(restored == *self.image(), "{case}: a snapshot loses something");
            self.catch_up();
            for it in &moves {
                let now = self.image().partition_at(it.key).unwrap();
                assert_eq!((&now.replicas, now.leader), (&it.to, it.to[0]), "{case}");
            }
            // These were planned around partitions that were not free yet, or around the memory of such moves.
            // So only that memory, which a node always keeps, stops the next plan from disagreeing.
            if all.iter().chain(&moves).any(|it| it.reason.is_urgent()) {
                let voluntary = moves.iter().filter(|it| !it.reason.is_urgent());
                self.given_up.extend(voluntary.flat_map(|it| it.givers().map(|node| (it.key, node))));
            }
            all.extend(moves);
        }
        panic!("{case}: after {MAX_ROUNDS} rounds these are due: {:?}", self.plan().moves);
    }

    /// Of the running broker that is furthest from the mean, in each of: replicas, their bytes, what is
    /// written to them, leaders, and what those send.
    fn percent_from_even(&self) -> [f64; 5] {
        let running = self.image().brokers().filter(|broker| !broker.fenced);
        let mut shares = BTreeMap::from_iter(running.map(|broker| (broker.id, [0; 5])));
        for (key, partition) in self.partitions() {
            let Load { bytes, written_per_second, read_per_second } =
                self.loads.get(&key).copied().unwrap_or_default();
            let sent = read_per_second + written_per_second * (partition.replicas.len() as u64 - 1);
            for id in &partition.replicas {
                let leads = u64::from(*id == partition.leader);
                let weight = [1, bytes, written_per_second, leads, leads * sent];
                shares.get_mut(id).unwrap().iter_mut().zip(weight).for_each(|(sum, more)| *sum += more);
            }
        }
        std::array::from_fn(|kind| {
            let loads = || shares.values().map(|share| share[kind] as f64);
            let mean = loads().sum::<f64>() / shares.len() as f64;
            loads().map(|load| (load - mean).abs() * 100.0 / mean.max(1.0)).fold(0.0, f64::max)
        })
    }

    #[track_caller]
    fn assert_even(&self, case: &str) {
        let percents = self.percent_from_even();
        assert!(percents.iter().all(|&it| it < 10.000_001), "{case}: {percents:.1?} percent from even");
    }
}

fn of_size(bytes: u64) -> Load {
    Load { bytes, ..Load::default() }
}

fn copies(moves: &[Move]) -> usize {
    moves.iter().flat_map(Move::arrivals).count()
}

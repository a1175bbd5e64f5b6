//! Watching every replica's files while a mirror copies.
//!
//! What a source has committed only grows. So a copy was a prefix of that at all times if everything that a replica
//! was ever seen to hold is a prefix of the source's last log, or of the one that it was made to lose.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use kasen_metadata::{CopyState, Stage};
use kasen_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use super::contents::{Contents, whole_batches};
use super::{partitions, plain};
use crate::audit;
use crate::node::Node;
use crate::story::{Event, Story, promise};

const INTERVAL: Duration = Duration::from_millis(100);

/// What each replica's files held at the last look.
type Files = BTreeMap<(TopicPartition, NodeId), Vec<u8>>;

pub struct Lookout {
    here: Rc<Story>,
    source: Rc<Story>,
    /// When to look next, and what was there: here, and at the source.
    sites: [(Cell<Duration>, RefCell<Files>); 2],
    /// The last leader epoch under which each partition was seen to be copied. Later batches may be the cluster's own.
    copied_until: RefCell<BTreeMap<TopicPartition, LeaderEpoch>>,
    /// All that was seen of each copy, except what is a prefix of something else here.
    sightings: RefCell<BTreeMap<TopicPartition, Vec<Contents>>>,
    lost_logs: RefCell<Vec<Contents>>,
}

impl Lookout {
    pub fn new(here: &Rc<Story>, source: &Rc<Story>) -> Rc<Lookout> {
        let (sites, copied_until, sightings, lost_logs) = Default::default();
        Rc::new(Lookout {
            here: here.clone(),
            source: source.clone(),
            sites,
            copied_until,
            sightings,
            lost_logs,
        })
    }

    /// Runs after every tick, for each cluster.
    pub fn look(&self, story: &Rc<Story>, nodes: &[Node], now: Duration) {
        let is_here = Rc::ptr_eq(story, &self.here);
        let (due, files) = &self.sites[usize::from(!is_here)];
        if now < due.get() {
            return;
        }
        due.set(now + INTERVAL);
        for partition in partitions() {
            let copied_until = if is_here { self.heed_state(&partition) } else { None };
            for node in nodes.iter().filter(|node| node.has_sound_files()) {
                let (bytes, mut files) = (audit::segments(node.disk(), &partition), files.borrow_mut());
                let known = files.entry((partition.clone(), node.id)).or_default();
                if let Some(epoch) = copied_until.filter(|_| *known != bytes) {
                    let copied = whole_batches(&bytes).take_while(|batch| batch.leader_epoch() <= epoch);
                    self.note_sighting(&partition, Contents::of(copied));
                }
                *known = bytes;
            }
        }
    }

    /// Returns the last epoch whose batches must be the source's.
    fn heed_state(&self, partition: &TopicPartition) -> Option<LeaderEpoch> {
        let image = self.here.image.borrow();
        let origin = image.origin(image.topic(&partition.topic)?.id)?;
        if let CopyState::Stopped(reason) = self.state(partition) {
            promise!(self.source.has_forfeited(partition), "{partition} has stopped for nothing: {reason}");
        }
        // On the way back, the replicas hold their own tails for a while.
        if origin.stage == Stage::Mirrored && origin.generation == 1 {
            self.copied_until
                .borrow_mut()
                .insert(partition.clone(), self.here.partition(partition).leader_epoch);
        }
        self.copied_until.borrow().get(partition).copied()
    }

    fn note_sighting(&self, partition: &TopicPartition, seen: Contents) {
        let mut sightings = self.sightings.borrow_mut();
        let known = sightings.entry(partition.clone()).or_default();
        if !known.iter().any(|known| known.0.starts_with(&seen.0)) {
            known.retain(|known| !seen.0.starts_with(&known.0));
            known.push(seen);
        }
    }

    pub fn note_lost_log(&self, bytes: &[u8]) {
        self.lost_logs.borrow_mut().push(Contents::of(whole_batches(bytes)));
    }

    pub fn state(&self, partition: &TopicPartition) -> CopyState {
        let image = self.here.image.borrow();
        image.copy_state(image.topic(&partition.topic).unwrap().id, partition.partition).clone()
    }

    fn file(&self, is_here: bool, partition: &TopicPartition, node: NodeId) -> Vec<u8> {
        let files = self.sites[usize::from(!is_here)].1.borrow();
        files.get(&(partition.clone(), node)).cloned().unwrap_or_default()
    }

    /// The leader's.
    fn log(&self, is_here: bool, partition: &TopicPartition) -> Vec<u8> {
        let state = if is_here { &self.here } else { &self.source }.partition(partition);
        self.file(is_here, partition, state.leader)
    }

    /// As its leader holds it.
    pub fn copy(&self, partition: &TopicPartition) -> Contents {
        Contents::of(whole_batches(&self.log(true, partition)))
    }

    pub fn original(&self, partition: &TopicPartition) -> Contents {
        Contents::of(whole_batches(&self.log(false, partition)))
    }

    /// In bytes.
    pub fn most_copied(&self, partition: &TopicPartition) -> usize {
        self.sightings.borrow().get(partition).into_iter().flatten().map(|it| it.0.len()).max().unwrap_or(0)
    }

    pub fn has_outgrown_copy(&self, partition: &TopicPartition) -> bool {
        self.original(partition).end() > self.copy(partition).end() + 3
    }

    /// Whether the copy has stopped, or has got past all that the source lost.
    pub fn has_faced_loss(&self) -> bool {
        let lost_end = self.lost_logs.borrow().iter().map(Contents::end).max();
        matches!(self.state(&plain()), CopyState::Stopped(_)) || Some(self.copy(&plain()).end()) > lost_end
    }

    /// Checks all that was seen, and `last`.
    pub fn verify_prefixes(&self, partition: &TopicPartition, last: Contents) {
        self.note_sighting(partition, last);
        let (original, lost) = (self.original(partition), self.lost_logs.borrow());
        let lost = lost.iter().filter(|_| self.source.has_forfeited(partition));
        for seen in &self.sightings.borrow()[partition] {
            promise!(
                lost.clone().chain([&original]).any(|log| log.0.starts_with(&seen.0)),
                "a copy of {partition} that ends at {} has diverged from its source at {}",
                seen.end(),
                seen.parts_from(&original)
            );
        }
    }

    /// Counts the leaders of both clusters whose batches were copied.
    pub fn count_elections(&self, partition: &TopicPartition, copied: Offset) {
        for (is_here, event) in [(false, Event::CopiedAcrossElection), (true, Event::CopiedByNewLeader)] {
            let log = self.log(is_here, partition);
            let batches = whole_batches(&log).take_while(|batch| batch.base_offset() < copied);
            let epochs = Vec::from_iter(batches.map(|batch| batch.leader_epoch()));
            self.here.count(event, epochs.windows(2).filter(|pair| pair[0] != pair[1]).count() as u64);
        }
    }

    /// Names a replica here that differs from its leader, in its leader epochs too.
    pub fn first_dissent(&self) -> Option<String> {
        partitions().into_iter().find_map(|partition| {
            let (leaders, state) = (self.log(true, &partition), self.here.partition(&partition));
            let node = state.replicas.iter().find(|node| self.file(true, &partition, **node) != leaders)?;
            Some(format!("{partition} on node {node} differs from its leader"))
        })
    }

    /// Names a replica here that differs from the source.
    pub fn first_difference(&self) -> Option<String> {
        self.first_dissent().or_else(|| {
            partitions().into_iter().find_map(|partition| {
                let (copy, original) = (self.copy(&partition), self.original(&partition));
                let (ends, common) = ([copy.end(), original.end()], copy.parts_from(&original));
                (copy != original)
                    .then(|| format!("{partition} and its source end at {ends:?}, and agree up to {common}"))
            })
        })
    }
}

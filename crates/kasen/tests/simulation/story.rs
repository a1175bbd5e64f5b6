//! What the clients, the nodes and the faults of one run share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::sim::SimRandom;
use kasen_metadata::{Election, Image, Partition};
use kasen_wire::{NodeId, TopicPartition};

use crate::mirror::Consoles;
use crate::plan::Plan;
use crate::tiering::Bucket;
use crate::workers::Job;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The clients create their topics.
    Setup,
    Trouble,
    /// The faults have ended, and every client must get its work done.
    Calm,
    /// The clients are done, and the nodes restart with cold caches.
    Restart,
    /// What the disks hold is compared with what was acknowledged.
    Audit,
    Done,
}

macro_rules! events {
    ($($list:ident: $($event:ident),*;)*) => {
        /// What must happen in some seed, or the checks that depend on it would prove nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($($event,)*)* }

        impl Event {
            $(pub const $list: &[Event] = &[$(Event::$event),*];)*
        }
    };
}

events! {
    ANYWHERE: Kill, PowerLoss, CleanStop, CrashWhileStarting, TornFile, TornTailCut, FailedSync, OtherDiskError,
        ConnectionReset, NetworkOutage, RecordAcknowledged, RecordTimedOut, RecordCompactedAway,
        RecordPastRetention, OffsetCommitted, MemberReplaced, AdminChange;
    ALONE: LostDirectoryChange, RefusedForSpace, TombstoneExpired, UnsyncedRecordLost;
    IN_A_CLUSTER: Truncation, EligibleElection, CandidateElection, SnapshotInstall, QuorumElection, Pause, Wipe,
        Reassignment, RecordPurged, RecordRead;
    WITH_WORKERS: WorkerKilled, WorkerPaused;
    WITH_TRANSACTIONS: TransactionCommitted, TransactionAborted, TransactionAbandoned, TransactionTimedOut,
        CommittedInDoubt, AbortedInDoubt, OldProtocolCommit, NewProtocolCommit, ZombieFenced;
    WITH_COPIERS: RecordCopied, CopyUndone;
    WITH_A_TABLE: KeyForgotten, MarkerRemoved, ReplicaPassedOver;
    WITH_OWNERS: PartitionHandedOver, PartitionLost, GroupUpgraded, GroupDowngraded;
    WITH_A_BUCKET: StoreRefusal, StoreAnswerLost, StoreActedLate, Upload, Offload, DeposedDuringUpload, RecordReplayed,
        ModeSwitch, BucketCleared, TieredTopicDeleted;
    WITH_RETENTION: BucketTrimmed, DeposedDuringDeletion;
    WITH_A_TIERED_TABLE: BucketCompacted, DeposedDuringCompaction;
    WITH_A_MIRROR: CopiedAcrossElection, CopiedByNewLeader, SitesSevered, OffsetCarried, CleanPromotion,
        ForcedPromotion, PromotionRepeated, RecordLeftBehind, AbortedByPromotion, ProducerIdReused,
        ProducerEpochUndercut, MarkersDelayed, CopyStopped, TailCut;
}

/// How long the clients may need for anything once the faults have ended.
const PATIENCE: Duration = Duration::from_secs(25);

/// Marks a failure as a wrong result, rather than a crash or a lack of progress.
pub const BROKEN: &str = "a promise is broken";

/// Like `assert!`, for what the product promises.
macro_rules! promise {
    ($holds:expr, $($reason:tt)*) => {
        assert!($holds, "{}: {}", $crate::story::BROKEN, format_args!($($reason)*))
    };
}
pub(crate) use promise;

pub struct Story {
    pub plan: Plan,
    pub random: SimRandom,
    pub phase: Cell<Phase>,
    /// Rises whenever unsynced data may vanish with nobody at fault: at a lone node's power loss or failed fsync.
    pub era: Cell<u64>,
    /// The newest metadata that any node has seen committed.
    pub image: RefCell<Arc<Image>>,
    /// The node that last became the active controller.
    pub controller: Cell<NodeId>,
    pub events: RefCell<BTreeMap<Event, u64>>,
    /// Workers that have no host yet.
    pub vacancies: RefCell<Vec<Job>>,
    /// The replicas that a plot wants the operator to give its partition.
    pub wanted_replicas: Cell<Option<Vec<NodeId>>>,
    pub bucket: Arc<Bucket>,
    /// Those that the operator may switch.
    pub tiered_topics: RefCell<Vec<&'static str>>,
    pub consoles: Consoles,
    /// The partition that a plot has taken beyond the promise.
    pub forfeited: RefCell<Option<TopicPartition>>,
}

impl Story {
    pub fn new(plan: Plan) -> Story {
        Story {
            plan,
            random: SimRandom::new(plan.seed).fork(),
            phase: Cell::new(Phase::Setup),
            era: Cell::new(0),
            image: RefCell::default(),
            controller: Cell::new(NodeId(1)),
            events: RefCell::default(),
            vacancies: RefCell::default(),
            wanted_replicas: Cell::new(None),
            bucket: Bucket::new(plan.seed),
            tiered_topics: RefCell::default(),
            consoles: Consoles::default(),
            forfeited: RefCell::default(),
        }
    }

    pub fn note_image(&self, image: Arc<Image>) {
        if image.index() <= self.image.borrow().index() {
            return;
        }
        self.image.replace(image);
        for (name, state) in self.partitions() {
            let is_clean = state.election != Election::Unclean;
            promise!(is_clean || self.has_forfeited(&name), "{name} had an unclean election: {state:?}");
        }
    }

    pub fn has_forfeited(&self, partition: &TopicPartition) -> bool {
        self.forfeited.borrow().as_ref() == Some(partition)
    }

    pub fn partitions(&self) -> Vec<(TopicPartition, Arc<Partition>)> {
        let mut all = Vec::new();
        for topic in self.image.borrow().topics() {
            let named = |(state, index)| (TopicPartition::new(topic.name.clone(), index), state);
            all.extend(topic.partitions.iter().cloned().zip(0..).map(named));
        }
        all
    }

    pub fn partition(&self, partition: &TopicPartition) -> Arc<Partition> {
        self.image.borrow().topic(&partition.topic).unwrap().partitions[partition.partition as usize].clone()
    }

    /// The state of the partition that the plots are about.
    pub fn focus(&self) -> Arc<Partition> {
        self.partition(&self.plan.focus())
    }

    pub fn lose_unsynced_data(&self) {
        self.era.update(|era| era + u64::from(self.plan.is_alone()));
    }

    pub fn count(&self, event: Event, times: u64) {
        *self.events.borrow_mut().entry(event).or_default() += times;
    }

    pub fn is_calm(&self) -> bool {
        self.phase.get() >= Phase::Calm
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.random.below(choices.len() as u64) as usize]
    }

    pub fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_cached_key(|_| self.random.below(u64::MAX));
        items
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(range.start + self.random.below(range.end - range.start))
    }

    pub async fn pause(&self, millis: Range<u64>) {
        tokio::time::sleep(self.millis(millis)).await;
    }

    pub async fn until(&self, condition: impl Fn() -> bool) {
        while !condition() {
            self.pause(50..51).await;
        }
    }

    /// For progress that is promised once the faults have ended.
    pub async fn in_time<T>(&self, what: &str, waiting: impl Future<Output = T>) -> T {
        let deadline = async {
            self.until(|| self.is_calm()).await;
            tokio::time::sleep(PATIENCE).await;
        };
        tokio::select! {
            biased;
            outcome = waiting => outcome,
            () = deadline => panic!("{BROKEN}: without faults, waited in vain for {what}"),
        }
    }

    /// Tells that the clients are done, and waits for the nodes to restart.
    pub async fn await_audit(&self) {
        self.phase.set(Phase::Restart);
        self.until(|| self.phase.get() == Phase::Audit).await;
    }
}

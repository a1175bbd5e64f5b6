//! What the clients, the node and the faults of one run share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use kasen_env::sim::SimRandom;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The clients create their topics.
    Setup,
    Trouble,
    /// The faults have ended, and every client must get its work done.
    Calm,
    /// The clients are done, and the node restarts with a cold cache.
    Restart,
    /// What the disk holds is compared with what was acknowledged.
    Audit,
}

macro_rules! events {
    ($($event:ident),* $(,)?) => {
        /// What must happen in some seed, or the checks that depend on it would prove nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($event),* }

        impl Event {
            pub const ALL: &[Event] = &[$(Event::$event),*];
        }
    };
}

events![
    Kill,
    PowerLoss,
    CleanStop,
    CrashWhileStarting,
    TornFile,
    TornTailCut,
    LostDirectoryChange,
    FailedSync,
    OtherDiskError,
    RefusedForSpace,
    ConnectionReset,
    NetworkOutage,
    RecordAcknowledged,
    RecordTimedOut,
    RecordCompactedAway,
    TombstoneExpired,
    RecordPastRetention,
    UnsyncedRecordLost,
    OffsetCommitted,
    MemberReplaced,
    AdminChange,
];

pub struct Story {
    pub random: SimRandom,
    pub phase: Cell<Phase>,
    /// Rises whenever unsynced data may vanish with nobody at fault: at a power loss or a failed fsync.
    pub era: Cell<u64>,
    /// Whether `flush.messages=1` is the node's default, and so covers committed offsets.
    pub syncs_offsets: bool,
    pub events: RefCell<BTreeMap<Event, u64>>,
}

impl Story {
    pub fn new(random: SimRandom) -> Story {
        Story {
            syncs_offsets: random.one_in(2),
            random,
            phase: Cell::new(Phase::Setup),
            era: Cell::new(0),
            events: RefCell::default(),
        }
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

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(range.start + self.random.below(range.end - range.start))
    }

    pub async fn pause(&self, millis: Range<u64>) {
        tokio::time::sleep(self.millis(millis)).await;
    }
}

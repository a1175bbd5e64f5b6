//! What an instance's threads share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use kasen_client::Client;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::Instant;

use super::assignor::TaskId;
use super::deploy::Deployment;
use super::memory::Pool;
use super::vault::Folder;
use crate::engine::{Gauges, Meter};
use crate::state::{Disk, State};
use crate::topology::Graph;
use crate::{Config, Phase, Result};

/// Lasts as long as the application.
pub(super) struct Shared {
    pub graph: Arc<Graph>,
    pub config: Arc<Config>,
    pub directory: RwLock<Directory>,
    /// For each operator.
    pub meters: Mutex<Vec<Meter>>,
    pub rates: Mutex<Vec<f64>>,
    /// How often a snapshot has been asked for.
    pub snapshot_round: AtomicU64,
    pub is_paused: AtomicBool,
}

/// What is where. Empty between sessions.
#[derive(Default)]
pub(super) struct Directory {
    pub deployment: Option<Arc<Deployment>>,
    pub tasks: BTreeMap<TaskId, Arc<Mutex<Status>>>,
    /// With whether it is this instance.
    pub owners: BTreeMap<TaskId, (String, bool)>,
}

/// What a task shows of itself.
#[derive(Default)]
pub(super) struct Status {
    pub phase: Phase,
    /// Whether it holds its transactional id, or is about to take it.
    pub is_active: bool,
    /// While it runs.
    pub running: Option<(Arc<State>, Gauges)>,
    pub restored_from_snapshot: u64,
    pub restored_from_changelog: u64,
    pub memory_bytes: usize,
    /// When its latest snapshot began.
    pub snapshot_at: Option<i64>,
    /// The last round of snapshots that it has answered, and how.
    pub snapshot_round: Option<(u64, Result<()>)>,
}

/// Lasts until the topics change, or the local state has to be discarded.
pub(super) struct Session {
    pub shared: Arc<Shared>,
    pub deployment: Arc<Deployment>,
    /// Its connections belong to the workers' runtime.
    pub client: Client,
    pub disk: Option<Arc<Mutex<Disk>>>,
    pub vault: Option<Folder>,
    pub pool: Arc<Pool>,
    /// Bounds the memory of snapshots that are being read or written.
    pub transfers: Semaphore,
    /// When the last request began whose answer showed that this instance still has its tasks. Also as wall time.
    pub confirmed: watch::Sender<(Instant, i64)>,
    /// A task's status has changed in a way that the group may need to hear of.
    pub changed: Notify,
    /// The session must start over.
    pub outdated: Notify,
}

//! The node's directories as the rest of the broker sees them, and its line to the reconciler.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use kasen_log::{LogDirectory, LogError};
use kasen_metadata::{BrokerEpoch, Image};
use kasen_replication::PartitionKey;
use kasen_wire::{ErrorCode, Uuid};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::StartError;
use crate::directories::Directories;
use crate::reconciler::Event;

pub struct Storage {
    attached: Mutex<Attached>,
    events: mpsc::UnboundedSender<Event>,
    inbox: Mutex<Option<mpsc::UnboundedReceiver<Event>>>,
    /// The controller knows all that it has to of this node's logs.
    is_settled: AtomicBool,
    move_pace: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Attached {
    /// `log.dirs`, in order.
    pub disks: Vec<Disk>,
    /// `metadata.log.dir`, if it is none of them.
    pub metadata: Option<Arc<LogDirectory>>,
    /// The operator gave up the directories that are gone, with the partitions that have no other replica.
    pub accepts_losses: bool,
}

#[derive(Clone)]
pub struct Disk {
    pub path: PathBuf,
    pub id: Uuid,
    /// `None` while it has failed.
    pub directory: Option<Arc<LogDirectory>>,
    /// The last run had it too.
    pub was_in_use: bool,
}

impl Disk {
    /// Kafka's protocol names directories by their absolute paths.
    pub fn absolute_path(&self) -> PathBuf {
        std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone())
    }
}

/// What a registration says of the directories.
pub struct Found {
    pub log_directories: BTreeMap<Uuid, String>,
    /// The last registration, if its run flushed every log and they are all still there.
    pub clean_epoch: Option<BrokerEpoch>,
}

impl Default for Storage {
    fn default() -> Storage {
        let (events, inbox) = mpsc::unbounded_channel();
        Storage {
            attached: Mutex::default(),
            events,
            inbox: Mutex::new(Some(inbox)),
            is_settled: AtomicBool::new(false),
            move_pace: Default::default(),
        }
    }
}

impl Storage {
    /// Binds the directories to the cluster, unless one that may hold the only copy of a log is missing.
    pub async fn attach(&self, directories: Directories, image: &Image) -> Result<Found, StartError> {
        let (attached, found) = directories.join(image).await?;
        *self.attached.lock() = attached;
        Ok(found)
    }

    /// Resolves when every log is open or known to be offline, and the controller has heard so.
    pub async fn open_replicas(&self, epoch: BrokerEpoch) {
        let (opened, done) = oneshot::channel();
        // Either fails only when the node is stopping.
        drop(self.events.send(Event::Registered { epoch, opened }));
        let _ = done.await;
    }

    /// Asks for each replica to be in the directory with the given index, and says how that was taken.
    pub async fn move_replicas(&self, moves: Vec<(PartitionKey, usize)>) -> Vec<ErrorCode> {
        let (count, (answer, answered)) = (moves.len(), oneshot::channel());
        drop(self.events.send(Event::MovesAsked { moves, answer }));
        answered.await.unwrap_or_else(|_| vec![ErrorCode::REPLICA_NOT_AVAILABLE; count])
    }

    pub fn disks(&self) -> Vec<Disk> {
        self.attached.lock().disks.clone()
    }

    pub fn has_working_directory(&self) -> bool {
        self.attached.lock().disks.iter().any(|disk| disk.directory.is_some())
    }

    /// Flushes every log. If nothing is in doubt, leaves the proof that the run of `epoch` lost nothing.
    pub async fn close(&self, epoch: Option<BrokerEpoch>) -> Result<(), LogError> {
        let metadata = self.attached.lock().metadata.clone();
        let working = self.disks().into_iter().filter_map(|disk| disk.directory).chain(metadata);
        let is_settled = self.is_settled.load(Ordering::Relaxed);
        let close = async |directory: Arc<LogDirectory>| {
            let run = epoch.map_or(directory.intact_run(), |epoch| is_settled.then_some(epoch.0));
            directory.close_run(run).await
        };
        join_all(working.map(close)).await.into_iter().collect()
    }

    pub(crate) fn take_events(&self) -> (mpsc::UnboundedSender<Event>, mpsc::UnboundedReceiver<Event>) {
        (self.events.clone(), self.inbox.lock().take().expect("a node has one reconciler"))
    }

    pub(crate) fn accepts_losses(&self) -> bool {
        self.attached.lock().accepts_losses
    }

    pub(crate) fn set_settled(&self, is_settled: bool) {
        self.is_settled.store(is_settled, Ordering::Relaxed);
    }

    pub(crate) fn set_working(&self, directories: impl Iterator<Item = Option<Arc<LogDirectory>>>) {
        for (disk, directory) in self.attached.lock().disks.iter_mut().zip(directories) {
            disk.directory = directory;
        }
    }

    /// Moves wait one after another, so that together they keep to the node's rate.
    pub(crate) async fn pace_moves(&self, pause: Duration) {
        let _turn = self.move_pace.lock().await;
        tokio::time::sleep(pause).await;
    }
}

//! One entry of `log.dirs`, and the logs in it.

mod health;
mod identity;
mod logs;
mod shutdown;
mod slots;
mod spare;
mod stamp;
mod transfer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::fs::{LockGuard, Space};
use kasen_env::{Blocking, Env};
use kasen_wire::NodeId;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::health::Probe;
pub use self::identity::{ClusterIdentity, Identity};
use self::identity::{claim, write_identity, write_kafka_properties};
use self::slots::Slots;
pub use self::spare::{Spare, SpareKind};
pub use self::stamp::Stamp;
pub use self::transfer::{TRANSFER_STEP_BYTES, Transfer, TransferProgress};
pub use crate::volume::IDENTITY_FILE;
use crate::volume::{Agenda, Volume};
use crate::{DirectoryConfig, DirectoryError, LogError};

pub struct LogDirectory {
    volume: Arc<Volume>,
    identity: Mutex<Identity>,
    was_closed_cleanly: bool,
    last_run: shutdown::LastRun,
    lock: Mutex<Option<LockGuard>>,
    slots: Arc<Slots>,
    spares: Arc<Mutex<Vec<Spare>>>,
    is_closed: watch::Sender<bool>,
    config_changed: Notify,
}

impl LogDirectory {
    /// Creates the directory if need be, locks it, and finds its logs without opening them.
    pub async fn open(
        env: &Env,
        path: &Path,
        node_id: NodeId,
        config: DirectoryConfig,
    ) -> Result<Arc<LogDirectory>, DirectoryError> {
        let volume = Arc::new(Volume::new(env, path, config));
        let shared = volume.clone();
        let claim = volume.pool.run(move || {
            let claim = claim(&shared, node_id)?;
            // A full disk can still be read and cleaned up.
            let _ = shared.ensure_space();
            Ok::<_, DirectoryError>(claim)
        });
        let claim = claim.await?;
        Ok(Arc::new(LogDirectory {
            volume,
            identity: Mutex::new(claim.identity),
            was_closed_cleanly: claim.was_closed_cleanly,
            last_run: claim.last_run,
            lock: Mutex::new(Some(claim.lock)),
            slots: Arc::new(Slots::new(claim.logs)),
            spares: Arc::new(Mutex::new(claim.spares)),
            is_closed: watch::Sender::new(false),
            config_changed: Notify::new(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.volume.path
    }

    pub fn pool(&self) -> &Blocking {
        &self.volume.pool
    }

    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    pub fn set_config(&self, config: DirectoryConfig) {
        if std::mem::replace(&mut *self.volume.config.lock(), config.clone()) != config {
            self.config_changed.notify_one();
        }
    }

    /// Binds the directory to `cluster` for good, or fails if it belongs to another.
    pub async fn join_cluster(&self, cluster: ClusterIdentity) -> Result<(), DirectoryError> {
        let mut identity = self.identity();
        match identity.cluster.replace(cluster.clone()) {
            Some(owner) if owner == cluster => Ok(()),
            Some(owner) => {
                Err(DirectoryError::OtherCluster { path: self.volume.path.clone(), owner, cluster })
            }
            None => {
                let volume = self.volume.clone();
                let written =
                    self.pool().run(move || write_identity(&volume, &identity).map(|()| identity)).await?;
                *self.identity.lock() = written;
                Ok(())
            }
        }
    }

    /// Repeats the identity in the file where Kafka's quorum tool looks for it.
    pub async fn identify_to_kafka_tools(&self) -> Result<(), DirectoryError> {
        let (volume, identity) = (self.volume.clone(), self.identity());
        self.pool().run(move || write_kafka_properties(&volume, &identity)).await
    }

    pub async fn space(&self) -> Result<Space, LogError> {
        let volume = self.volume.clone();
        let measure =
            move || volume.fs().space(&volume.path).map_err(|e| volume.fault("measure", &volume.path, e));
        self.pool().run(measure).await
    }

    /// Does the logs' timed work until the directory is closed. Run it in one task.
    pub async fn maintain(&self) {
        async fn work_through(agenda: &Agenda) {
            loop {
                let (log, chore) = agenda.next().await;
                log.do_chore(chore).await;
            }
        }
        let mut is_closed = self.is_closed.subscribe();
        tokio::select! {
            biased;
            _ = is_closed.wait_for(|is_closed| *is_closed) => {}
            () = work_through(&self.volume.flushes) => {}
            () = work_through(&self.volume.upkeep) => {}
            () = self.expire_producers() => {}
        }
    }

    async fn expire_producers(&self) {
        loop {
            let interval = self.volume.config.lock().producer_id_expiration_check_interval;
            let _ =
                tokio::time::timeout(interval.max(Duration::from_millis(1)), self.config_changed.notified())
                    .await;
            let deadline = self.volume.now() - self.volume.config.lock().producer_id_expiration;
            self.slots.open_logs().iter().for_each(|log| log.expire_producers(deadline));
        }
    }
}

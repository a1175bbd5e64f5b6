//! One entry of `log.dirs`, and the logs in it.

mod identity;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_env::fs::{LockGuard, Space};
use kasen_env::{Blocking, Env};
use kasen_wire::{NodeId, TopicId, TopicPartition, Uuid};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::identity::{ClusterIdentity, IDENTITY_FILE, Identity};
use self::identity::{DELETED_SUFFIX, claim, write_identity};
use crate::volume::{Agenda, CLEAN_SHUTDOWN_FILE, THREADS, Volume};
use crate::{DirectoryConfig, DirectoryError, Log, LogConfig, LogError, LogId, format};

/// Leaves room for a suffix within the 255 bytes of a file name.
const MAX_STRAY_TOPIC_CHARS: usize = 200;

pub struct LogDirectory {
    volume: Arc<Volume>,
    identity: Mutex<Identity>,
    was_closed_cleanly: bool,
    lock: Mutex<Option<LockGuard>>,
    slots: Arc<Slots>,
    is_closed: watch::Sender<bool>,
    config_changed: Notify,
}

/// What each folder name stands for.
#[derive(Default)]
struct Slots {
    by_name: Mutex<BTreeMap<TopicPartition, Slot>>,
    released: Notify,
}

#[derive(Clone)]
struct Slot {
    topic_id: TopicId,
    log: Option<Arc<Log>>,
    /// A job on the pool is opening or removing it.
    is_busy: bool,
}

impl Slot {
    fn open(log: &Arc<Log>) -> Slot {
        Slot { topic_id: log.id().topic_id, log: Some(log.clone()), is_busy: false }
    }
}

/// What a call makes of a slot: an answer at once, or a reason to work on it.
enum Decision<T> {
    Done(T),
    Work,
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
        let slots = claim
            .logs
            .into_iter()
            .map(|(name, topic_id)| (name, Slot { topic_id, log: None, is_busy: false }));
        Ok(Arc::new(LogDirectory {
            volume,
            identity: Mutex::new(claim.identity),
            was_closed_cleanly: claim.was_closed_cleanly,
            lock: Mutex::new(Some(claim.lock)),
            slots: Arc::new(Slots { by_name: Mutex::new(slots.collect()), released: Notify::new() }),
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

    pub fn was_closed_cleanly(&self) -> bool {
        self.was_closed_cleanly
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

    pub async fn space(&self) -> Result<Space, LogError> {
        let volume = self.volume.clone();
        let measure =
            move || volume.fs().space(&volume.path).map_err(|e| volume.fault("measure", &volume.path, e));
        self.pool().run(measure).await
    }

    /// The logs that are open or have files here. One whose topic id is unknown has the zero id.
    pub fn found(&self) -> Vec<LogId> {
        let slots = self.slots.by_name.lock();
        slots.iter().map(|(name, slot)| LogId { partition: name.clone(), topic_id: slot.topic_id }).collect()
    }

    pub fn holds(&self, id: &LogId) -> bool {
        self.slots.by_name.lock().get(&id.partition).is_some_and(|slot| slot.topic_id == id.topic_id)
    }

    /// Opens the log, recovering it if need be. One that is not here starts empty, without any disk work.
    /// A log of the same name from another life of the topic is set aside first.
    pub async fn open_log(&self, id: LogId, config: Arc<LogConfig>) -> Result<Arc<Log>, LogError> {
        let (volume, was_closed_cleanly) = (self.volume.clone(), self.was_closed_cleanly);
        let decide = |slot: &mut Option<Slot>| match slot {
            None => {
                let log = Log::empty(&self.volume, id.clone(), config.clone());
                *slot = Some(Slot::open(&log));
                Decision::Done(log)
            }
            Some(Slot { topic_id, log: Some(log), .. }) if *topic_id == id.topic_id => {
                Decision::Done(log.clone())
            }
            Some(_) => Decision::Work,
        };
        let (wanted, config) = (id.clone(), config.clone());
        self.with_slot(&id.partition, decide, move |slot| {
            let is_ours = |slot: &Slot| slot.topic_id == wanted.topic_id || slot.topic_id.is_zero();
            let log = if slot.as_ref().is_some_and(is_ours) {
                Log::recover(&volume, wanted, config, was_closed_cleanly)?
            } else {
                set_aside(&volume, &wanted.partition, slot)?;
                Log::empty(&volume, wanted, config)
            };
            *slot = Some(Slot::open(&log));
            Ok(log)
        })
        .await
    }

    /// Removes the log for good, whether or not it is open. One that is not here counts as removed.
    pub async fn delete_log(&self, id: &LogId) -> Result<(), LogError> {
        let decide = |slot: &mut Option<Slot>| match slot {
            Some(slot) if slot.topic_id == id.topic_id || slot.topic_id.is_zero() => Decision::Work,
            _ => Decision::Done(()),
        };
        let (volume, name) = (self.volume.clone(), id.partition.clone());
        self.with_slot(&id.partition, decide, move |slot| {
            if slot.as_ref().is_some_and(|slot| slot.topic_id.is_zero()) {
                return set_aside(&volume, &name, slot).map(drop);
            }
            let doomed = volume.path.join(format!("{}{DELETED_SUFFIX}", Uuid(volume.env.random.bytes())));
            if move_folder(&volume, &name, slot, &doomed, false)?
                && let Err(error) = volume.fs().remove_dir_all(&doomed)
            {
                // The next start finishes the job.
                volume.fault("remove", &doomed, error);
            }
            Ok(())
        })
        .await
    }

    /// Moves a log that the cluster does not know out of the way, and returns where it is now.
    pub async fn set_aside(&self, id: &LogId) -> Result<PathBuf, LogError> {
        let decide = |slot: &mut Option<Slot>| match slot {
            Some(slot) if slot.topic_id == id.topic_id => Decision::Work,
            _ => Decision::Done(None),
        };
        let (volume, name) = (self.volume.clone(), id.partition.clone());
        let work = move |slot: &mut Option<Slot>| set_aside(&volume, &name, slot).map(Some);
        self.with_slot(&id.partition, decide, work).await?.ok_or(LogError::Closed)
    }

    /// Lets `decide` look at the slot once no job is busy with it, and runs `work` on the pool if it asks.
    async fn with_slot<T: Send + 'static>(
        &self,
        name: &TopicPartition,
        decide: impl Fn(&mut Option<Slot>) -> Decision<T>,
        work: impl FnOnce(&mut Option<Slot>) -> Result<T, LogError> + Send + 'static,
    ) -> Result<T, LogError> {
        let mut slot = loop {
            let released = self.slots.released.notified();
            {
                let mut slots = self.slots.by_name.lock();
                if *self.is_closed.borrow() {
                    return Err(LogError::Closed);
                }
                let mut slot = slots.get(name).cloned();
                if !slot.as_ref().is_some_and(|slot| slot.is_busy) {
                    let decision = decide(&mut slot);
                    let is_busy = matches!(decision, Decision::Work);
                    slots.extend(slot.clone().map(|slot| (name.clone(), Slot { is_busy, ..slot })));
                    match decision {
                        Decision::Done(answer) => return Ok(answer),
                        Decision::Work => break slot,
                    }
                }
            }
            released.await;
        };
        let (slots, name) = (self.slots.clone(), name.clone());
        let job = move || {
            let outcome = work(&mut slot);
            match slot {
                Some(slot) => slots.by_name.lock().insert(name, slot),
                None => slots.by_name.lock().remove(&name),
            };
            slots.released.notify_waiters();
            outcome
        };
        self.pool().run(job).await
    }

    fn open_logs(&self) -> Vec<Arc<Log>> {
        self.slots.by_name.lock().values().filter_map(|slot| slot.log.clone()).collect()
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
            self.open_logs().iter().for_each(|log| log.expire_producers(deadline));
        }
    }

    /// Flushes and closes every log, marks the shutdown as clean if that worked, and unlocks.
    pub async fn close(&self) -> Result<(), LogError> {
        if self.is_closed.send_replace(true) {
            return Ok(());
        }
        loop {
            let released = self.slots.released.notified();
            if !self.slots.by_name.lock().values().any(|slot| slot.is_busy) {
                break;
            }
            released.await;
        }
        let logs = self.open_logs();
        let shares: Vec<Vec<Arc<Log>>> =
            logs.chunks(logs.len().div_ceil(THREADS).max(1)).map(Vec::from).collect();
        let close_all = |logs: Vec<Arc<Log>>| logs.iter().map(|log| log.close(true)).collect::<Vec<_>>();
        let outcomes =
            join_all(shares.into_iter().map(|logs| self.pool().run(move || close_all(logs)))).await;

        // A log that was not opened after a crash may still have a torn tail.
        let is_clean = self.was_closed_cleanly || logs.len() == self.slots.by_name.lock().len();
        let (volume, lock) = (self.volume.clone(), self.lock.lock().take());
        let mark = move || {
            let _lock = lock;
            outcomes.into_iter().flatten().collect::<Result<(), LogError>>()?;
            let path = volume.path.join(CLEAN_SHUTDOWN_FILE);
            let write = || {
                volume.fs().replace(&path, &format::encode(&())).map_err(|e| volume.fault("write", &path, e))
            };
            if is_clean { volume.with_reserve(write) } else { Ok(()) }
        };
        self.pool().run(mark).await
    }
}

fn set_aside(volume: &Volume, name: &TopicPartition, slot: &mut Option<Slot>) -> Result<PathBuf, LogError> {
    let topic: String = name.topic.chars().take(MAX_STRAY_TOPIC_CHARS).collect();
    let stray =
        volume.path.join(format!("{topic}-{}.{:016x}-stray", name.partition, volume.env.random.u64()));
    if move_folder(volume, name, slot, &stray, true)? {
        tracing::warn!(log = %name, folder = %stray.display(), "set aside a log that the cluster does not know");
    }
    Ok(stray)
}

/// Closes the slot's log and durably renames its folder. Says whether it had one.
fn move_folder(
    volume: &Volume,
    name: &TopicPartition,
    slot: &mut Option<Slot>,
    to: &Path,
    keep_data: bool,
) -> Result<bool, LogError> {
    let log = slot.as_mut().and_then(|slot| slot.log.take());
    if let Some(log) = &log {
        log.close(keep_data)?;
    }
    let folder = volume.path.join(name.to_string());
    let exists = !volume.fs().space(&folder).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if exists {
        volume.rename(&folder, to)?;
    }
    // Without a log, this may be a second attempt after the rename went through.
    if exists || log.is_none() {
        volume.sync_dir(&volume.path)?;
    }
    *slot = None;
    Ok(exists)
}

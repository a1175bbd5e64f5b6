//! Opening logs, and taking them out of use.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kasen_wire::Uuid;

use super::identity::DELETED_SUFFIX;
use super::slots::Slot;
use super::spare::folder_stem;
use super::{LogDirectory, Spare, SpareKind, Stamp};
use crate::volume::Volume;
use crate::{Log, LogConfig, LogError, LogId};

impl LogDirectory {
    /// The logs that are open or have files here. One whose topic id is unknown has the zero id.
    pub fn found(&self) -> Vec<LogId> {
        let slots = self.slots.by_name.lock();
        slots.iter().map(|(name, slot)| LogId { partition: name.clone(), topic_id: slot.topic_id }).collect()
    }

    /// `None` if the log is not here.
    pub fn stamp_of(&self, id: &LogId) -> Option<Stamp> {
        self.slots.by_name.lock().get(&id.partition).filter(|slot| slot.may_be(id)).map(|slot| slot.stamp)
    }

    /// Opens the log, recovering it if need be. One that is not here starts empty, without any disk work.
    /// A log of the same name from another life of the topic is set aside first.
    pub async fn open_log(&self, id: LogId, config: Arc<LogConfig>) -> Result<Arc<Log>, LogError> {
        let answer = |slot: &mut Option<Slot>| match slot {
            None => {
                let log = Log::empty(&self.volume, id.clone(), config.clone());
                *slot = Some(Slot::open(&log, Stamp::default()));
                Some(log)
            }
            Some(slot) => slot.log.clone().filter(|log| *log.id() == id),
        };
        let (volume, wanted, config) = (self.volume.clone(), id.clone(), config.clone());
        self.with_slot(&id.partition, answer, move |slot| load(&volume, wanted, config, slot)).await
    }

    /// Durably stamps the log, which is created if it is not here, and opens it afresh.
    pub async fn open_stamped(
        &self,
        id: LogId,
        config: Arc<LogConfig>,
        stamp: Stamp,
    ) -> Result<Arc<Log>, LogError> {
        let (volume, name) = (self.volume.clone(), id.partition.clone());
        let work = move |slot: &mut Option<Slot>| {
            if slot.as_ref().is_some_and(|slot| !slot.may_be(&id)) {
                set_aside(&volume, &id, slot)?;
            }
            release(slot)?;
            volume.check_present()?;
            let folder = volume.path.join(id.partition.to_string());
            volume.fs().create_dir_all(&folder).map_err(|error| volume.fault("create", &folder, error))?;
            stamp.write(&volume, &folder, id.topic_id)?;
            let is_clean = slot.as_ref().is_some_and(|slot| slot.is_clean);
            *slot = Some(Slot { topic_id: id.topic_id, stamp, log: None, is_clean });
            volume.sync_dir(&volume.path)?;
            load(&volume, id, config, slot)
        };
        self.with_slot(&name, |_| None, work).await
    }

    /// Closes the log, flushed if that is possible. The next `open_log` recovers it.
    pub async fn close_log(&self, id: &LogId) -> Result<(), LogError> {
        self.with_slot(&id.partition, unless_here(id, ()), release).await
    }

    /// Removes the log for good, whether or not it is open. One that is not here counts as removed.
    pub async fn delete_log(&self, id: &LogId) -> Result<(), LogError> {
        let (volume, doomed) = (self.volume.clone(), id.clone());
        self.with_slot(&id.partition, unless_here(id, ()), move |slot| {
            if slot.as_ref().is_some_and(|slot| slot.topic_id.is_zero()) {
                return set_aside(&volume, &doomed, slot).map(drop);
            }
            let bin = volume.path.join(format!("{}{DELETED_SUFFIX}", Uuid(volume.env.random.bytes())));
            if move_folder(&volume, &doomed, slot, &bin)?
                && let Err(error) = volume.fs().remove_dir_all(&bin)
            {
                // The next start finishes the job.
                volume.fault("remove", &bin, error);
            }
            Ok(())
        })
        .await
    }

    /// Moves a log that the cluster does not know out of the way, and returns where it is now.
    pub async fn set_aside(&self, id: &LogId) -> Result<Option<PathBuf>, LogError> {
        let (volume, stray) = (self.volume.clone(), id.clone());
        let work = move |slot: &mut Option<Slot>| set_aside(&volume, &stray, slot);
        self.with_slot(&id.partition, unless_here(id, None), work).await
    }

    /// Turns a damaged or stale log into a spare, so that another copy can take its place.
    pub async fn replace_log(&self, id: &LogId) -> Result<(), LogError> {
        let (volume, spares, replaced) = (self.volume.clone(), self.spares.clone(), id.clone());
        self.with_slot(&id.partition, unless_here(id, ()), move |slot| {
            let spare = Spare::new(&volume, &replaced, SpareKind::Replaced);
            let folder = volume.path.join(&spare.folder);
            if move_folder(&volume, &replaced, slot, &folder)? {
                tracing::warn!(
                    log = %replaced, folder = %folder.display(),
                    "set aside a damaged or stale copy until the replica is in sync"
                );
                spares.lock().push(spare);
            }
            Ok(())
        })
        .await
    }
}

fn unless_here<T>(id: &LogId, answer: T) -> impl FnOnce(&mut Option<Slot>) -> Option<T> {
    move |slot| slot.as_ref().is_none_or(|slot| !slot.may_be(id)).then_some(answer)
}

pub fn load(
    volume: &Arc<Volume>,
    id: LogId,
    config: Arc<LogConfig>,
    slot: &mut Option<Slot>,
) -> Result<Arc<Log>, LogError> {
    volume.faults.forget(&id.partition);
    let (log, stamp) = match slot {
        Some(ours) if ours.may_be(&id) => (Log::recover(volume, id, config, ours.is_clean)?, ours.stamp),
        _ => {
            set_aside(volume, &id, slot)?;
            (Log::empty(volume, id, config), Stamp::default())
        }
    };
    *slot = Some(Slot::open(&log, stamp));
    Ok(log)
}

/// Flushes and closes the slot's log, if it is open.
pub fn release(slot: &mut Option<Slot>) -> Result<(), LogError> {
    slot.as_mut().and_then(|slot| slot.log.take()).map_or(Ok(()), |log| log.close(true))
}

/// Sets aside whatever has the name of `id`.
pub fn set_aside(volume: &Volume, id: &LogId, slot: &mut Option<Slot>) -> Result<Option<PathBuf>, LogError> {
    let stray = volume.path.join(format!("{}.{:016x}-stray", folder_stem(id), volume.env.random.u64()));
    release(slot)?;
    let was_moved = move_folder(volume, id, slot, &stray)?;
    if was_moved {
        tracing::warn!(log = %id.partition, folder = %stray.display(), "set aside a log that the cluster does not know");
    }
    Ok(was_moved.then_some(stray))
}

/// Closes the slot's log without a flush, and durably renames its folder. Says whether it had one.
fn move_folder(volume: &Volume, id: &LogId, slot: &mut Option<Slot>, to: &Path) -> Result<bool, LogError> {
    let log = slot.as_mut().and_then(|slot| slot.log.take());
    if let Some(log) = &log {
        log.close(false)?;
    }
    let folder = volume.path.join(id.partition.to_string());
    let exists = !volume.fs().space(&folder).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if exists {
        volume.rename(&folder, to)?;
    }
    // Without a log, this may be a second attempt after the rename went through.
    if exists || log.is_none() {
        volume.sync_dir(&volume.path)?;
    }
    volume.faults.forget(&id.partition);
    *slot = None;
    Ok(exists)
}

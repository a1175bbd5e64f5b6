//! Folders that hold a copy of a log which is not in use.

use std::io::ErrorKind;
use std::path::Path;

use kasen_wire::{TopicId, TopicPartition};

use super::LogDirectory;
use crate::names::partition_of;
use crate::volume::Volume;
use crate::{LogError, LogId};

/// Leaves room for the rest within the 255 bytes of a file name.
const MAX_TOPIC_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareKind {
    /// What a move has copied so far.
    Future,
    /// A damaged or stale copy, kept until its successor is in sync.
    Replaced,
}

impl SpareKind {
    fn extension(self) -> &'static str {
        match self {
            SpareKind::Future => "future",
            SpareKind::Replaced => "replaced",
        }
    }
}

/// A folder named `TOPIC-PARTITION.TOPIC-ID.RANDOM.KIND`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spare {
    pub topic_id: TopicId,
    pub partition: i32,
    pub kind: SpareKind,
    pub folder: String,
}

/// The start of the name of any folder that holds `id` out of use.
pub fn folder_stem(id: &LogId) -> String {
    let topic: String = id.partition.topic.chars().take(MAX_TOPIC_CHARS).collect();
    format!("{topic}-{}", id.partition.partition)
}

impl Spare {
    pub(super) fn new(volume: &Volume, id: &LogId, kind: SpareKind) -> Spare {
        let (stem, unique) = (folder_stem(id), volume.env.random.u64() as u32);
        let folder = format!("{stem}.{}.{unique:08x}.{}", id.topic_id, kind.extension());
        Spare { topic_id: id.topic_id, partition: id.partition.partition, kind, folder }
    }

    pub(super) fn parse(folder: &str) -> Option<Spare> {
        let [extension, _, topic_id, stem] = folder.rsplitn(4, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Spare {
            topic_id: topic_id.parse().ok()?,
            partition: partition_of(stem)?.partition,
            kind: [SpareKind::Future, SpareKind::Replaced]
                .into_iter()
                .find(|kind| kind.extension() == extension)?,
            folder: folder.to_owned(),
        })
    }
}

impl LogDirectory {
    pub fn spares(&self) -> Vec<Spare> {
        self.spares.lock().clone()
    }

    pub async fn remove_spare(&self, spare: &Spare) -> Result<(), LogError> {
        self.in_spare(spare, |volume, folder| match volume.fs().remove_dir_all(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(volume.fault("remove", folder, error)),
            _ => volume.sync_dir(&volume.path),
        })
        .await?;
        self.spares.lock().retain(|other| other != spare);
        Ok(())
    }

    /// Jobs on one spare take turns, so that the last write of a cancelled move cannot follow its removal.
    pub(super) async fn in_spare(
        &self,
        spare: &Spare,
        job: impl FnOnce(&Volume, &Path) -> Result<(), LogError> + Send + 'static,
    ) -> Result<(), LogError> {
        let (volume, folder) = (self.volume.clone(), self.path().join(&spare.folder));
        let name_of_no_log = TopicPartition::new(spare.folder.as_str(), -1);
        self.with_slot(&name_of_no_log, |_| None, move |_| job(&volume, &folder)).await
    }
}

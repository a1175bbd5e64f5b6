//! Snapshots of a task's state.
//!
//! One is read a page at a time while the task goes on, so its entries are of different ages. None is older than the
//! changelog offset at which it began, and a restore replays the changelog from there, which makes them all current.

use std::sync::Arc;

use futures_util::TryStreamExt;
use kasen_wire::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::deploy::Log;
use super::register::FORMAT;
use super::vault::{Folder, PART_BYTES, Part, new_part};
use super::{blocking, nonce};
use crate::state::{Key, Limit, Marker, Shelf, State};
use crate::{Error, Result};

/// The one before the latest stays, for when that is damaged or being read.
const KEPT: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    pub marker: Marker,
    pub parts: u32,
    pub entries: u64,
}

pub(super) struct Snapshot {
    pub folder: Folder,
    pub manifest: Manifest,
}

/// All the snapshots of one changelog partition.
#[derive(Clone)]
pub(super) struct Shots(Folder);

impl Shots {
    pub fn of_all(root: &Folder) -> Folder {
        root.join("snapshots")
    }

    pub fn new(root: &Folder, log: &Log, partition: i32) -> Shots {
        Shots(Shots::of_all(root).join(log.topic.id).join(partition))
    }

    /// The latest first.
    async fn names(&self) -> Result<Vec<String>> {
        let mut names = self.0.folders().await?;
        names.sort_by(|a, b| b.cmp(a));
        Ok(names)
    }

    /// Those that were finished, the latest first.
    pub async fn list(&self) -> Result<Vec<Snapshot>> {
        let mut snapshots = Vec::new();
        for folder in self.names().await?.iter().map(|name| self.0.join(name)) {
            match folder.manifest().await {
                Ok(manifest) => snapshots.extend(manifest.map(|manifest| Snapshot { folder, manifest })),
                Err(error) => tracing::warn!(%error, "a snapshot is passed over"),
            }
        }
        Ok(snapshots)
    }

    pub async fn take(&self, state: Arc<State>, marker: Marker) -> Result<()> {
        let name = format!("{:020}-{:015}-{}", marker.offsets[0], marker.current_at, nonce());
        let (folder, mut manifest) =
            (self.0.join(&name), Manifest { format: FORMAT, marker, parts: 0, entries: 0 });
        self.drop_unfinished(&name).await?;
        let mut cursor = Some(Key::default());
        while let Some(from) = cursor {
            let state = state.clone();
            let (part, entries, next) = blocking(move || read_part(&state, from)).await?;
            folder.put(manifest.parts, part.into()).await?;
            (manifest.parts, manifest.entries, cursor) =
                (manifest.parts + 1, manifest.entries + entries, next);
        }
        folder.put_manifest(&manifest).await?;
        for old in self.names().await?.iter().filter(|other| **other <= name).skip(KEPT) {
            self.0.join(old).delete().await?;
        }
        Ok(())
    }

    /// A later one may be in the making, by whoever has taken the task over.
    async fn drop_unfinished(&self, before: &str) -> Result<()> {
        for folder in
            self.names().await?.iter().filter(|name| name.as_str() < before).map(|name| self.0.join(name))
        {
            if matches!(folder.manifest::<Manifest>().await, Ok(None)) {
                folder.delete().await?;
            }
        }
        Ok(())
    }
}

/// Returns the part, how many entries it has, and where the next begins.
fn read_part(state: &State, from: Key) -> Result<(Vec<u8>, u64, Option<Key>)> {
    let (mut part, mut cursor) = (new_part(), Some(from));
    while let Some(from) = cursor.take_if(|_| part.size() < PART_BYTES) {
        let page = state.scan_committed(&from, None, Limit::PAGE)?;
        page.iter().for_each(|entry| part.push(Timestamp(0), Some(&entry.key), Some(&entry.value), &[]));
        cursor = page.last().map(|entry| entry.key.clone().next());
    }
    let entries = part.record_count() as u64;
    Ok((part.finish(), entries, cursor))
}

impl Snapshot {
    pub fn order(&self) -> Order {
        Order { last: Vec::new(), missing: self.manifest.entries as i64 }
    }

    /// Into an empty shelf, or else into memory, where `fits` sees the state after each part.
    pub async fn load(
        &self,
        lanes: usize,
        shelf: Option<Shelf>,
        mut fits: impl FnMut(&State) -> Result<()>,
    ) -> Result<State> {
        let (mut parts, mut order) = (self.folder.parts(self.manifest.parts), self.order());
        let Some(shelf) = shelf else {
            let state = State::new(lanes, None)?;
            while let Some(part) = parts.try_next().await? {
                order.each_entry(&part, |key, value| {
                    state.lane_of(key).write().restore(key, value);
                    Ok(())
                })?;
                fits(&state)?;
            }
            return order.finish().map(|()| state);
        };
        let ((sender, mut receiver), marker) =
            (mpsc::channel::<Result<Part>>(1), self.manifest.marker.clone());
        let writing = blocking(move || {
            let mut writing = shelf.start_writing(&marker)?;
            while let Some(part) = receiver.blocking_recv() {
                order.each_entry(&part?, |key, value| writing.push(key, value))?;
            }
            order.finish().and_then(|()| writing.finish())?;
            State::new(lanes, Some(shelf))
        });
        let reading = async move {
            while let Some(part) = parts.try_next().await.transpose()
                && sender.send(part).await.is_ok()
            {}
        };
        tokio::join!(writing, reading).0
    }
}

/// Checks that parts which are each whole also belong together.
pub(super) struct Order {
    last: Vec<u8>,
    missing: i64,
}

impl Order {
    pub fn each_entry(
        &mut self,
        part: &Part,
        mut take: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        part.each_record(|record| {
            let key = record.key.filter(|key| *key > &self.last[..]);
            let key = key.ok_or_else(|| Error::Snapshot("a snapshot's parts are out of order".into()))?;
            key.clone_into(&mut self.last);
            self.missing -= 1;
            take(key, record.value)
        })
    }

    pub fn finish(self) -> Result<()> {
        if self.missing == 0 {
            Ok(())
        } else {
            Err(Error::Snapshot("a snapshot does not have the entries that it lists".into()))
        }
    }
}

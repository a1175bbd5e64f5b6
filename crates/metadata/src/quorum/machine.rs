//! Raft's state machine: applies committed entries to the image, and publishes the result.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::watch;

use super::raft::{LogId, Membership, Snapshot, SnapshotMeta, Types};
use super::store::Store;
use crate::Image;

pub(super) struct Machine {
    store: Store,
    snapshot_after_bytes: u64,
    applied: SnapshotMeta,
    images: watch::Sender<Arc<Image>>,
}

impl Machine {
    /// Starts from the stored snapshot. Raft applies the entries after it once it knows them committed.
    pub fn new(store: Store, snapshot_after_bytes: u64) -> Machine {
        let (applied, image) =
            store.snapshot().map(|stored| (stored.meta, stored.snapshot)).unwrap_or_default();
        Machine { store, snapshot_after_bytes, applied, images: watch::Sender::new(Arc::new(image)) }
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.subscribe()
    }

    fn image(&self) -> Image {
        Image::clone(&self.images.borrow())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Taken;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut image = self.image();
        let mut responders = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(batch) => {
                    batch.records().map_err(io::Error::other)?.iter().for_each(|record| image.apply(record));
                }
                EntryPayload::Membership(voters) => {
                    self.applied.last_membership = Membership::new(Some(entry.log_id), voters);
                }
            }
            image.set_index(entry.log_id.index);
            self.applied.last_log_id = Some(entry.log_id);
            responders.extend(responder);
        }
        // Whoever hears that a decision is committed must find it in the image.
        self.images.send_replace(Arc::new(image));
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Taken> {
        if force || self.store.has_grown_by(self.snapshot_after_bytes) {
            Some(self.get_snapshot_builder().await)
        } else {
            None
        }
    }

    async fn get_snapshot_builder(&mut self) -> Taken {
        let snapshot = Snapshot { meta: self.applied.clone(), snapshot: self.image() };
        self.store.keep_snapshot(snapshot.clone());
        Taken(snapshot)
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, image: Image) -> io::Result<()> {
        self.store.install_snapshot(Snapshot { meta: meta.clone(), snapshot: image.clone() }).await?;
        self.applied = meta.clone();
        tracing::info!(index = image.index(), "installed a metadata snapshot");
        self.images.send_replace(Arc::new(image));
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.store.snapshot())
    }
}

/// An image never changes, so there is nothing to build.
pub(super) struct Taken(Snapshot);

impl RaftSnapshotBuilder<Types> for Taken {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(self.0.clone())
    }
}

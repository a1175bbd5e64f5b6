//! What a log knows at one offset, so that another can begin there without the records before it.

use bytes::Bytes;
use kasen_wire::records::Producer;
use kasen_wire::{Offset, TopicId};
use serde::{Deserialize, Serialize};

use super::Log;
use crate::LogError;
use crate::epochs::Epochs;
use crate::format::{self, Unreadable};
use crate::producers::Producers;
use crate::transactions::{OpenTransaction, Transactions};

/// It is kept in buckets. A change to any type in it needs a new format version.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    topic_id: TopicId,
    offset: i64,
    pub epochs: Epochs,
    pub producers: Producers,
    pub open: Vec<OpenTransaction>,
}

impl Log {
    /// The epochs, producers and open transactions at `offset`, which must not be above the last stable one.
    ///
    /// A producer whose last five batches all come later is left out. Whoever copies those learns of it, and no
    /// retry can concern an earlier one. So is a transaction that is known to have committed: a log that never got
    /// its marker would abort it, and hide records that readers of the bucket have seen.
    pub async fn snapshot_at(&self, offset: Offset) -> Result<Bytes, LogError> {
        self.on_pool(move |log| Ok(format::encode(&log.take_snapshot(offset)?).into())).await
    }

    /// Like `restart_at`, but the empty log knows all that `snapshot` does.
    pub async fn restart_from(&self, offset: Offset, snapshot: Bytes) -> Result<(), LogError> {
        self.on_pool(move |log| {
            let mut snapshot: Snapshot = format::decode(&snapshot).map_err(|cause| match cause {
                Unreadable::Newer(_) => LogError::Unfit("the snapshot is of a newer version of Kasen"),
                Unreadable::Damaged => LogError::Unfit("the snapshot is damaged"),
            })?;
            if snapshot.offset != offset.0 {
                return Err(LogError::Unfit("the snapshot is of another offset"));
            }
            if snapshot.topic_id != log.id.topic_id {
                // A restored topic may be in another cluster, which gives the same ids to other producers.
                snapshot.producers = Producers::default();
                // Their markers are lost. No producer may carry them on, or it could commit what was aborted.
                snapshot.open.iter_mut().for_each(|open| open.producer.epoch = -1);
            }
            log.restart_with(offset, snapshot)
        })
        .await
    }

    fn take_snapshot(&self, offset: Offset) -> Result<Snapshot, LogError> {
        let (mut snapshot, mut transactions) = {
            let state = self.state.lock();
            state.check_open()?;
            let (start, end) = (state.start, state.end());
            if !(start..=end).contains(&offset) {
                return Err(LogError::OutOfRange { offset, start, end });
            }
            let (epochs, producers) = (state.epochs.clone(), state.producers.clone());
            let snapshot = Snapshot {
                topic_id: self.id.topic_id,
                offset: offset.0,
                epochs,
                producers,
                open: Vec::new(),
            };
            (snapshot, state.transactions.clone())
        };
        snapshot.epochs.forget_from(offset);
        snapshot.producers.forget_from(offset);
        snapshot.producers.forget_leaders();

        transactions.forget_from(offset, &Transactions::default());
        snapshot.open = transactions.open().copied().collect();

        for aborted in self.find_aborted(offset..offset)? {
            let (id, first_offset) = (aborted.producer, aborted.first_offset);
            match snapshot.open.iter_mut().find(|open| open.producer.id == id) {
                Some(open) => open.first_offset = first_offset,
                None => {
                    let producer = Producer { id, epoch: snapshot.producers.epoch(id).unwrap_or(0) };
                    snapshot.open.push(OpenTransaction { producer, first_offset, since: self.volume.now() });
                }
            }
        }
        Ok(snapshot)
    }
}

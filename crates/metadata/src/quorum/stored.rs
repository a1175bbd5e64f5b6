//! What a voter must remember, and how it is rebuilt from the frames of its journal.

use std::collections::BTreeMap;
use std::path::Path;

use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use super::QuorumError;
use super::raft::{Entry, LogId, Membership, Snapshot, SnapshotMeta, Vote, VoterId};
use crate::record::{RecordBatch, UnreadableRecords, encode};
use crate::{Image, MetadataRecord, SUPPORTED_FEATURES};

/// A journal's first frame: everything as it stood when the file was written.
#[derive(Serialize, Deserialize)]
struct Base {
    owner: VoterId,
    vote: Option<Vote>,
    snapshot: Option<(Option<LogId>, Membership, RecordBatch)>,
    entries: Vec<Entry>,
}

/// Each later frame. Variants are stored by position.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Voted(Vote),
    Appended(Vec<Entry>),
    TruncatedAfter(Option<LogId>),
}

#[derive(Clone)]
pub(super) struct Stored {
    pub owner: VoterId,
    pub vote: Option<Vote>,
    pub snapshot: Option<Snapshot>,
    pub purged: Option<LogId>,
    pub entries: BTreeMap<u64, Entry>,
    /// The sizes of the journal's first frame and of all the others.
    pub base_bytes: u64,
    pub change_bytes: u64,
}

impl Stored {
    pub fn new(owner: VoterId) -> Stored {
        let entries = BTreeMap::new();
        Stored { owner, vote: None, snapshot: None, purged: None, entries, base_bytes: 0, change_bytes: 0 }
    }

    /// The frames have passed their checksums, so one that makes no sense comes from a later version.
    pub fn replay<'a>(path: &Path, frames: impl Iterator<Item = &'a [u8]>) -> Result<Stored, QuorumError> {
        Stored::decode(frames)
            .map_err(|error| QuorumError::Newer { path: path.into(), reason: error.to_string() })
    }

    fn decode<'a>(mut frames: impl Iterator<Item = &'a [u8]>) -> Result<Stored, UnreadableRecords> {
        let first = frames.next().unwrap_or_default();
        let Base { owner, vote, snapshot, entries } = postcard::from_bytes(first)?;
        let mut stored = Stored { vote, base_bytes: first.len() as u64, ..Stored::new(owner) };
        stored.apply(Change::Appended(entries));
        for frame in frames {
            stored.apply(postcard::from_bytes(frame)?);
            stored.change_bytes += frame.len() as u64;
        }
        if let Some((last_log_id, last_membership, batch)) = snapshot {
            let mut image = Image::default();
            batch.records()?.iter().for_each(|record| image.apply(record));
            image.index = last_log_id.map_or(0, |id| id.index);
            stored.snapshot =
                Some(Snapshot { meta: SnapshotMeta { last_log_id, last_membership }, snapshot: image });
            stored.purged = last_log_id;
        }
        // Checked now, so that what a later version wrote is refused untouched.
        let mut features =
            stored.snapshot.as_ref().map(|it| it.snapshot.features().clone()).unwrap_or_default();
        for entry in stored.entries.values() {
            let EntryPayload::Normal(batch) = &entry.payload else { continue };
            for record in batch.records()? {
                if let MetadataRecord::FeatureFinalized { name, level } = record {
                    features.insert(name, level);
                }
            }
        }
        for (name, level) in features {
            let highest = SUPPORTED_FEATURES.iter().find(|ours| ours.name == name).map_or(0, |ours| ours.max);
            if level > highest {
                return Err(UnreadableRecords::Feature { name, level });
            }
        }
        Ok(stored)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Voted(vote) => self.vote = Some(vote),
            Change::Appended(entries) => {
                self.entries.extend(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
            }
            Change::TruncatedAfter(last) => drop(self.entries.split_off(&index_after(last))),
        }
    }

    pub fn purge(&mut self, up_to: LogId) {
        self.entries = self.entries.split_off(&(up_to.index + 1));
        self.purged = Some(up_to);
    }

    pub fn last_log_id(&self) -> Option<LogId> {
        self.entries.last_key_value().map(|(_, entry)| entry.log_id).or(self.purged)
    }

    /// A first frame that stands for every frame so far.
    pub fn encode_base(&self) -> Vec<u8> {
        let snapshot = self.snapshot.as_ref().map(|Snapshot { meta, snapshot: image }| {
            (meta.last_log_id, meta.last_membership.clone(), RecordBatch::new(&image.to_records()))
        });
        let first_needed = index_after(snapshot.as_ref().and_then(|(last_log_id, ..)| *last_log_id));
        let entries = self.entries.range(first_needed..).map(|(_, entry)| entry.clone()).collect();
        encode(&Base { owner: self.owner, vote: self.vote, snapshot, entries })
    }
}

fn index_after(id: Option<LogId>) -> u64 {
    id.map_or(0, |id| id.index + 1)
}

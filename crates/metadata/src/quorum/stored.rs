//! What a node must remember, and how it is rebuilt from the frames of its journal.

use std::collections::BTreeMap;
use std::path::Path;

use openraft::{EntryPayload, LogIdOptionExt};
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::journal::Found;
use super::raft::{Entry, LogId, Membership, Snapshot, SnapshotMeta, Vote, VoterId, Voters};
use super::{QuorumError, format1};
use crate::record::{RecordBatch, UnreadableRecords, encode};
use crate::{Image, MetadataRecord, SUPPORTED_FEATURES};

/// A journal's first frame: everything as it stood when the file was written.
#[derive(Serialize, Deserialize)]
pub(super) struct Base {
    pub owner: VoterId,
    pub cluster: Option<Cluster>,
    pub vote: Option<Vote>,
    pub snapshot: Option<PackedSnapshot>,
    pub entries: Vec<Entry>,
}

/// Each later frame. Variants are stored by position.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Voted(Vote),
    Appended(Vec<Entry>),
    TruncatedAfter(Option<LogId>),
    /// The first entries. No crash can part them from the cluster that they belong to.
    Joined(Cluster, Vec<Entry>),
}

/// A snapshot as it is stored and sent.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedSnapshot {
    pub last_log_id: Option<LogId>,
    pub last_membership: Membership,
    pub records: RecordBatch,
}

impl PackedSnapshot {
    pub fn new(Snapshot { meta, snapshot: image }: &Snapshot) -> PackedSnapshot {
        let SnapshotMeta { last_log_id, last_membership } = meta.clone();
        PackedSnapshot { last_log_id, last_membership, records: RecordBatch::new(&image.to_records()) }
    }

    pub fn size(&self) -> u64 {
        self.records.size()
    }

    pub fn unpack(self) -> Result<Snapshot, UnreadableRecords> {
        let PackedSnapshot { last_log_id, last_membership, records } = self;
        let mut image = Image::default();
        records.records()?.iter().for_each(|record| image.apply(record));
        image.index = last_log_id.map_or(0, |id| id.index);
        Ok(Snapshot { meta: SnapshotMeta { last_log_id, last_membership }, snapshot: image })
    }
}

#[derive(Clone)]
pub(super) struct Stored {
    pub owner: VoterId,
    pub cluster: Option<Cluster>,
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
        Stored {
            owner,
            cluster: None,
            vote: None,
            snapshot: None,
            purged: None,
            entries: BTreeMap::new(),
            base_bytes: 0,
            change_bytes: 0,
        }
    }

    /// The frames have passed their checksums, so one that makes no sense comes from a later version.
    pub fn replay(path: &Path, found: &Found) -> Result<Stored, QuorumError> {
        Stored::decode(found).map_err(|error| QuorumError::newer(path, &error))
    }

    fn decode(found: &Found) -> Result<Stored, UnreadableRecords> {
        let is_format_1 = found.version() == 1;
        let mut frames = found.payloads();
        let first = frames.next().unwrap_or_default();
        let Base { owner, cluster, vote, snapshot, entries } =
            if is_format_1 { format1::base(first)? } else { postcard::from_bytes(first)? };
        let mut stored = Stored { cluster, vote, base_bytes: first.len() as u64, ..Stored::new(owner) };
        stored.purged = snapshot.as_ref().and_then(|snapshot| snapshot.last_log_id);
        stored.snapshot = snapshot.map(PackedSnapshot::unpack).transpose()?;
        stored.apply(Change::Appended(entries));
        for frame in frames {
            stored.apply(if is_format_1 { format1::change(frame)? } else { postcard::from_bytes(frame)? });
            stored.change_bytes += frame.len() as u64;
        }
        stored.check_features()?;
        if is_format_1 { format1::name_cluster(stored) } else { Ok(stored) }
    }

    /// Checked on opening, so that what a later version wrote is refused untouched.
    fn check_features(&self) -> Result<(), UnreadableRecords> {
        let mut features =
            self.snapshot.as_ref().map(|it| it.snapshot.features().clone()).unwrap_or_default();
        for batch in self.batches() {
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
        Ok(())
    }

    fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.entries.values().filter_map(|entry| match &entry.payload {
            EntryPayload::Normal(batch) => Some(batch),
            _ => None,
        })
    }

    /// What the image of a journal that was just read would be, if all its entries were committed.
    pub fn newest_image(&self) -> Result<Image, UnreadableRecords> {
        let mut image = self.snapshot.as_ref().map(|it| it.snapshot.clone()).unwrap_or_default();
        for batch in self.batches() {
            batch.records()?.iter().for_each(|record| image.apply(record));
        }
        Ok(image)
    }

    /// The newest membership, committed or not.
    pub fn voters(&self) -> Option<&Voters> {
        let in_entries = self.entries.values().rev().find_map(|entry| match &entry.payload {
            EntryPayload::Membership(voters) => Some(voters),
            _ => None,
        });
        in_entries.or(self.snapshot.as_ref().map(|it| it.meta.last_membership.membership()))
    }

    pub fn appending(&self, entries: Vec<Entry>) -> Change {
        match &self.cluster {
            Some(cluster) if self.last_log_id().is_none() => Change::Joined(cluster.clone(), entries),
            _ => Change::Appended(entries),
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Voted(vote) => self.vote = Some(vote),
            Change::Appended(entries) => {
                self.entries.extend(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
            }
            Change::TruncatedAfter(last) => drop(self.entries.split_off(&last.next_index())),
            Change::Joined(cluster, entries) => {
                self.cluster = Some(cluster);
                self.apply(Change::Appended(entries));
            }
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
        let snapshot = self.snapshot.as_ref().map(PackedSnapshot::new);
        let first_needed = snapshot.as_ref().and_then(|snapshot| snapshot.last_log_id).next_index();
        let entries = self.entries.range(first_needed..).map(|(_, entry)| entry.clone()).collect();
        encode(&Base { owner: self.owner, cluster: self.cluster.clone(), vote: self.vote, snapshot, entries })
    }
}

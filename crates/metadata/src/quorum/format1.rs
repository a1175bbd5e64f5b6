//! Reads a journal of format 1, which names neither its cluster nor the address of its sole voter.

use std::collections::BTreeMap;

use openraft::{EmptyNode, EntryPayload};
use serde::Deserialize;

use super::cluster::Cluster;
use super::raft::{Entry, LogId, Membership, Vote, VoterId, Voters};
use super::stored::{Base, Change, PackedSnapshot, Stored};
use crate::record::{RecordBatch, UnreadableRecords};

type OldVoters = openraft::Membership<VoterId, EmptyNode>;
type OldEntry = (LogId, EntryPayload<RecordBatch, VoterId, EmptyNode>);

#[derive(Deserialize)]
struct OldBase {
    owner: VoterId,
    vote: Option<Vote>,
    snapshot: Option<OldSnapshot>,
    entries: Vec<OldEntry>,
}

#[derive(Deserialize)]
struct OldSnapshot {
    last_log_id: Option<LogId>,
    voters_since: Option<LogId>,
    voters: OldVoters,
    records: RecordBatch,
}

#[derive(Deserialize)]
enum OldChange {
    Voted(Vote),
    Appended(Vec<OldEntry>),
    TruncatedAfter(Option<LogId>),
}

pub(super) fn base(frame: &[u8]) -> postcard::Result<Base> {
    let OldBase { owner, vote, snapshot, entries: old_entries } = postcard::from_bytes(frame)?;
    let snapshot = snapshot.map(|old| PackedSnapshot {
        last_log_id: old.last_log_id,
        last_membership: Membership::new(old.voters_since, voters(&old.voters)),
        records: old.records,
    });
    Ok(Base { owner, cluster: None, vote, snapshot, entries: entries(old_entries) })
}

pub(super) fn change(frame: &[u8]) -> postcard::Result<Change> {
    Ok(match postcard::from_bytes(frame)? {
        OldChange::Voted(vote) => Change::Voted(vote),
        OldChange::Appended(old) => Change::Appended(entries(old)),
        OldChange::TruncatedAfter(last) => Change::TruncatedAfter(last),
    })
}

/// Takes the cluster from the records. A first start that ended before it wrote them left nothing to keep.
pub(super) fn name_cluster(stored: Stored) -> Result<Stored, UnreadableRecords> {
    let image = stored.newest_image()?;
    if image.founding_id().is_zero() {
        return Ok(Stored::new(stored.owner));
    }
    Ok(Stored { cluster: Some(Cluster::new(image.cluster_id().into(), image.founding_id())), ..stored })
}

fn entries(old: Vec<OldEntry>) -> Vec<Entry> {
    let convert = |(log_id, payload): OldEntry| {
        let payload = match payload {
            EntryPayload::Blank => EntryPayload::Blank,
            EntryPayload::Normal(batch) => EntryPayload::Normal(batch),
            EntryPayload::Membership(old) => EntryPayload::Membership(voters(&old)),
        };
        Entry { log_id, payload }
    };
    old.into_iter().map(convert).collect()
}

fn voters(old: &OldVoters) -> Voters {
    old.voter_ids().map(|id| (id, None)).collect::<BTreeMap<_, _>>().into()
}

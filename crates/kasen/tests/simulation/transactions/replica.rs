//! A partition as a replica holds it, judged by its markers alone and not by the broker's indexes.

use std::collections::BTreeMap;

use kasen_client::Offset;
use kasen_wire::records::{self, Marker, Outcome};

use crate::audit::Stored;
use crate::story::promise;

#[derive(Default)]
pub struct Replica {
    pub committed: BTreeMap<Offset, Stored>,
    pub markers: usize,
}

impl Replica {
    /// Every transaction must have ended.
    pub fn read(name: &str, batches: &[u8]) -> Replica {
        let (mut replica, mut open) = (Replica::default(), BTreeMap::<_, Vec<_>>::new());
        for batch in records::batches(batches).map(Result::unwrap) {
            let header = batch.header();
            if let Some(marker) = Marker::parse(&batch).unwrap() {
                let ended = open.remove(&header.producer_id()).filter(|_| marker.outcome == Outcome::Commit);
                replica.committed.extend(ended.unwrap_or_default());
                replica.markers += 1;
            } else if !header.is_transactional() {
                replica.committed.extend(Stored::all_in(&batch));
            } else if !header.is_control() {
                open.entry(header.producer_id()).or_default().extend(Stored::all_in(&batch));
            }
        }
        open.retain(|_, records| !records.is_empty());
        promise!(open.is_empty(), "{name} has transactions without markers: {open:?}");
        replica
    }
}

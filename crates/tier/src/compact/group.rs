//! Neighbouring objects that have been sifted, and become one.

use std::ops::Range;

use bytes::Bytes;
use kasen_log::{Aborted, Excerpt, LogConfig};
use kasen_wire::records::batches;
use kasen_wire::{Offset, Timestamp};

use crate::format::{MAX_OBJECT_BYTES, Object, Piece};

/// Bounds the pages that one step rewrites. A later round merges the results.
const MAX_OBJECTS: usize = 1024;
/// As in any Kafka segment.
const MAX_OFFSET_SPAN: i64 = i32::MAX as i64;

#[derive(Clone)]
pub struct Group {
    /// Of the objects as they were.
    offsets: Range<Offset>,
    /// What is left of each.
    parts: Vec<Bytes>,
    /// A header that only marks the end, or nothing.
    tail: Bytes,
    size: usize,
    /// Of the last object. The others are wholly clean, and have none.
    aborted: Vec<Aborted>,
    first_time: Timestamp,
    newest_time: Timestamp,
    is_changed: bool,
}

impl Group {
    pub fn of(object: &Object, left: Excerpt, needed_bytes: usize, is_changed: bool) -> Group {
        Group {
            offsets: object.offsets.clone(),
            parts: vec![left.batches.slice(..needed_bytes)],
            tail: left.batches.slice(needed_bytes..),
            size: needed_bytes,
            aborted: left.aborted,
            first_time: object.first_time,
            newest_time: object.newest_time,
            is_changed,
        }
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.offsets.clone()
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    pub fn has_room_for(&self, next: &Group, config: &LogConfig) -> bool {
        // Retention goes by an object's newest record, so merging must not keep renewing an old object.
        let expires = config.delete && config.retention_time.is_some();
        let size = self.size + next.size + next.tail.len();
        size as u64 <= config.segment_bytes.min(MAX_OBJECT_BYTES as u64)
            && self.parts.len() < MAX_OBJECTS
            && self.aborted.is_empty()
            && next.offsets.end - self.offsets.start <= MAX_OFFSET_SPAN
            && !(expires && next.newest_time.since(self.first_time) > config.segment_time)
    }

    pub fn join(&mut self, mut next: Group) {
        self.parts.append(&mut next.parts);
        (self.offsets.end, self.tail, self.aborted) = (next.offsets.end, next.tail, next.aborted);
        self.size += next.size;
        self.newest_time = self.newest_time.max(next.newest_time);
        self.is_changed = true;
    }

    /// More than one only if batches have grown, as they can when they are compressed again.
    pub fn into_pieces(mut self) -> Vec<Piece> {
        self.parts.push(self.tail);
        let (mut rest, mut pieces) = (Bytes::from(self.parts.concat()), Vec::new());
        while !rest.is_empty() {
            let mut size = 0;
            for batch in batches(&rest).map(|batch| batch.expect("the sieve has parsed it")) {
                if size > 0 && size + batch.size() > MAX_OBJECT_BYTES {
                    break;
                }
                size += batch.size();
            }
            let (aborted, arrived) = (self.aborted.clone(), self.newest_time);
            pieces.push(Piece { batches: rest.split_to(size), aborted, arrived });
        }
        pieces
    }
}

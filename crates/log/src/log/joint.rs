//! Appending several producers' batches in one write, which costs the kernel little more than one of them.
//!
//! This is only a shortcut. It stops at the first batch that is not simply the next one, and leaves that and all
//! after it to `append`, which knows every other case.

use std::borrow::Cow;

use bytes::Bytes;
use kasen_wire::records::BatchHeader;
use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use super::admit::admit_quickly;
use super::state::State;
use super::writer::{Obstacle, Writer};
use super::{Appended, Log};

/// A batch that has passed every check which does not depend on what the log holds.
pub struct Vetted {
    header: BatchHeader,
    body: Bytes,
}

impl Vetted {
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }
}

impl Log {
    /// `None` if the batch is at fault, or takes more than this thread can spare.
    pub fn vet(&self, batch: &Bytes, now: Timestamp) -> Option<Vetted> {
        if self.volume.is_slow(now) {
            return None;
        }
        match admit_quickly(batch, &self.config.load(), now)?.ok()? {
            (header, Cow::Borrowed(body)) => Some(Vetted { header, body: batch.slice_ref(body) }),
            (header, Cow::Owned(body)) => Some(Vetted { header, body: body.into() }),
        }
    }

    /// Stores the first few of `batches`, or none, and never waits for the disk.
    pub fn append_jointly(&self, batches: &[&Vetted], epoch: LeaderEpoch) -> Vec<Appended> {
        let now = self.volume.now();
        let outcome = self.write_at_once(now, |writer| self.try_append_jointly(writer, batches, epoch, now));
        outcome.and_then(Result::ok).unwrap_or_default()
    }

    fn try_append_jointly(
        &self,
        writer: &mut Writer,
        batches: &[&Vetted],
        epoch: LeaderEpoch,
        now: Timestamp,
    ) -> Result<Vec<Appended>, Obstacle> {
        let mut headers = Vec::with_capacity(batches.len());
        let place = {
            let state = self.state.lock();
            state.check_open()?;
            let mut active = state.active().summary;
            for &&Vetted { mut header, .. } in batches {
                header.set_leader_epoch(epoch);
                header.set_base_offset(active.end);
                if !state.is_next(&header, &headers) || self.must_roll(&active, &header, now) {
                    break;
                }
                active.add(&header, now);
                headers.push(header);
            }
            let Some(first) = headers.first() else { return Ok(Vec::new()) };
            self.place_for(first, writer, &state, now)?
        };
        let mut parts: Vec<&[u8]> = Vec::with_capacity(2 * headers.len());
        for (header, batch) in headers.iter().zip(batches) {
            parts.extend([&header.as_bytes()[..], &batch.body]);
        }
        let config = self.config.load();
        let written = self.write(writer, place, &parts, headers.iter().map(|header| (*header, None)), now);
        // It may have left whole batches, which recovery would take though their producers were refused.
        let state = written.inspect_err(|_| self.trim_soon())?;
        Ok(headers.iter().map(|header| Appended::new(header, &state, &config)).collect())
    }
}

impl State {
    /// Whether `batch` is new and in order, if it is stored after `before`.
    fn is_next(&self, batch: &BatchHeader, before: &[BatchHeader]) -> bool {
        let id = batch.producer_id();
        match (id.0 >= 0).then(|| before.iter().rfind(|earlier| earlier.producer_id() == id)).flatten() {
            Some(last) => {
                last.producer_epoch() == batch.producer_epoch()
                    && last.is_transactional() == batch.is_transactional()
                    && last.base_sequence() >= 0
                    && last.last_sequence().checked_add(1) == Some(batch.base_sequence())
            }
            None => {
                self.check_transaction_of(batch, None).is_ok()
                    && matches!(self.producers.check(batch, self.end() == Offset(0)), Ok(None))
            }
        }
    }
}

//! Appending what a producer sent.

use std::borrow::Cow;

use bytes::Bytes;
use kasen_wire::records::{BatchHeader, TimestampType};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use super::admit::{Admitted, admit, admit_quickly};
use super::state::State;
use super::writer::{Obstacle, Writer};
use super::{Log, Ticket};
use crate::{AppendError, LogConfig};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// The batch was stored before, at these offsets.
    pub duplicate: bool,
    /// `flush.messages` asks for `sync(last_offset)` before the producer is answered.
    pub must_sync: bool,
}

impl Appended {
    pub(super) fn new(stored: &BatchHeader, state: &State, config: &LogConfig) -> Appended {
        let has_append_time = stored.timestamp_type() == TimestampType::LogAppendTime;
        Appended {
            base_offset: stored.base_offset(),
            last_offset: stored.last_offset(),
            log_append_time: has_append_time.then(|| stored.max_timestamp()),
            duplicate: false,
            must_sync: state.must_sync(config, stored.next_offset()),
        }
    }
}

impl Log {
    /// Checks the records that a producer sent for this partition, and stores them at the log's end.
    pub async fn append(&self, batch: &Bytes, epoch: LeaderEpoch) -> Result<Appended, AppendError> {
        self.append_transactional(batch, epoch, None).await
    }

    /// Like `append`. With a good ticket, the batch may begin a transaction.
    pub async fn append_transactional(
        &self,
        batch: &Bytes,
        epoch: LeaderEpoch,
        ticket: Option<Ticket>,
    ) -> Result<Appended, AppendError> {
        // A request may hold thousands of batches, and other connections share this thread.
        tokio::task::coop::consume_budget().await;
        let now = self.volume.now();
        let quick = admit_quickly(batch, &self.config.load(), now);
        let (mut header, body) = match quick {
            Some(admitted) => admitted?,
            None => self.admit_on_codec_pool(batch, now).await?,
        };
        header.set_leader_epoch(epoch);
        if let Some(outcome) =
            self.write_at_once(now, |writer| self.try_append(writer, header, &body, ticket, now))
        {
            return outcome;
        }
        let body = match body {
            Cow::Borrowed(body) => batch.slice_ref(body),
            Cow::Owned(body) => Bytes::from(body),
        };
        self.on_pool(move |log| {
            let outcome =
                log.write_patiently(|writer, now| log.try_append(writer, header, &body, ticket, now));
            if matches!(outcome, Err(AppendError::Log(_))) {
                log.state.lock().producers.note_refusal(&header, now);
            }
            outcome
        })
        .await
    }

    async fn admit_on_codec_pool(
        &self,
        batch: &Bytes,
        now: Timestamp,
    ) -> Result<Admitted<'static>, AppendError> {
        let (batch, config) = (batch.clone(), self.config());
        let job =
            move || admit(&batch, &config, now).map(|(header, body)| (header, Cow::Owned(body.into_owned())));
        self.volume.codec_pool.run(job).await
    }

    fn try_append(
        &self,
        writer: &mut Writer,
        mut header: BatchHeader,
        body: &[u8],
        ticket: Option<Ticket>,
        now: Timestamp,
    ) -> Result<Appended, Obstacle> {
        let config = self.config.load();
        let place = {
            let state = self.state.lock();
            state.check_open()?;
            state.check_transaction_of(&header, ticket)?;
            // Nothing can have expired from a log that was never written, so an earlier batch went astray.
            let starts_at_zero = state.end() == Offset(0) || ticket.is_some_and(Ticket::is_enrolled);
            if let Some(original) = state.producers.check(&header, starts_at_zero)? {
                return Ok(Appended {
                    base_offset: original.base_offset,
                    last_offset: original.last_offset,
                    log_append_time: config.log_append_time.then_some(original.timestamp),
                    duplicate: true,
                    must_sync: state.must_sync(&config, original.last_offset + 1),
                });
            }
            header.set_base_offset(state.end());
            self.place_for(&header, writer, &state, now)?
        };
        let state = self.write(writer, place, &[header.as_bytes(), body], [(header, None)], now)?;
        Ok(Appended::new(&header, &state, &config))
    }
}

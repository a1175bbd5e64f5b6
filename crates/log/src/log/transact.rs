//! What a leader lets into transactions: data only while one is open or on a ticket, and each marker once.

use kasen_wire::records::{Batch, BatchHeader, Marker, Producer};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::state::State;
use super::writer::{Obstacle, Writer};
use super::{Appended, Log};
use crate::AppendError;
use crate::producers::{Decision, Moment};
use crate::transactions::{MAX_OPEN, OpenTransaction};

#[derive(Clone, Copy, Debug)]
pub enum Gate {
    /// This epoch of the producer has a transaction open here.
    Open,
    /// The coordinator must be asked first.
    Ask(Ticket),
}

impl Gate {
    pub fn ticket(self) -> Option<Ticket> {
        match self {
            Gate::Open => None,
            Gate::Ask(ticket) => Some(ticket),
        }
    }
}

/// Taken before the coordinator is asked. It is void once a marker may have ended the transaction that the
/// answer is about, or the leader epoch has changed.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    producer: Producer,
    issued: Moment,
    is_enrolled: bool,
}

impl Ticket {
    /// For version 2 of the protocol, in which each transaction's sequence starts at 0.
    pub fn enrolled(self) -> Ticket {
        Ticket { is_enrolled: true, ..self }
    }

    pub(super) fn is_enrolled(self) -> bool {
        self.is_enrolled
    }
}

/// Who asks for a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// A coordinator, whose serials rise within its epoch. With `bumps_epoch`, the marker's producer epoch
    /// is above that of the data that it ends.
    Decided { serial: u64, bumps_epoch: bool },
    /// A WriteTxnMarkers request.
    Operator,
    /// The leader itself, for a transaction that no coordinator is going to end.
    Repair { first_offset: Offset },
}

enum Verdict {
    Write(Marker),
    /// The marker at this offset has done the job, or none is needed.
    Done(Offset),
}

impl State {
    fn gate(&self, producer: Producer, epoch: LeaderEpoch) -> Result<Gate, AppendError> {
        self.producers.check_epoch(producer)?;
        Ok(match self.transactions.of(producer.id) {
            Some(open) if open.producer == producer => Gate::Open,
            _ => Gate::Ask(Ticket { producer, issued: (epoch, self.end()), is_enrolled: false }),
        })
    }

    fn check_transactional(
        &self,
        producer: Producer,
        epoch: LeaderEpoch,
        ticket: Option<Ticket>,
    ) -> Result<(), AppendError> {
        if matches!(self.gate(producer, epoch)?, Gate::Open) {
            return Ok(());
        }
        let ticket = ticket.filter(|ticket| ticket.producer == producer).ok_or(AppendError::NoTransaction)?;
        if ticket.issued.0 != epoch {
            Err(AppendError::LeaderChanged)
        } else if self.producers.has_marker_since(producer.id, ticket.issued) {
            Err(AppendError::NoTransaction)
        } else if let Some(earlier) = self.transactions.of(producer.id) {
            // It would share the fate of the new one.
            Err(AppendError::EarlierTransaction { producer: producer.id, first_offset: earlier.first_offset })
        } else if self.transactions.open().len() >= MAX_OPEN {
            Err(AppendError::TooManyTransactions { limit: MAX_OPEN })
        } else {
            Ok(())
        }
    }

    pub(super) fn check_transaction_of(
        &self,
        batch: &BatchHeader,
        ticket: Option<Ticket>,
    ) -> Result<(), AppendError> {
        if batch.is_transactional() {
            self.check_transactional(batch.producer(), batch.leader_epoch(), ticket)
        } else if self.transactions.of(batch.producer_id()).is_some() {
            self.producers.check_epoch(batch.producer())?;
            Err(AppendError::OutsideTransaction(batch.producer_id()))
        } else {
            Ok(())
        }
    }

    fn judge(&self, marker: Marker, order: Order, epoch: LeaderEpoch) -> Result<Verdict, AppendError> {
        let (id, open) = (marker.producer.id, self.transactions.of(marker.producer.id));
        let current = self.producers.coordinator_epoch(id);
        match order {
            Order::Repair { first_offset } => {
                let Some(open) = open.filter(|open| open.first_offset == first_offset) else {
                    return Ok(Verdict::Done(Offset::NONE));
                };
                // Followers know a marker only by its bytes, so these must say that nothing has moved.
                let producer =
                    Producer { id, epoch: self.producers.epoch(id).unwrap_or(open.producer.epoch.max(0)) };
                return Ok(Verdict::Write(Marker { producer, coordinator_epoch: current, ..marker }));
            }
            _ if marker.coordinator_epoch < current => {
                return Err(AppendError::StaleCoordinator { epoch: marker.coordinator_epoch, current });
            }
            Order::Operator => {
                self.producers.check_epoch(marker.producer)?;
                // A higher epoch would fence the real coordinator, and with it every later commit.
                let coordinator_epoch = marker.coordinator_epoch.min(current.max(0));
                return Ok(Verdict::Write(Marker { coordinator_epoch, ..marker }));
            }
            Order::Decided { serial, bumps_epoch } => {
                if let Some(last) = self.producers.last_decision(id)
                    && (last.written.0, last.coordinator_epoch) == (epoch, marker.coordinator_epoch)
                    && serial <= last.serial
                {
                    return Ok(Verdict::Done(last.written.1));
                }
                let written_under = marker.producer.epoch.saturating_sub(bumps_epoch.into());
                match open {
                    Some(open) if bumps_epoch && open.producer.epoch == marker.producer.epoch => {
                        return Err(AppendError::LateMarker { producer: id, epoch: marker.producer.epoch });
                    }
                    // Its own marker was lost. It must be repaired first, or it would share this one's outcome.
                    Some(open) if open.producer.epoch < written_under => {
                        return Err(AppendError::EarlierTransaction {
                            producer: id,
                            first_offset: open.first_offset,
                        });
                    }
                    _ => {}
                }
            }
        }
        self.producers.check_epoch(marker.producer)?;
        Ok(Verdict::Write(marker))
    }
}

impl Log {
    /// Those that have no marker yet, by producer.
    pub fn open_transactions(&self) -> Vec<OpenTransaction> {
        self.state.lock().transactions.open().copied().collect()
    }

    /// Below it, every transaction has a marker below `high_watermark`.
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        self.state.lock().last_stable(high_watermark)
    }

    pub fn transaction_gate(&self, producer: Producer, epoch: LeaderEpoch) -> Result<Gate, AppendError> {
        self.state.lock().gate(producer, epoch)
    }

    /// What `append_transactional` would say about the transaction.
    pub fn check_transactional(
        &self,
        producer: Producer,
        epoch: LeaderEpoch,
        ticket: Option<Ticket>,
    ) -> Result<(), AppendError> {
        self.state.lock().check_transactional(producer, epoch, ticket)
    }

    /// Whether `append_marker` would write anything.
    pub fn check_marker(
        &self,
        marker: Marker,
        order: Order,
        epoch: LeaderEpoch,
    ) -> Result<bool, AppendError> {
        Ok(matches!(self.state.lock().judge(marker, order, epoch)?, Verdict::Write(_)))
    }

    /// Ends the producer's transaction. The marker is written even if none is open, because it also fences.
    pub async fn append_marker(
        &self,
        marker: Marker,
        order: Order,
        epoch: LeaderEpoch,
    ) -> Result<Appended, AppendError> {
        let now = self.volume.now();
        match self.write_at_once(now, |writer| self.try_mark(writer, marker, order, epoch, now)) {
            Some(outcome) => outcome,
            None => {
                self.on_pool(move |log| {
                    log.write_patiently(|writer, now| log.try_mark(writer, marker, order, epoch, now))
                })
                .await
            }
        }
    }

    fn try_mark(
        &self,
        writer: &mut Writer,
        marker: Marker,
        order: Order,
        epoch: LeaderEpoch,
        now: Timestamp,
    ) -> Result<Appended, Obstacle> {
        let appended = |state: &State, offset: Offset, duplicate| Appended {
            base_offset: offset,
            last_offset: offset,
            log_append_time: None,
            duplicate,
            must_sync: state.must_sync(&self.config.load(), offset + 1),
        };
        let state = self.state.lock();
        state.check_open()?;
        let marker = match state.judge(marker, order, epoch)? {
            Verdict::Write(marker) => marker,
            Verdict::Done(offset) => return Ok(appended(&state, offset, true)),
        };
        let (bytes, offset) = (marker.to_batch(now), state.end());
        let batch = Batch::parse(&bytes)?;
        let mut header = batch.header();
        header.set_base_offset(offset);
        header.set_leader_epoch(epoch);
        let place = self.place_for(&header, writer, &state, now)?;
        drop(state);

        let parts = [header.as_bytes(), batch.body()];
        let mut state = self.write(writer, place, &parts, [(header, Some(marker))], now)?;
        let (id, written) = (marker.producer.id, (epoch, offset));
        if let Order::Decided { serial, .. } = order {
            let coordinator_epoch = marker.coordinator_epoch;
            state.producers.note_decision(id, Decision { written, coordinator_epoch, serial });
        }
        // One that bumps the epoch fences the tickets of the transaction that it ends, and spares the next.
        if !matches!(order, Order::Decided { bumps_epoch: true, .. }) {
            state.producers.void_tickets(id, written);
        }
        Ok(appended(&state, offset, false))
    }
}

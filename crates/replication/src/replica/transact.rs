//! The leader's part in transactions: the gate that data passes, and markers. The log has the rules.

use std::sync::Arc;

use kasen_log::{Gate, Order, Ticket};
use kasen_wire::records::{Marker, Producer};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use super::append::epoch_ended;
use super::{Refusal, Replica, Written};
use crate::{Acks, Writer};

impl Replica {
    /// Whether the coordinator must be asked before `producer` writes here.
    pub fn transaction_gate(&self, producer: Producer) -> Result<Gate, ApiError> {
        self.state.lock().standing.leader(LeaderEpoch::NONE).map_err(epoch_ended)?.terms.writer.admit()?;
        Ok(self.log.transaction_gate(producer, self.leading_epoch()?)?)
    }

    /// What `append_transactional` would say about the transaction.
    pub fn check_transactional(&self, producer: Producer, ticket: Option<Ticket>) -> Result<(), ApiError> {
        Ok(self.log.check_transactional(producer, self.leading_epoch()?, ticket)?)
    }

    /// Whether `append_marker` would write anything.
    pub fn check_marker(&self, marker: Marker, order: Order) -> Result<bool, ApiError> {
        Ok(self.log.check_marker(marker, order, self.leading_epoch()?)?)
    }

    /// Appends with `acks=all`, while this node leads in `epoch`. A repeat writes nothing, and waits like its
    /// original. Cancel-safe.
    pub async fn append_marker(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        marker: Marker,
        order: Order,
    ) -> Result<Written, Refusal> {
        let writer = self.state.lock().standing.leader(epoch).map_err(epoch_ended)?.terms.writer.clone();
        let is_open =
            || self.log.open_transactions().iter().any(|open| open.producer.id == marker.producer.id);
        let admitted =
            if matches!(writer, Writer::Takeover(_)) && is_open() { Ok(()) } else { writer.admit() };
        match order {
            // The transaction has no records here.
            Order::Decided { .. } if admitted.is_err() => {
                let none = Offset::NONE;
                return Ok(Written {
                    base_offset: none,
                    last_offset: none,
                    log_append_time: None,
                    commit: None,
                });
            }
            Order::Operator => admitted?,
            Order::Decided { .. } | Order::Repair { .. } => {}
        }
        let replica = self.clone();
        // A write that has begun must hold back the next role, and be committed, even if nobody waits for it.
        let task = tokio::spawn(async move {
            let append = replica.begin_append(epoch, Acks::All, None)?;
            let appended = replica.log.append_marker(marker, order, append.epoch).await?;
            replica.finish_append(append, appended)
        });
        task.await.unwrap_or_else(|_| Err(ApiError::from(ErrorCode::NOT_LEADER_OR_FOLLOWER).into()))
    }

    fn leading_epoch(&self) -> Result<LeaderEpoch, ApiError> {
        self.check_leader(LeaderEpoch::NONE).map(|(epoch, _)| epoch).map_err(epoch_ended)
    }
}

//! Telling senders what became of their records.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::Shared;
use kasen_wire::{Offset, Timestamp};
use tokio::sync::oneshot;

use crate::{Error, Result};

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The partition of the record's topic.
    pub partition: i32,
    /// `None` if the broker did not say, as with [`Acks::None`](crate::Acks::None).
    pub offset: Option<Offset>,
    /// The record's own, or the broker's time if the topic says so.
    pub timestamp: Timestamp,
}

/// What a broker says of a batch that it has stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stored {
    pub base_offset: Option<Offset>,
    pub append_time: Option<Timestamp>,
}

/// One per batch, shared by its records.
pub(super) type Outcome = Shared<oneshot::Receiver<Result<Stored>>>;

/// Resolves once a record is stored or has failed. Dropping it does not stop the record.
#[derive(Debug)]
pub struct Delivery {
    pub(super) outcome: Outcome,
    pub(super) partition: i32,
    pub(super) index_in_batch: i32,
    pub(super) timestamp: Timestamp,
}

impl Future for Delivery {
    type Output = Result<Receipt>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Receipt>> {
        let stored = ready!(self.outcome.poll_unpin(cx)).map_err(|_| Error::Closed)??;
        Poll::Ready(Ok(Receipt {
            partition: self.partition,
            offset: stored.base_offset.map(|base| Offset(base.0.saturating_add(self.index_in_batch.into()))),
            timestamp: stored.append_time.unwrap_or(self.timestamp),
        }))
    }
}

//! Producers that wait for the high watermark to pass their batches.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use kasen_wire::{ApiError, ErrorCode, Offset};
use tokio::sync::oneshot;

pub(crate) type Reply = oneshot::Sender<Result<(), ApiError>>;

/// Resolves when a batch may be acknowledged. It has no timeout, and the commit goes on if it is dropped.
pub struct Commit {
    outcome: oneshot::Receiver<Result<(), ApiError>>,
    /// Otherwise it waits for this node's disk alone.
    pub awaits_followers: bool,
}

impl Commit {
    pub(crate) fn new(awaits_followers: bool) -> (Reply, Commit) {
        let (reply, outcome) = oneshot::channel();
        (reply, Commit { outcome, awaits_followers })
    }
}

impl Future for Commit {
    type Output = Result<(), ApiError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The reply is dropped when the leader epoch ends.
        let ended = || Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        Pin::new(&mut self.outcome).poll(cx).map(|outcome| outcome.unwrap_or_else(|_| ended()))
    }
}

/// By the last offset of their batches.
#[derive(Default)]
pub(crate) struct Waiters(VecDeque<(Offset, Reply)>);

impl Waiters {
    pub fn add(&mut self, last_offset: Offset, reply: Reply) {
        // Without this, the retries that time out on a stuck partition would pile up.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(_, reply)| !reply.is_closed());
        }
        self.0.insert(self.0.partition_point(|(offset, _)| *offset <= last_offset), (last_offset, reply));
    }

    pub fn release_below(&mut self, high_watermark: Offset) {
        while let Some((_, reply)) = self.0.pop_front_if(|(offset, _)| *offset < high_watermark) {
            let _ = reply.send(Ok(()));
        }
    }

    pub fn fail(&mut self, error: impl Fn() -> ApiError) {
        self.0.drain(..).for_each(|(_, reply)| drop(reply.send(Err(error()))));
    }
}

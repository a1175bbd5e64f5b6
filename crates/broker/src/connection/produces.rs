//! A connection's produce requests, from their arrival to their answers.
//!
//! Those that have arrived together are staged, and then appended together.

use std::sync::Arc;

use futures_util::StreamExt;
use kasen_wire::ApiKey;
use kasen_wire::messages::ProduceRequest;

use super::{Client, Hangup};
use crate::api::produce::{self, Appends, Pending};
use crate::joint::{LONE_BYTES, Offer};
use crate::outbox::ReplyTo;
use crate::view::View;

/// All are of one version, and of one view, so that they mean the same replica by a partition.
#[derive(Default)]
pub struct Staged {
    view: Option<Arc<View>>,
    requests: Vec<(ReplyTo, Pending)>,
    offers: Vec<Offer>,
    bytes: usize,
}

impl Staged {
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }
}

impl Client {
    pub(super) async fn produce(
        &mut self,
        reply_to: ReplyTo,
        request: ProduceRequest,
        bytes: usize,
    ) -> Result<(), Hangup> {
        let view = self.staged.view.get_or_insert_with(|| self.caller.broker.view()).clone();
        let (mut verdicts, question) = produce::screen(&self.caller, &view, &request);
        if let Some(question) = question {
            Box::pin(self.append_staged()).await?;
            let broker = self.caller.broker.clone();
            verdicts = Box::pin(self.answer_produces_until(question.ask(&broker, verdicts))).await?;
        }
        let is_plain = verdicts.are_empty() && self.retries.are_over();
        let (mut pending, staged) = (Pending::new(request, verdicts), &mut self.staged);
        let is_offered =
            is_plain && produce::offer(&self.caller, &view, &mut pending, &mut staged.offers).await;
        staged.view = Some(view);
        staged.requests.push((reply_to, pending));
        staged.bytes += bytes;
        // A later offer would overtake a batch that was not offered. Quotas are charged request by request.
        if !is_offered || staged.bytes >= LONE_BYTES || self.throttle.limits_produces() {
            self.append_staged().await?;
        }
        Ok(())
    }

    /// It goes on after a reason to hang up, since the later requests may be stored already.
    pub(super) async fn append_staged(&mut self) -> Result<(), Hangup> {
        let Some(view) = self.staged.view.take() else { return Ok(()) };
        let mut requests = std::mem::take(&mut self.staged.requests);
        self.staged.bytes = 0;
        let joint = &self.caller.broker.joint_appends;
        let mut taken = joint.append(&mut self.staged.offers, !self.throttle.limits_time()).await.into_iter();
        let mut outcome = Ok(());
        for (reply_to, pending) in requests.drain(..) {
            let appends = produce::handle(&self.caller, &view, pending, &mut taken, &mut self.retries).await;
            if appends.is_committed() && self.waiting.is_empty() {
                outcome = outcome.and(self.answer_produce((reply_to, appends)));
            } else {
                self.waiting.push_back(Box::pin(async move { (reply_to, appends.committed().await) }));
            }
        }
        self.staged.requests = requests;
        if self.retries.is_full() { Err(Hangup::TooManyRetries) } else { outcome }
    }

    /// Reads no further request meanwhile, so that none overtakes the one that waits.
    async fn answer_produces_until<T>(&mut self, awaited: impl Future<Output = T>) -> Result<T, Hangup> {
        let mut awaited = std::pin::pin!(awaited);
        loop {
            self.send().await?;
            tokio::select! {
                biased;
                outcome = &mut awaited => return Ok(outcome),
                Some(produce) = self.waiting.next() => self.answer_produce(produce)?,
            }
        }
    }

    pub(super) fn answer_produce(
        &mut self,
        (reply_to, mut appends): (ReplyTo, Appends),
    ) -> Result<(), Hangup> {
        self.note_latency(ApiKey::Produce, appends.began);
        if appends.wants_response {
            appends.hint_at_leaders(&self.caller);
            self.outbox.put::<ProduceRequest>(reply_to, &appends.response);
            if self.throttle.is_muted() {
                self.outbox.raise_throttle_time(self.throttle.throttle_time_ms());
            }
        } else if let Some(code) = appends.first_error() {
            // Closing is the only way to make such a producer look for the leader again.
            return Err(Hangup::UnansweredFailure(code));
        }
        Ok(())
    }
}

//! The one request with which a member joins, stays, learns its partitions and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::{ApiError, ErrorCode};

use super::{AWAY_EPOCH, Consumer, JOINING_EPOCH};
use crate::{
    ConsumerRecord, Holding, Identity, MemberMetadata, Partitions, Progress, Step, Subscription, Viewer,
};

/// `None` stands for what has not changed since the member's last heartbeat.
#[derive(Clone, Debug)]
pub struct Heartbeat<'a> {
    pub from: Identity<'a>,
    pub epoch: i32,
    pub client_id: &'a str,
    pub client_host: &'a str,
    /// Unlike the fields below, `None` means that the sender may describe every topic.
    pub viewer: Option<Viewer>,
    pub rack_id: Option<String>,
    pub rebalance_timeout: Option<Duration>,
    pub topics: Option<BTreeSet<String>>,
    /// It must be a valid [`crate::Pattern`]. An empty one ends the subscription by pattern.
    pub pattern: Option<String>,
    pub assignor: Option<String>,
    pub owned: Option<Partitions>,
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub epoch: i32,
    pub heartbeat_interval: Duration,
    /// `None` if the member knows it.
    pub assignment: Option<Partitions>,
}

impl Heartbeat<'_> {
    /// A client says everything again when it may have missed an answer.
    fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some()
            && (self.topics.is_some() || self.pattern.is_some())
            && self.owned.is_some()
    }

    fn update(&self, old: &MemberMetadata) -> MemberMetadata {
        let pattern = self.pattern.as_ref().unwrap_or(&old.subscription.pattern);
        MemberMetadata {
            instance_id: self.from.instance_id.or(old.instance_id.as_deref()).map(str::to_owned),
            rack_id: self.rack_id.as_ref().or(old.rack_id.as_ref()).cloned(),
            client_id: self.client_id.to_owned(),
            client_host: self.client_host.to_owned(),
            subscription: Subscription {
                topics: self.topics.as_ref().unwrap_or(&old.subscription.topics).clone(),
                pattern: pattern.clone(),
                viewer: self.viewer.clone().filter(|_| !pattern.is_empty()),
            },
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            assignor: self.assignor.as_ref().or(old.assignor.as_ref()).cloned(),
            classic: None,
        }
    }
}

impl Consumer {
    /// A refusal stores nothing.
    pub fn heartbeat(&mut self, beat: &Heartbeat, step: &mut Step) -> Result<Standing, ApiError> {
        if beat.epoch < JOINING_EPOCH {
            return self.depart(beat, step);
        }
        let config = self.config(step);
        let (id, predecessor) = if beat.epoch == JOINING_EPOCH {
            (beat.from.member_id.into(), self.predecessor(beat.from)?)
        } else {
            let id = self.identify(beat.from)?;
            self.check_epoch(&id, beat)?;
            self.member_mut(&id).renew_session(&config, step.now);
            (id, None)
        };
        let old = self.members.get(predecessor.as_ref().unwrap_or(&id)).map(|member| &member.metadata);
        let metadata = beat.update(old.unwrap_or(&MemberMetadata::default()));
        let has_changed = predecessor.is_some() || old != Some(&metadata);
        let Holding { epoch, assigned, .. } = self.holding(&id);
        let has_missed_news = beat.epoch != *epoch && !beat.owned.iter().flatten().eq(assigned.keys());
        let mut is_news = beat.is_full() || has_missed_news;

        if has_changed || !self.is_reconciled(&id) {
            step.check_writable()?;
        }
        if has_changed {
            self.check_room(&id, &metadata, predecessor.as_ref(), &config, step)?;
            self.seat(&id, metadata, predecessor, step);
        }
        if step.config.accepts_writes {
            self.assign(&config, step);
        }
        if has_changed || !self.is_reconciled(&id) {
            let before = self.holding(&id).assigned.clone();
            self.reconcile(&id, beat.owned.as_ref(), step);
            is_news |= !before.keys().eq(self.holding(&id).assigned.keys());
        }

        let is_revoking = self.holding(&id).progress == Progress::Revoking;
        let member = self.member_mut(&id);
        member.renew_session(&config, step.now);
        if is_revoking {
            member.await_answer(step.now);
        } else {
            member.answer_by = None;
        }
        let holding = self.holding(&id);
        let assignment = is_news.then(|| holding.assigned.keys().copied().collect());
        Ok(Standing { epoch: holding.epoch, heartbeat_interval: config.heartbeat_interval, assignment })
    }

    /// The static member whose place a joiner takes.
    fn predecessor(&self, from: Identity) -> Result<Option<Arc<str>>, ApiError> {
        let Some(holder) = self.holder(from.instance_id) else { return Ok(None) };
        // A classic member never says that it is leaving for a while.
        if self.holding(holder).epoch == AWAY_EPOCH || self.members[holder].metadata.classic.is_some() {
            return Ok(Some(holder.clone()));
        }
        if **holder == *from.member_id {
            return Ok(None);
        }
        let message = "another member has this group.instance.id; stop it, or wait for its session to end";
        Err(ApiError::new(ErrorCode::UNRELEASED_INSTANCE_ID, message))
    }

    /// The previous epoch will do if the member owns nothing that it should not: our answer may have been lost.
    fn check_epoch(&self, id: &str, beat: &Heartbeat) -> Result<(), ApiError> {
        let Holding { epoch, previous_epoch, assigned, .. } = self.holding(id);
        let is_within = |owned: &Partitions| owned.iter().all(|partition| assigned.contains_key(partition));
        let has_missed_one = beat.epoch < *epoch && beat.epoch == *previous_epoch;
        if beat.epoch == *epoch || (has_missed_one && beat.owned.as_ref().is_some_and(is_within)) {
            return Ok(());
        }
        let message = format!(
            "the member is in epoch {epoch}, not {}; give up all partitions and join again",
            beat.epoch
        );
        Err(ApiError::new(ErrorCode::FENCED_MEMBER_EPOCH, message))
    }

    fn depart(&mut self, beat: &Heartbeat, step: &mut Step) -> Result<Standing, ApiError> {
        let id = self.identify(beat.from)?;
        step.check_writable()?;
        if beat.epoch == AWAY_EPOCH {
            let current = self.holding(&id);
            let away = Holding {
                epoch: AWAY_EPOCH,
                previous_epoch: current.previous_epoch,
                assigned: current.assigned.clone(),
                ..Holding::default()
            };
            self.write(ConsumerRecord::Holding(id.clone(), Some(away)), step);
            self.member_mut(&id).answer_by = None;
        } else {
            self.remove(&id, "it left", step);
        }
        Ok(Standing { epoch: beat.epoch, heartbeat_interval: Duration::ZERO, assignment: None })
    }
}

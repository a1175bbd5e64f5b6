//! What becomes of a replica whose log is corrupt, has lost files, or keeps failing.

use kasen_metadata::Holding;
use kasen_wire::{NodeId, Offset};

use super::local::{Assignment, Local, Past, State};
use super::{Outcome, Reconciler, key_of};

pub enum Remedy {
    /// Let a replica that has every committed record take over.
    Yield,
    /// That has happened, so this one can be rebuilt.
    Replace,
    /// Step down, drop the records from this offset on, and stand for election with the rest.
    Cut(Option<Offset>),
}

impl Reconciler {
    pub(super) fn is_damaged(&self, local: &Local) -> bool {
        let directory = local.home.and_then(|home| self.lanes[home].directory.as_ref());
        directory.zip(local.open()).is_some_and(|(directory, open)| {
            directory.is_damaged(open.replica.log(), self.view.settings.log.dir_failure_timeout)
        })
    }

    /// `None` if it has to go on serving what it can.
    pub(super) fn remedy(&self, local: &Local, assignment: Assignment<'_>) -> Option<Remedy> {
        let Assignment { node, partition, .. } = assignment;
        let can_take_over = |other: NodeId| {
            other != node && self.view.image.is_active(other) && !partition.offline.contains(&other)
        };
        if assignment.is_dispensable() {
            return Some(Remedy::Replace);
        } else if partition.isr.iter().chain(&partition.elr).copied().any(can_take_over) {
            return Some(Remedy::Yield);
        }

        // Followers cannot copy past the damage, so the ISR would stay below its minimum for ever. An eligible
        // replica that is away may have the records, and is waited for instead.
        let replica = &local.open()?.replica;
        let (log, high_watermark) = (replica.log(), replica.high_watermark());
        let awaited = || partition.candidates.iter().filter(|it| self.view.image.broker(it.node).is_some());
        let may_step_down = partition.leader == node
            && partition.replicas.len() > 1
            && partition.elr.is_empty()
            && awaited().all(|candidate| can_take_over(candidate.node));
        let is_committed_elsewhere = awaited().any(|it| {
            it.past == kasen_metadata::Past::Complete
                && matches!(it.holding, Holding::Log(held) if held.end >= high_watermark)
        });
        let blocking = log.damage().filter(|damage| match damage.start >= high_watermark {
            true => awaited().next().is_some(),
            false => damage.end > high_watermark && is_committed_elsewhere,
        });
        (may_step_down && (blocking.is_some() || log.has_lost_tail()))
            .then_some(Remedy::Cut(blocking.map(|damage| damage.start)))
    }

    /// Sets the log aside, after which the replica is rebuilt from its leader.
    pub(super) fn replace(&mut self, local: &mut Local) {
        let Some(directory) = local.home.and_then(|home| self.lanes[home].directory.clone()) else { return };
        let (replica, id) = (self.take_out_of_use(local), local.id.clone());
        local.past = Past::Records;
        local.state = State::Busy(self.start_job(key_of(&id), async move {
            if let Some(replica) = replica {
                replica.settled().await;
            }
            Outcome::Closed(directory.replace_log(&id).await)
        }));
    }

    /// Records that the disk has lost are cut by the recovery that follows.
    pub(super) fn cut(&mut self, local: &mut Local, from: Option<Offset>) {
        let Some(directory) = local.home.and_then(|home| self.lanes[home].directory.clone()) else { return };
        let (Some(replica), id) = (self.take_out_of_use(local), local.id.clone()) else { return };
        tracing::warn!(log = %id, "cutting off a damaged tail that keeps followers from catching up");
        local.is_in_doubt = true;
        local.state = State::Busy(self.start_job(key_of(&id), async move {
            replica.settled().await;
            let truncated = match from {
                Some(offset) => replica.log().truncate(offset).await.map(drop),
                None => Ok(()),
            };
            Outcome::Closed(directory.close_log(&id).await.and(truncated))
        }));
    }
}

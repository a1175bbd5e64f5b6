//! Moving from one generation to the next, and the timeouts that drive it.

use std::time::Duration;

use kasen_wire::ErrorCode;

use super::member::{Member, Parked};
use super::{Classic, Phase};
use crate::Step;

/// What a preparing group waits for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    /// A group that was empty lets members that start together share one rebalance: it waits until a
    /// whole delay brings no newcomer, or until `limit`.
    Newcomers { until: Duration, limit: Duration, seen_one: bool },
    /// Every member and every promised id, until the rebalance timeout.
    Everyone { until: Duration },
    /// Only absent static members are left. One of them must return, or their sessions end.
    Anyone,
}

impl Wait {
    pub fn note_arrival(&mut self) {
        if let Wait::Newcomers { seen_one, .. } = self {
            *seen_one = true;
        }
    }
}

impl Classic {
    /// Starts a rebalance, unless one is being prepared.
    pub(super) fn rebalance(&mut self, reason: &str, step: &mut Step) {
        let timeout = step.now.after(self.rebalance_timeout());
        self.phase = Phase::Preparing(match self.phase {
            Phase::Preparing(_) => return,
            Phase::Empty { .. } => Wait::Newcomers {
                until: step.now.after(step.config.initial_rebalance_delay),
                limit: timeout,
                seen_one: false,
            },
            Phase::Completing { .. } => {
                self.clear_assignments();
                Wait::Everyone { until: timeout }
            }
            Phase::Stable { .. } => Wait::Everyone { until: timeout },
        });
        tracing::info!(group = &*self.id, generation = self.generation, reason, "a group is rebalancing");
        for member in self.members.values_mut().filter(|member| !member.has_joined()) {
            member.refuse(ErrorCode::REBALANCE_IN_PROGRESS, step);
        }
    }

    /// When [`Classic::advance`] will next have work, if no request comes first.
    pub fn deadline(&self) -> Option<Duration> {
        let phase = match self.phase {
            Phase::Empty { .. } | Phase::Preparing(Wait::Anyone) => None,
            Phase::Preparing(Wait::Newcomers { until, .. } | Wait::Everyone { until }) => Some(until),
            Phase::Completing { sync_by } | Phase::Stable { sync_by } => {
                self.members.values().any(|member| member.owes_sync).then_some(sync_by)
            }
        };
        let sessions = self.members.values().filter_map(Member::deadline);
        sessions.chain(self.promised.values().copied()).chain(phase).min()
    }

    /// Acts on the timeouts that have passed, and completes a rebalance that has nothing to wait for.
    pub fn advance(&mut self, step: &mut Step) {
        let now = step.now.steady;
        self.promised.retain(|_, lapses_at| *lapses_at > now);
        self.evict("its session timed out", step, |member| member.deadline().is_some_and(|at| at <= now));
        if let Phase::Completing { sync_by } | Phase::Stable { sync_by } = self.phase
            && sync_by <= now
        {
            self.evict("it did not sync within the rebalance timeout", step, |member| member.owes_sync);
        }

        let Phase::Preparing(wait) = self.phase else { return };
        let is_over = match wait {
            Wait::Newcomers { until, .. } if now < until => false,
            Wait::Newcomers { until, limit, seen_one: true } if until < limit => {
                let until = limit.min(step.now.after(step.config.initial_rebalance_delay));
                self.phase = Phase::Preparing(Wait::Newcomers { until, limit, seen_one: false });
                until <= now
            }
            Wait::Newcomers { .. } => true,
            Wait::Everyone { until } => {
                until <= now || (self.promised.is_empty() && self.members.values().all(Member::has_joined))
            }
            Wait::Anyone => {
                if self.members.values().any(Member::has_joined) {
                    let until = step.now.after(self.rebalance_timeout());
                    self.phase = Phase::Preparing(Wait::Everyone { until });
                    return self.advance(step);
                }
                self.members.is_empty()
            }
        };
        if is_over {
            self.begin_generation(step);
        }
    }

    fn evict(&mut self, reason: &str, step: &mut Step, is_due: impl Fn(&Member) -> bool) {
        let due = self.members.iter().filter(|(_, member)| is_due(member));
        let due: Vec<_> = due.map(|(id, _)| id.clone()).collect();
        for id in &due {
            self.remove(id, reason, step);
        }
        if !due.is_empty() {
            self.rebalance("a member timed out", step);
        }
    }

    fn begin_generation(&mut self, step: &mut Step) {
        // A static member may be restarting, so only the end of its session removes it.
        let is_late = |member: &Member| !member.has_joined() && member.profile.instance_id.is_none();
        self.evict("it did not join within the rebalance timeout", step, is_late);

        let leader = self.leader.as_ref().and_then(|id| self.members.get_key_value(id));
        let leader = leader.into_iter().chain(&self.members).find(|(_, member)| member.has_joined());
        if leader.is_none() && !self.members.is_empty() {
            self.phase = Phase::Preparing(Wait::Anyone);
            return;
        }
        self.leader = leader.map(|(id, _)| id.clone());
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.vote();
        let (generation, members) = (self.generation, self.members.len());
        tracing::info!(group = &*self.id, generation, members, "a group has a new generation");

        if self.members.is_empty() {
            self.phase = Phase::Empty { since: step.now.wall };
            self.store(self.snapshot(step.now.wall), step);
            return;
        }
        self.phase = Phase::Completing { sync_by: step.now.after(self.rebalance_timeout()) };
        for (id, member) in &self.members {
            if let Some(Parked::Join(waiter)) = member.parked {
                step.joined.push((waiter, Ok(self.joined(id))));
            }
        }
        for member in self.members.values_mut() {
            member.parked = None;
            member.is_new = false;
            member.owes_sync = true;
            member.renew_session(step.now);
        }
    }

    /// Each member votes for its favourite among the protocols that all offer. The leader breaks ties.
    pub(super) fn vote(&self) -> Option<String> {
        let leader = self.members.get(self.leader.as_ref()?)?;
        let names = leader.protocols.iter().map(|protocol| protocol.name.as_str());
        let candidates: Vec<&str> = names.filter(|name| self.is_offered_by_all(name)).collect();
        let mut votes = vec![0_usize; candidates.len()];
        for member in self.members.values() {
            let place = |name: &str| candidates.iter().position(|candidate| *candidate == name);
            votes[member.protocols.iter().find_map(|protocol| place(&protocol.name))?] += 1;
        }
        let winner = candidates.into_iter().zip(votes).rev().max_by_key(|&(_, votes)| votes);
        winner.map(|(name, _)| name.to_owned())
    }

    fn rebalance_timeout(&self) -> Duration {
        self.members.values().map(|member| member.profile.rebalance_timeout).max().unwrap_or_default()
    }
}

//! Syncing: the leader hands in the assignments, and each member collects its own.

use bytes::Bytes;
use kasen_wire::ErrorCode;

use super::member::Parked;
use super::{Classic, Identity, Phase};
use crate::{Step, Waiter};

#[derive(Clone, Debug)]
pub struct SyncRequest<'a> {
    pub from: Identity<'a>,
    pub generation: i32,
    /// What the member believes was chosen, if its client says.
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader's count.
    pub assignments: Vec<(String, Bytes)>,
    pub waiter: Waiter,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

impl Classic {
    /// On success the reply goes to the waiter, in this step or a later one.
    pub fn sync(&mut self, sync: SyncRequest, step: &mut Step) -> Result<(), ErrorCode> {
        let phase = self.phase;
        let is_consistent = sync.protocol_type.is_none_or(|claimed| claimed == self.protocol_type)
            && sync.protocol.zip(self.protocol.as_deref()).is_none_or(|(claimed, chosen)| claimed == chosen);
        self.current_member(sync.from, sync.generation)?;
        if !is_consistent {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if matches!(phase, Phase::Preparing(_)) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        if matches!(phase, Phase::Completing { .. }) && self.is_leader(sync.from.member_id) {
            self.check_assignments(&sync.assignments, step)?;
        }
        let member = self.member(sync.from)?;
        member.owes_sync = false;
        member.park(Parked::Sync(sync.waiter), step);

        if let Phase::Completing { sync_by } = phase {
            if !self.is_leader(sync.from.member_id) {
                return Ok(());
            }
            self.clear_assignments();
            for (id, assignment) in sync.assignments {
                self.members.entry(id).and_modify(|member| member.assignment = assignment);
            }
            if !self.store(self.snapshot(step.now.wall), step) {
                for member in self.members.values_mut() {
                    member.refuse(ErrorCode::UNKNOWN_SERVER_ERROR, step);
                }
                self.rebalance("its assignments could not be stored", step);
                return Ok(());
            }
            self.phase = Phase::Stable { sync_by };
        }
        self.hand_out_assignments(step);
        Ok(())
    }

    pub(super) fn clear_assignments(&mut self) {
        self.members.values_mut().for_each(|member| member.assignment = Bytes::new());
    }

    fn hand_out_assignments(&mut self, step: &mut Step) {
        for member in self.members.values_mut() {
            let Some(Parked::Sync(waiter)) = member.parked else { continue };
            member.parked = None;
            member.renew_session(step.now);
            let synced = Synced {
                protocol_type: self.protocol_type.clone(),
                protocol: self.protocol.clone().unwrap_or_default(),
                assignment: member.assignment.clone(),
            };
            step.synced.push((waiter, Ok(synced)));
        }
    }
}

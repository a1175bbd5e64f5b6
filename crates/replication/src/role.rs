//! What a replica may do, as pure rules.

use std::cmp::Ordering;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch};

/// Whose copies a producer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader(Leadership),
    /// Serves nothing: the partition has no leader here, or was deleted.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub epoch: LeaderEpoch,
    pub in_sync_replicas: usize,
    pub min_in_sync_replicas: usize,
}

impl Role {
    /// Checks a request that names the epoch its sender believes current, or `NONE`.
    pub fn leadership(&self, believed: LeaderEpoch) -> Result<&Leadership, ErrorCode> {
        let Role::Leader(leadership) = self else { return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) };
        match believed.cmp(&leadership.epoch) {
            Ordering::Less if believed != LeaderEpoch::NONE => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(leadership),
        }
    }

    /// The epoch to append in.
    pub(crate) fn admit(&self, acks: Acks) -> Result<LeaderEpoch, ApiError> {
        let Leadership { epoch, in_sync_replicas, min_in_sync_replicas } =
            *self.leadership(LeaderEpoch::NONE)?;
        if acks == Acks::All && in_sync_replicas < min_in_sync_replicas {
            return Err(ApiError::new(
                ErrorCode::NOT_ENOUGH_REPLICAS,
                format!(
                    "the partition has {in_sync_replicas} replica(s) in sync and min.insync.replicas is \
                     {min_in_sync_replicas}; add replicas or lower the setting"
                ),
            ));
        }
        Ok(epoch)
    }
}

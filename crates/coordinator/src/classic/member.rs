//! One member of a classic group.

use std::time::Duration;

use bytes::Bytes;
use kasen_wire::ErrorCode;

use crate::{Now, Profile, Step, StoredMember, Waiter};

/// How long a first join may wait. A client that gave up and joined again has left this one behind.
const FIRST_JOIN_TIMEOUT: Duration = Duration::from_secs(300);

/// A way of sharing work that a member offers. Only clients interpret the metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Parked {
    Join(Waiter),
    Sync(Waiter),
}

#[derive(Debug)]
pub(super) struct Member {
    pub profile: Profile,
    /// Most wanted first.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    pub parked: Option<Parked>,
    /// It has not yet asked for this generation's assignment.
    pub owes_sync: bool,
    /// It has not yet been part of a generation.
    pub is_new: bool,
    expires_at: Duration,
}

impl Member {
    pub fn new(profile: Profile, protocols: Vec<Protocol>, now: Now) -> Member {
        Member {
            profile,
            protocols,
            assignment: Bytes::new(),
            parked: None,
            owes_sync: false,
            is_new: true,
            expires_at: now.after(FIRST_JOIN_TIMEOUT),
        }
    }

    /// A member that an earlier coordinator knew gets a whole session in which to find this one.
    pub fn restored(stored: &StoredMember, protocol: &str, now: Now) -> Member {
        let protocols = vec![Protocol { name: protocol.to_owned(), metadata: stored.metadata.clone() }];
        Member {
            assignment: stored.assignment.clone(),
            is_new: false,
            expires_at: now.after(stored.profile.session_timeout),
            ..Member::new(stored.profile.clone(), protocols, now)
        }
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|offered| offered.name == protocol).map(|offered| &offered.metadata)
    }

    pub fn has_joined(&self) -> bool {
        matches!(self.parked, Some(Parked::Join(_)))
    }

    pub fn renew_session(&mut self, now: Now) {
        if !self.is_new {
            self.expires_at = now.after(self.profile.session_timeout);
        }
    }

    /// A member cannot send heartbeats while it waits for us, so its session stands still.
    pub fn deadline(&self) -> Option<Duration> {
        (self.is_new || self.parked.is_none()).then_some(self.expires_at)
    }

    pub fn park(&mut self, request: Parked, step: &mut Step) {
        self.refuse(ErrorCode::REBALANCE_IN_PROGRESS, step);
        self.parked = Some(request);
    }

    /// Fails the request that it has parked, if any.
    pub fn refuse(&mut self, error: ErrorCode, step: &mut Step) {
        match self.parked.take() {
            Some(Parked::Join(waiter)) => step.joined.push((waiter, Err(error))),
            Some(Parked::Sync(waiter)) => step.synced.push((waiter, Err(error))),
            None => return,
        }
        self.renew_session(step.now);
    }
}

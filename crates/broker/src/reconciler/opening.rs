//! Finding a replica's log among the directories, or a place for a new one.

use std::cmp::Reverse;
use std::fmt::Display;
use std::sync::Arc;

use kasen_log::{LogError, Stamp};
use kasen_metadata::controller::ReplicaState;
use kasen_replication::Replica;

use super::local::{Assignment, Local, Open, Past, State, assigned};
use super::{Configured, Outcome, Reconciler, key_of};

/// After this many, a log that another replica can replace is given up on.
const MAX_FAILED_OPENS: u32 = 5;

enum Search {
    Found(usize),
    Duplicated,
    /// A failed directory may have it.
    OutOfReach,
    /// It may have had records.
    Lost,
    /// An empty log is all that it has been.
    Unwritten,
}

impl Reconciler {
    /// Starts opening the log if that is possible and safe, and returns what the controller has to hear.
    pub(super) fn place(
        &mut self,
        local: &mut Local,
        assignment: Assignment<'_>,
        configured: &Configured,
    ) -> Option<ReplicaState> {
        let is_elected_empty = assignment.partition.leader == assignment.node && assignment.may_start_empty();
        let may_rebuild = !local.is_in_doubt && (assignment.is_dispensable() || is_elected_empty);
        match self.search(local, assignment) {
            Search::Found(_) if local.failed_opens >= MAX_FAILED_OPENS && assignment.is_led_elsewhere() => {
                if !may_rebuild {
                    return Some(ReplicaState::Corrupt);
                }
                self.replace(local);
            }
            Search::Found(lane) => self.open(local, lane, configured),
            Search::Duplicated => {
                self.rest(local, &"it is in more than one of log.dirs; move the stale copy away")
            }
            Search::Unwritten => self.create(local, configured),
            Search::OutOfReach | Search::Lost if may_rebuild => {
                local.must_stamp = true;
                self.create(local, configured);
            }
            // A copy that may return is given up only when another can be made.
            Search::OutOfReach if !(assignment.is_led_elsewhere() && self.working().next().is_some()) => {
                return assignment.offline();
            }
            Search::OutOfReach | Search::Lost => return assignment.lost(),
        }
        assignment.offline().filter(|_| local.is_in_doubt)
    }

    fn search(&self, local: &Local, assignment: Assignment<'_>) -> Search {
        if local.home.is_some_and(|home| self.lanes[home].directory.is_none()) {
            return Search::OutOfReach;
        }
        let copies = self.working().filter(|(lane, _)| !self.lanes[*lane].is_clearing_log(&local.id));
        let copies = copies.filter_map(|(lane, directory)| {
            let generation = directory.stamp_of(&local.id)?.generation;
            Some((Reverse((local.home == Some(lane), self.lanes[lane].was_in_use, generation)), lane))
        });
        let mut copies: Vec<_> = copies.collect();
        copies.sort();
        let was_lost_before = assignment
            .partition
            .candidate(assignment.node)
            .is_some_and(|it| it.past == kasen_metadata::Past::Missing);
        let is_given_up = assignment.partition.replicas.len() == 1 && self.broker.storage.accepts_losses();
        let was_removed = assignment.partition.replicas.len() > 1
            && self.working().any(|(_, directory)| directory.has_lost(&local.id.partition));
        match (&copies[..], local.past) {
            ([(best, _), (second, _), ..], _) if best == second => Search::Duplicated,
            ([(_, lane), ..], _) => Search::Found(*lane),
            ([], Past::Empty) => Search::Unwritten,
            ([], Past::Records) => Search::Lost,
            ([], Past::Unknown) if self.has_failed_directory() => Search::OutOfReach,
            ([], Past::Unknown) if is_given_up => Search::Unwritten,
            ([], Past::Unknown) if self.has_lost_directory => Search::Lost,
            ([], Past::Unknown) if was_lost_before || was_removed => Search::Lost,
            ([], Past::Unknown) => Search::Unwritten,
        }
    }

    /// Whether the replica waits for an earlier log of its name to be removed.
    pub(super) fn is_name_awaited(&self, local: &Local) -> bool {
        matches!(local.state, State::Unplaced)
            && self.lanes.iter().any(|lane| lane.is_clearing_log(&local.id))
    }

    fn create(&mut self, local: &mut Local, configured: &Configured) {
        let destination = self.destinations.get(&key_of(&local.id));
        let vacant =
            self.working().map(|(lane, _)| lane).filter(|&lane| !self.lanes[lane].is_clearing_log(&local.id));
        match vacant.min_by_key(|lane| (Some(lane) != destination, self.lanes[*lane].replicas)) {
            Some(lane) => self.open(local, lane, configured),
            None => local.is_in_doubt |= self.working().next().is_none(),
        }
    }

    fn open(&mut self, local: &mut Local, lane: usize, configured: &Configured) {
        let Some(directory) = self.lanes[lane].directory.clone() else { return };
        let is_here = directory.stamp_of(&local.id).is_some();
        let may_have_rival = self.has_failed_directory()
            || local.failed_target.is_some()
            || !is_here && self.working().any(|(_, other)| other.stamp_of(&local.id).is_some());
        let moved_from = local.failed_target.filter(|_| is_here && local.home == Some(lane));
        let stamp = (self.lanes.len() > 1 && (local.must_stamp || may_have_rival))
            .then(|| Stamp { generation: self.next_generation(), moved_from });
        let config = configured.log_of(&self.view.image, key_of(&local.id));
        let (id, turns) = (local.id.clone(), self.lanes[lane].turns.clone());
        let proposals = self.broker.replication.proposals.clone();
        let open = async move {
            let _turn = if is_here || stamp.is_some() { Some(turns.acquire().await) } else { None };
            let log = match stamp {
                Some(stamp) => directory.open_stamped(id, config, stamp).await?,
                None => directory.open_log(id, config).await?,
            };
            Replica::open(log, &proposals).await
        };
        self.set_home(local, Some(lane));
        local.state = State::Busy(self.start_job(key_of(&local.id), async { Outcome::Opened(open.await) }));
    }

    pub(super) fn note_opened(&mut self, local: &mut Local, opened: Result<Arc<Replica>, LogError>) {
        let replica = match opened {
            Ok(replica) => replica,
            Err(error) => {
                // Neither says anything against the log itself.
                let is_excused = matches!(error, LogError::Newer { .. } | LogError::DiskFull(_));
                self.rest(local, &error);
                local.failed_opens = if is_excused { 1 } else { local.failed_opens + 1 };
                return;
            }
        };
        let holders = self.working().filter(|(_, directory)| directory.stamp_of(&local.id).is_some()).count();
        self.is_sweep_due |= holders > 1;
        // An only replica has none to yield to, and its reports would cost a full disk its last room.
        let assignment = assigned(&self.view.image, key_of(&local.id), self.broker.node_id);
        local.is_in_doubt |=
            replica.log().was_cut() && assignment.is_some_and(|it| it.partition.replicas.len() > 1);
        (local.must_stamp, local.failed_target, local.failed_opens) = (false, None, 0);
        let newest_epoch = replica.log().position().0;
        local.state = State::Open(Open { replica, newest_epoch, moving: None });
    }

    pub(super) fn rest(&mut self, local: &mut Local, error: &dyn Display) {
        tracing::error!(log = %local.id, %error, "a partition is offline; will try again");
        (local.state, local.is_in_doubt) = (State::Resting, true);
        self.retry_later();
    }

    pub(super) fn set_home(&mut self, local: &mut Local, home: Option<usize>) {
        if let Some(earlier) = std::mem::replace(&mut local.home, home) {
            self.lanes[earlier].replicas -= 1;
        }
        if let Some(home) = home {
            self.lanes[home].replicas += 1;
        }
    }
}

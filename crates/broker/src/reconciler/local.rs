//! One replica of this node: what it may do, and what the controller has to hear of it.
//!
//! A replica that may lack records it once had is *in doubt*. It stays idle and reports itself offline until
//! the image shows that, which ends its leadership, its place among the in-sync and eligible replicas, and
//! all that a leader remembers of it. Only then does it say what it holds, and take a role again.

use std::sync::Arc;

use kasen_log::LogId;
use kasen_metadata::controller::{ReplicaReport, ReplicaState};
use kasen_metadata::{Holding, Image, LogPosition, Partition, Topic};
use kasen_replication::{PartitionKey, Replica, Role};
use kasen_wire::{LeaderEpoch, NodeId, Offset, TopicPartition, Uuid};

use super::damage::Remedy;
use super::moves::Move;
use super::{Configured, Job, Reconciler, key_of};
use crate::replication::role_of;
use crate::tiering::replica_tiering;
use crate::view::Hosting;

pub struct Local {
    pub id: LogId,
    pub state: State,
    /// The directory that has its log, or last had it.
    pub home: Option<usize>,
    pub past: Past,
    pub is_in_doubt: bool,
    /// It is being rebuilt, and the copy that it replaces must not win after a restart.
    pub must_stamp: bool,
    /// The directory of a move that failed at its last step, and may have left a copy.
    pub failed_target: Option<Uuid>,
    pub failed_opens: u32,
    /// Its last report of what it holds.
    vouched: Option<ReplicaReport>,
}

pub enum State {
    /// Its log has to be found or created, which may have to wait for a directory or the controller.
    Unplaced,
    /// Its log is being opened, closed or set aside.
    Busy(Job),
    /// That failed, and is tried again later.
    Resting,
    Open(Open),
}

pub struct Open {
    pub replica: Arc<Replica>,
    /// The newest epoch in the log when it was opened.
    pub newest_epoch: LeaderEpoch,
    pub moving: Option<Move>,
}

/// What it would mean to find no log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Past {
    /// Nothing: it was assigned in this run and has had no record.
    Empty,
    /// It is from an earlier run. A log that never had a record has no files.
    Unknown,
    Records,
}

/// A partition that the image assigns to this node.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub node: NodeId,
    pub topic: &'a Topic,
    pub partition: &'a Partition,
}

pub fn assigned(image: &Image, (topic, index): PartitionKey, node: NodeId) -> Option<Assignment<'_>> {
    let topic = image.topic_by_id(topic)?;
    let partition = topic.partition(index).filter(|partition| partition.replicas.contains(&node))?;
    Some(Assignment { node, topic, partition })
}

impl Assignment<'_> {
    pub fn is_listed_offline(&self) -> bool {
        self.partition.offline.contains(&self.node)
    }

    pub fn is_led_elsewhere(&self) -> bool {
        ![NodeId::NONE, self.node].contains(&self.partition.leader)
    }

    /// Whether the controller counts on no record here, and a leader can supply them all.
    pub fn is_dispensable(&self) -> bool {
        self.is_listed_offline() && self.is_led_elsewhere() && self.may_start_empty()
    }

    pub fn may_start_empty(&self) -> bool {
        self.partition.may_recreate(self.node)
    }

    /// `Lost`, unless the image shows that already. Without a leader, that allows an unclean election.
    pub fn lost(&self) -> Option<ReplicaState> {
        let candidate = self.partition.candidate(self.node);
        let is_noted = candidate.map_or(self.partition.has_leader(), |it| it.holding == Holding::Nothing);
        (!(is_noted && self.is_listed_offline())).then_some(ReplicaState::Lost)
    }

    /// `Offline`, unless the image shows that already.
    pub fn offline(&self) -> Option<ReplicaState> {
        (!self.is_listed_offline()).then_some(ReplicaState::Offline)
    }
}

impl Local {
    fn new(topic: &Topic, index: i32, past: Past) -> Local {
        Local {
            id: LogId { partition: TopicPartition::new(topic.name.clone(), index), topic_id: topic.id },
            state: State::Unplaced,
            home: None,
            past,
            is_in_doubt: false,
            must_stamp: false,
            failed_target: None,
            failed_opens: 0,
            vouched: None,
        }
    }

    pub fn open(&self) -> Option<&Open> {
        match &self.state {
            State::Open(open) => Some(open),
            _ => None,
        }
    }

    pub fn moving(&self) -> Option<&Move> {
        self.open()?.moving.as_ref()
    }

    pub fn job(&self) -> Option<u64> {
        match &self.state {
            State::Busy(job) => Some(job.number),
            _ => self.moving().map(|moving| moving.job.number),
        }
    }

    pub fn hosting(&self) -> Hosting {
        match (&self.state, self.home) {
            _ if self.is_in_doubt => Hosting::Offline,
            (State::Open(open), Some(directory)) => {
                Hosting::Online { replica: open.replica.clone(), directory }
            }
            (State::Busy(_), _) if self.failed_opens == 0 => Hosting::Opening,
            _ if self.is_being_created() => Hosting::Opening,
            _ => Hosting::Offline,
        }
    }

    pub fn is_being_created(&self) -> bool {
        let is_pending = matches!((&self.state, self.home), (State::Unplaced, None) | (State::Busy(_), _));
        is_pending && self.past == Past::Empty && !self.is_in_doubt && self.failed_opens == 0
    }
}

impl Reconciler {
    /// Takes on the replicas that earlier runs may have left.
    pub(super) fn adopt_replicas(&mut self, image: &Image) {
        for topic in image.topics() {
            for key in (0..topic.partitions.len()).map(|index| (topic.id, index as i32)) {
                if assigned(image, key, self.broker.node_id).is_some() {
                    self.locals.insert(key, Local::new(topic, key.1, Past::Unknown));
                    self.to_review.insert(key);
                }
            }
        }
    }

    pub(super) fn review(&mut self, image: &Image, key: PartitionKey) {
        let Some(assignment) = assigned(image, key, self.broker.node_id) else { return };
        let Assignment { node, topic, partition } = assignment;
        let mut local = self.locals.remove(&key).unwrap_or_else(|| Local::new(topic, key.1, Past::Empty));
        let configured = self.configured(topic);

        // Once sent, a position may still arrive whatever has happened since, so its effect is awaited.
        let leader_epoch = partition.leader_epoch;
        let vouched =
            local.vouched.filter(|sent| sent.leader_epoch == leader_epoch && partition.wants_report(node));
        let is_vouching = vouched.is_some();
        local.is_in_doubt &= is_vouching || !assignment.is_listed_offline();
        let report = match local.state {
            State::Unplaced => self.place(&mut local, assignment, &configured),
            State::Busy(_) => assignment.offline().filter(|_| local.is_in_doubt),
            State::Resting => assignment.offline(),
            State::Open(_) => self.tend(&mut local, assignment, is_vouching),
        };
        let least_epoch = self.give_role(&local, assignment, &configured);
        self.steer_move(&mut local);

        let is_opening = matches!(local.state, State::Busy(_)) || self.is_name_awaited(&local);
        // A corrupt replica serves what it can until another takes over.
        let is_unreported = is_vouching || report.is_some_and(|state| state != ReplicaState::Corrupt);
        if is_opening || is_unreported || least_epoch.is_some() {
            self.unsettled.insert(key);
        } else {
            self.unsettled.remove(&key);
        }
        let report = vouched.or(report.map(|state| ReplicaReport {
            topic: key.0,
            partition: key.1,
            leader_epoch,
            state,
        }));
        if report.is_some_and(|report| matches!(report.state, ReplicaState::Holds(_))) {
            local.vouched = report;
        }
        self.owed
            .send_if_modified(|owed| owed.set_least_epoch(key, least_epoch) | owed.set_report(key, report));
        self.locals.insert(key, local);
    }

    /// What an open replica has to report.
    fn tend(
        &mut self,
        local: &mut Local,
        assignment: Assignment<'_>,
        is_vouching: bool,
    ) -> Option<ReplicaState> {
        if !local.is_in_doubt && !is_vouching && self.is_damaged(local) {
            self.unremedied.insert(key_of(&local.id));
            match self.remedy(local, assignment) {
                Some(Remedy::Yield) => return Some(ReplicaState::Corrupt),
                Some(Remedy::Replace) => self.replace(local),
                Some(Remedy::Cut(offset)) => self.cut(local, offset),
                None => {}
            }
        }
        if local.is_in_doubt {
            return assignment.offline();
        }
        let log = local.open()?.replica.log();
        // The end of a log whose committed records have all vanished must not make others start again there.
        let is_hollow = log.has_lost_start() && log.offsets().start >= log.committed();
        let (epoch, end) = if is_hollow { (LeaderEpoch::NONE, Offset(0)) } else { log.position() };
        assignment
            .partition
            .wants_report(assignment.node)
            .then_some(ReplicaState::Holds(LogPosition { epoch, end }))
    }

    /// Returns the epoch that the partition has to reach first, if the log is newer than the metadata.
    fn give_role(
        &self,
        local: &Local,
        assignment: Assignment<'_>,
        configured: &Configured,
    ) -> Option<LeaderEpoch> {
        let Open { replica, newest_epoch, moving } = local.open()?;
        // A role now would erase the log's later epochs, and clients that saw them would take this node's
        // answers for stale.
        let is_outrun = *newest_epoch > assignment.partition.leader_epoch;
        let is_switching = moving.as_ref().is_some_and(|moving| moving.is_switching);
        // The node is about to stop, and the roles are those of the process that has taken its id.
        let is_superseded =
            self.view.image.broker(assignment.node).map(|this| this.epoch) != self.broker.epoch();
        replica.log().set_config(configured.log_of(&self.view.image, replica.key()));
        replica.set_tiering(replica_tiering(&self.view.image, replica.key()));
        replica.set_role(if is_outrun || is_switching || is_superseded || local.is_in_doubt {
            Role::Idle
        } else {
            let index = local.id.partition.partition as usize;
            role_of(&self.view.image, assignment.node, assignment.topic, index, &configured.settings)
        });
        is_outrun.then(|| LeaderEpoch(newest_epoch.0.saturating_add(1)))
    }

    /// Ends its role and its jobs, and returns the replica if it was open.
    pub(super) fn take_out_of_use(&mut self, local: &mut Local) -> Option<Arc<Replica>> {
        self.end_move(local);
        let State::Open(Open { replica, .. }) = std::mem::replace(&mut local.state, State::Unplaced) else {
            return None;
        };
        replica.set_role(Role::Idle);
        local.past = if replica.log().offsets().end.0 > 0 { Past::Records } else { Past::Empty };
        Some(replica)
    }

    /// For a replica whose log can no longer be trusted to hold all that it did.
    pub(super) fn withdraw(&mut self, local: &mut Local) {
        self.take_out_of_use(local);
        local.is_in_doubt = true;
    }

    /// The partition was deleted, or is no longer assigned to this node.
    pub(super) fn give_up(&mut self, key: PartitionKey) {
        let Some(mut local) = self.locals.remove(&key) else { return };
        let lanes = [local.home, local.moving().map(|moving| moving.target)];
        self.take_out_of_use(&mut local);
        self.set_home(&mut local, None);
        // Not left to the sweep, which would miss a folder that a job is just creating.
        lanes.into_iter().flatten().for_each(|lane| self.dispose_of(lane, &local.id));
        self.destinations.remove(&key);
        self.unsettled.remove(&key);
        self.owed.send_if_modified(|owed| owed.set_least_epoch(key, None) | owed.set_report(key, None));
        self.is_sweep_due = true;
    }
}

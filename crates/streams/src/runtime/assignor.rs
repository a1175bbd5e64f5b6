//! Sharing tasks among instances, so that each has its part and as little state as possible moves.
//!
//! A task with state stays where it runs until its new instance has a copy that is up to date. It then changes hands
//! in two rounds: the old owner commits and lets go, and only then does the new one start.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::topology::StageId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct TaskId {
    pub stage: StageId,
    pub partition: i32,
}

/// What an instance has of a task, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Holding {
    Nothing,
    /// State that is behind.
    Stale,
    Ready,
    Active,
}

/// What an instance tells the group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Report {
    /// Of its layout. Only instances with the latest get work.
    pub revision: i64,
    pub stages: Vec<StageReport>,
    pub address: String,
    pub threads: usize,
    pub standbys: usize,
    pub holdings: BTreeMap<TaskId, Holding>,
    /// Differs each time, so that the coordinator takes each join as a wish to rebalance.
    pub round: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StageReport {
    pub tasks: i32,
    pub is_stateful: bool,
    /// With their partition counts.
    pub inputs: Vec<(String, i32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Assignment {
    pub is_superseded: bool,
    pub active: BTreeSet<TaskId>,
    pub standby: BTreeSet<TaskId>,
    /// Of the standbys, those that are to move here. The instance asks for a rebalance when one is ready.
    pub warming: BTreeSet<TaskId>,
    /// Each instance's address, with the tasks that it runs.
    pub owners: Vec<(String, BTreeSet<TaskId>)>,
}

/// One for each report.
pub(super) fn assign(reports: &[Report]) -> Vec<Assignment> {
    let Some(latest) = reports.iter().max_by_key(|report| report.revision) else { return Vec::new() };
    let (members, old): (Vec<_>, Vec<_>) =
        reports.iter().partition(|report| report.revision == latest.revision);
    let tasks = latest
        .stages
        .iter()
        .enumerate()
        .flat_map(|(stage, it)| (0..it.tasks).map(move |partition| TaskId { stage, partition }));
    let mut plan = Plan { members, targets: BTreeMap::new(), loads: BTreeMap::new() };
    plan.place(tasks.collect());
    (0..latest.stages.len()).for_each(|stage| while plan.shift(Some(stage)) {});
    while plan.shift(None) {}

    let must_wait =
        old.iter().any(|report| report.holdings.values().any(|holding| *holding == Holding::Active));
    let mut shares = vec![Assignment::default(); plan.members.len()];
    for (task, target) in &plan.targets {
        plan.hand_out(*task, *target, latest.stages[task.stage].is_stateful, must_wait, &mut shares);
    }
    for task in plan.targets.keys().filter(|task| latest.stages[task.stage].is_stateful) {
        plan.add_standbys(*task, latest.standbys, &mut shares);
    }
    let owners = Vec::from_iter(
        plan.members
            .iter()
            .zip(&shares)
            .map(|(member, share)| (member.address.clone(), share.active.clone())),
    );
    let mut shares = shares.into_iter().map(|share| Assignment { owners: owners.clone(), ..share });
    let superseded = || Assignment { is_superseded: true, ..Assignment::default() };
    reports
        .iter()
        .map(|report| {
            (report.revision == latest.revision).then(|| shares.next()).flatten().unwrap_or_else(superseded)
        })
        .collect()
}

struct Plan<'a> {
    members: Vec<&'a Report>,
    /// Where each task is to end up.
    targets: BTreeMap<TaskId, usize>,
    /// How many each member gets, of one stage or of all.
    loads: BTreeMap<(usize, Option<StageId>), usize>,
}

impl Plan<'_> {
    fn holding(&self, member: usize, task: TaskId) -> Holding {
        self.members[member].holdings.get(&task).copied().unwrap_or(Holding::Nothing)
    }

    fn best_holding(&self, task: TaskId) -> Holding {
        (0..self.members.len()).map(|member| self.holding(member, task)).max().unwrap_or(Holding::Nothing)
    }

    /// Tasks for each thread, in millionths, if the member had `more`.
    fn load(&self, member: usize, stage: Option<StageId>, more: i64) -> i64 {
        let count = self.loads.get(&(member, stage)).copied().unwrap_or(0) as i64;
        (count + more) * 1_000_000 / self.members[member].threads.max(1) as i64
    }

    fn give(&mut self, task: TaskId, member: usize) {
        for stage in [None, Some(task.stage)] {
            *self.loads.entry((member, stage)).or_default() += 1;
            if let Some(old) = self.targets.get(&task) {
                *self.loads.entry((*old, stage)).or_default() -= 1;
            }
        }
        self.targets.insert(task, member);
    }

    /// Each with whoever has the most of it.
    fn place(&mut self, mut tasks: Vec<TaskId>) {
        tasks.sort_by_cached_key(|task| std::cmp::Reverse(self.best_holding(*task)));
        for task in tasks {
            let cost = |member: &usize| {
                (
                    std::cmp::Reverse(self.holding(*member, task)),
                    self.load(*member, Some(task.stage), 1),
                    self.load(*member, None, 1),
                )
            };
            self.give(task, (0..self.members.len()).min_by_key(cost).expect("the leader is a member"));
        }
    }

    /// Moves one task, if that evens out a stage; or, with `None`, the totals without unsettling any stage.
    fn shift(&mut self, within: Option<StageId>) -> bool {
        let members = 0..self.members.len();
        let mut pairs = Vec::from_iter(itertools::iproduct!(members.clone(), members));
        pairs.retain(|(from, to)| self.load(*from, within, 0) > self.load(*to, within, 1));
        let candidates = pairs.into_iter().flat_map(|(from, to)| {
            let plan = &*self;
            let is_movable = move |task: &TaskId| match within {
                Some(stage) => task.stage == stage,
                None => plan.load(from, Some(task.stage), 0) >= plan.load(to, Some(task.stage), 1),
            };
            let tasks =
                self.targets.iter().filter(move |(task, target)| **target == from && is_movable(task));
            tasks.map(move |(task, _)| {
                let need = (-plan.load(to, within, 1), plan.load(from, within, 0));
                let ease = (plan.holding(to, *task), std::cmp::Reverse(plan.holding(from, *task)));
                ((need, ease, plan.load(from, None, 0) - plan.load(to, None, 1)), *task, to)
            })
        });
        candidates.max().map(|(_, task, to)| self.give(task, to)).is_some()
    }

    fn hand_out(
        &self,
        task: TaskId,
        target: usize,
        is_stateful: bool,
        must_wait: bool,
        shares: &mut [Assignment],
    ) {
        let (best, members) = (self.best_holding(task), 0..self.members.len());
        let is_cold = is_stateful && self.holding(target, task) < Holding::Ready && best >= Holding::Ready;
        let holder = members.clone().find(|member| self.holding(*member, task) == best);
        let owner = holder.filter(|_| is_cold).unwrap_or(target);
        if !must_wait && (best != Holding::Active || self.holding(owner, task) == Holding::Active) {
            shares[owner].active.insert(task);
        } else if is_stateful {
            shares[owner].standby.insert(task);
        }
        if owner != target {
            shares[target].standby.insert(task);
            shares[target].warming.insert(task);
        }
    }

    fn add_standbys(&self, task: TaskId, count: usize, shares: &mut [Assignment]) {
        let has_it = |share: &Assignment| share.active.contains(&task) || share.standby.contains(&task);
        // A copy that is still being made protects nothing.
        let copies = shares.iter().filter(|share| has_it(share) && !share.warming.contains(&task)).count();
        for _ in copies..=count {
            let cost = |member: &usize| {
                let load = shares[*member].standby.len() * 1_000_000 / self.members[*member].threads.max(1);
                (std::cmp::Reverse(self.holding(*member, task)), load)
            };
            let Some(member) = (0..shares.len()).filter(|member| !has_it(&shares[*member])).min_by_key(cost)
            else {
                return;
            };
            shares[member].standby.insert(task);
        }
    }
}

#[cfg(test)]
mod tests;

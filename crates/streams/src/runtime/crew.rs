//! The tasks of one session, kept in step with the instance's assignment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::assignor::{Assignment, Holding, TaskId};
use super::global;
use super::replica::Subject;
use super::session::{Directory, Session, Status};
use super::task::{Role, Task};
use crate::{Error, Phase, Result};

pub(super) struct Crew {
    pub session: Arc<Session>,
    workers: Handle,
    pub assignment: Assignment,
    members: BTreeMap<TaskId, Member>,
    running: JoinSet<Result<()>>,
    stop_globals: CancellationToken,
    /// The shelves that no task has, and since when.
    unused: BTreeMap<String, Instant>,
}

struct Member {
    role: watch::Sender<Role>,
    status: Arc<Mutex<Status>>,
    id: Id,
}

impl Crew {
    pub fn new(session: Arc<Session>, workers: Handle) -> Crew {
        let (mut running, stop_globals) = (JoinSet::new(), CancellationToken::new());
        for index in 0..session.deployment.globals.len() {
            running.spawn_on(global::run(session.clone(), index, stop_globals.clone()), &workers);
        }
        session.shared.directory.write().deployment = Some(session.deployment.clone());
        let (assignment, members, unused) = Default::default();
        Crew { session, workers, assignment, members, running, stop_globals, unused }
    }

    pub fn has_globals(&self) -> bool {
        self.session.deployment.job.globals.iter().all(|global| global.read().is_some())
    }

    pub fn follow(&mut self, assignment: Assignment) {
        let owned = assignment
            .owners
            .iter()
            .flat_map(|(address, tasks)| tasks.iter().map(move |task| (task, address)));
        let owners =
            owned.map(|(task, address)| (*task, (address.clone(), assignment.active.contains(task))));
        self.session.shared.directory.write().owners = owners.collect();
        self.assignment = assignment;
        self.reconcile();
        self.session.changed.notify_one();
    }

    /// The group has gone on without this instance. Its state may still be the best there is.
    pub fn step_down(&mut self) {
        let Assignment { active, standby, .. } = std::mem::take(&mut self.assignment);
        self.follow(Assignment { standby: &active | &standby, ..Assignment::default() });
    }

    /// A task that is on its way out has to end before it can start again, since both would use one shelf.
    fn reconcile(&mut self) {
        let Assignment { active, standby, .. } = &self.assignment;
        let role_of = |task| match (active.contains(task), standby.contains(task)) {
            (true, _) => Role::Active,
            (false, true) => Role::Standby,
            (false, false) => Role::Gone,
        };
        for id in active.union(standby) {
            self.members.entry(*id).or_insert_with(|| {
                let (role, receiver) = watch::channel(role_of(id));
                let is_active = active.contains(id);
                let phase = if is_active { Phase::Restoring } else { Phase::WarmingUp };
                let status = Arc::new(Mutex::new(Status { phase, is_active, ..Status::default() }));
                let session = self.session.clone();
                let task = Task {
                    session,
                    id: *id,
                    role: receiver,
                    status: status.clone(),
                    replica: None,
                    careful_until: Instant::now(),
                };
                Member { role, status, id: self.running.spawn_on(task.run(), &self.workers).id() }
            });
        }
        for (id, member) in &self.members {
            member.role.send_if_modified(|role| {
                *role != Role::Gone && std::mem::replace(role, role_of(id)) != *role
            });
        }
        let statuses = self.members.iter().map(|(id, member)| (*id, member.status.clone()));
        self.session.shared.directory.write().tasks = statuses.collect();
    }

    /// Is ready when a task has ended. With no task at all, it is not woken: start one, and poll again.
    pub fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Poll::Ready(Some(ended)) = self.running.poll_join_next_with_id(cx) else { return Poll::Pending };
        let (id, result) = ended.unwrap_or_else(|error| (error.id(), Err(panicked(error))));
        self.members.retain(|_, member| member.id != id);
        Poll::Ready(result.map(|()| self.reconcile()))
    }

    pub fn holdings(&self) -> BTreeMap<TaskId, Holding> {
        let deployment = &self.session.deployment;
        let stateful =
            (0..deployment.changelogs.len()).filter(|stage| deployment.changelogs[*stage].is_some());
        let tasks = stateful.flat_map(|stage| {
            (0..deployment.job.task_count(stage)).map(move |partition| TaskId { stage, partition })
        });
        let shelves = self.shelves();
        let stored = tasks.filter(|task| shelves.contains(&Subject::Task(*task).shelf_name(deployment)));
        let mut holdings = BTreeMap::from_iter(stored.map(|task| (task, Holding::Stale)));
        for (id, member) in &self.members {
            let (status, role) = (member.status.lock(), *member.role.borrow());
            holdings.insert(
                *id,
                match status.phase {
                    _ if status.is_active || role == Role::Active => Holding::Active,
                    Phase::Standby if role == Role::Standby => Holding::Ready,
                    _ => Holding::Stale,
                },
            );
        }
        holdings
    }

    /// Whether the group waits to hear of something that has happened since it was told `reported`.
    pub fn has_news(&self, reported: &BTreeMap<TaskId, Holding>) -> bool {
        let status = |task: &TaskId| self.members.get(task).map(|member| member.status.lock());
        let mut given_up = reported
            .iter()
            .filter(|(task, holding)| **holding == Holding::Active && !self.assignment.active.contains(task))
            .peekable();
        let has_let_go = given_up.peek().is_some()
            && given_up.all(|(task, _)| status(task).is_none_or(|status| !status.is_active));
        has_let_go
            || self
                .assignment
                .warming
                .iter()
                .any(|task| status(task).is_some_and(|status| status.phase == Phase::Standby))
    }

    fn shelves(&self) -> BTreeSet<String> {
        self.session.disk.iter().flat_map(|disk| disk.lock().shelf_names()).collect()
    }

    /// Removes the local state of tasks that have been elsewhere for long.
    pub fn tidy(&mut self) -> Result<()> {
        let deployment = &self.session.deployment;
        let tasks = self
            .members
            .keys()
            .filter(|task| deployment.changelogs[task.stage].is_some())
            .map(|task| Subject::Task(*task));
        let used = tasks
            .chain((0..deployment.globals.len()).map(Subject::Global))
            .map(|subject| subject.shelf_name(deployment));
        let (unused, now) = (&self.shelves() - &used.collect(), Instant::now());
        self.unused =
            unused.iter().map(|name| (name.clone(), self.unused.get(name).copied().unwrap_or(now))).collect();
        let expired = self
            .unused
            .iter()
            .filter(|(_, since)| now - **since >= self.session.shared.config.keep_unused_state);
        itertools::iproduct!(expired, &self.session.disk)
            .try_for_each(|((name, _), disk)| disk.lock().remove(name))
    }

    /// Has every task commit and save. One that cannot within the transaction timeout is left to be redone.
    pub async fn dismiss(mut self) -> Result<()> {
        self.follow(Assignment::default());
        self.stop_globals.cancel();
        let mut result = Ok(());
        let ending = async {
            while let Some(ended) = self.running.join_next().await {
                result = result.clone().and(ended.map_err(panicked).flatten());
            }
        };
        if tokio::time::timeout(self.session.shared.config.transaction_timeout, ending).await.is_err() {
            tracing::warn!(
                "some tasks could not commit before they were stopped; their work will be done again"
            );
            self.running.shutdown().await;
        }
        *self.session.shared.directory.write() = Directory::default();
        result
    }
}

/// The application's own panics are caught record by record, so this one is most likely fjall's.
fn panicked(error: JoinError) -> Error {
    Error::LocalState(error.to_string())
}

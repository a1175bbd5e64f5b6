//! One task on one instance: it stands by, or takes over and works, as the group says.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::assignor::TaskId;
use super::commit::Writer;
use super::register::Register;
use super::replica::{Replica, Subject};
use super::session::{Session, Status};
use super::work::Work;
use crate::layout::transactional_id;
use crate::{Error, Phase, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Active,
    Standby,
    /// For good.
    Gone,
}

pub(super) struct Task {
    pub session: Arc<Session>,
    pub id: TaskId,
    pub role: watch::Receiver<Role>,
    pub status: Arc<Mutex<Status>>,
    pub replica: Option<Replica>,
    /// Lanes that ran at once have had to stop halfway. Until then they run one step at a time, which can stop anywhere.
    pub careful_until: Instant,
}

impl Task {
    pub async fn run(mut self) -> Result<()> {
        loop {
            let role = *self.role.borrow_and_update();
            let result = match role {
                Role::Active => self.lead().await,
                Role::Standby => self.stand_by().await,
                Role::Gone => {
                    return if let Some(replica) = &mut self.replica {
                        replica.save(false).await
                    } else {
                        Ok(())
                    };
                }
            };
            self.status.lock().running = None;
            if let Some(replica) = &mut self.replica {
                replica.state.roll_back();
                replica.stop_following();
            }
            match result {
                Err(error) if error.may_pass() => self.recover(role, &error).await,
                result => result?,
            }
        }
    }

    pub fn is(&self, role: Role) -> bool {
        *self.role.borrow() == role
    }

    pub fn show(&self, phase: Phase) {
        let mut status = self.status.lock();
        let is_active = matches!(phase, Phase::Restoring | Phase::Running);
        if (status.phase, status.is_active) != (phase, is_active) {
            (status.phase, status.is_active) = (phase, is_active);
            self.session.changed.notify_one();
        }
    }

    fn has_state(&self) -> bool {
        self.session.deployment.changelogs[self.id.stage].is_some()
    }

    /// `None` if `role` ends first. Only for waits that leave nothing half done.
    async fn while_in<T>(&self, role: Role, wait: impl Future<Output = T>) -> Option<T> {
        let mut roles = self.role.clone();
        tokio::select! {
            biased;
            _ = async { roles.wait_for(|now| *now != role).await.is_ok() } => None,
            done = wait => Some(done),
        }
    }

    /// Another instance may have fenced this one. Taking the task back before the group confirms it would fence them.
    async fn recover(&mut self, role: Role, error: &Error) {
        let stage = &self.session.shared.graph.stages[self.id.stage].name;
        tracing::warn!(stage, partition = self.id.partition, %error, "a task goes back to its last commit");
        let is_active = self.status.lock().is_active;
        self.show(if is_active { Phase::Restoring } else { Phase::WarmingUp });
        let (mut confirmed, failed_at) = (self.session.confirmed.subscribe(), Instant::now());
        self.while_in(role, async { confirmed.wait_for(|(at, _)| *at > failed_at).await.is_ok() }).await;
    }

    /// Returns whether it is open.
    async fn open_replica(&mut self) -> Result<bool> {
        if self.replica.is_none() && self.has_state() {
            let opening = Replica::open(self.session.clone(), Subject::Task(self.id), self.status.clone());
            let mut role = self.role.clone();
            tokio::select! {
                replica = opening => self.replica = Some(replica?),
                _ = async { role.wait_for(|role| *role == Role::Gone).await.is_ok() } => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn stand_by(&mut self) -> Result<()> {
        let was_running = self.status.lock().phase == Phase::Running;
        self.show(if was_running { Phase::Standby } else { Phase::WarmingUp });
        self.open_replica().await?;
        let mut current_at = was_running.then(Instant::now);
        while self.is(Role::Standby) {
            let Some(replica) = &mut self.replica else {
                self.while_in(Role::Standby, std::future::pending::<()>()).await;
                break;
            };
            if replica.follow(Duration::from_millis(100)).await? {
                current_at = Some(Instant::now());
            }
            let is_ready =
                current_at.is_some_and(|at| at.elapsed() < self.session.shared.config.session_timeout);
            self.show(if is_ready { Phase::Standby } else { Phase::WarmingUp });
        }
        Ok(())
    }

    async fn lead(&mut self) -> Result<()> {
        self.show(Phase::Restoring);
        let Some(mut writer) = self.while_in(Role::Active, self.take_over()).await.transpose()? else {
            return Ok(());
        };
        let role = self.role.clone();
        if !self.open_replica().await? {
            return Ok(());
        }
        if let Some(replica) = &mut self.replica {
            if !replica.catch_up(|| *role.borrow() == Role::Active).await? {
                return Ok(());
            }
            replica.stop_following();
        }
        let result = Work::run(self, &mut writer).await;
        if result.is_err() {
            writer.abort().await;
        }
        result
    }

    /// Never returns if the layout is no longer the latest.
    async fn take_over(&self) -> Result<Writer> {
        let Session { shared, deployment, client, .. } = &*self.session;
        let id = transactional_id(
            &shared.config.application_id,
            &shared.graph.stages[self.id.stage].name,
            self.id.partition,
        );
        let changelog = deployment.changelogs[self.id.stage].as_ref().map(|log| log.topic.name.clone());
        let writer = Writer::start(client, deployment.job.clone(), id, changelog).await?;
        // Whoever stores a later layout after this look fences the writer before it reads anything.
        let latest = Register { client, config: &shared.config }.read().await?;
        if latest.is_none_or(|latest| latest.revision <= deployment.revision) {
            return Ok(writer);
        }
        // Its instance is about to join, and the group will then dismiss this task; unless that instance has died.
        sleep(shared.config.session_timeout).await;
        self.session.outdated.notify_one();
        std::future::pending().await
    }
}

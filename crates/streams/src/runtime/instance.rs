//! An instance's own thread: it takes part in the group, and starts over when it has to.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_client::{Client, ErrorCode, Membership, Share, TopicPartition};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, oneshot, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::assignor::{self, Assignment, Holding, Report, StageReport, TaskId};
use super::crew::Crew;
use super::deploy::Deployment;
use super::memory::{Pool, block_cache_bytes};
use super::register::Register;
use super::session::{Session, Shared};
use super::vault::Folder;
use super::wall_clock;
use crate::state::Disk;
use crate::{Error, Result, Storage};

/// It changes if reports or assignments do in a way that an older version would misread.
const ASSIGNOR: &str = "kasen-streams-1";
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// Local state that fails this often within `DISK_MEMORY` is on a disk that is broken or full.
const MAX_DISCARDS: usize = 2;
const DISK_MEMORY: Duration = Duration::from_secs(3600);

pub(super) struct Instance {
    shared: Arc<Shared>,
    client: Client,
    workers: Handle,
    disk: Option<Arc<Mutex<Disk>>>,
    vault: Option<Folder>,
    membership: Membership,
    round: u64,
}

impl Instance {
    pub fn new(shared: Arc<Shared>, workers: Handle) -> Result<Instance> {
        let config = &shared.config;
        let (client, vault) = (config.connect()?, Folder::root(config)?);
        let needs_disk =
            shared.graph.stages.iter().any(|stage| stage.is_stateful) || !shared.graph.globals.is_empty();
        let disk = match &config.storage {
            Storage::Disk(directory) if needs_disk => {
                Some(Disk::open(&directory.join(&config.application_id), block_cache_bytes(config))?)
            }
            _ => None,
        };
        let membership = Membership::new(&client, &config.application_id, ASSIGNOR, config.session_timeout);
        Ok(Instance {
            client,
            workers,
            disk: disk.map(|disk| Arc::new(Mutex::new(disk))),
            vault,
            membership,
            round: 0,
            shared,
        })
    }

    /// `started` hears once the topology has been found to fit.
    pub async fn run(mut self, started: oneshot::Sender<()>, stop: CancellationToken) -> Result<()> {
        let result = self.run_sessions(started, &stop).await;
        let _ = timeout(LEAVE_TIMEOUT, self.membership.leave()).await;
        result
    }

    async fn run_sessions(&mut self, started: oneshot::Sender<()>, stop: &CancellationToken) -> Result<()> {
        let (mut started, mut discards) = (Some(started), Vec::<Instant>::new());
        while let Some(deployed) = stop
            .run_until_cancelled(async {
                if started.is_none() {
                    self.require_layout().await?;
                }
                Deployment::new(&self.client, &self.shared.graph, &self.shared.config).await
            })
            .await
        {
            let deployment = match deployed {
                Err(error) if error.may_pass() && started.is_none() => {
                    tracing::warn!(%error, "the application cannot go on yet");
                    continue;
                }
                deployed => deployed?,
            };
            started.take().map(|started| started.send(()));
            discards.retain(|time| time.elapsed() < DISK_MEMORY);
            match (self.run_session(deployment, stop).await, &self.disk) {
                (Err(error @ Error::LocalState(_)), Some(disk)) if discards.len() < MAX_DISCARDS => {
                    discards.push(Instant::now());
                    let disk = disk.clone();
                    super::blocking(move || disk.lock().discard(&error)).await?;
                }
                (result, _) => result?,
            }
        }
        Ok(())
    }

    async fn run_session(&mut self, deployment: Deployment, stop: &CancellationToken) -> Result<()> {
        let session = Arc::new(Session {
            shared: self.shared.clone(),
            deployment: Arc::new(deployment),
            client: self.client.isolated(),
            disk: self.disk.clone(),
            vault: self.vault.clone(),
            pool: Pool::new(&self.shared.config),
            transfers: Semaphore::new(self.shared.config.threads),
            confirmed: watch::Sender::new((Instant::now(), 0)),
            changed: Notify::new(),
            outdated: Notify::new(),
        });
        let (crew, news) = (RefCell::new(Crew::new(session.clone(), self.workers.clone())), Notify::new());
        let client = self.client.clone();
        let result = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = session.outdated.notified() => Ok(()),
            () = watch_topics(&session, &client) => Ok(()),
            failed = supervise(&session, &crew, &news) => failed.map(|never| match never {}),
            result = self.take_part(&session, &crew, &news) => result,
        };
        let dismissed = crew.into_inner().dismiss().await;
        result.and(dismissed)
    }

    /// Returns if the layout has to be looked at again.
    async fn take_part(&mut self, session: &Session, crew: &RefCell<Crew>, news: &Notify) -> Result<()> {
        while !crew.borrow().has_globals() {
            news.notified().await;
        }
        let interval = (self.shared.config.session_timeout / 4).min(MAX_HEARTBEAT_INTERVAL);
        let (mut reported, mut was_superseded) = (None, false);
        loop {
            let began = (Instant::now(), wall_clock());
            let result = match reported.take().filter(|reported| !crew.borrow().has_news(reported)) {
                Some(holdings) => {
                    reported = Some(holdings);
                    self.membership.heartbeat().await
                }
                None => {
                    let holdings = crew.borrow().holdings();
                    match self.join(&session.deployment, holdings.clone()).await {
                        Ok(assignment) if was_superseded && !assignment.is_superseded => return Ok(()),
                        joined => joined.map(|assignment| {
                            if assignment.is_superseded && !std::mem::replace(&mut was_superseded, true) {
                                tracing::warn!(
                                    "another instance runs a later topology, and gets all the work"
                                );
                            }
                            crew.borrow_mut().follow(assignment);
                            reported = Some(holdings);
                        }),
                    }
                }
            };
            match result.map_err(|error| (error.code(), error)) {
                Ok(()) => {
                    session.confirmed.send_replace(began);
                    let has_news =
                        || reported.as_ref().is_some_and(|reported| crew.borrow().has_news(reported));
                    while !has_news() && timeout_at(began.0 + interval, news.notified()).await.is_ok() {}
                }
                Err((Some(ErrorCode::REBALANCE_IN_PROGRESS), _)) => reported = None,
                Err((Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION), _)) => {
                    crew.borrow_mut().step_down();
                    self.require_layout().await?;
                    reported = None;
                }
                Err((_, error)) if error.is_retriable() => sleep(RETRY_PAUSE).await,
                Err((_, error)) => return Err(error.into()),
            }
        }
    }

    /// While an instance is out of its group, the application may be reset. Going on would then repeat all its work.
    async fn require_layout(&self) -> Result<()> {
        let register = Register { client: &self.client, config: &self.shared.config };
        loop {
            match register.expect(&register.topic()).await {
                Ok(Some(_)) => return Ok(()),
                Ok(None) => {
                    return Err(Error::Lost(
                        "the application has been reset meanwhile; start it again".into(),
                    ));
                }
                Err(error) if error.may_pass() => sleep(RETRY_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn join(
        &mut self,
        deployment: &Deployment,
        holdings: BTreeMap<TaskId, Holding>,
    ) -> kasen_client::Result<Assignment> {
        let (job, config) = (&deployment.job, &self.shared.config);
        let stages = job.graph.stages.iter().enumerate().map(|(id, stage)| StageReport {
            tasks: job.task_count(id),
            is_stateful: stage.is_stateful,
            inputs: stage
                .sources
                .iter()
                .map(|source| (job.inputs[*source].name.to_string(), job.inputs[*source].partitions))
                .collect(),
        });
        self.round += 1;
        let report = Report {
            revision: deployment.revision,
            stages: stages.collect(),
            address: config.address.clone(),
            threads: config.threads,
            standbys: config.standbys,
            holdings,
            round: self.round,
        };
        let topics = job.inputs.iter().map(|input| input.name.to_string()).collect();
        let share = self.membership.join(topics, encode(&report), lead).await?;
        rmp_serde::from_slice(&share).map_err(|error| {
            kasen_client::Error::Protocol(format!("the group's assignment cannot be read: {error}"))
        })
    }
}

fn encode(message: &impl serde::Serialize) -> Bytes {
    rmp_serde::to_vec_named(message).expect("it is plain data").into()
}

fn lead(reports: Vec<Bytes>) -> Vec<Share> {
    let unreadable = |_| Report { revision: -1, ..Report::default() };
    let reports =
        Vec::from_iter(reports.iter().map(|bytes| rmp_serde::from_slice(bytes).unwrap_or_else(unreadable)));
    let share = |(report, assignment): (&Report, Assignment)| {
        let mut partitions = BTreeSet::new();
        for TaskId { stage, partition } in &assignment.active {
            let inputs = report.stages[*stage].inputs.iter().filter(|(_, count)| partition < count);
            partitions.extend(inputs.map(|(topic, _)| TopicPartition::new(&**topic, *partition)));
        }
        Share { partitions, data: encode(&assignment) }
    };
    reports.iter().zip(assignor::assign(&reports)).map(share).collect()
}

/// Passes on the tasks' news and failures, and does the chores of each second.
async fn supervise(session: &Session, crew: &RefCell<Crew>, news: &Notify) -> Result<Infallible> {
    let counts = || Vec::from_iter(session.shared.meters.lock().iter().map(|meter| meter.records));
    let (mut before, mut counted_at) = (counts(), Instant::now());
    loop {
        let ended = std::future::poll_fn(|cx| crew.borrow_mut().poll_ended(cx));
        tokio::select! {
            ended = ended => ended?,
            () = session.changed.notified() => {}
            () = tokio::time::sleep_until(counted_at + Duration::from_secs(1)) => {
                let (now, seconds) = (counts(), counted_at.elapsed().as_secs_f64());
                *session.shared.rates.lock() = now.iter().zip(&before).map(|(now, before)| (now - before) as f64 / seconds).collect();
                (before, counted_at) = (now, Instant::now());
                crew.borrow_mut().tidy()?;
            }
        }
        news.notify_one();
    }
}

/// Returns once a topic is no longer as the session found it.
async fn watch_topics(session: &Session, client: &Client) {
    loop {
        sleep(session.shared.config.topic_check_interval).await;
        if session.deployment.is_outdated(client).await.unwrap_or(false) {
            return tracing::info!("a topic has changed, so the application starts over");
        }
    }
}

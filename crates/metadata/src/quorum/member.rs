//! One node's part in the quorum: what its tasks share, and the loop that it lives in.
//!
//! A node is always doing one of three things: looking for a leader (`search`, with `election` and
//! `founding`), following one (`follow`), or leading (`lead`). Whatever it does, it answers others (`serve`).

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kasen_env::Env;
use kasen_wire::Uuid;
use openraft::Raft;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::cluster::{Cluster, Kinship};
use super::machine::Machine;
use super::network::Network;
use super::protocol::{CallError, Client, Request, Standing};
use super::raft::{self, Metrics, Types, Vote, VoterId};
use super::roster::Roster;
use super::store::Store;
use super::{Leadership, QuorumConfig, QuorumError};
use crate::{Endpoint, Image};

/// How long a warning is not repeated.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const MAX_WARNINGS: usize = 64;

pub(super) struct Member {
    pub env: Env,
    pub config: Arc<QuorumConfig>,
    pub id: VoterId,
    pub incarnation: Uuid,
    pub raft: Raft<Types, Machine>,
    pub store: Store,
    pub images: watch::Receiver<Arc<Image>>,
    pub leadership: watch::Sender<Leadership>,
    /// The vote under which this node leads with its log applied and a majority behind it.
    pub reign: watch::Sender<Option<Vote>>,
    /// The index that the image must reach before the node may trust it.
    pub joined_at: watch::Sender<Option<u64>>,
    pub failure: watch::Sender<Option<QuorumError>>,
    /// Held from reading the image until the fate of the decision is known.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub roster: Mutex<Roster>,
    /// Tells the leader that a poll may call for a change of voters.
    pub applicant: Notify,
    pub founders: Mutex<BTreeSet<VoterId>>,
    pub vote_changed_at: Mutex<Option<Instant>>,
    /// Set from meeting a recovered quorum until its snapshot is installed.
    pub is_superseded: AtomicBool,
    warnings: Mutex<BTreeMap<String, Instant>>,
}

impl Member {
    pub async fn open(env: Env, config: QuorumConfig) -> Result<Member, QuorumError> {
        let id = VoterId { node: config.node_id, directory: config.directory_id };
        let config = Arc::new(config);
        let store = Store::open(&env, &config).await?;
        let machine = Machine::new(store.clone(), config.snapshot_after_bytes);
        let images = machine.images();
        let network = Network { env: env.clone(), config: config.clone(), store: store.clone() };
        let raft = Raft::new(id, Arc::new(raft::config(&config)), network, store.clone(), machine).await;
        let raft = raft.map_err(QuorumError::stopped)?;
        // Raft's metrics say nothing of the journal until it has answered once.
        raft.is_initialized().await.map_err(QuorumError::stopped)?;
        Ok(Member {
            incarnation: Uuid(env.random.bytes()),
            env,
            config,
            id,
            raft,
            store,
            images,
            leadership: watch::Sender::default(),
            reign: watch::Sender::default(),
            joined_at: watch::Sender::default(),
            failure: watch::Sender::default(),
            turn: Arc::default(),
            roster: Mutex::new(Roster::new(Instant::now())),
            applicant: Notify::new(),
            founders: Mutex::default(),
            vote_changed_at: Mutex::default(),
            is_superseded: AtomicBool::new(false),
            warnings: Mutex::default(),
        })
    }

    /// Ends only with a failure, after which the node takes no more part.
    pub async fn run(self: Arc<Self>) {
        let mut failures = self.failure.subscribe();
        tokio::select! {
            biased;
            _ = failures.wait_for(Option::is_some) => {}
            Err(error) = self.watch_raft() => self.fail(error),
            Err(error) = self.take_part() => self.fail(error),
        }
        self.stop().await;
    }

    async fn take_part(self: &Arc<Self>) -> Result<Infallible, QuorumError> {
        self.look_around().await?;
        loop {
            tokio::select! {
                biased;
                vote = self.elected() => self.lead(vote).await?,
                found = self.search() => self.follow(found?).await?,
                never = self.campaign() => match never {},
            }
            self.lose_leader();
        }
    }

    async fn watch_raft(&self) -> Result<Infallible, QuorumError> {
        let mut vote = self.metrics().vote;
        let mut metrics = self.raft.metrics();
        loop {
            let current = metrics.borrow_watched().clone();
            current.running_state.as_ref().map_err(QuorumError::stopped)?;
            self.raft.runtime_config().tick(current.state.is_leader() && !raft::is_sole_voter(&current));
            if std::mem::replace(&mut vote, current.vote) != vote {
                *self.vote_changed_at.lock() = Some(Instant::now());
            }
            metrics.changed().await.map_err(|_| QuorumError::stopped("its task ended unexpectedly"))?;
        }
    }

    pub fn fail(&self, error: QuorumError) {
        self.lose_leader();
        let error = self.store.failure().unwrap_or(error);
        self.failure.send_modify(|first| _ = first.get_or_insert(error));
    }

    pub async fn stop(&self) {
        self.lose_leader();
        if let Err(error) = self.raft.shutdown().await {
            tracing::error!(%error, "the metadata quorum did not stop cleanly");
        }
    }

    /// Says who leads. The image can be trusted once it has reached the first `committed` given here.
    pub fn found_leader(&self, leadership: Leadership, committed: u64) {
        let term = leadership.term;
        // That a sole voter leads is no news.
        if let Some(leader) = &leadership.leader
            && term != self.leadership.borrow().term
            && !raft::is_sole_voter(&self.metrics())
        {
            if leadership.is_active {
                tracing::info!(term, "leading the quorum");
            } else {
                tracing::info!(term, leader = %leader.id, "the quorum has a new leader");
            }
        }
        self.leadership.send_if_modified(|known| std::mem::replace(known, leadership) != *known);
        self.joined_at.send_if_modified(|index| index.is_none() && index.replace(committed).is_none());
    }

    pub fn lose_leader(&self) {
        self.reign.send_if_modified(|vote| vote.take().is_some());
        self.leadership.send_if_modified(|leadership| {
            leadership.is_active = false;
            leadership.leader.take().is_some()
        });
    }

    /// What `theirs` is to this node's cluster, if it has one. Meeting a successor ends its part in that.
    pub fn meet(&self, theirs: &Cluster) -> Option<Kinship> {
        let kinship = theirs.kinship(&self.store.cluster()?);
        if kinship == Kinship::Successor {
            self.is_superseded.store(true, Ordering::Relaxed);
            // What is built on the old image cannot be carried over to one that may lack part of it.
            if self.joined_at.borrow().is_some() {
                self.fail(QuorumError::Superseded);
            }
        }
        Some(kinship)
    }

    pub fn is_superseded(&self) -> bool {
        self.is_superseded.load(Ordering::Relaxed)
    }

    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    pub fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    /// Returns the first metrics that meet `condition`.
    pub async fn raft_reaches(&self, condition: impl Fn(&Metrics) -> bool) -> Metrics {
        let mut metrics = self.raft.metrics();
        loop {
            let met = Some(metrics.borrow_watched()).filter(|now| condition(now)).map(|now| now.clone());
            if let Some(met) = met {
                return met;
            }
            if metrics.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    pub fn client(&self, address: &Endpoint) -> Client {
        Client::new(&self.env, &self.store, address)
    }

    /// Asks who is at the address of the node `id`.
    pub async fn probe(&self, id: VoterId, remembered: Option<&Endpoint>) -> Result<Standing, CallError> {
        let address = self.config.address_of(id.node, remembered).ok_or(CallError::NoAddress)?;
        self.client(&address).call(Request::Hello, self.config.request_timeout).await
    }

    /// Whether `problem` was not reported lately. For loops that would otherwise flood the log.
    pub fn is_news(&self, problem: &str) -> bool {
        let mut warnings = self.warnings.lock();
        warnings.retain(|_, at| at.elapsed() < WARNING_INTERVAL);
        let is_news = warnings.len() < MAX_WARNINGS && !warnings.contains_key(problem);
        if is_news {
            warnings.insert(problem.to_owned(), Instant::now());
        }
        is_news
    }
}

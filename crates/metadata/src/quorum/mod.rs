//! The Raft quorum that orders and keeps the controller's decisions.

mod error;
mod frames;
mod journal;
mod machine;
mod raft;
mod store;
mod stored;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use error::QuorumError;
use futures_util::future::BoxFuture;
use kasen_env::Env;
use kasen_wire::{ApiError, ErrorCode, NodeId, Uuid};
use machine::Machine;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Raft, RaftMetrics};
use raft::{NoPeers, Runtime, Types, VoterId};
use store::Store;
use tokio::sync::{Mutex, watch};

use crate::record::RecordBatch;
use crate::{Decision, Image, MetadataRecord, controller};

/// The most that the records of one decision may take, encoded.
const MAX_DECISION_BYTES: u64 = 8 << 20;
/// More than Raft's log id and our framing add to an entry's records.
const ENTRY_OVERHEAD_BYTES: u64 = 64;

#[derive(Clone, Debug)]
pub struct QuorumConfig {
    /// A directory for the quorum alone. It is created if it is missing.
    pub dir: PathBuf,
    pub node_id: NodeId,
    pub directory_id: Uuid,
    /// The id to found the cluster with, and to insist on afterwards. Without one, it is random.
    pub cluster_id: Option<String>,
    /// How much the journal grows, at least, before a snapshot replaces it.
    pub snapshot_after_bytes: u64,
}

impl QuorumConfig {
    pub fn new(dir: PathBuf, node_id: NodeId, directory_id: Uuid) -> QuorumConfig {
        QuorumConfig { dir, node_id, directory_id, cluster_id: None, snapshot_after_bytes: 128 << 10 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumStatus {
    pub leader: Option<NodeId>,
    pub term: u64,
    /// The number of entries ever committed.
    pub committed: u64,
    pub voters: Vec<Voter>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    pub id: NodeId,
    pub directory_id: Uuid,
    /// The number of entries that the leader knows it to have.
    pub log_end: u64,
}

pub struct Quorum {
    raft: Raft<Types, Machine>,
    store: Store,
    images: watch::Receiver<Arc<Image>>,
    /// Held from reading the image until the decision is applied to it.
    turn: Arc<Mutex<()>>,
}

impl Quorum {
    /// Founds a cluster if the directory is empty. Returns once the image holds every earlier decision.
    pub async fn start(env: Env, config: QuorumConfig) -> Result<Quorum, QuorumError> {
        // Boxed so that openraft's futures are compiled here, and not again in every caller.
        fn boxed(env: Env, config: QuorumConfig) -> BoxFuture<'static, Result<Quorum, QuorumError>> {
            Box::pin(Runtime::scope(env.random.u64(), Quorum::start_seeded(env, config)))
        }
        boxed(env, config).await
    }

    async fn start_seeded(env: Env, config: QuorumConfig) -> Result<Quorum, QuorumError> {
        let id = VoterId { node: config.node_id, directory: config.directory_id };
        let store = Store::open(&env, config.dir.clone(), id).await?;
        let machine = Machine::new(store.clone(), config.snapshot_after_bytes);
        let images = machine.images();
        let raft = Raft::new(id, Arc::new(raft::config()), NoPeers, store.clone(), machine).await;
        let quorum =
            Quorum { raft: raft.map_err(QuorumError::stopped)?, store, images, turn: Arc::default() };
        let started = async {
            quorum.lead(id).await?;
            quorum.found_or_check(&env, config).await
        };
        match started.await {
            Ok(()) => Ok(quorum),
            Err(error) => {
                quorum.shutdown().await;
                Err(quorum.store.failure().unwrap_or(error))
            }
        }
    }

    async fn lead(&self, id: VoterId) -> Result<(), QuorumError> {
        if self.store.has_log() {
            self.raft.trigger().elect(false).await.map_err(QuorumError::stopped)?;
        } else {
            self.raft.initialize(BTreeSet::from([id])).await.map_err(QuorumError::stopped)?;
        }
        // A leader's first entry comes after all earlier ones, and commits them.
        self.wait_for(|metrics| {
            let applied_term = metrics.last_applied.map(|applied| applied.leader_id.term);
            metrics.state.is_leader() && applied_term == Some(metrics.current_term)
        })
        .await
    }

    async fn found_or_check(&self, env: &Env, config: QuorumConfig) -> Result<(), QuorumError> {
        let random_id = || Uuid::from_random(env.random.bytes());
        let cluster_id = config.cluster_id.clone().unwrap_or_else(|| random_id().to_string());
        let founding = self.decide(|image| controller::found_cluster(image, cluster_id, random_id()));
        founding.await.map_err(|error| QuorumError::stopped(error.message))?;

        let image = self.image();
        if let Some(configured) = config.cluster_id.filter(|id| id != image.cluster_id()) {
            return Err(QuorumError::WrongCluster { stored: image.cluster_id().into(), configured });
        }
        Ok(())
    }

    /// The latest committed state.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Makes a decision on the latest image and commits its records, one decision at a time.
    ///
    /// If the caller stops waiting, the decision is either never made or carried through.
    pub async fn decide<T>(&self, decide: impl FnOnce(&Image) -> Decision<T>) -> Result<T, ApiError> {
        let turn = self.turn.clone().lock_owned().await;
        let (records, answer) = decide(&self.image())?;
        if !records.is_empty() {
            let commit = self.commit(&records);
            let task = tokio::spawn(async move {
                let _turn = turn;
                commit.await
            });
            task.await.map_err(not_committed)??;
        }
        Ok(answer)
    }

    fn commit(&self, records: &[MetadataRecord]) -> BoxFuture<'static, Result<(), ApiError>> {
        let batch = RecordBatch::new(records);
        let may_use_reserve = records.iter().all(MetadataRecord::may_use_reserve);
        let (raft, store) = (self.raft.clone(), self.store.clone());
        Box::pin(async move {
            if batch.size() > MAX_DECISION_BYTES {
                let message = format!(
                    "This change takes {} bytes, and the limit is {MAX_DECISION_BYTES}; split the request.",
                    batch.size()
                );
                return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
            }
            store.claim(batch.size() + ENTRY_OVERHEAD_BYTES, may_use_reserve).await.map_err(|error| {
                tracing::warn!(%error, "refused a change because the metadata journal cannot grow");
                let message = format!("The metadata cannot be stored: {error}; free disk space and retry.");
                ApiError::new(ErrorCode::KAFKA_STORAGE_ERROR, message)
            })?;
            raft.client_write(batch).await.map(drop).map_err(not_committed)
        })
    }

    pub fn status(&self) -> QuorumStatus {
        let metrics = self.raft.metrics().borrow_watched().clone();
        // The image is published before a decision returns; Raft's metrics follow a moment later.
        let committed = self.image().index() + 1;
        let log_end = |voter: VoterId| {
            if voter == metrics.id {
                return committed.max(metrics.last_log_index.map_or(0, |index| index + 1));
            }
            let matched = metrics.replication.as_ref().and_then(|progress| *progress.get(&voter)?);
            matched.map_or(0, |id| id.index + 1)
        };
        let describe = |id: VoterId| Voter { id: id.node, directory_id: id.directory, log_end: log_end(id) };
        QuorumStatus {
            leader: metrics.current_leader.filter(|_| metrics.running_state.is_ok()).map(|id| id.node),
            term: metrics.current_term,
            committed,
            voters: metrics.membership_config.voter_ids().map(describe).collect(),
        }
    }

    /// Resolves if the quorum stops for any reason but `shutdown`.
    pub async fn failed(&self) -> QuorumError {
        let stopped = self.wait_for(|_| false).await;
        let was_asked = self.raft.metrics().borrow_watched().running_state == Err(Fatal::Stopped);
        match stopped {
            Err(error) if !was_asked => self.store.failure().unwrap_or(error),
            _ => std::future::pending().await,
        }
    }

    /// Lets the decision in progress finish. Later ones are refused.
    pub async fn shutdown(&self) {
        let _turn = self.turn.lock().await;
        if let Err(error) = self.raft.shutdown().await {
            tracing::error!(%error, "the metadata quorum did not stop cleanly");
        }
    }

    async fn wait_for(&self, condition: impl Fn(&RaftMetrics<Types>) -> bool) -> Result<(), QuorumError> {
        let mut metrics = self.raft.metrics();
        loop {
            {
                let current = metrics.borrow_watched();
                current.running_state.as_ref().map_err(QuorumError::stopped)?;
                if condition(&current) {
                    return Ok(());
                }
            }
            metrics.changed().await.map_err(|_| QuorumError::stopped("its task ended unexpectedly"))?;
        }
    }
}

/// The entry may be on the disk all the same, so the client is told to ask again, not that it failed.
fn not_committed(cause: impl std::fmt::Display) -> ApiError {
    let message = format!("The metadata quorum could not confirm the change: {cause}; retry.");
    ApiError::new(ErrorCode::NOT_CONTROLLER, message)
}

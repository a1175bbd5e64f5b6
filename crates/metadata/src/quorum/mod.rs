//! The Raft quorum that orders and keeps the controller's decisions.
//!
//! openraft does the consensus. `member` describes a node's life around it, `protocol` what nodes say to
//! each other, and `store` what they keep.

mod belonging;
mod cluster;
mod config;
mod decide;
mod election;
mod error;
mod follow;
mod format1;
mod founding;
mod frames;
mod journal;
mod lead;
mod machine;
mod member;
mod network;
mod polls;
mod protocol;
mod raft;
mod recovery;
mod roster;
mod search;
mod serve;
mod status;
mod store;
mod stored;
mod voters;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
pub use config::{Peer, QUORUM_FOLDER, QuorumConfig};
use decide::not_controller;
pub use error::QuorumError;
use futures_util::future::BoxFuture;
pub use journal::JOURNAL_FILE;
use kasen_env::Env;
use kasen_wire::{ApiError, NodeId, Uuid};
use member::Member;
pub use protocol::{MAX_QUORUM_MESSAGE_BYTES, QUORUM_API_KEY};
use raft::{Runtime, VoterId};
pub use recovery::{Recovery, RecoveryError, Survivor};
pub use status::{Leader, Leadership, Progress, QuorumStatus};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::{Decision, Endpoint, Image};

pub struct Quorum {
    member: Arc<Member>,
    /// [`Member::run`], which thus ends with this value.
    task: Mutex<JoinSet<()>>,
    /// A copy of [`Member::joined_at`] that is read without a lock.
    joined_at: OnceLock<u64>,
}

// Futures are boxed so that openraft's are compiled here, and not again in every caller.
impl Quorum {
    /// Opens the journal and waits for no other node. From now on, requests must reach [`Quorum::serve`].
    pub fn start(env: Env, config: QuorumConfig) -> BoxFuture<'static, Result<Quorum, QuorumError>> {
        Box::pin(Runtime::scope(env.random.u64(), async {
            let member = Arc::new(Member::open(env, config).await?);
            let mut task = JoinSet::new();
            task.spawn(member.clone().run());
            Ok(Quorum { member, task: Mutex::new(task), joined_at: OnceLock::new() })
        }))
    }

    /// Answers a request with the key [`QUORUM_API_KEY`]. A poll may take half a second.
    pub fn serve(&self, version: i16, body: Bytes) -> BoxFuture<'_, Vec<u8>> {
        Box::pin(async move { self.member.serve(version, &body).await })
    }

    /// Waits until the image has caught up with a leader. Before that it may be empty or stale.
    pub async fn joined(&self) -> Result<(), QuorumError> {
        let (mut joined_at, mut images) = (self.member.joined_at.subscribe(), self.images());
        let caught_up = async {
            let index = joined_at.wait_for(Option::is_some).await.ok().and_then(|index| *index)?;
            images.wait_for(|image| image.index() >= index).await.ok().map(drop)
        };
        tokio::select! {
            biased;
            error = self.failed() => Err(error),
            Some(()) = caught_up => Ok(()),
        }
    }

    /// Whether `image` holds all that was committed before this node started.
    pub fn is_caught_up(&self, image: &Image) -> bool {
        let learn = || self.member.joined_at.borrow().map(|index| self.joined_at.get_or_init(|| index));
        self.joined_at.get().or_else(learn).is_some_and(|&index| image.index() >= index)
    }

    /// Resolves if the quorum stops for any reason but `shutdown`.
    pub async fn failed(&self) -> QuorumError {
        let mut failure = self.member.failure.subscribe();
        let failure = failure.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone());
        failure.expect("the sender lives as long as the quorum")
    }

    /// The latest committed state.
    pub fn image(&self) -> Arc<Image> {
        self.member.image()
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.member.images.clone()
    }

    pub fn leadership(&self) -> watch::Receiver<Leadership> {
        self.member.leadership.subscribe()
    }

    pub fn status(&self) -> QuorumStatus {
        self.member.status()
    }

    /// On the leader, makes a decision on the latest image and commits its records, one decision at a time.
    ///
    /// If the caller stops waiting, or is told that the change is unconfirmed, it may still take effect.
    pub async fn decide<T>(&self, decide: impl FnOnce(&Image) -> Decision<T>) -> Result<T, ApiError> {
        self.leader()?.decide(decide).await
    }

    /// On the leader, gives a vote to a controller that is an observer, or becomes one within `patience`.
    pub fn add_voter(
        &self,
        node: NodeId,
        directory: Uuid,
        address: Endpoint,
        patience: Duration,
    ) -> BoxFuture<'_, Result<(), ApiError>> {
        Box::pin(
            async move { self.leader()?.add_voter(VoterId { node, directory }, address, patience).await },
        )
    }

    /// On the leader, makes a voter an observer, which it stays until it is added again.
    pub fn remove_voter(&self, node: NodeId, directory: Uuid) -> BoxFuture<'_, Result<(), ApiError>> {
        Box::pin(async move { self.leader()?.remove_voter(VoterId { node, directory }).await })
    }

    fn leader(&self) -> Result<&Arc<Member>, ApiError> {
        if self.member.leadership.borrow().is_active { Ok(&self.member) } else { Err(not_controller()) }
    }

    /// Lets the decision in progress finish, and hands over leadership. Requests must be served meanwhile.
    pub fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let member = &self.member;
            let _turn = timeout(member.config.request_timeout, member.take_turn()).await;
            self.task.lock().await.shutdown().await;
            let was_leading = member.reign.borrow().is_some();
            member.lose_leader();
            if was_leading {
                member.hand_over().await;
            }
            member.stop().await;
        })
    }
}

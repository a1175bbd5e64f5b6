//! Internal to Kasen: listeners, request handlers, and the drivers that join logs, metadata and groups.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod admin;
mod api;
mod cleanup;
mod connection;
mod directories;
mod fetch;
mod groups;
mod listener;
mod log_settings;
mod metrics;
mod outbox;
mod reconciler;
mod start;
#[cfg(test)]
mod storage_tests;
mod view;

use std::ops::Range;
use std::sync::Arc;

use kasen_env::Env;
use kasen_log::{LogDirectory, LogError};
use kasen_metadata::{Decision, Image, Quorum};
use kasen_wire::{ApiError, NodeId, Timestamp};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::Endpoint;
pub use start::StartError;
use view::{View, Views};

/// One running node.
pub struct Broker {
    env: Env,
    node_id: NodeId,
    endpoints: Vec<Endpoint>,
    quorum: Quorum,
    views: Views,
    /// `log.dirs`, and then `metadata.log.dir` if it is none of them.
    directories: Vec<Arc<LogDirectory>>,
    groups: groups::Groups,
    admissions: Arc<listener::Admissions>,
    fetch_sessions: fetch::Sessions,
    /// What is left of the block that the controller last gave this node.
    producer_ids: tokio::sync::Mutex<Range<i64>>,
    traffic: metrics::Traffic,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
#[error("not everything could be flushed, so the next start will run recovery: {0}")]
pub struct ShutdownError(LogError);

impl Broker {
    /// The client listeners, as advertised.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    pub fn cluster_id(&self) -> String {
        self.view().image.cluster_id().to_owned()
    }

    /// Partitions that failed to open or load do not count against it: the others can be served.
    pub fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled() && self.groups.is_settled()
    }

    /// Resolves, with the cause, if the node cannot go on.
    pub async fn failed(&self) -> String {
        self.quorum.failed().await.to_string()
    }

    /// Closes every connection and flushes every log.
    pub async fn shutdown(&self) -> Result<(), ShutdownError> {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.groups.shutdown().await;
        // First, because closing a directory gives up its lock.
        self.quorum.shutdown().await;
        let closed =
            futures_util::future::join_all(self.directories.iter().map(|directory| directory.close())).await;
        closed.into_iter().collect::<Result<(), _>>().map_err(ShutdownError)
    }

    fn view(&self) -> Arc<View> {
        self.views.current()
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.env.clock.now_ms())
    }

    /// Commits a controller decision, and waits until this node has put it into effect.
    async fn decide<T>(&self, decision: impl FnOnce(&Image) -> Decision<T>) -> Result<T, ApiError> {
        let outcome = self.quorum.decide(decision).await;
        // After a refusal too: a caller told that a topic exists expects to find it.
        self.catch_up().await;
        outcome
    }

    /// Waits until the view shows all that has been committed.
    async fn catch_up(&self) {
        let committed = self.quorum.image().index();
        let mut views = self.views.subscribe();
        views.wait_for(|view| view.image.index() >= committed).await.expect("the broker holds the sender");
    }

    /// Wraps a task so that shutdown ends it and waits for that.
    fn until_stopped<F: Future<Output = ()>>(&self, task: F) -> impl Future<Output = ()> + use<F> {
        // A token of its own, since polling one takes its lock.
        let stopping = self.stopping.child_token();
        self.tasks.track_future(async move {
            stopping.run_until_cancelled(task).await;
        })
    }
}

//! Starting a node, in an order that touches no data until the ports and locks are ours.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_env::Env;
use kasen_log::{ClusterIdentity, DirectoryError, LogDirectory};
use kasen_metadata::controller::{self, Registration};
use kasen_metadata::{Quorum, QuorumConfig, QuorumError};
use kasen_settings::{Address, Settings};
use kasen_wire::{ApiError, NodeId, Uuid};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::directories::Directories;
use crate::groups::Groups;
use crate::listener::BoundListener;
use crate::reconciler::Reconciler;
use crate::{Broker, cleanup};

const QUORUM_FOLDER: &str = "__cluster_metadata";

/// Each is one line that names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {}", listen_advice(.cause))]
    Listen { address: Address, cause: io::Error },
    #[error(transparent)]
    Directory(#[from] DirectoryError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error(
        "{} belongs to a cluster whose metadata is not in {}; restore that folder or correct log.dirs and \
         metadata.log.dir",
        .directory.display(), .expected.display()
    )]
    MetadataMissing { directory: PathBuf, expected: PathBuf },
    #[error(
        "the log directory that was at {path} (id {id}) is missing; mount it and list it in log.dirs, or \
         add its id to log.dirs.abandoned to lose its records"
    )]
    DirectoryMissing { path: String, id: Uuid },
    #[error(
        "{path} (id {id}) is both in log.dirs and in log.dirs.abandoned; remove it from one of them, or \
         empty it"
    )]
    AbandonedDirectoryPresent { path: String, id: Uuid },
    #[error("cannot register this node: {}", .0.message)]
    Register(ApiError),
}

fn listen_advice(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            "the port is in use; stop the program that holds it, or choose another port in listeners"
                .to_owned()
        }
        _ => format!("{cause}; choose an address of this machine and a permitted port in listeners"),
    }
}

impl Broker {
    /// Returns once the node serves. Its background tasks run on the caller's runtime.
    pub async fn start(env: Env, settings: Settings) -> Result<Arc<Broker>, StartError> {
        let node_id = NodeId(settings.node_id);
        let mut listeners = Vec::new();
        for listener in &settings.listeners {
            listeners.push(BoundListener::bind(&env, listener).await?);
        }

        let mut directories = Directories::open_used(&env, &settings).await?;
        let quorum_dir = settings.metadata_log_dir.join(QUORUM_FOLDER);
        directories.refuse_second_founding(&quorum_dir).await?;
        let directory_id = directories.open(&settings.metadata_log_dir).await?.identity().directory_id;
        let config = QuorumConfig {
            cluster_id: settings.cluster_id.clone(),
            snapshot_after_bytes: settings.metadata_snapshot_bytes,
            ..QuorumConfig::new(quorum_dir, node_id, directory_id)
        };
        let quorum = Quorum::start(env.clone(), config).await?;
        let endpoints = listeners.iter().map(|listener| {
            let endpoint = &listener.endpoint;
            (
                endpoint.listener.clone(),
                kasen_metadata::Endpoint { host: endpoint.host.clone(), port: endpoint.port },
            )
        });
        let endpoints = BTreeMap::from_iter(endpoints);
        let rack = settings.rack.clone();
        let registration =
            |log_directories| Registration { id: node_id, directory_id, log_directories, rack, endpoints };
        let directories = match join(&quorum, node_id, directories, registration).await {
            Ok(directories) => directories,
            Err(error) => {
                quorum.shutdown().await;
                return Err(error);
            }
        };

        let log_directories = directories[..settings.log_dirs.len()].to_vec();
        let reconciler = Reconciler::start(env.clone(), settings, log_directories, &quorum).await;
        let views = reconciler.views();
        let client_listeners = listeners.iter().filter(|listener| !listener.is_controller);
        let broker = Arc::new(Broker {
            endpoints: client_listeners.map(|listener| listener.endpoint.clone()).collect(),
            groups: Groups::start(env.clone(), views.clone()),
            env,
            node_id,
            quorum,
            views,
            directories,
            admissions: Default::default(),
            fetch_sessions: Default::default(),
            producer_ids: Default::default(),
            traffic: Default::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        broker.run(reconciler, listeners);
        Ok(broker)
    }

    fn run(self: &Arc<Self>, reconciler: Reconciler, listeners: Vec<BoundListener>) {
        let broker = self.clone();
        tokio::spawn(self.until_stopped(async move { reconciler.run(&broker.quorum).await }));
        for (index, directory) in self.directories.iter().cloned().enumerate() {
            tokio::spawn(async move { directory.maintain().await });
            tokio::spawn(self.until_stopped(cleanup::enforce_retention(self.views.clone(), index)));
            tokio::spawn(self.until_stopped(cleanup::compact(self.views.clone(), index)));
        }
        for listener in listeners {
            tokio::spawn(self.until_stopped(listener.accept_connections(self.clone())));
        }
    }
}

/// Registers this node, and returns all its directories.
async fn join(
    quorum: &Quorum,
    node_id: NodeId,
    mut directories: Directories<'_>,
    registration: impl FnOnce(BTreeMap<Uuid, String>) -> Registration,
) -> Result<Vec<Arc<LogDirectory>>, StartError> {
    let image = quorum.image();
    if let Some(last_run) = image.broker(node_id) {
        directories.refuse_loss(last_run)?;
    }
    let all = directories.open_all().await?;
    for directory in &all {
        let cluster =
            ClusterIdentity { founding_id: image.founding_id(), cluster_id: image.cluster_id().to_owned() };
        directory.join_cluster(cluster).await?;
    }
    let registration = registration(directories.for_logs());
    quorum
        .decide(|image| controller::register_broker(image, registration))
        .await
        .map_err(StartError::Register)?;
    Ok(all)
}

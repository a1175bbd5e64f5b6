//! Starting a node, in an order that touches no data until the ports and locks are ours.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kasen_env::Env;
use kasen_log::{ClusterIdentity, DirectoryError, LogDirectory};
use kasen_metadata::controller::{self, Registration};
use kasen_metadata::{Quorum, QuorumConfig, QuorumError};
use kasen_settings::{Address, Settings};
use kasen_wire::{ApiError, NodeId};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::groups::Groups;
use crate::listener::BoundListener;
use crate::log_settings::directory_config;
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

        let mut paths = settings.log_dirs.clone();
        let metadata_index =
            paths.iter().position(|path| *path == settings.metadata_log_dir).unwrap_or_else(|| {
                paths.push(settings.metadata_log_dir.clone());
                paths.len() - 1
            });
        let mut directories = Vec::new();
        for path in &paths {
            directories
                .push(LogDirectory::open(&env, path, node_id, directory_config(&env, &settings)).await?);
        }

        let directory_id = directories[metadata_index].identity().directory_id;
        let config = QuorumConfig {
            cluster_id: settings.cluster_id.clone(),
            snapshot_after_bytes: settings.metadata_snapshot_bytes,
            ..QuorumConfig::new(settings.metadata_log_dir.join(QUORUM_FOLDER), node_id, directory_id)
        };
        refuse_second_founding(&env, &directories, &config.dir).await?;
        let quorum = Quorum::start(env.clone(), config).await?;
        let endpoints = listeners.iter().map(|listener| {
            let endpoint = &listener.endpoint;
            (
                endpoint.listener.clone(),
                kasen_metadata::Endpoint { host: endpoint.host.clone(), port: endpoint.port },
            )
        });
        let endpoints = BTreeMap::from_iter(endpoints);
        let registration = Registration { id: node_id, directory_id, rack: settings.rack.clone(), endpoints };
        if let Err(error) = join(&quorum, &directories, registration).await {
            quorum.shutdown().await;
            return Err(error);
        }

        let log_directories = directories[..settings.log_dirs.len()].to_vec();
        let reconciler = Reconciler::start(env.clone(), settings, log_directories, quorum.image()).await;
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

/// An empty quorum would found a new cluster, to which the old one's logs would be unknown.
async fn refuse_second_founding(
    env: &Env,
    directories: &[Arc<LogDirectory>],
    quorum_dir: &Path,
) -> Result<(), StartError> {
    let Some(member) = directories.iter().find(|directory| directory.identity().cluster.is_some()) else {
        return Ok(());
    };
    let (fs, path) = (env.fs.clone(), quorum_dir.to_owned());
    let listing = member.pool().run(move || fs.list(&path)).await;
    if listing.map_or_else(
        |error| error.kind() == io::ErrorKind::NotFound,
        |files| files.iter().all(|file| file.name.ends_with(".tmp")),
    ) {
        return Err(StartError::MetadataMissing {
            directory: member.path().to_owned(),
            expected: quorum_dir.to_owned(),
        });
    }
    Ok(())
}

async fn join(
    quorum: &Quorum,
    directories: &[Arc<LogDirectory>],
    registration: Registration,
) -> Result<(), StartError> {
    let image = quorum.image();
    for directory in directories {
        let cluster =
            ClusterIdentity { founding_id: image.founding_id(), cluster_id: image.cluster_id().to_owned() };
        directory.join_cluster(cluster).await?;
    }
    quorum
        .decide(|image| controller::register_broker(image, registration))
        .await
        .map_err(StartError::Register)?;
    Ok(())
}

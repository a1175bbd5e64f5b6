//! Opening a node, in an order that touches no data until the ports and locks are ours.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_log::DirectoryError;
use kasen_metadata::{Endpoint, Peer, QUORUM_FOLDER, Quorum, QuorumConfig, QuorumError};
use kasen_settings::{Address, Settings};
use kasen_store::Store;
use kasen_wire::{ApiError, NodeId, Uuid};
use tokio::sync::watch;

use crate::control::{self, Control};
use crate::directories::Directories;
use crate::groups::Groups;
use crate::lifecycle::{Phase, Unjoined};
use crate::listener::BoundListener;
use crate::security::Security;
use crate::tiering::Tiering;
use crate::transactions::Transactions;
use crate::view::Views;
use crate::{Broker, Certificates, reconciler};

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
    #[error("cannot secure the listener {listener}: {cause}")]
    Security { listener: String, cause: String },
    #[error("cannot use the object store: {cause}; correct remote.storage.url and remote.storage.option.*")]
    Store { cause: String },
    #[error("the topic {topic} is tiered; set remote.storage.url on this broker as on the others")]
    StoreMissing { topic: String },
    #[error("{0}")]
    FirstUsers(String),
    #[error("cannot register this node: {}", .0.message)]
    Register(ApiError),
    #[error(
        "could not register within initial.broker.registration.timeout.ms ({} ms); start a majority of the \
         controllers, and check controller.quorum.voters or controller.quorum.bootstrap.servers",
        .limit.as_millis()
    )]
    RegistrationTimedOut { limit: Duration },
    #[error("another process has registered with node.id {node}; run only one, or give each its own id")]
    Superseded { node: NodeId },
    #[error("node {node} was unregistered from the cluster; start it again if it is to be a member")]
    Unregistered { node: NodeId },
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
    /// [`Broker::open`] and [`Broker::join`] in one.
    pub async fn start(env: Env, settings: Settings) -> Result<Arc<Broker>, StartError> {
        let broker = Broker::open(env, settings).await?;
        let Err(cause) = broker.join().await else { return Ok(broker) };
        if let Err(error) = broker.shutdown().await {
            tracing::error!(%error, "cannot close the node after its failed start");
        }
        Err(cause)
    }

    /// Takes the ports and directories, and starts the quorum, without waiting for any other node.
    /// Background tasks run on the caller's runtime.
    pub async fn open(env: Env, settings: Settings) -> Result<Arc<Broker>, StartError> {
        Broker::open_with_store(env, settings, None).await
    }

    /// `store` stands in for the one that `remote.storage.url` names.
    pub async fn open_with_store(
        env: Env,
        settings: Settings,
        store: Option<Arc<dyn Store>>,
    ) -> Result<Arc<Broker>, StartError> {
        let certificates = Arc::new(Certificates::load(&env, &settings)?);
        Broker::assemble(env, settings, certificates, store).await
    }

    /// For a caller that needed the certificates first. The node keeps them up to date.
    pub async fn open_with(
        env: Env,
        settings: Settings,
        certificates: Arc<Certificates>,
    ) -> Result<Arc<Broker>, StartError> {
        Broker::assemble(env, settings, certificates, None).await
    }

    async fn assemble(
        env: Env,
        settings: Settings,
        certificates: Arc<Certificates>,
        store: Option<Arc<dyn Store>>,
    ) -> Result<Arc<Broker>, StartError> {
        let security = Security::new(&env, &settings, certificates).await?;
        let tiering = Tiering::open(&env, &settings, store).await?;
        let (mut controller_listeners, mut client_listeners) = (Vec::new(), Vec::new());
        for listener in &settings.listeners {
            let kind = if listener.is_controller { &mut controller_listeners } else { &mut client_listeners };
            kind.push(BoundListener::bind(&env, listener).await?);
        }
        let mut directories = Directories::open_used(&env, &settings).await?;
        let address = controller_listeners.first().map(|listener| listener.endpoint.address());
        let config = quorum_config(&settings, address, &mut directories).await?;
        let directory_id = config.directory_id;
        let quorum =
            Quorum::start(Env { net: security.to_controllers.clone(), ..env.clone() }, config).await?;

        let views = Views::new(settings.clone());
        let broker = Arc::new_cyclic(|this| Broker {
            this: this.clone(),
            node_id: NodeId(settings.node_id),
            directory_id,
            quotas: crate::quotas::Enforcement::new(&settings),
            settings: Arc::new(settings),
            endpoints: client_listeners.iter().map(|listener| listener.endpoint.clone()).collect(),
            groups: Groups::start(env.clone(), views.clone()),
            transactions: Transactions::start(env.clone(), views.clone(), this.clone()),
            env,
            security,
            tiering,
            quorum,
            control: Control::new(),
            views,
            storage: Default::default(),
            replication: Default::default(),
            admissions: Default::default(),
            fetch_sessions: Default::default(),
            joint_appends: Default::default(),
            producer_ids: Default::default(),
            peers: Default::default(),
            compaction: Default::default(),
            balancer: Default::default(),
            mirroring: Default::default(),
            monitor: Default::default(),
            traffic: Default::default(),
            service_calls: Default::default(),
            judge: Default::default(),
            repaired_transactions: Default::default(),
            unjoined: Some(Unjoined { directories, client_listeners }).into(),
            phase: watch::Sender::new(Phase::FindingQuorum),
            epoch: Default::default(),
            draining: Default::default(),
            clients: Default::default(),
            stopping: Default::default(),
            tasks: Default::default(),
            left_quorum: Default::default(),
        });
        Security::attach(&broker);
        controller_listeners.into_iter().for_each(|listener| listener.start(&broker));
        reconciler::start(&broker);
        if broker.settings.is_controller {
            tokio::spawn(broker.until_stopped(control::lead(broker.clone())));
        }
        Ok(broker)
    }
}

async fn quorum_config(
    settings: &Settings,
    address: Option<Endpoint>,
    directories: &mut Directories,
) -> Result<QuorumConfig, StartError> {
    let (node_id, quorum) = (NodeId(settings.node_id), &settings.quorum);
    let peer = |id, at: &Address| Peer { id, address: Endpoint { host: at.host.clone(), port: at.port } };
    let voters = quorum.voters.iter().map(|(&id, at)| peer(Some(NodeId(id)), at));
    let peers: Vec<Peer> = voters.chain(quorum.bootstrap_servers.iter().map(|at| peer(None, at))).collect();

    // A node that has lost its journal must neither found a second cluster nor vote twice in a term.
    let dir = settings.metadata_log_dir.join(QUORUM_FOLDER);
    if peers.iter().all(|peer| peer.id == Some(node_id) || Some(&peer.address) == address.as_ref()) {
        directories.refuse_second_founding(&dir).await?;
    }
    let identity = directories.open(&settings.metadata_log_dir).await?.identity();
    if settings.is_controller && identity.cluster.is_some() {
        directories.refuse_second_founding(&dir).await?;
    }
    Ok(QuorumConfig {
        cluster_id: settings.cluster_id.clone(),
        snapshot_after_bytes: settings.metadata_snapshot_bytes,
        is_controller: settings.is_controller,
        address,
        peers,
        auto_join: quorum.auto_join,
        member_of: directories.cluster().map(|cluster| cluster.founding_id),
        fetch_timeout: quorum.fetch_timeout,
        election_timeout: quorum.election_timeout,
        request_timeout: quorum.request_timeout,
        retry_backoff: quorum.retry_backoff,
        ..QuorumConfig::new(dir, node_id, identity.directory_id)
    })
}

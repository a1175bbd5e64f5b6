//! Internal to Kasen: the SQL service. Every node that runs it follows the catalogue, runs an instance of every
//! persistent query, and answers ksqlDB's routes.

mod api;
mod book;
mod cluster;
mod observe;
mod peers;
mod pull;
mod push;
mod supervisor;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use book::Book;
use kasen_client::{Admin, Client, ClientConfig, Producer, ProducerConfig};
use kasen_registry::Registry;
use kasen_service::{Attachment, Host, Ledger, Link};
use kasen_settings::SqlSettings;
use kasen_sql::{Error, Reason, Result};
use tokio::runtime::Handle;

/// For planning, and for reading state.
const WORKERS: usize = 32;
const API_TIMEOUT: Duration = Duration::from_secs(15);

/// It has no thread and makes no connection until it is first used, here or on another node.
pub struct Service {
    limits: SqlSettings,
    state_dir: PathBuf,
    registry: Arc<Registry>,
    /// Absent where the node does not run that service.
    connectors: Option<Arc<kasen_connect::Service>>,
    attachment: OnceLock<Attachment>,
    running: OnceLock<Result<Arc<Node>>>,
    samples: parking_lot::Mutex<observe::Samples>,
}

/// The service, once it runs.
struct Node {
    limits: SqlSettings,
    state_dir: PathBuf,
    registry: Arc<Registry>,
    connectors: Option<Arc<kasen_connect::Service>>,
    link: Link,
    host: Arc<dyn Host>,
    runtime: Handle,
    ledger: Ledger<Book>,
    /// These two are used on `runtime` alone.
    admin: Admin,
    producer: Producer,
    instances: supervisor::Instances,
    pushes: push::Pushes,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Reason::Unavailable.because(cause)
}

/// So that the ledger's errors and SQL's can be returned together.
struct Failure(Error);

impl From<kasen_service::Error> for Failure {
    fn from(error: kasen_service::Error) -> Failure {
        Failure(unavailable(error))
    }
}

impl Service {
    pub fn new(
        limits: SqlSettings,
        state_dir: PathBuf,
        registry: Arc<Registry>,
        connectors: Option<Arc<kasen_connect::Service>>,
    ) -> Service {
        Service {
            limits,
            state_dir,
            registry,
            connectors,
            attachment: OnceLock::new(),
            running: OnceLock::new(),
            samples: Default::default(),
        }
    }

    pub fn attach(&self, attachment: Attachment) {
        self.attachment.get_or_init(|| attachment);
    }

    /// Starts the queries that there are.
    pub fn wake(&self) {
        if let Err(error) = self.node() {
            tracing::error!(%error, "the SQL service cannot start");
        }
    }

    /// Commits, and hands the queries' work to the other nodes.
    pub async fn stop(&self) {
        if let Some(Ok(node)) = self.running.get() {
            node.pushes.close_all();
            node.instances.stop().await;
        }
    }

    fn attached(&self) -> Result<&(Link, Arc<dyn Host>)> {
        let attachment = self.attachment.get().ok_or_else(|| unavailable("the node is starting"))?;
        attachment.as_ref().map_err(unavailable)
    }

    fn node(&self) -> Result<Arc<Node>> {
        let (link, host) = self.attached()?;
        self.running.get_or_init(|| self.start(link.clone(), host.clone())).clone()
    }

    fn start(&self, link: Link, host: Arc<dyn Host>) -> Result<Arc<Node>> {
        let runtime = kasen_service::start_runtime(WORKERS).map_err(unavailable)?;
        let (client, _within) = (connect(&link)?, runtime.enter());
        let mut writing = ProducerConfig::default();
        (writing.linger, writing.max_block) = (Duration::ZERO, API_TIMEOUT);
        let node = Arc::new(Node {
            limits: self.limits,
            state_dir: self.state_dir.clone(),
            registry: self.registry.clone(),
            connectors: self.connectors.clone(),
            ledger: Ledger::new(&link).map_err(unavailable)?,
            admin: Admin::new(&client),
            producer: Producer::new(&client, writing).map_err(unavailable)?,
            instances: Default::default(),
            pushes: Default::default(),
            runtime: runtime.clone(),
            link,
            host,
        });
        let supervised = node.clone();
        in_background(async move || supervisor::supervise(supervised).await).map(|()| node)
    }
}

fn client_config(link: &Link) -> ClientConfig {
    let mut config = ClientConfig::new(&link.bootstrap_servers);
    (config.client_id, config.api_timeout) = ("kasen-sql".to_owned(), API_TIMEOUT);
    config
}

fn connect(link: &Link) -> Result<Client> {
    Client::with_env(client_config(link), link.env.clone()).map_err(unavailable)
}

/// Runs work on a thread of its own, which gives way to the broker's.
fn in_background(work: impl AsyncFnOnce() + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(unavailable)?;
    let run = move || {
        kasen_service::give_way();
        runtime.block_on(work());
    };
    kasen_service::thread().spawn(run).map(drop).map_err(unavailable)
}

impl Node {
    /// The work goes on to its end even if the caller leaves.
    async fn run<T: Send + 'static, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Node>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let work = work(self.clone());
        kasen_service::joined(self.runtime.spawn(async { work.await.map_err(Failure) }))
            .await
            .map_err(|it| it.0)
    }

    /// For what takes long, or waits for a disk or for [`Node::wait`].
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Node>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let node = self.clone();
        kasen_service::joined(self.runtime.spawn_blocking(move || work(&node).map_err(Failure)))
            .await
            .map_err(|it| it.0)
    }

    /// Like `run`, from any thread but the runtime's own.
    fn wait<T: Send + 'static, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Node>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let ((send, receive), work) = (std::sync::mpsc::sync_channel(1), work(self.clone()));
        self.runtime.spawn(async move { send.send(work.await) });
        receive
            .recv()
            .unwrap_or_else(|_| Err(unavailable("the request met a bug in Kasen; please report it")))
    }

    /// With every change that was answered before this call, through whichever node.
    async fn newest(self: &Arc<Self>) -> Result<Arc<Book>> {
        self.run(async |node| node.ledger.newest().await.map_err(unavailable)).await
    }
}

//! Internal to Kasen: the service that runs connectors. Every node that runs it follows their definitions, runs its
//! share of their tasks, and answers Kafka Connect's routes. What a connector is written against is public as
//! `kasen::connect`.

mod api;
mod blueprint;
mod book;
pub mod convert;
pub mod data;
mod members;
mod metrics;
mod peers;
pub mod plugin;
mod positions;
mod reference;
mod renewal;
mod secrets;
mod supervisor;
mod task;
mod transform;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use api::{Action, Refusal, Verb};
use book::Book;
use kasen_client::{Admin, Client, ClientConfig};
use kasen_registry::Registry;
use kasen_service::{Attachment, Host, Ledger, Link};
use kasen_settings::ConnectSettings;
use plugin::{Error, Plugin, Result, Roots};
use positions::Positions;
pub use reference::reference;
pub use secrets::HIDDEN;
pub use task::{Inbox, Outbox, Request};
use tokio::runtime::Handle;

/// For checking configurations, each of which may wait for another server.
const WORKERS: usize = 8;
const API_TIMEOUT: Duration = Duration::from_secs(15);

/// It has no thread and makes no connection until it is first used, here or on another node.
pub struct Service {
    site: Arc<Site>,
    attachment: OnceLock<Attachment>,
    running: OnceLock<Result<Arc<Node>>>,
}

/// What a node offers to connectors.
struct Site {
    plugins: Vec<Plugin>,
    files: Roots,
    secrets: Roots,
    registry: Arc<Registry>,
}

/// The service, once it runs.
struct Node {
    site: Arc<Site>,
    link: Link,
    host: Arc<dyn Host>,
    /// The ledgers and the admin are used on it alone.
    runtime: Handle,
    book: Ledger<Book>,
    positions: Ledger<Positions>,
    admin: Admin,
    tasks: supervisor::Tasks,
}

impl Service {
    pub fn new(settings: &ConnectSettings, plugins: Vec<Plugin>, registry: Arc<Registry>) -> Service {
        let files = Roots::new("connect.file.roots", &settings.file_roots);
        let secrets = Roots::new("connect.secret.roots", &settings.secret_roots);
        let site = Arc::new(Site { plugins, files, secrets, registry });
        Service { site, attachment: OnceLock::new(), running: OnceLock::new() }
    }

    pub fn attach(&self, attachment: Attachment) {
        self.attachment.get_or_init(|| attachment);
    }

    /// Starts this node's share of the tasks that there are.
    pub fn wake(&self) {
        if let Err(error) = self.node() {
            tracing::error!(%error, "the connect service cannot start");
        }
    }

    /// Hands the tasks to the other nodes.
    pub async fn stop(&self) {
        if let Some(Ok(node)) = self.running.get() {
            node.tasks.stop().await;
        }
    }

    /// `None` if there is no such connector.
    pub fn is_source(&self, class: &str) -> Option<bool> {
        self.site.plugin(class).map(|it| it.is_source)
    }

    fn attached(&self) -> Result<&(Link, Arc<dyn Host>)> {
        let attachment = self.attachment.get().ok_or_else(|| Error::new("the node is starting"))?;
        attachment.as_ref().map_err(Error::new)
    }

    fn node(&self) -> Result<Arc<Node>> {
        let (link, host) = self.attached()?;
        self.running.get_or_init(|| self.start(link.clone(), host.clone())).clone()
    }

    fn start(&self, link: Link, host: Arc<dyn Host>) -> Result<Arc<Node>> {
        // Connectors' libraries ask for the process's provider. One that is already there serves as well.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = kasen_service::start_runtime(WORKERS)?;
        let _within = runtime.enter();
        let node = Arc::new(Node {
            site: self.site.clone(),
            book: Ledger::new(&link)?,
            positions: Ledger::new(&link)?,
            admin: Admin::new(&connect(&link)?),
            tasks: Default::default(),
            runtime: runtime.clone(),
            link,
            host,
        });
        runtime.spawn(supervisor::supervise(node.clone()));
        Ok(node)
    }
}

fn connect(link: &Link) -> Result<Client> {
    let mut config = ClientConfig::new(&link.bootstrap_servers);
    (config.client_id, config.api_timeout) = ("kasen-connect".to_owned(), API_TIMEOUT);
    Ok(Client::with_env(config, link.env.clone())?)
}

impl Node {
    /// Runs work on the service's thread, to its end even if the caller leaves.
    async fn run<T, E, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Node>) -> F) -> std::result::Result<T, E>
    where
        F: Future<Output = std::result::Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: From<kasen_service::Error> + Send + 'static,
    {
        kasen_service::joined(self.runtime.spawn(work(self.clone()))).await
    }
}

//! Internal to Kasen: the web console's files, and the routes that it needs beyond the broker's.
//!
//! It acts as the node, so each route first checks what the same Kafka requests would need of the visitor.

mod acls;
mod call;
mod decoding;
mod flow;
mod groups;
mod pages;
mod records;
mod refusal;
mod routes;
mod skew;
mod topics;
mod users;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use flow::Surroundings;
use kasen_client::{Admin, Client, ClientConfig};
use kasen_registry::Registry;
use kasen_service::{Attachment, Host, Link};
use refusal::{Refusal, Result};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

const API_TIMEOUT: Duration = Duration::from_secs(10);
/// Requests that read records, live tails among them.
const MAX_READERS: usize = 32;

/// It has no thread and makes no connection until a route other than its files is used.
pub struct Service {
    registry: Arc<Registry>,
    attachment: OnceLock<(Attachment, Arc<dyn Surroundings>)>,
    running: OnceLock<Result<Arc<Node>>>,
}

/// The service, once it runs.
struct Node {
    registry: Arc<Registry>,
    link: Link,
    host: Arc<dyn Host>,
    surroundings: Arc<dyn Surroundings>,
    runtime: Handle,
    admin: Admin,
    readers: Arc<Semaphore>,
}

impl Service {
    pub fn new(registry: Arc<Registry>) -> Service {
        Service { registry, attachment: OnceLock::new(), running: OnceLock::new() }
    }

    pub fn attach(&self, attachment: Attachment, surroundings: Arc<dyn Surroundings>) {
        self.attachment.get_or_init(|| (attachment, surroundings));
    }

    fn node(&self) -> Result<Arc<Node>> {
        let (attachment, surroundings) =
            self.attachment.get().ok_or_else(|| Refusal::unavailable("the node is starting"))?;
        let (link, host) = attachment.as_ref().map_err(Refusal::unavailable)?;
        let start = || {
            Ok(Arc::new(Node {
                registry: self.registry.clone(),
                link: link.clone(),
                host: host.clone(),
                surroundings: surroundings.clone(),
                admin: Admin::new(&connect(link)?),
                runtime: kasen_service::start_runtime(1).map_err(Refusal::unavailable)?,
                readers: Semaphore::new(MAX_READERS).into(),
            }))
        };
        self.running.get_or_init(start).clone()
    }
}

/// Whatever reads or writes records has a client of its own, so that its waiting delays no other request.
fn connect(link: &Link) -> Result<Client> {
    let mut config = ClientConfig::new(&link.bootstrap_servers);
    config.client_id = "kasen-console".to_owned();
    (config.api_timeout, config.request_timeout) = (API_TIMEOUT, API_TIMEOUT);
    Ok(Client::with_env(config, link.env.clone())?)
}

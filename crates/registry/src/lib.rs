//! Internal to Kasen: the schema registry, and the validation of records.
//!
//! It is a client of its own cluster. Every node follows the topic `_schemas`, and any node may write to it.

mod api;
mod compile;
mod error;
mod judge;
mod layout;
mod model;
mod state;
mod store;

use std::sync::{Arc, OnceLock};

use error::{Error, Result};
use kasen_client::Env;
use store::Store;
use tokio::runtime::{Builder, Handle};

/// A panic on a thread of this name fails one request, and need not end the node.
pub const THREAD_NAME: &str = "kasen-registry";
/// For compiling, comparing and validating.
const WORKERS: usize = 2;
/// Schemas nest, and so do the libraries that read them. Only what is touched takes memory.
const STACK_BYTES: usize = 64 << 20;

/// How a service reaches its cluster, with the node's own identity.
pub struct Link {
    pub env: Env,
    pub bootstrap_servers: String,
}

/// It has no thread and makes no connection until it is first used.
#[derive(Default)]
pub struct Registry {
    link: OnceLock<std::result::Result<Link, String>>,
    running: OnceLock<Result<Running>>,
}

struct Running {
    runtime: Handle,
    store: Arc<Store>,
}

impl Registry {
    /// The error says why this node cannot serve it.
    pub fn attach(&self, link: std::result::Result<Link, String>) {
        self.link.get_or_init(|| link);
    }

    fn running(&self) -> Result<&Running> {
        let link = self.link.get().ok_or_else(|| Error::unavailable("the node is starting"))?;
        let link = link.as_ref().map_err(Error::unavailable)?;
        self.running.get_or_init(|| Running::start(link)).as_ref().map_err(Error::clone)
    }

    /// The work goes on to its end even if the caller leaves.
    async fn run<T, F>(&self, work: impl FnOnce(Arc<Store>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Send + 'static,
    {
        let Running { runtime, store } = self.running()?;
        runtime.spawn(work(store.clone())).await.unwrap_or_else(|_| Err(Error::bug()))
    }
}

impl Running {
    fn start(link: &Link) -> Result<Running> {
        let mut builder = Builder::new_current_thread();
        builder
            .enable_all()
            .thread_name(THREAD_NAME)
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(WORKERS);
        let runtime = builder.build().map_err(Error::unavailable)?;
        let running = Running { store: Arc::new(Store::new(link)?), runtime: runtime.handle().clone() };
        let thread = std::thread::Builder::new().name(THREAD_NAME.to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map_err(Error::unavailable)?;
        Ok(running)
    }
}

/// Keeps long work off the thread that follows the topic.
async fn on_worker<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::bug()))
}

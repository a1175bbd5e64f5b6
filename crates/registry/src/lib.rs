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

pub use error::Error;
use error::Result;
use kasen_service::{Link, joined, on_worker};
use store::Store;
use tokio::runtime::Handle;

/// For compiling, comparing and validating.
const WORKERS: usize = 2;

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
        joined(runtime.spawn(work(store.clone()))).await
    }
}

impl Running {
    fn start(link: &Link) -> Result<Running> {
        let store = Arc::new(Store::new(link)?);
        Ok(Running { store, runtime: kasen_service::start_runtime(WORKERS).map_err(Error::unavailable)? })
    }
}

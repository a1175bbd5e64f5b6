//! Running a topology against a cluster.
//!
//! An `instance` takes part in the group, and has a `crew` of tasks. Each `task` has its own transactional id, and
//! takes it before it reads its state or its offsets. That fences whoever had the task before, so results are exact
//! whatever the group decides: the group only spreads the work.

mod application;
mod assignor;
mod commit;
mod crew;
mod deploy;
mod global;
mod inputs;
mod instance;
mod memory;
mod query;
mod reader;
mod register;
mod replica;
mod resume;
mod savepoint;
mod session;
mod snapshot;
mod snapshotter;
mod task;
mod vault;
mod work;

use std::time::SystemTime;

pub use application::Application;
pub use query::{Bookmark, Owner, QueryError, Scan};
pub use resume::resume_savepoint;
pub use savepoint::{reset, take_savepoint};

use crate::config::millis;
use crate::{Error, Result};

/// Milliseconds since 1970.
fn wall_clock() -> i64 {
    millis(SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// For work that waits for the disk. fjall answers some kinds of damage with a panic.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::LocalState(error.to_string()))?
}

fn nonce() -> String {
    format!("{:08x}", rand::random::<u32>())
}

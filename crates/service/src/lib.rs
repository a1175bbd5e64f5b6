//! Internal to Kasen: what the services share. Each is a client of its own cluster, runs on threads of its own, and
//! keeps what it must remember in a topic.

mod host;
mod ledger;
mod stage;

use std::fmt::{self, Display};
use std::io;

pub use host::{Attachment, Host};
use kasen_client::Env;
pub use ledger::{Contents, Ledger};
pub use stage::{Stage, StageKind, Stages};
use tokio::runtime::{Builder, Handle};

/// A panic on a thread whose name starts so fails one piece of work, and need not end the node.
pub const THREAD_PREFIXES: [&str; 4] = ["kasen-service", "streams-", "fjall", "lapin"];
/// Schemas and statements nest, and so does the code that reads them. Only what is touched takes memory.
const STACK_BYTES: usize = 64 << 20;

/// How a service reaches its cluster, with the node's own identity.
#[derive(Clone)]
pub struct Link {
    pub env: Env,
    pub bootstrap_servers: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Store,
    Timeout,
    /// The topic's settings could lose what is written.
    Unsafe,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub fault: Fault,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Fault {
    fn because(self, message: impl Display) -> Error {
        Error { fault: self, message: message.to_string() }
    }
}

impl Error {
    fn bug() -> Error {
        Fault::Store.because("The request met a bug in Kasen; please report it, with the node's log")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Gives this thread, and all that it starts, less of the processors than the broker's.
pub fn give_way() {
    // Elsewhere it would be the whole process's.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(19);
}

/// Runs work on this thread, in a runtime whose tasks all end with it.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = builder().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(outcome)
}

fn builder() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_all().thread_name(THREAD_PREFIXES[0]).thread_stack_size(STACK_BYTES);
    builder
}

pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name(THREAD_PREFIXES[0].to_owned()).stack_size(STACK_BYTES)
}

/// One thread for a service's tasks, and up to so many more for its long work.
pub fn start_runtime(workers: usize) -> io::Result<Handle> {
    let runtime = builder().max_blocking_threads(workers).build()?;
    let handle = runtime.handle().clone();
    thread().spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
}

/// Keeps long work off the thread that runs the tasks.
pub async fn on_worker<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> std::result::Result<T, E> + Send + 'static,
) -> std::result::Result<T, E> {
    joined(tokio::task::spawn_blocking(work)).await
}

/// A panic is an error like any other.
pub async fn joined<T, E: From<Error>>(
    task: tokio::task::JoinHandle<std::result::Result<T, E>>,
) -> std::result::Result<T, E> {
    task.await.unwrap_or_else(|_| Err(Error::bug().into()))
}

//! What the tests drive the binary with. Everything blocks, and panics on trouble.

mod certificates;
mod cluster;
mod cluster_records;
mod cluster_state;
mod connection;
mod links;
mod node;
mod process;
mod records;
mod requests;
mod stream;
pub mod web;

use std::time::{Duration, Instant};

pub use certificates::*;
pub use cluster::*;
pub use cluster_state::PartitionState;
pub use connection::*;
pub use node::*;
pub use process::*;
pub use records::*;
pub use requests::*;
pub use stream::Stream;

/// For anything to happen. Generous, because only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// The error says what was seen instead.
pub type Attempt<T> = Result<T, String>;

#[track_caller]
pub fn retry<T>(what: &str, mut attempt: impl FnMut() -> Attempt<T>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}: {seen}"),
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    retry(what, || if condition() { Ok(()) } else { Err("it never did".into()) });
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}

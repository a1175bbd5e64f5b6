//! What the tests drive the binary with. Everything blocks, and panics on trouble.

mod connection;
mod node;
mod process;
mod records;
mod requests;

use std::time::{Duration, Instant};

pub use connection::*;
pub use node::*;
pub use process::*;
pub use records::*;
pub use requests::*;

/// For anything to happen. Generous, because only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}

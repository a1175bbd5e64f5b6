//! Comparisons that explain a mismatch instead of panicking, so that a run goes on.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

/// How long anything may take before it counts as stuck, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_mins(1);

pub fn same<A: Debug + PartialEq<B>, B: Debug>(found: A, expected: B) -> Result<()> {
    ensure!(found == expected, "expected {}\nbut found {}", brief(&expected), brief(&found));
    Ok(())
}

/// Like `same`, but points at the first difference between two long lists.
pub fn same_items<A: Debug + PartialEq<B>, B: Debug>(found: &[A], expected: &[B]) -> Result<()> {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        same(found, expected).with_context(|| format!("item {index} differs"))?;
    }
    same(found.len(), expected.len()).context("the lengths differ")
}

/// Repeats a check until it passes. Kafka confirms a change of metadata before every broker shows it.
pub fn eventually<T>(mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check() {
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
    }
}

/// The time as Kafka counts it.
pub fn now_ms() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

fn brief(value: &impl Debug) -> String {
    format!("{value:?}").chars().take(2_000).collect()
}

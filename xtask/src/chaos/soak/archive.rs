//! The connector, which writes the events to a folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::events::{EVENTS, PARTITIONS, Tally};
use super::samples::files_below;

pub const ROUTE: &str = "/connectors/archive/config";
pub const GROUP: &str = "connect-archive";

pub fn settings(folder: &Path) -> Value {
    json!({
        "connector.class": "object-sink",
        "topics": EVENTS,
        "tasks.max": PARTITIONS,
        "storage.url": format!("file://{}", folder.display()),
        "value.converter.schemas.enable": false,
        "rotate.schedule.interval.ms": 2_000,
        "errors.retry.delay.max.ms": 1_000,
    })
}

/// Fails unless the objects hold each event once, and in order. Returns their number.
pub fn check(folder: &Path, written: u64) -> Result<usize> {
    // A name ends in its first offset, with zeros in front. A killed task may leave a draft.
    let mut objects = files_below(folder);
    objects.retain(|path| path.extension().is_none_or(|extension| extension != "draft"));
    let mut tally = Tally::new();
    for object in &objects {
        let seen = fs::read_to_string(object)?.lines().try_for_each(|line| tally.see_event(line.as_bytes()));
        seen.with_context(|| object.display().to_string())?;
    }
    tally.ensure_complete(written).map(|()| objects.len())
}

//! Segments that do not reach the bucket.

use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_wire::{NodeId, TopicPartition};

use super::{bytes, first_few, time};

/// `stalled` have had these bytes to upload for at least `since`, and have uploaded none.
pub fn examine(
    node: NodeId,
    stalled: &[(TopicPartition, u64)],
    since: Duration,
    failure: Option<String>,
) -> Option<Finding> {
    let lines = stalled.iter().map(|(partition, size)| {
        format!(
            "{partition} has {} waiting, and has uploaded nothing for {}",
            bytes(*size as f64),
            time(since)
        )
    });
    let mut evidence = Some(first_few(lines)).filter(|lines| !lines.is_empty())?;
    evidence.extend(failure.map(|failure| format!("The last failure: {failure}")));
    Some(Finding {
        severity: Severity::Critical,
        kind: "uploads_stalled".to_owned(),
        subject: SubjectKind::Node.named(node),
        title: format!("Node {node} is not uploading to the bucket"),
        evidence,
        remedy: "Check the object store, the way to it and the node's credentials. Until then the local disks keep all, and fill.".to_owned(),
    })
}

//! When a disk will be full.

use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_wire::{NodeId, TopicPartition};

use super::{bytes, first_few, time};
use crate::monitor::node::DiskReading;

const URGENT: Duration = Duration::from_hours(2);

#[derive(Clone)]
pub struct Growth {
    pub log: TopicPartition,
    /// Bytes a second.
    pub pace: f64,
    /// The bytes after which it stops growing.
    pub room: f64,
}

/// It also fills in the disk's time left.
pub fn examine(
    node: NodeId,
    disk: &mut DiskReading,
    mut growths: Vec<Growth>,
    horizon: Duration,
) -> Option<Finding> {
    let free = disk.free_bytes? as f64;
    let left = time_to_fill(free, &mut growths)?;
    disk.full_in_seconds = Some(left.as_secs());
    growths.sort_by(|a, b| b.pace.total_cmp(&a.pace));
    let pace = growths.iter().map(|growth| growth.pace).sum();
    let mut evidence = vec![format!(
        "{} has {} free, and its logs grow by {} a second",
        disk.path,
        bytes(free),
        bytes(pace)
    )];
    evidence.extend(first_few(
        growths.iter().map(|it| format!("{} grows by {} a second", it.log, bytes(it.pace))),
    ));
    (left < horizon).then(|| Finding {
        severity: if left < URGENT { Severity::Critical } else { Severity::Warning },
        kind: "disk_filling".to_owned(),
        subject: SubjectKind::Node.named(node),
        title: format!("A disk of node {node} will be full in {}", time(left)),
        evidence,
        remedy: "Lower the retention of the topics that grow most, or tier them. Otherwise add a disk or a broker.".to_owned(),
    })
}

/// `None` if retention holds the logs level before that.
fn time_to_fill(mut free: f64, growths: &mut [Growth]) -> Option<Duration> {
    growths.sort_by(|a, b| (a.room / a.pace).total_cmp(&(b.room / b.pace)));
    let mut pace: f64 = growths.iter().map(|growth| growth.pace).sum();
    for growth in growths {
        if free / pace <= growth.room / growth.pace {
            return Duration::try_from_secs_f64(free / pace).ok();
        }
        (free, pace) = (free - growth.room, pace - growth.pace);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_count_only_until_their_retention_holds_them_level() {
        let growth = |(pace, room)| Growth { log: TopicPartition::new("t", 0), pace, room };
        let cases = [
            (&[][..], None),
            (&[(10.0, f64::INFINITY)], Some(100)),
            (&[(10.0, 500.0), (90.0, 400.0)], None),
            (&[(10.0, f64::INFINITY), (90.0, 400.0)], Some(60)),
        ];
        for (logs, expected) in cases {
            let left = time_to_fill(1000.0, &mut Vec::from_iter(logs.iter().copied().map(growth)));
            assert_eq!(left.map(|left| left.as_secs()), expected, "{logs:?}");
        }
    }
}

//! What the metadata alone shows to be wrong.

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_metadata::{CopyState, Image, Stage};

use super::{count, first_few};

pub fn examine(image: &Image) -> Vec<Finding> {
    let mut found = Vec::from_iter(image.brokers().filter(|broker| broker.fenced).map(|broker| Finding {
        severity: Severity::Warning,
        kind: "broker_down".to_owned(),
        subject: SubjectKind::Node.named(broker.id),
        title: format!("Broker {} is not serving", broker.id),
        evidence: vec![
            "It is registered, but fenced: stopped, starting, or out of the controller's reach".to_owned(),
        ],
        remedy: "Start it. If it is gone for good, remove it with `kasen cluster decommission`.".to_owned(),
    }));
    let unavailable = image.topics().flat_map(|topic| {
        (0..).zip(&topic.partitions).filter_map(move |(index, partition): (i32, _)| {
            let (in_sync, needed) = (partition.isr.len(), image.min_isr(topic, partition));
            (in_sync < needed).then(|| match in_sync {
                0 => format!("{}-{index} has no leader", topic.name),
                _ => format!("{}-{index} has {in_sync} in sync, and needs {needed}", topic.name),
            })
        })
    });
    let unavailable = Vec::from_iter(unavailable);
    found.extend(
        (!unavailable.is_empty()).then(|| Finding {
            severity: Severity::Critical,
            kind: "partitions_unavailable".to_owned(),
            subject: SubjectKind::Cluster.named(image.cluster_id()),
            title: format!(
                "{} cannot take writes with acks=all",
                count(unavailable.len() as u64, "partition")
            ),
            evidence: first_few(unavailable),
            remedy: "Bring back the brokers or disks that hold their replicas: see `kasen cluster status`."
                .to_owned(),
        }),
    );
    for mirror in image.mirrors() {
        let copies = image.topics_of(&mirror.name).filter(|(_, origin)| origin.stage == Stage::Mirrored);
        let stopped = copies.flat_map(|(topic, _)| {
            image.copy_states(topic).filter_map(move |(index, state)| match state {
                CopyState::Stopped(reason) => Some(format!("{}-{index}: {reason}", topic.name)),
                CopyState::Diverged(tail) => {
                    Some(format!("{}-{index} waits to be cut at offset {}", topic.name, tail.common))
                }
                _ => None,
            })
        });
        found.extend(Some(first_few(stopped)).filter(|lines| !lines.is_empty()).map(|evidence| Finding {
            severity: Severity::Critical,
            kind: "mirror_stopped".to_owned(),
            subject: SubjectKind::Mirror.named(&mirror.name),
            title: format!("Mirror {} has partitions that it does not copy", mirror.name),
            evidence,
            remedy: "A failover would lose what the source has taken since. `kasen mirror describe` lists them all.".to_owned(),
        }));
    }
    found
}

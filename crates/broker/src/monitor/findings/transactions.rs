//! Transactions that hold up readers.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_wire::{Offset, ProducerId, Timestamp, TopicPartition};
use serde::{Deserialize, Serialize};

use super::{first_few, time};
use crate::view::View;

/// A partition's oldest transaction.
#[derive(Serialize, Deserialize)]
pub struct Holdup {
    partition: TopicPartition,
    producer: ProducerId,
    first_offset: Offset,
    offsets_held: i64,
    open_for: Duration,
    is_mirrored: bool,
}

/// Of the partitions that this node leads.
pub fn holdups(view: &View, now: Timestamp, least: Duration) -> Vec<Holdup> {
    let holdups = view.replicas().filter_map(|(replica, _)| {
        let oldest = replica.log().open_transactions().into_iter().min_by_key(|open| open.first_offset)?;
        (now.since(oldest.since) >= least && replica.leader_epoch().is_some()).then(|| Holdup {
            partition: replica.log().id().partition.clone(),
            producer: oldest.producer.id,
            first_offset: oldest.first_offset,
            offsets_held: replica.high_watermark() - oldest.first_offset,
            open_for: now.since(oldest.since),
            is_mirrored: replica.is_mirrored(),
        })
    });
    holdups.collect()
}

/// One finding for each topic.
pub fn examine<'a>(
    holdups: impl Iterator<Item = &'a Holdup>,
    owners: &BTreeMap<ProducerId, String>,
) -> Vec<Finding> {
    let mut by_topic = BTreeMap::<&str, Vec<&Holdup>>::new();
    holdups.for_each(|holdup| by_topic.entry(&holdup.partition.topic).or_default().push(holdup));
    let line =
        |Holdup { partition, producer, first_offset, offsets_held, open_for, is_mirrored }: &&Holdup| {
            let owner = owners
                .get(producer)
                .filter(|_| !is_mirrored)
                .map_or(format!("producer {producer}"), |id| format!("{id:?}"));
            format!(
                "{partition} is held at offset {first_offset} by {owner} since {} ago, with {offsets_held} offsets from there on",
                time(*open_for)
            )
        };
    let findings = by_topic.into_iter().map(|(topic, holdups)| Finding {
        severity: Severity::Warning,
        kind: "long_transaction".to_owned(),
        subject: SubjectKind::Topic.named(topic),
        title: format!("An open transaction holds up the read_committed readers of {topic}"),
        evidence: first_few(holdups.iter().map(line)),
        remedy: match holdups[0].is_mirrored {
            true => "The topic is a mirror's copy. End the transaction at the source, and check that the mirror is copying.",
            false => "Check whether its producer hangs. Restarting that ends the transaction, and so does `kasen transaction abort`.",
        }
        .to_owned(),
    });
    findings.collect()
}

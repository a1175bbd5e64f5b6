//! Moving a group's offsets.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kasen_client::{Admin, Offset, OffsetSpec, Timestamp, TopicPartition};
use serde::Serialize;

use crate::span::spans;

#[derive(Clone, Copy)]
pub enum Destination {
    Earliest,
    Latest,
    /// Or the nearest that exists.
    Offset(Offset),
    /// The first record at or after it.
    Time(Timestamp),
    Shift(i64),
}

#[derive(Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub partition: TopicPartition,
    pub from: Option<Offset>,
    pub to: Offset,
}

pub async fn plan(
    admin: &Admin,
    committed: &BTreeMap<TopicPartition, Offset>,
    partitions: &[TopicPartition],
    destination: Destination,
) -> Result<Vec<Move>> {
    // The ends come first: a record that arrives after the search by time must not lie before them.
    let spans = spans(admin, partitions).await?;
    let at_time = match destination {
        Destination::Time(time) => admin.list_offsets(partitions, OffsetSpec::Time(time)).await?,
        _ => BTreeMap::new(),
    };
    let mut moves = Vec::new();
    for (partition, span) in spans {
        let from = committed.get(&partition).copied();
        let wanted = match destination {
            Destination::Earliest => span.start,
            Destination::Latest => span.end,
            Destination::Offset(offset) => offset,
            Destination::Time(_) => at_time.get(&partition).copied().unwrap_or(span.end),
            Destination::Shift(shift) => {
                let from =
                    from.with_context(|| format!("{partition} has no offset to shift; use --to-offset"))?;
                Offset(from.0.saturating_add(shift))
            }
        };
        moves.push(Move { partition, from, to: span.clamp(wanted) });
    }
    Ok(moves)
}

pub async fn commit(admin: &Admin, group: &str, moves: &[Move]) -> kasen_client::Result<()> {
    admin.alter_group_offsets(group, &moves.iter().map(|it| (it.partition.clone(), it.to)).collect()).await
}

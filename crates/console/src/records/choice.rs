//! Which records a request asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use kasen_client::{Admin, Offset, OffsetSpec, Timestamp, TopicPartition};
use kasen_inspect::span::Span;

use crate::call::Call;
use crate::{Refusal, Result};

const DEFAULT_LIMIT: usize = 50;
const MAX_WAIT_MS: usize = 30_000;

pub struct Choice {
    pub partition: Option<i32>,
    pub start: Start,
    pub filter: Option<String>,
    pub limit: usize,
    pub wait: Duration,
}

#[derive(PartialEq)]
pub enum Start {
    Newest,
    Oldest,
    End,
    Offset(Offset),
    Time(Timestamp),
    Cursor(Cursor),
}

/// The next offset in each partition.
#[derive(Clone, PartialEq)]
pub struct Cursor(pub BTreeMap<i32, Offset>);

impl Choice {
    pub fn read(call: &Call, max_limit: usize) -> Result<Choice> {
        let start = match (call.parameter("cursor"), call.parameter("from").unwrap_or("newest")) {
            (Some(text), _) => Start::Cursor(
                Cursor::parse(text)
                    .ok_or_else(|| Refusal::bad("cursor must be the next of an earlier answer"))?,
            ),
            (_, "newest") => Start::Newest,
            (_, "oldest") => Start::Oldest,
            (_, "end") => Start::End,
            (_, text) if let Ok(offset @ 0..) = text.parse::<i64>() => Start::Offset(Offset(offset)),
            (_, text) if let Some(Ok(time @ 0..)) = text.strip_prefix('@').map(str::parse::<i64>) => {
                Start::Time(Timestamp(time))
            }
            _ => {
                return Err(Refusal::bad(
                    "from must be newest, oldest, end, an offset, or @ and a time in milliseconds since 1970",
                ));
            }
        };
        Ok(Choice {
            partition: call.number("partition", 0..=i32::MAX as usize)?.map(|it| it as i32),
            start,
            filter: call.parameter("filter").map(String::from),
            limit: call.number("limit", 1..=max_limit)?.unwrap_or(DEFAULT_LIMIT),
            wait: Duration::from_millis(call.number("wait_ms", 0..=MAX_WAIT_MS)?.unwrap_or(0) as u64),
        })
    }
}

impl Start {
    /// Moves the start of each span to it.
    pub async fn narrow(&self, admin: &Admin, spans: &mut BTreeMap<TopicPartition, Span>) -> Result<()> {
        let at_time = match self {
            Start::Time(time) => {
                admin.list_offsets(&spans.keys().cloned().collect_vec(), OffsetSpec::Time(*time)).await?
            }
            _ => BTreeMap::new(),
        };
        for (partition, span) in spans {
            span.start = span.clamp(match self {
                Start::Newest | Start::Oldest => span.start,
                Start::End => span.end,
                Start::Offset(offset) => *offset,
                Start::Time(_) => at_time.get(partition).copied().unwrap_or(span.end),
                // One that it lacks was added since.
                Start::Cursor(Cursor(next)) => next.get(&partition.partition).copied().unwrap_or(span.start),
            });
        }
        Ok(())
    }
}

impl Cursor {
    fn parse(text: &str) -> Option<Cursor> {
        let place = |part: &str| {
            let (partition, offset) = part.split_once('-')?;
            Some((partition.parse().ok()?, Offset(offset.parse().ok()?)))
        };
        text.split('.').map(place).collect::<Option<_>>().map(Cursor)
    }
}

impl serde::Serialize for Cursor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(
            &self.0.iter().map(|(partition, offset)| format!("{partition}-{offset}")).join("."),
        )
    }
}

//! Dead letters: where one came from, and sending it there again.

use std::collections::BTreeMap;

use axum::response::Response;
use kasen_client::{ConsumerRecord, Offset, Operation, Record, ResourceType};
use kasen_inspect::span::{Span, UntilEnd, readable_spans, reader};
use kasen_wire::service_topics::is_internal;
use serde::Deserialize;

use super::reading;
use super::sending::send;
use crate::call::Call;
use crate::{Refusal, Result, connect};

/// What the headers begin with that connectors, Kasen's queries and Kafka Streams add.
const PREFIXES: [&str; 3] = ["__connect.errors.", "kasen.error.", "__streams.errors."];
/// A letter that was too large has this in place of its contents.
const OMITTED: &str = "kasen.error.omitted";
const MAX_TOPIC_BYTES: usize = 249;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resend {
    partition: i32,
    offset: Offset,
    to: Option<String>,
}

pub struct Origin<'a> {
    pub topic: &'a str,
    partition: Option<i32>,
}

/// By its last failure, if it had several.
pub fn origin(record: &ConsumerRecord) -> Option<Origin<'_>> {
    let named = |name: &'static str| {
        record.headers.iter().rev().find_map(move |header| {
            let key = str::from_utf8(&header.key).ok()?;
            PREFIXES.iter().find(|prefix| key.strip_prefix(**prefix) == Some(name))?;
            str::from_utf8(header.value.as_deref()?).ok()
        })
    };
    let topic = named("topic").filter(|it| it.len() <= MAX_TOPIC_BYTES)?;
    Some(Origin { topic, partition: named("partition").and_then(|it| it.parse().ok()) })
}

pub async fn resend(call: Call) -> Result<Response> {
    let _place = call.begin_reading(1)?;
    let Resend { partition, offset, to } = call.body()?;
    let letter = fetch(&call, partition, offset).await?;
    let origin = origin(&letter);
    let target = to.as_deref().or(origin.as_ref().map(|it| it.topic));
    let target = target.ok_or_else(|| {
        Refusal::bad("the record's headers name no topic that it came from; name one as to")
    })?;
    call.require(&[Operation::Write], ResourceType::Topic, target)?;
    // Whoever wrote the letter chose its headers, and must not gain an operator's rights by one click.
    if is_internal(target) {
        return Err(Refusal::bad(format_args!(
            "the topic {target} is the cluster's own; name another as to"
        )));
    } else if letter.headers.iter().any(|it| it.key == OMITTED) {
        return Err(Refusal::bad(
            "the record was too large to be kept as a dead letter, so there is nothing to send",
        ));
    }
    let count = call.partitions(target, None).await?.len() as i32;
    let mut headers = letter.headers.clone();
    headers.retain(|it| !PREFIXES.iter().any(|prefix| it.key.starts_with(prefix.as_bytes())));
    let mut record = Record::new(target).headers(&headers);
    (record.key, record.value) = (letter.key.as_deref(), letter.value.as_deref());
    // Its producer may have placed keys by another hash than ours.
    let home = origin.filter(|it| it.topic == target).and_then(|it| it.partition);
    record.partition = home.filter(|it| (0..count).contains(it));
    send(&call, record).await
}

async fn fetch(call: &Call, partition: i32, offset: Offset) -> Result<ConsumerRecord> {
    let (partitions, config) = (call.partitions(&call.topic, Some(&[partition])).await?, reading(call)?);
    let spans = readable_spans(&call.node.admin, &partitions, config.isolation).await?;
    let holding = spans.into_iter().filter(|(_, span)| (span.start..span.end).contains(&offset));
    let one =
        BTreeMap::from_iter(holding.map(|(it, _)| (it, Span { start: offset, end: Offset(offset.0 + 1) })));
    if !one.is_empty() {
        let client = connect(&call.node.link)?;
        let (mut consumer, mut until_end) = (reader(&client, config, &one)?, UntilEnd::new(&client, &one));
        while let Some(records) = until_end.poll(&mut consumer).await? {
            if let Some(record) = records.into_iter().find(|it| it.offset == offset) {
                return Ok(record);
            }
        }
    }
    Err(Refusal::missing(format_args!("{} has no record at offset {offset}", partitions[0])))
}

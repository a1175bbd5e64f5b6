//! Producing one record.

use std::time::Duration;

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_client::{Header, Operation, Producer, ProducerConfig, Record};
use kasen_formats::{Type, framing, json};
use kasen_wire::service_topics::SCHEMAS_TOPIC;
use serde::Deserialize;
use serde_json::json;

use crate::call::{Call, answer};
use crate::{API_TIMEOUT, Refusal, Result, connect};

/// Above any usual `max.message.bytes`, so that the topic decides.
const MAX_RECORD_BYTES: usize = 16 << 20;

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct Draft {
    key: Option<String>,
    value: Option<String>,
    headers: Vec<DraftHeader>,
    partition: Option<i32>,
    key_format: Format,
    value_format: Format,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DraftHeader {
    key: String,
    value: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Base64,
    Schema,
}

pub async fn produce(call: Call) -> Result<Response> {
    call.require_on_topic(&[Operation::Write])?;
    call.spare_internal_topic()?;
    let draft: Draft = call.body()?;
    // A producer would create the topic, which the visitor may have no right to.
    call.partitions(&call.topic, draft.partition.as_ref().map(std::slice::from_ref)).await?;
    let key = encode(&call, "key", draft.key, draft.key_format).await?;
    let value = encode(&call, "value", draft.value, draft.value_format).await?;
    let headers =
        draft.headers.into_iter().map(|it| Header { key: it.key.into(), value: it.value.map(Into::into) });
    let headers = Vec::from_iter(headers);
    let mut record = Record::new(&call.topic).headers(&headers);
    (record.key, record.value, record.partition) = (key.as_deref(), value.as_deref(), draft.partition);
    send(&call, record).await
}

async fn encode(call: &Call, side: &str, text: Option<String>, format: Format) -> Result<Option<Vec<u8>>> {
    let Some(text) = text else { return Ok(None) };
    Ok(Some(match format {
        Format::Text => text.into_bytes(),
        Format::Base64 => BASE64_STANDARD
            .decode(text.trim())
            .map_err(|_| Refusal::bad(format_args!("the {side} is not base64")))?,
        Format::Schema => encode_by_schema(call, side, &text).await?,
    }))
}

async fn encode_by_schema(call: &Call, side: &str, text: &str) -> Result<Vec<u8>> {
    // A subject has the ACLs of its topic.
    call.require_on_topic(&[Operation::Describe])?;
    let (registry, subject) = (&call.node.registry, format!("{}-{side}", call.topic));
    let none =
        || Refusal::bad(format_args!("{subject} has no schema; register one, or choose another format"));
    let ids =
        if call.node.host.has_topic(SCHEMAS_TOPIC) { registry.ids(&subject).await? } else { Vec::new() };
    let id = *ids.last().ok_or_else(none)?;
    let schema = registry.schema(Some(call.visitor.clone()), id).await?.ok_or_else(none)?;
    let value = json::decode(text.as_bytes(), &Type::Any)
        .map_err(|error| Refusal::bad(format_args!("the {side} is not JSON: {error}")))?;
    let encoded = schema.message(None).and_then(|message| framing::encode(id, &schema, message, &value));
    encoded.map_err(|error| {
        Refusal::bad(format_args!("the {side} does not fit the schema of {subject}: {error}"))
    })
}

pub async fn send(call: &Call, record: Record<'_>) -> Result<Response> {
    let mut config = ProducerConfig::default();
    (config.linger, config.max_request_bytes) = (Duration::ZERO, MAX_RECORD_BYTES);
    (config.max_block, config.delivery_timeout) = (API_TIMEOUT, API_TIMEOUT * 2);
    let producer = Producer::new(&connect(&call.node.link)?, config)?;
    let outcome = async { producer.send(record).await?.await }.await;
    // The broker sees only the node, so nothing else says who wrote it.
    let place = outcome
        .as_ref()
        .ok()
        .and_then(|it| Some(format!("partition={}, offset={}", it.partition, it.offset?)));
    let receipt =
        call.audited("Produce", format!("Topic:{}", record.topic), place.unwrap_or_default(), outcome)?;
    answer(json!({ "topic": record.topic, "partition": receipt.partition, "offset": receipt.offset }))
}

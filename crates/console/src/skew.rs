//! What `kasen topic skew` reports, within limits that suit a node.

use axum::response::Response;
use kasen_inspect::skew::{Alternatives, Progress, Sample};
use tokio::time::Instant;

use crate::call::{Call, answer};
use crate::decoding::Decoder;
use crate::records::{MAX_SCAN_BYTES, MAX_SCAN_RECORDS, MAX_SCAN_TIME, reading};
use crate::{Refusal, Result, connect};

const DEFAULT_SAMPLE: usize = 10_000;
const MAX_KEYS: usize = 1000;
/// Each keeps a count for each of its values.
const MAX_KEY_FIELDS: usize = 4;

pub async fn report(call: Call) -> Result<Response> {
    let _place = call.begin_reading(1)?;
    let size = call.number("sample", 1..=MAX_SCAN_RECORDS)?.unwrap_or(DEFAULT_SAMPLE);
    let top = call.number("top", 0..=MAX_KEYS)?.unwrap_or(10);
    let alternatives = alternatives(&call)?;
    let (client, mut decoder) = (connect(&call.node.link)?, Decoder::new(&call));
    let deadline = Instant::now() + MAX_SCAN_TIME;
    let goes_on = |read: Progress| read.bytes < MAX_SCAN_BYTES as u64 && Instant::now() < deadline;
    let wanted = (size as u64, &*alternatives.key_fields);
    let sample =
        Sample::of_topic(&client, reading(&call)?, &call.topic, wanted, &mut decoder, goes_on).await?;
    answer(sample.report(Some(call.topic.clone()), top, &alternatives, &mut decoder).await?)
}

fn alternatives(call: &Call) -> Result<Alternatives> {
    let list = |key| call.parameters(key).flat_map(|it| it.split(',')).map(str::trim);
    let count = |text: &str| text.parse().map_err(|_| Refusal::bad("partitions takes counts, such as 6,12"));
    let hash = |text: &str| text.parse().map_err(|remedy| Refusal::bad(format_args!("for hash, {remedy}")));
    let alternatives = Alternatives {
        partitions: list("partitions").map(count).collect::<Result<_>>()?,
        hashes: list("hash").map(hash).collect::<Result<_>>()?,
        key_fields: call.parameters("key_field").map(String::from).collect(),
    };
    if alternatives.key_fields.iter().flat_map(|it| it.split(',')).count() > MAX_KEY_FIELDS {
        return Err(Refusal::bad(format_args!("key_field may name at most {MAX_KEY_FIELDS} fields in all")));
    }
    alternatives.check()?;
    Ok(alternatives)
}

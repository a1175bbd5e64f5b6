//! Kasen's own tagged fields, by which replicas agree on what compaction may remove, and tell where their
//! local logs start.

use anyhow::{Context, Result};

use super::schema::{Field, Message, Versions};

/// Far above Kafka's tags, which count from 0. The lists below may only grow at their end.
const FIRST_TAG: u32 = 10_000;
const FIRST_VERSION: i16 = 18;
const FROM_FOLLOWER: [&str; 4] = ["CleanedOffset", "HorizonOffset", "TierCourse", "OffloadedOffset"];
const FROM_LEADER: [&str; 5] =
    ["CleanedOffset", "HorizonOffset", "PurgedOffset", "AwaitedOffset", "LocalStartOffset"];

pub fn fetch(request: &Message, response: &Message) -> Result<[Message; 2]> {
    Ok([
        with_offsets(request, ["Topics", "Partitions"], &FROM_FOLLOWER)?,
        with_offsets(response, ["Responses", "Partitions"], &FROM_LEADER)?,
    ])
}

fn with_offsets(message: &Message, path: [&str; 2], names: &[&str]) -> Result<Message> {
    let mut extended = message.clone();
    let mut fields = &mut extended.fields;
    for step in path {
        let inner =
            fields.iter_mut().find(|field| field.name == step).and_then(|field| field.fields.as_mut());
        fields = inner.with_context(|| format!("{} has no struct {step}", message.name))?;
    }
    fields.extend((FIRST_TAG..).zip(names).map(|(tag, name)| Field {
        name: (*name).to_owned(),
        r#type: "int64".to_owned(),
        versions: Versions::From(FIRST_VERSION),
        nullable_versions: Versions::None,
        tag: Some(tag),
        default: None,
        fields: None,
    }));
    Ok(extended)
}

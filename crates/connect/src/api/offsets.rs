//! How far a connector has come, and which topics it has used.

use std::collections::BTreeMap;

use kasen_client::{ErrorCode, Offset, TopicPartition};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::{Refusal, Result, definitions};
use crate::Node;
use crate::book::{Connector, Target};
use crate::positions::{Mark, Positions, subject};
use crate::task::group_id;

const MAX_POSITION_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
struct Changes {
    offsets: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    partition: Map<String, Json>,
    offset: Option<Map<String, Json>>,
}

pub async fn topics(node: &Node, name: &str) -> Result<Json> {
    let positions = node.positions.newest().await?;
    Ok(
        json!({ name: { "topics": Json::from_iter(positions.keys(name, Mark::Topic).map(|key| key.2.as_str())) } }),
    )
}

pub async fn forget_topics(node: &Node, name: &str) -> Result<()> {
    forget(node, name, Mark::Topic).await
}

async fn forget(node: &Node, name: &str, mark: Mark) -> Result<()> {
    // Another connector's open transaction could hide what this one has committed.
    node.positions.settled().await?;
    let name = name.to_owned();
    let all = move |it: &Positions| Ok((it.keys(&name, mark).map(|key| (key.clone(), None)).collect(), ()));
    node.positions.change(all).await.map(drop)
}

async fn committed(node: &Node, name: &str) -> Result<BTreeMap<TopicPartition, Offset>> {
    match node.admin.group_offsets(&group_id(name)).await {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(BTreeMap::new()),
        offsets => Ok(offsets?),
    }
}

pub async fn list(node: &Node, name: &str, connector: &Connector) -> Result<Json> {
    let offsets = if connector.is_source {
        let positions = node.positions.newest().await?.of(name)?.into_iter();
        Json::from_iter(positions.map(
            |(it, offset)| json!({ "partition": serde_json::from_str::<Json>(&it).ok(), "offset": offset }),
        ))
    } else {
        Json::from_iter(committed(node, name).await?.into_iter().map(|(it, offset)| {
            json!({
                "partition": { "kafka_topic": &*it.topic, "kafka_partition": it.partition },
                "offset": { "kafka_offset": offset.0 },
            })
        }))
    };
    Ok(json!({ "offsets": offsets }))
}

/// Without a document, all are forgotten.
pub async fn alter(node: &Node, name: &str, connector: &Connector, document: Option<Json>) -> Result<Json> {
    if connector.target != Target::Stopped {
        return Err(Refusal::invalid(format_args!(
            "The connector must be stopped first: PUT /connectors/{name}/stop"
        )));
    }
    let changes = document.map(serde_json::from_value::<Changes>).transpose();
    let changes = changes
        .map_err(|error| Refusal::invalid(format_args!("The body is not a list of \"offsets\": {error}")))?;
    definitions::fence(node, name, connector).await?;
    let verb = if changes.is_some() { "altered" } else { "reset" };
    match (changes, connector.is_source) {
        (Some(changes), true) => set_positions(node, name, changes.offsets).await?,
        (Some(changes), false) => {
            let offsets = changes.offsets.iter().map(sink_offset).collect::<Result<Vec<_>>>()?;
            let notes = changes.offsets.into_iter().map(|it| Change { offset: None, ..it });
            set_positions(node, name, notes.collect()).await?;
            set_offsets(node, name, offsets).await?;
        }
        (None, is_source) => {
            forget(node, name, Mark::Position).await?;
            if !is_source {
                set_offsets(
                    node,
                    name,
                    committed(node, name).await?.into_keys().map(|it| (it, None)).collect(),
                )
                .await?;
            }
        }
    }
    Ok(json!({ "message": format!("The offsets for this connector have been {verb} successfully") }))
}

async fn set_positions(node: &Node, name: &str, changes: Vec<Change>) -> Result<()> {
    let change = |it: Change| {
        ((name.to_owned(), Mark::Position, subject(&it.partition.into())), it.offset.map(Json::from))
    };
    let changes = Vec::from_iter(changes.into_iter().map(change));
    if changes.iter().any(|(key, offset)| key.2.len() + json!(offset).to_string().len() > MAX_POSITION_BYTES)
    {
        return Err(Refusal::invalid(format_args!(
            "A partition and its offset have at most {} KiB",
            MAX_POSITION_BYTES >> 10
        )));
    }
    node.positions.change(move |_| Ok((changes.clone(), ()))).await.map(drop)
}

fn sink_offset(Change { partition, offset }: &Change) -> Result<(TopicPartition, Option<Offset>)> {
    let number = |of: &Map<String, Json>, key| of.get(key)?.as_i64().filter(|it| *it >= 0);
    let read = || {
        let index = number(partition, "kafka_partition")?.try_into().ok()?;
        let offset =
            offset.as_ref().map_or(Some(None), |it| number(it, "kafka_offset").map(|it| Some(Offset(it))))?;
        Some((TopicPartition::new(partition.get("kafka_topic")?.as_str()?, index), offset))
    };
    read().ok_or_else(|| {
        Refusal::invalid(
            "A sink's partition has kafka_topic and kafka_partition, and its offset is null or has \
             kafka_offset",
        )
    })
}

async fn set_offsets(node: &Node, name: &str, offsets: Vec<(TopicPartition, Option<Offset>)>) -> Result<()> {
    let (group, before) = (group_id(name), committed(node, name).await?);
    let set = BTreeMap::from_iter(
        offsets.iter().filter_map(|(partition, offset)| Some((partition.clone(), (*offset)?))),
    );
    let removed = Vec::from_iter(
        offsets
            .into_iter()
            .filter(|(it, offset)| offset.is_none() && before.contains_key(it))
            .map(|(it, _)| it),
    );
    if !set.is_empty() {
        node.admin.alter_group_offsets(&group, &set).await?;
    }
    if !removed.is_empty() {
        node.admin.delete_group_offsets(&group, &removed).await?;
    }
    Ok(())
}

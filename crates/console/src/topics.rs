//! A topic's settings, its growth and its end.

use std::collections::BTreeMap;

use axum::response::Response;
use itertools::Itertools;
use kasen_client::{ConfigChange, ConfigSource, Operation, Resource};
use kasen_settings::is_secret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, answer, check_length};
use crate::{Refusal, Result};

pub async fn settings(call: Call) -> Result<Response> {
    call.require_on_topic(&[Operation::DescribeConfigs])?;
    let entries = call.node.admin.describe_config(&Resource::Topic(call.topic.clone())).await?;
    let settings = entries.into_iter().map(|it| {
        let source = format!("{:?}", it.source).to_lowercase();
        json!({ "key": it.key, "value": it.value, "source": source, "is_own": it.source == ConfigSource::Topic })
    });
    answer(json!({ "settings": Value::from_iter(settings) }))
}

pub async fn change_settings(call: Call) -> Result<Response> {
    call.require_on_topic(&[Operation::AlterConfigs])?;
    let (mut changes, mut details) = (Vec::new(), Vec::new());
    for (key, value) in call.body::<BTreeMap<String, Value>>()? {
        check_length("a setting's key", &key)?;
        let value = match value {
            Value::Null => {
                details.push(format!("delete {key}"));
                changes.push(ConfigChange::delete(key));
                continue;
            }
            Value::String(text) => text,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(Refusal::bad(format_args!("{key} takes text, a number, true, false or null"))),
        };
        check_length("a setting's value", &value)?;
        details.push(format!("set {key}={}", if is_secret(&key) { "[hidden]" } else { &value }));
        changes.push(ConfigChange::set(key, value));
    }
    let outcome = call.node.admin.alter_config(&Resource::Topic(call.topic.clone()), &changes).await;
    call.audited("IncrementalAlterConfigs", resource(&call), details.iter().join(", "), outcome)?;
    answer(json!({ "topic": call.topic }))
}

pub async fn add_partitions(call: Call) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Growth {
        count: i32,
    }
    call.require_on_topic(&[Operation::Alter])?;
    let Growth { count } = call.body()?;
    let outcome = call.node.admin.add_partitions(&call.topic, count).await;
    call.audited("CreatePartitions", resource(&call), format!("partitions={count}"), outcome)?;
    answer(json!({ "topic": call.topic, "partitions": count }))
}

pub async fn delete(call: Call) -> Result<Response> {
    // As in Kafka, a right to delete on the cluster covers every topic.
    let is_covered = call.has_on_cluster(Operation::Delete);
    call.require_on_topic(if is_covered { &[] } else { &[Operation::Delete, Operation::Describe] })?;
    call.spare_internal_topic()?;
    let outcome = call.node.admin.delete_topic(&call.topic).await;
    call.audited("DeleteTopics", resource(&call), String::new(), outcome)?;
    answer(json!({ "topic": call.topic }))
}

fn resource(call: &Call) -> String {
    format!("Topic:{}", call.topic)
}

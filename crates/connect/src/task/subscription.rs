//! Which partitions a sink's task reads.

use std::collections::BTreeSet;

use fancy_regex::Regex;
use kasen_client::{Admin, ErrorCode, TopicPartition};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::service_topics::is_internal;
use twox_hash::XxHash32;

use super::{Task, check_topic_name, require};
use crate::plugin::{Explain, Result, Settings};

pub enum Subscription {
    Named(Vec<String>),
    Matching(Regex),
}

impl Subscription {
    pub fn new(settings: &Settings) -> Result<Subscription> {
        let names = settings.list("topics");
        names.iter().try_for_each(|name| check_topic_name(name)).of_setting("topics")?;
        match settings.pattern("topics.regex")? {
            None if !names.is_empty() => Ok(Subscription::Named(names)),
            Some(pattern) if names.is_empty() => Ok(Subscription::Matching(pattern)),
            _ => Err(settings.fault("topics", "a sink needs either it or topics.regex")),
        }
    }

    pub fn lists(&self, topic: &str) -> bool {
        match self {
            Subscription::Named(names) => names.iter().any(|it| it == topic),
            Subscription::Matching(pattern) => {
                !topic.is_empty() && !is_internal(topic) && pattern.is_match(topic).unwrap_or(false)
            }
        }
    }

    /// A topic that is missing is waited for. A pattern matches only what the owner may see.
    pub(super) async fn share(&self, task: &Task, admin: &Admin) -> Result<BTreeSet<TopicPartition>> {
        let mut topics = Vec::new();
        match self {
            Subscription::Named(names) => {
                for name in names {
                    require(&task.owner, Operation::Read, name)?;
                    match admin.describe_topic(name).await {
                        Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
                        topic => topics.push(topic?),
                    }
                }
            }
            Subscription::Matching(_) => {
                topics = admin.list_topics().await?;
                topics.retain(|it| {
                    self.lists(&it.name)
                        && task.owner.may_quietly(Operation::Describe, ResourceType::Topic, &it.name)
                });
                topics.iter().try_for_each(|it| require(&task.owner, Operation::Read, &it.name))?;
            }
        }
        // It must never change for a configuration: two tasks would then read one partition.
        let taker = |it: &TopicPartition| {
            (XxHash32::oneshot(0, it.topic.as_bytes()) as usize + it.partition as usize)
                % task.slot.connector.tasks()
        };
        let partitions = topics.into_iter().flat_map(|topic| topic.partitions).map(|it| it.partition);
        Ok(partitions.filter(|it| taker(it) == task.slot.id.1).collect())
    }
}

//! Metadata and DescribeTopicPartitions.

use anyhow::Result;
use kasen_wire::Uuid;
use kasen_wire::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{DescribeTopicPartitionsRequest, MetadataRequest};

use super::fixtures::{OFFSETS_TOPIC, Topic, settle, with};
use crate::probe::Probe;

pub fn by_name(names: &[&str]) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic { topic_id: Uuid::ZERO, name: Some(name.to_string()) };
    let topics = Some(names.iter().map(topic).collect());
    MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() }
}

pub fn metadata(probe: &mut Probe) -> Result<()> {
    let topic = Topic::create(probe, "topic", 2, &[])?;
    let known = by_name(&[&topic.name]);
    probe.check("a topic", &known)?;
    probe.check("a topic twice", &by_name(&[&topic.name, &topic.name]))?;
    let prefix = probe.name("");
    for (case, topics) in [("a null list", None), ("an empty list", Some(Vec::new()))] {
        probe.check_with(case, &MetadataRequest { topics, ..Default::default() }, |response| {
            response.topics.retain(|topic| topic.name.as_ref().is_some_and(|name| name.starts_with(&prefix)));
        })?;
    }
    // How many partitions it has is a setting.
    probe.check_with("an internal topic", &by_name(&[OFFSETS_TOPIC]), |response| {
        response
            .topics
            .iter_mut()
            .for_each(|topic| topic.partitions.retain(|partition| partition.partition_index == 0));
    })?;
    let operations = with(&known, |request| {
        request.include_cluster_authorized_operations = true;
        request.include_topic_authorized_operations = true;
    });
    probe.check("authorized operations", &operations)?;
    probe.check("an unknown topic", &by_name(&[&probe.name("missing")]))?;
    probe.check("bad names", &by_name(&["", ".", "not a name", &"x".repeat(250)]))?;

    let creating = |name: &str| with(&by_name(&[name]), |request| request.allow_auto_topic_creation = true);
    probe.check("creating a bad name", &creating("not a name"))?;
    probe.check("creating a topic", &creating(&probe.name("new")))?;
    // Kafka creates it in the background.
    probe.wait_until("the topic is created", |probe| {
        Ok(!probe.call(&by_name(&[&probe.name("new")]))?.topics[0].error_code.is_error())
    })?;
    settle(probe)?;
    probe.check("the created topic", &by_name(&[&probe.name("new")]))?;

    if probe.version >= 10 {
        let by_id = |topic_id, name| {
            with(&known, |request| request.topics = Some(vec![MetadataRequestTopic { topic_id, name }]))
        };
        probe.check("an id", &by_id(topic.id, None))?;
        probe.check("an id and another name", &by_id(topic.id, Some("other".into())))?;
        probe.check("an unknown id", &by_id(Topic::missing(probe).id, None))?;
        probe.check("neither id nor name", &by_id(Uuid::ZERO, None))?;
    }
    Ok(())
}

pub fn describe_topic_partitions(probe: &mut Probe) -> Result<()> {
    let [c, a, b] =
        [("c", 1), ("a", 3), ("b", 2)].map(|(name, partitions)| Topic::create(probe, name, partitions, &[]));
    let (a, b, c) = (a?.name, b?.name, c?.name);
    let ask = |names: &[&str], response_partition_limit, cursor: Option<(&str, i32)>| {
        DescribeTopicPartitionsRequest {
            topics: names.iter().map(|name| TopicRequest { name: name.to_string() }).collect(),
            response_partition_limit,
            cursor: cursor.map(|(name, partition_index)| Cursor { topic_name: name.into(), partition_index }),
        }
    };
    let all = [c.as_str(), &a, &b];
    let answer = probe.check("three topics", &ask(&all, 2000, None))?;
    probe.note("their order", &answer.topics.iter().map(|topic| &topic.name).collect::<Vec<_>>())?;
    for limit in [0, 2, 3, 4, 6] {
        probe.check(&format!("a limit of {limit}"), &ask(&all, limit, None))?;
    }
    for partition in [-1, 0, 1, 2, 9] {
        probe.check(&format!("a cursor at partition {partition}"), &ask(&all, 2, Some((&b, partition))))?;
    }
    probe.check("a cursor outside the list", &ask(&[&a], 2000, Some((&b, 0))))?;
    probe.check("every topic from a cursor", &ask(&[], 3, Some((&a, 1))))?;
    probe.check("a topic twice", &ask(&[&c, &c], 2000, None))?;
    probe.check("unknown topics", &ask(&[&c, &probe.name("missing"), "not a name"], 2000, None)).map(drop)
}

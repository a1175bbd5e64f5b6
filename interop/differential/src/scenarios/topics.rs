//! CreateTopics, DeleteTopics and CreatePartitions.

use anyhow::Result;
use kasen_wire::Uuid;
use kasen_wire::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use kasen_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::*;

use super::fixtures::{TIMEOUT_MS, Topic, creatable, settle, with};
use super::metadata::by_name;
use crate::probe::Probe;

pub fn create(probe: &mut Probe) -> Result<()> {
    let request = |topics: Vec<CreatableTopic>| CreateTopicsRequest { topics, ..Default::default() };
    let named =
        |name: &str, partitions, configs: &[(&str, &str)]| creatable(&probe.name(name), partitions, configs);
    let assigned = |name: &str, partitions: &[(i32, &[i32])]| {
        let assignment = |&(partition_index, ids): &(i32, &[i32])| CreatableReplicaAssignment {
            partition_index,
            broker_ids: ids.to_vec(),
        };
        CreatableTopic {
            replication_factor: -1,
            assignments: partitions.iter().map(assignment).collect(),
            ..named(name, -1, &[])
        }
    };
    let bad = named("bad", 1, &[]);
    let with_setting = |key, value| named("bad", 1, &[(key, value)]);
    let cases = [
        (
            "a topic",
            named("a.b", 2, &[("cleanup.policy", "compact"), ("retention.ms", "9223372036854775807")]),
        ),
        ("an existing topic", named("a.b", 1, &[])),
        ("a colliding name", named("a_b", 1, &[])),
        ("defaults", with(&named("defaults", -1, &[]), |topic| topic.replication_factor = -1)),
        ("an assignment", assigned("assigned", &[(1, &[1]), (0, &[1])])),
        ("an assignment with a hole", assigned("bad", &[(0, &[1]), (2, &[1])])),
        ("a partition assigned twice", assigned("bad", &[(0, &[1]), (0, &[1])])),
        ("a broker assigned twice", assigned("bad", &[(0, &[1, 1])])),
        ("an unknown broker", assigned("bad", &[(0, &[7])])),
        ("no brokers", assigned("bad", &[(0, &[])])),
        ("an assignment and a count", with(&assigned("bad", &[(0, &[1])]), |topic| topic.num_partitions = 1)),
        ("no partitions", named("bad", 0, &[])),
        ("negative partitions", named("bad", -2, &[])),
        ("too many partitions", named("bad", i32::MAX, &[])),
        ("no replicas", with(&bad, |topic| topic.replication_factor = 0)),
        ("more replicas than brokers", with(&bad, |topic| topic.replication_factor = 2)),
        ("an empty name", creatable("", 1, &[])),
        ("two dots", creatable("..", 1, &[])),
        ("a space", creatable("not a name", 1, &[])),
        ("a long name", creatable(&"x".repeat(250), 1, &[])),
        ("the metadata log's name", creatable("__cluster_metadata", 1, &[])),
        ("an unknown setting", with_setting("no.such.key", "1")),
        ("a setting that is no number", with_setting("retention.ms", "soon")),
        ("a setting out of range", with_setting("segment.bytes", "1")),
        ("a setting that is no choice", with_setting("cleanup.policy", "shred")),
        ("a null setting", with(&with_setting("retention.ms", ""), |topic| topic.configs[0].value = None)),
        (
            "settings that conflict",
            named("bad", 1, &[("min.compaction.lag.ms", "9"), ("max.compaction.lag.ms", "1")]),
        ),
    ];
    let (trial, good) = (named("trial", 3, &[]), named("good", 1, &[]));
    for (case, topic) in cases {
        probe.check(case, &request(vec![topic]))?;
    }
    probe.check("only validating", &CreateTopicsRequest { validate_only: true, ..request(vec![trial]) })?;
    probe.check("a name twice beside a good one", &request(vec![bad.clone(), good, bad]))?;
    probe.check("no topics", &request(Vec::new()))?;
    settle(probe)?;
    let names = ["a.b", "a_b", "defaults", "assigned", "bad", "trial", "good"].map(|name| probe.name(name));
    probe.check("what was created", &by_name(&names.each_ref().map(String::as_str)))?;
    let fragile = creatable(&probe.name("fragile"), 1, &[("min.insync.replicas", "2")]);
    let answer = probe.call(&request(vec![fragile]))?;
    probe.note("more replicas in sync than exist", &answer.topics[0].error_code)
}

pub fn delete(probe: &mut Probe) -> Result<()> {
    let (first, second) = (Topic::create(probe, "first", 1, &[])?, Topic::create(probe, "second", 1, &[])?);
    let request = |topics: &[(Option<&str>, Uuid)]| DeleteTopicsRequest {
        topics: topics
            .iter()
            .map(|&(name, topic_id)| DeleteTopicState { name: name.map(Into::into), topic_id })
            .collect(),
        topic_names: topics.iter().filter_map(|(name, _)| name.map(Into::into)).collect(),
        timeout_ms: TIMEOUT_MS,
    };
    let by_first_name = (Some(first.name.as_str()), Uuid::ZERO);
    probe.check("a name twice", &request(&[by_first_name, by_first_name]))?;
    probe.check("a name", &request(&[by_first_name]))?;
    probe.check("a deleted name", &request(&[by_first_name]))?;
    probe.check("a bad name", &request(&[(Some("not a name"), Uuid::ZERO)]))?;
    probe.check("no topics", &request(&[]))?;
    if probe.version >= 6 {
        probe.check("neither name nor id", &request(&[(None, Uuid::ZERO)]))?;
        probe.check("both name and id", &request(&[(Some(&second.name), second.id)]))?;
        probe.check("an id twice", &request(&[(None, second.id), (None, second.id)]))?;
        probe.check(
            "once by name and once by id",
            &request(&[(Some(&second.name), Uuid::ZERO), (None, second.id)]),
        )?;
        probe.check("an id", &request(&[(None, second.id)]))?;
        probe.check("a deleted id", &request(&[(None, second.id)]))?;
    }
    settle(probe)?;
    probe.check("what is left", &by_name(&[&first.name, &second.name])).map(drop)
}

pub fn create_partitions(probe: &mut Probe) -> Result<()> {
    let topic = Topic::create(probe, "topic", 2, &[])?;
    let grow = |name: &str, count, brokers: Option<&[&[i32]]>| {
        let assignment = |ids: &&[i32]| CreatePartitionsAssignment { broker_ids: ids.to_vec() };
        let assignments = brokers.map(|brokers| brokers.iter().map(assignment).collect());
        let topics = vec![CreatePartitionsTopic { name: name.into(), count, assignments }];
        CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false }
    };
    let more = grow(&topic.name, 9, None);
    let cases = [
        ("one more", grow(&topic.name, 3, None)),
        ("as many", grow(&topic.name, 3, None)),
        ("fewer", grow(&topic.name, 1, None)),
        ("a negative count", grow(&topic.name, -1, None)),
        ("an assignment", grow(&topic.name, 4, Some(&[&[1]]))),
        ("too few assignments", grow(&topic.name, 6, Some(&[&[1]]))),
        ("an empty list of assignments", grow(&topic.name, 5, Some(&[]))),
        ("an unknown broker", grow(&topic.name, 5, Some(&[&[7]]))),
        ("a broker twice", grow(&topic.name, 5, Some(&[&[1, 1]]))),
        ("an unknown topic", grow(&probe.name("missing"), 5, None)),
        ("only validating", with(&more, |request| request.validate_only = true)),
        ("a topic twice", with(&more, |request| request.topics.extend_from_within(..))),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    settle(probe)?;
    probe.check("the partitions afterwards", &by_name(&[&topic.name])).map(drop)
}

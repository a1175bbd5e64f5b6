//! ElectLeaders, AlterPartitionReassignments, ListPartitionReassignments and AlterReplicaLogDirs. On a lone
//! node nothing can move, so these are the refusals and the requests that change nothing.

use anyhow::{Context, Result};
use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kasen_wire::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kasen_wire::messages::elect_leaders_request::TopicPartitions;
use kasen_wire::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kasen_wire::messages::*;

use super::fixtures::{Topic, batch, settle, with};
use super::metadata::by_name;
use crate::probe::Probe;

pub fn elect_leaders(probe: &mut Probe) -> Result<()> {
    let (topic, missing) = (Topic::create(probe, "topic", 2, &[])?.name, probe.name("missing"));
    for (kind, election_type) in [("preferred", 0), ("unclean", 1), ("unknown kind", 9)] {
        let request =
            |topic_partitions| ElectLeadersRequest { election_type, topic_partitions, ..Default::default() };
        let of = |topic: &str, partitions: &[i32]| {
            request(Some(vec![TopicPartitions { topic: topic.into(), partitions: partitions.into() }]))
        };
        let cases = [
            ("led partitions", of(&topic, &[0, 1])),
            ("unknown partitions", of(&topic, &[-1, 0, 9])),
            ("an unknown topic", of(&missing, &[0])),
            ("no topics", request(Some(Vec::new()))),
        ];
        for (case, request) in cases {
            probe.check(&format!("{kind}, {case}"), &request)?;
        }
        probe.check_with(&format!("{kind}, every partition"), &request(None), |response| {
            response.replica_election_results.retain(|result| result.topic == topic);
        })?;
    }
    Ok(())
}

pub fn reassign(probe: &mut Probe) -> Result<()> {
    let (topic, missing) = (Topic::create(probe, "topic", 2, &[])?.name, probe.name("missing"));
    let request = |name: &str, partition_index, replicas: Option<&[i32]>| {
        let partitions = vec![ReassignablePartition { partition_index, replicas: replicas.map(Vec::from) }];
        let topics = vec![ReassignableTopic { name: name.into(), partitions }];
        AlterPartitionReassignmentsRequest { topics, ..Default::default() }
    };
    let to = |replicas| request(&topic, 0, Some(replicas));
    let fixed_factor = |request| {
        with(&request, |request: &mut AlterPartitionReassignmentsRequest| {
            request.allow_replication_factor_change = false
        })
    };
    let one_bad = with(&to(&[1]), |request| {
        request.topics[0]
            .partitions
            .push(ReassignablePartition { partition_index: 1, replicas: Some(vec![7]) });
    });
    let cases = [
        ("the present replicas", to(&[1])),
        ("no replicas", to(&[])),
        ("a broker twice", to(&[1, 1])),
        ("an unknown broker", to(&[1, 7])),
        ("a negative broker", to(&[-1])),
        ("a good partition and a bad one", one_bad),
        ("the same factor where it is fixed", fixed_factor(to(&[1]))),
        ("another factor where it is fixed", fixed_factor(to(&[1, 7]))),
        ("cancelling nothing", request(&topic, 0, None)),
        ("an unknown partition", request(&topic, 9, Some(&[1]))),
        ("an unknown topic", request(&missing, 0, Some(&[1]))),
        ("cancelling in an unknown topic", request(&missing, 0, None)),
        ("no topics", AlterPartitionReassignmentsRequest::default()),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    settle(probe)?;
    probe.check("the reassignments afterwards", &ListPartitionReassignmentsRequest::default())?;
    probe.check("the topic afterwards", &by_name(&[&topic])).map(drop)
}

pub fn list_reassignments(probe: &mut Probe) -> Result<()> {
    let names = [Topic::create(probe, "topic", 1, &[])?.name, probe.name("missing")];
    let topics = names.map(|name| ListPartitionReassignmentsTopics { name, partition_indexes: vec![0, 9] });
    let cases =
        [("every topic", None), ("some topics", Some(topics.into())), ("no topics", Some(Vec::new()))];
    for (case, topics) in cases {
        probe.check(case, &ListPartitionReassignmentsRequest { topics, ..Default::default() })?;
    }
    Ok(())
}

pub fn move_to_directory(probe: &mut Probe) -> Result<()> {
    let topic = Topic::create(probe, "topic", 2, &[])?;
    topic.append(probe, 0, batch(&[1, 2]))?;
    let directories = probe.call(&DescribeLogDirsRequest { topics: None })?.results;
    let home = &directories.first().context("there is no log directory")?.log_dir;
    let request = |path: &str, name: &str, partitions: &[i32]| {
        let topics = vec![AlterReplicaLogDirTopic { name: name.into(), partitions: partitions.into() }];
        AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: path.into(), topics }] }
    };
    let cases = [
        ("the present directory", request(home, &topic.name, &[0, 1])),
        ("an unknown directory", request(&format!("{home}-unknown"), &topic.name, &[0])),
        ("an empty path", request("", &topic.name, &[0])),
        ("an unknown partition", request(home, &topic.name, &[0, 9])),
        ("an unknown topic", request(home, &probe.name("missing"), &[0])),
        ("no partitions", request(home, &topic.name, &[])),
        ("no directories", AlterReplicaLogDirsRequest::default()),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    probe.check("the end afterwards", &topic.list_offsets(0, -1)).map(drop)
}

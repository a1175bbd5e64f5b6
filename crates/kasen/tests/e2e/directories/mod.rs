//! Log directories that fail, return, go missing and exchange replicas. In the clusters, each broker has two,
//! and the controller is a node of its own, so that no test of a disk costs the quorum.

mod cleanup;
mod corruption;
mod failure;
mod lone;
mod missing;
pub mod moves;
mod restored;

use std::fs;
use std::path::{Path, PathBuf};

use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kasen_wire::messages::describe_log_dirs_response::{DescribeLogDirsPartition, DescribeLogDirsResult};
use kasen_wire::messages::{AlterPartitionReassignmentsRequest, DescribeLogDirsRequest};
use kasen_wire::{ErrorCode, Uuid};

use crate::harness::*;

pub const TOPIC: &str = "orders";
const UNREPLICATED: &str = "notes";
const ALL: &[i32] = &[1, 2, 3];
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "130");
const FAILED: &str = "a log directory has failed";

fn three_brokers() -> ClusterBuilder {
    Cluster::builder().controllers(&[100]).brokers(ALL).log_dirs(2)
}

/// Each partition has the record "old". A broker's replicas alternate between its two directories.
fn with_topic(builder: ClusterBuilder, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Cluster {
    let cluster = builder.start();
    cluster.create_topic(TOPIC, replicas, configs);
    for index in (0..).take(replicas.len()) {
        cluster.produce(TOPIC, index, &["old"]);
    }
    cluster
}

/// On node 1, with the record "old".
fn add_unreplicated_topic(cluster: &Cluster) {
    cluster.create_topic(UNREPLICATED, &[&[1]], &[]);
    cluster.produce(UNREPLICATED, 0, &["old"]);
}

fn describe(node: &Node) -> Vec<DescribeLogDirsResult> {
    node.connect().call(4, &DescribeLogDirsRequest { topics: None }).results
}

/// What the node says of a partition's copies, each with the index of its directory.
fn copies(node: &Node, index: i32) -> Vec<(usize, DescribeLogDirsPartition)> {
    let in_directory = |(at, directory): (usize, DescribeLogDirsResult)| {
        let topics = directory.topics.into_iter().filter(|topic| topic.name == TOPIC);
        topics.flat_map(|topic| topic.partitions).map(move |partition| (at, partition))
    };
    let all = describe(node).into_iter().enumerate().flat_map(in_directory);
    all.filter(|(_, partition)| partition.partition_index == index).collect()
}

/// Until the partition has one copy on the node, in that directory.
#[track_caller]
pub fn wait_for_home(node: &Node, index: i32, directory: usize) {
    retry(&format!("partition {index} is in directory {directory}"), || match &copies(node, index)[..] {
        [(at, copy)] if *at == directory && !copy.is_future_key => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

/// The folders in a log directory that hold the topic in any form.
fn folders(directory: &Path) -> Vec<String> {
    let names =
        fs::read_dir(directory).unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with(TOPIC)));
    names.sort();
    names
}

#[track_caller]
fn wait_for_folders(directory: &Path, expected: &[&str]) {
    retry(&format!("{} holds {expected:?}", directory.display()), || match folders(directory) {
        found if found == expected => Ok(()),
        found => Err(format!("{found:?}")),
    });
}

fn away(directory: &Path) -> PathBuf {
    directory.with_extension("away")
}

pub fn unmount(directory: &Path) {
    fs::rename(directory, away(directory)).unwrap();
}

fn mount(directory: &Path) {
    fs::rename(away(directory), directory).unwrap();
}

#[track_caller]
pub fn reassign(cluster: &Cluster, replicas: &[i32]) {
    reassign_topic(cluster, TOPIC, replicas);
}

#[track_caller]
pub fn reassign_topic(cluster: &Cluster, topic: &str, replicas: &[i32]) {
    let partitions = vec![ReassignablePartition { partition_index: 0, replicas: Some(replicas.to_vec()) }];
    let topics = vec![ReassignableTopic { name: topic.into(), partitions }];
    let response = cluster.call(0, &AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    assert_eq!(response.responses[0].partitions[0].error_code, ErrorCode::NONE);
    cluster.wait_for_partition(topic, 0, "it is reassigned", |state| state.replicas == replicas);
}

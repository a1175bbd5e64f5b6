//! ApiVersions and malformed frames, DescribeCluster, DescribeQuorum, DescribeLogDirs and UpdateFeatures.

use anyhow::{Context, Result};
use kasen_wire::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kasen_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::*;
use kasen_wire::{ApiKey, Uuid};

use super::fixtures::{Topic, batch, with};
use crate::connection::frame;
use crate::probe::Probe;

pub fn api_versions(probe: &mut Probe) -> Result<()> {
    let request = ApiVersionsRequest {
        client_software_name: "differential".into(),
        client_software_version: "1.0".into(),
        ..Default::default()
    };
    let cluster_id = Some(probe.call(&DescribeClusterRequest::default())?.cluster_id);
    let meant_for = |cluster_id, node_id| ApiVersionsRequest { cluster_id, node_id, ..request.clone() };
    let cases = [
        ("a client", request.clone()),
        ("a bad software name", with(&request, |request| request.client_software_name = "not a name".into())),
        ("no software version", with(&request, |request| request.client_software_version.clear())),
        ("meant for this node", meant_for(cluster_id.clone(), 1)),
        ("meant for another node", meant_for(cluster_id.clone(), 7)),
        ("meant for another cluster", meant_for(Some(Uuid([7; 16]).to_string()), 1)),
        ("a cluster but no node", meant_for(cluster_id, -1)),
        ("a node but no cluster", meant_for(None, 1)),
    ];
    for (index, (case, request)) in cases.iter().enumerate() {
        probe.check_with(case, request, |response| {
            // Every API's range is compared before any scenario runs, and the features once is enough.
            response.api_keys.retain(|api| api.api_key == ApiKey::ApiVersions.code());
            if index > 0 {
                (response.supported_features, response.finalized_features) = Default::default();
            }
        })?;
    }
    probe.check_bytes::<ApiVersionsRequest>("a version from the future", &frame(99, &request), 0)?;
    malformed_frames(probe)
}

fn malformed_frames(probe: &mut Probe) -> Result<()> {
    let sized = |contents: &[u8]| [&(contents.len() as u32).to_be_bytes(), contents].concat();
    let good = frame(1, &MetadataRequest::default()).split_off(4);
    let cases = [
        ("a negative frame size", (-1_i32).to_be_bytes().to_vec()),
        ("a frame above the limit", i32::MAX.to_be_bytes().to_vec()),
        ("an empty frame", sized(&[])),
        ("half a header", sized(&good[..6])),
        ("half a message", sized(&good[..good.len() - 1])),
        ("bytes after the message", sized(&[&good, b"spare".as_slice()].concat())),
        ("an unknown API", sized(&with(&good, |frame| frame[0] = 0x7f))),
        ("an unknown version", frame(99, &MetadataRequest::default())),
        ("a negative version", frame(-1, &MetadataRequest::default())),
        ("more items than bytes", sized(&[&good[..good.len() - 4], &i32::MAX.to_be_bytes()].concat())),
    ];
    for (case, bytes) in cases {
        probe.check_bytes::<MetadataRequest>(case, &bytes, 1)?;
    }
    Ok(())
}

pub fn describe(probe: &mut Probe) -> Result<()> {
    let request = DescribeClusterRequest::default();
    probe.check("the brokers", &request)?;
    probe.check("fenced brokers too", &with(&request, |request| request.include_fenced_brokers = true))?;
    probe.check(
        "authorized operations",
        &with(&request, |request| request.include_cluster_authorized_operations = true),
    )?;
    probe.check("the controllers", &with(&request, |request| request.endpoint_type = 2))?;
    probe.check("an unknown kind of endpoint", &with(&request, |request| request.endpoint_type = 9)).map(drop)
}

pub fn quorum_of(topic: &str, partition_index: i32) -> DescribeQuorumRequest {
    let partitions = vec![PartitionData { partition_index }];
    DescribeQuorumRequest { topics: vec![TopicData { topic_name: topic.into(), partitions }] }
}

pub fn describe_quorum(probe: &mut Probe) -> Result<()> {
    let cases = [
        ("the metadata log", quorum_of("__cluster_metadata", 0)),
        ("another partition", quorum_of("__cluster_metadata", 1)),
        ("another topic", quorum_of("other", 0)),
        ("no topics", DescribeQuorumRequest::default()),
    ];
    for (case, request) in cases {
        probe.check_with(case, &request, |response| {
            // How far a quorum has come, and where its own listener is, differ from node to node.
            for partition in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
                partition.leader_epoch = partition.leader_epoch.signum();
                partition.high_watermark = partition.high_watermark.signum();
                for voter in &mut partition.current_voters {
                    voter.log_end_offset = voter.log_end_offset.signum();
                }
            }
            response
                .nodes
                .iter_mut()
                .flat_map(|node| &mut node.listeners)
                .for_each(|listener| listener.port = 0);
        })?;
    }
    Ok(())
}

pub fn describe_log_dirs(probe: &mut Probe) -> Result<()> {
    let topic = Topic::create(probe, "topic", 3, &[])?;
    topic.append(probe, 0, batch(&[1, 2]))?;
    let ask = |name: &str| DescribableLogDirTopic { topic: name.into(), partitions: vec![0, 1, 9] };
    let some = vec![ask(&topic.name), ask(&probe.name("missing"))];
    probe.check("some partitions", &DescribeLogDirsRequest { topics: Some(some) })?;
    probe.check("no partitions", &DescribeLogDirsRequest { topics: Some(Vec::new()) })?;
    probe.check_with("every partition", &DescribeLogDirsRequest { topics: None }, |response| {
        response
            .results
            .iter_mut()
            .for_each(|directory| directory.topics.retain(|found| found.name == topic.name));
    })?;
    Ok(())
}

/// Version 0 cannot merely validate, so no case here would change a feature.
pub fn update_features(probe: &mut Probe) -> Result<()> {
    let software = ApiVersionsRequest {
        client_software_name: "a".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    let finalized = probe.call(&software)?.finalized_features;
    // Each broker versions its stored metadata with a feature of its own.
    let own = finalized
        .iter()
        .find(|feature| ["metadata.version", "kasen.version"].contains(&feature.name.as_str()));
    let (feature, level) =
        own.map(|own| (own.name.as_str(), own.max_version_level)).context("no feature is finalized")?;
    let update = |feature: &str, max_version_level| UpdateFeaturesRequest {
        feature_updates: vec![FeatureUpdateKey {
            feature: feature.into(),
            max_version_level,
            ..Default::default()
        }],
        validate_only: true,
        ..Default::default()
    };
    let same = update(feature, level);
    let cases = [
        ("an unknown feature", update("no.such.feature", 1)),
        ("an unknown feature switched off", update("no.such.feature", 0)),
        ("an empty name", update("", 1)),
        ("a level too high", update(feature, 999)),
        ("a negative level", update(feature, -1)),
        ("a lower level without leave", update(feature, level - 1)),
        ("an unknown kind of update", with(&same, |request| request.feature_updates[0].upgrade_type = 9)),
        ("a feature twice", with(&same, |request| request.feature_updates.extend_from_within(..))),
        ("the present level", same),
        ("no updates", UpdateFeaturesRequest::default()),
    ];
    for (case, request) in cases {
        probe.check_with(case, &request, |response| {
            let results = response.results.iter_mut().filter(|result| result.feature == feature);
            results.for_each(|result| result.feature = "own".into());
        })?;
    }
    Ok(())
}

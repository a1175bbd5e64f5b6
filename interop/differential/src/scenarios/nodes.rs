//! UnregisterBroker, UnregisterController, AddRaftVoter and RemoveRaftVoter. A lone node must stay, so these
//! are the refusals.

use anyhow::{Context, Result};
use kasen_wire::Uuid;
use kasen_wire::messages::add_raft_voter_request::Listener;
use kasen_wire::messages::*;

use super::cluster::quorum_of;
use super::fixtures::with;
use crate::probe::Probe;

const STRANGER: Uuid = Uuid([7; 16]);

pub fn unregister_broker(probe: &mut Probe) -> Result<()> {
    probe.check("an unknown broker", &UnregisterBrokerRequest { broker_id: 7 })?;
    probe.check("a negative id", &UnregisterBrokerRequest { broker_id: -1 })?;
    probe.check("the brokers afterwards", &DescribeClusterRequest::default()).map(drop)
}

pub fn unregister_controller(probe: &mut Probe) -> Result<()> {
    for (case, controller_id) in [("an unknown controller", 7), ("a negative id", -1), ("a voter", 1)] {
        probe.check(case, &UnregisterControllerRequest { controller_id })?;
    }
    note_voters(probe)
}

pub fn add_voter(probe: &mut Probe) -> Result<()> {
    let (cluster_id, directory) = identity(probe)?;
    // A leader may call the listener, so it is the broker's own.
    let (host, port) = (probe.address.ip().to_string(), probe.address.port());
    let absent = AddRaftVoterRequest {
        cluster_id,
        timeout_ms: 1_000,
        voter_id: 7,
        voter_directory_id: STRANGER,
        listeners: vec![Listener { name: "CONTROLLER".into(), host, port }],
        ..Default::default()
    };
    let voter =
        |voter_id, voter_directory_id| AddRaftVoterRequest { voter_id, voter_directory_id, ..absent.clone() };
    let cases = [
        ("the present voter", voter(1, directory)),
        ("its id with another directory", voter(1, STRANGER)),
        ("a negative id", voter(-1, STRANGER)),
        ("no directory", voter(7, Uuid::default())),
        ("no listeners", with(&absent, |request| request.listeners.clear())),
        ("another cluster", with(&absent, |request| request.cluster_id = Some(STRANGER.to_string()))),
        ("any cluster", with(&voter(1, directory), |request| request.cluster_id = None)),
        ("a node that has not caught up", absent),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    note_voters(probe)
}

pub fn remove_voter(probe: &mut Probe) -> Result<()> {
    let (cluster_id, directory) = identity(probe)?;
    let voter = |voter_id, voter_directory_id| RemoveRaftVoterRequest {
        cluster_id: cluster_id.clone(),
        voter_id,
        voter_directory_id,
    };
    let cases = [
        ("an unknown voter", voter(7, STRANGER)),
        ("a voter's id with another directory", voter(1, STRANGER)),
        ("a negative id", voter(-1, STRANGER)),
        ("no directory", voter(1, Uuid::default())),
        (
            "another cluster",
            with(&voter(7, STRANGER), |request| request.cluster_id = Some(STRANGER.to_string())),
        ),
        ("any cluster", with(&voter(7, STRANGER), |request| request.cluster_id = None)),
        ("the last voter", voter(1, directory)),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    note_voters(probe)
}

/// The cluster's id, and its voter's directory.
fn identity(probe: &mut Probe) -> Result<(Option<String>, Uuid)> {
    let cluster_id = probe.call(&DescribeClusterRequest::default())?.cluster_id;
    Ok((Some(cluster_id), voters(probe)?.first().context("there is no voter")?.replica_directory_id))
}

fn note_voters(probe: &mut Probe) -> Result<()> {
    let ids: Vec<_> = voters(probe)?.iter().map(|voter| voter.replica_id).collect();
    probe.note("the voters afterwards", &ids)
}

fn voters(probe: &mut Probe) -> Result<Vec<describe_quorum_response::ReplicaState>> {
    let topics = probe.call(&quorum_of("__cluster_metadata", 0))?.topics;
    Ok(topics
        .into_iter()
        .flat_map(|topic| topic.partitions)
        .flat_map(|quorum| quorum.current_voters)
        .collect())
}

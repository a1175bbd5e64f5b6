//! For each API, the requests that both brokers are sent, good and bad. A scenario runs once per version.

mod cluster;
mod commits;
mod configs;
mod fetch;
mod fixtures;
mod group_admin;
mod member;
mod membership;
mod metadata;
mod nodes;
mod offsets;
mod produce;
mod replicas;
mod topics;

use std::net::SocketAddr;

use anyhow::{Result, bail};
use kasen_wire::ApiKey;

use crate::probe::{Probe, Transcript};

pub fn run(broker: SocketAddr, api: ApiKey, version: i16) -> Result<Transcript> {
    let scenario = match api {
        ApiKey::AddRaftVoter => nodes::add_voter,
        ApiKey::AlterConfigs => configs::alter,
        ApiKey::AlterPartitionReassignments => replicas::reassign,
        ApiKey::AlterReplicaLogDirs => replicas::move_to_directory,
        ApiKey::ApiVersions => cluster::api_versions,
        ApiKey::CreatePartitions => topics::create_partitions,
        ApiKey::CreateTopics => topics::create,
        ApiKey::DeleteGroups => group_admin::delete,
        ApiKey::DeleteRecords => offsets::delete_records,
        ApiKey::DeleteTopics => topics::delete,
        ApiKey::DescribeCluster => cluster::describe,
        ApiKey::DescribeConfigs => configs::describe,
        ApiKey::DescribeGroups => group_admin::describe,
        ApiKey::DescribeLogDirs => cluster::describe_log_dirs,
        ApiKey::DescribeProducers => produce::describe_producers,
        ApiKey::DescribeQuorum => cluster::describe_quorum,
        ApiKey::DescribeTopicPartitions => metadata::describe_topic_partitions,
        ApiKey::ElectLeaders => replicas::elect_leaders,
        ApiKey::Fetch => fetch::fetch,
        ApiKey::FindCoordinator => group_admin::find_coordinator,
        ApiKey::Heartbeat => membership::heartbeat,
        ApiKey::IncrementalAlterConfigs => configs::alter_incrementally,
        ApiKey::InitProducerId => produce::init_producer_id,
        ApiKey::JoinGroup => membership::join,
        ApiKey::LeaveGroup => membership::leave,
        ApiKey::ListConfigResources => configs::list_resources,
        ApiKey::ListGroups => group_admin::list,
        ApiKey::ListOffsets => offsets::list,
        ApiKey::ListPartitionReassignments => replicas::list_reassignments,
        ApiKey::Metadata => metadata::metadata,
        ApiKey::OffsetCommit => commits::commit,
        ApiKey::OffsetDelete => commits::delete,
        ApiKey::OffsetFetch => commits::fetch,
        ApiKey::OffsetForLeaderEpoch => offsets::for_leader_epoch,
        ApiKey::Produce => produce::produce,
        ApiKey::RemoveRaftVoter => nodes::remove_voter,
        ApiKey::SyncGroup => membership::sync,
        ApiKey::UnregisterBroker => nodes::unregister_broker,
        ApiKey::UnregisterController => nodes::unregister_controller,
        ApiKey::UpdateFeatures => cluster::update_features,
        _ => bail!("there is no scenario for this API"),
    };
    let mut probe = Probe::new(broker, api, version)?;
    fixtures::await_coordinator(&mut probe)?;
    let outcome = scenario(&mut probe);
    outcome.and(fixtures::delete_own_topics(&mut probe))?;
    probe.finish()
}

//! For each API, the requests that both brokers are sent, good and bad. A scenario runs once per version.

mod acls;
mod cluster;
mod commits;
mod configs;
mod consumers;
mod fetch;
mod fixtures;
mod group_admin;
mod group_configs;
mod member;
mod membership;
mod metadata;
mod nodes;
mod offsets;
mod produce;
mod quotas;
mod replicas;
mod topics;
mod transactions;
mod users;

use std::net::SocketAddr;

use anyhow::{Result, bail};
use kasen_wire::messages::ProduceRequest;
use kasen_wire::{ApiKey, Message};

use self::consumers::migration::there_and_back;
use crate::probe::{Probe, Transcript};

pub fn run(broker: SocketAddr, api: ApiKey, version: i16) -> Result<Transcript> {
    let parts: &[fn(&mut Probe) -> Result<()>] = match api {
        ApiKey::AddOffsetsToTxn => &[transactions::coordinator::add_offsets],
        ApiKey::AddPartitionsToTxn => &[transactions::coordinator::add_partitions],
        ApiKey::AddRaftVoter => &[nodes::add_voter],
        ApiKey::AlterClientQuotas => &[quotas::alter],
        ApiKey::AlterConfigs => &[configs::alter, group_configs::alter],
        ApiKey::AlterPartitionReassignments => &[replicas::reassign],
        ApiKey::AlterReplicaLogDirs => &[replicas::move_to_directory],
        ApiKey::AlterUserScramCredentials => &[users::alter],
        ApiKey::ApiVersions => &[cluster::api_versions],
        ApiKey::ConsumerGroupDescribe => &[consumers::admin::describe],
        ApiKey::ConsumerGroupHeartbeat => &[consumers::heartbeat::heartbeat],
        ApiKey::CreateAcls => &[acls::create],
        ApiKey::CreatePartitions => &[topics::create_partitions],
        ApiKey::CreateTopics => &[topics::create],
        ApiKey::DeleteAcls => &[acls::delete],
        ApiKey::DeleteGroups => &[group_admin::delete],
        ApiKey::DeleteRecords => &[offsets::delete_records],
        ApiKey::DeleteTopics => &[topics::delete],
        ApiKey::DescribeAcls => &[acls::describe],
        ApiKey::DescribeClientQuotas => &[quotas::describe],
        ApiKey::DescribeCluster => &[cluster::describe],
        ApiKey::DescribeConfigs => &[configs::describe, group_configs::describe],
        ApiKey::DescribeGroups => &[group_admin::describe],
        ApiKey::DescribeLogDirs => &[cluster::describe_log_dirs],
        ApiKey::DescribeProducers => &[produce::describe_producers, transactions::admin::describe_producers],
        ApiKey::DescribeQuorum => &[cluster::describe_quorum],
        ApiKey::DescribeTopicPartitions => &[metadata::describe_topic_partitions],
        ApiKey::DescribeTransactions => &[transactions::admin::describe],
        ApiKey::DescribeUserScramCredentials => &[users::describe],
        ApiKey::ElectLeaders => &[replicas::elect_leaders],
        ApiKey::EndTxn => &[transactions::coordinator::end],
        ApiKey::Fetch => &[fetch::fetch, transactions::partition::fetch],
        ApiKey::FindCoordinator => &[group_admin::find_coordinator],
        ApiKey::Heartbeat => &[membership::heartbeat, there_and_back],
        ApiKey::IncrementalAlterConfigs => {
            &[configs::alter_incrementally, group_configs::alter_incrementally]
        }
        ApiKey::InitProducerId => &[produce::init_producer_id, transactions::coordinator::init_producer_id],
        ApiKey::JoinGroup => &[membership::join, there_and_back],
        ApiKey::LeaveGroup => &[membership::leave, there_and_back],
        ApiKey::ListConfigResources => &[configs::list_resources],
        ApiKey::ListGroups => &[group_admin::list],
        ApiKey::ListOffsets => &[offsets::list, transactions::partition::list_offsets],
        ApiKey::ListPartitionReassignments => &[replicas::list_reassignments],
        ApiKey::ListTransactions => &[transactions::admin::list],
        ApiKey::Metadata => &[metadata::metadata],
        ApiKey::OffsetCommit => &[commits::commit, consumers::admin::commit, there_and_back],
        ApiKey::OffsetDelete => {
            &[commits::delete, consumers::admin::delete_offsets, transactions::offsets::delete]
        }
        ApiKey::OffsetFetch => &[commits::fetch, consumers::admin::fetch, transactions::offsets::fetch],
        ApiKey::OffsetForLeaderEpoch => &[offsets::for_leader_epoch],
        ApiKey::Produce if !ProduceRequest::VERSIONS.contains(&version) => &[produce::unserved],
        ApiKey::Produce => &[produce::produce, transactions::partition::produce],
        ApiKey::RemoveRaftVoter => &[nodes::remove_voter],
        ApiKey::SaslAuthenticate => &[users::authenticate],
        ApiKey::SaslHandshake => &[users::handshake],
        ApiKey::SyncGroup => &[membership::sync, there_and_back],
        ApiKey::TxnOffsetCommit => &[transactions::offsets::commit],
        ApiKey::UnregisterBroker => &[nodes::unregister_broker],
        ApiKey::UnregisterController => &[nodes::unregister_controller],
        ApiKey::UpdateFeatures => &[cluster::update_features],
        ApiKey::WriteTxnMarkers => &[transactions::admin::write_markers],
        _ => bail!("there is no scenario for this API"),
    };
    let mut probe = Probe::new(broker, api, version)?;
    fixtures::await_coordinator(&mut probe)?;
    transactions::await_coordinator(&mut probe)?;
    let outcome = parts.iter().try_for_each(|part| part(&mut probe));
    outcome.and(fixtures::delete_own_topics(&mut probe))?;
    probe.finish()
}

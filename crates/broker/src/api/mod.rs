//! One file per request. Dispatch and the ApiVersions reply both derive from the list below.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
pub mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
pub mod api_versions;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
pub mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
pub mod produce;
mod remove_raft_voter;
pub mod sasl_authenticate;
pub mod sasl_handshake;
mod sync_group;
mod txn_offset_commit;
mod unregister_broker;
mod unregister_controller;
mod update_features;
mod write_txn_markers;

use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kasen_wire::{ApiKey, DecodeError, Decoder, Message, Request, decode_request, messages};

pub use crate::caller::Caller;
use crate::outbox::{Outbox, ReplyTo};
use crate::security::audit;

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
}

impl Api {
    pub const fn new(key: ApiKey, versions: RangeInclusive<i16>) -> Api {
        Api { key, versions }
    }

    pub fn serves(&self, key: i16, version: i16) -> bool {
        self.key.code() == key && self.versions.contains(&version)
    }
}

/// Produce and Fetch are dispatched by the connection, because they need more of it than a `Caller`.
macro_rules! serve {
    (
        here { $($here:ident,)* }
        at_the_controller { $($forwarded:ident: $forwarded_request:ident,)* }
        here_and_then_at_the_controller { $($both:ident,)* }
    ) => {
        static SERVED: &[Api] =
            &[produce::API, fetch::API, $($here::API,)* $($forwarded::API,)* $($both::API,)*];
        static FOR_THE_CONTROLLER: &[ApiKey] = &[$($forwarded::API.key,)* $($both::API.key,)*];

        pub fn answer<'a>(
            caller: &'a Caller,
            key: ApiKey,
            to: ReplyTo,
            body: Decoder,
            outbox: &'a mut Outbox,
        ) -> BoxFuture<'a, Result<(), DecodeError>> {
            $(if key == $here::API.key {
                return Box::pin(respond(caller, body, to, outbox, |request| $here::handle(caller, request)));
            })*
            $(if key == $both::API.key {
                return Box::pin(respond(caller, body, to, outbox, |request| $both::handle(caller, request)));
            })*
            $(if key == $forwarded::API.key {
                return Box::pin(respond(caller, body, to, outbox, move |request: messages::$forwarded_request| async move {
                    caller.forward(caller.version, &request).await
                }));
            })*
            unreachable!("{key:?} was found in SERVED")
        }

        /// Runs a handler on the active controller. None if it has none for that key and version.
        pub fn answer_forwarded(
            caller: &Caller,
            key: i16,
            request: Bytes,
        ) -> Option<BoxFuture<'_, Result<Bytes, DecodeError>>> {
            let is_for = |api: Api| api.serves(key, caller.version);
            $(if is_for($forwarded::API) {
                return Some(Box::pin(respond_in_bytes(request, |request| $forwarded::handle(caller, request))));
            })*
            $(if is_for($both::API) {
                return Some(Box::pin(respond_in_bytes(request, |request| $both::handle(caller, request))));
            })*
            None
        }
    };
}

serve! {
    here {
        add_offsets_to_txn,
        add_partitions_to_txn,
        alter_replica_log_dirs,
        api_versions,
        consumer_group_describe,
        consumer_group_heartbeat,
        delete_groups,
        delete_records,
        describe_acls,
        describe_client_quotas,
        describe_cluster,
        describe_configs,
        describe_groups,
        describe_log_dirs,
        describe_producers,
        describe_topic_partitions,
        describe_transactions,
        describe_user_scram_credentials,
        end_txn,
        find_coordinator,
        heartbeat,
        init_producer_id,
        join_group,
        leave_group,
        list_config_resources,
        list_groups,
        list_offsets,
        list_transactions,
        metadata,
        offset_commit,
        offset_delete,
        offset_fetch,
        offset_for_leader_epoch,
        sasl_authenticate,
        sasl_handshake,
        sync_group,
        txn_offset_commit,
        write_txn_markers,
    }
    at_the_controller {
        add_raft_voter: AddRaftVoterRequest,
        alter_client_quotas: AlterClientQuotasRequest,
        alter_partition_reassignments: AlterPartitionReassignmentsRequest,
        alter_user_scram_credentials: AlterUserScramCredentialsRequest,
        create_acls: CreateAclsRequest,
        create_partitions: CreatePartitionsRequest,
        create_topics: CreateTopicsRequest,
        delete_acls: DeleteAclsRequest,
        delete_topics: DeleteTopicsRequest,
        describe_quorum: DescribeQuorumRequest,
        elect_leaders: ElectLeadersRequest,
        list_partition_reassignments: ListPartitionReassignmentsRequest,
        remove_raft_voter: RemoveRaftVoterRequest,
        unregister_broker: UnregisterBrokerRequest,
        unregister_controller: UnregisterControllerRequest,
        update_features: UpdateFeaturesRequest,
    }
    here_and_then_at_the_controller {
        alter_configs,
        incremental_alter_configs,
    }
}

/// The requests that the caller's listener serves. A controller listener serves no records or groups.
pub fn served_to(caller: &Caller) -> impl Iterator<Item = &'static Api> {
    const ON_BOTH: &[ApiKey] = &[
        ApiKey::ApiVersions,
        ApiKey::DescribeAcls,
        ApiKey::DescribeCluster,
        ApiKey::DescribeConfigs,
        ApiKey::SaslAuthenticate,
        ApiKey::SaslHandshake,
    ];
    SERVED.iter().filter(|api| {
        !caller.on_controller_listener || ON_BOTH.contains(&api.key) || FOR_THE_CONTROLLER.contains(&api.key)
    })
}

async fn respond_in_bytes<R: Request, F: Future<Output = R::Response>>(
    request: Bytes,
    handle: impl FnOnce(R) -> F,
) -> Result<Bytes, DecodeError> {
    let (version, request) = R::from_versioned_bytes(request)?;
    Ok(handle(request).await.to_versioned_bytes(version))
}

async fn respond<R: Request, F: Future<Output = R::Response>>(
    caller: &Caller,
    mut body: Decoder,
    to: ReplyTo,
    outbox: &mut Outbox,
    handle: impl FnOnce(R) -> F,
) -> Result<(), DecodeError> {
    let request: R = decode_request(&mut body, to.version)?;
    // The frame pins the connection's read buffer.
    drop(body);
    let change = audit::is_change(R::KEY).then(|| request.clone());
    let response = handle(request).await;
    if let Some(request) = change {
        audit::changed(caller, &request, &response);
    }
    outbox.put::<R>(to, &response);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_that_is_named_for_a_change_is_audited() {
        let verbs = ["Alter", "Create", "Delete", "Elect", "Unregister", "Update", "RaftVoter"];
        for api in SERVED.iter().filter(|api| verbs.iter().any(|verb| api.key.name().contains(verb))) {
            assert!(audit::is_change(api.key), "{}", api.key);
        }
    }
}

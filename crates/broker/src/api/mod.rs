//! One file per request. Dispatch and the ApiVersions reply both derive from the list below.

mod alter_configs;
pub mod api_versions;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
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
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
pub mod produce;
mod sync_group;
mod update_features;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_wire::{ApiKey, DecodeError, Decoder, Request, decode_request};

use crate::Broker;
use crate::outbox::{Outbox, ReplyTo};

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
}

impl Api {
    pub const fn new(key: ApiKey, versions: RangeInclusive<i16>) -> Api {
        Api { key, versions }
    }
}

/// Who sent a request, and how.
pub struct Caller {
    pub broker: Arc<Broker>,
    /// In upper case.
    pub listener: Arc<str>,
    pub on_controller_listener: bool,
    pub peer: SocketAddr,
    pub client_id: String,
    pub version: i16,
}

/// Produce and Fetch are dispatched by the connection, because they need more of it than a `Caller`.
macro_rules! serve {
    ($($module:ident,)*) => {
        static SERVED: &[Api] = &[produce::API, fetch::API, $($module::API),*];

        pub fn answer<'a>(
            caller: &'a Caller,
            key: ApiKey,
            to: ReplyTo,
            body: Decoder,
            outbox: &'a mut Outbox,
        ) -> BoxFuture<'a, Result<(), DecodeError>> {
            $(if key == $module::API.key {
                return Box::pin(respond(body, to, outbox, |request| $module::handle(caller, request)));
            })*
            unreachable!("{key:?} was found in SERVED")
        }
    };
}

serve! {
    api_versions,
    alter_configs,
    create_partitions,
    create_topics,
    delete_topics,
    describe_cluster,
    describe_configs,
    describe_quorum,
    describe_topic_partitions,
    incremental_alter_configs,
    list_config_resources,
    list_partition_reassignments,
    metadata,
    update_features,
    delete_records,
    describe_log_dirs,
    describe_producers,
    init_producer_id,
    list_offsets,
    offset_for_leader_epoch,
    sync_group,
    offset_fetch,
    offset_delete,
    offset_commit,
    list_groups,
    leave_group,
    join_group,
    heartbeat,
    find_coordinator,
    describe_groups,
    delete_groups,
}

/// The requests that the caller's listener serves. A controller listener serves no records or groups.
pub fn served_to(caller: &Caller) -> impl Iterator<Item = &'static Api> {
    const ON_CONTROLLER: &[ApiKey] = &[ApiKey::ApiVersions, ApiKey::DescribeCluster, ApiKey::DescribeQuorum];
    SERVED.iter().filter(|api| !caller.on_controller_listener || ON_CONTROLLER.contains(&api.key))
}

async fn respond<R: Request, F: Future<Output = R::Response>>(
    mut body: Decoder,
    to: ReplyTo,
    outbox: &mut Outbox,
    handle: impl FnOnce(R) -> F,
) -> Result<(), DecodeError> {
    let request = decode_request(&mut body, to.version)?;
    // The frame pins the connection's read buffer.
    drop(body);
    let response = handle(request).await;
    outbox.put::<R>(to, &response);
    Ok(())
}

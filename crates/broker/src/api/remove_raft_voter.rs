//! RemoveRaftVoter (key 81), version 0.
//!
//! Unlike Kafka, it refuses a removal that would leave the quorum without a running majority.

use kasen_wire::access::Operation;
use kasen_wire::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};
use kasen_wire::{ApiError, ApiKey, NodeId};

use crate::api::add_raft_voter::check_voter;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::RemoveRaftVoter, 0..=0);

pub async fn handle(caller: &Caller, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
    match remove(caller, request).await {
        Ok(()) => RemoveRaftVoterResponse::default(),
        Err(error) => RemoveRaftVoterResponse {
            error_code: error.code,
            error_message: Some(error.message),
            ..Default::default()
        },
    }
}

async fn remove(caller: &Caller, request: RemoveRaftVoterRequest) -> Result<(), ApiError> {
    caller.require_on_cluster(Operation::Alter)?;
    let broker = &caller.broker;
    let (node, directory) = (NodeId(request.voter_id), request.voter_directory_id);
    check_voter(broker, request.cluster_id.as_deref(), node, directory)?;
    broker.quorum.remove_voter(node, directory).await
}

//! AddRaftVoter (key 80), versions 0-1.
//!
//! The answer always waits for the commit, which is more than `ack_when_committed = false` asks for.

use std::time::Duration;

use kasen_metadata::Endpoint;
use kasen_wire::access::Operation;
use kasen_wire::messages::{AddRaftVoterRequest, AddRaftVoterResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId, Uuid};

use crate::Broker;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::AddRaftVoter, 0..=1);

pub async fn handle(caller: &Caller, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    match add(caller, request).await {
        Ok(()) => AddRaftVoterResponse::default(),
        Err(error) => AddRaftVoterResponse {
            error_code: error.code,
            error_message: Some(error.message),
            ..Default::default()
        },
    }
}

async fn add(caller: &Caller, request: AddRaftVoterRequest) -> Result<(), ApiError> {
    caller.require_on_cluster(Operation::Alter)?;
    let broker = &caller.broker;
    let (node, directory) = (NodeId(request.voter_id), request.voter_directory_id);
    check_voter(broker, request.cluster_id.as_deref(), node, directory)?;
    // Without a listener of its own, the leader can still tell that a voter is there already.
    let name = controller_listener(broker);
    let is_ours = |offered: &str| name.is_none_or(|name| name.eq_ignore_ascii_case(offered));
    let Some(listener) = request.listeners.into_iter().find(|listener| is_ours(&listener.name)) else {
        let message = format!("Name the new voter's {} listener.", name.unwrap_or("controller"));
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
    };
    // Ends before the forwarding node gives up, so that the client hears the reason.
    let patience = Duration::from_millis(request.timeout_ms.max(0).unsigned_abs().into()) * 3 / 4;
    let address = Endpoint { host: listener.host, port: listener.port };
    broker.quorum.add_voter(node, directory, address, patience).await
}

pub(super) fn check_voter(
    broker: &Broker,
    cluster_id: Option<&str>,
    node: NodeId,
    directory: Uuid,
) -> Result<(), ApiError> {
    let image = broker.quorum.image();
    if let Some(other) = cluster_id.filter(|id| *id != image.cluster_id()) {
        let message = format!("This is cluster {}, not {other}.", image.cluster_id());
        return Err(ApiError::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
    }
    if node.0 < 0 || directory.is_zero() {
        let message = "Name the voter by its node.id and its directory id.";
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
    }
    Ok(())
}

/// The name of the listener on which controllers call each other.
pub(super) fn controller_listener(broker: &Broker) -> Option<&str> {
    broker.settings.listeners.iter().find(|listener| listener.is_controller).map(|listener| &*listener.name)
}

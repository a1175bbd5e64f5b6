//! DescribeCluster (key 60), versions 0-2.
//!
//! Nodes are given at their address for the listener that was asked. The client says whether it means to
//! speak to a broker or a controller, and is told if it reached the other kind.

use kasen_metadata::Endpoint;
use kasen_wire::access::Operation;
use kasen_wire::messages::describe_cluster_response::DescribeClusterBroker;
use kasen_wire::messages::{DescribeClusterRequest, DescribeClusterResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId};

use crate::admin::states::Outlook;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeCluster, 0..=2);

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub async fn handle(caller: &Caller, request: DescribeClusterRequest) -> DescribeClusterResponse {
    // As in Kafka, a controller is described only to those who may change the cluster.
    if caller.on_controller_listener
        && let Err(denial) = caller.require_on_cluster(Operation::Alter)
    {
        return failure(denial.into());
    }
    let view = caller.broker.view();
    let refusal = match (request.endpoint_type, caller.on_controller_listener) {
        (BROKER_ENDPOINT, false) | (CONTROLLER_ENDPOINT, true) => None,
        (BROKER_ENDPOINT, true) => {
            Some((ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This listener is for controllers; use a broker's."))
        }
        (CONTROLLER_ENDPOINT, false) => {
            Some((ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This listener is for brokers; use a controller's."))
        }
        _ => Some((ErrorCode::UNSUPPORTED_ENDPOINT_TYPE, "The endpoint type must be 1 or 2.")),
    };
    if let Some((code, message)) = refusal {
        // Clients of version 0 know neither code.
        let error_code = if caller.version == 0 { ErrorCode::INVALID_REQUEST } else { code };
        return failure(ApiError::new(error_code, message));
    }

    let (controller_id, brokers) = if caller.on_controller_listener {
        let quorum = caller.broker.quorum.status();
        let voters = quorum.voters.iter().filter_map(|voter| Some(node(voter.id, voter.address.as_ref()?)));
        (quorum.leader.unwrap_or(NodeId::NONE).0, voters.collect())
    } else {
        let outlook = Outlook { view: &view, listener: &caller.listener };
        let wanted = outlook.brokers().filter(|(info, _)| request.include_fenced_brokers || !info.fenced);
        let brokers = wanted.map(|(info, endpoint)| DescribeClusterBroker {
            rack: info.rack.clone(),
            is_fenced: info.fenced,
            ..node(info.id, endpoint)
        });
        (outlook.controller_id(), brokers.collect())
    };
    let wants_operations = request.include_cluster_authorized_operations;
    DescribeClusterResponse {
        endpoint_type: request.endpoint_type,
        cluster_id: view.image.cluster_id().to_owned(),
        controller_id,
        brokers,
        cluster_authorized_operations: caller.cluster_operations(wants_operations),
        ..Default::default()
    }
}

fn failure(ApiError { code, message }: ApiError) -> DescribeClusterResponse {
    DescribeClusterResponse { error_code: code, error_message: Some(message), ..Default::default() }
}

fn node(id: NodeId, endpoint: &Endpoint) -> DescribeClusterBroker {
    let (host, port) = (endpoint.host.clone(), endpoint.port.into());
    DescribeClusterBroker { broker_id: id.0, host, port, rack: None, is_fenced: false }
}

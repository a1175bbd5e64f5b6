//! FindCoordinator (key 10), versions 0-6.
//!
//! A group's coordinator is the leader of its partition of the offsets topic. The first request creates
//! that topic and waits for it, which spares the client a retry.

use kasen_coordinator::partition_for;
use kasen_metadata::OFFSETS_TOPIC;
use kasen_wire::messages::find_coordinator_response::Coordinator;
use kasen_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId};

use crate::Broker;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::FindCoordinator, 0..=6);

const GROUP_KEY: i8 = 0;

pub async fn handle(caller: &Caller, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let prepared = if request.key_type == GROUP_KEY {
        ensure_offsets_topic(&caller.broker).await
    } else {
        Err(ApiError::new(ErrorCode::INVALID_REQUEST, "Kasen has no transactions or share groups"))
    };
    let find = |key: String| match prepared.clone().and_then(|()| locate(caller, &key)) {
        Ok(found) => Coordinator { key, ..found },
        Err(error) => Coordinator {
            key,
            node_id: NodeId::NONE.0,
            host: String::new(),
            port: -1,
            error_code: error.code,
            error_message: Some(error.message),
        },
    };
    if caller.version >= 4 {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

async fn ensure_offsets_topic(broker: &Broker) -> Result<(), ApiError> {
    if broker.view().image.topic(OFFSETS_TOPIC).is_some() {
        return Ok(());
    }
    broker.create_offsets_topic().await.map_err(|error| {
        tracing::warn!(%error, "cannot create {OFFSETS_TOPIC}, so groups are unavailable");
        ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, error.message)
    })
}

fn locate(caller: &Caller, group: &str) -> Result<Coordinator, ApiError> {
    let view = caller.broker.view();
    let found = view.image.topic(OFFSETS_TOPIC).and_then(|topic| {
        let leader = topic.partition(partition_for(group, topic.partitions.len() as i32))?.leader;
        let endpoint = view.image.broker(leader)?.endpoints.get(&*caller.listener)?;
        let (host, port) = (endpoint.host.clone(), endpoint.port.into());
        Some(Coordinator { node_id: leader.0, host, port, ..Default::default() })
    });
    found.ok_or_else(|| ErrorCode::COORDINATOR_NOT_AVAILABLE.into())
}

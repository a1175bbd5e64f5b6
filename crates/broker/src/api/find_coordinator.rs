//! FindCoordinator (key 10), versions 0-6.
//!
//! The coordinator of a group or a transactional id is the leader of its partition of an internal topic.
//! The first permitted request creates that topic and waits for it, which spares the client a retry.

use kasen_coordinator::partition_for;
use kasen_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::find_coordinator_response::Coordinator;
use kasen_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId};

use crate::Broker;
use crate::admin::invalid_request;
use crate::api::{Api, Caller};
use crate::transactions::NOT_UPGRADED;

pub const API: Api = Api::new(ApiKey::FindCoordinator, 0..=6);

#[derive(Clone, Copy)]
pub enum Kind {
    Group,
    Transaction,
}

impl Kind {
    fn topic(self) -> &'static str {
        match self {
            Kind::Group => OFFSETS_TOPIC,
            Kind::Transaction => TRANSACTIONS_TOPIC,
        }
    }

    pub async fn ensure_topic(self, broker: &Broker) -> Result<(), ApiError> {
        let image = broker.view().image.clone();
        let created = match self {
            Kind::Transaction if !image.has_transactions() => {
                return Err(ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, NOT_UPGRADED));
            }
            _ if image.topic(self.topic()).is_some() => Ok(()),
            Kind::Group => broker.create_offsets_topic().await,
            Kind::Transaction => broker.create_transactions_topic().await,
        };
        created.map_err(|error| {
            tracing::warn!(topic = self.topic(), %error, "cannot create a coordinator's topic, so it is unavailable");
            ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, error.message)
        })
    }
}

pub async fn handle(caller: &Caller, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let is_batched = caller.version >= 4;
    let keys = if is_batched { request.coordinator_keys } else { vec![request.key] };
    let (mut coordinators, mut topic) = (Vec::new(), None);
    for key in keys {
        let found = async {
            let kind = permit(caller, request.key_type, &key)?;
            if topic.is_none() {
                topic = Some(kind.ensure_topic(&caller.broker).await);
            }
            topic.clone().transpose()?;
            locate(caller, kind, &key)
        };
        coordinators.push(match found.await {
            Ok(found) => Coordinator { key, ..found },
            Err(error) => Coordinator {
                key,
                node_id: NodeId::NONE.0,
                host: String::new(),
                port: -1,
                error_code: error.code,
                error_message: Some(error.message),
            },
        });
    }
    if is_batched {
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = coordinators.remove(0);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

fn permit(caller: &Caller, key_type: i8, key: &str) -> Result<Kind, ApiError> {
    let (kind, resource) = match key_type {
        0 => (Kind::Group, ResourceType::Group),
        1 => (Kind::Transaction, ResourceType::TransactionalId),
        _ => return Err(invalid_request("Kasen coordinates only groups and transactions")),
    };
    caller.require(Operation::Describe, resource, key)?;
    Ok(kind)
}

fn locate(caller: &Caller, kind: Kind, key: &str) -> Result<Coordinator, ApiError> {
    let view = caller.broker.view();
    let found = view.image.topic(kind.topic()).and_then(|topic| {
        let leader = topic.partition(partition_for(key, topic.partitions.len() as i32))?.leader;
        let endpoint = view.image.broker(leader)?.endpoints.get(&*caller.listener)?;
        let (host, port) = (endpoint.host.clone(), endpoint.port.into());
        Some(Coordinator { node_id: leader.0, host, port, ..Default::default() })
    });
    found.ok_or_else(|| ErrorCode::COORDINATOR_NOT_AVAILABLE.into())
}

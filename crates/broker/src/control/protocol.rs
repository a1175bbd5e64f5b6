//! Controller requests as bytes. Both directions are postcard.
//!
//! ```text
//! request = founding id, kind, the request
//! answer  = Ok(the controller's index, Ok(the answer) | Err(error)) | Err(why it was not understood)
//! ```

use std::net::SocketAddr;
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, Uuid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::first_users::CreateFirstUsers;
use super::forward::{Forward, ForwardFor};
use super::heartbeat::Heartbeat;
use super::registration::{RegisterBroker, RegisterController};
use super::requests::*;
use crate::Broker;

pub const API_KEY: i16 = 32001;
pub const VERSION: i16 = 1;

/// One may be carried out more than once, and after its sender has given up.
pub trait ControllerRequest: Kind + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// Runs on the active controller.
    fn serve(
        &self,
        broker: &Arc<Broker>,
        peer: SocketAddr,
    ) -> impl Future<Output = Result<Self::Answer, ApiError>> + Send;
}

pub trait Kind {
    const KIND: u8;
}

#[derive(Serialize, Deserialize)]
pub struct Reply<T> {
    /// Metadata that has reached this index shows the outcome.
    pub index: u64,
    pub outcome: Result<T, ApiError>,
}

macro_rules! kinds {
    ($($kind:literal => $request:ty,)*) => {
        $(impl Kind for $request {
            const KIND: u8 = $kind;
        })*

        async fn dispatch(broker: &Arc<Broker>, peer: SocketAddr, kind: u8, body: &[u8]) -> Result<Vec<u8>, ApiError> {
            match kind {
                $($kind => {
                    let request: $request = postcard::from_bytes(body).map_err(unreadable)?;
                    Ok(encode(&Ok::<_, ApiError>(reply(broker, peer, &request).await)))
                })*
                _ => Err(newer(format_args!("kind {kind}"))),
            }
        }
    };
}

kinds! {
    0 => Heartbeat,
    1 => RegisterBroker,
    2 => RegisterController,
    3 => HandOver,
    4 => Leave,
    5 => AlterPartitions,
    6 => ReportReplicas,
    7 => ConfirmRemoval,
    8 => RaiseLeaderEpochs,
    9 => AllocateProducerIds,
    10 => Forward,
    11 => ChooseTransactionReplicas,
    12 => ForwardFor,
    13 => CreateFirstUsers,
    14 => ChangeTier,
    15 => ConfirmPurge,
    16 => crate::balancer::ReportLoads,
    17 => crate::balancer::AskPlan,
    18 => crate::balancer::AskProgress,
    19 => crate::balancer::AskDecommission,
    20 => RestoreTopic,
    21 => SkipProducerIds,
    22 => crate::balancer::Unpin,
    23 => BeginPurge,
    24 => crate::mirroring::ChangeMirror,
}

pub fn encode_request<R: ControllerRequest>(founding_id: Uuid, request: &R) -> Vec<u8> {
    encode(&(founding_id, R::KIND, request))
}

pub fn decode_reply<T: DeserializeOwned>(body: &[u8]) -> Reply<T> {
    let reply: Result<Reply<T>, ApiError> = postcard::from_bytes(body).map_err(unreadable).flatten();
    reply.unwrap_or_else(|error| Reply { index: 0, outcome: Err(error) })
}

/// Answers a request from another node.
pub async fn serve(broker: &Arc<Broker>, peer: SocketAddr, version: i16, body: &[u8]) -> Vec<u8> {
    let answer = async {
        if version != VERSION {
            return Err(newer(format_args!("version {version}")));
        }
        let ((founding_id, kind), request) =
            postcard::take_from_bytes::<(Uuid, u8)>(body).map_err(unreadable)?;
        check_active(broker)?;
        if founding_id != broker.quorum.image().founding_id() {
            let message = "The controller belongs to another cluster; correct the quorum's addresses.";
            return Err(ApiError::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
        dispatch(broker, peer, kind, request).await
    };
    answer.await.unwrap_or_else(|error| encode(&Err::<(), _>(error)))
}

pub async fn reply<R: ControllerRequest>(
    broker: &Arc<Broker>,
    peer: SocketAddr,
    request: &R,
) -> Reply<R::Answer> {
    let outcome = request.serve(broker, peer).await;
    Reply { index: broker.quorum.image().index(), outcome }
}

/// The term in which this node is the active controller.
pub fn check_active(broker: &Broker) -> Result<u64, ApiError> {
    let leadership = broker.quorum.leadership();
    let now = leadership.borrow();
    now.is_active.then_some(now.term).ok_or_else(|| {
        ApiError::new(ErrorCode::NOT_CONTROLLER, format!("Node {} does not lead the quorum.", broker.node_id))
    })
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be encoded")
}

pub fn unreadable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, format!("A message between nodes is malformed: {cause}."))
}

fn newer(what: std::fmt::Arguments<'_>) -> ApiError {
    let message = format!("The controller does not know requests of {what}; upgrade the controllers first.");
    ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message)
}

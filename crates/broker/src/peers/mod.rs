//! What one broker asks of another, on the inter-broker listener. Both directions are postcard.
//!
//! ```text
//! request = founding id, kind, the request
//! answer  = Ok(the answer) | Err(error)
//! ```

mod links;

use std::sync::Arc;
use std::time::Duration;

use kasen_net::Call;
use kasen_wire::{ApiError, ErrorCode, NodeId, Uuid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

pub use self::links::Links;
use crate::Broker;
use crate::api::Caller;
use crate::control::{encode, unreadable};

pub const API_KEY: i16 = 32002;
const VERSION: i16 = 1;

/// One may be carried out after its sender has given up.
pub trait PeerRequest: Kind + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// For the whole call.
    const TIMEOUT: Duration;

    fn serve(&self, broker: &Arc<Broker>) -> impl Future<Output = Result<Self::Answer, ApiError>> + Send;
}

pub trait Kind {
    const KIND: u8;
}

macro_rules! kinds {
    ($($kind:literal => $request:ty,)*) => {
        $(impl Kind for $request {
            const KIND: u8 = $kind;
        })*

        async fn dispatch(broker: &Arc<Broker>, kind: u8, body: &[u8]) -> Result<Vec<u8>, ApiError> {
            match kind {
                $($kind => {
                    let request: $request = postcard::from_bytes(body).map_err(unreadable)?;
                    Ok(encode(&serve(broker, &request).await))
                })*
                _ => Err(newer(broker)),
            }
        }
    };
}

kinds! {
    0 => crate::markers::WriteMarkers,
    1 => crate::transactions::Admit,
    2 => crate::watchdog::AskFates,
    3 => crate::services::ServiceCall,
    4 => crate::witnesses::AskMetadataIndex,
    5 => crate::mirroring::AskProgress,
    6 => crate::mirroring::CarryOffsets,
    7 => crate::monitor::MeasureLags,
    8 => crate::monitor::AskReading,
    9 => crate::mirroring::RewindOffsets,
}

impl Broker {
    /// One attempt, which needs no connection if `node` is this one.
    pub(crate) async fn ask_peer<R: PeerRequest>(
        &self,
        node: NodeId,
        request: &R,
    ) -> Result<R::Answer, ApiError> {
        if node == self.node_id {
            return serve(&self.this.upgrade().expect("it is borrowed"), request).await;
        }
        let body = encode(&(self.view().image.founding_id(), R::KIND, request));
        let answer = timeout(R::TIMEOUT, self.peers.call(self, node, R::KIND, &body, R::TIMEOUT)).await;
        postcard::from_bytes(&answer.map_err(|_| too_slow(node))??).map_err(unreadable)?
    }
}

pub fn is_request(caller: &Caller, call: &Call) -> bool {
    call.key == API_KEY && *caller.listener == *caller.broker.settings.replication.inter_broker_listener
}

pub async fn answer(broker: &Arc<Broker>, call: &Call) -> Vec<u8> {
    let answer = async {
        if call.version != VERSION {
            return Err(newer(broker));
        }
        let ((founding_id, kind), request) =
            postcard::take_from_bytes::<(Uuid, u8)>(&call.body).map_err(unreadable)?;
        if founding_id != broker.view().image.founding_id() {
            let message = "The broker belongs to another cluster; correct advertised.listeners.";
            return Err(ApiError::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
        dispatch(broker, kind, request).await
    };
    answer.await.unwrap_or_else(|error| encode(&Err::<(), _>(error)))
}

async fn serve<R: PeerRequest>(broker: &Arc<Broker>, request: &R) -> Result<R::Answer, ApiError> {
    timeout(R::TIMEOUT, request.serve(broker)).await.map_err(|_| too_slow(broker.node_id))?
}

fn too_slow(node: NodeId) -> ApiError {
    ApiError::new(ErrorCode::NETWORK_EXCEPTION, format!("Broker {node} did not answer in time."))
}

fn newer(broker: &Broker) -> ApiError {
    let message = format!("Broker {} does not know this request; upgrade it.", broker.node_id);
    ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message)
}

//! Admin requests, which any node takes and the active controller carries out.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_wire::access::Principal;
use kasen_wire::{ApiError, ErrorCode, Message};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::protocol::{ControllerRequest, Reply, unreadable};
use super::refusals::Forwarded;
use crate::Broker;
use crate::api::{self, Caller};
use crate::security::{Identity, Policy};

/// For requests that name no limit. Kafka's clients wait 30 s for a response.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(25);
/// A client waits as long as it tells the broker to, so an explanation must leave a little sooner.
const SHARE_OF_CLIENT_TIME: f64 = 0.9;
const PAUSE_AFTER_RESIGNATION: Duration = Duration::from_millis(50);
/// Each takes a connection to the controller. Others wait for their turn.
pub const MAX_AT_ONCE: usize = 64;

/// Permissions are checked at the controller, so anybody can make it read this much.
const MAX_UNCHECKED_BYTES: usize = 1 << 20;

/// A Kafka request. Its bytes, and those of the response, start with their version.
#[derive(Serialize, Deserialize)]
pub struct Forward {
    key: i16,
    request: Vec<u8>,
}

/// The same, to be carried out with the rights of the client that sent it.
#[derive(Serialize, Deserialize)]
pub struct ForwardFor {
    origin: Origin,
    forward: Forward,
}

#[derive(Clone, Serialize, Deserialize)]
struct Origin {
    principal: Principal,
    /// That of the node which took the request.
    policy: Option<Policy>,
    peer: SocketAddr,
    client_id: String,
}

impl ControllerRequest for Forward {
    type Answer = Vec<u8>;

    async fn serve(&self, broker: &Arc<Broker>, peer: SocketAddr) -> Result<Vec<u8>, ApiError> {
        // Only a node could have sent it.
        let identity = Identity::with_policy(Principal::anonymous(), None);
        self.carry_out(Caller { identity, is_exempt: true, ..at_controller(broker, peer) }).await
    }
}

impl ControllerRequest for ForwardFor {
    type Answer = Vec<u8>;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<Vec<u8>, ApiError> {
        let Origin { principal, policy, peer, client_id } = self.origin.clone();
        // A controller that was left without an authorizer must not be a way around the broker's.
        let policy = Identity::new(principal.clone(), &broker.settings).policy.or(policy);
        let identity = Identity::with_policy(principal, policy);
        self.forward.carry_out(Caller { identity, client_id, ..at_controller(broker, peer) }).await
    }
}

fn at_controller(broker: &Arc<Broker>, peer: SocketAddr) -> Caller {
    let listener = broker.settings.listeners.iter().find(|listener| listener.is_controller);
    let caller = Caller::new(broker, listener.map_or("", |listener| &listener.name).into(), peer);
    Caller { on_controller_listener: true, ..caller }
}

impl Forward {
    async fn carry_out(&self, mut caller: Caller) -> Result<Vec<u8>, ApiError> {
        caller.version = self.request.first_chunk().copied().map_or(-1, i16::from_be_bytes);
        let Some(response) = api::answer_forwarded(&caller, self.key, Bytes::copy_from_slice(&self.request))
        else {
            let (key, version) = (self.key, caller.version);
            let message =
                format!("The controller does not serve version {version} of API {key}; upgrade it.");
            return Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message));
        };
        response.await.map(Vec::from).map_err(unreadable)
    }
}

impl Caller {
    /// Has the active controller answer as it would have answered this caller.
    pub(crate) async fn forward<R: Forwarded>(&self, version: i16, request: &R) -> R::Response {
        let policy = self.identity.policy;
        if policy.is_some_and(|policy| !policy.is_super_user)
            && request.to_versioned_bytes(version).len() > MAX_UNCHECKED_BYTES
        {
            return request
                .refuse(&ApiError::new(ErrorCode::POLICY_VIOLATION, "Over 1 MiB; split the request."));
        }
        // An older controller knows nothing of callers, and may serve only those that nobody checks.
        let origin = (policy.is_some() || self.broker.view().image.has_security()).then(|| Origin {
            principal: self.principal().clone(),
            policy,
            peer: self.peer,
            client_id: self.client_id.clone(),
        });
        self.broker.forward_for(origin, version, request).await
    }
}

impl Broker {
    /// For the node's own needs: no permission or quota applies.
    pub(crate) async fn forward<R: Forwarded>(&self, version: i16, request: &R) -> R::Response {
        self.forward_for(None, version, request).await
    }

    /// Has the active controller answer, and uses the time that is left to put the result into effect here.
    async fn forward_for<R: Forwarded>(
        &self,
        origin: Option<Origin>,
        version: i16,
        request: &R,
    ) -> R::Response {
        // Clients send zero or less to mean "do not make me wait", not "do nothing".
        let asked = u64::try_from(request.timeout_ms()).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        let deadline =
            Instant::now() + asked.map_or(DEFAULT_PATIENCE, |all| all.mul_f64(SHARE_OF_CLIENT_TIME));
        let response = async {
            let (index, response) = self.relay(origin, version, request, deadline).await?;
            // After a refusal too: a caller told that a topic exists expects to find it.
            let _ = timeout_at(deadline, self.views.caught_up(index)).await;
            if R::CHANGES_ACCESS && self.view().image.index() < index {
                let message = "The controller has answered, but this node's metadata is behind; check again.";
                return Err(ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message));
            }
            Ok(response)
        };
        response.await.unwrap_or_else(|error| request.refuse(&error))
    }

    /// Asks again if the controller loses the lead on the way. Returns the index that shows the result.
    async fn relay<R: Forwarded>(
        &self,
        origin: Option<Origin>,
        version: i16,
        request: &R,
        deadline: Instant,
    ) -> Result<(u64, R::Response), ApiError> {
        let _turn = timeout_at(deadline, self.control.forwards.acquire())
            .await
            .map_err(|_| self.explain_silence(None))?;
        loop {
            let forward = Forward { key: R::KEY.code(), request: request.to_versioned_bytes(version).into() };
            let Reply { index, outcome } = match origin.clone() {
                Some(origin) => self.deliver(ForwardFor { origin, forward }, deadline).await?,
                None => self.deliver(forward, deadline).await?,
            };
            let (_, response) = R::Response::from_versioned_bytes(outcome?.into()).map_err(unreadable)?;
            if R::error_codes(&response).all(|code| code != ErrorCode::NOT_CONTROLLER) {
                return Ok((index, response));
            }
            timeout_at(deadline, sleep(PAUSE_AFTER_RESIGNATION))
                .await
                .map_err(|_| self.explain_silence(None))?;
        }
    }
}

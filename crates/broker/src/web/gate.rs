//! Logs HTTP callers in as the users of the Kafka listeners.

use std::any::Any;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_http::{Gate, Proof, Rejection, Rights, Visitor};
use kasen_settings::HTTP_LISTENER;
use kasen_wire::ErrorCode;
use kasen_wire::access::{Operation, Principal, ResourceType};
use tokio::time::{Instant, sleep_until};

use super::Web;
use crate::Broker;
use crate::api::Caller;
use crate::security::audit;

impl Gate for Web {
    fn admit<'a>(&'a self, peer: SocketAddr, proof: &'a Proof) -> BoxFuture<'a, Result<Visitor, Rejection>> {
        Box::pin(async move {
            let (broker, arrival) = (self.broker.get().ok_or(Rejection::Starting)?, Instant::now());
            let mut caller = Caller::new(broker, HTTP_LISTENER.into(), peer);
            let was_caught_up = broker.quorum.is_caught_up(&broker.quorum.image());
            match identify(broker, proof).await {
                Ok(principal) => caller.log_in_as(principal),
                Err(reason) => {
                    let user = if let Proof::Password { user, .. } = proof { Some(&**user) } else { None };
                    audit::login_failed(&caller, proof.mechanism(), user, &reason);
                    sleep_until(arrival + broker.settings.security.failed_login_delay).await;
                    // Until then the stored users are unknown.
                    return Err(if was_caught_up { Rejection::Refused } else { Rejection::Starting });
                }
            }
            Ok(Arc::new(caller) as Visitor)
        })
    }

    fn note_login(&self, visitor: &Visitor, mechanism: &str) {
        audit::logged_in(caller_of(visitor), mechanism);
    }

    fn note_failure(&self, peer: SocketAddr, mechanism: &str, reason: &str) -> Duration {
        let Some(broker) = self.broker.get() else { return Duration::ZERO };
        audit::login_failed(&Caller::new(broker, HTTP_LISTENER.into(), peer), mechanism, None, reason);
        broker.settings.security.failed_login_delay
    }
}

/// The error is for the audit log.
async fn identify(broker: &Broker, proof: &Proof) -> Result<Principal, String> {
    match proof {
        Proof::None => return Ok(Principal::anonymous()),
        Proof::Certificate(principal) => return Ok(principal.clone()),
        Proof::Password { .. } | Proof::Token(_) => {}
    }
    let mut reasons = Vec::new();
    for listener in &broker.settings.http.login_listeners {
        let checked = match (broker.security.server(listener), proof) {
            (Some(server), Proof::Password { user, password }) => server.check_password(user, password).await,
            (Some(server), Proof::Token(token)) => server.check_token(token).await,
            _ => continue,
        };
        match checked {
            Ok(login) => return Ok(login.principal),
            Err(refusal) => reasons.push(format!("{listener}: {}", refusal.reason)),
        }
    }
    Err(if reasons.is_empty() {
        "no listener with SASL is in http.login.listeners".to_owned()
    } else {
        reasons.join("; ")
    })
}

pub fn caller_of(visitor: &Visitor) -> &Caller {
    (&**visitor as &dyn Any).downcast_ref().expect("the gate admits only callers")
}

impl Rights for Caller {
    fn principal(&self) -> &Principal {
        Caller::principal(self)
    }

    fn address(&self) -> IpAddr {
        self.peer.ip()
    }

    fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        Caller::may(self, operation, kind, name)
    }

    fn may_quietly(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        Caller::may_quietly(self, operation, kind, name)
    }

    fn note_change(&self, request: &str, resource: String, detail: String, outcome: ErrorCode) {
        audit::note_change(self, request, audit::Change { resource, detail, outcome });
    }
}

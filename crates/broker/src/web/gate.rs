//! Logs HTTP callers in as the users of the Kafka listeners.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_http::{Gate, Proof, Rejection, Rights, Visitor};
use kasen_settings::HTTP_LISTENER;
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
            match identify(broker, proof).await {
                Ok(principal) => caller.log_in_as(principal),
                Err(reason) => {
                    let user = if let Proof::Password { user, .. } = proof { Some(&**user) } else { None };
                    audit::login_failed(&caller, proof.mechanism(), user, &reason);
                    sleep_until(arrival + broker.settings.security.failed_login_delay).await;
                    return Err(Rejection::Refused);
                }
            }
            Ok(Arc::new(caller) as Visitor)
        })
    }

    fn note_login(&self, visitor: &Visitor, mechanism: &str) {
        audit::logged_in(caller_of(visitor), mechanism);
    }

    fn note_failure(&self, peer: SocketAddr, mechanism: &str, reason: &str) {
        if let Some(broker) = self.broker.get() {
            audit::login_failed(&Caller::new(broker, HTTP_LISTENER.into(), peer), mechanism, None, reason);
        }
    }
}

/// The error is for the audit log.
async fn identify(broker: &Broker, proof: &Proof) -> Result<Principal, String> {
    match proof {
        Proof::None => return Ok(Principal::anonymous()),
        Proof::Certificate(principal) => return Ok(principal.clone()),
        Proof::Password { .. } | Proof::Token(_) => {}
    }
    // A broker's controller listener has users that are meant for nodes alone.
    let settings = &broker.settings;
    let listeners = settings.listeners.iter().filter(|own| !(own.is_controller && settings.is_broker));
    let mut reasons = Vec::new();
    for listener in listeners {
        let checked = match (broker.security.server(&listener.name), proof) {
            (Some(server), Proof::Password { user, password }) => server.check_password(user, password).await,
            (Some(server), Proof::Token(token)) => server.check_token(token).await,
            _ => continue,
        };
        match checked {
            Ok(login) => return Ok(login.principal),
            Err(refusal) => reasons.push(format!("{}: {}", listener.name, refusal.reason)),
        }
    }
    Err(if reasons.is_empty() { "no listener has SASL".to_owned() } else { reasons.join("; ") })
}

pub fn caller_of(visitor: &Visitor) -> &Caller {
    (&**visitor as &dyn Any).downcast_ref().expect("the gate admits only callers")
}

impl Rights for Caller {
    fn principal(&self) -> &Principal {
        Caller::principal(self)
    }

    fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        Caller::may(self, operation, kind, name)
    }
}

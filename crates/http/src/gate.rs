//! What the server needs from whoever knows the users and their permissions.

use std::any::Any;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_wire::ErrorCode;
use kasen_wire::access::{Operation, Principal, ResourceType};

/// What a request offers to show who sent it.
#[derive(Clone)]
pub enum Proof {
    None,
    Password {
        user: String,
        password: String,
    },
    Token(String),
    /// TLS has verified it.
    Certificate(Principal),
}

impl Proof {
    /// As the audit log names it.
    pub fn mechanism(&self) -> &'static str {
        match self {
            Proof::None => "none",
            Proof::Password { .. } => "Basic",
            Proof::Token(_) => "Bearer",
            Proof::Certificate(_) => "TLS",
        }
    }
}

#[derive(Debug)]
pub enum Rejection {
    /// The node cannot tell yet.
    Starting,
    Refused,
}

pub trait Gate: Send + Sync + 'static {
    /// A refusal comes only after a delay.
    fn admit<'a>(&'a self, peer: SocketAddr, proof: &'a Proof) -> BoxFuture<'a, Result<Visitor, Rejection>>;

    /// Told once for each connection and principal.
    fn note_login(&self, visitor: &Visitor, mechanism: &str);

    /// Returns how long to hold back the refusal.
    fn note_failure(&self, peer: SocketAddr, mechanism: &str, reason: &str) -> Duration;
}

pub trait Rights: Any + Send + Sync {
    fn principal(&self) -> &Principal;

    fn address(&self) -> IpAddr;

    /// A denial is audited.
    fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool;

    /// For filtering what the visitor did not ask for by name.
    fn may_quietly(&self, operation: Operation, kind: ResourceType, name: &str) -> bool;

    /// Records in the audit log what the visitor has changed, or tried to.
    fn note_change(&self, request: &str, resource: String, detail: String, outcome: ErrorCode);
}

/// Who sent a request. Every route that is not public finds it as `Extension<Visitor>`.
pub type Visitor = Arc<dyn Rights>;

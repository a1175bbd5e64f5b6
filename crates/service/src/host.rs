//! The node that a service runs on.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_http::Visitor;
use kasen_wire::NodeId;
use kasen_wire::access::Principal;

use crate::Link;

/// What a service needs of its node, beyond being a client.
pub trait Host: Send + Sync {
    fn node(&self) -> NodeId;

    fn cluster_id(&self) -> String;

    /// Those that are alive.
    fn brokers(&self) -> Vec<NodeId>;

    fn has_topic(&self, name: &str) -> bool;

    fn rights_of(&self, principal: Principal, address: IpAddr) -> Visitor;

    /// Reaches the same service on a broker. The answer is `None` if that does not run it.
    fn call(&self, node: NodeId, request: Vec<u8>) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>>;
}

/// The error says why this node cannot run services.
pub type Attachment = Result<(Link, Arc<dyn Host>), String>;

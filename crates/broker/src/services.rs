//! What the node's services need of the broker: a way into the cluster and to each other, users' rights, and a say in
//! what is produced.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kasen_env::{Env, Listener, Network, Socket};
use kasen_http::Visitor;
use kasen_net::Connection;
use kasen_replication::Refusal;
use kasen_settings::{Address, HTTP_LISTENER};
use kasen_wire::access::Principal;
use kasen_wire::validation::{Judge, Rejection, Validation};
use kasen_wire::{ApiError, ErrorCode, NodeId};
use serde::{Deserialize, Serialize};

use crate::api::Caller;
use crate::lifecycle::Phase;
use crate::peers::PeerRequest;
use crate::security::OWN_SERVICES;
use crate::{Broker, Endpoint, connection};

const BUFFER_BYTES: usize = 256 << 10;

/// Leads to the brokers' inter-broker listeners, already logged in as this node.
struct AsNode {
    broker: Weak<Broker>,
    own: Endpoint,
    others: Arc<dyn Network>,
}

/// By the names of their services.
pub type Answerers =
    BTreeMap<&'static str, Box<dyn Fn(Vec<u8>) -> BoxFuture<'static, Vec<u8>> + Send + Sync>>;

/// From a service on one node to the same on another. The answer is `None` if that node does not run it.
#[derive(Serialize, Deserialize)]
pub struct ServiceCall {
    service: String,
    request: Vec<u8>,
}

impl PeerRequest for ServiceCall {
    type Answer = Option<Vec<u8>>;

    const TIMEOUT: Duration = Duration::from_secs(15);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Option<Vec<u8>>, ApiError> {
        let Some(answer) = broker.service_calls.get().and_then(|all| all.get(&*self.service)) else {
            return Ok(None);
        };
        Ok(Some(answer(self.request.clone()).await))
    }
}

impl Broker {
    pub fn answer_service_calls(&self, answerers: Answerers) {
        self.service_calls.get_or_init(|| answerers);
    }

    pub async fn call_service(
        &self,
        node: NodeId,
        service: &str,
        request: Vec<u8>,
    ) -> Result<Option<Vec<u8>>, ApiError> {
        self.ask_peer(node, &ServiceCall { service: service.to_owned(), request }).await
    }

    pub fn live_brokers(&self) -> Vec<NodeId> {
        self.view().image.brokers().filter(|broker| !broker.fenced).map(|broker| broker.id).collect()
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.view().image.topic(name).is_some()
    }

    pub async fn await_topic(&self, name: &str) {
        let _ = self.views.subscribe().wait_for(|view| view.image.topic(name).is_some()).await;
    }

    /// What a user may do from that address, by the ACLs as they are at each question.
    pub fn rights_of(self: &Arc<Self>, principal: Principal, address: IpAddr) -> Visitor {
        let mut caller = Caller::new(self, HTTP_LISTENER.into(), SocketAddr::new(address, 0));
        caller.log_in_as(principal);
        Arc::new(caller)
    }

    /// What a client needs to act as this node, and the address to start from. Only a broker has that.
    pub fn service_link(&self) -> Option<(Env, String)> {
        let listener = &self.settings.replication.inter_broker_listener;
        let own =
            self.endpoints.iter().find(|at| self.settings.is_broker && at.listener == *listener)?.clone();
        let address = Address { host: own.host.clone(), port: own.port }.to_string();
        let net =
            Arc::new(AsNode { broker: self.this.clone(), own, others: self.security.to_brokers.clone() });
        Some((Env { net, ..self.env.clone() }, address))
    }

    /// Call it before [`Broker::join`].
    pub fn validate_with(&self, judge: Arc<dyn Judge>) {
        self.judge.get_or_init(|| judge);
    }

    pub(crate) async fn validate(
        &self,
        topic: &Arc<str>,
        rules: Validation,
        batch: &Bytes,
    ) -> Result<(), Refusal> {
        let absent =
            || ApiError::new(ErrorCode::INVALID_RECORD, "this node cannot validate records against schemas");
        let verdict = self.judge.get().ok_or_else(absent)?.judge(topic, rules, batch).await;
        verdict.map_err(|Rejection { error, records }| Refusal { error, records })
    }
}

impl AsNode {
    /// In memory, since a node that is alone has no credentials of its own.
    fn enter(&self) -> io::Result<Box<dyn Socket>> {
        let broker = self.broker.upgrade().filter(|broker| *broker.phase.borrow() == Phase::Serving);
        let broker = broker
            .filter(|broker| !broker.draining.is_cancelled())
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        let mut caller = Caller::new(
            &broker,
            self.own.listener.as_str().into(),
            SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
        );
        caller.log_in_as(Principal::parse(OWN_SERVICES).expect("it has a type and a name"));
        caller.is_exempt = true;
        let ((near, far), settings) = (tokio::io::duplex(BUFFER_BYTES), broker.view().settings.clone());
        let serve = async move {
            let connection = Connection::new(Box::new(far), settings.network.max_request_bytes);
            connection::serve_entered(connection, None, caller, &settings.network).await;
        };
        broker
            .env
            .scheduler
            .spawn_service_io(Box::pin(broker.until_stopped(broker.clients.track_future(serve))));
        Ok(Box::new(near))
    }
}

impl Network for AsNode {
    fn listen<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        self.others.listen(host, port)
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            if (host, port) == (&self.own.host, self.own.port) {
                return self.enter();
            }
            self.others.introduce(host, self.others.connect(host, port).await?).await
        })
    }

    fn host_name(&self) -> String {
        self.others.host_name()
    }
}

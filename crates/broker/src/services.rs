//! What the node's services need of the broker: a way into the cluster, and a say in what is produced.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kasen_env::{Env, Listener, Network, Socket};
use kasen_net::Connection;
use kasen_replication::Refusal;
use kasen_settings::Address;
use kasen_wire::access::Principal;
use kasen_wire::validation::{Judge, Rejection, Validation};
use kasen_wire::{ApiError, ErrorCode};

use crate::api::Caller;
use crate::lifecycle::Phase;
use crate::security::OWN_SERVICES;
use crate::{Broker, Endpoint, connection};

const BUFFER_BYTES: usize = 256 << 10;

/// Leads to the brokers' inter-broker listeners, already logged in as this node.
struct AsNode {
    broker: Weak<Broker>,
    own: Endpoint,
    others: Arc<dyn Network>,
}

impl Broker {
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
        broker.env.scheduler.spawn_io(Box::pin(broker.until_stopped(broker.clients.track_future(serve))));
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

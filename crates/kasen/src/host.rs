//! The broker, as the SQL service needs it. Neither knows the other.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_broker::Broker;
use kasen_http::Visitor;
use kasen_queries::{Host, Service};
use kasen_service::Link;
use kasen_wire::NodeId;
use kasen_wire::access::Principal;
use kasen_wire::service_topics::SQL_TOPIC;

pub struct BrokerHost {
    broker: Arc<Broker>,
    node: NodeId,
}

impl BrokerHost {
    /// For a broker that has joined its cluster, and so knows its ACLs.
    pub fn attach(broker: &Arc<Broker>, node: i32, sql: &Arc<Service>, link: Result<Link, String>) {
        let (is_broker, host) =
            (link.is_ok(), Arc::new(BrokerHost { broker: broker.clone(), node: NodeId(node) }));
        sql.attach(link.map(|link| (link, host as Arc<dyn Host>)));
        let (broker, sql, asked) = (broker.clone(), sql.clone(), sql.clone());
        if is_broker {
            broker
                .answer_service_calls(Box::new(move |request| Box::pin(asked.clone().answer_peer(request))));
            // The service costs nothing until there is a catalogue.
            tokio::spawn(async move {
                broker.await_topic(SQL_TOPIC).await;
                sql.wake();
            });
        }
    }
}

impl Host for BrokerHost {
    fn node(&self) -> NodeId {
        self.node
    }

    fn cluster_id(&self) -> String {
        self.broker.cluster_id()
    }

    fn brokers(&self) -> Vec<NodeId> {
        self.broker.live_brokers()
    }

    fn rights_of(&self, principal: Principal, address: IpAddr) -> Visitor {
        self.broker.rights_of(principal, address)
    }

    fn call(&self, node: NodeId, request: Vec<u8>) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>> {
        Box::pin(
            async move { self.broker.call_service(node, request).await.map_err(|error| error.to_string()) },
        )
    }
}

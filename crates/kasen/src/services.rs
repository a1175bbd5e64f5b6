//! Joins the services to the broker. Neither knows the other.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use futures_util::future::{BoxFuture, OptionFuture};
use kasen_broker::{Answerers, Broker, Web};
use kasen_connect::plugin::Plugin;
use kasen_http::{Routes, Visitor};
use kasen_registry::Registry;
use kasen_service::{Attachment, Host, Link};
use kasen_settings::Settings;
use kasen_wire::NodeId;
use kasen_wire::access::Principal;
use kasen_wire::service_topics::{CONNECTORS_TOPIC, SQL_TOPIC};

use crate::surroundings::Surroundings;

pub struct Services {
    node: NodeId,
    /// It validates records even where it is not served.
    registry: Arc<Registry>,
    serves_registry: bool,
    console: Option<Arc<kasen_console::Service>>,
    connect: Option<Arc<kasen_connect::Service>>,
    sql: Option<Arc<kasen_queries::Service>>,
}

impl Services {
    pub fn new(settings: &Settings, data_dir: &Path, connectors: Vec<Plugin>) -> Services {
        let registry = Arc::new(Registry::default());
        let connect = settings
            .connect
            .as_ref()
            .map(|it| Arc::new(kasen_connect::Service::new(it, connectors, registry.clone())));
        let sql = settings.sql.map(|it| {
            Arc::new(kasen_queries::Service::new(it, data_dir.join("sql"), registry.clone(), connect.clone()))
        });
        let console =
            settings.serves_console.then(|| Arc::new(kasen_console::Service::new(registry.clone())));
        Services {
            node: NodeId(settings.node_id),
            registry,
            serves_registry: settings.serves_registry,
            console,
            connect,
            sql,
        }
    }

    /// With the broker's own.
    pub fn routes(&self, web: &Arc<Web>) -> Routes {
        let mut routes =
            if self.serves_registry { self.registry.add_routes(web.routes()) } else { web.routes() };
        if let Some(connect) = self.connect.clone() {
            routes = connect.add_routes(routes);
            web.add_metrics(move |registry| connect.add_metrics(registry));
        }
        if let Some(console) = &self.console {
            routes = console.add_routes(routes);
        }
        if let Some(sql) = self.sql.clone() {
            web.add_metrics(move |registry| sql.add_metrics(registry));
        }
        self.sql.iter().fold(routes, |routes, sql| sql.add_routes(routes))
    }

    /// Before the broker joins its cluster.
    pub fn prepare(&self, broker: &Broker) {
        self.registry.attach(link(broker));
        broker.validate_with(self.registry.clone());
    }

    /// For a broker that has joined, and so knows its ACLs.
    pub fn start(&self, broker: &Arc<Broker>) {
        let attachment = |service| -> Attachment {
            Ok((link(broker)?, Arc::new(BrokerHost { broker: broker.clone(), node: self.node, service })))
        };
        let mut answerers = Answerers::new();
        if let Some(connect) = self.connect.clone() {
            connect.attach(attachment("connect"));
            let asked = connect.clone();
            answerers
                .insert("connect", Box::new(move |request| Box::pin(asked.clone().answer_peer(request))));
            once_there_is(broker, CONNECTORS_TOPIC, move || connect.wake());
        }
        if let Some(sql) = self.sql.clone() {
            sql.attach(attachment("sql"));
            let asked = sql.clone();
            answerers.insert("sql", Box::new(move |request| Box::pin(asked.clone().answer_peer(request))));
            once_there_is(broker, SQL_TOPIC, move || sql.wake());
        }
        if let Some(console) = &self.console {
            let (connect, sql) = (self.connect.clone(), self.sql.clone());
            console.attach(
                attachment("console"),
                Arc::new(Surroundings { broker: broker.clone(), connect, sql }),
            );
        }
        broker.answer_service_calls(answerers);
        let (connect, sql) = (self.connect.clone(), self.sql.clone());
        broker.monitor_with(Box::new(move |window| {
            let failing =
                connect.iter().flat_map(|connect| connect.findings()).map(|finding| (finding, None));
            failing.chain(sql.iter().flat_map(|sql| sql.findings(window))).collect()
        }));
    }

    pub async fn stop(&self) {
        tokio::join!(
            OptionFuture::from(self.connect.as_ref().map(|it| it.stop())),
            OptionFuture::from(self.sql.as_ref().map(|it| it.stop()))
        );
    }
}

fn link(broker: &Broker) -> Result<Link, String> {
    let link = broker.service_link().map(|(env, bootstrap_servers)| Link { env, bootstrap_servers });
    link.ok_or_else(|| "this node is only a controller; ask a broker".to_owned())
}

/// A service costs nothing until it has a topic.
fn once_there_is(broker: &Arc<Broker>, topic: &'static str, wake: impl FnOnce() + Send + 'static) {
    if link(broker).is_ok() {
        let broker = broker.clone();
        tokio::spawn(async move {
            broker.await_topic(topic).await;
            wake();
        });
    }
}

struct BrokerHost {
    broker: Arc<Broker>,
    node: NodeId,
    service: &'static str,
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

    fn has_topic(&self, name: &str) -> bool {
        self.broker.has_topic(name)
    }

    fn rights_of(&self, principal: Principal, address: IpAddr) -> Visitor {
        self.broker.rights_of(principal, address)
    }

    fn call(&self, node: NodeId, request: Vec<u8>) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>> {
        Box::pin(async move {
            self.broker.call_service(node, self.service, request).await.map_err(|error| error.to_string())
        })
    }
}

//! The node as HTTP sees it, which is without a broker until that has been opened.

mod balance;
mod bucket;
mod changes;
mod gate;
mod mirrors;
mod monitoring;
mod topics;

use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::extract::Extension;
use kasen_http::{Access, HasSession, Health, Route, Routes, Visitor, health_routes};
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use crate::Broker;

type Register = dyn Fn(&mut Registry) + Send + Sync;

#[derive(Default)]
pub struct Web {
    broker: OnceLock<Arc<Broker>>,
    service_metrics: parking_lot::Mutex<Vec<Box<Register>>>,
}

impl Web {
    pub fn add_metrics(&self, register: impl Fn(&mut Registry) + Send + Sync + 'static) {
        self.service_metrics.lock().push(Box::new(register));
    }

    pub fn attach(&self, broker: Arc<Broker>) -> &Arc<Broker> {
        self.broker.get_or_init(|| broker)
    }

    pub fn routes(self: &Arc<Self>) -> Routes {
        let routes = health_routes(self.clone())
            .with(
                Route::get(
                    "/api/v1/whoami",
                    Access::AsVisitor,
                    "The caller's principal, and the node that answers",
                ),
                who_am_i,
            )
            .with(Route::post(topics::PATH, Access::AsVisitor, "Create a topic"), topics::create);
        balance::add_to(bucket::add_to(mirrors::add_to(monitoring::add_to(routes))))
    }
}

async fn who_am_i(
    Extension(visitor): Extension<Visitor>,
    session: Option<Extension<HasSession>>,
) -> Json<Value> {
    let (principal, broker) = (visitor.principal().as_str(), &gate::caller_of(&visitor).broker);
    Json(
        json!({ "principal": principal, "node": broker.node_id, "cluster": broker.cluster_id(), "version": env!("CARGO_PKG_VERSION"), "has_session": session.is_some() }),
    )
}

impl Health for Web {
    fn readiness(&self) -> Result<(), String> {
        self.broker.get().ok_or("starting")?.readiness().map_err(|reason| reason.to_string())
    }

    async fn metrics(&self) -> Option<String> {
        let mut registry = Registry::default();
        self.service_metrics.lock().iter().for_each(|register| register(&mut registry));
        Some(self.broker.get()?.metrics(registry).await)
    }
}

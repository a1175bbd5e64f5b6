//! The list of routes. A route can be added only with the permission that it needs.

use std::collections::BTreeMap;

use axum::extract::Request;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use serde_json::{Value, json};

use crate::Visitor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Not even a login.
    Public,
    /// Describe on the cluster, under any host name.
    Monitoring,
    /// This operation on the cluster.
    Cluster(Operation),
    /// A login. The route shows or does only what its `Visitor` may.
    AsVisitor,
}

#[derive(Clone)]
pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
}

impl Route {
    pub fn get(path: &'static str, access: Access, summary: &'static str) -> Route {
        Route { method: Method::GET, path, access, summary }
    }

    pub fn post(path: &'static str, access: Access, summary: &'static str) -> Route {
        Route { method: Method::POST, path, access, summary }
    }

    pub fn delete(path: &'static str, access: Access, summary: &'static str) -> Route {
        Route { method: Method::DELETE, path, access, summary }
    }
}

#[derive(Default)]
pub struct Routes {
    router: Router,
    list: Vec<Route>,
}

impl Routes {
    pub fn with<T: 'static>(mut self, route: Route, handler: impl Handler<T, ()>) -> Routes {
        let filter = MethodFilter::try_from(route.method.clone()).expect("routes have the usual methods");
        let access = route.access;
        let handler =
            on(filter, handler).route_layer(from_fn(move |request, next| permit(access, request, next)));
        self.router = self.router.route(route.path, handler);
        self.list.push(route);
        self
    }

    /// Adds the document that lists them all.
    pub(crate) fn finish(self) -> (Router, Vec<Route>) {
        let own = Route::get("/api/v1/openapi.json", Access::AsVisitor, "This document");
        let document = Json(openapi(self.list.iter().chain([&own])));
        let Routes { router, list } = self.with(own, async move || document);
        (router, list)
    }
}

async fn permit(access: Access, request: Request, next: Next) -> Response {
    let refusal = match (access, request.extensions().get::<Visitor>()) {
        (Access::Public, _) | (Access::AsVisitor, Some(_)) => None,
        (Access::Monitoring, Some(visitor)) => lack(visitor, Operation::Describe),
        (Access::Cluster(operation), Some(visitor)) => lack(visitor, operation),
        (_, None) => Some("this route needs a login".to_owned()),
    };
    match refusal {
        Some(message) => error_response(StatusCode::FORBIDDEN, &message),
        None => next.run(request).await,
    }
}

fn lack(visitor: &Visitor, operation: Operation) -> Option<String> {
    (!visitor.may(operation, ResourceType::Cluster, CLUSTER_NAME))
        .then(|| format!("{} needs an ACL that allows {operation} on the cluster", visitor.principal()))
}

/// In the shape that the clients of Kafka Connect and the schema registry read too.
pub fn error_response(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "error_code": status.as_u16(), "message": message }))).into_response()
}

fn openapi<'a>(routes: impl Iterator<Item = &'a Route>) -> Value {
    let mut paths: BTreeMap<&str, BTreeMap<String, Value>> = BTreeMap::new();
    for route in routes {
        let mut operation = json!({ "summary": route.summary });
        if route.access == Access::Public {
            operation["security"] = json!([]);
        }
        let variables = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameter =
            |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
        let parameters = Vec::from_iter(variables.map(parameter));
        if !parameters.is_empty() {
            operation["parameters"] = parameters.into();
        }
        paths.entry(route.path).or_default().insert(route.method.as_str().to_lowercase(), operation);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Kasen", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "security": [{ "password": [] }, { "token": [] }, { "certificate": [] }],
        "components": { "securitySchemes": {
            "password": { "type": "http", "scheme": "basic" },
            "token": { "type": "http", "scheme": "bearer" },
            "certificate": { "type": "mutualTLS" },
        } },
    })
}

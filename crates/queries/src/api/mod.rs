//! ksqlDB's REST API.

mod assertions;
mod connectors;
mod describe;
mod inserts;
mod listing;
mod render;
mod request;
mod select;
mod stages;
mod statements;

use std::sync::Arc;

use axum::extract::rejection::BytesRejection;
use axum::extract::{Extension, Path, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, body::Body};
use bytes::Bytes;
use kasen_http::{Access, Route, Routes, Tenure, Visitor};
use kasen_sql::{Error, Reason, Result};
use render::Style;
pub use render::{Ending, Renderer};
use request::Script;
use serde_json::{Value, json};

use crate::Service;
use crate::cluster::Session;

type Payload = std::result::Result<Bytes, BytesRejection>;

/// The first three digits are the status.
fn error_code(error: &Error) -> u32 {
    match error.reason {
        Reason::Denied => 40300,
        Reason::Unavailable => 50300,
        _ => 40001,
    }
}

/// Besides ksqlDB's fields, it has the reason and the place.
fn error_body(error: &Error, statement: Option<&str>) -> Value {
    let mut body = json!({
        "@type": "generic_error",
        "error_code": error_code(error),
        "message": error.to_string(),
        "reason": error.reason,
    });
    if let Some(position) = error.position {
        body["position"] = json!(position);
    }
    if let Some(statement) = statement {
        (body["@type"], body["statementText"], body["entities"]) =
            ("statement_error".into(), connectors::discreet(statement).into(), json!([]));
    }
    body
}

fn refused(body: Value) -> Response {
    let status = body["error_code"].as_u64().and_then(|code| StatusCode::from_u16((code / 100) as u16).ok());
    (status.expect("a code begins with a status"), Json(body)).into_response()
}

fn respond(outcome: Result<impl IntoResponse>) -> Response {
    outcome.map_or_else(|error| refused(error_body(&error, None)), IntoResponse::into_response)
}

impl Service {
    fn session(&self, visitor: Visitor) -> Result<Session> {
        Ok(Session { node: self.node()?, visitor: Some(visitor) })
    }

    pub fn add_routes(self: &Arc<Self>, routes: Routes) -> Routes {
        let (post, get) = (
            |path, about| Route::post(path, Access::AsVisitor, about),
            |path, about| Route::get(path, Access::AsVisitor, about),
        );
        let querying = |style: Style| {
            let service = self.clone();
            async move |Extension(visitor),
                        Extension(tenure): Extension<Tenure>,
                        headers: HeaderMap,
                        body: Payload| {
                respond(
                    async {
                        Ok(select::answer(
                            service.session(visitor)?,
                            Script::read(body)?,
                            style.negotiated(&headers),
                            tenure,
                        )
                        .await)
                    }
                    .await,
                )
            }
        };
        let [ksql, inserts, close, info, health, statuses, status] = std::array::from_fn(|_| self.clone());
        routes
            .with(
                post("/ksql", "Run SQL statements, but for queries"),
                async move |Extension(visitor), body: Payload| {
                    respond(
                        async { Ok(statements::answer(ksql.session(visitor)?, Script::read(body)?).await) }
                            .await,
                    )
                },
            )
            .with(post("/query", "Run a pull or a push query, or PRINT"), querying(Style::Objects))
            .with(post("/query-stream", "Run a pull or a push query"), querying(Style::Lines))
            .with(
                post("/inserts-stream", "Insert rows as they come"),
                async move |Extension(visitor),
                            Extension(tenure): Extension<Tenure>,
                            request: Request<Body>| {
                    respond(
                        async {
                            inserts::answer(inserts.session(visitor)?, request.into_body(), tenure).await
                        }
                        .await,
                    )
                },
            )
            .with(post("/close-query", "End a push query"), async move |Extension(visitor), body: Payload| {
                respond(
                    async { statements::close(&close.session(visitor)?, &request::query_id(body)?).await }
                        .await,
                )
            })
            .with(get("/info", "The SQL service's version"), async move || respond(info.info()))
            .with(get("/healthcheck", "Whether the SQL service can read its catalogue"), async move || {
                health.health().await
            })
            .with(get("/status", "The definitions that have been made"), async move |Extension(visitor)| {
                respond(async { listing::statuses(&statuses.session(visitor)?).await.map(Json) }.await)
            })
            .with(
                get("/status/{entity}/{name}/{action}", "Whether one has been made"),
                async move |Extension(visitor), Path(parts): Path<[String; 3]>| {
                    respond(async { listing::status(&status.session(visitor)?, parts).await }.await)
                },
            )
    }

    fn info(&self) -> Result<Json<Value>> {
        let (version, cluster) = (env!("CARGO_PKG_VERSION"), self.attached()?.1.cluster_id());
        Ok(Json(json!({
            "KsqlServerInfo": { "version": version, "kafkaClusterId": cluster, "ksqlServiceId": "default_", "serverStatus": "RUNNING" },
        })))
    }

    /// A service that is not in use is not started for this.
    async fn health(&self) -> Response {
        let is_healthy = match self.running.get() {
            Some(Ok(node)) => node.newest().await.is_ok(),
            running => running.is_none() && self.attached().is_ok(),
        };
        let (status, part) = (
            if is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
            json!({ "isHealthy": is_healthy }),
        );
        let details = json!({ "metastore": part, "kafka": part, "commandRunner": part });
        (status, Json(json!({ "isHealthy": is_healthy, "details": details, "serverState": "READY" })))
            .into_response()
    }
}

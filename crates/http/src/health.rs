//! The routes that supervisors and monitoring call.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub trait Health: Send + Sync {
    /// Whether clients should be sent here.
    fn is_ready(&self) -> bool;
    /// OpenMetrics text, or None while the node is starting.
    fn metrics(&self) -> Option<String>;
}

/// `/live`, `/ready` and `/metrics`.
pub fn health_routes(health: Arc<dyn Health>) -> Router {
    Router::new()
        .route("/live", get(async || "live\n"))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(health)
}

async fn ready(State(health): State<Arc<dyn Health>>) -> Response {
    if health.is_ready() { "ready\n".into_response() } else { not_ready() }
}

async fn metrics(State(health): State<Arc<dyn Health>>) -> Response {
    health.metrics().map_or_else(not_ready, |text| ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn not_ready() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "not ready\n").into_response()
}

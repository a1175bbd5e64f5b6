//! The routes that supervisors and monitoring call.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub trait Health: Send + Sync + 'static {
    /// Whether clients should be sent here, and if not, what the node is waiting for.
    fn readiness(&self) -> Result<(), String>;
    /// OpenMetrics text, or None while the node is starting.
    fn metrics(&self) -> impl Future<Output = Option<String>> + Send;
}

/// `/live`, `/ready` and `/metrics`.
pub fn health_routes<H: Health>(health: Arc<H>) -> Router {
    Router::new()
        .route("/live", get(async || "live\n"))
        .route("/ready", get(ready::<H>))
        .route("/metrics", get(metrics::<H>))
        .with_state(health)
}

async fn ready<H: Health>(State(health): State<Arc<H>>) -> Response {
    health.readiness().map_or_else(|reason| not_ready(&reason), |()| "ready\n".into_response())
}

async fn metrics<H: Health>(State(health): State<Arc<H>>) -> Response {
    match health.metrics().await {
        Some(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        None => not_ready("starting"),
    }
}

fn not_ready(reason: &str) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {reason}\n")).into_response()
}

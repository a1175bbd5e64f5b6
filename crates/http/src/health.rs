//! The routes that supervisors and monitoring call.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use crate::{Access, Route, Routes};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub trait Health: Send + Sync + 'static {
    /// Whether clients should be sent here, and if not, what the node is waiting for.
    fn readiness(&self) -> Result<(), String>;
    /// OpenMetrics text, or None while the node is starting.
    fn metrics(&self) -> impl Future<Output = Option<String>> + Send;
}

/// `/live`, `/ready` and `/metrics`.
pub fn health_routes<H: Health>(health: Arc<H>) -> Routes {
    let other = health.clone();
    Routes::default()
        .with(Route::get("/live", Access::Public, "Whether the process runs"), async || "live\n")
        .with(Route::get("/ready", Access::Public, "Whether clients should be sent here"), || ready(health))
        .with(Route::get("/metrics", Access::Monitoring, "Metrics for Prometheus"), || metrics(other))
}

async fn ready<H: Health>(health: Arc<H>) -> Response {
    health.readiness().map_or_else(|reason| not_ready(&reason), |()| "ready\n".into_response())
}

async fn metrics<H: Health>(health: Arc<H>) -> Response {
    match health.metrics().await {
        Some(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        None => not_ready("starting"),
    }
}

pub(crate) fn not_ready(reason: &str) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {reason}\n")).into_response()
}

//! `/api/v1/balance`, and emptying a node.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Extension, Path};
use axum::http::StatusCode;
use axum::response::Response;
use kasen_http::{Access, Route, Routes, Visitor, error_response};
use kasen_wire::access::{CLUSTER_NAME, Operation};
use kasen_wire::{ApiError, NodeId};
use serde::Deserialize;
use serde_json::json;

use super::changes::{Deed, answer, audited};
use super::gate::caller_of;
use crate::admin::invalid_request;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unpin {
    topic: Option<String>,
    #[serde(default)]
    all: bool,
}

pub fn add_to(routes: Routes) -> Routes {
    const DECOMMISSION: &str = "/api/v1/nodes/{node}/decommission";
    let (describe, alter) = (Access::Cluster(Operation::Describe), Access::Cluster(Operation::Alter));
    routes
        .with(Route::get("/api/v1/balance", describe, "The moves that the balancer would make"), plan)
        .with(Route::post("/api/v1/balance", alter, "Balance the cluster now"), begin)
        .with(Route::get("/api/v1/balance/progress", describe, "What is left to move"), progress)
        .with(
            Route::post("/api/v1/balance/unpin", alter, "Let the balancer move hand-made assignments"),
            unpin,
        )
        .with(Route::get(DECOMMISSION, describe, "How far a node's removal is"), decommission_progress)
        .with(Route::post(DECOMMISSION, alter, "Empty a node and remove it"), decommission)
        .with(Route::delete(DECOMMISSION, alter, "Keep the node after all"), cancel)
}

async fn plan(Extension(visitor): Extension<Visitor>) -> Response {
    answer(StatusCode::OK, caller_of(&visitor).broker.balance_plan().await)
}

async fn begin(Extension(visitor): Extension<Visitor>) -> Response {
    let broker = caller_of(&visitor).broker.clone();
    let deed = Deed::new("Balance", format!("Cluster:{CLUSTER_NAME}"));
    answer(StatusCode::ACCEPTED, audited(visitor, deed, async move { broker.balance_now().await }).await)
}

async fn progress(Extension(visitor): Extension<Visitor>) -> Response {
    answer(StatusCode::OK, caller_of(&visitor).broker.balance_progress().await)
}

async fn unpin(Extension(visitor): Extension<Visitor>, body: Result<Json<Unpin>, JsonRejection>) -> Response {
    let topic = match body {
        Ok(Json(Unpin { topic, all })) if topic.is_some() != all => topic,
        Ok(_) => return error_response(StatusCode::BAD_REQUEST, "give either a topic, or all as true"),
        Err(rejection) => return error_response(rejection.status(), &rejection.body_text()),
    };
    let broker = caller_of(&visitor).broker.clone();
    let deed = Deed::new("Unpin", format!("Topic:{}", topic.as_deref().unwrap_or("*")));
    let unpinned = audited(visitor, deed, async move { broker.unpin(topic).await }).await;
    answer(StatusCode::OK, unpinned.map(|count| json!({ "unpinned": count })))
}

async fn decommission_progress(Extension(visitor): Extension<Visitor>, Path(node): Path<String>) -> Response {
    let progress = async { caller_of(&visitor).broker.decommission_progress(node_id(&node)?).await };
    answer(StatusCode::OK, progress.await)
}

async fn decommission(Extension(visitor): Extension<Visitor>, Path(node): Path<String>) -> Response {
    let (broker, deed) = (caller_of(&visitor).broker.clone(), on_node("Decommission", &node));
    let change = async move { broker.decommission(node_id(&node)?).await };
    answer(StatusCode::ACCEPTED, audited(visitor, deed, change).await)
}

async fn cancel(Extension(visitor): Extension<Visitor>, Path(node): Path<String>) -> Response {
    let (broker, deed) = (caller_of(&visitor).broker.clone(), on_node("CancelDecommission", &node));
    let change = async move {
        let node = node_id(&node)?;
        broker.cancel_decommission(node).await.map(|()| json!({ "node": node, "cancelled": true }))
    };
    answer(StatusCode::OK, audited(visitor, deed, change).await)
}

fn on_node(request: &'static str, node: &str) -> Deed {
    Deed::new(request, format!("Broker:{node}"))
}

fn node_id(text: &str) -> Result<NodeId, ApiError> {
    let id = text.parse().ok().filter(|&id| id >= 0);
    id.map(NodeId).ok_or_else(|| invalid_request(format!("'{text}' is not a node's id; give its number.")))
}

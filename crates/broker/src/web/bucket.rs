//! `/api/v1/bucket`: the topics that the object store holds, and restoring one.

use axum::Json;
use axum::extract::Extension;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::Response;
use kasen_http::{Access, Route, Routes, Visitor, error_response};
use kasen_wire::access::Operation;
use serde_json::json;

use super::changes::{Deed, answer, audited, check_serving};
use super::gate::caller_of;
use crate::restore::Restore;

pub fn add_to(routes: Routes) -> Routes {
    // A restore can put any topic's records under any name, so it is for those who could grant themselves those.
    let (describe, alter) = (Access::Cluster(Operation::Describe), Access::Cluster(Operation::Alter));
    routes
        .with(Route::get("/api/v1/bucket/topics", describe, "The topics that the bucket holds"), list)
        .with(Route::post("/api/v1/bucket/restore", alter, "Rebuild a topic from the bucket"), restore)
}

async fn list(Extension(visitor): Extension<Visitor>) -> Response {
    let caller = caller_of(&visitor);
    let topics = async {
        check_serving(caller)?;
        caller.broker.stored_topics().await
    };
    answer(StatusCode::OK, topics.await.map(|topics| json!({ "topics": topics })))
}

async fn restore(
    Extension(visitor): Extension<Visitor>,
    body: Result<Json<Restore>, JsonRejection>,
) -> Response {
    let restore = match body {
        Ok(Json(restore)) => restore,
        Err(rejection) => return error_response(rejection.status(), &rejection.body_text()),
    };
    let id = restore.id.as_ref().map(|id| format!(" with the id {id}")).unwrap_or_default();
    let deed = Deed {
        request: "RestoreTopic",
        resource: format!("Topic:{}", restore.new_name()),
        detail: format!("from {}{id}", restore.topic),
    };
    let restorer = visitor.clone();
    let change = async move { caller_of(&restorer).restore_topic(&restore).await };
    answer(StatusCode::CREATED, audited(visitor, deed, change).await)
}

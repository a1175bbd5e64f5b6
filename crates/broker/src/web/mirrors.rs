//! `/api/v1/mirrors`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Extension, Path, RawQuery};
use axum::http::StatusCode;
use axum::response::Response;
use kasen_http::{Access, Route, Routes, Visitor, error_response};
use kasen_wire::ApiError;
use kasen_wire::access::Operation;
use serde::Serialize;
use serde_json::json;

use super::changes::{Deed, answer, audited};
use super::gate::caller_of;
use crate::Broker;
use crate::mirroring::{Alteration, Definition, Promotion, SavedTail};

type Body<T> = Result<Json<T>, JsonRejection>;

pub fn add_to(routes: Routes) -> Routes {
    const ALL: &str = "/api/v1/mirrors";
    const ONE: &str = "/api/v1/mirrors/{mirror}";
    // A mirror creates topics and ACLs, so it is for those who could grant themselves anything.
    let (describe, alter) = (Access::Cluster(Operation::Describe), Access::Cluster(Operation::Alter));
    routes
        .with(Route::get(ALL, describe, "The mirrors, with their lag"), list)
        .with(Route::post(ALL, alter, "Create a mirror, or try that out"), create)
        .with(Route::get(ONE, describe, "A mirror and its partitions"), show)
        .with(Route::post(ONE, alter, "Change a mirror's address, login, topics or pace"), change)
        .with(Route::delete(ONE, alter, "Delete a mirror; with ?with_topics=true, its copies too"), delete)
        .with(
            Route::post("/api/v1/mirrors/{mirror}/promote", alter, "Make mirrored topics writable"),
            promote,
        )
        .with(Route::post("/api/v1/mirrors/{mirror}/truncate", alter, "Cut off divergent tails"), truncate)
}

async fn list(Extension(visitor): Extension<Visitor>) -> Response {
    answer(StatusCode::OK, Ok(json!({ "mirrors": caller_of(&visitor).broker.list_mirrors().await })))
}

async fn show(Extension(visitor): Extension<Visitor>, Path(name): Path<String>) -> Response {
    answer(StatusCode::OK, caller_of(&visitor).broker.describe_mirror(&name).await)
}

async fn create(Extension(visitor): Extension<Visitor>, body: Body<Definition>) -> Response {
    let Ok(Json(definition)) = body else { return unreadable(body, "name, source and topics") };
    let (status, request) = if definition.dry_run {
        (StatusCode::OK, "TryMirror")
    } else {
        (StatusCode::CREATED, "CreateMirror")
    };
    let deed = deed(request, &definition.name, format!("from {}", definition.source));
    act(visitor, status, deed, |broker| async move { broker.create_mirror(definition).await }).await
}

async fn change(
    Extension(visitor): Extension<Visitor>,
    Path(name): Path<String>,
    body: Body<Alteration>,
) -> Response {
    let Ok(Json(change)) = body else {
        return unreadable(body, "source, topics, client, throttle or interval_ms");
    };
    let deed =
        deed("AlterMirror", &name, change.source.iter().map(|source| format!("from {source}")).collect());
    act(visitor, StatusCode::OK, deed, |broker| async move {
        broker.alter_mirror(&name, change).await?;
        broker.describe_mirror(&name).await
    })
    .await
}

async fn delete(
    Extension(visitor): Extension<Visitor>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let with_topics = match query.as_deref() {
        None | Some("" | "with_topics=false") => false,
        Some("with_topics=true") => true,
        Some(_) => {
            return error_response(
                StatusCode::BAD_REQUEST,
                "the only parameter is with_topics, true or false",
            );
        }
    };
    let deed = deed("DeleteMirror", &name, format!("with_topics={with_topics}"));
    act(visitor, StatusCode::OK, deed, |broker| async move {
        broker.delete_mirror(&name, with_topics).await.map(|()| json!({ "deleted": name }))
    })
    .await
}

async fn promote(
    Extension(visitor): Extension<Visitor>,
    Path(name): Path<String>,
    body: Body<Promotion>,
) -> Response {
    let Ok(Json(promotion)) = body else { return unreadable(body, "topics, force or quiet_ms, or none") };
    let detail = format!("topics={} force={}", promotion.topics.as_deref().unwrap_or(".*"), promotion.force);
    let deed = deed("PromoteMirror", &name, detail);
    act(visitor, StatusCode::OK, deed, |broker| async move { broker.promote_mirror(&name, &promotion).await })
        .await
}

async fn truncate(
    Extension(visitor): Extension<Visitor>,
    Path(name): Path<String>,
    body: Body<Vec<SavedTail>>,
) -> Response {
    let Ok(Json(tails)) = body else {
        return unreadable(body, "the list of tails that its description gives");
    };
    let deed = deed("TruncateMirror", &name, format!("{} partitions", tails.len()));
    act(visitor, StatusCode::ACCEPTED, deed, |broker| async move {
        broker.cut_mirror_tails(&name, &tails).await.map(|()| json!({ "cutting": tails.len() }))
    })
    .await
}

fn deed(request: &'static str, name: &str, detail: String) -> Deed {
    Deed { request, resource: format!("Mirror:{name}"), detail }
}

async fn act<T: Serialize + Send + 'static, F: Future<Output = Result<T, ApiError>> + Send + 'static>(
    visitor: Visitor,
    success: StatusCode,
    deed: Deed,
    change: impl FnOnce(Arc<Broker>) -> F,
) -> Response {
    let change = change(caller_of(&visitor).broker.clone());
    answer(success, audited(visitor, deed, change).await)
}

/// The parser's own words could repeat a credential that stands in the wrong place.
fn unreadable<T>(body: Body<T>, fields: &str) -> Response {
    let status = body.err().map_or(StatusCode::BAD_REQUEST, |rejection| rejection.status());
    error_response(status, &format!("send JSON with {fields}, and nothing that the route does not know"))
}

//! What the routes that change the cluster have in common.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_http::{Visitor, error_response};
use kasen_wire::{ApiError, ErrorCode};
use serde::Serialize;

use super::gate::caller_of;
use crate::api::Caller;
use crate::lifecycle::Phase;
use crate::security::audit::{self, Change};

/// A change as the audit log names it.
pub struct Deed {
    pub request: &'static str,
    pub resource: String,
    pub detail: String,
}

impl Deed {
    pub fn new(request: &'static str, resource: String) -> Deed {
        Deed { request, resource, detail: String::new() }
    }
}

/// On a task of its own, so that a caller who hangs up cannot keep the change out of the audit log.
pub async fn audited<T: Send + 'static>(
    visitor: Visitor,
    Deed { request, resource, detail }: Deed,
    change: impl Future<Output = Result<T, ApiError>> + Send + 'static,
) -> Result<T, ApiError> {
    check_serving(caller_of(&visitor))?;
    let task = tokio::spawn(async move {
        let result = change.await;
        let outcome = result.as_ref().map_or_else(|error| error.code, |_| ErrorCode::NONE);
        audit::note_change(caller_of(&visitor), request, Change { resource, detail, outcome });
        result
    });
    task.await.unwrap_or_else(|_| Err(not_serving()))
}

pub fn check_serving(caller: &Caller) -> Result<(), ApiError> {
    if *caller.broker.phase.borrow() == Phase::Serving { Ok(()) } else { Err(not_serving()) }
}

fn not_serving() -> ApiError {
    ApiError::new(ErrorCode::NETWORK_EXCEPTION, "the node is not serving; ask another")
}

pub fn answer(success: StatusCode, outcome: Result<impl Serialize, ApiError>) -> Response {
    match outcome {
        Ok(body) => (success, Json(body)).into_response(),
        Err(error) => error_response(status_of(error.code), &error.message),
    }
}

pub fn status_of(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            StatusCode::FORBIDDEN
        }
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        | ErrorCode::BROKER_ID_NOT_REGISTERED
        | ErrorCode::RESOURCE_NOT_FOUND => StatusCode::NOT_FOUND,
        ErrorCode::TOPIC_ALREADY_EXISTS | ErrorCode::DUPLICATE_RESOURCE => StatusCode::CONFLICT,
        ErrorCode::THROTTLING_QUOTA_EXCEEDED => StatusCode::TOO_MANY_REQUESTS,
        code if code.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    }
}

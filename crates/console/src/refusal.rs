//! Why a request was not carried out.

use std::fmt::{self, Display};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_client::{Error, ErrorCode};
use kasen_http::error_response;

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Refusal {
        Refusal { status, message: message.to_string() }
    }

    pub fn bad(message: impl Display) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl Display) -> Refusal {
        Refusal::new(StatusCode::NOT_FOUND, message)
    }

    pub fn unavailable(message: impl Display) -> Refusal {
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error.code() {
        Some(
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::GROUP_ID_NOT_FOUND
            | ErrorCode::RESOURCE_NOT_FOUND,
        ) => StatusCode::NOT_FOUND,
        Some(ErrorCode::NON_EMPTY_GROUP) => StatusCode::CONFLICT,
        Some(ErrorCode::THROTTLING_QUOTA_EXCEEDED) => StatusCode::TOO_MANY_REQUESTS,
        _ if error.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::new(status_of(&error), error)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Refusal {
        let status =
            error.downcast_ref().map(status_of).or(error.downcast_ref().map(|it: &Refusal| it.status));
        Refusal::new(status.unwrap_or(StatusCode::BAD_REQUEST), format_args!("{error:#}"))
    }
}

impl From<kasen_registry::Error> for Refusal {
    fn from(error: kasen_registry::Error) -> Refusal {
        Refusal::new(
            StatusCode::from_u16(error.code.status()).unwrap_or(StatusCode::BAD_REQUEST),
            error.message,
        )
    }
}

impl From<kasen_service::Error> for Refusal {
    fn from(error: kasen_service::Error) -> Refusal {
        Refusal::unavailable(error)
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        error_response(self.status, &self.message)
    }
}

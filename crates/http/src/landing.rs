//! Sends a browser from `/` to the console. Kafka Connect's clients ask for the same path, and for JSON.

use axum::Router;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CACHE_CONTROL};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};

pub const LANDING_PAGE: &str = "/ui/";

/// Goes in front of the login, since the page has its own.
pub(crate) fn add(router: Router) -> Router {
    router.layer(from_fn(lead))
}

async fn lead(request: Request, next: Next) -> Response {
    // Browsers name it first. Java's own client does too, but offers pictures next, and wants JSON.
    let accept = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let wants_page = accept.starts_with("text/html") && !accept.starts_with("text/html, image/gif");
    if wants_page && request.uri().path() == "/" && request.method().is_safe() {
        return ([(CACHE_CONTROL, "no-store")], Redirect::temporary(LANDING_PAGE)).into_response();
    }
    next.run(request).await
}

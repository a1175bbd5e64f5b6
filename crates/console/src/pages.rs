//! The files of `assets`, which are part of the binary. They hold no data, so they need no login.

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use kasen_http::{Access, LANDING_PAGE, Route, Routes, error_response};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// Whatever a record holds, no text can become markup or script, and nothing is fetched from elsewhere.
const POLICY: &str = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn add_routes(routes: Routes) -> Routes {
    ["/ui", LANDING_PAGE, "/ui/{*path}"]
        .into_iter()
        .fold(routes, |routes, path| routes.with(Route::get(path, Access::Public, "The web console"), serve))
}

/// Every view has a URL of its own, which the one page reads.
async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/ui/assets/").unwrap_or("index.html");
    let Some(file) = ASSETS.get_file(name) else {
        return error_response(StatusCode::NOT_FOUND, "the console has no such file");
    };
    let headers = [
        (CONTENT_TYPE, content_type(name)),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, file.contents()).into_response()
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    }
}

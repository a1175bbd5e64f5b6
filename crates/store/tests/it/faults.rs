//! What a server's bad answers mean for the caller, from a server on loopback that is told what to say.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use kasen_store::Fault::{self, *};
use kasen_store::{Store, probe};
use serde_json::json;
use tokio::net::TcpListener;

use crate::open;

const SECRET: &str = "hunter2";

async fn serve(answer: impl Fn(&str) -> Response + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, answer) = (listener.local_addr().unwrap(), Arc::new(answer));
    let router = Router::new().fallback(move |request: Request| {
        let response = answer(&request.uri().to_string());
        async { response }
    });
    tokio::spawn(async { axum::serve(listener, router).await });
    address
}

fn reply(status: u16, body: impl ToString) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

fn s3(server: SocketAddr, more: &[(&str, &str)]) -> Arc<dyn Store> {
    let endpoint = format!("http://{server}");
    let options = [("endpoint", &*endpoint), ("access_key_id", "id"), ("secret_access_key", SECRET)];
    open("s3://bucket/prefix", &[&options[..], more].concat()).unwrap()
}

fn hdfs(server: SocketAddr, more: &[(&str, &str)]) -> Arc<dyn Store> {
    open(&format!("webhdfs://{server}/prefix"), &[&[("delegation_token", SECRET)], more].concat()).unwrap()
}

fn exception(status: u16, name: &str) -> Response {
    reply(status, json!({"RemoteException": {"exception": name, "message": format!("with {SECRET}\nat")}}))
}

async fn expect(store: Arc<dyn Store>, of_a_read: Fault, of_a_probe: Fault, words: &str) {
    let (read, probed) = tokio::join!(store.get("a/object", None), probe(&*store, "node"));
    let (read, probed) = (read.unwrap_err(), probed.unwrap_err());
    assert_eq!((read.kind, probed.kind), (of_a_read, of_a_probe), "{read}; {probed}");
    let text = read.to_string();
    assert!(text.contains("a/object") && text.contains(words), "{text}");
    assert!(!text.contains(SECRET) && !text.contains("request's token") && !text.contains('\n'), "{text}");
}

#[tokio::test]
async fn a_clouds_answers_are_told_apart() {
    let cases = [
        (404, "NoSuchKey", Missing, Misconfigured),
        (404, "NoSuchBucket", Misconfigured, Misconfigured),
        (403, "SignatureDoesNotMatch", Denied, Denied),
        (400, "ExpiredToken", Denied, Denied),
        (400, "AuthorizationHeaderMalformed", Misconfigured, Misconfigured),
        (400, "RequestTimeout", Unavailable, Unavailable),
        (429, "TooManyRequests", Unavailable, Unavailable),
        (503, "SlowDown", Unavailable, Unavailable),
    ];
    join_all(cases.map(|(status, code, of_a_read, of_a_probe)| async move {
        let body = format!(
            "<Error><Code>{code}</Code><Message>{SECRET}</Message><Sent>request's token</Sent></Error>"
        );
        expect(s3(serve(move |_| reply(status, &body)).await, &[]), of_a_read, of_a_probe, code).await;
    }))
    .await;
    expect(s3(serve(|_| reply(301, "")).await, &[]), Misconfigured, Misconfigured, "region").await;
}

#[tokio::test]
async fn hdfs_exceptions_are_told_apart() {
    for (status, name, of_a_read, of_a_probe) in [
        (404, "FileNotFoundException", Missing, Unavailable),
        (403, "AccessControlException", Denied, Denied),
        (401, "SecurityException", Denied, Denied),
        (403, "SafeModeException", Unavailable, Unavailable),
        (403, "StandbyException", Unavailable, Unavailable),
    ] {
        expect(hdfs(serve(move |_| exception(status, name)).await, &[]), of_a_read, of_a_probe, name).await;
    }
    expect(hdfs(serve(|_| reply(404, "a web server")).await, &[]), Misconfigured, Misconfigured, "404").await;
}

#[tokio::test]
async fn a_server_that_never_answers_is_unavailable() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, options) = (silent.local_addr().unwrap(), [("timeout_ms", "50")]);
    let stores = [s3(address, &options), hdfs(address, &options)];
    join_all(stores.map(|store| expect(store, Unavailable, Unavailable, "unavailable"))).await;
}

#[tokio::test]
async fn a_moment_of_throttling_is_ridden_out() {
    let requests = AtomicUsize::new(0);
    let is_busy = move || requests.fetch_add(1, Ordering::Relaxed) == 0;
    let server = serve(move |_| if is_busy() { reply(503, "") } else { reply(200, "bytes") }).await;
    assert_eq!(s3(server, &[]).get("object", None).await.unwrap(), "bytes");
}

#[tokio::test]
async fn a_listing_that_breaks_off_ends_in_an_error() {
    let first_page = "<ListBucketResult><NextContinuationToken>more</NextContinuationToken><Contents>\
                      <Key>prefix/x</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified>\
                      </Contents></ListBucketResult>";
    let server =
        serve(move |uri| if uri.contains("more") { reply(403, "") } else { reply(200, first_page) }).await;
    let store = s3(server, &[]);
    assert_eq!(store.list("").try_collect::<Vec<_>>().await.unwrap_err().kind, Denied);
    assert_eq!(store.list("").count().await, 2, "one object and the error");
}

#[tokio::test]
async fn hdfs_syncs_what_it_writes_and_fails_a_write_that_was_not_moved_into_place() {
    for is_moved in [true, false] {
        let name_node = serve(move |uri| match uri {
            "/data" => reply(201, ""),
            _ if uri.contains("op=CREATE") && uri.contains("sync_block") => {
                Redirect::temporary("/data").into_response()
            }
            _ if uri.contains("op=RENAME&destination=%2Fprefix%2Fa%2Fx") => {
                reply(200, json!({"boolean": is_moved}))
            }
            _ if uri.contains("op=MKDIRS") => reply(200, json!({"boolean": true})),
            _ => exception(404, "FileNotFoundException"),
        });
        let (standby, active) = (serve(|_| exception(403, "StandbyException")).await, name_node.await);
        let outcome = hdfs(standby, &[("standbys", &active.to_string())]).put("a/x", "bytes".into()).await;
        assert_eq!(outcome.map_err(|error| error.kind), if is_moved { Ok(()) } else { Err(Unavailable) });
    }
}

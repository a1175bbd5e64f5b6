//! Tests of the server, over loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_env::Env;
use kasen_http::*;
use kasen_settings::{Address, HttpListener, HttpSettings};
use kasen_wire::access::{Operation, Principal, ResourceType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(60);
const SOON: Duration = Duration::from_millis(50);
const NEVER: Duration = Duration::from_hours(1);

#[derive(Default)]
struct Switch(AtomicBool);

impl Health for Switch {
    fn readiness(&self) -> Result<(), String> {
        if self.0.load(Ordering::Relaxed) { Ok(()) } else { Err("switched off".to_owned()) }
    }

    async fn metrics(&self) -> Option<String> {
        self.readiness().ok().map(|()| "up 1\n".to_owned())
    }
}

struct Anybody(Principal);

impl Rights for Anybody {
    fn address(&self) -> std::net::IpAddr {
        std::net::Ipv4Addr::LOCALHOST.into()
    }

    fn may_quietly(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.may(operation, kind, name)
    }

    fn note_change(&self, _: &str, _: String, _: String, _: kasen_wire::ErrorCode) {}

    fn principal(&self) -> &Principal {
        &self.0
    }

    fn may(&self, _: Operation, _: ResourceType, _: &str) -> bool {
        true
    }
}

struct Open;

impl Gate for Open {
    fn admit<'a>(&'a self, _: SocketAddr, _: &'a Proof) -> BoxFuture<'a, Result<Visitor, Rejection>> {
        Box::pin(async { Ok(Arc::new(Anybody(Principal::anonymous())) as Visitor) })
    }

    fn note_login(&self, _: &Visitor, _: &str) {}

    fn note_failure(&self, _: SocketAddr, _: &str, _: &str) -> Duration {
        Duration::ZERO
    }
}

async fn start_on(
    port: u16,
    any_port_will_do: bool,
    limits: Limits,
    routes: Routes,
) -> Result<Server, BindError> {
    let listener = HttpListener { address: Address { host: "127.0.0.1".into(), port }, is_tls: false };
    let settings = HttpSettings { listeners: vec![listener], any_port_will_do, ..Default::default() };
    Server::start(&*Env::os().net, &settings, limits, routes, Arc::new(Open), None).await
}

async fn start(limits: Limits) -> Server {
    start_on(0, false, limits, health_routes(Arc::new(Switch::default()))).await.unwrap()
}

async fn send(server: &Server, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.urls()[0].trim_start_matches("http://")).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

/// What arrives until the server closes or resets the connection.
async fn rest(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _reset = timeout(DEADLINE, stream.read_to_end(&mut bytes)).await.expect("the connection ends");
    String::from_utf8(bytes).unwrap()
}

async fn fetch(server: &Server, path: &str) -> String {
    rest(send(server, &format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n")).await).await
}

#[tokio::test]
async fn a_starting_node_is_live_but_not_ready() {
    let health = Arc::new(Switch::default());
    let server = start_on(0, false, Limits::default(), health_routes(health.clone())).await.unwrap();
    for (is_ready, statuses) in [(false, ["200", "503", "503"]), (true, ["200", "200", "200"])] {
        health.0.store(is_ready, Ordering::Relaxed);
        assert_eq!(fetch(&server, "/ready").await.ends_with("not ready: switched off\n"), !is_ready);
        for (path, status) in ["/live", "/ready", "/metrics"].into_iter().zip(statuses) {
            assert_eq!(fetch(&server, path).await.split(' ').nth(1), Some(status), "{path}");
        }
    }
    let metrics = fetch(&server, "/metrics").await;
    assert!(metrics.contains("application/openmetrics-text") && metrics.ends_with("up 1\n"), "{metrics}");
}

#[tokio::test]
async fn idle_and_half_sent_connections_end() {
    let server = start(Limits { head_time: SOON, lifetime: NEVER, ..Limits::default() }).await;
    let half_a_body = "POST /live HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf";
    for sent in ["", "GET /live HT", "GET /live HTTP/1.1\r\n\r\n", half_a_body] {
        assert!(!rest(send(&server, sent).await).await.contains("HTTP/1.1 5"), "{sent:?}");
    }
}

#[tokio::test]
async fn an_oversized_head_or_another_protocol_is_turned_away() {
    let server =
        start(Limits { head_bytes: 8192, head_time: NEVER, lifetime: NEVER, ..Limits::default() }).await;
    let endless = format!("GET /live HTTP/1.1\r\nfiller: {}", "x".repeat(9000));
    for sent in [&endless, "\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0"] {
        assert!(!rest(send(&server, sent).await).await.contains("200"));
    }
    assert!(fetch(&server, "/live").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_client_over_the_limit_waits_for_a_place() {
    let server = start(Limits { connections: 1, head_time: NEVER, ..Limits::default() }).await;
    let first = send(&server, "").await;
    let second = send(&server, "GET /live HTTP/1.0\r\n\r\n").await;
    assert!(timeout(SOON, second.peek(&mut [0])).await.is_err());
    drop(first);
    assert!(rest(second).await.ends_with("live\n"));
}

#[tokio::test]
async fn a_response_that_never_finishes_does_not_hold_its_place_for_ever() {
    let routes =
        Routes::default().with(Route::get("/stuck", Access::AsVisitor, ""), std::future::pending::<()>);
    let limits = Limits { head_time: SOON, lifetime: SOON, ..Limits::default() };
    assert_eq!(fetch(&start_on(0, false, limits, routes).await.unwrap(), "/stuck").await, "");
}

#[tokio::test]
async fn a_taken_port_is_replaced_only_if_nobody_chose_it() {
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap();
    let server = start_on(taken.port(), true, Limits::default(), Routes::default()).await.unwrap();
    assert_ne!(server.urls(), [format!("http://{taken}")]);
    let error =
        start_on(taken.port(), false, Limits::default(), Routes::default()).await.err().unwrap().to_string();
    assert!(error.contains(&taken.to_string()) && error.contains("http.listeners"), "{error}");
}

//! HTTP, in and out, against a server of the test's own.

use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

pub struct Server {
    address: SocketAddr,
    scheme: &'static str,
    requests: mpsc::Receiver<Request>,
}

pub struct Request {
    /// The method and the path.
    line: String,
    head: String,
    body: String,
}

type Respond = dyn FnMut(&Request) -> (u16, String) + Send;

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

fn serve(socket: impl Read + Write, respond: &mut Respond) -> Option<Request> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).ok()? > 2 {}
    let mut request = Request { line: head.split_once(" HTTP/")?.0.to_owned(), head, body: String::new() };
    socket
        .by_ref()
        .take(request.header("content-length").parse().unwrap_or(0))
        .read_to_string(&mut request.body)
        .ok()?;
    let (status, body) = respond(&request);
    write!(
        socket.get_mut(),
        "HTTP/1.1 {status} X\r\nconnection: close\r\nlocation: /moved\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()?;
    Some(request)
}

impl Server {
    pub fn start(
        identity: Option<Issued>,
        respond: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Server {
        Server::checking(identity, WebPkiClientVerifier::no_client_auth(), respond)
    }

    /// It answers only those whom the authority knows.
    fn demanding(authority: &Authority) -> Server {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&authority.truststore).unwrap()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(
            roots.into(),
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        Server::checking(Some(authority.issue("CN=server")), clients.build().unwrap(), |_| {
            (200, String::new())
        })
    }

    fn checking(
        identity: Option<Issued>,
        clients: Arc<dyn ClientCertVerifier>,
        mut respond: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Server {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let server = Server {
            address: listener.local_addr().unwrap(),
            scheme: if identity.is_some() { "https" } else { "http" },
            requests,
        };
        let tls = identity.map(|it| {
            let builder =
                ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                    .with_safe_default_protocol_versions();
            let key = PrivateKeyDer::from_pem_slice(it.key_pem.as_bytes()).unwrap();
            Arc::new(
                builder
                    .unwrap()
                    .with_client_cert_verifier(clients)
                    .with_single_cert(vec![it.certificate_der.into()], key)
                    .unwrap(),
            )
        });
        let mut one = move |socket: TcpStream| match &tls {
            Some(tls) => {
                serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket), &mut respond)
            }
            None => serve(socket, &mut respond),
        };
        std::thread::spawn(move || {
            listener.incoming().flatten().filter_map(&mut one).try_for_each(|it| sender.send(it))
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    pub fn next(&self) -> Request {
        self.requests.recv_timeout(DEADLINE).unwrap()
    }

    fn next_briefly(&self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.next()).map(|it| format!("{} {}", it.line, it.body)).collect()
    }
}

fn trusting(authority: &Authority) -> Node {
    let folder = std::path::Path::new(&authority.truststore).parent().unwrap();
    Node::with(&[crate::client::SETTINGS, &[("connect.secret.roots", folder.to_str().unwrap())]].concat())
}

fn sink(server: &Server, path: &str, more: Value) -> Value {
    with(
        json!({
            "connector.class": "HttpSinkConnector",
            "topics": "in",
            "http.api.url": server.url(path),
            "errors.retry.delay.max.ms": 100,
        }),
        more,
    )
}

#[test]
fn the_sink_sends_batches_over_tls_that_it_checks() {
    let authority = Authority::new();
    let server = Server::start(Some(authority.issue("CN=server")), |_| (200, String::new()));
    let (node, stranger) =
        (trusting(&authority), authority.file(fs::read(&Authority::new().truststore).unwrap()));
    send(&node, "in", [r#"{"a":1}"#, "], \"b\"", "null", "3"]);
    let login = json!({
        "auth.type": "BASIC",
        "connection.user": "u",
        "connection.password": "pass-secret",
        "headers": "X-A: 1|X-B: 2",
    });
    let config = sink(
        &server,
        "/in",
        with(login, json!({ "request.body.format": "json", "batch.max.size": 2, "request.method": "put" })),
    );
    configure(&node, "c", with(config.clone(), json!({ "ssl.ca.location": stranger })));
    await_failure(&node, "c", &["certificate"]);
    configure(&node, "c", with(config, json!({ "ssl.ca.location": authority.truststore })));
    let first = server.next();
    assert_eq!([&*first.line, &first.body], ["PUT /in", r#"[{"a":1},"], \"b\""]"#]);
    assert_eq!(
        ["authorization", "content-type", "x-b"].map(|it| first.header(it)),
        ["Basic dTpwYXNzLXNlY3JldA==", "application/json", "2"]
    );
    assert_eq!(server.next_briefly(1), ["PUT /in [3]"]);
}

#[test]
fn what_a_record_says_stays_one_part_of_the_url() {
    let (node, server) = (node(), Server::start(None, |_| (204, String::new())));
    send(&node, "in", [r#"{"id":".."}"#, r#"{"id":"a/b?c#d é"}"#, "{}"]);
    let json = json!({
        "value.converter": "JsonConverter",
        "value.converter.schemas.enable": false,
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": "dead",
    });
    configure(&node, "c", sink(&server, "/${topic}/${value.id}?k=${key}", json));
    assert_eq!(server.next().line, "POST /in/a%2Fb%3Fc%23d%20%C3%A9?k=k");
    await_equal(2, || texts(&node, "dead").len());
    configure(&node, "c", sink(&server, "/${key}", json!({ "behavior.on.null.values": "delete" })));
    send(&node, "in", ["null"]);
    assert_eq!(server.next_briefly(1), ["DELETE /k "]);
    refused(&node, sink(&server, "${key}/a", json!({})), &["http.api.url", "path or its query"]);
    refused(&node, sink(&server, "/", json!({ "headers": "X-A: 1\r\nX-B: 2" })), &["headers"]);
}

#[test]
fn a_refused_record_is_a_dead_letter_and_any_other_failure_is_tried_again() {
    let mut outages = vec![307, 401, 503];
    let server = Server::start(None, move |request| match &*request.body {
        "c" if let Some(status) = outages.pop() => (status, String::new()),
        body if body.contains("bad") => (422, "no good".to_owned()),
        _ => (200, String::new()),
    });
    let node = node();
    send(&node, "in", ["a", "bad", "c"]);
    configure(
        &node,
        "c",
        sink(
            &server,
            "/",
            json!({ "batch.max.size": 2, "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead" }),
        ),
    );
    assert_eq!(
        server.next_briefly(7),
        ["a\nbad", "a", "bad", "c", "c", "c", "c"].map(|it| format!("POST / {it}"))
    );
    await_equal(["bad"], || texts(&node, "dead"));
    assert_mentions(
        &header(&records(&node.address(), "dead")[0], "__connect.errors.exception.message"),
        &["422", "no good"],
    );
}

#[test]
fn polling_goes_on_from_its_offset_or_its_page_after_a_crash() {
    let has_more = Arc::new(AtomicBool::new(false));
    let more = has_more.clone();
    let server = Server::start(None, move |request| {
        let items = |ids: &[&str]| Value::from_iter(ids.iter().map(|id| json!({ "id": id })));
        let answer = match (request.line.trim_start_matches("GET /"), more.load(Ordering::Relaxed)) {
            ("items?from=0", _) => json!({ "data": items(&["a", "b&c"]) }),
            ("items?from=b%26c", true) => json!({ "data": items(&["b&c", "d"]) }),
            ("pages?at=", _) => json!({ "data": items(&["a"]), "next": "2" }),
            ("pages?at=2", false) => json!({ "data": items(&["b&c"]) }),
            ("pages?at=2", true) => json!({ "data": items(&["b&c", "d"]), "next": null }),
            _ => json!({ "data": [] }),
        };
        (200, answer.to_string())
    });
    let mut node = node();
    let config = |name: &str, query: &str| {
        let pointers = json!({
            "http.response.data.json.pointer": "/data",
            "http.key.json.pointer": "/id",
            "request.interval.ms": 50,
        });
        with(
            pointers,
            json!({
                "connector.class": "http-source",
                "kafka.topic": name,
                "url": server.url(&format!("/{name}?{query}=${{offset}}")),
            }),
        )
    };
    configure(
        &node,
        "items",
        with(config("items", "from"), json!({ "http.offset.json.pointer": "/id", "http.initial.offset": 0 })),
    );
    configure(&node, "pages", with(config("pages", "at"), json!({ "http.next.page.json.pointer": "/next" })));
    refused(&node, config("none", "at"), &["url", "http.offset.json.pointer"]);
    let keys = |node: &Node| {
        ["items", "pages"].map(|topic| {
            Vec::from_iter(records(&node.address(), topic).iter().map(|it| text(&it.key))).join(" ")
        })
    };
    await_equal(["a b&c"; 2], || keys(&node));
    node.kill();
    has_more.store(true, Ordering::Relaxed);
    node.restart();
    await_equal(["a b&c d"; 2], || keys(&node));
    assert_eq!(texts(&node, "items")[0], r#"{"id":"a"}"#);
}

#[test]
fn a_webhook_answers_once_its_record_is_committed() {
    let node = node();
    let config = json!({
        "connector.class": "http-webhook",
        "kafka.topic": "posted",
        "key.header": "X-Id",
        "record.headers": "x-kind,authorization",
    });
    configure(&node, "hook", with(config, json!({ "producer.override.max.request.size": 2000 })));
    let call = |body| {
        post("/connectors/hook/webhook", body)
            .with("x-id", "7")
            .with("x-kind", "k")
            .with("authorization", "Basic YTpi")
    };
    eventually("it is taken", || call(json!(1)).on(&node).status == 204);
    let [record] = &records(&node.address(), "posted")[..] else { panic!("there is not one record") };
    assert_eq!(
        (text(&record.key), text(&record.value), &record.headers[..]),
        ("7".into(), "1".into(), &[kasen_client::Header::new("x-kind", "k")][..])
    );
    assert_refused(call(json!("x".repeat(3000))).on(&node), 400, &["max.request.size"]);
    expect(call(json!(2)).on(&node), 204);
    steer(&node, "hook", "pause");
    expect(call(json!(3)).on(&node), 503);
    assert_eq!(texts(&node, "posted"), ["1", "2"]);
    configure(&node, "other", datagen("posted", 0));
    assert_refused(post("/connectors/other/webhook", json!(1)).on(&node), 404, &["no webhook"]);
}

#[test]
fn polling_over_tls_sends_records_that_share_an_offset_once() {
    let (authority, mut asked) = (Authority::new(), 0);
    let server = Server::start(Some(authority.issue("CN=server")), move |_| {
        asked += 1;
        let items = (0..asked.min(3)).map(|id| json!({ "id": id, "at": 5 }));
        (200, Value::from_iter([json!({ "id": "old", "at": 4 })].into_iter().chain(items)).to_string())
    });
    let node = trusting(&authority);
    let config = json!({
        "connector.class": "http-source",
        "kafka.topic": "items",
        "request.interval.ms": 10,
        "ssl.ca.location": authority.truststore,
        "exactly.once.support": "required",
    });
    refused(
        &node,
        with(config.clone(), json!({ "url": server.url("/") })),
        &["exactly.once.support", "${offset}"],
    );
    configure(
        &node,
        "c",
        with(
            config,
            json!({
                "url": server.url("/?from=${offset}"),
                "http.offset.json.pointer": "/at",
                "http.key.json.pointer": "/id",
            }),
        ),
    );
    server.next_briefly(6);
    assert_eq!(
        Vec::from_iter(records(&node.address(), "items").iter().map(|it| text(&it.key))),
        ["old", "0", "1", "2"]
    );
}

#[test]
fn a_server_that_asks_for_a_certificate_is_shown_one() {
    let authority = Authority::new();
    let (server, own) = (Server::demanding(&authority), authority.issue("CN=connector"));
    let node = trusting(&authority);
    send(&node, "in", ["a"]);
    let config = sink(&server, "/", json!({ "ssl.ca.location": authority.truststore }));
    configure(&node, "c", config.clone());
    await_failure(&node, "c", &[]);
    let files = [own.certificate_pem, own.key_pem].map(|it| authority.file(it));
    configure(
        &node,
        "c",
        with(config, json!({ "ssl.certificate.location": files[0], "ssl.key.location": files[1] })),
    );
    assert_eq!(server.next_briefly(1), ["POST / a"]);
}

#[test]
fn pauses_between_tries_grow_and_a_token_that_the_server_repeats_is_hidden() {
    let server =
        Server::start(None, |request| (401, format!("{} {}", request.header("x-token"), request.line)));
    let node = node();
    send(&node, "in", ["two\nlines", "a"]);
    let more = json!({
        "headers": "X-A: 1|X-Token: token-secret",
        "errors.retry.delay.max.ms": 60_000,
        "batch.max.size": 2,
        "errors.tolerance": "all",
    });
    let began = std::time::Instant::now();
    configure(&node, "c", sink(&server, "/?auth=query-secret", more));
    assert_eq!(server.next_briefly(4), ["POST /?auth=query-secret a"; 4]);
    // No machine is too slow for a least time: the pauses are 0.5, 1 and 2 s.
    assert!(began.elapsed().as_millis() >= 3500);
    await_failure(&node, "c", &["401", "[hidden]"]);
    let shown = get("/connectors?expand=status&expand=info").on(&node).body;
    assert!(!shown.contains("-secret"), "{shown}");
}

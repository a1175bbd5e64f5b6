//! Listeners and connections.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::HOST;
use axum::middleware::from_fn_with_state;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use kasen_env::net::Incoming;
use kasen_env::{Listener, Network, Socket};
use kasen_settings::{Address, HttpListener, HttpSettings};
use kasen_tls::Acceptor;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::browser::Names;
use crate::login::{self, Door, Line};
use crate::{Gate, Routes};

/// Accepting fails when descriptors run out, which trying again at once would not cure.
const ACCEPT_BACKOFF: Duration = Duration::from_secs(1);
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// On one HTTP/2 connection.
const MAX_STREAMS: u32 = 128;

/// Every request has its connection's, as an extension.
#[derive(Clone, Default)]
pub struct Tenure(Arc<Hold>);

/// While one is kept, its connection outlasts `Limits::lifetime`. Its keeper must give up on a client that stalls.
#[derive(Default)]
pub struct Hold(Arc<()>);

impl Tenure {
    pub fn hold(&self) -> Hold {
        Hold(self.0.0.clone())
    }

    fn is_held(&self) -> bool {
        Arc::strong_count(&self.0.0) > 1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For each listener. Further clients wait in the kernel's queue.
    pub connections: usize,
    pub head_bytes: usize,
    /// For a request's head to arrive, counted from the connection's start or its last response.
    pub head_time: Duration,
    /// Ends even a connection whose client has stopped reading.
    pub lifetime: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            connections: 512,
            head_bytes: 32 * 1024,
            head_time: Duration::from_secs(10),
            lifetime: Duration::from_mins(5),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for HTTP on {address}: {cause}; choose another address with http.listeners")]
pub struct BindError {
    address: Address,
    cause: io::Error,
}

/// Serves until it is dropped.
pub struct Server {
    urls: Vec<String>,
    _listeners: JoinSet<()>,
}

/// What the connections of one listener share.
struct Entrance {
    limits: Limits,
    router: Router,
    gate: Arc<dyn Gate>,
    acceptor: Option<Arc<Acceptor>>,
    is_local: bool,
}

impl Server {
    /// `acceptor` is needed if any listener is `https`.
    pub async fn start(
        net: &dyn Network,
        settings: &HttpSettings,
        limits: Limits,
        routes: Routes,
        gate: Arc<dyn Gate>,
        acceptor: Option<Arc<Acceptor>>,
    ) -> Result<Server, BindError> {
        let own = settings.listeners.iter().map(|listener| listener.address.host.clone());
        let names = Names {
            own: own.chain([net.host_name()]).map(|name| name.to_ascii_lowercase()).collect(),
            allowed: settings.allowed_hosts.iter().map(|name| name.to_ascii_lowercase()).collect(),
        };
        let (router, routes) = crate::session::add_routes(routes).finish();
        let has_pages = routes.iter().any(|route| route.path == crate::LANDING_PAGE);
        let sessions = crate::session::Sessions::new();
        let door =
            Door { gate: gate.clone(), demands_login: settings.demands_login, names, routes, sessions };
        let router = router.layer(from_fn_with_state(Arc::new(door), login::check));
        let router = if has_pages { crate::landing::add(router) } else { router };

        let mut urls = Vec::new();
        let mut listeners = JoinSet::new();
        for HttpListener { address, is_tls } in &settings.listeners {
            let listener = match net.listen(&address.host, address.port).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && settings.any_port_will_do => {
                    net.listen(&address.host, 0).await
                }
                outcome => outcome,
            };
            let listener = listener.map_err(|cause| BindError { address: address.clone(), cause })?;
            let host = if address.host.is_empty() { net.host_name() } else { address.host.clone() };
            let scheme = if *is_tls { "https" } else { "http" };
            urls.push(format!("{scheme}://{}", Address { host, port: listener.port() }));
            let entrance = Entrance {
                limits,
                router: router.clone(),
                gate: gate.clone(),
                acceptor: is_tls.then(|| acceptor.clone().expect("https has certificates")),
                is_local: address.is_loopback(),
            };
            listeners.spawn(accept(listener, Arc::new(entrance)));
        }
        Ok(Server { urls, _listeners: listeners })
    }

    /// With the ports that were really bound.
    pub fn urls(&self) -> &[String] {
        &self.urls
    }
}

async fn accept(listener: Box<dyn Listener>, entrance: Arc<Entrance>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            incoming = listener.accept(), if connections.len() < entrance.limits.connections => {
                match incoming.and_then(|Incoming { peer, attach }| Ok((attach()?, peer))) {
                    Ok((socket, peer)) => drop(connections.spawn(serve(socket, peer, entrance.clone()))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept an HTTP connection");
                        sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
        }
    }
}

async fn serve(mut socket: Box<dyn Socket>, peer: SocketAddr, entrance: Arc<Entrance>) {
    let Entrance { limits, router, gate, acceptor, is_local } = &*entrance;
    let mut certificate = None;
    if let Some(acceptor) = acceptor {
        (socket, certificate) = match timeout(limits.head_time, acceptor.accept(socket)).await {
            Ok(Ok(accepted)) => accepted,
            Ok(Err(error)) if error.is_refusal() => {
                return sleep(gate.note_failure(peer, "TLS", &error.to_string())).await;
            }
            Ok(Err(error)) => return tracing::debug!(%error, "an HTTPS connection failed"),
            Err(_) => return,
        };
    }
    let line = Arc::new(Line {
        peer,
        certificate,
        is_local: *is_local,
        is_tls: acceptor.is_some(),
        last_login: Default::default(),
    });
    let (router, tenure) = (TowerToHyperService::new(router.clone()), Tenure::default());
    let service = service_fn(|mut request: hyper::Request<_>| {
        // HTTP/2 names the host in the address alone.
        if let Some(host) = request.uri().authority().and_then(|host| host.as_str().parse().ok()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        request.extensions_mut().insert(line.clone());
        request.extensions_mut().insert(tenure.clone());
        router.call(request)
    });
    // The library would wait for ever for the bytes that tell the two versions apart.
    let mut socket = BufReader::new(socket);
    let Ok(Ok(first)) = timeout(limits.head_time, socket.fill_buf()).await else { return };
    let mut builder = auto::Builder::new(TokioExecutor::new());
    if !first.starts_with(HTTP2_PREFACE) {
        builder = builder.http1_only();
    }
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_time)
        .max_buf_size(limits.head_bytes)
        .half_close(true);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(limits.head_bytes as u32);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    let mut outcome = timeout(limits.lifetime, &mut connection).await;
    if outcome.is_err() {
        // A response that is under way may finish.
        connection.as_mut().graceful_shutdown();
        let mut was_held = true;
        while outcome.is_err() && was_held {
            was_held = tenure.is_held();
            outcome = timeout(limits.head_time, &mut connection).await;
        }
    }
    if let Ok(Err(error)) = outcome {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

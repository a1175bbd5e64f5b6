//! Listeners and connections.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kasen_env::net::Incoming;
use kasen_env::{Listener, Network, Socket};
use kasen_settings::{Address, HttpListener, HttpSettings};
use kasen_tls::Acceptor;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::browser::Names;
use crate::login::{self, Door, Line};
use crate::{Gate, Routes};

/// Accepting fails when descriptors run out, which trying again at once would not cure.
const ACCEPT_BACKOFF: Duration = Duration::from_secs(1);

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
        let (router, routes) = routes.finish();
        let door = Door { gate: gate.clone(), demands_login: settings.demands_login, names, routes };
        let router = router.layer(from_fn_with_state(Arc::new(door), login::check));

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
    let line = Arc::new(Line { peer, certificate, is_local: *is_local, last_login: Default::default() });
    let router = TowerToHyperService::new(router.clone());
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(line.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_time)
        .max_buf_size(limits.head_bytes)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = pin!(connection);
    let mut outcome = timeout(limits.lifetime, &mut connection).await;
    if outcome.is_err() {
        // A response that is under way may finish.
        connection.as_mut().graceful_shutdown();
        outcome = timeout(limits.head_time, connection).await;
    }
    if let Ok(Err(error)) = outcome {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

//! Listeners and connections.

use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kasen_env::{Listener, Network, Socket};
use kasen_settings::{Address, HttpSettings};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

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

impl Server {
    pub async fn start(
        net: &dyn Network,
        settings: &HttpSettings,
        limits: Limits,
        routes: Router,
    ) -> Result<Server, BindError> {
        let mut urls = Vec::new();
        let mut listeners = JoinSet::new();
        for address in &settings.listeners {
            let listener = match net.listen(&address.host, address.port).await {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && settings.any_port_will_do => {
                    net.listen(&address.host, 0).await
                }
                outcome => outcome,
            };
            let listener = listener.map_err(|cause| BindError { address: address.clone(), cause })?;
            let host = if address.host.is_empty() { net.host_name() } else { address.host.clone() };
            urls.push(format!("http://{}", Address { host, port: listener.port() }));
            listeners.spawn(accept(listener, limits, routes.clone()));
        }
        Ok(Server { urls, _listeners: listeners })
    }

    /// With the ports that were really bound.
    pub fn urls(&self) -> &[String] {
        &self.urls
    }
}

async fn accept(listener: Box<dyn Listener>, limits: Limits, routes: Router) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            incoming = listener.accept(), if connections.len() < limits.connections => {
                match incoming.and_then(|incoming| (incoming.attach)()) {
                    Ok(socket) => drop(connections.spawn(serve(socket, limits, routes.clone()))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept an HTTP connection");
                        sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
        }
    }
}

async fn serve(socket: Box<dyn Socket>, limits: Limits, routes: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_time)
        .max_buf_size(limits.head_bytes)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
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

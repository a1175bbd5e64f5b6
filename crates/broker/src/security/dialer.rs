//! How this node logs in to the others.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_env::{Listener, Network, Socket};
use kasen_sasl::{Credentials, Transport};
use kasen_tls::Connector;
use kasen_wire::messages::ApiVersionsRequest;
use kasen_wire::{Encoder, Request, decode_response, encode_request};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, timeout};

const CLIENT_ID: &str = "kasen-node";
/// Short, so that a login which a network partition has cut off is soon begun again.
const LOGIN_WITHIN: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: u32 = 512 * 1024;
/// Nodes do not renew a session: after this share of it they take a new connection.
const SHARE_OF_SESSION: f64 = 0.8;
const WARN_EVERY: Duration = Duration::from_secs(10);

/// The network as it leads to one listener of the other nodes.
pub struct Dialer {
    net: Arc<dyn Network>,
    listener: String,
    connector: Option<Arc<Connector>>,
    credentials: Option<Credentials>,
    last_warning: Mutex<Option<Instant>>,
}

impl Dialer {
    pub fn new(
        net: Arc<dyn Network>,
        listener: &str,
        connector: Option<Arc<Connector>>,
        credentials: Option<Credentials>,
    ) -> Dialer {
        Dialer { net, listener: listener.to_owned(), connector, credentials, last_warning: Mutex::default() }
    }

    async fn log_in(&self, host: &str, mut socket: Box<dyn Socket>) -> io::Result<Box<dyn Socket>> {
        if let Some(connector) = &self.connector {
            socket = connector.connect(host, socket).await.map_err(io::Error::other)?;
        }
        let Some(credentials) = &self.credentials else {
            // In TLS 1.3 the verdict on a client's certificate comes only with the first response.
            Calls(&mut *socket).send(0, &ApiVersionsRequest::default()).await?;
            return Ok(socket);
        };
        let began = Instant::now();
        let lifetime = credentials.log_in(host, &mut Calls(&mut *socket)).await.map_err(io::Error::other)?;
        Ok(match lifetime.and_then(|all| began.checked_add(all.mul_f64(SHARE_OF_SESSION))) {
            Some(stale_at) => Box::new(Ageing { socket, stale_at }),
            None => socket,
        })
    }

    /// Callers retry in silence, as they do while a node is down.
    fn warn(&self, host: &str, cause: &io::Error) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!(host, listener = self.listener, %cause, "cannot log in to another node");
        }
    }
}

impl Network for Dialer {
    fn listen<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        self.net.listen(host, port)
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        self.net.connect(host, port)
    }

    fn introduce<'a>(
        &'a self,
        host: &'a str,
        socket: Box<dyn Socket>,
    ) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            timeout(LOGIN_WITHIN, self.log_in(host, socket))
                .await?
                .inspect_err(|cause| self.warn(host, cause))
        })
    }

    fn host_name(&self) -> String {
        self.net.host_name()
    }
}

/// Reads no byte beyond each response, since the socket is handed on.
struct Calls<'a>(&'a mut dyn Socket);

impl Transport for Calls<'_> {
    async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let mut frame = Encoder::default();
        encode_request(&mut frame, 0, version, CLIENT_ID, request);
        self.0.write_all(&frame.bytes).await?;
        let size = self.0.read_u32().await?;
        if size > MAX_RESPONSE_BYTES {
            return Err(io::Error::other(
                "it does not speak SASL; give the listener one protocol on all nodes",
            ));
        }
        let mut response = vec![0; size as usize];
        self.0.read_exact(&mut response).await?;
        Ok(decode_response::<R>(response.into(), version).map_err(io::Error::other)?.1)
    }
}

/// A connection whose session will end.
struct Ageing {
    socket: Box<dyn Socket>,
    stale_at: Instant,
}

impl Socket for Ageing {
    fn set_buffer_sizes(&self, send: Option<usize>, receive: Option<usize>) -> io::Result<()> {
        self.socket.set_buffer_sizes(send, receive)
    }

    fn is_stale(&self) -> bool {
        self.stale_at <= Instant::now()
    }
}

impl AsyncRead for Ageing {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, into)
    }
}

impl AsyncWrite for Ageing {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

//! Stream sockets.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::FileRange;

pub trait Network: Send + Sync {
    /// Listens on one port at every address of `host` that this machine has. An empty host means all
    /// interfaces, `localhost` both loopbacks, and port 0 a free port.
    fn listen<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>>;
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>>;
    /// Does what the other end asks of a new connection before its first request, such as TLS and a login.
    fn introduce<'a>(
        &'a self,
        _host: &'a str,
        socket: Box<dyn Socket>,
    ) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(std::future::ready(Ok(socket)))
    }
    /// What to advertise for a listener that names no host.
    fn host_name(&self) -> String;
}

pub trait Listener: Send + Sync {
    fn port(&self) -> u16;
    /// Sets how many connections the kernel holds until they are accepted.
    fn set_backlog(&self, _connections: i32) -> io::Result<()> {
        Ok(())
    }
    /// Cancel-safe.
    fn accept(&self) -> BoxFuture<'_, io::Result<Incoming>>;
}

/// An accepted connection that belongs to no thread yet.
pub struct Incoming {
    pub peer: SocketAddr,
    /// Call it on the task that will serve the connection, whose thread then gets the socket's events.
    pub attach: Box<dyn FnOnce() -> io::Result<Box<dyn Socket>> + Send>,
}

/// A connection with Nagle's algorithm off.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {
    /// Sends a prefix of `range` and returns its length.
    fn poll_send_file(&mut self, cx: &mut Context<'_>, range: &FileRange) -> Poll<io::Result<usize>> {
        const COPY_BYTES: usize = 64 * 1024;
        let bytes = FileRange { length: range.length.min(COPY_BYTES), ..range.clone() }.read()?;
        Pin::new(self).poll_write(cx, &bytes)
    }

    /// Like `poll_write`, with a hint that more follows at once, so that both share a packet.
    fn poll_write_more(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(self).poll_write(cx, bytes)
    }

    /// Fixes the kernel's buffer sizes; `None` leaves one to the kernel's own tuning.
    fn set_buffer_sizes(&self, _send: Option<usize>, _receive: Option<usize>) -> io::Result<()> {
        Ok(())
    }

    /// Whether its login ends so soon that a new connection should take its place.
    fn is_stale(&self) -> bool {
        false
    }
}

/// An in-memory connection.
impl Socket for tokio::io::DuplexStream {}

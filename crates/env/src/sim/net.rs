//! turmoil's TCP behind the [`Network`] seam.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

use super::disk::Process;
use super::trace::Digest;
use super::{SimRandom, Trace};
use crate::net::Incoming;
use crate::{Listener, Network, Socket};

/// The network of a machine that has none.
pub struct Unplugged;

impl Network for Unplugged {
    fn listen<'a>(&'a self, _host: &'a str, _port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        future::err(io::ErrorKind::NetworkDown.into()).boxed()
    }

    fn connect<'a>(&'a self, _host: &'a str, _port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        future::err(io::ErrorKind::NetworkDown.into()).boxed()
    }

    fn host_name(&self) -> String {
        "localhost".to_owned()
    }
}

/// The local and the remote address.
type Addresses = (SocketAddr, SocketAddr);

/// Owns a host's streams. A runtime drops its tasks in an order that no seed controls, so after a
/// crash the streams are closed from here, in address order.
#[derive(Default)]
pub struct Connections(Mutex<BTreeMap<Addresses, Connection>>);

struct Connection {
    stream: TcpStream,
    is_reset: bool,
    reader: Option<Waker>,
}

impl Connections {
    pub fn reset(&self) -> usize {
        let mut connections = self.0.lock();
        for connection in connections.values_mut() {
            connection.is_reset = true;
            if let Some(reader) = connection.reader.take() {
                reader.wake();
            }
        }
        connections.len()
    }
}

#[derive(Clone)]
pub struct SimNetwork {
    pub host_name: String,
    pub process: Process,
    pub connections: Arc<Connections>,
    pub random: Arc<SimRandom>,
    pub trace: Trace,
}

impl SimNetwork {
    fn adopt(&self, stream: TcpStream) -> io::Result<Box<dyn Socket>> {
        let addresses = (stream.local_addr()?, stream.peer_addr()?);
        self.trace.record(format_args!("connected {addresses:?}"));
        self.connections.0.lock().insert(addresses, Connection { stream, is_reset: false, reader: None });
        Ok(Box::new(SimSocket { addresses, network: self.clone() }))
    }
}

impl Network for SimNetwork {
    fn listen<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let address = if host == "localhost" { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
            let listener = TcpListener::bind((address, port)).await?;
            let port = listener.local_addr()?.port();
            Ok(Box::new(SimListener { listener, port, network: self.clone() }) as Box<dyn Listener>)
        })
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let host = if host == "localhost" { "127.0.0.1" } else { host };
            self.adopt(TcpStream::connect((host, port)).await?)
        })
    }

    fn host_name(&self) -> String {
        self.host_name.clone()
    }
}

struct SimListener {
    listener: TcpListener,
    port: u16,
    network: SimNetwork,
}

impl Listener for SimListener {
    fn port(&self) -> u16 {
        self.port
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Incoming>> {
        Box::pin(async move {
            let (stream, peer) = self.listener.accept().await?;
            let socket = self.network.adopt(stream)?;
            Ok(Incoming { peer, attach: Box::new(move || Ok(socket)) })
        })
    }
}

struct SimSocket {
    addresses: Addresses,
    network: SimNetwork,
}

impl SimSocket {
    fn poll<T>(&self, poll: impl FnOnce(&mut Connection) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        // A process that crashed inside a disk operation runs on until turmoil's tick ends, unheard.
        if !self.network.process.is_alive() {
            return Poll::Pending;
        }
        match self.network.connections.0.lock().get_mut(&self.addresses) {
            Some(connection) if !connection.is_reset => poll(connection),
            _ => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
        }
    }
}

impl Socket for SimSocket {}

impl AsyncRead for SimSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(self.poll(|connection| {
            connection.reader = Some(cx.waker().clone());
            Pin::new(&mut connection.stream).poll_read(cx, buffer)
        }))?;
        let received = Digest(&buffer.filled()[start..]);
        self.network.trace.record(format_args!("received {:?} {received}", self.addresses));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SimSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, mut bytes: &[u8]) -> Poll<io::Result<usize>> {
        // Short writes also make the peer see frames in pieces.
        if bytes.len() > 1 && self.network.random.one_in(8) {
            bytes = &bytes[..=self.network.random.up_to(bytes.len() - 1)];
        }
        let sent = ready!(self.poll(|connection| Pin::new(&mut connection.stream).poll_write(cx, bytes)))?;
        self.network.trace.record(format_args!("sent {:?} {}", self.addresses, Digest(&bytes[..sent])));
        Poll::Ready(Ok(sent))
    }

    fn poll_flush(self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|connection| Pin::new(&mut connection.stream).poll_shutdown(cx))
    }
}

impl Drop for SimSocket {
    fn drop(&mut self) {
        let is_alive = self.network.process.is_alive();
        let mut connections = self.network.connections.0.lock();
        if is_alive {
            self.network.trace.record(format_args!("closed {:?}", self.addresses));
            connections.remove(&self.addresses);
        } else {
            while connections.pop_first().is_some() {}
        }
    }
}

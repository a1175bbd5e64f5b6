//! Real TCP sockets.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use rustix::io::Errno;
use socket2::{Domain, SockRef, Type};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};

use super::platform;
use crate::FileRange;
use crate::net::{Incoming, Listener, Network, Socket};

const BACKLOG: i32 = 1024;
/// A port that is free at one address may be taken at the next.
const FREE_PORT_ATTEMPTS: usize = 20;

pub(crate) struct OsNetwork;

impl Network for OsNetwork {
    fn listen<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let addresses = addresses_of(host).await?;
            let mut outcome = bind_all(&addresses, port);
            for _ in 1..FREE_PORT_ATTEMPTS {
                if port == 0 && outcome.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::AddrInUse) {
                    outcome = bind_all(&addresses, port);
                }
            }
            Ok(Box::new(outcome?) as Box<dyn Listener>)
        })
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { configured(TcpStream::connect((host, port)).await?) })
    }

    fn host_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }
}

async fn addresses_of(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok(match host {
        "" => vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()],
        "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => {
            let mut found: Vec<_> = tokio::net::lookup_host((host, 0)).await?.map(|at| at.ip()).collect();
            found.sort();
            found.dedup();
            found
        }
    })
}

fn bind_all(addresses: &[IpAddr], mut port: u16) -> io::Result<OsListener> {
    let mut sockets = Vec::new();
    let mut absent = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for &ip in addresses {
        match bind(SocketAddr::new(ip, port), addresses.len() > 1) {
            Ok(socket) => {
                port = socket.local_addr()?.port();
                sockets.push(socket);
            }
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT)) =>
            {
                absent = error;
            }
            Err(error) => return Err(error),
        }
    }
    if sockets.is_empty() { Err(absent) } else { Ok(OsListener { sockets, port }) }
}

fn bind(address: SocketAddr, one_family: bool) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(one_family)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn configured(stream: TcpStream) -> io::Result<Box<dyn Socket>> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_keepalive(true)?;
    Ok(Box::new(stream))
}

struct OsListener {
    sockets: Vec<TcpListener>,
    port: u16,
}

impl Listener for OsListener {
    fn port(&self) -> u16 {
        self.port
    }

    fn set_backlog(&self, connections: i32) -> io::Result<()> {
        self.sockets.iter().try_for_each(|socket| SockRef::from(socket).listen(connections))
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Incoming>> {
        Box::pin(async move {
            let first_ready = |cx: &mut Context<'_>| {
                self.sockets
                    .iter()
                    .map(|socket| socket.poll_accept(cx))
                    .find(Poll::is_ready)
                    .unwrap_or(Poll::Pending)
            };
            let (stream, peer) = poll_fn(first_ready).await?;
            let stream = stream.into_std()?;
            Ok(Incoming { peer, attach: Box::new(move || configured(TcpStream::from_std(stream)?)) })
        })
    }
}

fn poll_send(
    stream: &TcpStream,
    cx: &mut Context<'_>,
    mut send: impl FnMut() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(stream.poll_write_ready(cx))?;
        match stream.try_io(Interest::WRITABLE, &mut send) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return Poll::Ready(outcome),
        }
    }
}

impl Socket for TcpStream {
    fn poll_send_file(&mut self, cx: &mut Context<'_>, range: &FileRange) -> Poll<io::Result<usize>> {
        poll_send(self, cx, || platform::send_file(self.as_fd(), range))
    }

    fn poll_write_more(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        poll_send(self, cx, || platform::send_more(self.as_fd(), bytes))
    }

    fn set_buffer_sizes(&self, send: Option<usize>, receive: Option<usize>) -> io::Result<()> {
        let socket = SockRef::from(self);
        send.map_or(Ok(()), |size| socket.set_send_buffer_size(size))?;
        receive.map_or(Ok(()), |size| socket.set_recv_buffer_size(size))
    }
}

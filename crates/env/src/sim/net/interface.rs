//! The network as one process sees it.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::wires::{Backlog, End, EndId, Segment, Status, Wires};
use super::{HostId, SimNetwork};
use crate::net::Incoming;
use crate::sim::disk::Process;
use crate::sim::trace::Digest;
use crate::{Listener, Network, Socket};

const FIRST_FREE_PORT: u16 = 49152;

/// The network of a machine that has none.
pub struct Unplugged;

impl Network for Unplugged {
    fn listen<'a>(&'a self, _host: &'a str, _port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        future::err(ErrorKind::NetworkDown.into()).boxed()
    }

    fn connect<'a>(&'a self, _host: &'a str, _port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        future::err(ErrorKind::NetworkDown.into()).boxed()
    }

    fn host_name(&self) -> String {
        "localhost".to_owned()
    }
}

#[derive(Clone)]
pub struct Interface {
    network: SimNetwork,
    host: HostId,
    process: Process,
}

impl Interface {
    pub fn new(network: SimNetwork, host: HostId, process: Process) -> Interface {
        Interface { network, host, process }
    }

    /// A process that crashed inside a disk operation runs on until its turn ends, unheard.
    fn poll<T>(&self, poll: impl FnOnce(&mut Wires) -> Poll<T>) -> Poll<T> {
        if self.process.is_alive() { poll(&mut self.network.0.lock()) } else { Poll::Pending }
    }

    fn if_alive(&self, act: impl FnOnce(&mut Wires)) {
        if self.process.is_alive() {
            act(&mut self.network.0.lock());
        }
    }

    fn bind(&self, wires: &mut Wires, port: u16) -> io::Result<u16> {
        let listeners = &mut wires.hosts[self.host].listeners;
        let mut choices = if port == 0 { FIRST_FREE_PORT..=u16::MAX } else { port..=port };
        let port = choices.find(|port| !listeners.contains_key(port)).ok_or(ErrorKind::AddrInUse)?;
        listeners.insert(port, Backlog::default());
        Ok(port)
    }

    fn call(&self, wires: &mut Wires, name: &str, port: u16) -> io::Result<EndId> {
        let callee = match name {
            "localhost" | "127.0.0.1" => self.host,
            _ => wires.hosts.iter().position(|host| host.name == name).ok_or(ErrorKind::HostUnreachable)?,
        };
        let end = wires.call(self.host, callee, port);
        wires.hosts[self.host].trace.record(format_args!("calls {name}:{port} on {end}"));
        Ok(end)
    }
}

impl Network for Interface {
    fn listen<'a>(&'a self, _host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let port = poll_fn(|_| self.poll(|wires| Poll::Ready(self.bind(wires, port)))).await?;
            Ok(Box::new(SimListener { interface: self.clone(), port }) as Box<dyn Listener>)
        })
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let end = poll_fn(|_| self.poll(|wires| Poll::Ready(self.call(wires, host, port)))).await?;
            let socket = SimSocket { interface: self.clone(), end };
            poll_fn(|cx| socket.poll_connected(cx)).await?;
            Ok(Box::new(socket) as Box<dyn Socket>)
        })
    }

    fn host_name(&self) -> String {
        self.network.0.lock().hosts[self.host].name.clone()
    }
}

struct SimListener {
    interface: Interface,
    port: u16,
}

impl SimListener {
    fn poll_accept(&self, wires: &mut Wires, cx: &Context<'_>) -> Poll<io::Result<Incoming>> {
        let listeners = &mut wires.hosts[self.interface.host].listeners;
        let backlog = listeners.get_mut(&self.port).expect("a listener keeps its port");
        let Some(end) = backlog.calls.pop_front() else {
            backlog.acceptor = Some(cx.waker().clone());
            return Poll::Pending;
        };
        let address = Ipv4Addr::from_bits(0x0a00_0001 + wires.ends[&end].route.from as u32);
        let peer = SocketAddr::from((address, FIRST_FREE_PORT | end as u16));
        let socket: Box<dyn Socket> = Box::new(SimSocket { interface: self.interface.clone(), end });
        Poll::Ready(Ok(Incoming { peer, attach: Box::new(move || Ok(socket)) }))
    }
}

impl Listener for SimListener {
    fn port(&self) -> u16 {
        self.port
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Incoming>> {
        Box::pin(poll_fn(|cx| self.interface.poll(|wires| self.poll_accept(wires, cx))))
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        self.interface.if_alive(|wires| {
            let backlog = wires.hosts[self.interface.host].listeners.remove(&self.port);
            backlog.into_iter().flat_map(|backlog| backlog.calls).for_each(|end| wires.close(end));
        });
    }
}

struct SimSocket {
    interface: Interface,
    end: EndId,
}

impl SimSocket {
    fn end<'a>(&self, wires: &'a mut Wires) -> &'a mut End {
        wires.ends.get_mut(&self.end).expect("a socket keeps its end")
    }

    fn record(&self, wires: &Wires, action: &str, bytes: &[u8]) {
        wires.hosts[self.interface.host].trace.record(format_args!(
            "{action} on {}: {}",
            self.end,
            Digest(bytes)
        ));
    }

    fn poll_connected(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.interface.poll(|wires| {
            let end = self.end(wires);
            match end.status {
                Status::Calling => {
                    end.reader = Some(cx.waker().clone());
                    Poll::Pending
                }
                Status::Reset => Poll::Ready(Err(ErrorKind::ConnectionRefused.into())),
                _ => Poll::Ready(Ok(())),
            }
        })
    }
}

impl Socket for SimSocket {}

impl AsyncRead for SimSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.interface.poll(|wires| {
            let end = self.end(wires);
            match end.status {
                _ if !end.unread.is_empty() => {}
                Status::Finished => {}
                Status::Reset => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
                _ => {
                    end.reader = Some(cx.waker().clone());
                    return Poll::Pending;
                }
            }
            let (start, length) = (buffer.filled().len(), end.unread.len().min(buffer.remaining()));
            buffer.put_slice(&end.unread.make_contiguous()[..length]);
            end.unread.drain(..length);
            self.record(wires, "received", &buffer.filled()[start..]);
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for SimSocket {
    fn poll_write(self: Pin<&mut Self>, _cx: &mut Context<'_>, mut bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.interface.poll(|wires| {
            if self.end(wires).status == Status::Reset {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            // Short writes also make the peer see frames in pieces.
            if bytes.len() > 1 && wires.random.one_in(8) {
                bytes = &bytes[..=wires.random.up_to(bytes.len() - 1)];
            }
            wires.send(self.end, Segment::Data(bytes.to_vec()));
            self.record(wires, "sent", bytes);
            Poll::Ready(Ok(bytes.len()))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.interface.if_alive(|wires| wires.send(self.end, Segment::Finish));
        Poll::Ready(Ok(()))
    }
}

impl Drop for SimSocket {
    fn drop(&mut self) {
        self.interface.if_alive(|wires| {
            self.record(wires, "closed", &[]);
            wires.close(self.end);
        });
    }
}

//! One pipelined connection to a broker.

mod dialer;
mod exchange;
mod line;
mod session;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use kasen_wire::messages::ApiVersionsRequest;
use kasen_wire::{Encoder, Request, decode_response, encode_request};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use dialer::Dialer;
use exchange::{Caller, Outgoing, Reply};
use line::Line;
use session::Session;

use crate::{Error, Result};

/// What a broker speaks, by API key.
type Versions = BTreeMap<i16, RangeInclusive<i16>>;

/// The first version that names the client's software. Later ones add nothing that a client uses.
pub(crate) const API_VERSIONS_VERSION: i16 = 3;

pub(crate) fn api_versions_request() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: env!("CARGO_PKG_NAME").into(),
        client_software_version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `host:port`, `[v6]:port` or `LISTENER://host:port`.
    pub fn parse(text: &str) -> Option<Address> {
        let (host, port) = text.split_once("://").map_or(text, |(_, rest)| rest).rsplit_once(':')?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        Some(Address { host: host.to_owned(), port: port.parse().ok()? }).filter(|_| !host.is_empty())
    }

    fn failure(&self, reason: impl fmt::Display) -> Error {
        Error::Connection { address: self.to_string(), reason: reason.to_string() }
    }

    fn refusal(&self, reason: impl fmt::Display) -> Error {
        Error::Authentication { address: self.to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Requests leave in the order of the calls that start them. Any fault ends the connection for good.
pub(crate) struct Connection {
    address: Address,
    client_id: String,
    versions: Versions,
    next_correlation_id: AtomicI32,
    /// Bounded by the callers, who each wait for their response.
    outgoing: mpsc::UnboundedSender<Outgoing>,
    was_served: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Connection {
    fn start(line: Line, versions: Versions, session: Option<Session>) -> Connection {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let was_served = Arc::new(AtomicBool::new(false));
        Connection {
            address: line.address.clone(),
            client_id: line.client_id.clone(),
            versions,
            next_correlation_id: AtomicI32::new(line.asked + 1),
            outgoing,
            was_served: was_served.clone(),
            _task: AbortOnDropHandle::new(tokio::spawn(exchange::run(line, session, queue, was_served))),
        }
    }

    /// Whether the broker has answered any call.
    fn was_served(&self) -> bool {
        self.was_served.load(Ordering::Relaxed)
    }

    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed()
    }

    /// The highest of `wanted` that both sides speak.
    pub fn version<R: Request>(&self, wanted: impl RangeBounds<i16>) -> Result<i16> {
        let theirs = self.versions.get(&R::KEY.code());
        let shared = |version: &i16| wanted.contains(version) && theirs.is_some_and(|t| t.contains(version));
        R::KEY.versions().rev().find(shared).ok_or_else(|| {
            Error::Protocol(format!(
                "the broker at {} speaks no version of {} that this call can use; upgrade the broker",
                self.address,
                R::KEY.name()
            ))
        })
    }

    /// Queues the request at once. `patience` counts from the response before this one, and its throttle time.
    pub fn call<R: Request>(
        &self,
        request: &R,
        version: i16,
        patience: Duration,
    ) -> impl Future<Output = Result<R::Response>> + use<R> {
        let (reply, response) = oneshot::channel();
        let caller = Caller::<R> { version, reply, request: PhantomData };
        self.enqueue(request, version, patience, Reply::OnceAnswered(Box::new(caller)));
        outcome(response, self.address.clone())
    }

    /// Queues a request that gets no response. Resolves once it is written.
    pub fn tell<R: Request>(
        &self,
        request: &R,
        version: i16,
        patience: Duration,
    ) -> impl Future<Output = Result<()>> + use<R> {
        let (reply, written) = oneshot::channel();
        self.enqueue(request, version, patience, Reply::OnceWritten(reply));
        outcome(written, self.address.clone())
    }

    fn enqueue<R: Request>(&self, request: &R, version: i16, patience: Duration, reply: Reply) {
        let correlation_id = self.next_correlation_id.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let mut encoder = Encoder::default();
        encode_request(&mut encoder, correlation_id, version, &self.client_id, request);
        // If the connection has ended, this drops `reply`, which `outcome` sees.
        let _ = self.outgoing.send(Outgoing { frame: encoder.bytes, correlation_id, patience, reply });
    }
}

async fn outcome<T>(reply: oneshot::Receiver<Result<T>>, address: Address) -> Result<T> {
    reply.await.unwrap_or_else(|_| Err(address.failure("the connection was lost")))
}

fn decode<R: Request>(frame: Bytes, version: i16) -> Result<R::Response> {
    let (_, response) = decode_response::<R>(frame, version)
        .map_err(|error| Error::Protocol(format!("cannot read a {} response: {error}", R::KEY.name())))?;
    Ok(response)
}

#[cfg(test)]
mod strict_broker;
#[cfg(test)]
mod tests;

//! A connection to one broker.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::select_ok;
use kasen_env::Env;
use kasen_net::Connection;
use kasen_wire::{Encoder, Request, decode_response, encode_request};
use tokio::time::timeout;

// The first versions that carry zstd, so that every broker since Kafka 2.1 serves them.
pub const PRODUCE_VERSION: i16 = 7;
pub const FETCH_VERSION: i16 = 10;

/// How long the broker may take over any one step.
pub const PATIENCE: Duration = Duration::from_mins(2);
const MAX_RESPONSE_BYTES: usize = 128 << 20;

/// Answers come in order, so every request has the same correlation id and a frame can be sent twice.
pub fn frame<R: Request>(version: i16, request: &R) -> Bytes {
    let mut encoder = Encoder::default();
    encode_request(&mut encoder, 0, version, "kasen-bench", request);
    encoder.bytes.into()
}

pub struct Link {
    address: String,
    connection: Connection,
}

fn host_and_port(address: &str) -> Result<(&str, u16)> {
    address
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
        .with_context(|| format!("`{address}` is not an address; give HOST:PORT"))
}

impl Link {
    /// Connects to whichever broker accepts first.
    pub async fn open_any(addresses: &[String]) -> Result<Link> {
        ensure!(!addresses.is_empty(), "no broker is named; give -b HOST:PORT");
        addresses.iter().try_for_each(|address| host_and_port(address).map(drop))?;
        Ok(select_ok(addresses.iter().map(|address| Box::pin(Link::open(address)))).await?.0)
    }

    pub async fn open(address: &str) -> Result<Link> {
        let (host, port) = host_and_port(address)?;
        let socket = Env::os().net.connect(host, port).await;
        let socket =
            socket.with_context(|| format!("cannot connect to {address}; is a broker running there?"))?;
        Ok(Link { address: address.to_owned(), connection: Connection::new(socket, MAX_RESPONSE_BYTES) })
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        let sent = async { anyhow::Ok(timeout(PATIENCE, self.connection.write_all(frame)).await??) }.await;
        sent.with_context(|| format!("cannot send to {}", self.address))
    }

    pub async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let response = async {
            let frame = timeout(PATIENCE, self.connection.read_frame()).await??;
            let frame = frame.context("it closed the connection; is this a plaintext Kafka listener?")?;
            anyhow::Ok(decode_response::<R>(frame, version)?.1)
        };
        response.await.with_context(|| format!("{} did not answer {}", self.address, R::KEY.name()))
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send(&frame(version, request)).await?;
        self.receive::<R>(version).await
    }
}

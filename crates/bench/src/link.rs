//! A connection to one broker.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::select_ok;
use kasen_env::Env;
use kasen_net::Connection;
use kasen_sasl::Transport;
use kasen_wire::{Encoder, Request, decode_response, encode_request};
use tokio::time::timeout;

use crate::address::Address;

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
    pub address: Address,
    connection: Connection,
}

impl Link {
    /// Connects to whichever broker accepts first.
    pub async fn open_any(addresses: &[Address]) -> Result<Link> {
        Ok(select_ok(addresses.iter().map(|address| Box::pin(Link::open(address)))).await?.0)
    }

    pub async fn open(address: &Address) -> Result<Link> {
        let Address { host, port, security } = address;
        let socket = Env::os().net.connect(host, *port).await;
        let mut socket =
            socket.with_context(|| format!("cannot connect to {address}; is a broker running there?"))?;
        if let Some(connector) = &security.connector {
            let secured = async { anyhow::Ok(timeout(PATIENCE, connector.connect(host, socket)).await??) };
            socket = secured.await.with_context(|| format!("cannot start TLS with {address}"))?;
        }
        let mut link =
            Link { address: address.clone(), connection: Connection::new(socket, MAX_RESPONSE_BYTES) };
        if let Some(credentials) = &security.credentials {
            credentials
                .log_in(host, &mut link)
                .await
                .with_context(|| format!("cannot log in to {address}"))?;
        }
        Ok(link)
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        let sent = async { anyhow::Ok(timeout(PATIENCE, self.connection.write_all(frame)).await??) }.await;
        sent.with_context(|| format!("cannot send to {}", self.address))
    }

    pub async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let response = async {
            let frame = timeout(PATIENCE, self.connection.read_frame()).await??;
            let frame = frame.context(
                "it closed the connection; is this a Kafka listener, and does security.protocol match it?",
            )?;
            anyhow::Ok(decode_response::<R>(frame, version)?.1)
        };
        response.await.with_context(|| format!("{} did not answer {}", self.address, R::KEY.name()))
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send(&frame(version, request)).await?;
        self.receive::<R>(version).await
    }
}

impl Transport for Link {
    async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.call(version, request).await.map_err(|error| io::Error::other(format!("{error:#}")))
    }
}

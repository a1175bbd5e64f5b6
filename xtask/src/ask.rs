//! Single Kafka requests, for what xtask itself needs to know of a node.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};
use kasen_wire::{Encoder, Request, decode_response, encode_request};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends a request in its newest version, on a connection of its own.
pub fn ask<R: Request>(address: SocketAddr, request: &R) -> Result<R::Response> {
    exchange(address, request).with_context(|| format!("{address} did not answer {}", R::KEY))
}

fn exchange<R: Request>(address: SocketAddr, request: &R) -> Result<R::Response> {
    let (version, mut out) = (*R::VERSIONS.end(), Encoder::default());
    encode_request(&mut out, 0, version, "xtask", request);
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&out.bytes)?;

    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = Vec::new();
    stream.take(u32::from_be_bytes(size).into()).read_to_end(&mut frame)?;
    Ok(decode_response::<R>(frame.into(), version)?.1)
}

//! A blocking connection that sends exactly what it is told to.

use std::io::ErrorKind::{ConnectionReset, UnexpectedEof};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kasen_wire::{Encoder, Request, decode_response, encode_request, encode_response};

/// Far longer than any answer should take, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_mins(1);

const CORRELATION_ID: i32 = 77;

pub struct Connection(TcpStream);

pub fn frame<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let mut out = Encoder::default();
    encode_request(&mut out, CORRELATION_ID, version, "differential", request);
    out.bytes
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Connection> {
        let socket = TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_nodelay(true)?;
        Ok(Connection(socket))
    }

    pub fn send(&mut self, frames: &[u8]) -> Result<()> {
        Ok(self.0.write_all(frames)?)
    }

    /// `None` if the broker hangs up instead of answering.
    pub fn receive<R: Request>(&mut self, version: i16) -> Result<Option<R::Response>> {
        let frame = match self.read_frame() {
            Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset) => return Ok(None),
            frame => frame.with_context(|| format!("no answer to {}", R::KEY))?,
        };
        let (_, response) = decode_response::<R>(frame.clone().into(), version)?;
        // Writing it again shows up a wrong correlation id, spare bytes and unknown tags.
        let mut again = Encoder::default();
        encode_response::<R>(&mut again, CORRELATION_ID, version, &response);
        ensure!(again.bytes[4..] == frame, "the frame holds something besides {response:?}");
        Ok(Some(response))
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(frame)
    }
}

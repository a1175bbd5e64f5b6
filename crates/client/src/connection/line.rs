//! A socket on which one request at a time is asked, as while it is being set up.

use std::io;

use bytes::Bytes;
use kasen_env::Socket;
use kasen_net::{FrameError, FrameReader, FrameWriter};
use kasen_sasl::Transport;
use kasen_tls::TlsError;
use kasen_wire::{Encoder, Request, encode_request};

use super::{Address, decode};
use crate::{Error, Result};

/// Above any real response, and below what the first bytes of a TLS or HTTP reply would declare.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// How a TLS alert begins.
const TLS_ALERT: [u8; 2] = [21, 3];

pub(super) struct Line {
    pub address: Address,
    pub client_id: String,
    pub reader: FrameReader,
    pub writer: FrameWriter,
    /// How often `ask` was called.
    pub asked: i32,
}

impl Line {
    pub fn new(socket: Box<dyn Socket>, address: &Address, client_id: &str) -> Line {
        let (reader, writer) = kasen_net::Connection::new(socket, MAX_RESPONSE_BYTES).split();
        Line { address: address.clone(), client_id: client_id.to_owned(), reader, writer, asked: 0 }
    }

    pub async fn ask<R: Request>(&mut self, request: &R, version: i16) -> Result<Bytes> {
        self.asked = self.asked.wrapping_add(1) & i32::MAX;
        let mut encoder = Encoder::default();
        encode_request(&mut encoder, self.asked, version, &self.client_id, request);
        // If this fails then so does the read, which may find a TLS alert that says why.
        let _ = self.writer.write_all(&encoder.bytes).await;
        response_to(self.asked, self.reader.read_frame().await, &self.address)
    }
}

impl Transport for Line {
    async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let response = self.ask(request, version).await.and_then(|frame| decode::<R>(frame, version));
        response.map_err(|error| match error {
            Error::Connection { reason, .. } => io::Error::other(reason),
            other => io::Error::other(other),
        })
    }
}

/// What a read has brought, if that is the response that was due.
pub(super) fn response_to(
    correlation_id: i32,
    read: std::result::Result<Option<Bytes>, FrameError>,
    address: &Address,
) -> Result<Bytes> {
    Err(match read {
        Ok(Some(frame)) if frame.starts_with(&correlation_id.to_be_bytes()) => return Ok(frame),
        Ok(Some(_)) => address.failure("it answered a request that was not sent"),
        Ok(None) => address.failure("it closed the connection"),
        Err(FrameError::BadSize { declared, .. }) if declared.to_be_bytes().starts_with(&TLS_ALERT) => {
            address.refusal("it expects TLS; set security.protocol to SSL or SASL_SSL")
        }
        Err(FrameError::Io(error)) if TlsError::of(&error).is_some_and(TlsError::is_refusal) => {
            address.refusal(error)
        }
        Err(error) => address.failure(error),
    })
}

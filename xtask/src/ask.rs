//! Single Kafka requests, for what xtask itself needs to know of a node.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use kasen_wire::messages::{ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use kasen_wire::{Encoder, Request, decode_response, encode_request};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::broker::Broker;
use crate::security::User;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends a request in its newest version, on a connection of its own.
pub fn ask<R: Request>(address: SocketAddr, request: &R) -> Result<R::Response> {
    let answer = Conversation::open(address).and_then(|mut conversation| conversation.ask(request));
    answer.with_context(|| format!("{address} did not answer {}", R::KEY))
}

impl Broker {
    /// As [`ask`], and as the super user if the node is secured.
    pub fn ask<R: Request>(&self, request: &R) -> Result<R::Response> {
        if self.is_old {
            return Conversation::open(self.address)?.ask_in_common_version(request);
        }
        let Some(security) = &self.security else { return ask(self.address, request) };
        let answer = Conversation::over_tls(self.address, &security.tls).and_then(|mut conversation| {
            conversation.log_in(User::Node)?;
            conversation.ask(request)
        });
        answer.with_context(|| format!("{} did not answer {}", self.address, R::KEY))
    }
}

fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub fn connect_tls(
    address: SocketAddr,
    tls: &Arc<ClientConfig>,
) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    Ok(StreamOwned::new(ClientConnection::new(tls.clone(), address.ip().into())?, connect(address)?))
}

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

/// A connection for one request after another.
pub struct Conversation {
    stream: Box<dyn Stream>,
    /// Reused, so that a reader of large responses takes little processor time from the node that it measures.
    buffer: BytesMut,
}

impl Conversation {
    pub fn open(address: SocketAddr) -> Result<Conversation> {
        Ok(Conversation { stream: Box::new(connect(address)?), buffer: BytesMut::new() })
    }

    pub fn over_tls(address: SocketAddr, tls: &Arc<ClientConfig>) -> Result<Conversation> {
        Ok(Conversation { stream: Box::new(connect_tls(address, tls)?), buffer: BytesMut::new() })
    }

    pub fn log_in(&mut self, user: User) -> Result<()> {
        self.ask(&SaslHandshakeRequest { mechanism: "PLAIN".into() })?;
        let auth_bytes = format!("\0{}\0{}", user.name(), user.password()).into();
        let code = self.ask(&SaslAuthenticateRequest { auth_bytes })?.error_code;
        ensure!(!code.is_error(), "{} cannot log in: {code}", user.name());
        Ok(())
    }

    pub fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.ask_in(*R::VERSIONS.end(), request)
    }

    /// The first half of [`Conversation::ask`], for a caller that keeps many connections busy.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<()> {
        self.send_in(*R::VERSIONS.end(), request)
    }

    pub fn receive<R: Request>(&mut self) -> Result<R::Response> {
        self.receive_in::<R>(*R::VERSIONS.end())
    }

    fn ask_in_common_version<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let served = self.ask_in(0, &ApiVersionsRequest::default())?.api_keys;
        let api = served.iter().find(|api| api.api_key == R::KEY as i16);
        let newest = api.with_context(|| format!("{} is not served", R::KEY))?.max_version;
        self.ask_in(newest.min(*R::VERSIONS.end()), request)
    }

    fn ask_in<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send_in(version, request)?;
        self.receive_in::<R>(version)
    }

    fn send_in<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        let mut out = Encoder::default();
        encode_request(&mut out, 0, version, "xtask", request);
        Ok(self.stream.write_all(&out.bytes)?)
    }

    fn receive_in<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        self.buffer.resize(u32::from_be_bytes(size) as usize, 0);
        self.stream.read_exact(&mut self.buffer)?;
        Ok(decode_response::<R>(self.buffer.split().freeze(), version)?.1)
    }
}

//! A Kafka connection that sends exactly what a test says.

use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use kasen_wire::{Encoder, Request, decode_response, encode_request};

use super::{Stream, Tls};

pub const CLIENT_ID: &str = "e2e";

pub struct Connection {
    pub client_id: String,
    pub stream: Stream,
    last_correlation_id: i32,
}

/// A request whose response has not been read.
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

impl Connection {
    #[track_caller]
    pub fn open(address: &str) -> Connection {
        Connection::try_open(address).expect("the node accepts a connection")
    }

    /// From another address on loopback.
    pub fn open_from(source: std::net::IpAddr, address: &str) -> Connection {
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::new(source, 0).into()).unwrap();
        socket.connect(&address.parse::<SocketAddr>().unwrap().into()).unwrap();
        Connection::over(Stream::over(socket.into(), address, None).unwrap())
    }

    pub fn try_open(address: &str) -> io::Result<Connection> {
        Stream::open(address, None).map(Connection::over)
    }

    #[track_caller]
    pub fn open_tls(address: &str, tls: &Tls) -> Connection {
        Connection::try_open_tls(address, tls).expect("the handshake succeeds")
    }

    pub fn try_open_tls(address: &str, tls: &Tls) -> io::Result<Connection> {
        Stream::open(address, Some(tls)).map(Connection::over)
    }

    fn over(stream: Stream) -> Connection {
        Connection { client_id: CLIENT_ID.into(), stream, last_correlation_id: 0 }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send(version, request);
        self.receive(pending)
    }

    /// For a node that may be gone.
    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let pending = self.try_send(version, request)?;
        self.try_receive(pending)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        self.try_send(version, request).expect("the node takes the request")
    }

    /// Expects the next response to be this one.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        self.try_receive(pending).expect("the node responds")
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).expect("the node takes the bytes");
    }

    /// Without its size.
    #[track_caller]
    pub fn receive_frame(&mut self) -> Bytes {
        self.read_frame().expect("the node responds")
    }

    /// Whether the connection stays open, and nothing arrives, for that long.
    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.stream.is_silent_for(time)
    }

    /// Expects the node to close the connection without sending another byte.
    #[track_caller]
    pub fn expect_close(&mut self) {
        match self.stream.read(&mut [0]) {
            Ok(count) => assert_eq!(count, 0, "the node responded instead of closing the connection"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stayed open"),
        }
    }

    fn try_send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<Pending<R>> {
        self.last_correlation_id += 1;
        let mut frame = Encoder::default();
        encode_request(&mut frame, self.last_correlation_id, version, &self.client_id, request);
        self.stream.write_all(&frame.bytes)?;
        Ok(Pending { correlation_id: self.last_correlation_id, version, request: PhantomData })
    }

    #[track_caller]
    fn try_receive<R: Request>(&mut self, pending: Pending<R>) -> io::Result<R::Response> {
        let frame = self.read_frame()?;
        let correlation_id = i32::from_be_bytes(*frame.first_chunk().expect("a response has a header"));
        assert_eq!(correlation_id, pending.correlation_id, "the response is to another request");
        Ok(decode_response::<R>(frame, pending.version).expect("the response is well formed").1)
    }

    fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame.into())
    }
}

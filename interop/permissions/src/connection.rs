//! A blocking connection, and answers in a form that is the same for every request.

use std::collections::BTreeSet;
use std::io::ErrorKind::{ConnectionReset, UnexpectedEof};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kasen_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kasen_wire::{Encoder, ErrorCode, Request, decode_response, encode_request};

use crate::grants::PASSWORD;

/// Far longer than anything should take, even on a busy machine.
const PATIENCE: Duration = Duration::from_mins(1);

/// These only say that a topic or a coordinator is not ready yet.
const NOT_YET: &[ErrorCode] = &[
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::CONCURRENT_TRANSACTIONS,
];

pub struct Connection(TcpStream);

/// A response as `Debug` shows it.
#[derive(PartialEq)]
pub struct Answer(pub String);

impl Answer {
    pub fn of(response: &impl std::fmt::Debug) -> Answer {
        Answer(format!("{response:?}"))
    }

    /// Whether this is its only error, in whatever place. `NONE` means that it has none.
    pub fn has_only(&self, code: ErrorCode) -> bool {
        self.errors() == BTreeSet::from_iter(code.is_error().then(|| code.name()))
    }

    pub fn is_premature(&self) -> bool {
        NOT_YET.iter().any(|code| self.errors().contains(code.name()))
    }

    fn errors(&self) -> BTreeSet<&str> {
        let words: Vec<_> = self.0.split([' ', ',']).collect();
        let fields =
            words.windows(2).filter(|pair| ["error_code:", "partition_error_code:"].contains(&pair[0]));
        fields.map(|pair| pair[1]).filter(|name| *name != ErrorCode::NONE.name()).collect()
    }
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Connection> {
        let socket = TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_nodelay(true)?;
        Ok(Connection(socket))
    }

    pub fn log_in(address: SocketAddr, user: &str) -> Result<Connection> {
        let mut connection = Connection::open(address)?;
        connection.succeed(1, &SaslHandshakeRequest { mechanism: "PLAIN".into() })?;
        connection
            .succeed(2, &SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{PASSWORD}").into() })?;
        Ok(connection)
    }

    /// `None` if the node hangs up instead of answering.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<Option<R::Response>> {
        let mut out = Encoder::default();
        encode_request(&mut out, 0, version, "permissions", request);
        self.0.write_all(&out.bytes)?;
        match self.read_frame() {
            Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset) => Ok(None),
            frame => Ok(Some(decode_response::<R>(frame?.into(), version)?.1)),
        }
    }

    /// Asks again while the node is not ready.
    pub fn succeed<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        let call = || self.call(version, request)?.with_context(|| format!("no answer to {}", R::KEY));
        let response = repeat(call, |response| !Answer::of(response).is_premature())?;
        ensure!(Answer::of(&response).has_only(ErrorCode::NONE), "{response:?}");
        Ok(response)
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(frame)
    }
}

/// Returns the first outcome that is final, or the last for which there was time.
pub fn repeat<T>(mut attempt: impl FnMut() -> Result<T>, is_final: impl Fn(&T) -> bool) -> Result<T> {
    let started = Instant::now();
    loop {
        let outcome = attempt()?;
        if is_final(&outcome) || started.elapsed() > PATIENCE {
            return Ok(outcome);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

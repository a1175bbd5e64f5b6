//! Calls from one node to another: a frame goes out, and one comes back.
//!
//! Kasen's own requests wear Kafka's plainest headers, so that they share a listener with Kafka's.
//!
//! ```text
//! request = size:i32 key:i16 version:i16 correlation:i32 client_id:(-1:i16) body
//! answer  = size:i32 correlation:i32 body
//! ```

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kasen_env::{Network, Socket};

use crate::{Connection, FrameError};

const NO_CLIENT_ID: i16 = -1;

type Login = Pin<Box<dyn Future<Output = io::Result<Box<dyn Socket>>> + Send>>;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error(transparent)]
    Broken(#[from] FrameError),
    #[error("the connection was closed before the answer")]
    Closed,
    #[error("no answer came in time")]
    TimedOut,
    #[error("the answer belongs to another request")]
    Mismatched,
}

impl LinkError {
    /// Whether the host said that nothing listens there, which a merely busy process never causes.
    pub fn is_refusal(&self) -> bool {
        matches!(self, LinkError::Connect(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

/// The calling end. It connects on demand, and again after a call that failed or was dropped.
pub struct Link {
    net: Arc<dyn Network>,
    host: String,
    port: u16,
    max_answer_bytes: usize,
    /// Only a connection with no answer outstanding is kept here.
    idle: Option<Connection>,
    /// A login takes several round trips, so it may outlast a call. The next call takes it up.
    login: Option<Login>,
    correlation: i32,
}

impl Link {
    pub fn new(net: Arc<dyn Network>, host: &str, port: u16, max_answer_bytes: usize) -> Link {
        Link { net, host: host.to_owned(), port, max_answer_bytes, idle: None, login: None, correlation: 0 }
    }

    /// Sends one of Kasen's own requests, and returns the body of its answer.
    pub async fn call(
        &mut self,
        key: i16,
        version: i16,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Bytes, LinkError> {
        self.correlation = self.correlation.wrapping_add(1);
        let request = frame(&[
            &key.to_be_bytes(),
            &version.to_be_bytes(),
            &self.correlation.to_be_bytes(),
            &NO_CLIENT_ID.to_be_bytes(),
            body,
        ]);
        let mut answer = self.exchange(&request, timeout).await?;
        if answer.try_get_i32() != Ok(self.correlation) {
            self.idle = None;
            return Err(LinkError::Mismatched);
        }
        Ok(answer)
    }

    /// Sends a whole frame, and returns the next one without its size. `timeout` covers connecting too.
    pub async fn exchange(&mut self, frame: &[u8], timeout: Duration) -> Result<Bytes, LinkError> {
        let exchange = async {
            let mut connection = match self.idle.take().filter(|idle| !idle.is_stale()) {
                Some(connection) => connection,
                None => self.open().await.map_err(LinkError::Connect)?,
            };
            connection.write_all(frame).await.map_err(FrameError::Io)?;
            let answer = connection.read_frame().await?.ok_or(LinkError::Closed)?;
            self.idle = Some(connection);
            Ok(answer)
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(LinkError::TimedOut))
    }

    async fn open(&mut self) -> io::Result<Connection> {
        let login = match &mut self.login {
            Some(login) => login,
            none => {
                let socket = self.net.connect(&self.host, self.port).await?;
                let (net, host) = (self.net.clone(), self.host.clone());
                none.insert(Box::pin(async move { net.introduce(&host, socket).await }))
            }
        };
        let socket = login.await;
        self.login = None;
        Ok(Connection::new(socket?, self.max_answer_bytes))
    }

    /// Resolves once there is no open connection. Cancel-safe.
    pub async fn closed(&mut self) {
        if let Some(connection) = &mut self.idle {
            connection.closed().await;
            self.idle = None;
        }
    }
}

/// What [`Link::call`] sent, as the serving end sees it.
pub struct Call {
    pub key: i16,
    pub version: i16,
    pub body: Bytes,
    correlation: i32,
}

impl Call {
    pub fn parse(frame: &Bytes) -> Option<Call> {
        let mut body = frame.clone();
        let (key, version) = (body.try_get_i16().ok()?, body.try_get_i16().ok()?);
        let correlation = body.try_get_i32().ok()?;
        (body.try_get_i16() == Ok(NO_CLIENT_ID)).then_some(Call { key, version, body, correlation })
    }

    /// The whole frame to send back.
    pub fn answer(&self, body: &[u8]) -> Vec<u8> {
        frame(&[&self.correlation.to_be_bytes(), body])
    }
}

fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let size: usize = parts.iter().map(|part| part.len()).sum();
    let mut frame = Vec::with_capacity(4 + size);
    // Every reader refuses the largest size, so an oversized frame fails there like any other.
    frame.extend(i32::try_from(size).unwrap_or(i32::MAX).to_be_bytes());
    parts.iter().for_each(|part| frame.extend_from_slice(part));
    frame
}

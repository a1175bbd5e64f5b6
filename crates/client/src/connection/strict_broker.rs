//! A broker in memory that keeps Kafka's rules on sessions and throttling, and hangs up on a breach.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use kasen_env::{Listener, Network, Socket};
use kasen_wire::messages::*;
use kasen_wire::{Decoder, Encoder, RequestHeader, decode_request, encode_response};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::time::{Instant, sleep, timeout};

const WORK: Duration = Duration::from_millis(5);

/// Zero turns each off.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub session_ms: u64,
    pub throttle_ms: u64,
}

#[derive(Clone, Default)]
pub struct Seen {
    pub logins: usize,
    /// The generation in each heartbeat.
    pub served: Vec<i32>,
    pub sent_while_muted: usize,
    /// The sizes that the last socket was given.
    pub buffer_sizes: [Option<usize>; 2],
}

#[derive(Clone)]
pub struct StrictBroker {
    rules: Rules,
    seen: Arc<Mutex<Seen>>,
}

impl StrictBroker {
    pub fn new(rules: Rules) -> StrictBroker {
        StrictBroker { rules, seen: Arc::default() }
    }

    pub fn seen(&self) -> Seen {
        self.seen.lock().clone()
    }

    async fn serve(self, mut connection: kasen_net::Connection) -> Option<()> {
        let Rules { session_ms, throttle_ms } = self.rules;
        let (mut logged_in_at, mut renewed_at) = (None::<Instant>, None::<Instant>);
        loop {
            let input = &mut Decoder::new(connection.read_frame().await.ok()??);
            let RequestHeader { api_key, api_version: version, correlation_id: id, .. } =
                RequestHeader::decode(input).unwrap();
            let (out, mut mute) = (&mut Encoder::default(), Duration::ZERO);
            match ApiKey::from_i16(api_key)? {
                ApiKey::ApiVersions => {
                    let login = api_versions_response::ApiVersion {
                        api_key: ApiKey::SaslAuthenticate.code(),
                        min_version: 0,
                        max_version: 2,
                    };
                    let response = ApiVersionsResponse { api_keys: vec![login], ..Default::default() };
                    encode_response::<ApiVersionsRequest>(out, id, version, &response);
                }
                ApiKey::SaslHandshake => {
                    if logged_in_at.take().is_some() {
                        let last = renewed_at.replace(Instant::now());
                        last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)).then_some(())?;
                    }
                    encode_response::<SaslHandshakeRequest>(out, id, version, &Default::default());
                }
                ApiKey::SaslAuthenticate => {
                    logged_in_at = Some(Instant::now());
                    self.seen.lock().logins += 1;
                    let response = SaslAuthenticateResponse {
                        session_lifetime_ms: session_ms as i64,
                        ..Default::default()
                    };
                    encode_response::<SaslAuthenticateRequest>(out, id, version, &response);
                }
                _ => {
                    logged_in_at
                        .filter(|at| session_ms == 0 || at.elapsed() < Duration::from_millis(session_ms))?;
                    let request: HeartbeatRequest = decode_request(input, version).unwrap();
                    self.seen.lock().served.push(request.generation_id);
                    mute = Duration::from_millis(throttle_ms);
                    let response =
                        HeartbeatResponse { throttle_time_ms: throttle_ms as i32, ..Default::default() };
                    encode_response::<HeartbeatRequest>(out, id, version, &response);
                }
            }
            sleep(WORK).await;
            connection.write_all(&out.bytes).await.ok()?;
            if let Some(most) = mute.checked_sub(WORK) {
                let (has_stirred, ()) = tokio::join!(timeout(most, connection.stirred()), sleep(mute));
                self.seen.lock().sent_while_muted += usize::from(has_stirred.is_ok());
            }
        }
    }
}

impl Network for StrictBroker {
    fn listen<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        unreachable!("a client does not listen")
    }

    fn connect<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        let (near, far) = tokio::io::duplex(1 << 16);
        let socket = |stream| Box::new(Pipe { stream, seen: self.seen.clone() }) as Box<dyn Socket>;
        tokio::spawn(self.clone().serve(kasen_net::Connection::new(socket(far), 1 << 16)));
        Box::pin(std::future::ready(Ok(socket(near))))
    }

    fn host_name(&self) -> String {
        "client".into()
    }
}

struct Pipe {
    stream: DuplexStream,
    seen: Arc<Mutex<Seen>>,
}

impl Socket for Pipe {
    fn set_buffer_sizes(&self, send: Option<usize>, receive: Option<usize>) -> io::Result<()> {
        self.seen.lock().buffer_sizes = [send, receive];
        Ok(())
    }
}

impl AsyncRead for Pipe {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, out)
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

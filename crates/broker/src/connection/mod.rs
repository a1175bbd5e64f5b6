//! One client connection, served by one task.
//!
//! Requests take effect on each partition in arrival order, and are answered in that order.
//! A produce that waits for the disk or for
//! followers does not hold up later produces; any other request waits for the produces before it.

mod produces;
mod requests;

use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use kasen_env::Socket;
use kasen_metadata::MAX_QUORUM_MESSAGE_BYTES;
use kasen_net::{Call, Connection, FrameError};
use kasen_settings::NetworkSettings;
use kasen_wire::access::Principal;
use kasen_wire::{ApiKey, DecodeError, ErrorCode};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use self::produces::Staged;
use crate::api::Caller;
use crate::api::fetch::Fetcher;
use crate::api::produce::Appends;
use crate::outbox::{Outbox, ReplyTo};
use crate::quotas::{Throttle, Usage, timed};
use crate::retries::Retries;
use crate::security::login::{self, NotLoggedIn, Session};

/// Produces that wait to be committed. Beyond this the socket is not read, which slows the producer.
const MAX_WAITING_PRODUCES: usize = 256;
/// Responses are sent when no further request has arrived, or when this much has gathered.
const SEND_AT_BYTES: usize = 64 * 1024;
/// After this much a connection lets the others on its thread run.
const BYTES_PER_TURN: usize = 1024 * 1024;
/// After this long without a request a connection gives back its buffers.
const QUIET_AFTER: Duration = Duration::from_secs(5);
/// Keeps deadlines within what a clock can count.
const LONGEST_IDLE: Duration = Duration::from_secs(365 * 24 * 3600);

/// Why the broker ends a connection.
#[derive(Debug, thiserror::Error)]
enum Hangup {
    #[error(transparent)]
    Frame(FrameError),
    #[error("the request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("this listener does not serve version {version} of API {key}")]
    NotServed { key: i16, version: i16 },
    #[error("a produce with acks=0 failed with {0}")]
    UnansweredFailure(ErrorCode),
    #[error("too many batches were refused, and their producers must send them again in order")]
    TooManyRetries,
    #[error("its login has ended; the client must re-authenticate before connections.max.reauth.ms is over")]
    SessionEnded,
    #[error(transparent)]
    NotLoggedIn(#[from] NotLoggedIn),
    #[error("{0} may not act as a node; add the principals of all nodes to super.users")]
    NotANode(Principal),
    #[error("{0}; if that recurs, raise queued.max.request.bytes")]
    Recalled(io::Error),
    #[error("nothing moved for connections.max.idle.ms")]
    Idle,
    #[error(transparent)]
    Broken(io::Error),
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Hangup {
        match error.kind() {
            io::ErrorKind::OutOfMemory => Hangup::Recalled(error),
            _ => Hangup::Broken(error),
        }
    }
}

impl From<FrameError> for Hangup {
    fn from(error: FrameError) -> Hangup {
        match error {
            FrameError::Io(error) => error.into(),
            other => Hangup::Frame(other),
        }
    }
}

struct Client {
    connection: Connection,
    caller: Caller,
    session: Option<Session>,
    outbox: Outbox,
    staged: Staged,
    waiting: FuturesOrdered<BoxFuture<'static, (ReplyTo, Appends)>>,
    retries: Retries,
    throttle: Throttle,
    fetcher: Fetcher,
    bytes_this_turn: usize,
    max_idle: Duration,
    last_active: Instant,
    /// Moved only when it rings, because moving a timer for each request is costly.
    alarm: Pin<Box<Sleep>>,
    is_quiet: bool,
    /// Once it resolves, the requests that have arrived are answered and no other is read.
    closing: Pin<Box<WaitForCancellationFutureOwned>>,
}

fn closing(caller: &Caller) -> CancellationToken {
    if caller.on_controller_listener { &caller.broker.left_quorum } else { &caller.broker.draining }
        .child_token()
}

pub async fn serve(socket: Box<dyn Socket>, mut caller: Caller, network: &NetworkSettings) {
    let entered =
        closing(&caller).run_until_cancelled_owned(Box::pin(login::enter(socket, &mut caller))).await;
    if let Some((connection, session)) = entered.flatten() {
        serve_entered(connection, session, caller, network).await;
    }
}

pub async fn serve_entered(
    mut connection: Connection,
    session: Option<Session>,
    caller: Caller,
    network: &NetworkSettings,
) {
    let (max_idle, closing) = (network.max_idle.min(LONGEST_IDLE), closing(&caller));
    let max_request_bytes =
        if caller.on_controller_listener { MAX_QUORUM_MESSAGE_BYTES } else { network.max_request_bytes };
    connection.set_max_frame_bytes(max_request_bytes);
    if let Some(lender) = caller.lender() {
        connection.borrow_from(lender);
    }
    let mut client = Client {
        connection,
        closing: Box::pin(closing.cancelled_owned()),
        caller,
        session,
        outbox: Outbox::default(),
        staged: Staged::default(),
        waiting: FuturesOrdered::new(),
        retries: Retries::default(),
        throttle: Throttle::default(),
        fetcher: Fetcher::default(),
        bytes_this_turn: 0,
        max_idle,
        last_active: Instant::now(),
        alarm: Box::pin(sleep(max_idle.min(QUIET_AFTER))),
        is_quiet: false,
    };
    let peer = client.caller.peer;
    match client.run().await {
        Ok(()) => {}
        Err(cause @ (Hangup::Idle | Hangup::Broken(_) | Hangup::Frame(FrameError::Truncated))) => {
            return tracing::debug!(%peer, %cause, "closed a connection");
        }
        Err(cause @ Hangup::Recalled(_)) => {
            return tracing::warn!(%peer, client_id = ?client.caller.client_id, %cause, "closed a connection");
        }
        Err(cause) => {
            tracing::warn!(%peer, client_id = ?client.caller.client_id, %cause, "closed a connection")
        }
    }
    // The requests before the last were sound, and their sender may still be listening.
    if let Err(cause) = client.settle().await {
        tracing::debug!(%peer, %cause, "could not send the last responses");
    }
}

fn is_handshake(frame: &[u8]) -> bool {
    frame.starts_with(&ApiKey::SaslHandshake.code().to_be_bytes())
}

impl Client {
    async fn run(&mut self) -> Result<(), Hangup> {
        // Which quotas apply is known only once a request has come.
        let mut is_timed = true;
        loop {
            let (served, spent) = timed(is_timed, pin!(self.serve_next())).await;
            let Some(usage) = served? else { return Ok(()) };
            if self.staged.is_empty() {
                self.connection.finish_frame();
            }
            is_timed = self.throttle.is_active();
            if is_timed {
                self.throttle.charge(&self.caller, usage, spent);
                self.outbox.raise_throttle_time(self.throttle.throttle_time_ms());
            }
        }
    }

    /// Leaves the response unsent, as its throttle time is not known yet. None once there are no more.
    async fn serve_next(&mut self) -> Result<Option<Usage>, Hangup> {
        if self.bytes_this_turn >= BYTES_PER_TURN {
            self.bytes_this_turn = 0;
            Box::pin(self.append_staged()).await?;
            self.send().await?;
            tokio::task::yield_now().await;
        }
        if self.throttle.is_muted() {
            Box::pin(self.sit_out_mute()).await?;
        }
        let Some(frame) = self.next_request().await? else { return Ok(None) };
        if self.session.as_ref().is_some_and(Session::has_ended) && !is_handshake(&frame) {
            return Err(Hangup::SessionEnded);
        }
        if let Some(call) = Call::parse(&frame).filter(|call| self.is_from_node(call)) {
            self.answer_node(call).await?;
            return Ok(Some(Usage::OfNode));
        }
        self.caller.broker.traffic.count_request(frame.len());
        self.bytes_this_turn += frame.len();
        self.dispatch(frame).await.map(Some)
    }

    /// Answers the requests so far, and takes no other. If either end is closing, the few that have arrived
    /// are served and charged without the wait.
    async fn sit_out_mute(&mut self) -> Result<(), Hangup> {
        let start = Instant::now();
        self.append_staged().await?;
        loop {
            self.send().await?;
            tokio::select! {
                biased;
                Some(produce) = self.waiting.next() => self.answer_produce(produce)?,
                () = &mut self.closing => break,
                () = self.throttle.unmuted(&self.caller) => break,
                gone = self.connection.pause() => break gone?,
            }
        }
        self.note_activity();
        if let Some(session) = &mut self.session {
            session.extend(start.elapsed());
        }
        Ok(())
    }

    /// Sends the responses that become ready while it waits.
    async fn next_request(&mut self) -> Result<Option<Bytes>, Hangup> {
        loop {
            let has_room = self.staged.len() + self.waiting.len() < MAX_WAITING_PRODUCES;
            if has_room
                && self.outbox.len() < SEND_AT_BYTES
                && let Some(frame) = self.connection.buffered_frame()?
            {
                return Ok(Some(frame));
            }
            if !self.staged.is_empty() {
                self.append_staged().await?;
                self.connection.finish_frame();
                continue;
            }
            self.send().await?;
            tokio::select! {
                biased;
                Some(first) = self.waiting.next(), if !self.waiting.is_empty() => {
                    self.answer_produce(first)?;
                    while let Some(Some(next)) = self.waiting.next().now_or_never() {
                        self.answer_produce(next)?;
                    }
                }
                () = &mut self.closing => return Ok(None),
                frame = self.connection.read_frame(), if has_room => {
                    self.note_activity();
                    return Ok(frame?);
                }
                () = &mut self.alarm, if self.waiting.is_empty() => self.check_idleness()?,
            }
        }
    }

    /// Answers every request so far, so that none waits behind a slow one.
    async fn settle(&mut self) -> Result<(), Hangup> {
        let staged = if self.staged.is_empty() { Ok(()) } else { Box::pin(self.append_staged()).await };
        while let Some(produce) = self.waiting.next().await {
            self.answer_produce(produce)?;
        }
        self.send().await.and(staged)
    }

    async fn send(&mut self) -> Result<(), Hangup> {
        let (bytes, file_bytes) = (self.outbox.len(), self.outbox.file_bytes());
        if bytes > 0 {
            {
                let mut sending = pin!(self.outbox.send(&mut self.connection));
                // Nearly every send ends at once, and needs no timer.
                match sending.as_mut().now_or_never() {
                    Some(sent) => sent?,
                    None => timeout(self.max_idle, sending).await.map_err(|_| Hangup::Idle)??,
                }
            }
            self.caller.broker.traffic.count_response_bytes(bytes, file_bytes);
            self.note_activity();
        }
        Ok(())
    }

    fn note_activity(&mut self) {
        self.last_active = Instant::now();
        if std::mem::take(&mut self.is_quiet) {
            self.alarm.as_mut().reset(self.last_active + QUIET_AFTER);
        }
    }

    /// Only a whole request counts as activity, so a half-sent one times out however it trickles.
    fn check_idleness(&mut self) -> Result<(), Hangup> {
        let idle = self.last_active.elapsed();
        if idle >= self.max_idle {
            return Err(Hangup::Idle);
        }
        self.is_quiet = idle >= QUIET_AFTER;
        if self.is_quiet {
            self.connection.shrink();
            (self.outbox, self.staged) = Default::default();
        }
        let next = if self.is_quiet { self.max_idle } else { self.max_idle.min(QUIET_AFTER) };
        self.alarm.as_mut().reset(self.last_active + next);
        Ok(())
    }
}

//! One client connection, served by one task.
//!
//! Requests take effect in arrival order and are answered in it. A produce that waits for the disk or for
//! followers does not hold up later produces; any other request waits for the produces before it.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use kasen_env::Socket;
use kasen_metadata::MAX_QUORUM_MESSAGE_BYTES;
use kasen_net::{Call, Connection, FrameError};
use kasen_settings::NetworkSettings;
use kasen_wire::access::{Operation, Principal};
use kasen_wire::messages::extended::FetchRequest;
use kasen_wire::messages::{ApiVersionsRequest, ProduceRequest};
use kasen_wire::{ApiKey, DecodeError, Decoder, ErrorCode, RequestHeader, decode_request};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::api::produce::Appends;
use crate::api::{self, Caller};
use crate::outbox::{Outbox, ReplyTo};
use crate::replication::FollowerSession;
use crate::retries::Retries;
use crate::security::login::{self, NotLoggedIn, Session};
use crate::{control, peers};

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
    Frame(#[from] FrameError),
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
    #[error("nothing moved for connections.max.idle.ms")]
    Idle,
    #[error(transparent)]
    Write(#[from] io::Error),
}

struct Client {
    connection: Connection,
    caller: Caller,
    session: Option<Session>,
    outbox: Outbox,
    waiting: FuturesOrdered<BoxFuture<'static, (ReplyTo, Appends)>>,
    retries: Retries,
    follower_session: Option<Box<FollowerSession>>,
    max_idle: Duration,
    last_active: Instant,
    /// Moved only when it rings, because moving a timer for each request is costly.
    alarm: Pin<Box<Sleep>>,
    is_quiet: bool,
    /// Once it resolves, the requests that have arrived are answered and no other is read.
    closing: Pin<Box<WaitForCancellationFutureOwned>>,
}

pub async fn serve(socket: Box<dyn Socket>, mut caller: Caller, network: &NetworkSettings) {
    let max_idle = network.max_idle.min(LONGEST_IDLE);
    let (max_request_bytes, closing) = if caller.on_controller_listener {
        (MAX_QUORUM_MESSAGE_BYTES, &caller.broker.left_quorum)
    } else {
        (network.max_request_bytes, &caller.broker.draining)
    };
    let closing = closing.child_token();
    let entered = closing.run_until_cancelled(Box::pin(login::enter(socket, &mut caller))).await;
    let Some((mut connection, session)) = entered.flatten() else { return };
    connection.set_max_frame_bytes(max_request_bytes);
    let mut client = Client {
        connection,
        closing: Box::pin(closing.cancelled_owned()),
        caller,
        session,
        outbox: Outbox::default(),
        waiting: FuturesOrdered::new(),
        retries: Retries::default(),
        follower_session: None,
        max_idle,
        last_active: Instant::now(),
        alarm: Box::pin(sleep(max_idle.min(QUIET_AFTER))),
        is_quiet: false,
    };
    let peer = client.caller.peer;
    match client.run().await {
        Ok(()) => {}
        Err(
            cause @ (Hangup::Idle
            | Hangup::Write(_)
            | Hangup::Frame(FrameError::Io(_) | FrameError::Truncated)),
        ) => {
            return tracing::debug!(%peer, %cause, "closed a connection");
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
        let mut bytes_this_turn = 0;
        while let Some(frame) = self.next_request().await? {
            if self.session.as_ref().is_some_and(Session::has_ended) && !is_handshake(&frame) {
                return Err(Hangup::SessionEnded);
            }
            if let Some(call) = Call::parse(&frame).filter(|call| self.is_from_node(call)) {
                self.answer_node(call).await?;
                continue;
            }
            self.caller.broker.traffic.count_request(frame.len());
            bytes_this_turn += frame.len();
            self.dispatch(frame).await?;
            if bytes_this_turn >= BYTES_PER_TURN {
                bytes_this_turn = 0;
                self.send().await?;
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Sends the responses that become ready while it waits.
    async fn next_request(&mut self) -> Result<Option<Bytes>, Hangup> {
        loop {
            let has_room = self.waiting.len() < MAX_WAITING_PRODUCES;
            if has_room
                && self.outbox.len() < SEND_AT_BYTES
                && let Some(frame) = self.connection.buffered_frame()?
            {
                return Ok(Some(frame));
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

    async fn dispatch(&mut self, frame: Bytes) -> Result<(), Hangup> {
        let mut body = Decoder::new(frame);
        let header = RequestHeader::decode(&mut body)?;
        let (key, version) = (header.api_key, header.api_version);
        let reply_to = ReplyTo { correlation_id: header.correlation_id, version };
        self.caller.client_id = header.client_id.unwrap_or_default();
        self.caller.version = version;

        let api = api::served_to(&self.caller).find(|api| api.serves(key, version));
        match api.map(|api| api.key) {
            Some(ApiKey::Produce) => self.produce(reply_to, decode_request(&mut body, version)?).await?,
            Some(ApiKey::Fetch) => {
                let request = decode_request::<FetchRequest>(&mut body, version)?;
                drop(body);
                self.settle().await?;
                let Client { caller, connection, follower_session, outbox, .. } = self;
                let response =
                    Box::pin(api::fetch::handle(caller, request, connection, follower_session, outbox)).await;
                self.outbox.put::<FetchRequest>(reply_to, &response);
            }
            Some(ApiKey::SaslHandshake) if let Some(session) = self.session.take() => {
                let handshake = decode_request(&mut body, version)?;
                self.settle().await?;
                let Client { connection, caller, .. } = self;
                self.session =
                    Box::pin(login::renew(connection, caller, &session, reply_to, handshake)).await?;
            }
            Some(key) => {
                self.settle().await?;
                api::answer(&self.caller, key, reply_to, body, &mut self.outbox).await?;
            }
            None if key == ApiKey::ApiVersions.code() => {
                self.settle().await?;
                let response = api::api_versions::unsupported_version();
                self.outbox.put::<ApiVersionsRequest>(ReplyTo { version: 0, ..reply_to }, &response);
            }
            None => return Err(Hangup::NotServed { key, version }),
        }
        Ok(())
    }

    fn is_from_node(&self, call: &Call) -> bool {
        match self.caller.on_controller_listener {
            true => control::is_private(call),
            false => peers::is_request(&self.caller, call),
        }
    }

    async fn answer_node(&mut self, call: Call) -> Result<(), Hangup> {
        self.settle().await?;
        if !self.caller.may_on_cluster(Operation::ClusterAction) {
            sleep(self.caller.broker.settings.security.failed_login_delay).await;
            return Err(Hangup::NotANode(self.caller.principal().clone()));
        }
        let answer = call.answer(&match self.caller.on_controller_listener {
            true => Box::pin(control::answer(&self.caller, &call)).await,
            false => Box::pin(peers::answer(&self.caller.broker, &call)).await,
        });
        timeout(self.max_idle, self.connection.write_all(&answer)).await.map_err(|_| Hangup::Idle)??;
        self.note_activity();
        Ok(())
    }

    async fn produce(&mut self, reply_to: ReplyTo, request: ProduceRequest) -> Result<(), Hangup> {
        let view = self.caller.broker.view();
        let (mut verdicts, question) = api::produce::verify(&view, reply_to.version, &request);
        if let Some(question) = question {
            let broker = self.caller.broker.clone();
            verdicts = Box::pin(self.answer_produces_until(question.ask(&broker, verdicts))).await?;
        }
        let appends = api::produce::handle(&self.caller, &view, request, verdicts, &mut self.retries).await;
        if appends.is_committed() && self.waiting.is_empty() {
            self.answer_produce((reply_to, appends))?;
        } else {
            self.waiting.push_back(Box::pin(async move { (reply_to, appends.committed().await) }));
        }
        if self.retries.is_full() { Err(Hangup::TooManyRetries) } else { Ok(()) }
    }

    /// Reads no further request meanwhile, so that none overtakes the one that waits.
    async fn answer_produces_until<T>(&mut self, awaited: impl Future<Output = T>) -> Result<T, Hangup> {
        let mut awaited = std::pin::pin!(awaited);
        loop {
            self.send().await?;
            tokio::select! {
                biased;
                outcome = &mut awaited => return Ok(outcome),
                Some(produce) = self.waiting.next() => self.answer_produce(produce)?,
            }
        }
    }

    fn answer_produce(&mut self, (reply_to, mut appends): (ReplyTo, Appends)) -> Result<(), Hangup> {
        if appends.wants_response {
            appends.hint_at_leaders(&self.caller);
            self.outbox.put::<ProduceRequest>(reply_to, &appends.response);
        } else if let Some(code) = appends.first_error() {
            // Closing is the only way to make such a producer look for the leader again.
            return Err(Hangup::UnansweredFailure(code));
        }
        Ok(())
    }

    /// Answers every request so far, so that none waits behind a slow one.
    async fn settle(&mut self) -> Result<(), Hangup> {
        while let Some(produce) = self.waiting.next().await {
            self.answer_produce(produce)?;
        }
        self.send().await
    }

    async fn send(&mut self) -> Result<(), Hangup> {
        let (bytes, file_bytes) = (self.outbox.len(), self.outbox.file_bytes());
        if bytes > 0 {
            timeout(self.max_idle, self.outbox.send(&mut self.connection))
                .await
                .map_err(|_| Hangup::Idle)??;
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
            self.outbox = Outbox::default();
        }
        let next = if self.is_quiet { self.max_idle } else { self.max_idle.min(QUIET_AFTER) };
        self.alarm.as_mut().reset(self.last_active + next);
        Ok(())
    }
}

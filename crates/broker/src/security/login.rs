//! A connection's way in: TLS, then SASL, and SASL again before its session ends (KIP-368).

use std::time::Duration;

use bytes::Bytes;
use kasen_env::Socket;
use kasen_net::{Connection, FrameError};
use kasen_sasl::{Exchange, Login, Refusal, Server, Step};
use kasen_tls::TlsError;
use kasen_wire::messages::{
    ApiVersionsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kasen_wire::{
    ApiKey, DecodeError, Decoder, Encoder, ErrorCode, Request, RequestHeader, decode_request, encode_response,
};
use tokio::time::{Instant, sleep_until, timeout};

use super::audit;
use crate::api::{Caller, api_versions, sasl_authenticate, sasl_handshake};
use crate::outbox::ReplyTo;

/// What the audit log calls a login by certificate.
pub const BY_CERTIFICATE: &str = "TLS";
/// A client may have to ask again in an older version.
const MAX_VERSION_ATTEMPTS: usize = 3;
/// Keeps deadlines within what a clock can count.
const LONGEST_SESSION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// Longer than a client waits for a delivery. Without a limit, a login could be kept by staying muted.
const LONGEST_EXTENSION: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum NotLoggedIn {
    #[error("the connection was closed")]
    Left,
    #[error("the login was refused")]
    Refused,
    #[error("the login took longer than sasl.login.timeout.ms")]
    TooSlow,
    #[error(
        "version {version} of API {key} came before the login; set the client's security.protocol and \
         sasl.mechanism"
    )]
    OutOfTurn { key: i16, version: i16 },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("a request of the login is malformed: {0}")]
    Malformed(#[from] DecodeError),
}

/// How a connection logged in by SASL, if that is to end.
pub struct Session {
    mechanism: String,
    ends: Instant,
    extension: Duration,
}

impl Session {
    pub fn has_ended(&self) -> bool {
        self.ends + self.extension <= Instant::now()
    }

    /// For time in which the node did not read, as requests and a new login may have been sent in time.
    pub fn extend(&mut self, time: Duration) {
        self.extension = (self.extension + time).min(LONGEST_EXTENSION);
    }
}

/// Does what the listener asks before a first request, and gives `caller` its principal.
pub async fn enter(socket: Box<dyn Socket>, caller: &mut Caller) -> Option<(Connection, Option<Session>)> {
    let limit = caller.broker.settings.security.login_timeout;
    let entered = timeout(limit, open(socket, caller)).await.unwrap_or(Err(NotLoggedIn::TooSlow));
    let (peer, listener) = (caller.peer, &*caller.listener);
    let report = |cause: &NotLoggedIn| match cause {
        // Port checks look like the first three, and the audit log has the last.
        NotLoggedIn::Left
        | NotLoggedIn::TooSlow
        | NotLoggedIn::Frame(FrameError::Io(_))
        | NotLoggedIn::Refused => tracing::debug!(%peer, listener, %cause, "closed a connection"),
        _ => tracing::warn!(%peer, listener, %cause, "closed a connection"),
    };
    entered.inspect_err(report).ok()
}

async fn open(
    mut socket: Box<dyn Socket>,
    caller: &mut Caller,
) -> Result<(Connection, Option<Session>), NotLoggedIn> {
    let broker = caller.broker.clone();
    let server = broker.security.server(&caller.listener);
    if let Some(acceptor) = broker.security.certificates.acceptor(&caller.listener) {
        let principal;
        (socket, principal) = acceptor.accept(socket).await.map_err(|error| tls_failure(caller, error))?;
        // As in Kafka, a certificate names the caller only where SASL does not.
        if let Some(principal) = principal.filter(|_| server.is_none()) {
            caller.log_in_as(principal);
            audit::logged_in(caller, BY_CERTIFICATE);
        }
    }
    let mut connection = Connection::new(socket, broker.settings.security.max_login_frame_bytes);
    let Some(server) = server else { return Ok((connection, None)) };
    let mut talk = Talk { connection: &mut connection, caller, server, earlier: None };
    let (to, handshake) = talk.await_handshake().await?;
    let session = talk.log_in(to, handshake).await?;
    Ok((connection, session))
}

fn tls_failure(caller: &Caller, error: TlsError) -> NotLoggedIn {
    if error.is_refusal() {
        audit::login_failed(caller, BY_CERTIFICATE, None, &error.to_string());
        return NotLoggedIn::Refused;
    }
    if error.is_hangup() { NotLoggedIn::Left } else { error.into() }
}

/// Takes over a connection whose caller has sent a handshake again, until it has a new session.
pub async fn renew(
    connection: &mut Connection,
    caller: &mut Caller,
    session: &Session,
    to: ReplyTo,
    handshake: SaslHandshakeRequest,
) -> Result<Option<Session>, NotLoggedIn> {
    let broker = caller.broker.clone();
    let server = broker.security.server(&caller.listener).expect("a session came from a SASL listener");
    let mut talk = Talk { connection, caller, server, earlier: Some(session) };
    let renewed = timeout(broker.settings.security.login_timeout, talk.log_in(to, handshake));
    renewed.await.unwrap_or(Err(NotLoggedIn::TooSlow))
}

struct Talk<'a> {
    connection: &'a mut Connection,
    caller: &'a mut Caller,
    server: &'a Server,
    earlier: Option<&'a Session>,
}

impl Talk<'_> {
    async fn await_handshake(&mut self) -> Result<(ReplyTo, SaslHandshakeRequest), NotLoggedIn> {
        let mut attempts_left = MAX_VERSION_ATTEMPTS;
        loop {
            let (key, to, mut body) = self.next_request().await?;
            if sasl_handshake::API.serves(key, to.version) {
                return Ok((to, decode_request(&mut body, to.version)?));
            } else if key != ApiKey::ApiVersions.code() || attempts_left == 0 {
                return Err(NotLoggedIn::OutOfTurn { key, version: to.version });
            }
            let (to, response) = if api_versions::API.serves(key, to.version) {
                (to, api_versions::handle(self.caller, decode_request(&mut body, to.version)?).await)
            } else {
                (ReplyTo { version: 0, ..to }, api_versions::unsupported_version())
            };
            attempts_left = if response.error_code.is_error() { attempts_left - 1 } else { 0 };
            self.respond::<ApiVersionsRequest>(to, &response).await?;
        }
    }

    async fn log_in(
        &mut self,
        to: ReplyTo,
        SaslHandshakeRequest { mechanism }: SaslHandshakeRequest,
    ) -> Result<Option<Session>, NotLoggedIn> {
        let mut exchange = self.agree(to, &mechanism).await?;
        let (is_bare, mut is_noted) = (to.version == 0, false);
        loop {
            let (to, token) = self.next_token(is_bare).await?;
            let arrival = Instant::now();
            match exchange.step(&token).await.and_then(|step| self.check(step, &mechanism)) {
                Ok(Step::Challenge(challenge)) => {
                    // OAUTHBEARER gives its verdict in a challenge, and a client may leave on seeing it.
                    if let Some(Refusal { reason, user, .. }) = exchange.pending_refusal() {
                        self.note_failure(arrival, &mechanism, user.as_deref(), reason).await;
                        is_noted = true;
                    }
                    self.send_token(to, Some(challenge), None).await?;
                }
                Ok(Step::Done { reply, login }) => {
                    let lifetime = self.lifetime(&login, &mechanism);
                    self.caller.log_in_as(login.principal);
                    audit::logged_in(self.caller, &mechanism);
                    self.send_token(to, reply, lifetime).await?;
                    // Counted from here, so that it never ends before the client expects it to.
                    return Ok(lifetime.map(|all| Session {
                        mechanism,
                        ends: Instant::now() + all,
                        extension: Duration::ZERO,
                    }));
                }
                Err(Refusal { message, reason, user }) => {
                    if !is_noted {
                        self.note_failure(arrival, &mechanism, user.as_deref(), &reason).await;
                    }
                    let response = SaslAuthenticateResponse {
                        error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
                        error_message: Some(message),
                        ..Default::default()
                    };
                    if let Some(to) = to {
                        self.respond::<SaslAuthenticateRequest>(to, &response).await?;
                    }
                    return Err(NotLoggedIn::Refused);
                }
            }
        }
    }

    async fn agree(&mut self, to: ReplyTo, mechanism: &str) -> Result<Exchange, NotLoggedIn> {
        let exchange = self.server.begin(mechanism);
        let mut response = SaslHandshakeResponse {
            error_code: ErrorCode::NONE,
            mechanisms: self.server.mechanisms().into_iter().map(String::from).collect(),
        };
        if exchange.is_none() {
            let reason = "the mechanism is not in this listener's sasl.enabled.mechanisms";
            self.note_failure(Instant::now(), mechanism, None, reason).await;
            response.error_code = ErrorCode::UNSUPPORTED_SASL_MECHANISM;
        }
        self.respond::<SaslHandshakeRequest>(to, &response).await?;
        exchange.ok_or(NotLoggedIn::Refused)
    }

    /// A renewed session must be the same caller's, by the same means.
    fn check(&self, step: Step, mechanism: &str) -> Result<Step, Refusal> {
        let Some(earlier) = self.earlier else { return Ok(step) };
        let (changed, user) = match &step {
            _ if earlier.mechanism != mechanism => ("mechanism", None),
            Step::Done { login, .. } if login.principal != *self.caller.principal() => {
                ("principal", Some(login.principal.name().to_owned()))
            }
            _ => return Ok(step),
        };
        Err(Refusal {
            message: format!("Re-authentication cannot change the {changed}; open a new connection."),
            reason: format!("re-authentication tried to change the {changed}"),
            user,
        })
    }

    fn lifetime(&self, login: &Login, mechanism: &str) -> Option<Duration> {
        let broker = &self.caller.broker;
        let left = login.expires_at_ms.map(|at| at.saturating_sub(broker.now().0));
        // Zero would tell the client that the session never ends.
        let left = left.map(|ms| Duration::from_millis(ms.max(1).unsigned_abs()));
        let limit = broker.security.max_session(&self.caller.listener, mechanism);
        left.into_iter().chain(limit).min().map(|lifetime| lifetime.min(LONGEST_SESSION))
    }

    /// The delay counts from the token's arrival, so it also hides how long the check took.
    async fn note_failure(&mut self, arrival: Instant, mechanism: &str, user: Option<&str>, reason: &str) {
        audit::login_failed(self.caller, mechanism, user, reason);
        sleep_until(arrival + self.caller.broker.settings.security.failed_login_delay).await;
    }

    /// After a version 0 handshake tokens travel in bare frames, and there is no request to reply to.
    async fn next_token(&mut self, is_bare: bool) -> Result<(Option<ReplyTo>, Bytes), NotLoggedIn> {
        if is_bare {
            return Ok((None, self.next_frame().await?));
        }
        let (key, to, mut body) = self.next_request().await?;
        if !sasl_authenticate::API.serves(key, to.version) {
            return Err(NotLoggedIn::OutOfTurn { key, version: to.version });
        }
        Ok((Some(to), decode_request::<SaslAuthenticateRequest>(&mut body, to.version)?.auth_bytes))
    }

    async fn send_token(
        &mut self,
        to: Option<ReplyTo>,
        token: Option<Vec<u8>>,
        lifetime: Option<Duration>,
    ) -> Result<(), NotLoggedIn> {
        match (to, token) {
            (Some(to), token) => {
                let response = SaslAuthenticateResponse {
                    auth_bytes: token.unwrap_or_default().into(),
                    session_lifetime_ms: lifetime.map_or(0, |lifetime| lifetime.as_millis() as i64),
                    ..Default::default()
                };
                self.respond::<SaslAuthenticateRequest>(to, &response).await
            }
            (None, Some(token)) => self.write(&[&(token.len() as u32).to_be_bytes(), &*token].concat()).await,
            (None, None) => Ok(()),
        }
    }

    async fn next_frame(&mut self) -> Result<Bytes, NotLoggedIn> {
        self.connection.read_frame().await?.ok_or(NotLoggedIn::Left)
    }

    async fn next_request(&mut self) -> Result<(i16, ReplyTo, Decoder), NotLoggedIn> {
        let mut body = Decoder::new(self.next_frame().await?);
        let header = RequestHeader::decode(&mut body)?;
        self.caller.client_id = header.client_id.unwrap_or_default();
        self.caller.version = header.api_version;
        Ok((
            header.api_key,
            ReplyTo { correlation_id: header.correlation_id, version: header.api_version },
            body,
        ))
    }

    async fn respond<R: Request>(&mut self, to: ReplyTo, response: &R::Response) -> Result<(), NotLoggedIn> {
        let mut frame = Encoder::default();
        encode_response::<R>(&mut frame, to.correlation_id, to.version, response);
        self.write(&frame.bytes).await
    }

    async fn write(&mut self, frame: &[u8]) -> Result<(), NotLoggedIn> {
        Ok(self.connection.write_all(frame).await.map_err(FrameError::Io)?)
    }
}

//! Logging in to a broker, for clients and for other nodes.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use kasen_env::Env;
use kasen_wire::access::Properties;
use kasen_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kasen_wire::{ErrorCode, Request};

use crate::jaas::{self, Jaas, Module};
use crate::mechanism::Mechanism;
use crate::{LoginError, SetupError, TokenProvider, classes, kerberos, oauth, plain, scram};

/// The first version whose tokens travel in SaslAuthenticate.
const HANDSHAKE_VERSION: i16 = 1;
/// The first version that tells how long the session lasts.
const AUTHENTICATE_VERSION: i16 = 1;

/// A connection on which nothing else is in flight.
pub trait Transport: Send {
    fn send<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> impl Future<Output = io::Result<R::Response>> + Send;
}

/// What a client logs in with. Clones share their cached keys and tokens.
#[derive(Clone)]
pub struct Credentials {
    mechanism: Mechanism,
    proof: Arc<Proof>,
}

enum Proof {
    Plain { user: String, password: String },
    Scram(scram::client::Client),
    OAuthBearer(oauth::Client),
    Gssapi(kerberos::Initiator),
}

/// What an `Authorization` header can carry.
pub enum HttpLogin<'a> {
    Password { user: &'a str, password: &'a str },
    Token(String),
}

impl Credentials {
    /// Reads files that the settings name, but calls no server.
    pub fn new(env: &Env, mechanism: &str, values: &Properties) -> Result<Credentials, SetupError> {
        let mechanism = Mechanism::parse("sasl.mechanism", mechanism.trim())?;
        classes::refuse_others(values)?;
        let proof = match mechanism {
            Mechanism::Plain => {
                let (user, password) = user_and_password(env, mechanism, values)?;
                Proof::Plain { user, password }
            }
            Mechanism::Scram(hash) => {
                let (user, password) = user_and_password(env, mechanism, values)?;
                Proof::Scram(scram::client::Client::new(env, hash, user, password))
            }
            Mechanism::OAuthBearer => Proof::OAuthBearer(oauth::Client::new(env, values, None)?),
            Mechanism::Gssapi => Proof::Gssapi(kerberos::Initiator::new(env, values)?),
        };
        Ok(Credentials { mechanism, proof: Arc::new(proof) })
    }

    /// OAUTHBEARER with the caller's own tokens. `values` may still give extensions and times of renewal.
    pub fn with_token_provider(
        env: &Env,
        values: &Properties,
        provider: TokenProvider,
    ) -> Result<Credentials, SetupError> {
        let proof = Proof::OAuthBearer(oauth::Client::new(env, values, Some(provider))?);
        Ok(Credentials { mechanism: Mechanism::OAuthBearer, proof: Arc::new(proof) })
    }

    pub fn mechanism(&self) -> &'static str {
        self.mechanism.name()
    }

    /// None for Kerberos, which is not offered over HTTP.
    pub async fn for_http(&self) -> Result<Option<HttpLogin<'_>>, LoginError> {
        Ok(match &*self.proof {
            Proof::Plain { user, password } | Proof::Scram(scram::client::Client { user, password, .. }) => {
                Some(HttpLogin::Password { user, password })
            }
            Proof::OAuthBearer(client) => Some(HttpLogin::Token(client.token().await?)),
            Proof::Gssapi(_) => None,
        })
    }

    /// Logs in, or in again, at the broker called `host`. Returns how long the session lasts, if it ends.
    pub async fn log_in(
        &self,
        host: &str,
        transport: &mut impl Transport,
    ) -> Result<Option<Duration>, LoginError> {
        let mut channel =
            Channel { transport, mechanism: self.mechanism, has_shaken_hands: false, lifetime_ms: 0 };
        match &*self.proof {
            Proof::Plain { user, password } => {
                drop(channel.send(plain::client_message(user, password)).await?)
            }
            Proof::Scram(client) => client.log_in(&mut channel).await?,
            Proof::OAuthBearer(client) => client.log_in(&mut channel).await?,
            Proof::Gssapi(initiator) => {
                let mut conversation = initiator.begin(host);
                let mut challenge = Bytes::new();
                while !conversation.is_done() {
                    challenge = channel.send(conversation.step(&challenge).await?).await?;
                }
            }
        }
        Ok((channel.lifetime_ms > 0).then(|| Duration::from_millis(channel.lifetime_ms.unsigned_abs())))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("mechanism", &self.mechanism()).finish_non_exhaustive()
    }
}

pub(crate) fn user_and_password(
    env: &Env,
    mechanism: Mechanism,
    values: &Properties,
) -> Result<(String, String), SetupError> {
    let pair = |user: Option<&str>, password: Option<&str>| {
        let usable = |text: &&str| !text.is_empty() && !text.contains('\0');
        Some((user.filter(usable)?.to_owned(), password.filter(usable)?.to_owned()))
    };
    if let (user @ Some(_), password) | (user, password @ Some(_)) =
        (values.filled("sasl.username"), values.filled("sasl.password"))
    {
        return pair(user, password)
            .ok_or_else(|| SetupError::new("sasl.username", "give both it and sasl.password, without NUL"));
    }
    // To a Java client the two password modules are alike, so files that have the other one work.
    for module in [mechanism.module(), Module::Plain, Module::Scram] {
        let Some(jaas) = Jaas::find(env, values, module)? else { continue };
        match module {
            // A node's line is also that of its listener, which judges the users in it.
            Module::Scram => scram::check_options(&jaas, values.get("listener.name").is_some())?,
            _ => jaas.allow_only(plain::OPTIONS)?,
        }
        return pair(jaas.get("username"), jaas.get("password"))
            .ok_or_else(|| jaas.error("give username=\"NAME\" and password=\"PASSWORD\" to log in with"));
    }
    let (name, class) = (mechanism.name(), mechanism.module().class());
    let problem =
        format!("to log in by {name}, set it to `{class} required username=\"NAME\" password=\"PASSWORD\";`");
    Err(SetupError::new(jaas::LINE, problem))
}

/// Carries the tokens of one login.
pub(crate) struct Channel<'a, T> {
    transport: &'a mut T,
    mechanism: Mechanism,
    has_shaken_hands: bool,
    lifetime_ms: i64,
}

impl<T: Transport> Channel<'_, T> {
    /// The handshake waits for the first token, so that failing to get one leaves a session as it was.
    pub async fn send(&mut self, token: Vec<u8>) -> Result<Bytes, LoginError> {
        if !std::mem::replace(&mut self.has_shaken_hands, true) {
            self.shake_hands().await?;
        }
        let request = SaslAuthenticateRequest { auth_bytes: token.into() };
        let response = self.transport.send(AUTHENTICATE_VERSION, &request).await?;
        if response.error_code != ErrorCode::NONE {
            let message = response.error_message.unwrap_or_else(|| response.error_code.to_string());
            let message = message.replace(char::is_control, " ");
            return Err(self.refused(format!("{message}; {}", self.mechanism.remedy())));
        }
        self.lifetime_ms = response.session_lifetime_ms;
        Ok(response.auth_bytes)
    }

    async fn shake_hands(&mut self) -> Result<(), LoginError> {
        let request = SaslHandshakeRequest { mechanism: self.mechanism.name().to_owned() };
        let response = self.transport.send(HANDSHAKE_VERSION, &request).await?;
        match response.error_code {
            ErrorCode::NONE => Ok(()),
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                Err(self.refused(format!("it offers only {:?}; change sasl.mechanism", response.mechanisms)))
            }
            ErrorCode::ILLEGAL_SASL_STATE => {
                Err(self
                    .refused("it expects no login on this listener; change security.protocol or the port"))
            }
            other => Err(self.refused(other)),
        }
    }

    pub fn refused(&self, why: impl fmt::Display) -> LoginError {
        LoginError::Refused(format!("the broker refused the {} login: {why}", self.mechanism.name()))
    }
}

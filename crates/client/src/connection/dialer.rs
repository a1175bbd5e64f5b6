//! Opening connections: the socket, TLS, the broker's versions and the login.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_env::{Env, Socket};
use kasen_sasl::Credentials;
use kasen_tls::Connector;
use kasen_wire::messages::{ApiVersionsRequest, SaslHandshakeRequest};
use kasen_wire::{ApiKey, ErrorCode};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::line::Line;
use super::session::Session;
use super::{API_VERSIONS_VERSION, Address, Connection, Versions, api_versions_request, decode};
use crate::error::check;
use crate::{ClientConfig, Error, Result};

/// How long a refusal answers for further attempts, so that no caller can flood a broker with logins.
const REFUSAL_LASTS: Duration = Duration::from_secs(1);

pub(crate) struct Dialer {
    pub config: ClientConfig,
    pub env: Env,
    tls: Option<Connector>,
    credentials: Option<Credentials>,
    refusals: Mutex<BTreeMap<Address, (Instant, Error)>>,
}

impl Dialer {
    /// Reads the files that the security settings name.
    pub fn new(config: ClientConfig, env: Env) -> Result<Dialer> {
        let tls = config.tls.as_ref().map(|tls| Connector::new(tls.properties(), &env)).transpose();
        let tls = tls.map_err(|error| Error::Config(error.to_string()))?;
        let credentials = config.sasl.as_ref().map(|sasl| sasl.credentials(&env)).transpose()?;
        Ok(Dialer { config, env, tls, credentials, refusals: Mutex::default() })
    }

    /// `lost` is the connection that the new one replaces.
    pub async fn open(&self, address: &Address, lost: Option<&Connection>) -> Result<Connection> {
        if let Some((_, refusal)) = self.refusals.lock().get(address).filter(|(end, _)| Instant::now() < *end)
        {
            return Err(refusal.clone());
        }
        // Boxed, or the state of a login would be part of every call's future.
        match Box::pin(self.dial(address, lost)).await {
            Err(Error::Authentication { reason, .. }) if self.has_new_certificates() => {
                Err(address.failure(reason))
            }
            Err(refusal @ Error::Authentication { .. }) => {
                let end = Instant::now() + REFUSAL_LASTS.max(self.config.retry_backoff_max);
                self.refusals.lock().insert(address.clone(), (end, refusal.clone()));
                Err(refusal)
            }
            outcome => outcome,
        }
    }

    /// A client that runs for long outlives its certificates, whose files are replaced beneath it.
    fn has_new_certificates(&self) -> bool {
        let stores = self.tls.as_ref().zip(self.config.tls.as_ref());
        stores.is_some_and(|(connector, tls)| connector.reload(tls.properties()).unwrap_or(false))
    }

    async fn dial(&self, address: &Address, lost: Option<&Connection>) -> Result<Connection> {
        let limit = self.config.connect_timeout;
        let socket = within(limit, address, "no connection", self.socket(address)).await?;
        let mut line = Line::new(socket, address, &self.config.client_id);
        let versions = within(limit, address, "no response", negotiate(&mut line)).await?;
        let has_logins =
            versions.get(&ApiKey::SaslAuthenticate.code()).is_some_and(|spoken| spoken.contains(&1));
        let mut session = None;
        if let Some(credentials) = &self.credentials {
            if !has_logins {
                return Err(address.refusal(
                    "it lacks the login requests of Kafka 2.2; upgrade it, or change security.protocol",
                ));
            }
            let patience = self.config.request_timeout;
            session = Session::begin(&mut line, credentials, patience, self.env.random.u64()).await?;
        } else if lost.is_some_and(|lost| !lost.was_served()) && has_logins {
            within(limit, address, "no response", rule_out_login(&mut line)).await?;
        }
        Ok(Connection::start(line, versions, session))
    }

    async fn socket(&self, address: &Address) -> Result<Box<dyn Socket>> {
        let socket = self
            .env
            .net
            .connect(&address.host, address.port)
            .await
            .map_err(|error| address.failure(error))?;
        socket
            .set_buffer_sizes(self.config.send_buffer_bytes, self.config.receive_buffer_bytes)
            .map_err(|error| address.failure(format_args!("cannot size the socket's buffers: {error}")))?;
        let Some(tls) = &self.tls else { return Ok(socket) };
        let encrypted = tls.connect(&address.host, socket).await;
        encrypted
            .map_err(|error| if error.is_hangup() { address.failure(error) } else { address.refusal(error) })
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    address: &Address,
    lack: &str,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(limit, step).await.map_err(|_| address.failure(format_args!("{lack} within {limit:?}")))?
}

async fn negotiate(line: &mut Line) -> Result<Versions> {
    let request = api_versions_request();
    let mut version = API_VERSIONS_VERSION;
    let mut frame = line.ask(&request, version).await?;
    // An older broker refuses in version 0's layout. In all, the error follows the correlation id.
    if frame.get(4..6) == Some(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes()) {
        version = 0;
        frame = line.ask(&request, version).await?;
    }
    let response = decode::<ApiVersionsRequest>(frame, version)?;
    check(&line.address, response.error_code, None)?;
    Ok(response.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect())
}

/// A listener that wants a login hangs up on any other request without a word. A handshake gets an answer.
async fn rule_out_login(line: &mut Line) -> Result<()> {
    let frame = line.ask(&SaslHandshakeRequest::default(), 1).await?;
    let response = decode::<SaslHandshakeRequest>(frame, 1)?;
    if response.error_code != ErrorCode::UNSUPPORTED_SASL_MECHANISM {
        return Ok(());
    }
    Err(line.address.refusal(format_args!(
        "it expects a login by one of {:?}; set security.protocol to SASL_PLAINTEXT or SASL_SSL, with \
         sasl.mechanism and sasl.jaas.config",
        response.mechanisms
    )))
}

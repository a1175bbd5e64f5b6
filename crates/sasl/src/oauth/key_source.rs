//! Keeps an issuer's keys current.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::Algorithm;
use kasen_wire::access::Properties;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::endpoint::{Backoff, Endpoint, Failure};
use super::jwt::Jwt;
use super::key_set::KeySet;
use crate::SetupError;
use crate::values::Values;

pub(super) const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

/// Anyone can send a token with a new key id, so the issuer is asked no more often than this.
const MIN_FETCH_GAP: Duration = Duration::from_secs(2);
/// How long a login waits for the keys to be fetched again.
const MAX_KEY_WAIT: Duration = Duration::from_secs(5);

pub(super) struct KeySource {
    latest: watch::Receiver<Fetched>,
    wanted: Arc<Notify>,
}

struct Fetched {
    keys: Arc<KeySet>,
    /// When the last attempt began, whether or not it brought these keys.
    asked_at: Instant,
}

impl KeySource {
    /// Fetches the keys, and starts a task that renews them until this is dropped.
    pub async fn start(endpoint: Endpoint, values: &Properties) -> Result<KeySource, SetupError> {
        let interval = values.millis("sasl.oauthbearer.jwks.endpoint.refresh.ms", 3_600_000)?;
        let backoff = Backoff::new(values, "sasl.oauthbearer.jwks.endpoint")?;
        let unusable = |problem: &str| {
            let remedy = "give the address at which the token issuer publishes its keys";
            SetupError::new(URL, format!("cannot use {endpoint}: {problem}; {remedy}"))
        };
        let keys = backoff.retry(|| fetch(&endpoint)).await.map_err(|failure| unusable(&failure.problem))?;
        if keys.is_empty() {
            return Err(unusable("it has no RSA, P-256, P-384 or Ed25519 key for signatures"));
        }
        let (publisher, latest) = watch::channel(Fetched { keys: Arc::new(keys), asked_at: Instant::now() });
        let wanted = Arc::new(Notify::new());
        let renewal = Renewal { endpoint, interval, backoff, publisher, wanted: wanted.clone() };
        tokio::spawn(async move { either(renewal.publisher.closed(), renewal.run()).await });
        Ok(KeySource { latest, wanted })
    }

    pub async fn verify(&self, token: &Jwt<'_>) -> Result<(), &'static str> {
        let algorithm = match token.header.alg.parse() {
            Ok(Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) | Err(_) => {
                return Err("the token is not signed with a supported public-key algorithm");
            }
            Ok(algorithm) => algorithm,
        };
        let now = Instant::now();
        let keys = self.keys();
        match keys.verify(token, algorithm) {
            Err(_) if keys.lacks_key_of(token) => {
                self.wanted.notify_one();
                let mut latest = self.latest.clone();
                let renewed = async { drop(latest.wait_for(|fetched| fetched.asked_at >= now).await) };
                let _ = timeout(MAX_KEY_WAIT, renewed).await;
                self.keys().verify(token, algorithm)
            }
            verdict => verdict,
        }
    }

    fn keys(&self) -> Arc<KeySet> {
        self.latest.borrow().keys.clone()
    }
}

struct Renewal {
    endpoint: Endpoint,
    interval: Duration,
    backoff: Backoff,
    publisher: watch::Sender<Fetched>,
    wanted: Arc<Notify>,
}

impl Renewal {
    /// While the issuer is down, the last keys stay in use.
    async fn run(&self) {
        let mut retry_in: Option<Duration> = None;
        loop {
            let last = Instant::now();
            either(sleep_until(last + retry_in.unwrap_or(self.interval)), self.wanted.notified()).await;
            sleep_until(last + MIN_FETCH_GAP).await;
            let asked_at = Instant::now();
            let keys = match fetch(&self.endpoint).await {
                Ok(keys) => {
                    retry_in = None;
                    Arc::new(keys)
                }
                Err(Failure { problem, .. }) => {
                    if retry_in.is_none() {
                        tracing::warn!(
                            "cannot renew the token keys from {}: {problem}; the last ones stay in use",
                            self.endpoint
                        );
                    }
                    retry_in =
                        Some(retry_in.map_or(self.backoff.first, |wait| wait * 2).min(self.backoff.longest));
                    self.publisher.borrow().keys.clone()
                }
            };
            self.publisher.send_replace(Fetched { keys, asked_at });
        }
    }
}

async fn fetch(endpoint: &Endpoint) -> Result<KeySet, Failure> {
    KeySet::parse(&endpoint.get().await?).map_err(Failure::lasting)
}

async fn either(first: impl Future<Output = ()>, second: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = first => {}
        () = second => {}
    }
}

//! Holds a client's token, and replaces it before it expires.

use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_wire::access::Properties;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::jwt::Jwt;
use super::token_source::TokenSource;
use crate::values::Values;
use crate::{LoginError, SetupError};

/// How long a login waits for a new token while the old one would still do.
const RENEWAL_WAIT: Duration = Duration::from_secs(2);

pub(super) struct TokenCache {
    env: Env,
    source: TokenSource,
    schedule: Schedule,
    held: Mutex<Option<Held>>,
    /// Locked during a fetch, so that connections which open together share one token.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct Held {
    token: String,
    renew_at_ms: i64,
    expires_at_ms: i64,
}

impl TokenCache {
    pub fn new(env: &Env, values: &Properties, source: TokenSource) -> Result<TokenCache, SetupError> {
        let schedule = Schedule::new(values)?;
        Ok(TokenCache { env: env.clone(), source, schedule, held: Mutex::default(), turn: Arc::default() })
    }

    pub async fn get(self: &Arc<Self>) -> Result<String, LoginError> {
        let mut renewal = std::pin::pin!(self.renew_if_due());
        if let Ok(outcome) = timeout(RENEWAL_WAIT, &mut renewal).await {
            return outcome;
        }
        match self.token_before(|held| held.expires_at_ms) {
            Some(token) => Ok(token),
            None => renewal.await,
        }
    }

    pub fn discard(&self, token: &str) {
        self.held.lock().take_if(|held| held.token == token);
    }

    fn token_before(&self, end_ms: impl Fn(&Held) -> i64) -> Option<String> {
        let now_ms = self.env.clock.now_ms();
        self.held.lock().as_ref().filter(|held| now_ms < end_ms(held)).map(|held| held.token.clone())
    }

    async fn renew_if_due(self: &Arc<Self>) -> Result<String, LoginError> {
        let turn = self.turn.clone().lock_owned().await;
        if let Some(token) = self.token_before(|held| held.renew_at_ms) {
            return Ok(token);
        }
        // The fetch outlives a login that times out, or an issuer slower than that would never be heard.
        let (cache, (sender, receiver)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let _turn = turn;
            if let Err(Err(error)) = sender.send(cache.renew().await) {
                tracing::warn!("{error}");
            }
        });
        receiver.await.unwrap_or_else(|_| Err(LoginError::Unavailable("the token provider panicked".into())))
    }

    async fn renew(&self) -> Result<String, LoginError> {
        let fresh = self.source.fetch(self.env.clock.now_ms()).await;
        let (mut held, now_ms) = (self.held.lock(), self.env.clock.now_ms());
        let held = match (fresh, held.as_mut()) {
            (Ok(fresh), _) => {
                let stated = fresh.lifetime_ms.map(|lifetime_ms| now_ms.saturating_add(lifetime_ms));
                let expiry = Jwt::parse(&fresh.text).and_then(|token| token.time_ms("exp")).or(stated);
                held.insert(Held {
                    token: fresh.text,
                    renew_at_ms: now_ms,
                    expires_at_ms: expiry.unwrap_or(now_ms),
                })
            }
            (Err(error), Some(held)) if now_ms < held.expires_at_ms => {
                tracing::warn!("{error}; the last token stays in use until it expires");
                held
            }
            (Err(error), _) => return Err(error),
        };
        // Whoever writes a file decides when its token is replaced.
        if !matches!(self.source, TokenSource::File(_)) {
            let chance = self.env.random.u64() as f64 / u64::MAX as f64;
            let wait_ms = self.schedule.wait_ms(held.expires_at_ms.saturating_sub(now_ms), chance);
            held.renew_at_ms = now_ms.saturating_add(wait_ms);
        }
        Ok(held.token.clone())
    }
}

/// The `sasl.login.refresh.*` settings.
struct Schedule {
    factor: f64,
    jitter: f64,
    least_wait_ms: i64,
    buffer_ms: i64,
}

impl Schedule {
    fn new(values: &Properties) -> Result<Schedule, SetupError> {
        Ok(Schedule {
            factor: values.number("sasl.login.refresh.window.factor", 0.8, 0.5..=1.0)?,
            jitter: values.number("sasl.login.refresh.window.jitter", 0.05, 0.0..=0.25)?,
            least_wait_ms: values.number("sasl.login.refresh.min.period.seconds", 60, 0..=900)? * 1000,
            buffer_ms: values.number("sasl.login.refresh.buffer.seconds", 300, 0..=3600)? * 1000,
        })
    }

    /// How long to use a token that has `left_ms` to live. `chance` is from 0 to 1.
    fn wait_ms(&self, left_ms: i64, chance: f64) -> i64 {
        let share = (left_ms as f64 * (self.factor + self.jitter * chance).min(1.0)) as i64;
        if left_ms < self.least_wait_ms + self.buffer_ms {
            return share;
        }
        share.clamp(self.least_wait_ms, left_ms - self.buffer_ms)
    }
}

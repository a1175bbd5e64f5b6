//! Logs in with a token, and replaces the token before it expires.

use std::collections::BTreeMap;

use kasen_env::Env;
use kasen_wire::access::Properties;
use tokio::sync::Mutex;

use super::jwt::Jwt;
use super::token_source::{TokenProvider, TokenSource};
use super::{OPTIONS, message};
use crate::client::{Channel, Transport};
use crate::jaas::{self, Jaas, Module};
use crate::values::Values;
use crate::{LoginError, SetupError};

/// As librdkafka names them: `KEY=VALUE,...`.
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";

pub(crate) struct Client {
    env: Env,
    source: TokenSource,
    extensions: BTreeMap<String, String>,
    schedule: Schedule,
    /// Locked during a fetch, so that connections which open together share one token.
    held: Mutex<Option<Held>>,
}

struct Held {
    token: String,
    renew_at_ms: i64,
    expires_at_ms: i64,
}

impl Client {
    pub fn new(
        env: &Env,
        values: &Properties,
        provider: Option<TokenProvider>,
    ) -> Result<Client, SetupError> {
        let jaas = Jaas::find(env, values, Module::OAuthBearer)?;
        let jaas = jaas.as_ref();
        jaas.map_or(Ok(()), |jaas| jaas.allow_only(OPTIONS))?;
        let source = match provider {
            Some(provider) => TokenSource::Provider(provider),
            None => TokenSource::new(env, values, jaas)?,
        };
        let (extensions, schedule) = (extensions(values, jaas)?, Schedule::new(values)?);
        Ok(Client { env: env.clone(), source, extensions, schedule, held: Mutex::new(None) })
    }

    pub async fn log_in(&self, channel: &mut Channel<'_, impl Transport>) -> Result<(), LoginError> {
        let token = self.token().await?;
        let error = channel.send(message::write(&token, &self.extensions)).await?;
        if error.is_empty() {
            return Ok(());
        }
        self.held.lock().await.take_if(|held| held.token == token);
        // The verdict is known, so it does not matter how the broker takes the acknowledgement.
        let _ = channel.send(message::SEPARATOR.into()).await;
        let error = String::from_utf8_lossy(&error).replace(char::is_control, " ");
        Err(channel.refused(format!("{error}; check the token's expiry, issuer, audience and key")))
    }

    async fn token(&self) -> Result<String, LoginError> {
        let mut held = self.held.lock().await;
        let now_ms = self.env.clock.now_ms();
        if let Some(held) = held.as_ref().filter(|held| now_ms < held.renew_at_ms) {
            return Ok(held.token.clone());
        }
        let fresh = self.source.fetch(now_ms).await;
        let now_ms = self.env.clock.now_ms();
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

fn extensions(values: &Properties, jaas: Option<&Jaas>) -> Result<BTreeMap<String, String>, SetupError> {
    let listed = values
        .list(EXTENSIONS)
        .into_iter()
        .map(|pair| (EXTENSIONS, pair.split_once('=').unwrap_or((pair, ""))));
    let options = jaas
        .into_iter()
        .flat_map(|jaas| jaas.prefixed("extension_").chain(jaas.prefixed("unsecuredLoginExtension_")));
    let check = |(key, (name, value)): (&str, (&str, &str))| {
        if name == "auth" || value.is_empty() || !message::is_pair(name, value) {
            return Err(SetupError::new(
                key,
                "an extension needs a name of letters other than `auth`, and an ASCII value",
            ));
        }
        Ok((name.to_owned(), value.to_owned()))
    };
    listed.chain(options.map(|pair| (jaas::LINE, pair))).map(check).collect()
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

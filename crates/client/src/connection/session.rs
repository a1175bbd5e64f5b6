//! A login that ends, and is renewed on the same connection (KIP-368).

use std::time::Duration;

use kasen_sasl::Credentials;
use tokio::time::{Instant, sleep_until};

use super::dialer::within;
use super::line::Line;
use crate::Result;
use crate::config::MAX_DURATION;

/// Kafka refuses a renewal that follows the last one sooner.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Session {
    /// Early, because a broker checks a request only when its turn comes, perhaps behind one that waits.
    pub renew_at: Instant,
    ends_at: Instant,
    may_renew_at: Instant,
    /// How much of a lifetime is used. It differs between connections, so that they do not renew together.
    percent: u32,
    credentials: Credentials,
    patience: Duration,
}

impl Session {
    /// Logs in. Returns a session only if it ends.
    pub async fn begin(
        line: &mut Line,
        credentials: &Credentials,
        patience: Duration,
        chance: u64,
    ) -> Result<Option<Session>> {
        let Some(lifetime) = log_in(line, credentials, patience).await? else { return Ok(None) };
        let (now, percent, credentials) = (Instant::now(), 50 + (chance % 11) as u32, credentials.clone());
        let session =
            Session { renew_at: now, ends_at: now, may_renew_at: now, percent, credentials, patience };
        Ok(Some(session.lasting(lifetime)))
    }

    /// Nothing may be in flight. A session that has ended can still be renewed.
    pub async fn renew(mut self, line: &mut Line) -> Result<Option<Session>> {
        sleep_until(self.may_renew_at).await;
        let asked = line.asked;
        let outcome = log_in(line, &self.credentials, self.patience).await;
        let now = Instant::now();
        self.may_renew_at = now + MIN_RENEWAL_INTERVAL;
        match outcome {
            Ok(lifetime) => Ok(lifetime.map(|lifetime| self.lasting(lifetime))),
            // No token or ticket was to be had, and the broker has heard nothing of it.
            Err(error) if line.asked == asked && self.may_renew_at < self.ends_at => {
                tracing::warn!(%error, "cannot renew a login yet");
                let left = self.ends_at - now;
                Ok(Some(self.lasting(left)))
            }
            Err(error) => Err(error),
        }
    }

    fn lasting(self, lifetime: Duration) -> Session {
        let (now, lifetime) = (Instant::now(), lifetime.min(MAX_DURATION));
        Session { renew_at: now + lifetime * self.percent / 100, ends_at: now + lifetime, ..self }
    }
}

async fn log_in(line: &mut Line, credentials: &Credentials, patience: Duration) -> Result<Option<Duration>> {
    let address = line.address.clone();
    let login = async {
        let outcome = credentials.log_in(&address.host, line).await;
        outcome
            .map_err(|error| if error.is_refusal() { address.refusal(error) } else { address.failure(error) })
    };
    within(patience, &address, "no login", login).await
}

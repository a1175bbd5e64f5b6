//! Settings. Each field names the Kafka key that sets it, whose meaning and default it has.

mod consumer;
mod producer;
mod properties;
mod references;
mod sasl;
mod security;
mod tls;

use std::time::Duration;

pub use consumer::{Assignor, ConsumerConfig, GroupProtocol, Isolation, OffsetReset};
pub use producer::{Acks, ProducerConfig};
pub use properties::Config;
pub use sasl::Sasl;
pub use tls::Tls;

use crate::{Error, Result};

/// The longest time that Kafka's protocol can carry, about 24 days.
pub(crate) const MAX_DURATION: Duration = Duration::from_millis(i32::MAX as u64);

/// Settings for a [`Client`](crate::Client) and everything made from it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// `bootstrap.servers`: the `host:port` of some brokers, from which the others are learned.
    pub bootstrap_servers: Vec<String>,
    /// `client.id`: the name in brokers' logs and group descriptions.
    pub client_id: String,
    /// `socket.connection.setup.timeout.ms`: how long a broker may take to accept a connection.
    pub connect_timeout: Duration,
    /// `request.timeout.ms`: how long a broker may take to answer.
    pub request_timeout: Duration,
    /// `default.api.timeout.ms`: how long admin calls, commits and look-ups keep retrying.
    pub api_timeout: Duration,
    /// `retry.backoff.ms`: the pause after a first failure, which then doubles.
    pub retry_backoff: Duration,
    /// `retry.backoff.max.ms`: where that doubling stops.
    pub retry_backoff_max: Duration,
    /// `metadata.max.age.ms`: how soon added partitions are noticed.
    pub metadata_max_age: Duration,
    /// `send.buffer.bytes`: the size of each socket's buffer. Unlike in Java, the default leaves it to the kernel.
    pub send_buffer_bytes: Option<usize>,
    /// `receive.buffer.bytes`: the same for receiving.
    pub receive_buffer_bytes: Option<usize>,
    /// `ssl.*`, where `security.protocol` is `SSL` or `SASL_SSL`. Without it, nothing is encrypted.
    pub tls: Option<Tls>,
    /// `sasl.*`, where `security.protocol` is `SASL_SSL` or `SASL_PLAINTEXT`.
    pub sasl: Option<Sasl>,
}

impl ClientConfig {
    /// The defaults, for a comma-separated list of `host:port`.
    pub fn new(bootstrap_servers: &str) -> ClientConfig {
        ClientConfig {
            bootstrap_servers: list(bootstrap_servers).map(str::to_owned).collect(),
            client_id: env!("CARGO_PKG_NAME").into(),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            api_timeout: Duration::from_secs(60),
            retry_backoff: Duration::from_millis(100),
            retry_backoff_max: Duration::from_secs(1),
            metadata_max_age: Duration::from_secs(300),
            send_buffer_bytes: None,
            receive_buffer_bytes: None,
            tls: None,
            sasl: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(
            !self.bootstrap_servers.is_empty(),
            "bootstrap.servers is empty; name a broker as HOST:PORT",
        )?;
        require_short("client.id", &self.client_id)?;
        security::validate(self)?;
        require_countable(&[
            self.connect_timeout,
            self.request_timeout,
            self.api_timeout,
            self.retry_backoff,
            self.retry_backoff_max,
            self.metadata_max_age,
        ])
    }
}

impl Default for ClientConfig {
    fn default() -> ClientConfig {
        ClientConfig::new("localhost:9092")
    }
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Config(otherwise.to_owned())) }
}

pub(crate) fn require_name(key: &str, name: &str) -> Result<()> {
    require(!name.is_empty(), &format!("{key} is empty; give it a name or leave it out"))?;
    require_short(key, name)
}

pub(crate) fn require_short(key: &str, text: &str) -> Result<()> {
    require(i16::try_from(text.len()).is_ok(), &format!("{key} must be shorter than 32768 bytes"))
}

fn require_countable(durations: &[Duration]) -> Result<()> {
    let holds = durations.iter().all(|duration| *duration <= MAX_DURATION);
    require(holds, "a timeout or interval is too long; the limit is 2147483647 ms, about 24 days")
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

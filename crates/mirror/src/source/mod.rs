//! The other cluster, as a mirror reads it. Each call makes one attempt.

mod groups;
mod records;
mod survey;
mod transactions;

use kasen_client::{Client, Config};
use kasen_env::Env;
use kasen_metadata::Mirror;
use kasen_wire::messages::MetadataResponse;
use kasen_wire::{ApiError, ErrorCode};

pub use self::groups::GroupOffset;
pub(crate) use self::records::{Answer, Question, Route};
pub use self::survey::Survey;
pub(crate) use self::survey::{Setting, SurveyedTopic};

const DEFAULTS: [(&str, &str); 4] = [
    ("client.id", "kasen-mirror"),
    ("request.timeout.ms", "10000"),
    ("socket.connection.setup.timeout.ms", "5000"),
    ("default.api.timeout.ms", "10000"),
];
/// Besides those with defaults. The client knows more, which a mirror would not heed.
const HEEDED: [&str; 6] =
    ["security.protocol", "ssl.", "enable.ssl.", "sasl.", "send.buffer.", "receive.buffer."];

#[derive(Clone, Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Client(#[from] kasen_client::Error),
    #[error("{subject}: the source answered {code}")]
    Refused { subject: String, code: ErrorCode },
    #[error("{0}")]
    Unusable(String),
}

pub type Result<T> = std::result::Result<T, SourceError>;

impl From<SourceError> for ApiError {
    fn from(error: SourceError) -> ApiError {
        let may_pass = match &error {
            SourceError::Client(error) => {
                error.is_retriable() || matches!(error, kasen_client::Error::TimedOut { .. })
            }
            SourceError::Refused { code, .. } => code.is_retriable(),
            SourceError::Unusable(_) => false,
        };
        let code = if may_pass { ErrorCode::NETWORK_EXCEPTION } else { ErrorCode::INVALID_REQUEST };
        ApiError::new(code, format!("Cannot read the source: {error}."))
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Source {
    client: Client,
    /// Its connections carry the fetches that wait, and so delay nothing else.
    fetcher: Client,
    /// Empty until it is known.
    cluster: String,
}

impl Source {
    /// It reads the certificates that the mirror names, and connects on first use.
    pub fn new(mirror: &Mirror, env: &Env) -> Result<Source> {
        let given = mirror.client.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        given.clone().try_for_each(check_property)?;
        let properties = DEFAULTS.into_iter().chain(given).chain([("bootstrap.servers", &*mirror.source)]);
        let config = Config::from_properties(properties)?;
        let client = Client::with_env(config.client, env.clone())?;
        Ok(Source { fetcher: client.isolated(), client, cluster: mirror.source_cluster.clone() })
    }

    pub async fn cluster_id(&self) -> Result<String> {
        let id = self.metadata(Some(&[])).await?.cluster_id.filter(|id| !id.is_empty());
        id.ok_or_else(|| SourceError::Unusable("it has no cluster id; upgrade it".into()))
    }

    async fn metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        let response = self.client.ask_metadata(topics).await?;
        match response.cluster_id.as_deref().unwrap_or_default() {
            found if found == self.cluster || self.cluster.is_empty() => Ok(response),
            found => Err(SourceError::Unusable(format!(
                "its address leads to the cluster {found}, and not to {}; correct it",
                self.cluster
            ))),
        }
    }
}

/// Whoever defines a mirror must not have a node send its own files to an address of their choice.
fn check_property((key, value): (&str, &str)) -> Result<()> {
    let is_file = value.trim().get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
    if key == "sasl.oauthbearer.token.endpoint.url" && is_file {
        Err(SourceError::Unusable(format!(
            "{key} of a mirror cannot name a file; give the issuer's endpoint"
        )))
    } else if HEEDED.iter().chain(DEFAULTS.iter().map(|(key, _)| key)).any(|start| key.starts_with(start)) {
        Ok(())
    } else {
        Err(SourceError::Unusable(format!("{key} does not apply to a mirror; remove it")))
    }
}

fn check(subject: impl ToString, code: ErrorCode) -> Result<()> {
    if code.is_error() { Err(SourceError::Refused { subject: subject.to_string(), code }) } else { Ok(()) }
}

//! Fetching a document from an identity provider or a file, within limits of size and time.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use kasen_env::{Blocking, Env};
use kasen_wire::access::Properties;
use reqwest::{RequestBuilder, StatusCode, Url, header, redirect};
use tokio::time::{Instant, sleep};

use crate::SetupError;
use crate::jaas::Jaas;
use crate::values::{MAX_DOCUMENT_BYTES, Values, into_text, read_text};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

pub(super) enum Endpoint {
    File(File),
    Web(Web),
}

pub(super) struct File {
    env: Env,
    pool: Blocking,
    path: PathBuf,
}

pub(super) struct Web {
    client: reqwest::Client,
    url: Url,
}

pub(super) struct Failure {
    pub problem: String,
    /// Whether asking again at once would get the same answer.
    pub is_lasting: bool,
}

impl Failure {
    pub fn lasting(problem: impl ToString) -> Failure {
        Failure { problem: problem.to_string(), is_lasting: true }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Failure { problem: causes.last().map(ToString::to_string).unwrap_or_default(), is_lasting: false }
    }
}

impl Endpoint {
    /// The one that `key` names, if it is set. HTTPS follows the `ssl.*` options of the JAAS entry.
    pub fn new(
        env: &Env,
        values: &Properties,
        key: &str,
        jaas: Option<&Jaas>,
    ) -> Result<Option<Endpoint>, SetupError> {
        let Some(text) = values.text(key) else { return Ok(None) };
        let invalid = || SetupError::new(key, "must be a URL that starts with https://, http:// or file:/");
        let url = Url::parse(text).map_err(|_| invalid())?;
        Ok(Some(match url.scheme() {
            "http" | "https" => Endpoint::Web(Web::new(env, values, key, url, jaas)?),
            "file" => {
                let path = url.to_file_path().map_err(|()| invalid())?;
                Endpoint::File(File {
                    env: env.clone(),
                    pool: env.scheduler.blocking_pool("kasen-login", 1),
                    path,
                })
            }
            _ => return Err(invalid()),
        }))
    }

    pub async fn get(&self) -> Result<String, Failure> {
        match self {
            Endpoint::File(file) => file.read().await,
            Endpoint::Web(web) => call(web.client.get(web.url.clone())).await,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::File(file) => file.fmt(f),
            Endpoint::Web(web) => web.fmt(f),
        }
    }
}

impl File {
    pub async fn read(&self) -> Result<String, Failure> {
        let (env, path) = (self.env.clone(), self.path.clone());
        self.pool.run(move || read_text(&env, &path)).await.map_err(Failure::lasting)
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.path)
    }
}

impl Web {
    fn new(
        env: &Env,
        values: &Properties,
        key: &str,
        url: Url,
        jaas: Option<&Jaas>,
    ) -> Result<Web, SetupError> {
        let options = jaas.into_iter().flat_map(Jaas::options).filter(|(name, _)| name.starts_with("ssl."));
        let tls = kasen_tls::Connector::new(&options.collect(), env).map_err(|error| {
            SetupError::new(key, format!("in the ssl options of the JAAS entry: {error}"))
        })?;
        // To Java, zero is no limit. Here there always is one.
        let timeout = |key| match values.millis(key, 0)? {
            Duration::ZERO => Ok::<_, SetupError>(Duration::from_millis(DEFAULT_TIMEOUT_MS)),
            given => Ok(given),
        };
        let (connect, read) =
            (timeout("sasl.login.connect.timeout.ms")?, timeout("sasl.login.read.timeout.ms")?);
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.config())
            // A redirect could lead a secret, or the choice of keys, to a host that nobody configured.
            .redirect(redirect::Policy::none())
            // A connection belongs to the event loop that opened it, and calls are rare.
            .pool_max_idle_per_host(0)
            .connect_timeout(connect)
            .read_timeout(read)
            .timeout(connect + read);
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| SetupError::new(key, Failure::from(error).problem))?;
        Ok(Web { client, url })
    }

    pub fn post(&self) -> RequestBuilder {
        self.client.post(self.url.clone())
    }
}

impl fmt::Display for Web {
    /// Without the user and the query, which may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

/// The body of a successful answer.
pub(super) async fn call(request: RequestBuilder) -> Result<String, Failure> {
    let mut response = request.header(header::ACCEPT, "application/json").send().await?;
    let mut body = Vec::new();
    while body.len() <= MAX_DOCUMENT_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    if status.is_success() {
        return into_text(body).map_err(Failure::lasting);
    }
    // Only the code is repeated, since a description may quote the request.
    let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_code =
        |code: &&str| code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let detail = match answer["error"].as_str().filter(is_code) {
        Some(code) => format!(" ({code})"),
        None if status.is_redirection() => " (redirects are not followed)".into(),
        None => String::new(),
    };
    let may_pass = status.is_server_error()
        || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    Err(Failure { problem: format!("it answered {status}{detail}"), is_lasting: !may_pass })
}

/// Waits that double.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// From `PREFIX.retry.backoff.ms` and `PREFIX.retry.backoff.max.ms`.
    pub fn new(values: &Properties, prefix: &str) -> Result<Backoff, SetupError> {
        Ok(Backoff {
            first: values.millis(&format!("{prefix}.retry.backoff.ms"), 100)?.max(Duration::from_millis(1)),
            longest: values.millis(&format!("{prefix}.retry.backoff.max.ms"), 10_000)?,
        })
    }

    /// As in Kafka, the longest wait also limits all the attempts together.
    pub async fn retry<T, F>(self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let deadline = Instant::now() + self.longest;
        let mut wait = self.first;
        loop {
            match attempt().await {
                Err(failure) if !failure.is_lasting && Instant::now() + wait <= deadline => {}
                outcome => return outcome,
            }
            sleep(wait).await;
            wait *= 2;
        }
    }
}

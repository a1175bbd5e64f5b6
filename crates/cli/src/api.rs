//! Calls to a node's HTTP routes, with the login and the TLS of `--command-config`.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use kasen_client::{ClientConfig, Env};
use kasen_sasl::{Credentials, HttpLogin};
use kasen_tls::Connector;
use reqwest::{Method, StatusCode, Url, header, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_ANSWER_BYTES: usize = 64 << 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub struct Api {
    client: reqwest::Client,
    url: Url,
    credentials: Option<Credentials>,
    request_timeout: Duration,
    patience: Duration,
    flags: Flags,
}

/// The options that gave the address and the login, for messages that say what to change.
#[derive(Clone, Copy)]
pub struct Flags {
    pub address: &'static str,
    pub login: &'static str,
}

impl Default for Flags {
    fn default() -> Flags {
        Flags { address: "--url", login: "--command-config" }
    }
}

/// A failure that asking again may mend.
#[derive(Debug)]
struct Passing(String);

impl fmt::Display for Passing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<Passing>()
}

/// The server's own words for what it will not do.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Reads the argument of `--url`.
pub fn node_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("write it as http://HOST:PORT or https://HOST:PORT")?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login { Err("put the login in --command-config") } else { Ok(url) }
}

impl Api {
    pub fn new(url: Url, config: &ClientConfig, flags: Flags) -> Result<Api> {
        let Flags { address, login } = flags;
        ensure!(
            !is_weaker(&url, config),
            "{login} protects its connections or its password, which {url} would not; give {address} an \
             https:// address"
        );
        let env = Env::os();
        let tls = Connector::new(config.tls.clone().unwrap_or_default().properties(), &env)?;
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.config())
            // A redirect could lead the login to a host that nobody named.
            .redirect(redirect::Policy::none())
            // A node closes idle connections, and a change that was sent on one cannot be repeated.
            .pool_max_idle_per_host(0)
            .connect_timeout(config.connect_timeout);
        if is_loopback(&url) {
            builder = builder.no_proxy();
        }
        let credentials = config.sasl.as_ref().map(|sasl| sasl.credentials(&env)).transpose()?;
        let (request_timeout, patience) = (config.request_timeout, config.api_timeout);
        Ok(Api { client: builder.build()?, url, credentials, request_timeout, patience, flags })
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::GET, route, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: Option<&Value>) -> Result<T> {
        self.call(Method::POST, route, body).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::DELETE, route, None).await
    }

    /// Like `get`, but outlasts a restart of the node or an election.
    pub async fn poll<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        let deadline = Instant::now() + self.patience;
        loop {
            match self.get(route).await {
                Err(error) if error.is::<Passing>() && Instant::now() >= deadline => {
                    return Err(error.context("the cluster goes on, but this command cannot follow it"));
                }
                Err(error) if error.is::<Passing>() => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                outcome => return outcome,
            }
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let url = format!("{}/api/v1/{route}", self.url.as_str().trim_end_matches('/'));
        self.send(method, url.parse()?, body).await
    }

    /// A route outside Kasen's own API. Each part stays one part, whatever it holds.
    pub fn locate(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Url> {
        ensure!(
            !path.iter().any(|part| ["", ".", ".."].contains(part)),
            "a name cannot be empty, or only dots"
        );
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(path);
        url.query_pairs_mut().extend_pairs(query);
        Ok(url)
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<T> {
        self.open(method, url, body, Some(self.request_timeout)).await?.json().await
    }

    /// Returns once the answer has begun, and is no refusal. The time limit is for all of it.
    pub async fn open(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
        limit: Option<Duration>,
    ) -> Result<Answer<'_>> {
        let mut request = self.client.request(method.clone(), url);
        if let Some(limit) = limit {
            request = request.timeout(limit);
        }
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        }
        if let Some(credentials) = &self.credentials {
            request = match credentials.for_http().await? {
                Some(HttpLogin::Password { user, password }) => request.basic_auth(user, Some(password)),
                Some(HttpLogin::Token(token)) => request.bearer_auth(token),
                None => request,
            };
        }
        let response = request.send().await.map_err(|error| self.failure(&method, &error))?;
        let (status, answer) = (response.status(), Answer { api: self, method, response });
        if status.is_success() { Ok(answer) } else { self.refuse(status, &answer.whole().await?) }
    }

    fn failure(&self, method: &Method, error: &reqwest::Error) -> anyhow::Error {
        let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let Flags { address, login } = self.flags;
        let remedy = match (error.is_connect(), error.is_timeout()) {
            (false, _) if !method.is_safe() => {
                format!("check {address}, and whether the change was made all the same")
            }
            (false, true) => {
                format!("raise request.timeout.ms in {login}, or name another node with {address}")
            }
            _ => format!("check the node, or name another with {address}"),
        };
        anyhow!(Passing(format!("cannot call {}: {cause}; {remedy}", self.url)))
    }

    fn refuse<T>(&self, status: StatusCode, answer: &[u8]) -> Result<T> {
        let (url, answer) = (&self.url, serde_json::from_slice::<Value>(answer).unwrap_or_default());
        let message = answer["message"].as_str().map(|text| text.replace(char::is_control, " "));
        let Flags { address, login } = self.flags;
        match (status, message) {
            (StatusCode::UNAUTHORIZED, _) => bail!(
                "{url} refused the login; give {login} a PLAIN, SCRAM or OAUTHBEARER login, or a client \
                 certificate, that the node accepts"
            ),
            (StatusCode::SERVICE_UNAVAILABLE, message) => bail!(Passing(message.unwrap_or_else(|| format!(
                "{url} is not ready; wait, or name another node with {address}"
            )))),
            (_, Some(message)) => bail!(Refused { status, message }),
            (_, None) => bail!("{url} answered {status}; give {address} a Kasen node of this version"),
        }
    }
}

pub struct Answer<'a> {
    api: &'a Api,
    method: Method,
    response: reqwest::Response,
}

impl Answer<'_> {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.response.chunk().await.map_err(|error| self.api.failure(&self.method, &error))
    }

    async fn whole(mut self) -> Result<Vec<u8>> {
        let (Api { url, flags, .. }, mut answer) = (self.api, Vec::new());
        while let Some(chunk) = self.chunk().await? {
            answer.extend_from_slice(&chunk);
            ensure!(answer.len() <= MAX_ANSWER_BYTES, "{url} sent more than 64 MiB; check {}", flags.address);
        }
        Ok(answer)
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let Api { url, flags, .. } = self.api;
        let whole = self.whole().await?;
        serde_json::from_slice(if whole.is_empty() { b"null" } else { &whole }).map_err(|error| {
            anyhow!("cannot read the answer of {url}: {error}; give {} a node of this version", flags.address)
        })
    }
}

/// Whether a network would show what the same settings hide from it on a Kafka connection.
fn is_weaker(url: &Url, config: &ClientConfig) -> bool {
    let is_scram = config.sasl.as_ref().is_some_and(|sasl| sasl.mechanism().starts_with("SCRAM"));
    url.scheme() == "http" && !is_loopback(url) && (config.tls.is_some() || is_scram)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use kasen_client::{Sasl, ScramMechanism, Tls};

    use super::*;

    #[test]
    fn plain_http_may_not_show_what_the_settings_protect() {
        let (plain, scram) = (Sasl::plain("a", "b"), Sasl::scram(ScramMechanism::Sha256, "a", "b"));
        let cases = [
            ("http://node.invalid", false, None, false),
            ("http://node.invalid", false, Some(&plain), false),
            ("http://node.invalid", false, Some(&scram), true),
            ("http://node.invalid", true, Some(&plain), true),
            ("http://node.invalid", true, None, true),
            ("https://node.invalid", true, Some(&scram), false),
            ("http://localhost", true, Some(&scram), false),
            ("http://[::1]", true, Some(&scram), false),
        ];
        for (url, has_tls, sasl, expected) in cases {
            let mut config = ClientConfig::default();
            (config.tls, config.sasl) = (has_tls.then(Tls::new), sasl.cloned());
            assert_eq!(is_weaker(&node_url(url).unwrap(), &config), expected, "{url} {config:?}");
        }
    }
}

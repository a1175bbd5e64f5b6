//! Where a client's tokens come from.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use kasen_env::Env;
use kasen_wire::access::Properties;
use serde_json::{Map, Value};

use super::endpoint::{Backoff, Endpoint, Failure, File, Web, call};
use super::jwt::{self, MAX_TOKEN_BYTES};
use crate::jaas::Jaas;
use crate::values::Values;
use crate::{LoginError, SetupError};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";

type Provided = Result<String, Box<dyn Error + Send + Sync>>;

/// A function that fetches OAuth access tokens.
///
/// A JWT is reused until most of its lifetime has passed. For any other token, it is called at each login.
#[derive(Clone)]
pub struct TokenProvider(Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Provided> + Send>> + Send + Sync>);

impl TokenProvider {
    /// An error from `fetch` fails one attempt to connect.
    pub fn new<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> TokenProvider
    where
        F: Future<Output = Result<String, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        TokenProvider(Arc::new(move || Box::pin(fetch())))
    }
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenProvider")
    }
}

pub(super) enum TokenSource {
    Provider(TokenProvider),
    File(File),
    Grant(Grant),
    Unsecured { claims: Map<String, Value>, lifetime_seconds: i64 },
}

/// The client-credentials grant of RFC 6749.
pub(super) struct Grant {
    endpoint: Web,
    id: String,
    secret: String,
    scope: Option<String>,
    backoff: Backoff,
}

pub(super) struct Token {
    pub text: String,
    /// What the issuer said beside the token.
    pub lifetime_ms: Option<i64>,
}

impl TokenSource {
    pub fn new(env: &Env, values: &Properties, jaas: Option<&Jaas>) -> Result<TokenSource, SetupError> {
        if let Some(key) = values.keys().find(|key| key.starts_with("sasl.oauthbearer.assertion.")) {
            let problem = "signed assertions are not supported; use a client secret, or a token in a file";
            return Err(SetupError::new(key, problem));
        }
        match (Endpoint::new(env, values, URL, jaas)?, jaas) {
            (Some(Endpoint::File(file)), _) => Ok(TokenSource::File(file)),
            (Some(Endpoint::Web(endpoint)), _) => Grant::new(endpoint, values, jaas).map(TokenSource::Grant),
            (None, Some(jaas)) if jaas.prefixed("unsecuredLoginStringClaim_").next().is_some() => {
                unsecured(jaas)
            }
            (None, _) => Err(SetupError::new(
                URL,
                "to log in by OAUTHBEARER, set it to the issuer's token endpoint, or to a file: URL of a token",
            )),
        }
    }

    pub async fn fetch(&self, now_ms: i64) -> Result<Token, LoginError> {
        let bare = |text| Token { text, lifetime_ms: None };
        let mut token =
            match self {
                TokenSource::Provider(provider) => bare(provider.0().await.map_err(|error| {
                    LoginError::Unavailable(format!("the token provider failed: {error}"))
                })?),
                TokenSource::File(file) => bare(file.read().await.map_err(|failure| {
                    LoginError::Unavailable(format!(
                        "cannot read a token from {file}: {}; check {URL}",
                        failure.problem
                    ))
                })?),
                TokenSource::Grant(grant) => grant.fetch().await?,
                TokenSource::Unsecured { claims, lifetime_seconds } => {
                    let mut claims = claims.clone();
                    let now = now_ms as f64 / 1000.0;
                    claims.insert("iat".into(), now.into());
                    claims.insert("exp".into(), (now + *lifetime_seconds as f64).into());
                    bare(jwt::unsecured(claims))
                }
            };
        token.text = token.text.trim().to_owned();
        if !(1..=MAX_TOKEN_BYTES).contains(&token.text.len())
            || !token.text.bytes().all(|byte| byte.is_ascii_graphic())
        {
            let problem = format!(
                "a token must be one word of 1 to {MAX_TOKEN_BYTES} ASCII characters; check its source"
            );
            return Err(LoginError::Unavailable(problem));
        }
        Ok(token)
    }
}

impl Grant {
    fn new(endpoint: Web, values: &Properties, jaas: Option<&Jaas>) -> Result<Grant, SetupError> {
        let is_encoded = values.flag("sasl.oauthbearer.header.urlencode")?;
        // Kafka's setting, librdkafka's, and the JAAS option that came before both.
        let required = |name: &str, option: &str| {
            let key = format!("sasl.oauthbearer.client.credentials.client.{name}");
            let given = values.text(&key).or(values.text(&format!("sasl.oauthbearer.client.{name}")));
            match given.or(jaas.and_then(|jaas| jaas.get(option))) {
                Some(text) if is_encoded => Ok(form_urlencoded::byte_serialize(text.as_bytes()).collect()),
                Some(text) => Ok(text.to_owned()),
                None => Err(SetupError::new(
                    &key,
                    format!("the token endpoint needs it, or the JAAS option {option}"),
                )),
            }
        };
        let scope = values.text("sasl.oauthbearer.scope").or(jaas.and_then(|jaas| jaas.get("scope")));
        Ok(Grant {
            endpoint,
            id: required("id", "clientId")?,
            secret: required("secret", "clientSecret")?,
            scope: scope.map(str::to_owned),
            backoff: Backoff::new(values, "sasl.login")?,
        })
    }

    async fn fetch(&self) -> Result<Token, LoginError> {
        self.backoff.retry(|| self.ask()).await.map_err(|Failure { problem, is_lasting }| {
            let problem = format!("cannot get a token from {}: {problem}", self.endpoint);
            if is_lasting {
                LoginError::Refused(format!("{problem}; check {URL} and the client's id, secret and scope"))
            } else {
                LoginError::Unavailable(problem)
            }
        })
    }

    async fn ask(&self) -> Result<Token, Failure> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let body = call(self.endpoint.post().basic_auth(&self.id, Some(&self.secret)).form(&form)).await?;
        let answer: Value = serde_json::from_str(&body).unwrap_or_default();
        let text = answer["access_token"].as_str().or(answer["id_token"].as_str());
        Ok(Token {
            text: text.ok_or(Failure::lasting("its answer has no access_token"))?.to_owned(),
            lifetime_ms: answer["expires_in"].as_i64().map(|seconds| seconds.saturating_mul(1000)),
        })
    }
}

fn unsecured(jaas: &Jaas) -> Result<TokenSource, SetupError> {
    let mut claims = Map::new();
    for (claim, text) in jaas.prefixed("unsecuredLoginStringClaim_") {
        claims.insert(claim.into(), text.into());
    }
    for (claim, text) in jaas.prefixed("unsecuredLoginNumberClaim_") {
        let number: f64 =
            text.parse().map_err(|_| jaas.error("an unsecuredLoginNumberClaim must be a number"))?;
        claims.insert(claim.into(), number.into());
    }
    for (claim, text) in jaas.prefixed("unsecuredLoginListClaim_") {
        // The first character is the one that separates the items.
        let items = text.chars().next().into_iter().flat_map(|separator| text.split(separator).skip(1));
        claims.insert(claim.into(), items.collect());
    }
    let options: Properties = jaas.options().collect();
    let user_claim = options.text("unsecuredLoginPrincipalClaimName").unwrap_or("sub");
    if !claims.contains_key(user_claim) {
        return Err(jaas.error(format!("name the user with unsecuredLoginStringClaim_{user_claim}")));
    }
    let lifetime_seconds = options.number("unsecuredLoginLifetimeSeconds", 3600, 0..=i64::from(i32::MAX))?;
    Ok(TokenSource::Unsecured { claims, lifetime_seconds })
}

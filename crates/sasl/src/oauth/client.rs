//! Logs in with a token.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_env::Env;
use kasen_wire::access::Properties;

use super::token_cache::TokenCache;
use super::token_source::{TokenProvider, TokenSource};
use super::{OPTIONS, message};
use crate::client::{Channel, Transport};
use crate::jaas::{self, Jaas, Module};
use crate::mechanism::Mechanism;
use crate::values::Values;
use crate::{LoginError, SetupError};

/// As librdkafka names them: `KEY=VALUE,...`.
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";

pub(crate) struct Client {
    tokens: Arc<TokenCache>,
    extensions: BTreeMap<String, String>,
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
        Ok(Client {
            tokens: Arc::new(TokenCache::new(env, values, source)?),
            extensions: extensions(values, jaas)?,
        })
    }

    pub async fn token(&self) -> Result<String, LoginError> {
        self.tokens.get().await
    }

    pub async fn log_in(&self, channel: &mut Channel<'_, impl Transport>) -> Result<(), LoginError> {
        let token = self.tokens.get().await?;
        let error = channel.send(message::write(&token, &self.extensions)).await?;
        if error.is_empty() {
            return Ok(());
        }
        self.tokens.discard(&token);
        // The verdict is known, so it does not matter how the broker takes the acknowledgement.
        let _ = channel.send(message::SEPARATOR.into()).await;
        let error = String::from_utf8_lossy(&error).replace(char::is_control, " ");
        Err(channel.refused(format!("{error}; {}", Mechanism::OAuthBearer.remedy())))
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

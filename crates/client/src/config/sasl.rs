//! Logging in.

use std::error::Error as StdError;
use std::path::Path;

use kasen_env::Env;
use kasen_sasl::{Credentials, TokenProvider};
use kasen_wire::access::{Properties, ScramMechanism};

use crate::{Error, Result};

const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";

/// What to log in with. It stands for Kafka's `sasl.*` keys, and `Debug` shows none of their values.
///
/// Without [`Tls`](crate::Tls), a PLAIN password or a token can be read on the network.
///
/// ```
/// # use kasen_client::{ClientConfig, Sasl, ScramMechanism, Tls};
/// # let password = String::new();
/// let mut config = ClientConfig::new("kafka.example.com:9093");
/// config.tls = Some(Tls::new());
/// config.sasl = Some(Sasl::scram(ScramMechanism::Sha512, "billing", &password));
/// ```
#[derive(Clone, Debug)]
pub struct Sasl {
    mechanism: String,
    values: Properties,
    tokens: Option<TokenProvider>,
}

impl Sasl {
    pub(super) fn by(mechanism: &str) -> Sasl {
        Sasl { mechanism: mechanism.to_owned(), values: Properties::default(), tokens: None }
    }

    /// PLAIN, which sends the password itself.
    pub fn plain(user: &str, password: &str) -> Sasl {
        Sasl::by("PLAIN").password(user, password)
    }

    /// SCRAM, in which each side proves that it knows the password.
    pub fn scram(mechanism: ScramMechanism, user: &str, password: &str) -> Sasl {
        Sasl::by(mechanism.name()).password(user, password)
    }

    /// Kerberos, with the ticket that `kinit` left. `service` begins the brokers' principals, as `kafka` does.
    pub fn kerberos(service: &str) -> Sasl {
        Sasl::by("GSSAPI").set("sasl.kerberos.service.name", service)
    }

    /// Kerberos, with the key of `principal` from a keytab.
    pub fn kerberos_keytab(service: &str, principal: &str, keytab: impl AsRef<Path>) -> Sasl {
        let (principal, keytab) = (quoted(principal), quoted(&keytab.as_ref().to_string_lossy()));
        let line =
            format!("{KERBEROS_MODULE} required useKeyTab=true keyTab={keytab} principal={principal};");
        Sasl::kerberos(service).set("sasl.jaas.config", &line)
    }

    /// OAUTHBEARER, with tokens from an issuer's token endpoint by the client-credentials grant.
    pub fn oauth(token_endpoint: &str, client_id: &str, client_secret: &str) -> Sasl {
        Sasl::by("OAUTHBEARER")
            .set("sasl.oauthbearer.token.endpoint.url", token_endpoint)
            .set("sasl.oauthbearer.client.credentials.client.id", client_id)
            .set("sasl.oauthbearer.client.credentials.client.secret", client_secret)
    }

    /// OAUTHBEARER, with the application's own tokens.
    ///
    /// A JWT is reused for most of its lifetime; for any other token, `fetch` is called at each login. If it
    /// fails, that counts as a broken connection, and is retried.
    ///
    /// ```
    /// # use kasen_client::Sasl;
    /// let sasl = Sasl::token_provider(|| async { Ok(std::env::var("ACCESS_TOKEN")?) });
    /// ```
    pub fn token_provider<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Sasl
    where
        F: Future<Output = std::result::Result<String, Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        Sasl { tokens: Some(TokenProvider::new(fetch)), ..Sasl::by("OAUTHBEARER") }
    }

    /// Sets any other of Kafka's `sasl.*` keys, such as `sasl.oauthbearer.scope`.
    /// [`Client::new`](crate::Client::new) refuses an unknown one.
    pub fn set(mut self, key: &str, value: &str) -> Sasl {
        self.values.set(key, value);
        self
    }

    /// The mechanism's name, as in `sasl.mechanism`.
    pub fn mechanism(&self) -> &str {
        &self.mechanism
    }

    /// For Kasen's own tools.
    #[doc(hidden)]
    pub fn credentials(&self, env: &Env) -> Result<Credentials> {
        let credentials = match &self.tokens {
            Some(tokens) => Credentials::with_token_provider(env, &self.values, tokens.clone()),
            None => Credentials::new(env, &self.mechanism, &self.values),
        };
        credentials.map_err(|error| Error::Config(error.to_string()))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys()
    }

    fn password(self, user: &str, password: &str) -> Sasl {
        self.set("sasl.username", user).set("sasl.password", password)
    }
}

/// As a JAAS line spells a value.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keytab_becomes_a_jaas_line_that_no_name_can_break() {
        let sasl = Sasl::kerberos_keytab("kafka", "etl@EXAMPLE.COM", r#"/keys/a\b" c"#);
        let options = r#"useKeyTab=true keyTab="/keys/a\\b\" c" principal="etl@EXAMPLE.COM";"#;
        assert_eq!(
            sasl.values.get("sasl.jaas.config"),
            Some(&*format!("{KERBEROS_MODULE} required {options}"))
        );
        assert_eq!(
            (sasl.mechanism(), sasl.values.get("sasl.kerberos.service.name")),
            ("GSSAPI", Some("kafka"))
        );
    }
}

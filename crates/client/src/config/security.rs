//! Which security keys a client has. `kasen-tls` and `kasen-sasl` judge their values.

use std::collections::BTreeMap;

use super::{ClientConfig, Sasl, Tls};
use crate::{Error, Result};

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";

/// In these lists, a final dot stands for every key that begins so.
const TLS_KEYS: &[&str] = &[
    "enable.ssl.certificate.verification",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.cipher.suites",
    "ssl.crl.location",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.engine.factory.class",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.key.pem",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.provider",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];

const SASL_KEYS: &[&str] = &[
    "java.security.auth.login.config",
    "java.security.krb5.conf",
    "sasl.client.callback.handler.class",
    "sasl.jaas.config",
    "sasl.kerberos.service.name",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
    "sasl.login.refresh.buffer.seconds",
    "sasl.login.refresh.min.period.seconds",
    "sasl.login.refresh.window.factor",
    "sasl.login.refresh.window.jitter",
    "sasl.login.retry.backoff.max.ms",
    "sasl.login.retry.backoff.ms",
    "sasl.oauthbearer.assertion.",
    "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.credentials.client.secret",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.header.urlencode",
    "sasl.oauthbearer.jwt.retriever.class",
    "sasl.oauthbearer.jwt.validator.class",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.password",
    "sasl.username",
];

/// They tune Java's own machinery, or only a broker reads them.
const HARMLESS_KEYS: &[&str] = &[
    "sasl.enabled.mechanisms",
    "sasl.kerberos.kinit.cmd",
    "sasl.kerberos.min.time.before.relogin",
    "sasl.kerberos.ticket.renew.jitter",
    "sasl.kerberos.ticket.renew.window.factor",
    "sasl.oauthbearer.clock.skew.seconds",
    "sasl.oauthbearer.expected.audience",
    "sasl.oauthbearer.expected.issuer",
    "sasl.oauthbearer.jwks.endpoint.",
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.sub.claim.name",
    "ssl.client.auth",
    "ssl.keymanager.algorithm",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
];

fn is_among(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| key == *known || known.ends_with('.') && key.starts_with(known))
}

/// Moves the security keys from `properties` into `config`, and returns those that have no effect.
pub(super) fn take_keys(
    properties: &mut BTreeMap<String, String>,
    config: &mut ClientConfig,
) -> Result<Vec<String>> {
    let protocol = properties.remove(PROTOCOL).map(|name| name.trim().to_ascii_uppercase());
    let (has_tls, has_sasl) = match protocol.as_deref() {
        None | Some("PLAINTEXT") => (false, false),
        Some("SSL") => (true, false),
        Some("SASL_PLAINTEXT") => (false, true),
        Some("SASL_SSL") => (true, true),
        Some(_) => {
            return Err(Error::Config(format!(
                "{PROTOCOL} must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
            )));
        }
    };
    // librdkafka's spelling.
    if let Some(mechanism) = properties.remove("sasl.mechanisms") {
        properties.entry(MECHANISM.into()).or_insert(mechanism);
    }
    config.tls = has_tls.then(Tls::new);
    config.sasl =
        has_sasl.then(|| Sasl::by(properties.remove(MECHANISM).as_deref().map_or("GSSAPI", str::trim)));

    let is_ours = |key: &String, _: &mut String| {
        [TLS_KEYS, SASL_KEYS, HARMLESS_KEYS, &[MECHANISM]].iter().any(|keys| is_among(key, keys))
    };
    let mut unused = Vec::new();
    for (key, value) in properties.extract_if(.., is_ours) {
        let value = value.trim();
        if has_tls && is_among(&key, TLS_KEYS) {
            config.tls = config.tls.take().map(|tls| tls.set(&key, value));
        } else if has_sasl && is_among(&key, SASL_KEYS) {
            config.sasl = config.sasl.take().map(|sasl| sasl.set(&key, value));
        } else if value.is_empty() {
            // It asks for nothing.
        } else if protocol.is_none() && !is_among(&key, HARMLESS_KEYS) {
            // Java would connect without any protection, which whoever wrote the key can hardly have meant.
            return Err(Error::Config(format!(
                "{key} has no effect without {PROTOCOL}; set that to SSL, SASL_SSL or SASL_PLAINTEXT"
            )));
        } else {
            unused.push(key);
        }
    }
    Ok(unused)
}

/// For keys that were set in code.
pub(super) fn validate(config: &ClientConfig) -> Result<()> {
    let tls = config.tls.iter().flat_map(|tls| tls.properties().keys()).map(|key| (key, TLS_KEYS, "Tls"));
    let sasl = config.sasl.iter().flat_map(Sasl::keys).map(|key| (key, SASL_KEYS, "Sasl"));
    match tls.chain(sasl).find(|(key, known, _)| !is_among(key, known)) {
        Some((key, _, owner)) => {
            Err(Error::Config(format!("{owner}::set cannot set {key}; correct or remove it")))
        }
        None => Ok(()),
    }
}

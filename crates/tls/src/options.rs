//! The settings that both ends have: versions, cipher suites, and those that only mean something to Java.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::Clock;
use kasen_wire::access::Properties;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::UnixTime;
use rustls::time_provider::TimeProvider;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use crate::TlsError;
use crate::trust::Role;

const DEFAULT_ENGINE: &str = "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory";

/// The meaning of `key`'s value, in any letter case. The first choice is the default.
pub(crate) fn choice<T: Copy>(
    properties: &Properties,
    key: &str,
    choices: &[(&str, T)],
) -> Result<T, TlsError> {
    let value = properties.get(key).map_or(choices[0].0, str::trim);
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
        TlsError::new(format!("{key}={value:?} is not allowed; use one of {names:?}"))
    })
}

/// Whether a client's certificate is required. None if it is not even asked for.
pub(crate) fn client_auth(properties: &Properties) -> Result<Option<bool>, TlsError> {
    choice(
        properties,
        "ssl.client.auth",
        &[("none", None), ("requested", Some(false)), ("required", Some(true))],
    )
}

/// Has only the cipher suites of the enabled versions, which is how rustls learns of both.
pub(crate) fn provider(properties: &Properties, role: Role) -> Result<Arc<CryptoProvider>, TlsError> {
    refuse_what_cannot_be_given(properties)?;
    let mut provider = aws_lc_rs::default_provider();
    let known = provider.cipher_suites.clone();
    if properties.filled("ssl.cipher.suites").is_some() {
        let find = |name| known.iter().copied().find(|suite| standard_name(suite) == name).ok_or(name);
        let unknown =
            Vec::from_iter(list(properties, "ssl.cipher.suites").filter_map(|name| find(name).err()));
        if !unknown.is_empty() {
            tracing::warn!("ssl.cipher.suites lists {unknown:?}, which Kasen does not offer");
        }
        provider.cipher_suites = list(properties, "ssl.cipher.suites").flat_map(find).collect();
    }
    let versions = versions(properties, role)?;
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    if provider.cipher_suites.is_empty() {
        let usable = known.iter().filter(|suite| versions.contains(&suite.version())).map(standard_name);
        return Err(TlsError::new(format!(
            "ssl.cipher.suites lists nothing that Kasen offers under ssl.enabled.protocols; choose from {}",
            Vec::from_iter(usable).join(",")
        )));
    }
    Ok(Arc::new(provider))
}

fn versions(properties: &Properties, role: Role) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let mut versions = Vec::new();
    for name in list(properties, "ssl.enabled.protocols") {
        match name {
            "TLSv1.2" => versions.push(&TLS12),
            "TLSv1.3" => versions.push(&TLS13),
            // Old files list them, and Java too has turned them off.
            "TLSv1" | "TLSv1.1" | "SSLv3" | "SSLv2Hello" => {}
            _ => {
                return Err(TlsError::new(format!(
                    "ssl.enabled.protocols lists {name:?}; use TLSv1.2 or TLSv1.3"
                )));
            }
        }
    }
    if properties.filled("ssl.enabled.protocols").is_none() {
        versions = vec![&TLS12, &TLS13];
    }
    let protocols = [("TLSv1.3", false), ("TLSv1.2", true), ("TLS", false), ("SSL", false)];
    if choice(properties, "ssl.protocol", &protocols)? && role == Role::Client && versions.contains(&&TLS12) {
        versions = vec![&TLS12];
    }
    if versions.is_empty() {
        return Err(TlsError::new(
            "ssl.enabled.protocols lists only unsafe versions; add TLSv1.2 or TLSv1.3",
        ));
    }
    Ok(versions)
}

fn refuse_what_cannot_be_given(properties: &Properties) -> Result<(), TlsError> {
    for key in properties.keys() {
        let Some(value) = properties.filled(key) else { continue };
        let reason = match key {
            "ssl.engine.factory.class" if value != DEFAULT_ENGINE => "Kasen runs no Java classes",
            "ssl.provider" if value.to_ascii_uppercase().contains("FIPS") => "Kasen has no FIPS mode",
            "ssl.crl.location" => "Kasen reads no revocation lists",
            "enable.ssl.certificate.verification" if !value.eq_ignore_ascii_case("true") => {
                "Kasen always checks certificates, so put the server's own in the trust store"
            }
            _ => continue,
        };
        return Err(TlsError::new(format!(
            "{key}={value:?} cannot be honoured: {reason}; remove the setting"
        )));
    }
    Ok(())
}

fn list<'a>(properties: &'a Properties, key: &str) -> impl Iterator<Item = &'a str> {
    properties.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn standard_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// The time by which certificates expire.
pub(crate) struct WallClock(pub(crate) Arc<dyn Clock>);

impl WallClock {
    pub(crate) fn now(&self) -> UnixTime {
        UnixTime::since_unix_epoch(Duration::from_millis(self.0.now_ms().max(0).cast_unsigned()))
    }
}

impl TimeProvider for WallClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(self.now())
    }
}

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WallClock")
    }
}

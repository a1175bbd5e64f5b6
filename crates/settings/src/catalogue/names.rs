//! Broker settings whose names have a variable part: a listener, a SASL mechanism or a provider.

use super::BROKER;
use crate::{Key, Support};

const MECHANISMS: [&str; 5] = ["gssapi", "oauthbearer", "plain", "scram-sha-256", "scram-sha-512"];
const NODE_WIDE_SASL_KEYS: [&str; 5] = [
    "sasl.login.timeout.ms",
    "sasl.mechanism.controller.protocol",
    "sasl.mechanism.inter.broker.protocol",
    "sasl.scram.initial.users",
    "sasl.server.max.receive.size",
];

/// The parts of `listener.name.LISTENER.[MECHANISM.]KEY`.
#[derive(Clone, Copy)]
pub(crate) struct Prefixed<'a> {
    pub listener: &'a str,
    pub mechanism: Option<&'static str>,
    pub key: &'a str,
}

impl<'a> Prefixed<'a> {
    pub fn parse(name: &'a str) -> Option<Prefixed<'a>> {
        let (listener, rest) = name.strip_prefix("listener.name.")?.split_once('.')?;
        let (first, key) = rest.split_once('.').unwrap_or_default();
        let mechanism = MECHANISMS.into_iter().find(|known| known.eq_ignore_ascii_case(first));
        Some(Prefixed { listener, mechanism, key: if mechanism.is_some() { key } else { rest } })
    }
}

/// The name of `key` for one listener, or one mechanism on it.
pub(crate) fn prefixed(listener: &str, mechanism: Option<&str>, key: &str) -> String {
    let mechanism = mechanism.map(|name| name.to_lowercase() + ".").unwrap_or_default();
    format!("listener.name.{}.{mechanism}{key}", listener.to_lowercase())
}

/// A setting's name with those of its listener and mechanism, whose case does not matter, in lower case.
pub(crate) fn canonical_name(name: &str) -> String {
    Prefixed::parse(name).map_or_else(|| name.to_owned(), |at| prefixed(at.listener, at.mechanism, at.key))
}

/// Whether each listener and mechanism may have its own value of `key`.
pub(crate) fn is_about_logins(key: &str) -> bool {
    key == "connections.max.reauth.ms" || (key.starts_with("sasl.") && !NODE_WIDE_SASL_KEYS.contains(&key))
}

/// The key that governs a broker setting.
pub(crate) fn broker_key(name: &str) -> Option<&'static Key> {
    if name.starts_with("remote.storage.option.") {
        return BROKER.get("remote.storage.option.*");
    }
    if let Some((_provider, rest)) =
        name.strip_prefix("config.providers.").and_then(|rest| rest.split_once('.'))
    {
        return BROKER.get(&format!("config.providers.*.{rest}"));
    }
    let Some(Prefixed { mechanism, key: name, .. }) = Prefixed::parse(name) else {
        return BROKER.get(name);
    };
    let is_per_listener =
        name.starts_with("ssl.") || ["max.connections", "max.connection.creation.rate"].contains(&name);
    let takes_prefix = is_about_logins(name) || (is_per_listener && mechanism.is_none());
    BROKER.get(name).filter(|key| takes_prefix || key.support != Support::Honoured)
}

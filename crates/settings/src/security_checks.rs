//! Security settings that contradict each other or would do nothing, at the start and as live changes.

use crate::catalogue::{BROKER, Prefixed, broker_key, is_about_logins};
use crate::error::excerpt;
use crate::key::list_items;
use crate::layers::Values;
use crate::security::{CLIENT_AUTH, JAAS, given_for};
use crate::{Key, Notice, Protocol, Settings, SettingsError, Support};

const MECHANISMS: &str = "sasl.enabled.mechanisms";
const INTER_BROKER: &str = "security.inter.broker.protocol";

impl Key {
    /// Whether Kafka stores a live change of this key, while in Kasen a new value needs a restart.
    pub fn needs_restart(&self) -> bool {
        let is_security = self.name.starts_with("ssl.")
            || self.name.starts_with("sasl.")
            || self.name == "config.providers";
        self.support == Support::Honoured && is_security && !self.is_about_stores()
    }

    fn is_about_stores(&self) -> bool {
        self.name.starts_with("ssl.key") || self.name.starts_with("ssl.truststore.")
    }
}

/// Why a live change of `name` could not take effect on any node.
pub(crate) fn live_obstacle(name: &str, key: &Key) -> Option<String> {
    if key.needs_restart() {
        return Some("cannot change while the node runs; set it in the settings file and restart".to_owned());
    }
    let lacks_prefix =
        key.support == Support::Honoured && key.is_about_stores() && Prefixed::parse(name).is_none();
    lacks_prefix.then(|| format!("changes for one listener at a time; write listener.name.NAME.{name}"))
}

impl Settings {
    pub(crate) fn check_security(&self, notices: &mut Vec<Notice>) -> Result<(), SettingsError> {
        let inter_broker = self.listeners.iter().find(|at| at.name == self.replication.inter_broker_listener);
        if let Some(listener) = inter_broker {
            if self.layers.given(INTER_BROKER).is_some_and(|wanted| wanted != listener.protocol.name()) {
                let remedy = format_args!(
                    "followers fetch from {}, which uses {}; add a listener with this protocol, or set only \
                     inter.broker.listener.name",
                    listener.name, listener.protocol
                );
                return Err(self.layers.invalid(INTER_BROKER, remedy));
            }
            self.check_mechanism("sasl.mechanism.inter.broker.protocol", &listener.name)?;
        }
        if let Some(listener) = self.listeners.iter().find(|at| at.is_controller) {
            self.check_mechanism("sasl.mechanism.controller.protocol", &listener.name)?;
        }
        notices.extend(self.layers.fixed.iter().filter_map(|(name, value)| self.doubt(name, value)));
        Ok(())
    }

    /// Nodes log in to each other on `listener` with the mechanism that `key` names.
    fn check_mechanism(&self, key: &str, listener: &str) -> Result<(), SettingsError> {
        let protocol = self.protocol_of(listener);
        let given = given_for(&self.layers, listener, protocol, None, MECHANISMS);
        let (name, enabled) = given.unwrap_or_else(|| (MECHANISMS.to_owned(), self.layers.text(MECHANISMS)));
        if !protocol.has_sasl() || list_items(enabled).any(|mechanism| mechanism == self.layers.text(key)) {
            return Ok(());
        }
        let enabled = excerpt(self.layers.shown(&name, enabled));
        let remedy =
            format_args!("nodes log in with it on {listener}, so choose one of {name}, which is {enabled}");
        Err(self.layers.invalid(key, remedy))
    }

    /// Kafka starts without a word when one of these asks for protection and gives none.
    fn doubt(&self, name: &str, value: &str) -> Option<Notice> {
        let key = broker_key(name).filter(|key| key.support == Support::Honoured)?;
        let at = Prefixed::parse(name);
        let is_used = |has: fn(Protocol) -> bool| match at {
            Some(at) => has(self.protocol_of(at.listener)),
            None => self.listener_names().iter().any(|listener| has(self.protocol_of(listener))),
        };
        let has_authorizer = self.security.authorizer.is_some();
        let problem = match key.name {
            _ if value.is_empty() || key.default == Some(value) || self.missing_listener(name).is_some() => {
                return None;
            }
            "super.users" if !has_authorizer => {
                "has no effect, as everybody may do everything; set authorizer.class.name"
            }
            "super.users" if value.replace(' ', "").contains(",User:") => {
                "has a comma before User:, which makes two principals one; separate them with semicolons"
            }
            JAAS if at.is_none_or(|at| at.mechanism.is_none()) => {
                "has no effect without a listener and a mechanism; write listener.name.NAME.plain.sasl.jaas.config"
            }
            CLIENT_AUTH if at.is_none() && !self.listeners.iter().any(|at| at.protocol == Protocol::Ssl) => {
                "has no effect, as it is for SSL listeners; for another, write listener.name.NAME.ssl.client.auth"
            }
            key if key.starts_with("ssl.") && !is_used(Protocol::has_tls) => {
                "has no effect without TLS; choose SSL or SASL_SSL in listener.security.protocol.map"
            }
            key if is_about_logins(key) && !is_used(Protocol::has_sasl) => {
                "has no effect without SASL; choose SASL_SSL or SASL_PLAINTEXT in listener.security.protocol.map"
            }
            _ => return None,
        };
        Some(Notice::Doubtful(format!("{} {problem}", excerpt(name))))
    }

    /// Those that the node binds or calls.
    fn listener_names(&self) -> Vec<String> {
        let bound = self.listeners.iter().map(|at| at.name.clone());
        let called = self.controller_listener.clone().filter(|_| !self.is_controller);
        bound.chain(called).chain(self.http.has_tls().then(|| crate::HTTP_LISTENER.to_owned())).collect()
    }

    /// What is wrong with `name`, if it asks something of a listener that this node does not have.
    pub(crate) fn missing_listener(&self, name: &str) -> Option<Notice> {
        let at = Prefixed::parse(name)?;
        BROKER.get(at.key).filter(|key| key.support == Support::Honoured)?;
        let listeners = if at.key.starts_with("max.") {
            self.listeners.iter().map(|at| at.name.clone()).collect()
        } else {
            self.listener_names()
        };
        let is_missing = !listeners.contains(&at.listener.to_uppercase());
        is_missing.then(|| Notice::NoSuchListener { key: name.to_owned(), listeners })
    }

    /// Refuses a live value that this node would store and then ignore. One that is in force asks for nothing.
    pub(crate) fn check_takes_effect(&self, name: &str, key: &Key, value: &str) -> Result<(), SettingsError> {
        let at = Prefixed::parse(name);
        let lacks_tls =
            at.is_some_and(|at| key.name.starts_with("ssl.") && !self.protocol_of(at.listener).has_tls());
        let lacks_tls = (lacks_tls && key.support == Support::Honoured)
            .then(|| "is for a listener without TLS; name one that has it".to_owned());
        let Some(obstacle) = live_obstacle(name, key).or(lacks_tls) else { return Ok(()) };
        let fixed = self.layers.without_live();
        let given = match at {
            Some(at) => given_for(&fixed, at.listener, self.protocol_of(at.listener), at.mechanism, at.key)
                .map(|(_, value)| value),
            None => fixed.given(name),
        };
        // A secret is never compared, or an admin could guess it here.
        let is_secret = given.is_some() && (key.kind == crate::Kind::Password || !fixed.provided.is_empty());
        if !is_secret && given.or(key.default).unwrap_or_default() == value {
            return Ok(());
        }
        Err(SettingsError(format!("{} {obstacle}", excerpt(name))))
    }
}

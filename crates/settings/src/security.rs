//! The typed settings for logins and permissions, and the `ssl.*` and `sasl.*` values of each listener.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::catalogue::{BROKER, is_about_logins, prefixed};
use crate::layers::{Layers, Values};
use crate::{HTTP_LISTENER, Listener, Protocol, Secret, Settings, Support};

pub(crate) const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
pub(crate) const CLIENT_AUTH: &str = "ssl.client.auth";
pub(crate) const JAAS: &str = "sasl.jaas.config";
/// The system properties of a JVM that are settings here.
pub(crate) const JAVA_PROPERTIES: [&str; 2] = ["java.security.auth.login.config", "java.security.krb5.conf"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecuritySettings {
    /// None if everybody may do everything.
    pub authorizer: Option<AuthorizerSettings>,
    pub inter_broker_mechanism: String,
    pub controller_mechanism: String,
    pub failed_login_delay: Duration,
    pub login_timeout: Duration,
    pub max_login_frame_bytes: usize,
    /// In the syntax of kafka-storage's `--add-scram`, separated by commas. Empty for none.
    pub initial_users: Secret,
    pub audit_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthorizerSettings {
    /// Each is `TYPE:NAME`.
    pub super_users: Vec<String>,
    pub allow_if_no_acl: bool,
}

impl SecuritySettings {
    pub(crate) fn read(layers: &Layers) -> SecuritySettings {
        SecuritySettings {
            authorizer: layers.optional("authorizer.class.name").map(|_| AuthorizerSettings {
                super_users: super_users(layers.text("super.users")).map(String::from).collect(),
                allow_if_no_acl: layers.get("allow.everyone.if.no.acl.found"),
            }),
            inter_broker_mechanism: layers.get("sasl.mechanism.inter.broker.protocol"),
            controller_mechanism: layers.get("sasl.mechanism.controller.protocol"),
            failed_login_delay: layers.millis("connection.failed.authentication.delay.ms"),
            login_timeout: layers.millis("sasl.login.timeout.ms"),
            max_login_frame_bytes: layers
                .limit("sasl.server.max.receive.size")
                .map_or(usize::MAX, |bytes| bytes as usize),
            initial_users: Secret::from(layers.text("sasl.scram.initial.users")),
            audit_file: layers.optional("audit.log.file").map(PathBuf::from),
        }
    }
}

/// Semicolons separate them, because a certificate's subject has commas.
pub(crate) fn super_users(text: &str) -> impl Iterator<Item = &str> {
    text.split(';').map(str::trim).filter(|principal| !principal.is_empty())
}

/// The given value of `key` that holds on a listener, with the name under which it was given.
pub(crate) fn given_for<'a>(
    layers: &'a Layers,
    listener: &str,
    protocol: Protocol,
    mechanism: Option<&str>,
    key: &str,
) -> Option<(String, &'a str)> {
    // As in Kafka, where one file often serves an SSL listener beside a SASL_SSL one.
    let needs_listener = key == CLIENT_AUTH && protocol == Protocol::SaslSsl;
    let names = [
        mechanism.map(|_| prefixed(listener, mechanism, key)),
        (key != JAAS).then(|| prefixed(listener, None, key)),
        (key != JAAS && !needs_listener).then(|| key.to_owned()),
    ];
    names.into_iter().flatten().find_map(|name| layers.given(&name).map(|value| (name, value)))
}

pub(crate) fn client_auth<'a>(layers: &'a Layers, listener: &Listener) -> &'a str {
    let given = given_for(layers, &listener.name, listener.protocol, None, CLIENT_AUTH);
    given.filter(|_| listener.protocol.has_tls()).map_or("none", |(_, value)| value)
}

pub(crate) fn demands_login(layers: &Layers, listener: &Listener) -> bool {
    listener.protocol.has_sasl() || client_auth(layers, listener) == "required"
}

impl Settings {
    /// Also for the controllers' listener on a node that only calls it, and for [`HTTP_LISTENER`].
    pub fn protocol_of(&self, listener: &str) -> Protocol {
        let listener = listener.to_uppercase();
        match self.listeners.iter().find(|at| at.name == listener) {
            Some(own) => own.protocol,
            None if self.is_https(&listener) => Protocol::Ssl,
            None => Protocol::of(&self.layers, &listener).ok().flatten().unwrap_or(Protocol::Plaintext),
        }
    }

    /// The values for TLS and logins that were given for a listener, or one mechanism on it, without prefixes.
    /// `listener.name` is the listener's name.
    pub fn security_values(&self, listener: &str, mechanism: Option<&str>) -> BTreeMap<String, String> {
        let (listener, protocol) = (listener.to_uppercase(), self.protocol_of(listener));
        let is_passed_on =
            |name: &str| name.starts_with("ssl.") || is_about_logins(name) || JAVA_PROPERTIES.contains(&name);
        let keys = BROKER.keys().filter(|key| key.support == Support::Honoured && is_passed_on(key.name));
        let value = |key: &str| {
            if self.is_https(&listener) {
                return self.https_value(key);
            }
            given_for(&self.layers, &listener, protocol, mechanism, key).map(|(_, value)| value)
        };
        let mut values: BTreeMap<_, _> =
            keys.filter_map(|key| Some((key.name.to_owned(), value(key.name)?.to_owned()))).collect();
        values.insert("listener.name".to_owned(), listener);
        values
    }

    pub(crate) fn is_https(&self, listener: &str) -> bool {
        listener == HTTP_LISTENER && self.http.has_tls()
    }

    /// HTTPS borrows from a TLS listener, so that a certificate names the same user on both.
    fn https_value(&self, key: &str) -> Option<&str> {
        let layers = &self.layers;
        let counts = |at: &Listener| self.http.login_listeners.contains(&at.name);
        let takes_certificates = |at: &Listener| counts(at) && at.protocol == Protocol::Ssl;
        let with_tls = self.listeners.iter().filter(|at| at.protocol.has_tls());
        let model = with_tls.min_by_key(|at| (!takes_certificates(at), !counts(at), at.is_controller));
        layers.given(&prefixed(HTTP_LISTENER, None, key)).or_else(|| match model {
            _ if key == CLIENT_AUTH => {
                Some(if model.is_some_and(takes_certificates) { "requested" } else { "none" })
            }
            Some(model) => given_for(layers, &model.name, model.protocol, None, key).map(|(_, value)| value),
            None => layers.given(key),
        })
    }
}

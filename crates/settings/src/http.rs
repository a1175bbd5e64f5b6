//! Where a node answers HTTP, and whether that asks for a login.

use std::fmt;

use crate::layers::{Layers, Values};
use crate::security::demands_login;
use crate::{Address, Listener, SettingsError};

/// The listener's name under which HTTPS has its settings, as in `listener.name.http.ssl.keystore.location`.
pub const HTTP_LISTENER: &str = "HTTP";
const KEY: &str = "http.listeners";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HttpSettings {
    pub listeners: Vec<HttpListener>,
    /// Nobody chose the port, so a free one may stand in for it.
    pub any_port_will_do: bool,
    /// In lower case.
    pub allowed_hosts: Vec<String>,
    /// Some listener for the node's callers has SASL, or requires a certificate.
    pub demands_login: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpListener {
    pub address: Address,
    pub is_tls: bool,
}

impl HttpListener {
    fn parse(url: &str) -> Option<HttpListener> {
        let (scheme, rest) =
            url.split_once("://").filter(|(scheme, _)| ["http", "https"].contains(scheme))?;
        Some(HttpListener { address: Address::parse(rest.trim_end_matches('/'))?, is_tls: scheme == "https" })
    }
}

impl fmt::Display for HttpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_tls { "https" } else { "http" }, self.address)
    }
}

impl HttpSettings {
    pub(crate) fn read(layers: &Layers, kafka: &[Listener]) -> Result<HttpSettings, SettingsError> {
        let listeners: Option<Vec<_>> = layers.list(KEY).into_iter().map(HttpListener::parse).collect();
        let mut listeners = listeners.ok_or_else(|| {
            layers.invalid(KEY, "expected http://HOST:PORT or https://HOST:PORT, or nothing to turn HTTP off")
        })?;
        let any_port_will_do = layers.given(KEY).is_none();
        if any_port_will_do && kafka.iter().any(|listener| listener.bind.port == listeners[0].address.port) {
            listeners[0].address.port = 0;
        }
        let settings = HttpSettings {
            listeners,
            any_port_will_do,
            allowed_hosts: layers.list("http.allowed.hosts").into_iter().map(str::to_lowercase).collect(),
            demands_login: for_callers(kafka).any(|listener| demands_login(layers, listener)),
        };
        if settings.has_tls() && kafka.iter().any(|listener| listener.name == HTTP_LISTENER) {
            let remedy =
                format_args!("HTTPS has its settings under the name {HTTP_LISTENER}; choose another");
            return Err(layers.invalid("listeners", remedy));
        }
        Ok(settings)
    }

    pub fn has_tls(&self) -> bool {
        self.listeners.iter().any(|listener| listener.is_tls)
    }
}

/// The listeners for clients, or a controller's own if it has none.
pub(crate) fn for_callers(listeners: &[Listener]) -> impl Iterator<Item = &Listener> {
    let is_broker = listeners.iter().any(|at| !at.is_controller);
    listeners.iter().filter(move |at| at.is_controller != is_broker)
}

//! Where a node answers HTTP, and whether that asks for a login.

use std::fmt;

use crate::cluster::inter_broker_listener;
use crate::layers::{Layers, Values};
use crate::security::{client_auth, demands_login};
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
    /// The names of the listeners whose users and certificates count.
    pub login_listeners: Vec<String>,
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
            login_listeners: login_listeners(layers, kafka)?,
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

/// HTTP may be reachable from where a listener is not, so by default it is never the easier way to a user.
fn login_listeners(layers: &Layers, kafka: &[Listener]) -> Result<Vec<String>, SettingsError> {
    const CHOICE: &str = "http.login.listeners";
    let has_users = |at: &&Listener| at.protocol.has_sasl() || client_auth(layers, at) != "none";
    let chosen = Vec::from_iter(layers.list(CHOICE).into_iter().map(str::to_uppercase));
    if let Some(name) = chosen.iter().find(|name| !kafka.iter().filter(has_users).any(|at| at.name == **name))
    {
        return Err(
            layers.invalid(CHOICE, format_args!("{name} is not a listener of this node with a login"))
        );
    } else if !chosen.is_empty() {
        return Ok(chosen);
    }
    let (mut all, for_nodes) =
        (Vec::from_iter(for_callers(kafka).filter(has_users)), inter_broker_listener(layers, kafka));
    if all.iter().any(|at| at.name != for_nodes) {
        all.retain(|at| at.name != for_nodes);
    }
    all.retain(|at| !(at.protocol.has_sasl() && client_auth(layers, at) == "required"));
    Ok(all.into_iter().map(|at| at.name.clone()).collect())
}

/// The listeners for clients, or a controller's own if it has none.
fn for_callers(listeners: &[Listener]) -> impl Iterator<Item = &Listener> {
    let is_broker = listeners.iter().any(|at| !at.is_controller);
    listeners.iter().filter(move |at| at.is_controller != is_broker)
}

//! Who a caller is, and what it may do.

mod access;
pub mod audit;
pub mod certificates;
mod dialer;
pub mod login;
pub mod users;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub use access::{Identity, OWN_SERVICES, Policy, is_allowed};
use certificates::Certificates;
use dialer::Dialer;
use kasen_env::{Env, Network};
use kasen_sasl::{Credentials, Server, SetupError};
use kasen_settings::Settings;
use kasen_wire::access::Properties;

use crate::{Broker, StartError};

pub struct Security {
    pub certificates: Arc<Certificates>,
    /// For each listener that has SASL.
    logins: BTreeMap<String, Logins>,
    pub to_controllers: Arc<dyn Network>,
    pub to_brokers: Arc<dyn Network>,
    node: Arc<OnceLock<Weak<Broker>>>,
}

struct Logins {
    server: Server,
    /// `connections.max.reauth.ms`, for each mechanism that has one.
    max_sessions: BTreeMap<&'static str, Duration>,
}

impl Security {
    pub async fn new(
        env: &Env,
        settings: &Settings,
        certificates: Arc<Certificates>,
    ) -> Result<Security, StartError> {
        let (node, mut logins) = (Arc::default(), BTreeMap::new());
        for listener in settings.listeners.iter().filter(|listener| listener.protocol.has_sasl()) {
            let ready = Logins::new(env, settings, &listener.name, &node).await;
            logins.insert(listener.name.clone(), ready.map_err(|cause| unusable(&listener.name, cause))?);
        }
        let dialer = |listener, mechanism| network_to(env, settings, &certificates, listener, mechanism);
        // A controller without a listener is alone for good, and needs no credentials of its own.
        let controllers = settings.controller_listener.as_deref();
        let brokers = Some(&*settings.replication.inter_broker_listener);
        let brokers =
            brokers.filter(|_| settings.is_broker && (controllers.is_some() || !settings.is_controller));
        Ok(Security {
            to_controllers: dialer(controllers, &settings.security.controller_mechanism)?,
            to_brokers: dialer(brokers, &settings.security.inter_broker_mechanism)?,
            certificates,
            logins,
            node,
        })
    }

    /// Call it before any listener accepts.
    pub fn attach(broker: &Arc<Broker>) {
        broker.security.node.get_or_init(|| Arc::downgrade(broker));
        tokio::spawn(broker.until_stopped(certificates::watch(broker.clone())));
    }

    pub fn server(&self, listener: &str) -> Option<&Server> {
        self.logins.get(listener).map(|logins| &logins.server)
    }

    fn max_session(&self, listener: &str, mechanism: &str) -> Option<Duration> {
        self.logins.get(listener)?.max_sessions.get(mechanism).copied()
    }
}

impl Logins {
    async fn new(
        env: &Env,
        settings: &Settings,
        listener: &str,
        node: &Arc<OnceLock<Weak<Broker>>>,
    ) -> Result<Logins, SetupError> {
        let values =
            |mechanism: Option<&str>| Properties::from(settings.security_values(listener, mechanism));
        let server = Server::new(env, values, users::source(env, settings, listener, node.clone())?).await?;
        let max_sessions = server.mechanisms().into_iter().filter_map(|mechanism| {
            let ms = values(Some(mechanism)).get("connections.max.reauth.ms")?.parse().ok();
            Some((mechanism, Duration::from_millis(ms.filter(|&ms| ms > 0)?)))
        });
        Ok(Logins { max_sessions: max_sessions.collect(), server })
    }
}

fn network_to(
    env: &Env,
    settings: &Settings,
    certificates: &Certificates,
    listener: Option<&str>,
    mechanism: &str,
) -> Result<Arc<dyn Network>, StartError> {
    let Some(listener) = listener else { return Ok(env.net.clone()) };
    let protocol = settings.protocol_of(listener);
    if !protocol.has_tls() && !protocol.has_sasl() {
        return Ok(env.net.clone());
    }
    let connector =
        protocol.has_tls().then(|| certificates.connector(listener).expect("it was loaded").clone());
    let credentials = protocol.has_sasl().then(|| {
        Credentials::new(env, mechanism, &settings.security_values(listener, Some(mechanism)).into())
    });
    let credentials = credentials.transpose().map_err(|cause| unusable(listener, cause))?;
    Ok(Arc::new(Dialer::new(env.net.clone(), listener, connector, credentials)))
}

fn unusable(listener: &str, cause: SetupError) -> StartError {
    StartError::Security { listener: listener.to_owned(), cause: cause.to_string() }
}

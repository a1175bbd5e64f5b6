//! The node's certificates, which follow their files and the live settings without a restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::{Blocking, Env};
use kasen_settings::{HTTP_LISTENER, Settings};
use kasen_tls::{Acceptor, Connector, Renewal, Sources, TlsError};
use kasen_wire::access::Properties;
use kasen_wire::{ApiError, ErrorCode};

use crate::{Broker, StartError};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Refused files are tried again, since a certificate may only be early.
const POLLS_BETWEEN_ATTEMPTS: u64 = 30;

/// By the name of the listener.
pub struct Certificates(BTreeMap<String, Ends>);

struct Ends {
    acceptor: Option<Arc<Acceptor>>,
    /// For calls to the listener of this name on other nodes.
    connector: Option<Arc<Connector>>,
}

impl Certificates {
    pub fn load(env: &Env, settings: &Settings) -> Result<Certificates, StartError> {
        let served = Vec::from_iter(settings.listeners.iter().map(|it| it.name.as_str()));
        let served = [served, Vec::from_iter(settings.http.has_tls().then_some(HTTP_LISTENER))].concat();
        let inter_broker = settings.is_broker.then_some(settings.replication.inter_broker_listener.as_str());
        let called = Vec::from_iter(inter_broker.into_iter().chain(settings.controller_listener.as_deref()));
        let load = |listener: &str| {
            let values = values(settings, listener);
            let acceptor = served.contains(&listener).then(|| Acceptor::new(&values, env)).transpose()?;
            let connector = called.contains(&listener).then(|| Connector::new(&values, env)).transpose()?;
            Ok::<_, TlsError>(Ends { acceptor: acceptor.map(Arc::new), connector: connector.map(Arc::new) })
        };
        let mut all = BTreeMap::new();
        for &name in served.iter().chain(&called) {
            if settings.protocol_of(name).has_tls() && !all.contains_key(name) {
                let failure = |cause: TlsError| StartError::Security {
                    listener: name.into(),
                    cause: cause.to_string(),
                };
                all.insert(name.to_owned(), load(name).map_err(failure)?);
            }
        }
        Ok(Certificates(all))
    }

    pub fn acceptor(&self, listener: &str) -> Option<&Arc<Acceptor>> {
        self.0.get(listener)?.acceptor.as_ref()
    }

    pub fn connector(&self, listener: &str) -> Option<&Arc<Connector>> {
        self.0.get(listener)?.connector.as_ref()
    }
}

impl Ends {
    /// Both ends change, or neither.
    fn prepare(&self, sources: &Sources) -> Result<Vec<Renewal<'_>>, TlsError> {
        let accepting = self.acceptor.iter().map(|end| end.prepare(sources));
        let connecting = self.connector.iter().map(|end| end.prepare(sources));
        accepting.chain(connecting).filter_map(Result::transpose).collect()
    }
}

fn values(settings: &Settings, listener: &str) -> Properties {
    settings.security_values(listener, None).into()
}

fn pool(broker: &Broker) -> Blocking {
    broker.env.scheduler.blocking_pool("certificates", 1)
}

/// Tries the certificates of each listener that an admin request touches, even with the value it had.
pub async fn check_change(broker: &Broker, proposed: &Settings, keys: &[&str]) -> Result<(), ApiError> {
    for listener in broker.security.certificates.0.keys() {
        let prefix = format!("listener.name.{}.ssl.", listener.to_lowercase());
        let new = values(proposed, listener);
        if new == values(&broker.live_settings(), listener)
            && !keys.iter().any(|key| key.starts_with(&prefix))
        {
            continue;
        }
        let (certificates, env, name) =
            (broker.security.certificates.clone(), broker.env.clone(), listener.clone());
        let attempt = move || certificates.0[&name].prepare(&Sources::read(&new, &env)?).map(drop);
        pool(broker).run(attempt).await.map_err(|cause| {
            ApiError::new(
                ErrorCode::INVALID_REQUEST,
                format!("The listener {listener} cannot change: {cause}."),
            )
        })?;
    }
    Ok(())
}

/// Compares contents, since timestamps miss a swapped link or a restored file.
pub async fn watch(broker: Arc<Broker>) {
    let certificates = &broker.security.certificates;
    if certificates.0.is_empty() {
        return;
    }
    let pool = pool(&broker);
    let mut watchers = Vec::from_iter(certificates.0.keys().cloned().map(Watcher::new));
    loop {
        let broker = broker.clone();
        let poll = move || {
            let settings = broker.live_settings();
            watchers.iter_mut().for_each(|watcher| watcher.poll(&broker, &settings));
            watchers
        };
        watchers = pool.run(poll).await;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

struct Watcher {
    listener: String,
    /// What the last poll read, or why it could not.
    seen: Option<Result<Sources, String>>,
    unchanged_polls: u64,
    complaint: Option<String>,
}

impl Watcher {
    fn new(listener: String) -> Watcher {
        Watcher { listener, seen: None, unchanged_polls: 0, complaint: None }
    }

    fn poll(&mut self, broker: &Broker, settings: &Settings) {
        let listener = &self.listener;
        let seen = Sources::read(&values(settings, listener), &broker.env).map_err(|cause| cause.to_string());
        let is_unchanged = self.seen.replace(seen.clone()).as_ref() == Some(&seen);
        self.unchanged_polls = if is_unchanged { self.unchanged_polls + 1 } else { 0 };
        // A file that is being written can look whole, so it must stand still for one poll.
        if self.unchanged_polls % POLLS_BETWEEN_ATTEMPTS != 1 {
            return;
        }
        let ends = &broker.security.certificates.0[listener];
        match seen.and_then(|sources| ends.prepare(&sources).map_err(|cause| cause.to_string())) {
            Ok(renewals) => {
                self.complaint = None;
                if !renewals.is_empty() {
                    renewals.into_iter().for_each(Renewal::apply);
                    tracing::info!("the listener {listener} has reloaded its certificates");
                }
            }
            Err(cause) if self.complaint.as_ref() != Some(&cause) => {
                tracing::warn!("the listener {listener} keeps its old certificates: {cause}");
                self.complaint = Some(cause);
            }
            Err(_) => {}
        }
    }
}

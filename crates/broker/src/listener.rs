//! Accepting connections, within the limits on their number.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_env::net::Incoming;
use kasen_settings::Settings;
use parking_lot::Mutex;

use crate::api::Caller;
use crate::{Broker, StartError, connection};

/// Accepting fails when descriptors run out, which does not pass at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Where clients are told to find a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub(crate) fn address(&self) -> kasen_metadata::Endpoint {
        kasen_metadata::Endpoint { host: self.host.clone(), port: self.port }
    }
}

pub struct BoundListener {
    pub endpoint: Endpoint,
    is_controller: bool,
    name: Arc<str>,
    socket: Box<dyn kasen_env::Listener>,
}

impl BoundListener {
    pub async fn bind(env: &Env, listener: &kasen_settings::Listener) -> Result<BoundListener, StartError> {
        let (bind, advertised) = (&listener.bind, &listener.advertised);
        let socket = env.net.listen(&bind.host, bind.port).await;
        let socket = socket.and_then(|socket| socket.set_backlog(listener.backlog).map(|()| socket));
        let socket = socket.map_err(|cause| StartError::Listen { address: bind.clone(), cause })?;
        let endpoint = Endpoint {
            listener: listener.name.clone(),
            host: if advertised.host.is_empty() { env.net.host_name() } else { advertised.host.clone() },
            port: if advertised.port == 0 { socket.port() } else { advertised.port },
        };
        Ok(BoundListener {
            endpoint,
            is_controller: listener.is_controller,
            name: listener.name.as_str().into(),
            socket,
        })
    }

    pub fn start(self, broker: &Arc<Broker>) {
        let closing = if self.is_controller { &broker.left_quorum } else { &broker.draining };
        tokio::spawn(closing.clone().run_until_cancelled_owned(self.accept_connections(broker.clone())));
    }

    async fn accept_connections(self, broker: Arc<Broker>) {
        loop {
            match self.socket.accept().await {
                Ok(incoming) => self.admit(&broker, incoming),
                Err(error) => {
                    tracing::warn!(listener = %self.name, %error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    fn admit(&self, broker: &Arc<Broker>, Incoming { peer, attach }: Incoming) {
        let settings = broker.view().settings.clone();
        let admission = match broker.admissions.admit(&settings, &self.name, peer.ip().to_canonical()) {
            Ok(admission) => admission,
            Err(limit) => return tracing::info!(%peer, limit, "refused a connection that is over a limit"),
        };
        let caller = Caller {
            broker: broker.clone(),
            listener: self.name.clone(),
            on_controller_listener: self.is_controller,
            peer,
            client_id: String::new(),
            version: 0,
        };
        let serve = async move {
            let _admission = admission;
            let network = &settings.network;
            let socket = attach().and_then(|socket| {
                socket
                    .set_buffer_sizes(network.send_buffer_bytes, network.receive_buffer_bytes)
                    .map(|()| socket)
            });
            match socket {
                Ok(socket) => connection::serve(socket, caller, network).await,
                Err(error) => tracing::debug!(%peer, %error, "lost a connection before its first request"),
            }
        };
        if self.is_controller {
            // It stays on this thread, with Raft, away from the event loops that move records.
            let broker = broker.clone();
            tokio::spawn(broker.left_quorum.child_token().run_until_cancelled_owned(async move {
                serve.await;
                broker.control.liveness.line_closed(peer);
            }));
        } else {
            broker.env.scheduler.spawn_io(Box::pin(broker.until_stopped(broker.clients.track_future(serve))));
        }
    }
}

/// Counts open connections.
#[derive(Default)]
pub struct Admissions(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    by_listener: BTreeMap<Arc<str>, usize>,
    /// Those that the node's own limits apply to, which are also the ones in `by_address`.
    limited: usize,
    by_address: BTreeMap<IpAddr, usize>,
}

/// Holds one connection's place.
struct Admission {
    admissions: Arc<Admissions>,
    listener: Arc<str>,
    /// None if only its listener's limit applies.
    address: Option<IpAddr>,
}

impl Admissions {
    pub fn open_connections(&self) -> usize {
        self.0.lock().by_listener.values().sum()
    }

    /// The error is the name of the setting that forbids another connection.
    fn admit(
        self: &Arc<Self>,
        settings: &Settings,
        listener: &Arc<str>,
        address: IpAddr,
    ) -> Result<Admission, &'static str> {
        let mut counts = self.0.lock();
        let own = settings.listeners.iter().find(|own| own.name == **listener);
        if own
            .is_some_and(|own| counts.by_listener.get(listener).copied().unwrap_or(0) >= own.max_connections)
        {
            return Err("the listener's max.connections");
        }
        // However many clients come, nodes must still be able to reach each other.
        let is_for_nodes = own.is_some_and(|own| own.is_controller) || is_for_replication(settings, listener);
        let address = Some(address).filter(|_| !is_for_nodes);
        if let Some(address) = address {
            if counts.limited >= settings.network.max_connections {
                return Err("max.connections");
            }
            if counts.by_address.get(&address).copied().unwrap_or(0)
                >= settings.network.max_connections_from(address)
            {
                return Err("max.connections.per.ip");
            }
            counts.limited += 1;
            *counts.by_address.entry(address).or_default() += 1;
        }
        *counts.by_listener.entry(listener.clone()).or_default() += 1;
        Ok(Admission { admissions: self.clone(), listener: listener.clone(), address })
    }
}

/// Whether it is the inter-broker listener of a cluster whose clients have another.
fn is_for_replication(settings: &Settings, listener: &str) -> bool {
    let has_peers = settings.quorum.voters.len() > 1 || !settings.quorum.bootstrap_servers.is_empty();
    has_peers
        && settings.replication.inter_broker_listener == listener
        && settings.listeners.iter().any(|other| !other.is_controller && other.name != listener)
}

impl Drop for Admission {
    fn drop(&mut self) {
        fn release<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
            match counts.get_mut(key) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(counts.remove(key)),
            }
        }
        let mut counts = self.admissions.0.lock();
        release(&mut counts.by_listener, &self.listener);
        if let Some(address) = &self.address {
            counts.limited -= 1;
            release(&mut counts.by_address, address);
        }
    }
}

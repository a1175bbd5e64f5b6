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

pub struct BoundListener {
    pub endpoint: Endpoint,
    pub is_controller: bool,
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

    pub async fn accept_connections(self, broker: Arc<Broker>) {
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
        broker.env.scheduler.spawn_io(Box::pin(broker.until_stopped(async move {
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
        })));
    }
}

/// Counts open connections.
#[derive(Default)]
pub struct Admissions(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    by_listener: BTreeMap<Arc<str>, usize>,
    by_address: BTreeMap<IpAddr, usize>,
}

/// Holds one connection's place.
struct Admission {
    admissions: Arc<Admissions>,
    listener: Arc<str>,
    address: IpAddr,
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
        let own_limit =
            settings.listeners.iter().find(|own| own.name == **listener).map(|own| own.max_connections);
        if counts.by_listener.values().sum::<usize>() >= settings.network.max_connections {
            return Err("max.connections");
        }
        if own_limit.is_some_and(|limit| counts.by_listener.get(listener).copied().unwrap_or(0) >= limit) {
            return Err("the listener's max.connections");
        }
        if counts.by_address.get(&address).copied().unwrap_or(0)
            >= settings.network.max_connections_from(address)
        {
            return Err("max.connections.per.ip");
        }
        *counts.by_listener.entry(listener.clone()).or_default() += 1;
        *counts.by_address.entry(address).or_default() += 1;
        Ok(Admission { admissions: self.clone(), listener: listener.clone(), address })
    }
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
        release(&mut counts.by_address, &self.address);
    }
}

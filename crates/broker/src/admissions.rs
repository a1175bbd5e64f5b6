//! The limits on the number of connections.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use kasen_settings::Settings;
use parking_lot::Mutex;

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
pub struct Admission {
    admissions: Arc<Admissions>,
    listener: Arc<str>,
    address: Option<IpAddr>,
}

impl Admission {
    /// None if only its listener's limits apply.
    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }
}

impl Admissions {
    pub fn open_connections(&self) -> usize {
        self.0.lock().by_listener.values().sum()
    }

    /// The error is the name of the setting that forbids another connection.
    pub fn admit(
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

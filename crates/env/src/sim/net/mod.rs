//! TCP in memory. Bytes arrive in order or not at all, and what a fault holds up arrives when it ends.

mod interface;
#[cfg(test)]
mod tests;
mod wires;

use std::sync::Arc;
use std::time::Duration;

pub use interface::{Interface, Unplugged};
use parking_lot::Mutex;
use wires::{Obstacle, Wires};

use super::{Crash, Host, SimRandom, Trace};

pub type HostId = usize;

/// One direction between two hosts.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    from: HostId,
    to: HostId,
    port: Option<u16>,
}

impl Route {
    pub fn new(from: &Host, to: &Host) -> Route {
        Route { from: from.id, to: to.id, port: None }
    }

    /// Only the connections that were made to `port`, by either host.
    pub fn port(self, port: u16) -> Route {
        Route { port: Some(port), ..self }
    }

    fn covers(&self, other: &Route) -> bool {
        (self.from, self.to) == (other.from, other.to)
            && self.port.is_none_or(|port| other.port == Some(port))
    }
}

/// The test's side of the network. Clones share it.
#[derive(Clone)]
pub struct SimNetwork(Arc<Mutex<Wires>>);

impl SimNetwork {
    pub(super) fn new(random: SimRandom, trace: Trace) -> SimNetwork {
        SimNetwork(Arc::new(Mutex::new(Wires::new(random, trace))))
    }

    pub fn set_max_latency(&self, latency: Duration) {
        self.0.lock().max_latency = latency;
    }

    /// Lets nothing through for `duration`.
    pub fn cut(&self, route: Route, duration: Duration) {
        self.slow(route, Duration::MAX, duration);
    }

    /// Adds `delay` to everything for `duration`.
    pub fn slow(&self, route: Route, delay: Duration, duration: Duration) {
        let mut wires = self.0.lock();
        let until = wires.now.saturating_add(duration);
        wires.obstacles.push(Obstacle { route, delay, until });
    }

    /// Holds up only the connections that exist now, so that a retry overtakes the original.
    pub fn stall(&self, route: Route, duration: Duration) {
        self.0.lock().stall(route, duration);
    }

    /// Breaks every connection of `host`, and returns how many there were.
    pub fn reset(&self, host: &Host) -> usize {
        self.0.lock().reset(host.id)
    }

    /// Ends every cut, delay and stall.
    pub fn heal(&self) {
        self.0.lock().heal();
    }

    pub(super) fn now(&self) -> Duration {
        self.0.lock().now
    }

    pub(super) fn add_host(&self, name: &str) -> HostId {
        self.0.lock().add_host(name)
    }

    pub(super) fn power_on(&self, host: HostId) {
        self.0.lock().hosts[host].has_power = true;
    }

    pub(super) fn crash(&self, host: HostId, crash: Crash) {
        self.0.lock().crash(host, crash);
    }

    pub(super) fn advance(&self, by: Duration) {
        self.0.lock().advance(by);
    }
}

//! The limits on how fast connections are opened (KIP-612).

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kasen_acl::quota::{Key, Terms};
use parking_lot::Mutex;

use super::Meter;
use crate::Broker;
use crate::view::View;

const KEY: Key = Key::ConnectionCreation;

/// By listener. The node's own has no name.
#[derive(Default)]
pub struct Arrivals(Mutex<BTreeMap<Option<Arc<str>>, Meter>>);

/// The waits that follow from one new connection.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Until it is served.
    pub delay: Duration,
    /// Until its listener accepts another. The rest wait in the backlog.
    pub pause: Duration,
}

impl Arrivals {
    fn charge(&self, listener: Option<&Arc<str>>, rate: Option<u32>, window: Duration) -> Duration {
        let Some(rate) = rate else { return Duration::ZERO };
        let terms = Terms::saving(rate.into(), window);
        let mut meters = self.0.lock();
        meters.entry(listener.cloned()).or_insert_with(|| Meter::new(terms)).with(|bucket, now| {
            bucket.set_terms(terms, now);
            bucket.charge(1.0, now)
        })
    }
}

impl Broker {
    /// Without an address only the listener's own rate applies. The error names the limit that refuses.
    pub(crate) fn pace(
        self: &Arc<Self>,
        view: &View,
        listener: &Arc<str>,
        address: Option<IpAddr>,
    ) -> Result<Pace, &'static str> {
        // This comes first, so that one address's refused connections use up nothing of the others'.
        let own_wait = address.map_or(Ok(Duration::ZERO), |address| self.pace_address(view, address))?;
        let (arrivals, settings) = (&self.quotas.arrivals, &view.settings);
        let own = settings.listeners.iter().find(|own| own.name == **listener);
        let window = settings.quotas.window;
        let pause = arrivals
            .charge(Some(listener), own.and_then(|own| own.max_connection_rate), window)
            .max(arrivals.charge(None, address.and(settings.network.max_connection_rate), window));
        let delay = own_wait.max(pause);
        self.quotas.count_throttle(KEY, delay);
        Ok(Pace { delay, pause })
    }

    fn pace_address(self: &Arc<Self>, view: &View, address: IpAddr) -> Result<Duration, &'static str> {
        let quotas = view.image.quotas();
        let Some(quota) = quotas.for_address(address) else { return Ok(Duration::ZERO) };
        self.address_meter(quota).with(|bucket, now| match bucket.charge(1.0, now) {
            wait if wait <= view.settings.quotas.window => Ok(wait),
            _ => {
                bucket.charge(-1.0, now);
                Err(KEY.name())
            }
        })
    }
}

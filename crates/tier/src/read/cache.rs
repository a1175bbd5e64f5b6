//! The cache as the rest of the crate sees it: its limits, its metrics and its complaints.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::ahead::Census;
use super::entries::Limits;
use super::loans::Loans;
use super::memory::Memory;
use crate::{TierConfig, TierError};

/// In this time, each object is reported once, and no more than `MAX_COMPLAINTS` of them.
const COMPLAINT_PERIOD: Duration = Duration::from_secs(10);
const MAX_COMPLAINTS: usize = 16;

pub struct Cache {
    pub(super) memory: Arc<Memory>,
    pub(super) loans: Loans,
    pub(super) census: Mutex<Census>,
    pub(super) hits: Counter,
    pub(super) misses: Counter,
    read_seconds: Histogram,
    /// Since when, and about which objects.
    complaints: Mutex<(Instant, BTreeSet<Arc<str>>)>,
}

fn limits(config: &TierConfig) -> Limits {
    Limits { bytes: config.cache_bytes, downloads: config.max_pending_reads }
}

impl Cache {
    pub fn new(config: &TierConfig) -> Cache {
        Cache {
            memory: Memory::new(limits(config)),
            loans: Loans::default(),
            census: Mutex::new(Census::new()),
            hits: Counter::default(),
            misses: Counter::default(),
            read_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            complaints: Mutex::new((Instant::now(), BTreeSet::new())),
        }
    }

    pub fn configure(&self, config: &TierConfig) {
        self.memory.configure(limits(config));
    }

    /// The registry is made anew for each scrape.
    pub fn register(&self, registry: &mut Registry) {
        let used = ConstGauge::new(self.memory.used() as i64);
        registry.register("kasen_tier_cache_bytes", "Memory that remote reads hold", used);
        registry.register(
            "kasen_tier_cache_hits",
            "Remote reads that found their records",
            self.hits.clone(),
        );
        registry.register("kasen_tier_cache_misses", "Remote reads that had to wait", self.misses.clone());
        let help = "How long a fetch waited for a partition's remote records";
        registry.register("kasen_tier_read_seconds", help, self.read_seconds.clone());
    }

    /// It also counts a read that is given up, as the slowest are.
    pub(super) fn time_read(&self) -> Timer<'_> {
        Timer { seconds: &self.read_seconds, began: Instant::now() }
    }

    pub(super) fn complain(&self, object: &Arc<str>, error: &TierError) {
        let (since, objects) = &mut *self.complaints.lock();
        if since.elapsed() >= COMPLAINT_PERIOD {
            (*since, *objects) = (Instant::now(), BTreeSet::new());
        }
        if objects.len() < MAX_COMPLAINTS && objects.insert(object.clone()) {
            match error.is_loss() {
                true => tracing::error!(%object, %error, "cannot read an object"),
                false => tracing::warn!(%object, %error, "cannot read an object"),
            }
        }
    }
}

pub(super) struct Timer<'a> {
    seconds: &'a Histogram,
    began: Instant,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.seconds.observe(self.began.elapsed().as_secs_f64());
    }
}

//! The buckets that connections share. One lasts while it is in use or remembers something.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_acl::quota::{Bucket, Entity, Key, Name, Quota, Quotas, Rate, Terms};
use kasen_settings::QuotaSettings;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::Broker;

const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// Client ids and addresses are the caller's choice. Beyond this, those without a quota of their own share
/// one bucket.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// What a bucket takes besides its names.
const BYTES_PER_METER: usize = 256;
/// Unused bytes and time are saved for this part of a window. More would let a short run exceed its quota.
const SAVED_PART_OF_WINDOW: u32 = 4;

/// A bucket with a clock.
pub struct Meter {
    born: Instant,
    bucket: Mutex<Bucket>,
}

impl Meter {
    pub fn new(terms: Terms) -> Meter {
        Meter { born: Instant::now(), bucket: Mutex::new(Bucket::new(terms)) }
    }

    /// Passes the time as the bucket counts it.
    pub fn with<T>(&self, act: impl FnOnce(&mut Bucket, Duration) -> T) -> T {
        act(&mut self.bucket.lock(), self.born.elapsed())
    }

    pub fn wait(&self) -> Duration {
        self.with(|bucket, now| bucket.wait(now))
    }
}

#[derive(Default)]
pub struct Meters(Mutex<Table>);

#[derive(Default)]
struct Table {
    meters: BTreeMap<(Key, Entity), Arc<Meter>>,
    bytes: usize,
    has_sweeper: bool,
}

impl Meters {
    pub fn all(&self) -> Vec<((Key, Entity), Arc<Meter>)> {
        self.0.lock().meters.iter().map(|(name, meter)| (name.clone(), meter.clone())).collect()
    }
}

impl Table {
    fn find(&mut self, quotas: &Quotas, key: Key, owner: Entity, terms: Terms) -> Arc<Meter> {
        let mut name = (key, owner);
        if self.bytes >= MAX_BYTES && !self.meters.contains_key(&name) && quotas.get(&name.1, key).is_none() {
            name.1 = crowd(name.1);
        }
        let meter = self.meters.entry(name).or_insert_with_key(|(_, owner)| {
            self.bytes += weight(owner);
            Arc::new(Meter::new(terms))
        });
        meter.with(|bucket, now| bucket.set_terms(terms, now));
        meter.clone()
    }

    /// Removing a quota cancels its debts.
    fn sweep(&mut self, quotas: &Quotas, settings: &QuotaSettings) {
        self.meters.retain(|(key, owner), meter| {
            let is_kept = quotas.for_owner(owner, *key).is_some_and(|rate| {
                meter.with(|bucket, now| {
                    bucket.set_terms(terms(*key, rate, settings), now);
                    Arc::strong_count(meter) > 1 || !bucket.is_rested(now)
                })
            });
            if !is_kept {
                self.bytes -= weight(owner);
            }
            is_kept
        });
    }
}

impl Broker {
    /// The meter of a quota that was found in `quotas`.
    pub(super) fn meter(self: &Arc<Self>, quotas: &Quotas, key: Key, quota: Quota) -> Arc<Meter> {
        let mut table = self.quotas.meters.0.lock();
        if !std::mem::replace(&mut table.has_sweeper, true) {
            tokio::spawn(self.until_stopped(self.clone().sweep_meters()));
        }
        table.find(quotas, key, quota.owner, terms(key, quota.rate, &self.settings.quotas))
    }

    /// Ends with the last meter, so that a node without quotas has no such task.
    async fn sweep_meters(self: Arc<Self>) {
        let mut views = self.views.subscribe();
        let mut known = Quotas::default();
        loop {
            drop(timeout(SWEEP_EVERY, views.wait_for(|view| !view.image.quotas().is_clone_of(&known))).await);
            known = self.view().image.quotas().clone();
            let mut table = self.quotas.meters.0.lock();
            table.sweep(self.quorum.image().quotas(), &self.settings.quotas);
            if table.meters.is_empty() {
                table.has_sweeper = false;
                return;
            }
        }
    }
}

fn terms(key: Key, rate: Rate, settings: &QuotaSettings) -> Terms {
    let saved = match key {
        Key::ProducerBytes | Key::ConsumerBytes | Key::RequestTime => settings.window / SAVED_PART_OF_WINDOW,
        Key::ControllerMutation => settings.mutation_window,
        Key::ConnectionCreation => settings.window,
    };
    Terms::saving(rate.get(), saved)
}

/// The owner without the part that a caller chooses.
fn crowd(owner: Entity) -> Entity {
    match owner {
        Entity::User(user) => Entity::User(user),
        Entity::Client(_) => Entity::Client(None),
        Entity::UserAndClient(user, _) => Entity::UserAndClient(user, None),
        Entity::Address(_) => Entity::Address(None),
    }
}

fn weight(owner: &Entity) -> usize {
    let length = |name: &Name| name.as_deref().map_or(0, str::len);
    BYTES_PER_METER
        + match owner {
            Entity::User(name) | Entity::Client(name) => length(name),
            Entity::UserAndClient(user, client) => length(user) + length(client),
            Entity::Address(_) => 0,
        }
}

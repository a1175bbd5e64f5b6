//! The buckets that connections share. One lasts while it is in use or remembers something.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use kasen_acl::quota::{Bucket, Entity, Key, Quota, Quotas, Rate, Terms};
use kasen_net::Holder;
use kasen_settings::QuotaSettings;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout};

use super::Account;
use crate::Broker;
use crate::api::Caller;

const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// Client ids are the caller's choice. A holder's further ones share one meter, unless a quota names them.
const MAX_CHOSEN_PER_HOLDER: usize = 4_000;
/// Of all holders. Beyond this a principal's further ones share one.
const MAX_CHOSEN: usize = 50_000;
/// No quota names a longer client id.
const MAX_ID_BYTES: usize = 512;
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

/// The last part is the principal or holder that has the meter to itself, if the entity does not say so.
type MeterName = (Key, Entity, Option<Holder>);

struct Entry {
    meter: Arc<Meter>,
    /// Who caused it by choosing a client id.
    chooser: Option<Holder>,
}

#[derive(Default)]
struct Table {
    meters: BTreeMap<MeterName, Entry>,
    chosen_by: BTreeMap<Holder, usize>,
    chosen: usize,
    has_sweeper: bool,
}

impl Meters {
    /// The longest under each quota.
    pub fn waits(&self) -> BTreeMap<(Key, Entity), Duration> {
        let mut waits = BTreeMap::<_, Duration>::new();
        for ((key, owner, _), entry) in &self.0.lock().meters {
            let wait = waits.entry((*key, owner.clone())).or_default();
            *wait = entry.meter.wait().max(*wait);
        }
        waits
    }
}

impl Table {
    fn find(&mut self, name: MeterName, terms: Terms, chooser: Option<Holder>) -> Arc<Meter> {
        let Entry { meter, .. } = self.meters.entry(name).or_insert_with(|| {
            if let Some(chooser) = &chooser {
                *self.chosen_by.entry(chooser.clone()).or_default() += 1;
                self.chosen += 1;
            }
            Entry { meter: Arc::new(Meter::new(terms)), chooser }
        });
        meter.with(|bucket, now| bucket.set_terms(terms, now));
        meter.clone()
    }

    /// Whose common meter takes the place of a new one, if there is no room for that.
    fn overflow(&self, chooser: &Holder, principal: &Holder) -> Option<Holder> {
        if self.chosen_by.get(chooser).is_some_and(|count| *count >= MAX_CHOSEN_PER_HOLDER) {
            return Some(chooser.clone());
        }
        (self.chosen >= MAX_CHOSEN).then(|| principal.clone())
    }

    /// Removing a quota cancels its debts.
    fn sweep(&mut self, quotas: &Quotas, settings: &QuotaSettings) {
        self.meters.retain(|(key, owner, _), Entry { meter, chooser }| {
            let is_kept = quotas.for_owner(owner, *key).is_some_and(|rate| {
                meter.with(|bucket, now| {
                    bucket.set_terms(terms(*key, rate, settings), now);
                    Arc::strong_count(meter) > 1 || !bucket.is_rested(now)
                })
            });
            if !is_kept && let Some(count) = chooser.as_ref().and_then(|it| self.chosen_by.get_mut(it)) {
                *count -= 1;
                self.chosen -= 1;
            }
            is_kept
        });
        self.chosen_by.retain(|_, count| *count > 0);
    }
}

impl Caller {
    /// None if no quota applies.
    pub(super) fn account(&self, quotas: &Quotas, key: Key) -> Option<Account> {
        let client_id = shorten(&self.client_id);
        let Quota { owner, rate } = quotas.for_client(key, self.principal().name(), &client_id)?;
        let settings = &self.broker.settings.quotas;
        let (terms, shared_debt) =
            (terms(key, rate, settings), settings.window.saturating_mul(settings.windows));
        let principal = Holder::from(self.principal().as_str());
        let is_shared = matches!(owner, Entity::Client(_));
        let common = common_owner(quotas, key, &owner);
        let chooser = common.is_some().then(|| self.holder());
        let name = (key, owner.clone(), is_shared.then(|| principal.clone()));

        let mut table = self.broker.meter_table();
        if let Some((common, chooser)) = common.zip(chooser.as_ref())
            && !table.meters.contains_key(&name)
            && let Some(holder) = table.overflow(chooser, &principal)
        {
            let own = table.find((key, common, Some(holder)), terms, None);
            return Some(Account { own, shared: None, shared_debt, is_overflow: true });
        }
        let shared = is_shared.then(|| table.find((key, owner, None), terms, None));
        Some(Account { own: table.find(name, terms, chooser), shared, shared_debt, is_overflow: false })
    }
}

impl Broker {
    /// These need no limit, since one is gone a few seconds after its last connection was opened.
    pub(super) fn address_meter(self: &Arc<Self>, Quota { owner, rate }: Quota) -> Arc<Meter> {
        let key = Key::ConnectionCreation;
        self.meter_table().find((key, owner, None), terms(key, rate, &self.settings.quotas), None)
    }

    fn meter_table<'a>(self: &'a Arc<Self>) -> MutexGuard<'a, Table> {
        let mut table = self.quotas.meters.0.lock();
        if !std::mem::replace(&mut table.has_sweeper, true) {
            tokio::spawn(self.until_stopped(self.clone().sweep_meters()));
        }
        table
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

/// The owner without its client id, if it has one that no quota names.
fn common_owner(quotas: &Quotas, key: Key, owner: &Entity) -> Option<Entity> {
    let (common, for_any_user) = match owner {
        Entity::Client(_) => (Entity::Client(None), None),
        Entity::UserAndClient(user, client) => {
            (Entity::UserAndClient(user.clone(), None), Some(Entity::UserAndClient(None, client.clone())))
        }
        Entity::User(_) | Entity::Address(_) => return None,
    };
    std::iter::once(owner)
        .chain(&for_any_user)
        .all(|named| quotas.get(named, key).is_none())
        .then_some(common)
}

/// A long id stays too long to be named by a quota. The hash need not be strong: anybody can take any id.
fn shorten(client_id: &str) -> Cow<'_, str> {
    if client_id.len() <= MAX_ID_BYTES {
        return client_id.into();
    }
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(client_id);
    format!("{}{hash:016x}", &client_id[..client_id.floor_char_boundary(MAX_ID_BYTES)]).into()
}

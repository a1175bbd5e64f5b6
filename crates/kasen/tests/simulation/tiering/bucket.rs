//! An object store that refuses, dawdles, loses its answers, and acts on requests long after they have failed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use kasen_env::sim::SimRandom;
use kasen_store::{Fault, Listed, Store, StoreError};
use kasen_wire::NodeId;
use tokio::time::sleep;

use crate::story::{Event, promise};

/// How the store treats one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Fine,
    Slow,
    Down,
    /// Answers only once the fault is over.
    Hanging,
    /// Fails half of the requests, most of which take effect all the same.
    Flaky,
}

#[derive(Clone)]
pub struct Object {
    pub bytes: Bytes,
    pub written: Duration,
}

pub type Objects = BTreeMap<String, Object>;

#[derive(Clone)]
pub enum Change {
    Put(String, Bytes),
    Delete(String),
}

/// A change that takes effect whatever becomes of its sender.
struct Pending {
    sender: NodeId,
    change: Change,
    due: Duration,
}

#[derive(Default)]
struct State {
    now: Duration,
    objects: Objects,
    /// By the order of sending.
    pending: BTreeMap<u64, Pending>,
    sent: u64,
    /// With the time at which it ends.
    services: BTreeMap<NodeId, (Service, Duration)>,
    /// Counts the changes that have taken effect.
    version: u64,
    events: Vec<Event>,
}

impl State {
    fn apply(&mut self, number: u64) {
        let Some(Pending { sender, change, .. }) = self.pending.remove(&number) else { return };
        self.version += 1;
        match change {
            Change::Put(name, bytes) => {
                tracing::debug!(%sender, name, "an object is written");
                let earlier = self.objects.insert(name.clone(), Object { bytes, written: self.now });
                promise!(earlier.is_none(), "{name} is written twice");
            }
            Change::Delete(name) => {
                tracing::debug!(%sender, name, "an object is deleted");
                self.objects.remove(&name);
            }
        }
    }
}

pub struct Bucket {
    random: SimRandom,
    state: Mutex<State>,
}

impl Bucket {
    pub fn new(seed: u64) -> Arc<Bucket> {
        Arc::new(Bucket { random: SimRandom::new(seed), state: Mutex::default() })
    }

    pub fn store_of(self: &Arc<Bucket>, node: NodeId) -> Arc<dyn Store> {
        Arc::new(Link { bucket: self.clone(), node })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Runs after every tick.
    pub fn advance(&self, now: Duration) {
        let mut state = self.state();
        state.now = now;
        state.services.retain(|_, (_, until)| *until > now);
        let due = state.pending.iter().filter(|(_, pending)| pending.due <= now).map(|(number, _)| *number);
        Vec::from_iter(due).into_iter().for_each(|number| state.apply(number));
    }

    pub fn now(&self) -> Duration {
        self.state().now
    }

    pub fn serve(&self, node: NodeId, service: Service, duration: Duration) {
        let mut state = self.state();
        let until = state.now + duration;
        state.services.insert(node, (service, until));
    }

    pub fn heal(&self) {
        self.state().services.clear();
    }

    pub fn objects(&self) -> Objects {
        self.state().objects.clone()
    }

    pub fn version(&self) -> u64 {
        self.state().version
    }

    /// The changes that have been sent, and have not taken effect yet.
    pub fn under_way(&self) -> Vec<(NodeId, Change)> {
        self.state().pending.values().map(|pending| (pending.sender, pending.change.clone())).collect()
    }

    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.state().events)
    }

    fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(range.start + self.random.below(range.end - range.start))
    }
}

/// What becomes of a request.
struct Fate {
    takes_effect_after: Option<Duration>,
    answered_after: Duration,
    succeeds: bool,
}

/// One node's way to the bucket.
struct Link {
    bucket: Arc<Bucket>,
    node: NodeId,
}

impl Link {
    fn draw_fate(&self) -> Fate {
        let (bucket, mut state) = (&self.bucket, self.bucket.state());
        let (service, until) = state.services.get(&self.node).copied().unwrap_or((Service::Fine, state.now));
        let answered_after = match service {
            Service::Slow => bucket.millis(50..300),
            Service::Hanging => until - state.now,
            Service::Fine | Service::Down | Service::Flaky => bucket.millis(0..15),
        };
        let soon = Some(answered_after / 2);
        let (takes_effect_after, failure) = match (service, bucket.random.below(6)) {
            (Service::Down, _) | (Service::Flaky | Service::Hanging, 0) => (None, Some(Event::StoreRefusal)),
            (Service::Flaky | Service::Hanging, 1) => (soon, Some(Event::StoreAnswerLost)),
            (Service::Flaky, 2) => (Some(bucket.millis(100..3000)), Some(Event::StoreActedLate)),
            _ => (soon, None),
        };
        state.events.extend(failure);
        Fate { takes_effect_after, answered_after, succeeds: failure.is_none() }
    }

    /// A request that fails may have made any of its changes.
    async fn change(&self, name: &str, changes: Vec<Change>) -> Result<(), StoreError> {
        let (fate, mut numbers) = (self.draw_fate(), Vec::new());
        if let Some(delay) = fate.takes_effect_after {
            let mut state = self.bucket.state();
            for change in changes.into_iter().filter(|_| fate.succeeds || !self.bucket.random.one_in(4)) {
                state.sent += 1;
                let (number, due) = (state.sent, state.now + delay);
                state.pending.insert(number, Pending { sender: self.node, change, due });
                numbers.push(number);
            }
        }
        sleep(fate.answered_after).await;
        if !fate.succeeds {
            return Err(unavailable(name));
        }
        numbers.into_iter().for_each(|number| self.bucket.state().apply(number));
        Ok(())
    }

    /// Also says whether the whole answer arrives.
    async fn look<T>(&self, read: impl FnOnce(&Objects) -> T) -> (T, bool) {
        let fate = self.draw_fate();
        sleep(fate.answered_after / 2).await;
        let found = read(&self.bucket.state().objects);
        sleep(fate.answered_after / 2).await;
        (found, fate.succeeds)
    }
}

fn unavailable(name: &str) -> StoreError {
    StoreError::new(Fault::Unavailable, name, "a simulated fault")
}

pub fn get(objects: &Objects, name: &str, range: Option<Range<u64>>) -> Result<Bytes, StoreError> {
    let bytes = &objects.get(name).ok_or_else(|| StoreError::new(Fault::Missing, name, "no such key"))?.bytes;
    let Range { start, end } = range.unwrap_or(0..u64::MAX);
    let within = |position: u64| position.min(bytes.len() as u64) as usize;
    Ok(bytes.slice(within(start)..within(end)))
}

pub fn list(objects: &Objects, folder: &str) -> Vec<Listed> {
    let prefix = prefix_of(folder);
    let inside = objects.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
    inside.map(|(name, object)| Listed { name: name.clone(), size: object.bytes.len() as u64 }).collect()
}

pub fn folders(objects: &Objects, folder: &str) -> Vec<String> {
    let skipped = prefix_of(folder).len();
    let top = |listed: Listed| Some(listed.name[skipped..].split_once('/')?.0.to_owned());
    let mut folders = Vec::from_iter(list(objects, folder).into_iter().filter_map(top));
    folders.dedup();
    folders
}

fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{}/", folder.trim_end_matches('/')) }
}

impl Store for Link {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        self.change(name, vec![Change::Put(name.to_owned(), bytes)]).boxed()
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        let answer = self.look(move |objects| get(objects, name, range));
        answer.map(|(found, arrives)| if arrives { found } else { Err(unavailable(name)) }).boxed()
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        let listing = self.look(|objects| list(objects, folder)).map(move |(mut listed, arrives)| {
            listed.sort_by_cached_key(|_| self.bucket.random.below(u64::MAX));
            let count = if arrives { listed.len() } else { listed.len() / 2 };
            let failure = (!arrives).then(|| Err(unavailable(folder)));
            stream::iter(listed.into_iter().take(count).map(Ok).chain(failure))
        });
        listing.flatten_stream().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        let answer = self.look(|objects| folders(objects, folder));
        answer.map(|(found, arrives)| if arrives { Ok(found) } else { Err(unavailable(folder)) }).boxed()
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        let changes = names.iter().cloned().map(Change::Delete).collect();
        self.change(names.first().map_or("", String::as_str), changes).boxed()
    }
}

//! The topics that a group's members subscribe to, by name or by pattern.

use std::collections::{BTreeMap, BTreeSet};

use super::memory::ITEM_BYTES;
use super::tally::Tally;
use crate::{Catalog, Pattern, Subscription};

/// Each is matched against every topic whenever the topics change.
pub(super) const MAX_PATTERNS: usize = 100;

#[derive(Debug)]
struct Matches {
    topics: BTreeSet<String>,
    /// Of the catalog in which they were found.
    version: u64,
    bytes: usize,
}

impl Matches {
    /// A compiled pattern is large and seldom needed, so it is not kept.
    fn find(pattern: &str, catalog: &dyn Catalog) -> Matches {
        let pattern = Pattern::new(pattern).ok();
        let names = catalog.topic_names().filter(|name| pattern.as_ref().is_some_and(|it| it.matches(name)));
        let topics: BTreeSet<_> = names.map(str::to_owned).collect();
        let bytes = topics.iter().map(|name| ITEM_BYTES + name.len()).sum();
        Matches { topics, version: catalog.version(), bytes }
    }
}

/// What a pattern matches is never stored: it follows from the metadata.
#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    names: Tally<String>,
    patterns: Tally<String>,
    matches: BTreeMap<String, Matches>,
}

impl Subscriptions {
    pub fn add(&mut self, subscription: &Subscription) {
        self.names.add(&subscription.topics);
        self.patterns.add(Some(&subscription.pattern).filter(|pattern| !pattern.is_empty()));
    }

    pub fn remove(&mut self, subscription: &Subscription) {
        self.names.remove(&subscription.topics);
        self.patterns.remove([&subscription.pattern]);
        if !self.patterns.contains(&subscription.pattern) {
            self.matches.remove(&subscription.pattern);
        }
    }

    /// Whether a member may go from one pattern to another.
    pub fn has_room_for(&self, new: &String, old: Option<&String>) -> bool {
        let frees_one = old.is_some_and(|old| self.patterns.count(old) == 1);
        new.is_empty()
            || frees_one
            || self.patterns.contains(new)
            || self.patterns.keys().count() < MAX_PATTERNS
    }

    /// Brings the matches up to date, unless `may_grow` refuses the bytes that this would add.
    pub fn resolve(&mut self, catalog: &dyn Catalog, may_grow: impl Fn(usize) -> bool) -> bool {
        let mut growth = 0;
        for pattern in self.patterns.keys() {
            let old = self.matches.get(pattern);
            if old.is_none_or(|old| old.version != catalog.version()) {
                let new = Matches::find(pattern, catalog);
                growth += new.bytes.saturating_sub(old.map_or(0, |old| old.bytes));
                if !may_grow(growth) {
                    return false;
                }
                self.matches.insert(pattern.clone(), new);
            }
        }
        true
    }

    pub fn is_resolved(&self) -> bool {
        self.patterns.keys().all(|pattern| self.matches.contains_key(pattern))
    }

    /// Those of all members, whether or not they may see them. A name may come twice.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.names.keys().chain(self.matches.values().flat_map(|matches| &matches.topics))
    }

    /// A name may come twice.
    pub fn of<'a>(
        &'a self,
        subscription: &'a Subscription,
        catalog: &dyn Catalog,
    ) -> impl Iterator<Item = &'a String> {
        let matches = self.matches.get(&subscription.pattern).into_iter().flat_map(|matches| &matches.topics);
        subscription.topics.iter().chain(matches.filter(|topic| sees(subscription, topic, catalog)))
    }

    /// A pattern that has not been resolved may cover anything that its member sees.
    pub fn covers(&self, subscription: &Subscription, topic: &str, catalog: &dyn Catalog) -> bool {
        let Subscription { topics, pattern, .. } = subscription;
        let may_match = || self.matches.get(pattern).is_none_or(|matches| matches.topics.contains(topic));
        topics.contains(topic) || (!pattern.is_empty() && may_match() && sees(subscription, topic, catalog))
    }

    pub fn matched_bytes(&self) -> usize {
        self.matches.values().map(|matches| matches.bytes).sum()
    }
}

fn sees(subscription: &Subscription, topic: &str, catalog: &dyn Catalog) -> bool {
    subscription.viewer.as_ref().is_none_or(|viewer| catalog.may_describe(viewer, topic))
}

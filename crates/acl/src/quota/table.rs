//! The cluster's quotas, and which of them applies to a caller.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Entity, Key, Rate};

/// Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas(pub(super) OrdMap<Entity, BTreeMap<Key, Rate>>);

/// What the metadata log stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub entity: Entity,
    pub key: Key,
    /// `None` removes the quota.
    pub rate: Option<Rate>,
}

/// The quota that applies to a caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Callers with the same owner share the rate. It never has a default in it.
    pub owner: Entity,
    pub rate: Rate,
}

impl Quotas {
    pub fn apply(&mut self, Change { entity, key, rate }: &Change) {
        let mut rates = self.0.remove(entity).unwrap_or_default();
        match rate {
            Some(rate) => rates.insert(*key, *rate),
            None => rates.remove(key),
        };
        if !rates.is_empty() {
            self.0.insert(entity.clone(), rates);
        }
    }

    /// The changes that make this table from an empty one.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.0.iter().flat_map(|(entity, rates)| {
            rates.iter().map(|(&key, &rate)| Change { entity: entity.clone(), key, rate: Some(rate) })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one is an unchanged clone of the other. It takes constant time.
    pub fn is_clone_of(&self, other: &Quotas) -> bool {
        self.0.ptr_eq(&other.0)
    }

    /// What is set for exactly this entity.
    pub fn get(&self, entity: &Entity, key: Key) -> Option<Rate> {
        self.0.get(entity)?.get(&key).copied()
    }

    /// The first of Kafka's eight levels that sets `key`.
    pub fn for_client(&self, key: Key, user: &str, client_id: &str) -> Option<Quota> {
        use Entity::{Client, User, UserAndClient};
        let (user, client) = (Some(Arc::from(user)), Some(Arc::from(client_id)));
        let levels = [
            UserAndClient(user.clone(), client.clone()),
            UserAndClient(user.clone(), None),
            User(user.clone()),
            UserAndClient(None, client.clone()),
            UserAndClient(None, None),
            User(None),
            Client(client.clone()),
            Client(None),
        ];
        let (level, rate) = levels.iter().find_map(|level| Some((level, self.get(level, key)?)))?;
        let owner = match level {
            User(_) => User(user),
            Client(_) => Client(client),
            _ => UserAndClient(user, client),
        };
        Some(Quota { owner, rate })
    }

    /// How fast `address` may open connections.
    pub fn for_address(&self, address: IpAddr) -> Option<Quota> {
        let owner = Entity::Address(Some(address.to_canonical()));
        let key = Key::ConnectionCreation;
        let rate = self.get(&owner, key).or_else(|| self.get(&Entity::Address(None), key))?;
        Some(Quota { owner, rate })
    }

    /// The rate of a [`Quota::owner`], as long as a quota of its shape exists.
    pub fn for_owner(&self, owner: &Entity, key: Key) -> Option<Rate> {
        use Entity::{Address, Client, User, UserAndClient};
        let defaults = match owner {
            User(_) => vec![User(None)],
            Client(_) => vec![Client(None)],
            Address(_) => vec![Address(None)],
            UserAndClient(user, client) => vec![
                UserAndClient(user.clone(), None),
                UserAndClient(None, client.clone()),
                UserAndClient(None, None),
            ],
        };
        std::iter::once(owner).chain(&defaults).find_map(|entity| self.get(entity, key))
    }
}

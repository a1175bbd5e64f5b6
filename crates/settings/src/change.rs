//! Changes that admin requests make to the settings which the cluster stores.

use std::collections::BTreeSet;

use crate::catalogue::{BROKER, Catalogue, GROUP, TOPIC, broker_key, canonical_name};
use crate::error::excerpt;
use crate::key::list_items;
use crate::layers::Values;
use crate::node::check_order;
use crate::providers::has_reference;
use crate::security_checks::live_obstacle;
use crate::topic::TopicValues;
use crate::{Key, Kind, Overrides, Settings, SettingsError};

/// Whom a stored broker setting is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Broker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Topic,
    Broker,
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    Set(&'a str),
    Delete,
    /// Adds items to a list, which starts as the key's default.
    Append(&'a str),
    Subtract(&'a str),
}

impl Resource {
    fn key(self, name: &str) -> Result<&'static Key, SettingsError> {
        let (key, catalogue, owner): (_, &Catalogue, _) = match self {
            Resource::Topic => (TOPIC.get(name), &TOPIC, "topic"),
            Resource::Broker => (broker_key(name), &BROKER, "broker"),
            Resource::Group => (GROUP.get(name), &GROUP, "group"),
        };
        key.ok_or_else(|| {
            let nearest = catalogue.nearest(name);
            SettingsError(format!("{} is not a {owner} setting; did you mean {nearest}?", excerpt(name)))
        })
    }

    /// Checks each key and value alone, which does not depend on a node's own settings.
    pub fn validate_values(self, overrides: &Overrides) -> Result<(), SettingsError> {
        overrides.iter().try_for_each(|(name, text)| self.key(name)?.accept(name, text).map(drop))
    }
}

/// Makes one change. The outcome still has to be validated.
pub fn alter(
    resource: Resource,
    overrides: &mut Overrides,
    name: &str,
    change: Change<'_>,
) -> Result<(), SettingsError> {
    let name = &canonical_name(name);
    let value = match change {
        Change::Delete => {
            overrides.remove(name);
            return Ok(());
        }
        Change::Set(value) => value.to_owned(),
        Change::Append(operand) | Change::Subtract(operand) => {
            let key = resource.key(name)?;
            if key.kind != Kind::List {
                return Err(SettingsError(format!("{} is not a list; set its whole value", excerpt(name))));
            }
            let present = overrides.get(name).map(String::as_str).or(key.default).unwrap_or_default();
            let operand: Vec<&str> = list_items(operand).collect();
            let items = if matches!(change, Change::Append(_)) {
                distinct(list_items(present).chain(operand))
            } else {
                let unwanted = BTreeSet::from_iter(operand);
                distinct(list_items(present).filter(|item| !unwanted.contains(item)))
            };
            items.join(",")
        }
    };
    overrides.insert(name.clone(), value);
    Ok(())
}

fn distinct<'a>(items: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    items.filter(|item| seen.insert(*item)).collect()
}

/// The part of [`Settings::validate_dynamic`] that does not depend on a node's own settings.
pub fn validate_live_values(scope: Scope, overrides: &Overrides) -> Result<(), SettingsError> {
    for (name, text) in overrides {
        let key = Resource::Broker.key(name)?;
        let remedy = match (key.live, scope) {
            (None, _) => {
                "cannot change while the node runs; set it in the settings file and restart".to_owned()
            }
            (Some(Scope::Broker), Scope::Cluster) => {
                "cannot be set for the whole cluster; name a broker".to_owned()
            }
            _ => {
                let value = key.accept(name, text)?;
                let asks_for_nothing = value.is_empty() || key.default == Some(&value);
                let Some(obstacle) = live_obstacle(name, key).filter(|_| !asks_for_nothing) else { continue };
                obstacle
            }
        };
        return Err(SettingsError(format!("{} {remedy}", excerpt(name))));
    }
    Ok(())
}

impl Settings {
    /// Checks all that would be stored for a topic.
    pub fn validate_topic(&self, overrides: &Overrides) -> Result<(), SettingsError> {
        Resource::Topic.validate_values(overrides)?;
        let values = TopicValues::new(&self.layers, overrides);
        check_order(&values, "min.compaction.lag.ms", "max.compaction.lag.ms")?;
        self.check_topic_tiering(&values)
    }

    /// Checks all that would be stored for this broker, or for every broker.
    pub fn validate_dynamic(&self, scope: Scope, overrides: &Overrides) -> Result<(), SettingsError> {
        let [cluster, broker] = &*self.layers.stored;
        let stored = if scope == Scope::Cluster { cluster } else { broker };
        validate_live_values(scope, overrides)?;
        // A limit that has outlived its listener must not stand in the way of other changes.
        let mut added = overrides.keys().filter(|name| !stored.contains_key(*name));
        if let Some(notice) = added.find_map(|name| self.missing_listener(name)) {
            return Err(SettingsError(notice.to_string()));
        }
        for (name, text) in overrides.iter().filter(|(name, text)| stored.get(*name) != Some(text)) {
            self.groups.check_live(name, text)?;
            let key = Resource::Broker.key(name)?;
            self.check_takes_effect(name, key, &key.accept(name, text)?)?;
            // Resolving it would let an admin read the node's files and variables.
            if key.name.starts_with("ssl.") && has_reference(text, &self.layers.list("config.providers")) {
                let remedy =
                    "refers to a provider, which only a node's own settings may do; give the value itself";
                return Err(SettingsError(format!("{} {remedy}", excerpt(name))));
            }
        }
        self.with_stored(scope, overrides).check_live_keys_agree()
    }

    /// These settings as they would be if `overrides` were all that is stored for `scope`.
    pub fn with_stored(&self, scope: Scope, overrides: &Overrides) -> Settings {
        match scope {
            Scope::Cluster => self.with_dynamic(overrides, &self.layers.broker),
            Scope::Broker => self.with_dynamic(&self.layers.cluster, overrides),
        }
    }
}

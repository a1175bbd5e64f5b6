//! A broker's settings as they were given, layer upon layer, and typed reads of the value that wins.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::catalogue::BROKER;
use crate::key::list_items;
use crate::secret::HIDDEN;
use crate::{Key, Overrides, SettingsError};

/// Where a value comes from, numbered as in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    Static = 4,
    Default = 5,
    Group = 8,
}

impl Source {
    pub fn code(self) -> i8 {
        self as i8
    }
}

/// Holds only values that their keys have accepted, in canonical spelling, so reads cannot fail.
#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub broker: Arc<Overrides>,
    pub cluster: Arc<Overrides>,
    pub fixed: Arc<Overrides>,
    /// Defaults that depend on other settings, in place of the catalogue's.
    pub adapted: Arc<Overrides>,
    /// What `cluster` and `broker` were made from, with the values that this node leaves out.
    pub stored: Arc<[Overrides; 2]>,
    /// The keys of `fixed` whose values came from a provider, and so may be secret.
    pub provided: Arc<BTreeSet<String>>,
}

impl Layers {
    pub fn strongest_first(&self) -> [(Source, &Overrides); 3] {
        [
            (Source::DynamicBroker, &self.broker),
            (Source::DynamicCluster, &self.cluster),
            (Source::Static, &self.fixed),
        ]
    }

    pub fn without_live(&self) -> Layers {
        Layers { broker: Arc::default(), cluster: Arc::default(), ..self.clone() }
    }

    /// The value that somebody set, as opposed to a default.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.strongest_first().into_iter().find_map(|(_, layer)| layer.get(name)).map(String::as_str)
    }

    /// For keys whose absence leaves the choice to Kasen. A negative size counts as no choice.
    pub fn chosen<T: FromStr>(&self, name: &str) -> Option<T> {
        self.given(name)?.parse().ok()
    }

    /// Bytes a second. At 0 nothing would ever be done, so that is taken as the least rate there is.
    pub fn rate(&self, name: &str) -> Option<u64> {
        self.chosen(name).map(|rate: u64| rate.max(1))
    }

    pub fn default_of(&self, key: &Key) -> Option<&str> {
        self.adapted.get(key.name).map(String::as_str).or(key.default)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.given(name).or(self.default_of(BROKER.known(name)))
    }

    /// Empty text counts as unset, so that a later source can undo an earlier one.
    pub fn optional(&self, name: &str) -> Option<&str> {
        self.value(name).filter(|text| !text.is_empty())
    }

    /// An error about the present value of `name`.
    pub fn invalid(&self, name: &str, remedy: impl fmt::Display) -> SettingsError {
        // It may repeat a part of the value, and must stay one line.
        let remedy = remedy.to_string().replace(char::is_control, " ");
        SettingsError::invalid(name, self.shown(name, self.text(name)), remedy)
    }

    pub fn unsupported(&self, name: &str, remedy: impl fmt::Display) -> SettingsError {
        SettingsError::unsupported(name, self.shown(name, self.text(name)), remedy)
    }
}

impl fmt::Debug for Layers {
    /// Values are left out, as some may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.strongest_first().map(|(source, layer)| (source, layer.keys()))).finish()
    }
}

/// Typed reads of checked values.
pub(crate) trait Values {
    fn text(&self, name: &str) -> &str;

    /// What a message may say in place of `value`, which is that of `name`.
    fn shown<'a>(&self, _name: &str, value: &'a str) -> &'a str {
        value
    }

    fn get<T: FromStr>(&self, name: &str) -> T {
        self.text(name).parse().unwrap_or_else(|_| panic!("{name} is read as another type than it has"))
    }

    fn list(&self, name: &str) -> Vec<&str> {
        list_items(self.text(name)).collect()
    }

    fn millis(&self, name: &str) -> Duration {
        Duration::from_millis(self.get(name))
    }

    /// None for Kafka's two ways to say "no limit": a negative number and the largest.
    fn limit(&self, name: &str) -> Option<u64> {
        u64::try_from(self.get::<i64>(name)).ok().filter(|&limit| limit != i64::MAX.unsigned_abs())
    }
}

impl Values for Layers {
    fn text(&self, name: &str) -> &str {
        self.value(name).unwrap_or_default()
    }

    fn shown<'a>(&self, name: &str, value: &'a str) -> &'a str {
        if self.provided.contains(name) { HIDDEN } else { value }
    }
}

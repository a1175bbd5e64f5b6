//! Every broker, topic and group key of Apache Kafka 4.4, and Kasen's own, with what Kasen does about it.
//!
//! `cargo xtask interop settings` compares these tables with Kafka's jars.

mod cluster;
mod coordinators;
mod group;
mod harmless;
mod honoured;
mod names;
mod refused;
mod security;
mod tiering;
mod topic;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use self::names::{Prefixed, broker_key, canonical_name, is_about_logins, prefixed};
use crate::error::excerpt;
use crate::{Allowed, Key, Kind, Scope, Support};

pub static BROKER: LazyLock<Catalogue> = LazyLock::new(|| {
    Catalogue::new(&[
        honoured::SECTIONS,
        coordinators::SECTIONS,
        cluster::SECTIONS,
        security::SECTIONS,
        tiering::SECTIONS,
        harmless::SECTIONS,
        refused::SECTIONS,
    ])
});
pub static TOPIC: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::new(&[topic::SECTIONS]));
pub static GROUP: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::new(&[group::SECTIONS]));

pub struct Catalogue {
    sections: Vec<&'static Section>,
    keys: BTreeMap<&'static str, Key>,
}

/// Keys on one subject that are treated alike.
pub struct Section {
    pub support: Support,
    /// The subject of honoured keys, or the reason why others are harmless or refused.
    pub note: &'static str,
    pub keys: &'static [Key],
}

impl Catalogue {
    fn new(tables: &[&'static [Section]]) -> Catalogue {
        let sections: Vec<&Section> = tables.iter().copied().flatten().collect();
        let mut keys = BTreeMap::new();
        for section in &sections {
            for key in section.keys {
                let note = if key.note.is_empty() { section.note } else { key.note };
                keys.insert(key.name, Key { support: section.support, note, ..*key });
            }
        }
        Catalogue { sections, keys }
    }

    pub fn sections(&self) -> &[&'static Section] {
        &self.sections
    }

    /// In the order of their names.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.values()
    }

    pub fn get(&self, name: &str) -> Option<&Key> {
        self.keys.get(name)
    }

    /// For names in Kasen's own source.
    pub(crate) fn known(&self, name: &str) -> &Key {
        self.get(name).unwrap_or_else(|| panic!("{name} is missing from the catalogue"))
    }

    /// The key that was most likely meant by a name that is not one.
    pub(crate) fn nearest(&self, name: &str) -> &'static str {
        let name = excerpt(name).to_lowercase();
        let distance = |key: &&str| strsim::levenshtein(key, &name);
        self.keys.keys().copied().min_by_key(distance).expect("a catalogue has keys")
    }
}

// The words in which the tables are written.

const fn honoured(subject: &'static str, keys: &'static [Key]) -> Section {
    Section { support: Support::Honoured, note: subject, keys }
}

const fn harmless(reason: &'static str, keys: &'static [Key]) -> Section {
    Section { support: Support::Harmless, note: reason, keys }
}

const fn refused(reason: &'static str, keys: &'static [Key]) -> Section {
    Section { support: Support::Refused, note: reason, keys }
}

macro_rules! constructors {
    ($($function:ident => $kind:ident),*) => {$(
        const fn $function(name: &'static str) -> Key {
            Key {
                name,
                kind: Kind::$kind,
                default: None,
                allowed: Allowed::Any,
                support: Support::Honoured,
                note: "",
                refused_if: None,
                live: None,
                hidden: false,
                synonyms: &[],
            }
        }
    )*};
}

constructors!(
    boolean => Boolean, string => String, int => Int, short => Short, long => Long, double => Double,
    list => List, class => Class, password => Password
);

impl Key {
    const fn default(self, value: &'static str) -> Key {
        Key { default: Some(value), ..self }
    }

    const fn allow(self, allowed: Allowed) -> Key {
        Key { allowed, ..self }
    }

    const fn min(self, min: i64) -> Key {
        self.allow(Allowed::AtLeast(min))
    }

    const fn between(self, min: i64, max: i64) -> Key {
        self.allow(Allowed::Between(min, max))
    }

    const fn one_of(self, words: &'static [&'static str]) -> Key {
        self.allow(Allowed::OneOf(words))
    }

    const fn any_case(self, words: &'static [&'static str]) -> Key {
        self.allow(Allowed::OneOfAnyCase(words))
    }

    const fn means(self, note: &'static str) -> Key {
        Key { note, ..self }
    }

    const fn refused_if(self, applies: fn(&str) -> bool, remedy: &'static str) -> Key {
        Key { refused_if: Some((applies, remedy)), ..self }
    }

    const fn live(self) -> Key {
        Key { live: Some(Scope::Cluster), ..self }
    }

    const fn live_per_broker(self) -> Key {
        Key { live: Some(Scope::Broker), ..self }
    }

    const fn hidden(self) -> Key {
        Key { hidden: true, ..self }
    }

    const fn from(self, synonyms: &'static [&'static str]) -> Key {
        Key { synonyms, ..self }
    }
}

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";
const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
const CODECS: &[&str] = &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"];
const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];
const RATIO: Allowed = Allowed::Form(
    |text| text.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
    "a number from 0 to 1",
);
const GZIP_LEVEL: Allowed = Allowed::Form(
    |text| matches!(text.parse(), Ok(-1 | 1..=9)),
    "a level from 1 to 9, or -1 for the usual one",
);

//! Reduces an answer to the facts on which two correct brokers must agree.

use std::collections::BTreeMap;

use crate::tree::Tree;

/// Each value of an answer by its path, such as `topics[a].partitions[0].error_code`.
pub type Facts = BTreeMap<String, String>;

/// The first of these that a list's item has is its name in a path, so the order of items does not count.
const IDENTITIES: &[&str] = &[
    "name",
    "topic",
    "topic_name",
    "resource_name",
    "group_id",
    "transactional_id",
    "key",
    "feature",
    "api_key",
    "member_id",
    "partition_index",
    "partition_id",
    "partition",
    "index",
    "topic_id",
    "producer_id",
    "user",
    "mechanism",
    "entity_type",
];

/// Lists whose order has a meaning.
const ORDERED: &[&str] = &["synonyms"];

/// Wording is each broker's own.
const PROSE: &[&str] = &["error_message", "batch_index_error_message"];

/// Ids that a broker makes up, and their kind. Each becomes its rank of first appearance.
const MADE_UP: &[(&str, &str)] = &[
    ("topic_id", "topic"),
    ("member_id", "member"),
    ("leader", "member"),
    ("producer_id", "producer"),
    ("session_id", "session"),
    ("cluster_id", "cluster"),
    ("replica_directory_id", "directory"),
];

/// Clocks, disks and counters, of which only the presence can be compared.
const MEASURED: &[&str] = &[
    "log_append_time_ms",
    "last_fetch_timestamp",
    "last_caught_up_timestamp",
    "transaction_start_time_ms",
    "log_dir",
    "total_bytes",
    "usable_bytes",
    "finalized_features_epoch",
    "documentation",
];

/// How the protocol says that a value is absent.
const ABSENT: &[&str] = &["None", "\"\"", "-1", "AAAAAAAAAAAAAAAAAAAAAA"];

pub struct Normaliser {
    /// Makes a run's names unique, and is dropped from facts.
    prefix: String,
    port: String,
    made_up: BTreeMap<&'static str, Vec<String>>,
}

impl Normaliser {
    pub fn new(prefix: &str, port: u16) -> Normaliser {
        Normaliser { prefix: prefix.to_owned(), port: port.to_string(), made_up: BTreeMap::new() }
    }

    pub fn facts(&mut self, tree: &Tree) -> Facts {
        let mut facts = Facts::new();
        self.walk(tree, "", "", &mut facts);
        facts
    }

    fn walk(&mut self, tree: &Tree, path: &str, field: &str, facts: &mut Facts) {
        match tree {
            Tree::Leaf(_) if PROSE.contains(&field) => {}
            Tree::Leaf(text) => _ = facts.insert(path.to_owned(), self.value(field, text)),
            Tree::Struct(fields) => {
                for (name, value) in fields {
                    self.walk(value, format!("{path}.{name}").trim_start_matches('.'), name, facts);
                }
            }
            Tree::List(items) => {
                if items.is_empty() {
                    facts.insert(path.to_owned(), "[]".to_owned());
                }
                let mut labelled = BTreeMap::new();
                for (index, item) in items.iter().enumerate() {
                    let identity = self.identity(item).filter(|_| !ORDERED.contains(&field));
                    let mut label = identity.unwrap_or_else(|| index.to_string());
                    while labelled.contains_key(&label) {
                        label.push('\'');
                    }
                    labelled.insert(label, item);
                }
                // In the order of the labels, so that the ids inside get the same ranks from any broker.
                for (label, item) in labelled {
                    self.walk(item, &format!("{path}[{label}]"), field, facts);
                }
            }
        }
    }

    fn identity(&mut self, item: &Tree) -> Option<String> {
        let (field, text) = IDENTITIES
            .iter()
            .filter_map(|field| Some((field, item.field(field)?)))
            .find(|(_, text)| !["None", "\"\""].contains(text))?;
        Some(self.value(field, text).trim_matches('"').to_owned())
    }

    fn value(&mut self, field: &str, text: &str) -> String {
        if ABSENT.contains(&text) || (field, text) == ("session_id", "0") {
            return text.to_owned();
        }
        if MEASURED.contains(&field) {
            return "present".to_owned();
        }
        if field == "port" && text == self.port {
            return "own".to_owned();
        }
        let Some((_, kind)) = MADE_UP.iter().find(|(name, _)| *name == field) else {
            return text.replace(&self.prefix, "");
        };
        let known = self.made_up.entry(kind).or_default();
        let rank = known.iter().position(|id| id == text).unwrap_or_else(|| {
            known.push(text.to_owned());
            known.len() - 1
        });
        format!("{kind}#{}", rank + 1)
    }
}

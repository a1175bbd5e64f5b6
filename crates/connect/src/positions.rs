//! The topic of how far connectors have come, and of which topics they have used.
//!
//! Tasks write it in the transactions of their records. A key is JSON: the connector's name, a kind, and a subject.

use kasen_client::ConsumerRecord;
use kasen_service::Contents;
use kasen_wire::service_topics::POSITIONS_TOPIC;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::book::{open, seal};
use crate::plugin::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// Its subject is a partition of the source, as JSON.
    Position,
    /// Its subject is a topic's name.
    Topic,
}

pub type Key = (String, Mark, String);

/// A value that this version cannot read is kept as the reason, so that it does not pass for a missing one.
#[derive(Clone, Default)]
pub struct Positions(imbl::OrdMap<Key, std::result::Result<Json, String>>);

/// The same for two partitions that are equal.
pub fn subject(partition: &Json) -> String {
    let mut sorted = partition.clone();
    sorted.sort_all_objects();
    sorted.to_string()
}

impl Positions {
    pub fn keys(&self, name: &str, mark: Mark) -> impl Iterator<Item = &Key> {
        let all = self.0.range((name.to_owned(), mark, String::new())..).map(|(key, _)| key);
        all.take_while(move |key| key.0 == name && key.1 == mark)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    /// By their subjects.
    pub fn of(&self, name: &str) -> Result<std::collections::BTreeMap<String, Json>> {
        let unreadable = |cause| {
            Error::new(format_args!(
                "this node cannot read a position in {POSITIONS_TOPIC}, since {cause}; upgrade it"
            ))
        };
        self.keys(name, Mark::Position)
            .map(|key| Ok((key.2.clone(), self.0[key].clone().map_err(unreadable)?)))
            .collect()
    }
}

impl Contents for Positions {
    const TOPIC: &str = POSITIONS_TOPIC;
    const NAME: &str = "kasen-connect-offsets";
    const HOLDS: &str = "connectors' positions";

    type Change = (Key, Option<Json>);

    fn take_in(&mut self, record: &ConsumerRecord) {
        let Ok(key) = serde_json::from_slice(record.key.as_deref().unwrap_or_default()) else { return };
        match record.value.as_deref() {
            Some(value) => self.0.insert(key, open(value)),
            None => self.0.remove(&key),
        };
    }

    fn encode((key, value): &Self::Change) -> (Vec<u8>, Option<Vec<u8>>) {
        (serde_json::to_vec(key).expect("it is plain data"), value.as_ref().map(seal))
    }
}

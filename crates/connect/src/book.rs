//! The topic of connectors' definitions. A key is a connector's name, and a value is JSON with the number of its format.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use kasen_client::ConsumerRecord;
use kasen_service::Contents;
use kasen_wire::NodeId;
use kasen_wire::service_topics::CONNECTORS_TOPIC;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::blueprint::Config;

const FORMAT: u32 = 1;

#[derive(Clone, Default)]
pub struct Book {
    pub connectors: imbl::OrdMap<String, Arc<Connector>>,
    /// The names whose records this version cannot read, with why.
    pub unreadable: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connector {
    pub config: Config,
    pub is_source: bool,
    /// Who last configured it, and from where.
    pub owner: (String, IpAddr),
    pub target: Target,
    /// At random, and another with each configuration.
    pub version: u64,
    /// How often each task has been asked to restart.
    pub restarts: Vec<u32>,
    /// Empty for any.
    pub nodes: Vec<NodeId>,
    /// How many tasks of earlier versions may still be writing. Until they are fenced, none of this one may start.
    pub unfenced: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Target {
    #[default]
    Running,
    Paused,
    Stopped,
}

impl Connector {
    pub fn tasks(&self) -> usize {
        self.restarts.len()
    }

    /// With those of earlier versions.
    pub fn writers(&self) -> usize {
        self.tasks().max(self.unfenced)
    }

    pub fn kind(&self) -> &'static str {
        if self.is_source { "source" } else { "sink" }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

pub fn seal(content: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Envelope { format: FORMAT, content }).expect("it is plain data")
}

pub fn open<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match serde_json::from_slice::<Envelope<&RawValue>>(bytes).map_err(|it| it.to_string())? {
        Envelope { format: FORMAT, content } => {
            serde_json::from_str(content.get()).map_err(|it| it.to_string())
        }
        Envelope { format, .. } => Err(format!("it has format {format}")),
    }
}

impl Contents for Book {
    const TOPIC: &str = CONNECTORS_TOPIC;
    const NAME: &str = "kasen-connect";
    const HOLDS: &str = "connectors";

    type Change = (String, Option<Connector>);

    fn take_in(&mut self, record: &ConsumerRecord) {
        let name = String::from_utf8_lossy(record.key.as_deref().unwrap_or_default()).into_owned();
        self.unreadable.remove(&name);
        self.connectors.remove(&name);
        match record.value.as_deref().map(open) {
            Some(Ok(connector)) => _ = self.connectors.insert(name, connector),
            Some(Err(cause)) => {
                tracing::warn!(name, cause, "this node cannot read a connector's definition");
                self.unreadable.insert(name, cause);
            }
            None => {}
        }
    }

    fn encode((name, connector): &Self::Change) -> (Vec<u8>, Option<Vec<u8>>) {
        (name.clone().into_bytes(), connector.as_ref().map(seal))
    }
}

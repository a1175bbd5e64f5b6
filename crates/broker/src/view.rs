//! Immutable snapshots of what this node has put into effect, which requests read without a lock.

use std::sync::Arc;

use arc_swap::ArcSwap;
use imbl::OrdMap;
use kasen_metadata::{Image, Topic};
use kasen_replication::Replica;
use kasen_settings::Settings;
use kasen_wire::{ErrorCode, TopicId};
use tokio::sync::watch;

#[derive(Clone)]
pub struct View {
    pub image: Arc<Image>,
    /// With the changes that were made live.
    pub settings: Arc<Settings>,
    pub topics: OrdMap<Arc<str>, Arc<HostedTopic>>,
}

/// A topic and this node's share of it.
pub struct HostedTopic {
    pub metadata: Arc<Topic>,
    pub partitions: Vec<Hosting>,
}

#[derive(Clone)]
pub enum Hosting {
    /// `directory` is an index into the node's log directories.
    Online {
        replica: Arc<Replica>,
        directory: usize,
    },
    /// Its log cannot be opened now.
    Offline,
    Elsewhere,
}

impl HostedTopic {
    pub fn replica(&self, partition: i32) -> Result<&Arc<Replica>, ErrorCode> {
        match usize::try_from(partition).ok().and_then(|index| self.partitions.get(index)) {
            Some(Hosting::Online { replica, .. }) => Ok(replica),
            Some(Hosting::Offline) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            Some(Hosting::Elsewhere) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }
    }

    /// Each open replica, with its directory.
    pub fn replicas(&self) -> impl Iterator<Item = (&Arc<Replica>, usize)> {
        self.partitions.iter().filter_map(|hosting| match hosting {
            Hosting::Online { replica, directory } => Some((replica, *directory)),
            Hosting::Offline | Hosting::Elsewhere => None,
        })
    }

    pub fn offline_count(&self) -> usize {
        self.partitions.iter().filter(|hosting| matches!(hosting, Hosting::Offline)).count()
    }
}

impl View {
    pub fn topic(&self, name: &str) -> Result<&HostedTopic, ErrorCode> {
        self.topics.get(name).map(Arc::as_ref).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Result<&HostedTopic, ErrorCode> {
        self.topic(&self.image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?.name)
    }

    pub fn replica(&self, topic: &str, partition: i32) -> Result<&Arc<Replica>, ErrorCode> {
        self.topic(topic)?.replica(partition)
    }

    /// Each open replica, with its directory.
    pub fn replicas(&self) -> impl Iterator<Item = (&Arc<Replica>, usize)> {
        self.topics.values().flat_map(|topic| topic.replicas())
    }
}

/// The newest view.
#[derive(Clone)]
pub struct Views(Arc<Published>);

struct Published {
    /// The same value as in `changes`, whose readers would contend for a lock.
    current: ArcSwap<View>,
    changes: watch::Sender<Arc<View>>,
}

impl Views {
    pub fn new(view: View) -> Views {
        let view = Arc::new(view);
        Views(Arc::new(Published { current: ArcSwap::new(view.clone()), changes: watch::Sender::new(view) }))
    }

    pub fn current(&self) -> Arc<View> {
        self.0.current.load_full()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<View>> {
        self.0.changes.subscribe()
    }

    pub fn publish(&self, view: View) {
        let view = Arc::new(view);
        self.0.current.store(view.clone());
        self.0.changes.send_replace(view);
    }
}

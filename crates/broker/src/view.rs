//! Immutable snapshots of what this node has put into effect, which requests read without a lock.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use imbl::OrdMap;
use kasen_log::TransferProgress;
use kasen_metadata::{Image, Topic};
use kasen_replication::{PartitionKey, Replica};
use kasen_settings::{ConsumerGroupSettings, Settings};
use kasen_wire::validation::Validation;
use kasen_wire::{ErrorCode, TopicId};
use tokio::sync::watch;

/// An answer does not wait longer than this for logs to be removed.
const DELETION_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct View {
    pub image: Arc<Image>,
    /// With the changes that were made live.
    pub settings: Arc<Settings>,
    pub topics: OrdMap<Arc<str>, Arc<HostedTopic>>,
    pub futures: OrdMap<PartitionKey, FutureReplica>,
    /// A new replica cannot be written yet.
    pub is_creating: bool,
    /// Logs that are no longer used are being removed.
    pub is_deleting: bool,
    /// Rises when a topic is created, grown or deleted, or an ACL changes. Publishing the view sets it.
    pub topics_version: u64,
}

/// What a move to another directory has copied.
#[derive(Clone)]
pub struct FutureReplica {
    pub directory: usize,
    pub progress: watch::Receiver<TransferProgress>,
}

/// A topic and this node's share of it.
pub struct HostedTopic {
    pub metadata: Arc<Topic>,
    pub partitions: Vec<Hosting>,
    pub validation: Option<Validation>,
}

#[derive(Clone)]
pub enum Hosting {
    /// `directory` is an index into the node's log directories.
    Online {
        replica: Arc<Replica>,
        directory: usize,
    },
    /// It will be online in a moment.
    Opening,
    /// Its log cannot be used now.
    Offline,
    Elsewhere,
}

impl HostedTopic {
    pub fn replica(&self, partition: i32) -> Result<&Arc<Replica>, ErrorCode> {
        match usize::try_from(partition).ok().and_then(|index| self.partitions.get(index)) {
            Some(Hosting::Online { replica, .. }) => Ok(replica),
            Some(Hosting::Offline) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            Some(Hosting::Opening | Hosting::Elsewhere) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }
    }

    /// Each open replica, with its directory.
    pub fn replicas(&self) -> impl Iterator<Item = (&Arc<Replica>, usize)> {
        self.partitions.iter().filter_map(|hosting| match hosting {
            Hosting::Online { replica, directory } => Some((replica, *directory)),
            Hosting::Opening | Hosting::Offline | Hosting::Elsewhere => None,
        })
    }

    pub fn offline_count(&self) -> usize {
        self.partitions.iter().filter(|hosting| matches!(hosting, Hosting::Offline)).count()
    }
}

impl View {
    pub fn consumer_group_settings(&self, group: &str) -> ConsumerGroupSettings {
        self.settings.consumer_group(self.image.group_configs(group))
    }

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
    /// Starts with an empty image.
    pub fn new(settings: Settings) -> Views {
        let view = Arc::new(View {
            image: Arc::default(),
            settings: Arc::new(settings),
            topics: OrdMap::new(),
            futures: OrdMap::new(),
            is_creating: false,
            is_deleting: false,
            topics_version: 0,
        });
        Views(Arc::new(Published { current: ArcSwap::new(view.clone()), changes: watch::Sender::new(view) }))
    }

    pub fn current(&self) -> Arc<View> {
        self.0.current.load_full()
    }

    /// Looks without touching the view's reference count, which every thread shares.
    pub fn peek<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(&self.0.current.load())
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<View>> {
        self.0.changes.subscribe()
    }

    /// Waits until the image with this index is in effect, so that the topics that it created can be written.
    pub async fn caught_up(&self, index: u64) {
        // Neither can fail, since the sender is here.
        let mut views = self.subscribe();
        drop(views.wait_for(|view| view.image.index() >= index && !view.is_creating).await);
        drop(tokio::time::timeout(DELETION_PATIENCE, views.wait_for(|view| !view.is_deleting)).await);
    }

    pub fn publish(&self, mut view: View) {
        let earlier = self.current();
        let size = |topic: Option<&Arc<Topic>>| topic.map(|topic| topic.partitions.len());
        let has_changed =
            view.image.topic_changes(&earlier.image).any(|(before, after)| size(before) != size(after));
        view.topics_version =
            earlier.topics_version + u64::from(has_changed || !view.image.has_same_acls(&earlier.image));
        let view = Arc::new(view);
        self.0.current.store(view.clone());
        self.0.changes.send_replace(view);
    }
}

//! Makes this node's logs, roles and settings match the committed metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_log::{LogConfig, LogDirectory, LogError, LogId};
use kasen_metadata::{Image, Partition, Quorum, Topic, controller};
use kasen_replication::{Leadership, Replica, Role};
use kasen_settings::Settings;
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, TopicId, TopicPartition};

use crate::log_settings::{directory_config, log_config};
use crate::view::{HostedTopic, Hosting, View, Views};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

pub struct Reconciler {
    env: Env,
    node_id: NodeId,
    directories: Vec<Arc<LogDirectory>>,
    /// Open replicas in each directory.
    load: Vec<usize>,
    views: Views,
    /// Topics with a log that could not be opened.
    incomplete: BTreeSet<TopicId>,
    /// Deleted topics whose logs are gone, which the controller has yet to hear.
    removed: Vec<TopicId>,
    removal_failed: bool,
    /// Topics with a log that is newer than the metadata, and the epoch in which they can be led again.
    outrun: BTreeMap<TopicId, LeaderEpoch>,
}

#[derive(Debug, thiserror::Error)]
enum OpenError {
    #[error("it is in more than one of log.dirs; move the stale copy away")]
    Duplicated,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Reconciler {
    /// Opens every log of this node, and sets aside those that the metadata does not know.
    pub async fn start(
        env: Env,
        settings: Settings,
        directories: Vec<Arc<LogDirectory>>,
        quorum: &Quorum,
    ) -> Reconciler {
        let mut reconciler = Reconciler {
            env,
            node_id: NodeId(settings.node_id),
            load: vec![0; directories.len()],
            directories,
            views: Views::new(View {
                image: Arc::default(),
                settings: Arc::new(settings),
                topics: Default::default(),
            }),
            incomplete: BTreeSet::new(),
            removed: Vec::new(),
            removal_failed: false,
            outrun: BTreeMap::new(),
        };
        reconciler.apply(quorum.image()).await;
        if !reconciler.outrun.is_empty() {
            reconciler.raise_epochs(quorum).await;
            reconciler.apply(quorum.image()).await;
        }
        reconciler.set_aside_unknown_logs().await;
        reconciler
    }

    pub fn views(&self) -> Views {
        self.views.clone()
    }

    /// Follows the quorum, and retries what the disk refused.
    pub async fn run(mut self, quorum: &Quorum) {
        let mut images = quorum.images();
        images.mark_changed();
        let mut retry = FIRST_RETRY;
        loop {
            let node_id = self.node_id;
            let removed = std::mem::take(&mut self.removed);
            let confirm = |image: &Image| controller::confirm_removal(image, node_id, &removed);
            let confirmed = removed.is_empty() || quorum.decide(confirm).await.is_ok();
            self.raise_epochs(quorum).await;
            let settled =
                confirmed && self.incomplete.is_empty() && self.outrun.is_empty() && !self.removal_failed;
            if settled {
                retry = FIRST_RETRY;
            }
            tokio::select! {
                biased;
                changed = images.changed() => if changed.is_err() { return },
                () = tokio::time::sleep(retry), if !settled => retry = (retry * 2).min(SLOWEST_RETRY),
            }
            let image = images.borrow_and_update().clone();
            self.apply(image).await;
        }
    }

    async fn raise_epochs(&mut self, quorum: &Quorum) {
        if self.outrun.is_empty() {
            return;
        }
        let topics = self.outrun.len();
        match quorum.decide(|image| controller::raise_leader_epochs(image, &self.outrun)).await {
            Ok(()) => {
                tracing::warn!(topics, "the metadata was older than the logs; raised its leader epochs");
                self.outrun.clear();
            }
            Err(error) => tracing::error!(topics, %error, "cannot raise leader epochs; will try again"),
        }
    }

    async fn set_aside_unknown_logs(&self) {
        let view = self.views.current();
        let image = &view.image;
        for directory in &self.directories {
            for id in directory.found() {
                let is_known = match view.replica(&id.partition.topic, id.partition.partition) {
                    Ok(replica) => *replica.log().id() == id,
                    // The next attempt to open it must find it, or the partition would start again empty.
                    Err(code) => code == ErrorCode::KAFKA_STORAGE_ERROR,
                };
                if !is_known
                    && image.deleted_topic(id.topic_id).is_none()
                    && let Err(error) = directory.set_aside(&id).await
                {
                    tracing::error!(log = %id, %error, "cannot set aside a log that the metadata does not know");
                }
            }
        }
    }

    async fn apply(&mut self, image: Arc<Image>) {
        let earlier = self.views.current();
        let mut view = View { image: image.clone(), ..View::clone(&earlier) };

        let mut changed: BTreeMap<TopicId, Arc<Topic>> = BTreeMap::new();
        let mut retired = Vec::new();
        for (before, after) in image.topic_changes(&earlier.image) {
            match (before, after) {
                (_, Some(topic)) => drop(changed.insert(topic.id, topic.clone())),
                (Some(topic), None) => retired.extend(view.topics.remove(&topic.name)),
                (None, None) => {}
            }
        }
        let retried = std::mem::take(&mut self.incomplete);
        changed.extend(retried.into_iter().filter_map(|id| Some((id, image.topic_by_id(id)?.clone()))));

        let (cluster, own) = (image.default_broker_configs(), image.broker_configs(self.node_id));
        if (cluster, own)
            != (earlier.image.default_broker_configs(), earlier.image.broker_configs(self.node_id))
        {
            view.settings = Arc::new(earlier.settings.with_dynamic(cluster, own));
            changed.extend(image.topics().map(|topic| (topic.id, topic.clone())));
            for directory in &self.directories {
                directory.set_config(directory_config(&self.env, &view.settings));
            }
        }

        // Before opening anything, because a new topic may have a deleted one's name.
        self.remove_deleted_logs(&image, &retired).await;
        for topic in changed.into_values() {
            let hosted = self.host(&view, topic).await;
            view.topics.insert(hosted.metadata.name.clone(), Arc::new(hosted));
        }
        self.views.publish(view);
    }

    /// Deletes logs only of topic ids that a committed record names.
    async fn remove_deleted_logs(&mut self, image: &Image, retired: &[Arc<HostedTopic>]) {
        let mut doomed = BTreeSet::new();
        for (replica, directory) in retired.iter().flat_map(|topic| topic.replicas()) {
            replica.set_role(Role::Idle);
            self.load[directory] -= 1;
            doomed.insert((directory, replica.log().id().clone()));
        }
        let owed = image.deleted_topics().filter(|topic| topic.holders.contains(&self.node_id));
        let mut owed: BTreeSet<TopicId> = owed.map(|topic| topic.id).collect();
        if !owed.is_empty() {
            for (index, directory) in self.directories.iter().enumerate() {
                doomed.extend(directory.found().into_iter().map(|id| (index, id)));
            }
            doomed.retain(|(_, id)| owed.contains(&id.topic_id));
        }
        self.removal_failed = false;
        for (directory, id) in doomed.into_iter().filter(|(_, id)| image.deleted_topic(id.topic_id).is_some())
        {
            if let Err(error) = self.directories[directory].delete_log(&id).await {
                tracing::error!(log = %id, %error, "cannot remove a deleted topic's log; will try again");
                owed.remove(&id.topic_id);
                self.removal_failed = true;
            }
        }
        self.removed = owed.into_iter().collect();
    }

    async fn host(&mut self, view: &View, topic: Arc<Topic>) -> HostedTopic {
        let settings = view.settings.topic(&topic.configs);
        let config = Arc::new(log_config(&settings));
        let earlier = view.topics.get(&topic.name).map_or(&[][..], |hosted| &hosted.partitions);
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for (index, partition) in topic.partitions.iter().enumerate() {
            let hosting = match earlier.get(index) {
                Some(online @ Hosting::Online { .. }) => online.clone(),
                _ if !partition.replicas.contains(&self.node_id) => Hosting::Elsewhere,
                _ => {
                    let id = LogId {
                        partition: TopicPartition::new(topic.name.clone(), index as i32),
                        topic_id: topic.id,
                    };
                    self.open(&id, &config).await.unwrap_or_else(|error| {
                        tracing::error!(log = %id, %error, "a partition is offline; will try again");
                        self.incomplete.insert(topic.id);
                        Hosting::Offline
                    })
                }
            };
            if let Hosting::Online { replica, .. } = &hosting {
                replica.log().set_config(config.clone());
                match replica.log().latest_epoch() {
                    // Leading now would erase the log's later epochs, and clients that saw them would
                    // take this node's answers for stale.
                    Some(latest) if latest > partition.leader_epoch => {
                        let least = self.outrun.entry(topic.id).or_insert(latest);
                        *least = LeaderEpoch(latest.0.saturating_add(1)).max(*least);
                    }
                    _ => replica.set_role(self.role(partition, settings.min_insync_replicas)),
                }
            }
            partitions.push(hosting);
        }
        HostedTopic { metadata: topic, partitions }
    }

    async fn open(&mut self, id: &LogId, config: &Arc<LogConfig>) -> Result<Hosting, OpenError> {
        let all = 0..self.directories.len();
        // A folder that has lost its topic id is known by its name alone.
        let unlabelled = LogId { topic_id: TopicId::ZERO, ..id.clone() };
        let holds = |directory: &LogDirectory| directory.holds(id) || directory.holds(&unlabelled);
        let holders: Vec<usize> = all.clone().filter(|&index| holds(&self.directories[index])).collect();
        let directory = match holders[..] {
            [] => all.min_by_key(|&index| self.load[index]).expect("there is a log directory"),
            [holder] => holder,
            _ => return Err(OpenError::Duplicated),
        };
        let replica =
            Replica::open(self.directories[directory].open_log(id.clone(), config.clone()).await?).await?;
        self.load[directory] += 1;
        Ok(Hosting::Online { replica, directory })
    }

    fn role(&self, partition: &Partition, min_insync_replicas: i32) -> Role {
        if partition.leader != self.node_id {
            return Role::Idle;
        }
        Role::Leader(Leadership {
            epoch: partition.leader_epoch,
            in_sync_replicas: partition.isr.len(),
            // As in Kafka, the minimum never asks for more replicas than the partition has.
            min_in_sync_replicas: partition.replicas.len().min(min_insync_replicas as usize),
        })
    }
}

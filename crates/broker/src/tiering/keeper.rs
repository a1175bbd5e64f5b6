//! One replica's turn: everything that tiering asks of it now, tried again until it is done.

use std::sync::Arc;

use kasen_log::LogError;
use kasen_metadata::{Tiered, Topic};
use kasen_replication::{PartitionKey, Replica};
use kasen_settings::TopicSettings;
use kasen_tier::{Archive, Pointer, TierError};
use kasen_wire::{LeaderEpoch, Offset};
use tokio::time::timeout;

use super::rounds::Shared;
use crate::view::View;

/// What a replica remembers between its turns.
pub struct Keeper {
    key: PartitionKey,
    /// With the epoch in which it leads.
    archive: Option<(LeaderEpoch, Archive)>,
    was_enabled: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error(transparent)]
    Bucket(#[from] TierError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(
        "offsets {from} to {until} are neither in the bucket nor in this leader's log; elect a replica that \
         has them, or delete the records before {until}"
    )]
    Hole { from: Offset, until: Offset },
    #[error(
        "the manifest {object} is damaged: {cause}; the partition has no leader until a sound copy is put back, \
         or it is removed, which gives up the records that only it lists"
    )]
    UnknownEnd { object: Arc<str>, cause: String },
    /// No failure: the next pass begins from the news.
    #[error("the partition has changed")]
    Overtaken,
}

/// Whether another pass should follow at once.
pub type HasMore = bool;

/// One go through a replica's duties, under one version of its topic's settings.
pub struct Pass<'a> {
    pub shared: &'a Shared,
    pub replica: &'a Arc<Replica>,
    pub view: Arc<View>,
    pub topic: Arc<Topic>,
    pub settings: TopicSettings,
}

impl Keeper {
    pub fn new(key: PartitionKey) -> Keeper {
        Keeper { key, archive: None, was_enabled: false }
    }

    pub fn key(&self) -> PartitionKey {
        self.key
    }

    pub async fn take_turn(mut self, shared: &Shared, replica: Arc<Replica>) -> Keeper {
        let mut pause = None;
        while let Some(pass) = Pass::begin(shared, &replica) {
            let tiering = &pass.view.settings.tiering;
            match self.attend(&pass).await {
                Ok(true) => pause = None,
                Ok(false) | Err(Trouble::Overtaken | Trouble::Log(LogError::Closed)) => break,
                Err(error) => {
                    shared.broker.tiering.failed_turns.inc();
                    *shared.broker.tiering.last_failure.lock() = Some(error.to_string());
                    tracing::warn!(log = %replica.log().id(), %error, "tiering failed; will try again");
                    let next = pause.map_or(tiering.retry_backoff, |last| last * 2);
                    let next = *pause.insert(next.min(tiering.retry_backoff_max));
                    let _ = timeout(next, pass.outdated()).await;
                }
            }
        }
        self
    }

    async fn attend(&mut self, pass: &Pass<'_>) -> Result<HasMore, Trouble> {
        // A new archive lists the home, which is the last chance to find what a failed request wrote late.
        if std::mem::replace(&mut self.was_enabled, pass.settings.tiering.enabled) != self.was_enabled {
            self.archive = None;
        }
        if pass.replica.lacks_bucket() {
            self.archive = None;
            return pass.adopt_bucket().await;
        }
        let led = match pass.replica.leader_epoch() {
            Some(epoch) => pass.lead(epoch, &mut self.archive).await,
            None => {
                self.archive = None;
                Ok(false)
            }
        };
        let tended =
            if pass.settings.tiering.enabled { pass.offload().await } else { pass.bring_back().await };
        Ok(led? | tended?)
    }
}

impl<'a> Pass<'a> {
    /// `None` once the replica is no longer in use.
    fn begin(shared: &'a Shared, replica: &'a Arc<Replica>) -> Option<Pass<'a>> {
        let view = shared.broker.view();
        let topic = hosting_topic(&view, replica)?.clone();
        let settings = view.settings.topic(&topic.configs);
        Some(Pass { shared, replica, view, topic, settings })
    }

    /// As of now, which may be later than the pass began.
    pub fn tiered(&self) -> Option<Arc<Tiered>> {
        let (topic, partition) = self.replica.key();
        self.shared.broker.view().image.tiered(topic, partition).cloned()
    }

    /// The manifest, and the state that it belongs to.
    pub fn committed(&self) -> Option<(Arc<Tiered>, Option<Pointer>)> {
        let (view, key) = (self.shared.broker.view(), self.replica.key());
        Some((view.image.tiered(key.0, key.1)?.clone(), super::pointer(&view.image, key)))
    }

    /// Resolves when the replica is gone, or has another leader epoch or other settings.
    pub async fn outdated(&self) {
        let epoch = |topic: &Topic| topic.partition(self.replica.key().1).map(|it| it.leader_epoch);
        let is_same =
            |topic: &Arc<Topic>| epoch(topic) == epoch(&self.topic) && topic.configs == self.topic.configs;
        let mut views = self.shared.broker.views.subscribe();
        drop(views.wait_for(|view| !hosting_topic(view, self.replica).is_some_and(is_same)).await);
    }
}

fn hosting_topic<'a>(view: &'a View, replica: &Arc<Replica>) -> Option<&'a Arc<Topic>> {
    let (topic, partition) = replica.key();
    let hosted = view.topic_by_id(topic).ok()?;
    Arc::ptr_eq(hosted.replica(partition).ok()?, replica).then_some(&hosted.metadata)
}

//! One reading of the topic from its beginning. After a failure, a new one takes its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kasen_client::{
    Client, Consumer, ConsumerConfig, ConsumerRecord, Isolation, Offset, OffsetReset, Position, Uuid,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::partition;
use crate::model::Change;
use crate::state::State;
use crate::{Error, Result, layout};

/// A poll that finds only markers and aborted records does not return by itself.
const POLL_WHILE_AWAITED: Duration = Duration::from_millis(5);
const FETCH_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
struct Progress {
    state: Arc<State>,
    /// All before it is in the state.
    position: Option<Offset>,
    /// The last offset that was watched for and found committed.
    sighted: Option<Offset>,
    failure: Option<Error>,
}

#[derive(Clone, Copy, Default)]
struct Wishes {
    position: Option<Offset>,
    watched: Option<Offset>,
}

pub struct Follower {
    topic: Uuid,
    progress: watch::Receiver<Progress>,
    wishes: watch::Sender<Wishes>,
    /// Before that, the state may hold what has long been deleted.
    has_caught_up: AtomicBool,
    _task: AbortOnDropHandle<()>,
}

impl Follower {
    pub fn start(client: &Client, topic: Uuid) -> Arc<Follower> {
        let ((reports, progress), (wishes, wished)) =
            (watch::channel(Progress::default()), watch::channel(Wishes::default()));
        let client = client.isolated();
        let task = tokio::spawn(async move {
            let Err(error) = follow(&client, &reports, wished).await;
            tracing::warn!(%error, "cannot follow the topic _schemas; will read it again when it is needed");
            reports.send_modify(|progress| progress.failure = Some(error.into()));
        });
        Arc::new(Follower {
            topic,
            progress,
            wishes,
            has_caught_up: false.into(),
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub fn follows(&self, topic: Uuid) -> bool {
        self.topic == topic && self.is_running()
    }

    fn is_running(&self) -> bool {
        self.progress.has_changed().is_ok() && self.progress.borrow().failure.is_none()
    }

    pub fn known(&self) -> Option<Arc<State>> {
        (self.has_caught_up.load(Ordering::Acquire) && self.is_running())
            .then(|| self.progress.borrow().state.clone())
    }

    pub async fn reach(&self, end: Offset) -> Result<Arc<State>> {
        // An empty topic gives a reader nothing to report.
        let end = Some(end).filter(|end| *end > Offset(0));
        self.wishes.send_if_modified(|wishes| {
            let is_news = wishes.position < end;
            wishes.position = wishes.position.max(end);
            is_news
        });
        let mut progress = self.progress.clone();
        let reached = progress
            .wait_for(|it| it.position >= end || it.failure.is_some())
            .await
            .map_err(|_| Error::bug())?;
        reached.failure.clone().map_or(Ok(()), Err)?;
        self.has_caught_up.store(true, Ordering::Release);
        Ok(reached.state.clone())
    }

    /// Call it before the record's transaction is committed.
    pub fn watch_for(&self, offset: Offset) {
        self.wishes.send_modify(|wishes| wishes.watched = Some(offset));
    }

    /// Whether the record was committed. Its transaction must have ended.
    pub async fn has_seen(&self, offset: Offset) -> Result<bool> {
        self.reach(offset + 1).await?;
        Ok(self.progress.borrow().sighted == Some(offset))
    }
}

async fn follow(
    client: &Client,
    reports: &watch::Sender<Progress>,
    mut wishes: watch::Receiver<Wishes>,
) -> kasen_client::Result<std::convert::Infallible> {
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Fail);
    (config.fetch_max_wait, config.max_poll_records) = (FETCH_WAIT, 5000);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign([partition()])?;
    consumer.seek(&partition(), Position::Beginning)?;
    let (mut state, mut position, mut sighted) = (State::default(), None, None);
    loop {
        let is_awaited = wishes.borrow_and_update().position > position;
        let records = tokio::select! {
            records = consumer.poll(if is_awaited { POLL_WHILE_AWAITED } else { Duration::MAX }) => records?,
            Ok(()) = wishes.changed() => Vec::new(),
        };
        let watched = wishes.borrow().watched;
        sighted =
            watched.filter(|watched| records.iter().any(|record| record.offset == *watched)).or(sighted);
        records.iter().filter_map(change_of).for_each(|change| state.apply(change));
        position = Some(consumer.position(&partition()).await?);
        reports.send_replace(Progress { state: Arc::new(state.clone()), position, sighted, failure: None });
    }
}

fn change_of(record: &ConsumerRecord) -> Option<Change> {
    let offset = record.offset;
    let change = layout::decode(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
    let change = change.unwrap_or_else(|cause| {
        tracing::warn!(%offset, cause, "passing over a record of _schemas");
        layout::stray_id(record.value.as_deref())
    })?;
    if let Change::Config(subject, Some(config)) = &change
        && let Some(setting) = config.unsupported()
    {
        tracing::warn!(
            subject = subject.as_deref(),
            setting,
            "_schemas holds a setting that Kasen's registry does not have"
        );
    }
    Some(change)
}

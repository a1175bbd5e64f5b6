//! One reading of the topic from its beginning. After a failure, a new one takes its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kasen_client::{Client, Consumer, ConsumerConfig, Isolation, Offset, OffsetReset, Position, Uuid};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Contents, partition, unusable};
use crate::{Error, Result};

/// A poll that finds only markers and aborted records does not return by itself.
const POLL_WHILE_AWAITED: Duration = Duration::from_millis(5);
const FETCH_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
struct Progress<C> {
    state: Arc<C>,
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

pub struct Follower<C> {
    topic: Uuid,
    progress: watch::Receiver<Progress<C>>,
    wishes: watch::Sender<Wishes>,
    /// Before that, the state may hold what has long been deleted.
    has_caught_up: AtomicBool,
    _task: AbortOnDropHandle<()>,
}

impl<C: Contents> Follower<C> {
    pub fn start(client: &Client, topic: Uuid) -> Arc<Follower<C>> {
        let ((reports, progress), (wishes, wished)) =
            (watch::channel(Progress::default()), watch::channel(Wishes::default()));
        let client = client.isolated();
        let task = tokio::spawn(async move {
            let Err(error) = follow(&client, &reports, wished).await;
            tracing::warn!(%error, "cannot follow the topic {}; will read it again when it is needed", C::TOPIC);
            reports.send_modify(|progress| progress.failure = Some(unusable::<C>(error)));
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

    pub fn known(&self) -> Option<Arc<C>> {
        (self.has_caught_up.load(Ordering::Acquire) && self.is_running())
            .then(|| self.progress.borrow().state.clone())
    }

    pub async fn changed(&self) {
        let mut progress = self.progress.clone();
        progress.mark_unchanged();
        if progress.changed().await.is_err() {
            std::future::pending().await
        }
    }

    pub async fn reach(&self, end: Offset) -> Result<Arc<C>> {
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

async fn follow<C: Contents>(
    client: &Client,
    reports: &watch::Sender<Progress<C>>,
    mut wishes: watch::Receiver<Wishes>,
) -> kasen_client::Result<std::convert::Infallible> {
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Fail);
    (config.fetch_max_wait, config.max_poll_records) = (FETCH_WAIT, 5000);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign([partition::<C>()])?;
    consumer.seek(&partition::<C>(), Position::Beginning)?;
    let (mut state, mut position, mut sighted) = (C::default(), None, None);
    loop {
        let is_awaited = wishes.borrow_and_update().position > position;
        let records = tokio::select! {
            records = consumer.poll(if is_awaited { POLL_WHILE_AWAITED } else { Duration::MAX }) => records?,
            Ok(()) = wishes.changed() => Vec::new(),
        };
        let watched = wishes.borrow().watched;
        sighted =
            watched.filter(|watched| records.iter().any(|record| record.offset == *watched)).or(sighted);
        records.iter().for_each(|record| state.take_in(record));
        position = Some(consumer.position(&partition::<C>()).await?);
        reports.send_replace(Progress { state: Arc::new(state.clone()), position, sighted, failure: None });
    }
}

//! The partitions of a fetch whose records are only in the bucket.

use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kasen_replication::{Isolation, Replica};
use kasen_tier::{Fetched, Pointer, Tier, TierError};
use kasen_wire::{ErrorCode, Offset};
use tokio::time::{sleep, timeout};

use super::{Fetch, Limits, Source};
use crate::Broker;

/// Partitions of one fetch that wait for the store at once.
const MAX_PARALLEL: usize = 64;
const SHARE_OF_ABSENCE: u32 = 10;
/// A consumer that comes back sooner finds in the cache what its last fetch began.
const LEAST_GRACE: Duration = Duration::from_millis(100);

/// What the bucket gave for one partition. `None` if those offsets have left it since the fetch began.
pub(super) type Download = Result<Option<Fetched>, ErrorCode>;

impl Fetch<'_> {
    /// Whether a partition needs the bucket that did not at the last call.
    pub fn find_remote(&mut self) -> bool {
        let mut has_found = false;
        for source in &mut self.sources {
            let Source { wanted, replica: Ok(replica), nearer: None, remote_until: until @ None } = source
            else {
                continue;
            };
            // The usual case, told without the replica's lock.
            if wanted.reader.offset >= replica.log().offsets().start {
                continue;
            }
            let bounds = replica.locate(wanted.reader, self.may_use_followers).ok();
            let end = bounds.map(|bounds| bounds.local_start.min(bounds.end(self.isolation)));
            *until = end.filter(|end| wanted.reader.offset < *end);
            has_found |= until.is_some();
        }
        has_found
    }

    /// Takes the place of `wait`. It ends as soon as the local partitions have an answer, and the requests that
    /// are under way go on into the cache, for the next fetch.
    ///
    /// That fetch may come too late to find them, or with a newer manifest. So a consumer that has been `away`
    /// since its last one gives the store a small share of that time, even if local records are ready.
    pub async fn download(
        &mut self,
        broker: &Broker,
        limits: Limits,
        away: Duration,
        interrupted: impl Future<Output = ()>,
    ) {
        let patience = broker.views.peek(|view| view.settings.tiering.fetch_max_wait);
        let mut downloads = BTreeMap::new();
        let grace = away / SHARE_OF_ABSENCE;
        let local = async {
            if grace >= LEAST_GRACE {
                sleep(grace).await;
            }
            // Once the fetch's own time is up, any record will do.
            if timeout(limits.max_wait.saturating_sub(grace), self.ready(limits.min_bytes.max(1)))
                .await
                .is_err()
            {
                self.ready(1).await;
            }
        };
        let has_local = self.known().next().is_some();
        tokio::select! {
            biased;
            () = self.gather(broker, limits.max_bytes, &mut downloads) => {}
            () = std::future::ready(()), if self.must_move() => {}
            () = local, if has_local => {}
            () = interrupted => {}
            () = sleep(patience) => {}
        }
        self.downloads = downloads;
    }

    /// Until every partition has its answer, or there is enough to fill the response.
    async fn gather(&self, broker: &Broker, max_bytes: usize, downloads: &mut BTreeMap<usize, Download>) {
        let mut reads = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            if let Source { wanted, replica: Ok(replica), remote_until: Some(until), .. } = source {
                let (offsets, limit) = (wanted.reader.offset..*until, wanted.max_bytes.min(max_bytes));
                reads.push(
                    async move { (index, read(broker, replica, offsets, limit, self.isolation).await) },
                );
            }
        }
        let (mut reads, mut bytes) = (pin!(stream::iter(reads).buffer_unordered(MAX_PARALLEL)), 0);
        while let Some((index, download)) = reads.next().await {
            if let Ok(Some(fetched)) = &download {
                bytes += fetched.batches.len();
            }
            downloads.insert(index, download);
            if bytes >= max_bytes {
                return;
            }
        }
    }
}

async fn read(
    broker: &Broker,
    replica: &Replica,
    offsets: Range<Offset>,
    max_bytes: usize,
    isolation: Isolation,
) -> Download {
    let Range { start: from, end: until } = offsets;
    let is_committed = isolation == Isolation::ReadCommitted;
    let read = |tier: Arc<Tier>, pointer: Pointer, start: Offset| async move {
        match from >= start {
            true => tier.read(&pointer, from..until, max_bytes, is_committed).await.map(Some),
            false => Ok(None),
        }
    };
    Ok(in_bucket(broker, replica, read).await?.flatten())
}

/// Gives `read` the committed manifest and the partition's start. If it fails and those have changed, its
/// objects may have been collected, so it is tried again. `None` if the partition has no manifest.
pub(super) async fn in_bucket<T, F: Future<Output = Result<T, TierError>>>(
    broker: &Broker,
    replica: &Replica,
    read: impl Fn(Arc<Tier>, Pointer, Offset) -> F,
) -> Result<Option<T>, ErrorCode> {
    let tier = broker.tiering.tier().ok_or(ErrorCode::KAFKA_STORAGE_ERROR)?;
    let (topic, partition) = replica.key();
    // Unlike the view, this is never older than what the replica has acted on.
    let committed = || {
        let image = broker.quorum.image();
        Some((crate::tiering::pointer(&image, (topic, partition))?, image.tiered(topic, partition)?.start))
    };
    let mut latest = committed();
    while let Some((pointer, start)) = latest.clone() {
        let error = match read(tier.clone(), pointer, start).await {
            Ok(found) => return Ok(Some(found)),
            Err(error) => error,
        };
        if std::mem::replace(&mut latest, committed()) == latest {
            return Err(error.code());
        }
    }
    Ok(None)
}

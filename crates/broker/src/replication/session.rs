//! What a leader remembers of one follower's connection.
//!
//! Unlike a consumer's session, it answers once for each time that a partition is listed, and looks only at
//! partitions that have posted news. A request therefore costs nothing for those that are idle.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_log::Slice;
use kasen_replication::{
    Feed, FollowerFetch, Guidance, IsrRules, Mismatch, PartitionKey, Replica, Supply, Throttle,
};
use kasen_wire::{ErrorCode, NodeId, Offset};
use tokio::time::{Instant, sleep_until};

use super::{may_join, slower};
use crate::Broker;
use crate::fetch::{Limits, Outcome, Room, TopicRef, Wanted};
use crate::view::View;

/// A new high watermark waits this long for records to travel with, which under load it always finds.
const BOUNDS_DELAY: Duration = Duration::from_millis(3);

pub struct FollowerSession {
    follower: NodeId,
    broker_epoch: i64,
    feed: Feed,
    /// Only partitions that this node leads, which bounds them.
    listed: BTreeMap<PartitionKey, Listing>,
    /// The listed partitions that may have something to answer.
    stirring: BTreeSet<PartitionKey>,
    /// The next response starts after the last partition that got records, so that none starves.
    last_served: Option<PartitionKey>,
    refused: Vec<(Wanted, Outcome, Guidance)>,
}

struct Listing {
    wanted: Wanted,
    fetch: FollowerFetch,
    replica: Arc<Replica>,
}

enum News<'a> {
    Nothing,
    /// Only the high watermark, the log start, or word of compaction.
    Bounds(Supply),
    /// With the throttle and its rate, if one applies.
    Records(Supply, Option<(&'a Throttle, u64)>),
    ThrottledUntil(Instant),
    Refusal(ErrorCode),
}

impl FollowerSession {
    pub fn new(follower: NodeId, broker_epoch: i64) -> FollowerSession {
        FollowerSession {
            follower,
            broker_epoch,
            feed: Feed::default(),
            listed: BTreeMap::new(),
            stirring: BTreeSet::new(),
            last_served: None,
            refused: Vec::new(),
        }
    }

    pub fn forget(&mut self, view: &View, partitions: impl Iterator<Item = (TopicRef, i32)>) {
        for (topic, partition) in partitions {
            if let Ok(topic) = topic.find(view) {
                self.listed.remove(&(topic.metadata.id, partition));
            }
        }
    }

    /// Takes each partition's offset as the follower's position.
    pub fn list(&mut self, view: &View, partitions: impl Iterator<Item = Wanted>) {
        for wanted in partitions {
            match self.note(view, &wanted) {
                Ok((replica, fetch)) => {
                    self.stirring.insert(replica.key());
                    self.listed.insert(replica.key(), Listing { wanted, fetch, replica });
                }
                Err(mismatch) => {
                    self.forget(view, std::iter::once((wanted.topic.clone(), wanted.partition)));
                    self.refused.push((wanted, Outcome::Unread(mismatch), Guidance::NONE));
                }
            }
        }
    }

    fn note(&self, view: &View, wanted: &Wanted) -> Result<(Arc<Replica>, FollowerFetch), Mismatch> {
        let replica = wanted.topic.find(view)?.replica(wanted.partition)?;
        let FollowerSession { follower, broker_epoch, .. } = *self;
        let is_superseded = view.image.broker(follower).is_some_and(|broker| broker.epoch.0 > broker_epoch);
        if is_superseded {
            replica.check_leader(wanted.reader.epoch)?;
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        let fetch = FollowerFetch {
            follower,
            broker_epoch,
            reader: wanted.reader,
            log_start: wanted.known.log_start,
            report: wanted.report,
        };
        let may_join = |node, epoch| may_join(&view.image, replica.key(), node, epoch);
        let max_lag = view.settings.replication.max_lag;
        replica.note_fetch(
            fetch,
            &self.feed,
            IsrRules { now: Instant::now(), max_lag, may_join: &may_join },
        )?;
        Ok((replica.clone(), fetch))
    }

    /// Waits until there is enough to answer, or until `interrupted`.
    pub async fn wait(&mut self, broker: &Broker, limits: Limits, interrupted: impl Future<Output = ()>) {
        let mut deadline = Instant::now() + limits.max_wait;
        let mut interrupted = pin!(interrupted);
        while self.refused.is_empty() {
            self.stirring.append(&mut self.feed.take());
            let (mut bytes, mut is_urgent, mut look_again) = (0, false, deadline);
            self.stirring.retain(|key| {
                let Some(listing) = self.listed.get(key) else { return false };
                match listing.news(broker, &self.feed) {
                    News::Nothing => return false,
                    News::Bounds(_) => deadline = deadline.min(Instant::now() + BOUNDS_DELAY),
                    News::Records(..) if limits.min_bytes <= 1 => is_urgent = true,
                    News::Records(..) => {
                        bytes += listing.replica.log().bytes_from(listing.wanted.reader.offset)
                    }
                    News::ThrottledUntil(later) => look_again = look_again.min(later),
                    News::Refusal(_) => is_urgent = true,
                }
                true
            });
            if is_urgent || bytes >= limits.min_bytes as u64 {
                return;
            }
            tokio::select! {
                biased;
                () = self.feed.filled() => {}
                () = &mut interrupted => return,
                () = sleep_until(look_again.min(deadline)) => if deadline <= look_again { return },
            }
        }
    }

    /// The partitions that have news, or with `everything` all. They are no longer listed afterwards.
    pub async fn answer(
        &mut self,
        broker: &Broker,
        max_bytes: usize,
        everything: bool,
    ) -> Vec<(Wanted, Outcome, Guidance)> {
        self.stirring.append(&mut self.feed.take());
        if everything {
            self.stirring.extend(self.listed.keys());
        }
        let later = self.stirring.range((self.last_served.map_or(Unbounded, Excluded), Unbounded));
        let due: Vec<PartitionKey> = later.chain(&self.stirring).copied().take(self.stirring.len()).collect();

        let (mut answers, mut room) = (std::mem::take(&mut self.refused), Room::new(max_bytes));
        let mut snapshot_bytes = 0;
        for (wanted, outcome, _) in &mut answers {
            if let Outcome::Unread(Mismatch::Offloaded(bounds)) = *outcome
                && snapshot_bytes <= max_bytes
                && let Some(snapshot) = Box::pin(snapshot_for(broker, wanted, bounds.local_start)).await
            {
                snapshot_bytes += snapshot.len();
                *outcome = Outcome::Offloaded(bounds, snapshot.into());
            }
        }
        for key in due {
            let Some(listing) = self.listed.get(&key) else { continue };
            let cleanliness = listing.replica.log().cleanliness();
            let outcome = match listing.news(broker, &self.feed) {
                News::Nothing | News::ThrottledUntil(_) if everything => {
                    listing.supply(&self.feed).map(|supply| Outcome::Records(supply.bounds, Slice::Empty))
                }
                News::Nothing | News::ThrottledUntil(_) => continue,
                News::Bounds(supply) => Ok(Outcome::Records(supply.bounds, Slice::Empty)),
                News::Records(supply, throttle) => {
                    match listing.read(&self.feed, supply, throttle, &mut room).await {
                        // It did not fit, and keeps its turn.
                        Ok(Slice::Empty) if !everything && room.is_used() => continue,
                        Ok(slice) => {
                            self.last_served = Some(key);
                            Ok(Outcome::Records(supply.bounds, slice))
                        }
                        Err(code) => Err(code),
                    }
                }
                News::Refusal(code) => Err(code),
            };
            let outcome = outcome.unwrap_or_else(|code| Outcome::Unread(code.into()));
            let guidance = listing.replica.guidance(cleanliness);
            self.stirring.remove(&key);
            answers.extend(self.listed.remove(&key).map(|listing| (listing.wanted, outcome, guidance)));
        }
        answers
    }
}

/// `None` if the start or the role has moved on, or the log has reported a fault.
async fn snapshot_for(broker: &Broker, wanted: &Wanted, local_start: Offset) -> Option<Bytes> {
    let replica = wanted.topic.find(&broker.view()).ok()?.replica(wanted.partition).ok()?.clone();
    let snapshot = replica.log().snapshot_at(local_start).await.ok()?;
    replica.check_leader(wanted.reader.epoch).is_ok().then_some(snapshot)
}

impl Listing {
    fn supply(&self, feed: &Feed) -> Result<Supply, ErrorCode> {
        self.replica.supply(self.fetch, feed)
    }

    fn news<'a>(&self, broker: &'a Broker, feed: &Feed) -> News<'a> {
        let supply = match self.supply(feed) {
            Ok(supply) => supply,
            Err(code) => return News::Refusal(code),
        };
        let (own, known) = (supply.bounds, self.wanted.known);
        if supply.end > self.wanted.reader.offset {
            let chosen =
                supply.is_throttled.then(|| broker.view().settings.replication.leader_throttle).flatten();
            let balancing = broker.balancing_rate(self.replica.key(), self.fetch.follower);
            let throttle = slower([
                (&broker.replication.leader_throttle, chosen),
                (&broker.balancer.sending, balancing),
            ]);
            let pause = throttle.and_then(|(throttle, rate)| throttle.pause_until(rate, Instant::now()));
            pause.map_or(News::Records(supply, throttle), News::ThrottledUntil)
        } else if own.high_watermark > known.high_watermark
            || own.log_start > known.log_start
            || supply.is_prompted
        {
            News::Bounds(supply)
        } else {
            News::Nothing
        }
    }

    async fn read(
        &self,
        feed: &Feed,
        supply: Supply,
        throttle: Option<(&Throttle, u64)>,
        room: &mut Room,
    ) -> Result<Slice, ErrorCode> {
        let max_bytes =
            self.wanted.max_bytes.min(throttle.map_or(usize::MAX, |(_, rate)| Throttle::portion(rate)));
        let slice =
            match room.read(self.replica.log(), self.wanted.reader.offset..supply.end, max_bytes).await {
                // Retention has just passed the follower, which learns the new start when it asks again.
                Err(ErrorCode::OFFSET_OUT_OF_RANGE) => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
                read => read,
            }?;
        // If the epoch ended during the read, the log may have been cut and written again.
        self.supply(feed)?;
        if let Some((throttle, rate)) = throttle {
            throttle.spend(slice.len(), rate, Instant::now());
        }
        Ok(slice)
    }
}

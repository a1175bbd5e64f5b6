//! The leader's side of replication: followers' positions, news for them, and changes of the ISR.

use kasen_log::Log;
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::{Bounds, Course, Mismatch, Reader, Replica, Report, Standing, State};
use crate::leader::Extent;
use crate::{Feed, IsrRules, Proposal};

/// A follower's statement that it holds the log from `log_start` up to its reader's offset.
#[derive(Clone, Copy, Debug)]
pub struct FollowerFetch {
    pub follower: NodeId,
    pub broker_epoch: i64,
    pub reader: Reader,
    pub log_start: Offset,
    pub report: Report,
}

/// What the leader has for a follower.
#[derive(Clone, Copy, Debug)]
pub struct Supply {
    pub bounds: Bounds,
    pub end: Offset,
    pub is_throttled: bool,
    /// The follower is to be answered even if it knows all this.
    pub is_prompted: bool,
}

impl Replica {
    /// Records a follower's position, if the two logs agree up to it. Its news go to `feed` from now on.
    pub fn note_fetch(&self, fetch: FollowerFetch, feed: &Feed, rules: IsrRules<'_>) -> Result<(), Mismatch> {
        let state = &mut *self.state.lock();
        let comparison = self.compare(state, fetch);
        let leader = state.standing.leader(fetch.reader.epoch)?;
        let is_in_sync = leader.terms.in_sync_followers.contains(&fetch.follower);
        let names_epoch = fetch.reader.epoch != LeaderEpoch::NONE;
        let progress = match leader.follower(fetch.follower) {
            Some(progress) if names_epoch && fetch.broker_epoch >= progress.broker_epoch => progress,
            // The follower may have seen a reassignment that this node has not.
            None if names_epoch => return Err(ErrorCode::UNKNOWN_LEADER_EPOCH.into()),
            _ => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
        };
        // It may be about to begin again, at another start.
        comparison.inspect_err(|_| progress.report.course = Course::Unknown)?;

        if !progress.feed.as_ref().is_some_and(|current| current.is(feed)) {
            // If the other stream is the live one after all, this makes it state its position again.
            progress.tell(self.key());
            progress.feed = Some(feed.clone());
        }
        let has_start_moved = std::mem::replace(&mut progress.start, fetch.log_start) != fetch.log_start;
        (progress.end, progress.broker_epoch) = (fetch.reader.offset, fetch.broker_epoch);
        (progress.report, progress.is_prompted) = (fetch.report, false);
        progress.chase(self.log.offsets().end, rules.now);
        if has_start_moved {
            state.wake_watchers();
        }
        self.advance_high_watermark(state);
        // At once, since under load the high watermark would soon be past the follower again.
        if !is_in_sync && self.propose(state, rules) {
            self.proposals.post(self.key());
        }
        Ok(())
    }

    /// Whether the follower can go on from where it is.
    fn compare(
        &self,
        state: &State,
        FollowerFetch { follower, mut reader, log_start, report, .. }: FollowerFetch,
    ) -> Result<(), Mismatch> {
        let (mut bounds, end) = self.extent(state, state.high_watermark);
        let (offset, deleted_before, kept_from) =
            (reader.offset, self.log.deleted_before(), self.kept_from(state));
        let covered = state.tiering.map_or(deleted_before, |it| it.covered().max(deleted_before));
        if (covered..bounds.local_start).contains(&offset) && log_start < offset {
            // It would start again after the gap, and drop records that this log no longer has.
            return Err(ErrorCode::CORRUPT_MESSAGE.into());
        }
        // It was away while the bucket was emptied. As leader it would have the others delete what it lacks.
        if report.offloaded > covered.max(bounds.local_start)
            && matches!(&state.standing, Standing::Leading(it) if !it.terms.in_sync_followers.contains(&follower))
        {
            return Err(Mismatch::OutOfRange(Bounds { log_start: kept_from, ..bounds }));
        }
        let is_offloaded = state.tiering.is_some() && kept_from < bounds.local_start;
        if let Some(tiering) = state.tiering {
            bounds.log_start = kept_from;
            // It has begun in the bucket, at an epoch whose records compaction may have hidden from this log.
            if log_start == offset && tiering.start < offset && offset <= tiering.end {
                reader.last_epoch = LeaderEpoch::NONE;
            }
        }
        if is_offloaded && offset < bounds.local_start {
            return Err(Mismatch::Offloaded(bounds));
        }
        match reader.find(&self.log, Log::certain_end_of_epoch, (bounds, end)) {
            // It must not take a gap for a deletion either.
            Err(Mismatch::Diverged(bounds, epoch, end)) => {
                return Err(Mismatch::Diverged(Bounds { log_start: kept_from, ..bounds }, epoch, end));
            }
            found => found?,
        };
        let follows_deleted = offset > Offset(0) && offset == deleted_before.max(kept_from);
        // The logs may differ in what this one has deleted, and with that in their producers and transactions.
        match follows_deleted
            && ![LeaderEpoch::NONE, self.log.epoch_before(offset)].contains(&reader.last_epoch)
        {
            true if is_offloaded => Err(Mismatch::Offloaded(bounds)),
            true => Err(Mismatch::Diverged(bounds, reader.last_epoch, offset + -1)),
            false => Ok(()),
        }
    }

    /// Followers keep what this log has offloaded, or has lost without deleting it.
    fn kept_from(&self, state: &State) -> Offset {
        state.tiering.map_or_else(|| self.log.deleted_before(), |tiering| tiering.start)
    }

    /// Looks at what there is for a follower whose fetch was noted. The next change is posted to `feed`.
    pub fn supply(&self, fetch: FollowerFetch, feed: &Feed) -> Result<Supply, ErrorCode> {
        let state = &mut *self.state.lock();
        let bounds = Bounds::between_replicas(self.kept_from(state), state.high_watermark);
        let leader = state.standing.leader(fetch.reader.epoch)?;
        let is_throttled =
            leader.terms.is_throttled && !leader.terms.in_sync_followers.contains(&fetch.follower);
        let progress = leader.follower(fetch.follower);
        let progress = progress.filter(|progress| progress.feed.as_ref().is_some_and(|own| own.is(feed)));
        let progress = progress.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        progress.wants_news = true;
        Ok(Supply { bounds, end: self.log.offsets().end, is_throttled, is_prompted: progress.is_prompted })
    }

    /// The change of the ISR to ask the controller for, which may have been asked for before.
    pub fn review_isr(&self, rules: IsrRules<'_>) -> Option<Proposal> {
        let state = &mut *self.state.lock();
        state.standing.leader(LeaderEpoch::NONE).ok()?;
        self.propose(state, rules);
        state.unconfirmed.clone()
    }

    fn propose(&self, state: &mut State, rules: IsrRules<'_>) -> bool {
        let start = self.kept_from(state);
        let (Standing::Leading(leader), None) = (&mut state.standing, &state.unconfirmed) else {
            return false;
        };
        let extent = Extent { start, high_watermark: state.high_watermark, end: self.log.offsets().end };
        state.unconfirmed = leader.review(extent, rules);
        state.unconfirmed.is_some()
    }
}

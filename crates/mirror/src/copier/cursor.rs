//! Copying one partition, and noticing when the source's log no longer continues the copy.
//!
//! A source's log changes only under a new leader epoch or topic id, which fail the fetch. So after any failure, and
//! at each new leader here, the copy's last batch is fetched again and compared before anything is added.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_metadata::{Checkpoint, CopyState};
use kasen_wire::records::{Batch, batches};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Timestamp};
use tokio::time::Instant;

use super::Task;
use crate::likeness::{Likeness, compare};
use crate::source::{Answer, Route};

/// Where a fetch cannot name the topic's id, a pause this long could hide that the topic was created again.
const UNFENCED_TRUST: Duration = Duration::from_secs(2);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(600);
const SHORTEST_CHECKPOINT: Duration = Duration::from_secs(1);
/// The same in every format of records.
const MAGIC_POSITION: usize = 16;
const COPY_AFRESH: &str = "delete the topic here to copy it afresh, or promote it by force";

pub enum Want {
    /// Where the source's log begins.
    Start(Route),
    Records {
        route: Route,
        offset: Offset,
        is_urgent: bool,
    },
    /// They have yet to commit what it added before last, after this long.
    Followers(Duration),
    Nothing,
}

enum Footing {
    /// The last batch has to be read.
    Unknown,
    /// It has to be compared.
    Anchored(Bytes),
    /// The source showed nothing there, so either its high watermark or its log ends earlier.
    Probing(Bytes),
    /// The source had no such offset.
    Refused(Offset),
    Firm,
}

enum Setback {
    Passing(String),
    Final(String),
}

impl<E: Into<ApiError>> From<E> for Setback {
    fn from(error: E) -> Setback {
        Setback::Passing(format!("cannot store records here: {}", error.into().message))
    }
}

pub struct Cursor {
    pub(super) task: Task,
    pub route: Option<Route>,
    /// In a row.
    pub failures: u32,
    pub was_served: bool,
    footing: Footing,
    /// `None` until the copy has a beginning.
    checkpoint: Option<Checkpoint>,
    reported_at: Timestamp,
    /// The source's end at some time, which the copy has yet to reach.
    goal: Option<(Offset, Timestamp)>,
    /// Where the log ended before the last append, and when that was.
    appended: Option<(Offset, Instant)>,
    trusted_until: Option<Instant>,
}

impl Cursor {
    pub(super) fn new(task: Task) -> Cursor {
        let checkpoint = match task.job.state {
            CopyState::Copying(checkpoint) => Some(checkpoint),
            _ => None,
        };
        task.progress.lock().current_at = checkpoint.map(|it| it.current_at);
        Cursor {
            task,
            route: None,
            failures: 0,
            was_served: false,
            footing: Footing::Unknown,
            checkpoint,
            reported_at: checkpoint.map_or(Timestamp::NONE, |it| it.current_at),
            goal: None,
            appended: None,
            trusted_until: None,
        }
    }

    pub fn set_out(&mut self, route: Route) {
        let known_topic = self.task.job.origin.topic;
        if !known_topic.is_zero() && !route.topic.is_zero() && route.topic != known_topic {
            return self.stop("the source's topic has been deleted and created again");
        }
        // A leader that was replaced may lack what has been copied from its successor.
        match &mut self.checkpoint {
            Some(Checkpoint { source_epoch: known, .. }) if route.epoch < *known => {
                let cause =
                    format!("the source's leader epoch has gone back from {known} to {}", route.epoch);
                return self.fail(cause);
            }
            Some(checkpoint) if route.epoch > checkpoint.source_epoch => {
                checkpoint.source_epoch = route.epoch;
                self.task.report(CopyState::Copying(*checkpoint));
            }
            _ => {}
        }
        (self.route, self.footing, self.trusted_until) = (Some(route), Footing::Unknown, None);
    }

    pub fn fail(&mut self, cause: impl Display) {
        (self.route, self.failures) = (None, self.failures.saturating_add(1));
        self.task.note_trouble(cause);
    }

    fn stop(&self, reason: impl Display) {
        self.task.conclude(CopyState::Stopped(format!("{reason}; {COPY_AFRESH}")));
    }

    fn suffer(&mut self, setback: Setback) {
        match setback {
            Setback::Passing(cause) => self.fail(cause),
            Setback::Final(reason) => self.stop(reason),
        }
    }

    pub async fn want(&mut self) -> Want {
        self.was_served = false;
        if self.trusted_until.is_some_and(|until| until < Instant::now()) {
            self.route = None;
        }
        let Some(route) = self.route.filter(|_| !self.task.over.is_cancelled()) else { return Want::Nothing };
        let Some(checkpoint) = self.checkpoint else { return Want::Start(route) };
        if let Footing::Unknown = self.footing {
            match self.find_footing(checkpoint.from).await {
                Ok(footing) => self.footing = footing,
                Err(setback) => {
                    self.suffer(setback);
                    return Want::Nothing;
                }
            }
        }
        let replica = &self.task.job.replica;
        let end = replica.log().offsets().end;
        match (&self.footing, self.appended) {
            (Footing::Refused(_), _) => Want::Start(route),
            (Footing::Anchored(_), _) => Want::Records { route, offset: end + -1, is_urgent: false },
            (Footing::Firm, Some((before, at))) if replica.high_watermark() < before => {
                Want::Followers(at.elapsed())
            }
            _ => Want::Records {
                route,
                offset: end,
                is_urgent: self.task.progress.lock().source_end.is_none(),
            },
        }
    }

    async fn find_footing(&self, from: Offset) -> Result<Footing, Setback> {
        let (replica, epoch) = (&self.task.job.replica, self.task.job.epoch);
        replica.check_leader(epoch)?;
        let offsets = replica.log().offsets();
        if offsets.end < from {
            replica.begin_at(epoch, from).await?;
            return Ok(Footing::Firm);
        } else if offsets.start == offsets.end || planted::has(Bug::TrustTheSource) {
            return Ok(Footing::Firm);
        }
        Ok(Footing::Anchored(replica.log().read_bytes(offsets.end + -1, offsets.end, 1).await?))
    }

    pub fn heed_start(&mut self, start: Offset, route: Route) {
        let end = self.task.job.replica.log().offsets().end;
        match self.footing {
            Footing::Refused(_) if start > end => {
                self.stop(format_args!(
                    "the source has deleted offsets {end} to {}, which were not copied",
                    start + -1
                ));
            }
            // Only the batch that was to be compared is gone.
            Footing::Refused(asked) if start > asked => self.footing = Footing::Firm,
            Footing::Refused(_) => {
                self.stop(format_args!("the source's log has been truncated below offset {end}"))
            }
            _ => {
                let checkpoint =
                    Checkpoint { from: start, current_at: self.task.shared.now(), source_epoch: route.epoch };
                self.task.conclude(CopyState::Copying(checkpoint));
            }
        }
    }

    /// Returns how many bytes it has added.
    pub async fn heed(&mut self, answer: Result<Answer, ErrorCode>, asked_at: Timestamp) -> usize {
        let end = self.task.job.replica.log().offsets().end;
        let outcome = match answer {
            _ if self.task.over.is_cancelled() => Ok(0),
            Ok(answer) => self.take(&answer, end, asked_at).await,
            Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                self.footing =
                    Footing::Refused(if let Footing::Anchored(_) = self.footing { end + -1 } else { end });
                Ok(0)
            }
            Err(code) => Err(Setback::Passing(format!("the source answered {code}"))),
        };
        outcome.unwrap_or_else(|setback| {
            self.suffer(setback);
            0
        })
    }

    async fn take(&mut self, answer: &Answer, end: Offset, asked_at: Timestamp) -> Result<usize, Setback> {
        self.trusted_until = (!answer.is_fenced).then(|| Instant::now() + UNFENCED_TRUST);
        if !self.gain_footing(answer, end)? {
            return Ok(0);
        }
        let super::Job { replica, epoch, .. } = &self.task.job.clone();
        let fresh = self.adopt(&answer.records, end, *epoch)?;
        if !fresh.is_empty() {
            replica.append_mirrored(*epoch, &fresh).await?;
            (self.appended, self.was_served) = (Some((end, Instant::now())), true);
        }
        replica.follow_start(*epoch, answer.start).await?;
        self.note_progress(answer.high_watermark, asked_at);
        Ok(fresh.len())
    }

    /// Says whether the answer continues the copy.
    fn gain_footing(&mut self, answer: &Answer, end: Offset) -> Result<bool, Setback> {
        let damaged = |error| Setback::Passing(format!("the last batch cannot be compared: {error}"));
        self.footing = match (&self.footing, batches(&answer.records).next()) {
            (Footing::Anchored(last), Some(theirs)) => {
                let (ours, theirs) = (Batch::parse(last).map_err(damaged)?, theirs.map_err(damaged)?);
                if compare(&ours, &theirs).map_err(damaged)? == Likeness::Different {
                    let offset = ours.base_offset();
                    return Err(Setback::Final(format!(
                        "the source has been truncated, and has other records at offset {offset}"
                    )));
                }
                Footing::Firm
            }
            (Footing::Anchored(last), None) if answer.high_watermark < end => Footing::Probing(last.clone()),
            (Footing::Anchored(last) | Footing::Probing(last), _) => Footing::Anchored(last.clone()),
            _ => Footing::Firm,
        };
        Ok(matches!(self.footing, Footing::Firm))
    }

    /// The batches from `end` on, under this leader's epoch.
    fn adopt(&self, records: &[u8], end: Offset, epoch: LeaderEpoch) -> Result<Bytes, Setback> {
        let (mut fresh, mut next, mut rest) = (Vec::with_capacity(records.len()), end, records);
        while let Ok(batch) = Batch::parse(rest) {
            rest = &rest[batch.size()..];
            if batch.next_offset() <= end {
                continue;
            }
            if batch.base_offset() > next || batch.record_count() <= batch.last_offset_delta() {
                self.check_compaction(end)?;
            }
            let mut header = batch.header();
            header.set_leader_epoch(epoch);
            fresh.extend_from_slice(header.as_bytes());
            fresh.extend_from_slice(batch.body());
            next = batch.next_offset();
        }
        match (old_format(rest), batches(rest).next()) {
            _ if !fresh.is_empty() => Ok(fresh.into()),
            (Some(magic), _) => Err(Setback::Final(format!(
                "the records at offset {end} have format {magic}, from before Kafka 0.11, and must first leave the source"
            ))),
            (None, Some(Err(error))) => {
                Err(Setback::Passing(format!("the source sent a damaged batch: {error}")))
            }
            (None, _) => Ok(Bytes::new()),
        }
    }

    /// Compaction has removed records that were not copied. That is harmless, unless they were tombstones or markers
    /// for earlier ones that were, and those last for `delete.retention.ms`.
    fn check_compaction(&self, end: Offset) -> Result<(), Setback> {
        let (log, Some(checkpoint)) = (self.task.job.replica.log(), self.checkpoint) else { return Ok(()) };
        let (config, behind) = (log.config(), self.task.shared.now().since(checkpoint.current_at));
        if config.compact && log.offsets().start < end && behind > config.delete_retention {
            return Err(Setback::Final(format!(
                "the copy was behind for longer than delete.retention.ms, so the source may have compacted away \
                 tombstones or markers after offset {end}; raise that setting at the source"
            )));
        }
        Ok(())
    }

    fn note_progress(&mut self, source_end: Offset, asked_at: Timestamp) {
        let Some(checkpoint) = &mut self.checkpoint else { return };
        let log = self.task.job.replica.log();
        let end = log.offsets().end;
        let reached =
            [self.goal, Some((source_end, asked_at))].into_iter().flatten().rfind(|(goal, _)| *goal <= end);
        if let Some((_, at)) = reached {
            (checkpoint.current_at, self.goal) = (at, None);
        }
        self.goal = self.goal.or((source_end > end).then_some((source_end, asked_at)));

        let config = log.config();
        let every = if config.compact { config.delete_retention / 4 } else { CHECKPOINT_EVERY };
        if checkpoint.current_at.since(self.reported_at) > every.clamp(SHORTEST_CHECKPOINT, CHECKPOINT_EVERY)
        {
            self.reported_at = checkpoint.current_at;
            self.task.report(CopyState::Copying(*checkpoint));
        }
        self.failures = 0;
        let (source_end, current_at) = (Some(source_end), Some(checkpoint.current_at));
        *self.task.progress.lock() = crate::Progress { source_end, current_at, trouble: None };
    }
}

/// Of records that begin in one.
pub fn old_format(records: &[u8]) -> Option<u8> {
    records.get(MAGIC_POSITION).copied().filter(|magic| *magic < 2)
}

//! Compaction in the bucket. `docs/compaction.md` has the rules, and the log's own sieve applies them.
//!
//! A round learns the keys of the objects that are not clean yet, and then rewrites the objects up to there, oldest
//! first. It goes in steps, each with one draft at most, and any of them leaves a sound bucket if it is the last.

mod group;
mod lanes;
mod plan;
mod progress;
mod round;
mod walk;

use std::mem::take;
use std::time::Duration;

use kasen_log::Log;
use kasen_wire::{Offset, Timestamp};
use tokio::time::Instant;

pub(crate) use self::lanes::Lanes;
use self::lanes::Ticket;
use self::plan::{Plan, Surveyor};
use self::progress::Progress;
use self::round::{Advance, Round};
use self::walk::Walk;
use crate::format::{self, Root};
use crate::{Archive, Draft, TierError};

/// Each try may download the whole partition before it meets the damage again.
const PAUSE_AFTER_DAMAGE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// No replica has a local record below it. Tombstones and markers go only there.
    pub horizon: Offset,
    /// For the keys of all of this node's rounds.
    pub memory_bytes: u64,
    /// Downloads plus uploads, of all of this node's rounds.
    pub bytes_per_second: Option<u64>,
}

/// What an archive remembers between steps.
#[derive(Default)]
pub(crate) struct State {
    stage: Stage,
    surveyor: Surveyor,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Queued(Ticket),
    Running(Box<Round>),
    /// By damage at or after an offset.
    Halted {
        at: Offset,
        until: Instant,
    },
}

impl Archive {
    /// Takes one step, if the topic is compacted and something is due. `log` is the leader's.
    pub async fn compact(&mut self, log: &Log, rules: &Rules) -> Result<Option<Draft>, TierError> {
        // Taken out, so that a call which is dropped half-way ends its round.
        let stage = take(&mut self.compaction.stage);
        let Some(root) = self.root().filter(|root| log.config().compact && !root.pages.is_empty()) else {
            return Ok(None);
        };
        let progress = self.progress(&root)?;
        let ticket = match stage {
            Stage::Running(round) => return self.advance(round, log, rules, &root, progress).await,
            Stage::Halted { at, until } if root.start <= at && Instant::now() < until => {
                self.compaction.stage = stage;
                return Ok(None);
            }
            Stage::Queued(ticket) => Some(ticket),
            Stage::Idle | Stage::Halted { .. } => None,
        };
        if let Some(next) = progress.with_clocks_started(rules.horizon, self.now()) {
            self.compaction.stage = ticket.map_or(Stage::Idle, Stage::Queued);
            return self.draft_progress(Root::clone(&root), &next).await.map(Some);
        }

        let Some(plan) = self.plan(log, rules, &root, &progress).await? else { return Ok(None) };
        let bytes = root.pages.iter().map(|page| page.bytes).sum();
        let mut ticket = ticket.unwrap_or_else(|| self.tier.lanes.queue(bytes));
        let Some(lane) = ticket.wait().await else {
            self.compaction.stage = Stage::Queued(ticket);
            return Ok(None);
        };
        let round = Box::new(Round::new(log, plan, lane, rules.memory_bytes));
        self.advance(round, log, rules, &root, progress).await
    }

    /// Whether `compact` should be called again at once. Other partitions may be waiting for that.
    pub fn is_compacting(&self) -> bool {
        matches!(self.compaction.stage, Stage::Queued(_) | Stage::Running(_))
    }

    /// Ends the round, if there is one. What it has committed stays so.
    pub fn stop_compacting(&mut self) {
        self.compaction.stage = Stage::Idle;
    }

    async fn plan(
        &mut self,
        log: &Log,
        rules: &Rules,
        root: &Root,
        progress: &Progress,
    ) -> Result<Option<Plan>, TierError> {
        let (config, now) = (log.config(), self.now());
        let first_dirty = progress.clean_before.max(root.pages[0].offsets.start);
        match self.compaction.surveyor.survey(&self.tier, &self.home, root, first_dirty, &config, now).await {
            Ok(survey) => Ok(Plan::of(&survey, progress, &config, rules.horizon, now)),
            Err(error) => {
                self.compaction.stage = halted_by(&error, first_dirty.max(root.start)).unwrap_or_default();
                Err(error)
            }
        }
    }

    async fn advance(
        &mut self,
        mut round: Box<Round>,
        log: &Log,
        rules: &Rules,
        root: &Root,
        progress: Progress,
    ) -> Result<Option<Draft>, TierError> {
        let (tier, rate) = (self.tier.clone(), rules.bytes_per_second);
        tier.lanes.pace.set_rate(rate);
        if !tier.lanes.pace.pause().await {
            self.compaction.stage = Stage::Running(round);
            return Ok(None);
        }
        let mut walk = Walk::new(self, root, rate);
        let outcome = round.step(&mut walk, log, progress).await;
        let reached = walk.reached().max(root.start);
        tier.lanes.pace.spend(walk.bytes());
        match outcome {
            Ok(Advance::Done(draft)) => Ok(Some(draft)),
            Ok(Advance::Paused(draft)) => {
                self.compaction.stage = Stage::Running(round);
                Ok(draft)
            }
            Err(error) => {
                self.compaction.stage = halted_by(&error, reached).unwrap_or(Stage::Running(round));
                Err(error)
            }
        }
    }

    fn progress(&self, root: &Root) -> Result<Progress, TierError> {
        match self.manifest().filter(|_| !root.compaction.is_empty()) {
            Some(manifest) => format::decode(&format!("{}/{manifest}", self.home.as_str()), &root.compaction),
            None => Ok(Progress::default()),
        }
    }

    async fn draft_progress(&mut self, root: Root, progress: &Progress) -> Result<Draft, TierError> {
        self.draft(Root { compaction: format::encode(progress).into(), ..root }).await
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.tier.env.clock.now_ms())
    }
}

/// A round outlasts a store that fails, or one that fails now and then would never let a long round through.
fn halted_by(error: &TierError, at: Offset) -> Option<Stage> {
    let may_pass = matches!(error, TierError::Store(_)) && !error.is_missing();
    (!may_pass).then(|| Stage::Halted { at, until: Instant::now() + PAUSE_AFTER_DAMAGE })
}

//! Compaction: of the committed records with one key, only the last is kept. `docs/compaction.md` has the
//! rules.
//!
//! A round learns the keys of the part that is not clean yet, and then rewrites the segments up to there, a
//! group at a time. A checkpoint commits each group, so a crash leaves either the old segments or the new one.

mod clocks;
mod detached;
mod draft;
mod keys;
mod plan;
mod progress;
mod replicas;
mod round;
mod sieve;
mod transactions;
mod walk;

use kasen_wire::Offset;

pub use self::clocks::Clocks;
pub use self::detached::{DetachedRound, Excerpt, Findings, Sifted, Unparsable};
pub use self::plan::Limits;
use self::plan::Planner;
pub use self::progress::{Progress, ProgressV2, Waiting};
pub use self::replicas::{Cleanliness, Clearance};
pub use self::round::{Advance, Round};
pub use self::transactions::Unended;
use super::Log;
use super::state::State;
use crate::LogError;

/// What a round is given by whoever paces it.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// For keys. If more occur than fit, the round ends early.
    pub memory_bytes: u64,
    /// A small active segment is closed as soon as cleaning it is worthwhile.
    pub rolls_early: bool,
    pub clearance: Clearance,
}

impl Log {
    /// Begins a round if the topic is compacted and one is due. An earlier round gives way to it.
    pub async fn begin_round(&self, turn: Turn) -> Result<Option<Round>, LogError> {
        let is_due = self.config.load().compact && {
            let state = self.state.lock();
            let planner = self.planner(&state, state.last_stable(state.committed), turn);
            planner.is_roll_due() || planner.plan().is_some()
        };
        if !is_due {
            return Ok(None);
        }
        self.on_pool(move |log| log.prepare_round(turn)).await
    }

    /// The size of the closed segments that wait to be compacted, if the topic is.
    pub fn dirty_bytes(&self) -> Option<u64> {
        self.config.load().compact.then(|| {
            let state = self.state.lock();
            let dirty = state.segments_from(state.compaction.clean_before.max(state.start));
            dirty.iter().rev().skip(1).map(|segment| segment.summary.size).sum()
        })
    }

    fn planner<'a>(&self, state: &'a State, stable: Offset, turn: Turn) -> Planner<'a> {
        Planner { state, stable, turn, config: self.config(), now: self.volume.now() }
    }

    fn prepare_round(&self, turn: Turn) -> Result<Option<Round>, LogError> {
        if self.volume.ensure_space().is_err() {
            return Ok(None);
        }
        let _compacting = self.compacting.lock();
        let (stable, is_roll_due) = {
            let state = self.state.lock();
            let stable = state.last_stable(state.committed);
            (stable, self.planner(&state, stable, turn).is_roll_due())
        };
        if is_roll_due {
            self.roll(&mut self.writer.lock())?;
        }
        // A record may replace another only once it is durable, and so is the marker that committed it.
        self.checkpoint()?;
        let mut state = self.state.lock();
        self.schedule_visit(&mut state);
        let plan = self.planner(&state, stable.min(state.synced), turn).plan();
        Ok(plan.map(|plan| {
            let id = self.volume.env.random.u64();
            state.compaction.round = Some(id);
            Round::new(self.shared(), id, plan, turn.memory_bytes)
        }))
    }
}

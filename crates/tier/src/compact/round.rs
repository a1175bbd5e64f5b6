//! One round, in steps. Between two of them it has nothing in the bucket that no draft names.

use kasen_log::{DetachedRound, Log, Sifted, Unended};
use kasen_wire::Offset;

use super::group::Group;
use super::lanes::Lane;
use super::plan::Plan;
use super::progress::Progress;
use super::walk::Walk;
use crate::{Draft, TierError};

pub struct Round {
    plan: Plan,
    sieve: DetachedRound,
    _lane: Lane,
    /// Where learning goes on, until it has ended.
    unlearnt: Option<Offset>,
    /// All before it is committed or needs no change. A step that fails begins here again.
    place: Place,
    /// Where the round goes on if the draft with this number was committed.
    drafted: Option<(u64, Place)>,
}

pub enum Advance {
    Paused(Option<Draft>),
    Done(Draft),
}

#[derive(Clone)]
struct Place {
    next: Offset,
    unended: Unended,
    /// The objects right before `next`, which may yet be joined by more.
    group: Option<Group>,
}

impl Place {
    fn at(next: Offset) -> Place {
        Place { next, unended: Unended::default(), group: None }
    }
}

impl Round {
    pub fn new(log: &Log, plan: Plan, lane: Lane, memory_bytes: u64) -> Round {
        Round {
            sieve: DetachedRound::new(log, plan.limits, lane.share_of(memory_bytes), plan.is_partial),
            _lane: lane,
            unlearnt: Some(plan.limits.first_dirty),
            place: Place::at(plan.from),
            drafted: None,
            plan,
        }
    }

    pub async fn step(
        &mut self,
        walk: &mut Walk<'_>,
        log: &Log,
        mut progress: Progress,
    ) -> Result<Advance, TierError> {
        if let Some((_, place)) = self.drafted.take().filter(|(step, _)| *step == progress.steps) {
            self.place = place;
        }
        let first = walk.root.pages[0].offsets.start;
        if self.place.group.as_ref().is_some_and(|group| group.offsets().start < first) {
            // Its first records have been deleted, and so have all that a marker from here on could lack.
            self.place = Place::at(first);
        }
        self.learn(walk, log).await?;
        if self.unlearnt.is_some() {
            return Ok(Advance::Paused(None));
        }

        let mut place = self.place.clone();
        let is_done = self.sift(walk, log, &mut place).await?;
        if !is_done && !walk.has_written() {
            self.place = place;
            return Ok(Advance::Paused(None));
        }
        let findings = self.sieve.findings();
        progress.note_step(&self.plan, &findings);
        if !is_done {
            let draft = walk.draft(&progress).await?;
            self.drafted = Some((progress.steps, place));
            return Ok(Advance::Paused(Some(draft)));
        }
        progress.complete(&self.plan, findings, walk.archive.now());
        let draft = walk.draft(&progress).await?;
        let (until, bytes) = (place.next, draft.summary().bytes);
        tracing::info!(log = %log.id().partition, %until, bytes, "compacted the bucket");
        Ok(Advance::Done(draft))
    }

    async fn learn(&mut self, walk: &mut Walk<'_>, log: &Log) -> Result<(), TierError> {
        while let Some(from) = self.unlearnt.filter(|_| !walk.is_enough()) {
            let Some(object) = walk.find(from..self.plan.limits.end).await? else {
                self.unlearnt = None;
                break;
            };
            let excerpt = walk.read(&object).await?;
            let flow = self.sieve.learn(log, excerpt).await.map_err(|_| walk.unparsable(&object))?;
            self.unlearnt = flow.is_continue().then_some(walk.pass(&object));
        }
        Ok(())
    }

    /// Says whether it has come to the end.
    async fn sift(&self, walk: &mut Walk<'_>, log: &Log, place: &mut Place) -> Result<bool, TierError> {
        let end = match self.plan.is_partial {
            true => self.plan.limits.tombstones_expire_before,
            false => self.sieve.findings().learnt_before,
        };
        while !walk.is_enough() {
            let Some(object) = walk.find(place.next..end).await? else {
                if let Some(group) = place.group.take() {
                    walk.write(group).await?;
                }
                return Ok(true);
            };
            let sifted = self.sieve.sift(log, walk.read(&object).await?, place.unended.clone()).await;
            let Sifted { excerpt, needed_bytes, is_changed, unended } =
                sifted.map_err(|_| walk.unparsable(&object))?;
            (place.next, place.unended) = (walk.pass(&object), unended);
            let next = Group::of(&object, excerpt, needed_bytes, is_changed);
            match &mut place.group {
                Some(group) if group.has_room_for(&next, &log.config()) => group.join(next),
                group => {
                    if let Some(full) = group.replace(next) {
                        walk.write(full).await?;
                    }
                }
            }
        }
        Ok(false)
    }
}

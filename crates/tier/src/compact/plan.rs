//! Whether a round is due, and what it covers.

use std::mem::take;

use kasen_log::{Limits, LogConfig};
use kasen_wire::{Offset, Timestamp};

use super::progress::Progress;
use crate::format::{Home, Name, Object, PageRef, Root};
use crate::{Tier, TierError};

pub struct Plan {
    pub limits: Limits,
    /// It only removes tombstones, and reads only the part where they are.
    pub is_partial: bool,
    /// Where sifting begins.
    pub from: Offset,
}

/// The dirty objects that are old enough for a round.
pub struct Survey {
    first_dirty: Offset,
    end: Offset,
    clean_bytes: u64,
    dirty_bytes: u64,
    is_overdue: bool,
}

/// Remembers the pages that the last survey read, which are two at most, so that waiting costs no requests.
#[derive(Default)]
pub struct Surveyor {
    pages: Vec<(Name, Vec<Outline>)>,
}

/// Of an object, or of a whole page.
#[derive(Clone, Copy)]
struct Outline {
    end: Offset,
    size: u64,
    first_time: Timestamp,
    newest_time: Timestamp,
}

impl Outline {
    fn of_object(object: &Object) -> Outline {
        let Object { size, first_time, newest_time, .. } = *object;
        Outline { end: object.offsets.end, size, first_time, newest_time }
    }

    fn of_page(page: &PageRef) -> Outline {
        let PageRef { bytes, first_time, newest_time, .. } = *page;
        Outline { end: page.offsets.end, size: bytes, first_time, newest_time }
    }
}

impl Surveyor {
    pub async fn survey(
        &mut self,
        tier: &Tier,
        home: &Home,
        root: &Root,
        first_dirty: Offset,
        config: &LogConfig,
        now: Timestamp,
    ) -> Result<Survey, TierError> {
        let is_ripe = |outline: &Outline| now.since(outline.newest_time) >= config.min_compaction_lag;
        let mut survey =
            Survey { first_dirty, end: first_dirty, clean_bytes: 0, dirty_bytes: 0, is_overdue: false };
        let mut known = take(&mut self.pages);
        for page in &root.pages {
            let whole = [Outline::of_page(page)];
            let is_uniform =
                page.offsets.end <= first_dirty || page.offsets.start >= first_dirty && is_ripe(&whole[0]);
            let outlines = if is_uniform {
                &whole[..]
            } else {
                let outlines = match known.iter().position(|(name, _)| *name == page.name) {
                    Some(at) => known.swap_remove(at).1,
                    None => {
                        tier.load_page(home, page).await?.objects.iter().map(Outline::of_object).collect()
                    }
                };
                &self.pages.push_mut((page.name, outlines)).1
            };
            for outline in outlines {
                if outline.end <= first_dirty {
                    survey.clean_bytes += outline.size;
                } else if is_ripe(outline) {
                    (survey.end, survey.dirty_bytes) = (outline.end, survey.dirty_bytes + outline.size);
                    survey.is_overdue |= now.since(outline.first_time) > config.max_compaction_lag;
                } else {
                    return Ok(survey);
                }
            }
        }
        Ok(survey)
    }
}

impl Plan {
    pub fn of(
        survey: &Survey,
        progress: &Progress,
        config: &LogConfig,
        horizon: Offset,
        now: Timestamp,
    ) -> Option<Plan> {
        let Survey { first_dirty, clean_bytes, dirty_bytes, .. } = *survey;
        let is_dirty_enough =
            dirty_bytes as f64 >= (clean_bytes + dirty_bytes) as f64 * config.min_cleanable_dirty_ratio;
        let learns = dirty_bytes > 0 && (is_dirty_enough || survey.is_overdue || first_dirty < progress.goal);

        let (horizon, markers) = (horizon.min(progress.clean_before), &progress.markers);
        let has_markers_due = markers.marker_due.is_some_and(|due| due <= now)
            || markers.held.as_ref().is_some_and(|held| held.start < horizon);
        // The horizon creeps, and each sweep for markers downloads everything.
        let sweeps_markers = has_markers_due && progress.passed_at + config.delete_retention <= now;
        let expired = progress.clocks.expired(config.delete_retention, now).unwrap_or(Offset(0));
        let tombstones_expire_before = expired.min(horizon).max(progress.purged_before);

        let is_partial = !learns && !sweeps_markers;
        let end = if learns { survey.end } else { first_dirty };
        (!is_partial || tombstones_expire_before > progress.purged_before).then_some(Plan {
            limits: Limits { first_dirty, end, tombstones_expire_before, horizon },
            is_partial,
            from: if is_partial { progress.purged_before } else { Offset(0) },
        })
    }
}

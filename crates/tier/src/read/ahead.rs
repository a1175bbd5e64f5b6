//! Prefetching.
//!
//! The reach grows whenever a reader has had to wait, so it settles at what the store's latency and the
//! reader's speed call for. Each block passes it on to those that it causes, so readers need no state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::Offset;
use tokio::time::Instant;

use super::block::Block;
use super::index::Place;
use super::memory::{Content, Found};
use crate::{Home, Tier};

pub const FIRST_REACH: u64 = 512 << 10;
const GROWTH: u64 = 4;
const MAX_REACH: u64 = 256 << 20;
/// A smaller block uses up this much of the reach, as its request costs the same.
const LEAST_CHARGE: u64 = 256 << 10;
const MAX_BLOCKS_AHEAD: usize = 32;
/// A partition counts as being read for between this long and twice as long.
const CENSUS_PERIOD: Duration = Duration::from_secs(5);

/// The partitions that are being read, which share the room for prefetching.
pub struct Census {
    since: Instant,
    homes: BTreeSet<Home>,
    earlier: usize,
}

impl Census {
    pub fn new() -> Census {
        Census { since: Instant::now(), homes: BTreeSet::new(), earlier: 0 }
    }

    /// How many there are, with this one.
    fn count(&mut self, home: &Home) -> u64 {
        let age = self.since.elapsed();
        if age >= CENSUS_PERIOD {
            *self = Census {
                earlier: if age < 2 * CENSUS_PERIOD { self.homes.len() } else { 0 },
                ..Census::new()
            };
        }
        self.homes.insert(home.clone());
        self.homes.len().max(self.earlier) as u64
    }
}

impl Tier {
    /// `found` holds the chunk at `place`.
    pub(super) fn read_ahead(self: &Arc<Self>, mut place: Place, found: &Found<Block>, until: Offset) {
        let memory = &self.cache.memory;
        let reach = if found.is_late { GROWTH * found.content.reach } else { found.content.reach };
        // With more than this, partitions would evict each other's blocks half read, and download them again.
        let share = memory.capacity() / 2 * 3 / (3 * self.cache.census.lock().count(&place.home) + 1);
        let reach = reach.min(MAX_REACH).min(share);
        let (mut position, mut left) = (found.content.end(), reach);
        for _ in 0..MAX_BLOCKS_AHEAD {
            if left == 0 || self.advance(&mut place, position, until).is_none() {
                return;
            }
            let start = place.chunk().bytes.start;
            position = match memory.peek::<Block>(&place.path(), start) {
                Some(seen) => seen.end,
                None => {
                    // Up to a whole object, as stores charge by the request.
                    let plan = self.plan(&place, until, reach / 2);
                    if !memory.prefetch(plan.part(), self.download(&plan, reach)) {
                        return;
                    }
                    plan.part().bytes.end
                }
            };
            left = left.saturating_sub((position - start).max(LEAST_CHARGE));
        }
    }

    /// Moves to the chunk at `position` of its object, or else to the next object, if that is before `until`.
    fn advance(self: &Arc<Self>, place: &mut Place, position: u64, until: Offset) -> Option<()> {
        place.chunk_index = place.object().chunks.partition_point(|chunk| chunk.bytes.end <= position);
        if place.chunk_index == place.object().chunks.len() {
            (place.object_index, place.chunk_index) = (place.object_index + 1, 0);
        }
        if place.object_index == place.page.objects.len() {
            (place.page_index, place.object_index) = (place.page_index + 1, 0);
            let next = place.root.pages.get(place.page_index).filter(|page| page.offsets.start < until)?;
            place.page = self.page_ahead(&place.home, next)?;
        }
        (place.chunk().offsets.start < until).then_some(())
    }
}

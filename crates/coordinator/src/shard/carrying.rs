//! Offsets that a mirror brings from the group's other cluster.

use std::collections::BTreeMap;

use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicId};

use super::Shard;
use crate::{CommittedOffset, Position, Record, Step};

/// Tells these offsets from the ones committed here, whose epochs are never below -1.
const CARRIED: LeaderEpoch = LeaderEpoch(-2);
/// An offset that stands still is written again after this long, so that it is not about to expire at a promotion.
const REFRESH_MS: i64 = 3_600_000;

impl Shard {
    /// Moves back the offsets that lie beyond where these partitions are cut, since other records will take their place.
    pub fn rewind_offsets(&mut self, cuts: &BTreeMap<(TopicId, i32), Offset>, step: &mut Step) {
        self.decide(step, |shard, step| {
            for group in shard.groups.values() {
                for (partition, stored) in &group.offsets {
                    if let Some(&offset) =
                        cuts.get(&(stored.topic_id, partition.partition)).filter(|cut| **cut < stored.offset)
                    {
                        let leader_epoch = stored.leader_epoch.min(LeaderEpoch::NONE);
                        let value = Some(CommittedOffset { offset, leader_epoch, ..stored.clone() });
                        step.records.push(Record::Offset {
                            group: group.id.clone(),
                            partition: partition.clone(),
                            value,
                        });
                    }
                }
            }
        });
    }

    /// Stores offsets as they were at `read_at`, unless the group is in use here, and says whether it is not. Each
    /// comes with the time since which its topic is mirrored: earlier commits here are no sign of use. The final
    /// ones, of a promotion, replace the others whatever the nodes' clocks say.
    pub fn carry_offsets(
        &mut self,
        group: &str,
        read_at: Timestamp,
        is_final: bool,
        offsets: &[(Position<'_>, Timestamp)],
        step: &mut Step,
    ) -> bool {
        let known = self.groups.get(group);
        let stored =
            |at: &Position| known?.offsets.get(&at.partition).filter(|it| it.topic_id == at.topic_id);
        let since = BTreeMap::from_iter(offsets.iter().map(|(at, since)| (at.topic_id, *since)));
        let is_own = |it: &CommittedOffset| {
            it.leader_epoch != CARRIED
                && since.get(&it.topic_id).is_some_and(|since| it.committed_at >= *since)
        };
        let is_used =
            known.is_some_and(|group| !group.membership.is_empty() || group.offsets.values().any(is_own));
        if is_used || self.pending.has_any(group) {
            return false;
        }
        let is_news = |at: &&Position| {
            stored(at).filter(|it| it.leader_epoch == CARRIED).is_none_or(|it| {
                let age_ms = read_at.0.saturating_sub(it.committed_at.0);
                (is_final || age_ms >= 0)
                    && (age_ms > REFRESH_MS || (it.offset, &*it.metadata) != (at.offset, at.metadata))
            })
        };
        let id = std::sync::Arc::<str>::from(group);
        let records = offsets.iter().map(|(at, _)| at).filter(is_news).map(|at| {
            let fits = at.metadata.encode_utf16().count() <= step.config.max_offset_metadata;
            let value = CommittedOffset {
                offset: at.offset,
                leader_epoch: CARRIED,
                metadata: if fits { at.metadata.to_owned() } else { String::new() },
                topic_id: at.topic_id,
                committed_at: stored(at)
                    .filter(|it| it.leader_epoch == CARRIED)
                    .map_or(read_at, |it| it.committed_at.max(read_at)),
                expires_at: None,
            };
            Record::Offset { group: id.clone(), partition: at.partition.clone(), value: Some(value) }
        });
        let records = Vec::from_iter(records);
        self.decide(step, |_, step| step.records.extend(records));
        true
    }
}

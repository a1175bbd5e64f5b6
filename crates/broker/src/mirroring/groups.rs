//! Taking the source's committed offsets to their groups' coordinators here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use kasen_coordinator::{Position, partition_for};
use kasen_metadata::{CopyState, Mirror, OFFSETS_TOPIC, Stage};
use kasen_mirror::{GroupOffset, Source};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, Offset, Timestamp, TopicId, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::Broker;
use crate::peers::PeerRequest;

const GROUPS_AT_ONCE: usize = 100;

type Offsets = Vec<(TopicId, i32, Offset, String)>;

#[derive(Serialize, Deserialize)]
pub struct CarryOffsets {
    read_at: Timestamp,
    is_final: bool,
    /// Of the sender's metadata, which the coordinator waits for.
    index: u64,
    groups: Vec<(String, Offsets)>,
}

impl PeerRequest for CarryOffsets {
    /// For each group, false if it is in use here.
    type Answer = Vec<Result<bool, ErrorCode>>;

    const TIMEOUT: Duration = Duration::from_secs(10);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Self::Answer, ApiError> {
        broker.views.caught_up(self.index).await;
        let image = &broker.view().image.clone();
        let carry = async |(group, offsets): &(String, Offsets)| {
            let positions =
                Vec::from_iter(offsets.iter().filter_map(|&(topic_id, index, offset, ref metadata)| {
                    let origin = image.origin(topic_id).filter(|origin| origin.stage == Stage::Mirrored)?;
                    let partition = TopicPartition::new(image.topic_by_id(topic_id)?.name.clone(), index);
                    Some((
                        Position { partition, topic_id, offset, leader_epoch: LeaderEpoch::NONE, metadata },
                        origin.since,
                    ))
                }));
            broker
                .groups
                .change(group, |shard, step| {
                    Ok(shard.carry_offsets(group, self.read_at, self.is_final, &positions, step))
                })
                .await
        };
        let carrying = Vec::from_iter(self.groups.iter().map(carry));
        Ok(join_all(carrying).await)
    }
}

#[derive(Serialize, Deserialize)]
pub struct RewindOffsets {
    shards: Vec<i32>,
    cuts: BTreeMap<(TopicId, i32), Offset>,
}

impl PeerRequest for RewindOffsets {
    type Answer = ();

    const TIMEOUT: Duration = Duration::from_secs(10);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<(), ApiError> {
        let rewind =
            |&index| broker.groups.change_all(index, |shard, step| shard.rewind_offsets(&self.cuts, step));
        Ok(try_join_all(self.shards.iter().map(rewind)).await.map(drop)?)
    }
}

impl Broker {
    /// Of every group here.
    pub(super) async fn rewind_groups(&self, cuts: BTreeMap<(TopicId, i32), Offset>) -> Result<(), ApiError> {
        let mut by_coordinator = BTreeMap::<NodeId, Vec<i32>>::new();
        for (index, shard) in
            (0..).zip(self.quorum.image().topic(OFFSETS_TOPIC).iter().flat_map(|it| &it.partitions))
        {
            by_coordinator.entry(shard.leader).or_default().push(index);
        }
        for (node, shards) in by_coordinator {
            self.ask_peer(node, &RewindOffsets { shards, cuts: cuts.clone() }).await.map_err(|error| {
                ApiError::new(
                    error.code,
                    format!("Groups' offsets cannot be moved back to the cut: {}", error.message),
                )
            })?;
        }
        Ok(())
    }

    /// Returns notes on what was left out. With the copies' `final_ends`, only groups that are in use here may be.
    pub(super) async fn carry_groups(
        &self,
        source: &Source,
        mirror: &Mirror,
        topics: &BTreeSet<String>,
        final_ends: Option<&BTreeMap<TopicPartition, Offset>>,
    ) -> Result<Vec<String>, ApiError> {
        if !mirror.carries_groups || topics.is_empty() {
            return Ok(Vec::new());
        }
        let (read_at, is_final) = (self.now(), final_ends.is_some());
        let (mut groups, unread) = source.group_offsets(topics, is_final).await?;
        if is_final && unread.is_empty() {
            for (id, read) in self.group_topics().await {
                if !groups.contains_key(&id) && read.iter().any(|topic| topics.contains(topic)) {
                    let offsets = source.unlisted_offsets(&id, topics).await?;
                    groups.insert(id, offsets);
                }
            }
        }
        let mut failures = Vec::from_iter(unread.into_iter().map(ApiError::from));
        let groups = self.within_copies(groups, topics, final_ends, &mut failures).await;
        let mut notes = Vec::new();
        if !groups.is_empty() {
            self.create_offsets_topic().await?;
        }
        let image = self.quorum.image();
        let mut by_coordinator = BTreeMap::<NodeId, Vec<_>>::new();
        for (group, offsets) in groups {
            let shards = image.topic(OFFSETS_TOPIC).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
            let shard = &shards.partitions[partition_for(&group, shards.partitions.len() as i32) as usize];
            by_coordinator.entry(shard.leader).or_default().push((group, offsets));
        }
        for (&node, groups) in &by_coordinator {
            for groups in groups.chunks(GROUPS_AT_ONCE) {
                let request =
                    CarryOffsets { read_at, is_final, index: image.index(), groups: groups.to_vec() };
                let outcomes = match self.ask_peer(node, &request).await {
                    Ok(outcomes) => outcomes,
                    Err(error) => {
                        failures.push(error);
                        break;
                    }
                };
                for ((group, _), outcome) in groups.iter().zip(outcomes) {
                    match outcome {
                        Ok(true) => {}
                        Ok(false) => {
                            notes.push(format!("Group {group:?} is in use here, and keeps its own offsets"))
                        }
                        Err(code) => {
                            failures.push(ApiError::new(code, format!("Group {group:?} answered {code}.")))
                        }
                    }
                }
            }
        }
        let failures = failures
            .into_iter()
            .map(|it| ApiError::new(it.code, format!("Offsets are not carried. {}", it.message)));
        for failure in failures {
            if is_final {
                return Err(failure);
            }
            notes.push(failure.message);
        }
        Ok(notes)
    }

    /// An offset beyond the copy would skip whatever is written there after a failover.
    async fn within_copies(
        &self,
        mut groups: BTreeMap<String, Vec<GroupOffset>>,
        topics: &BTreeSet<String>,
        final_ends: Option<&BTreeMap<TopicPartition, Offset>>,
        failures: &mut Vec<ApiError>,
    ) -> Vec<(String, Offsets)> {
        let view = self.view();
        let copied_id = |at: &TopicPartition| {
            let topic = view.image.topic(&at.topic).filter(|_| topics.contains(&*at.topic))?;
            matches!(view.image.copy_state(topic.id, at.partition), CopyState::Copying(_)).then_some(topic.id)
        };
        groups.values_mut().for_each(|offsets| offsets.retain(|it| copied_id(&it.partition).is_some()));
        let partitions = BTreeSet::from_iter(groups.values().flatten().map(|it| &it.partition));
        let ends = match final_ends {
            // A new leader's high watermark may be lower for a moment.
            Some(ends) => ends,
            None => &self.high_watermarks(&view, partitions.clone()).await,
        };
        failures.extend(partitions.into_iter().find(|partition| !ends.contains_key(partition)).map(
            |partition| {
                ApiError::new(
                    ErrorCode::LEADER_NOT_AVAILABLE,
                    format!("The leader of {partition} here is silent."),
                )
            },
        ));
        let within = |GroupOffset { partition, offset, metadata }| {
            Some((copied_id(&partition)?, partition.partition, offset.min(*ends.get(&partition)?), metadata))
        };
        let groups = groups
            .into_iter()
            .map(|(group, offsets)| (group, Vec::from_iter(offsets.into_iter().filter_map(within))));
        groups.filter(|(_, offsets)| !offsets.is_empty()).collect()
    }
}

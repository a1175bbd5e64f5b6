//! The offsets that the source's groups have committed.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use kasen_wire::messages::{FindCoordinatorRequest, ListGroupsRequest, OffsetFetchRequest};
use kasen_wire::{ErrorCode, NodeId, Offset, TopicPartition};

use super::{Result, Source, SourceError, check};

const REQUESTS_AT_ONCE: usize = 16;
/// Of the groups that Kasen's services keep for themselves.
const SERVICE_PREFIX: &str = "_kasen";

#[derive(Clone, Debug)]
pub struct GroupOffset {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub metadata: String,
}

impl Source {
    /// With what could not be read. `must_be_stable` refuses offsets that an open transaction may yet replace.
    pub async fn group_offsets(
        &self,
        topics: &BTreeSet<String>,
        must_be_stable: bool,
    ) -> Result<(BTreeMap<String, Vec<GroupOffset>>, Vec<SourceError>)> {
        let brokers = self.metadata(Some(&[])).await?.brokers;
        let shares = brokers.iter().map(|broker| async move {
            let broker = NodeId(broker.node_id);
            let listed = self.client.send(broker, &ListGroupsRequest::default(), ..).await?;
            check(format_args!("the groups of broker {broker}"), listed.error_code)?;
            let ids = listed
                .groups
                .into_iter()
                .map(|group| group.group_id)
                .filter(|id| !id.starts_with(SERVICE_PREFIX));
            let reads = Vec::from_iter(ids.map(|id| self.offsets_of(broker, id, topics, must_be_stable)));
            Ok(stream::iter(reads).buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await)
        });
        let (mut groups, mut failures) = (BTreeMap::new(), Vec::new());
        for share in join_all(shares).await {
            for group in share.unwrap_or_else(|error| vec![Err(error)]) {
                match group {
                    Ok((id, offsets)) => drop(groups.insert(id, offsets)),
                    Err(error) => failures.push(error),
                }
            }
        }
        Ok((groups, failures))
    }

    /// The stable offsets of a group that may be missing from the lists, as those of a coordinator that is away are.
    pub async fn unlisted_offsets(&self, id: &str, topics: &BTreeSet<String>) -> Result<Vec<GroupOffset>> {
        let request = FindCoordinatorRequest { key: id.to_owned(), ..Default::default() };
        let found = self.client.send_any(&request, ..=3).await?;
        if id.starts_with(SERVICE_PREFIX) || found.error_code == ErrorCode::GROUP_AUTHORIZATION_FAILED {
            return Ok(Vec::new());
        }
        check(format_args!("group {id:?}"), found.error_code)?;
        Ok(self.offsets_of(NodeId(found.node_id), id.to_owned(), topics, true).await?.1)
    }

    async fn offsets_of(
        &self,
        broker: NodeId,
        id: String,
        topics: &BTreeSet<String>,
        require_stable: bool,
    ) -> Result<(String, Vec<GroupOffset>)> {
        let request =
            OffsetFetchRequest { group_id: id.clone(), topics: None, require_stable, ..Default::default() };
        let response = self.client.send(broker, &request, 2..=7).await?;
        check(format_args!("group {id:?}"), response.error_code)?;
        let mut offsets = Vec::new();
        for topic in response.topics.into_iter().filter(|topic| topics.contains(&topic.name)) {
            for it in topic.partitions {
                check(format_args!("group {id:?}"), it.error_code)?;
                offsets.extend((it.committed_offset >= 0).then(|| GroupOffset {
                    partition: TopicPartition::new(&*topic.name, it.partition_index),
                    offset: Offset(it.committed_offset),
                    metadata: it.metadata.unwrap_or_default(),
                }));
            }
        }
        Ok((id, offsets))
    }
}

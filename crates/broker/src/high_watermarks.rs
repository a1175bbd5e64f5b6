//! The high watermarks of partitions, from whichever nodes lead the partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use kasen_wire::messages::ListOffsetsRequest;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::{Encoder, NodeId, Offset, TopicPartition, decode_response, encode_request};

use crate::Broker;
use crate::view::View;

const VERSION: i16 = 7;
const LATEST: i64 = -1;
const TIMEOUT: Duration = Duration::from_secs(2);

impl Broker {
    /// Partitions whose leader does not answer in time are left out.
    pub(crate) async fn high_watermarks(
        &self,
        view: &View,
        partitions: BTreeSet<&TopicPartition>,
    ) -> BTreeMap<TopicPartition, Offset> {
        let (mut found, mut elsewhere) = (BTreeMap::new(), BTreeMap::<NodeId, Vec<_>>::new());
        for at in partitions {
            match view.image.topic(&at.topic).and_then(|topic| topic.partition(at.partition)) {
                Some(partition) if partition.leader != self.node_id => {
                    elsewhere.entry(partition.leader).or_default().push(at);
                }
                _ => {
                    let replica = view.replica(&at.topic, at.partition);
                    found.extend(replica.map(|replica| (at.clone(), replica.high_watermark())));
                }
            }
        }
        let asked = elsewhere.iter().map(|(&leader, partitions)| self.ask_leader(view, leader, partitions));
        found.extend(join_all(asked).await.into_iter().flatten().flatten());
        found
    }

    /// `partitions` are sorted.
    async fn ask_leader(
        &self,
        view: &View,
        leader: NodeId,
        partitions: &[&TopicPartition],
    ) -> Option<Vec<(TopicPartition, Offset)>> {
        let address =
            view.image.broker(leader)?.endpoints.get(&self.settings.replication.inter_broker_listener)?;
        let latest = |at: &&TopicPartition| ListOffsetsPartition {
            partition_index: at.partition,
            timestamp: LATEST,
            ..Default::default()
        };
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|of_topic| ListOffsetsTopic {
            name: of_topic[0].topic.to_string(),
            partitions: of_topic.iter().map(latest).collect(),
        });
        let request = ListOffsetsRequest { replica_id: -1, topics: topics.collect(), ..Default::default() };
        let mut frame = Encoder::default();
        encode_request(&mut frame, 0, VERSION, "kasen-node", &request);
        let answer = self.link_to(address).exchange(&frame.bytes, TIMEOUT).await.ok()?;
        let (_, response) = decode_response::<ListOffsetsRequest>(answer, VERSION).ok()?;
        let offsets = response.topics.iter().flat_map(|topic| {
            let answered = topic.partitions.iter().filter(|partition| !partition.error_code.is_error());
            answered
                .map(|it| (TopicPartition::new(topic.name.as_str(), it.partition_index), Offset(it.offset)))
        });
        Some(offsets.collect())
    }
}

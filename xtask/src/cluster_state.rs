//! What a running cluster says about its quorum and its partitions.

use anyhow::{Context, Result, bail, ensure};
use kasen_wire::Uuid;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kasen_wire::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, DescribeQuorumRequest, ListOffsetsRequest, MetadataRequest,
};

use crate::broker::Broker;
use crate::cluster::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quorum {
    pub leader: i32,
    /// Rises with every election.
    pub term: i32,
}

impl Broker {
    pub fn quorum(&self) -> Result<Quorum> {
        let partitions = vec![PartitionData { partition_index: 0 }];
        let topics = vec![TopicData { topic_name: "__cluster_metadata".into(), partitions }];
        let answer = self.ask(&DescribeQuorumRequest { topics })?;
        let mut described = answer.topics.iter().flat_map(|topic| &topic.partitions);
        let quorum = described.find(|quorum| !quorum.error_code.is_error());
        let quorum = quorum.with_context(|| format!("node {} answers {answer:?}", self.id))?;
        Ok(Quorum { leader: quorum.leader_id, term: quorum.leader_epoch })
    }

    pub fn topic(&self, name: &str) -> Result<MetadataResponseTopic> {
        let all = self.ask(&MetadataRequest { topics: None, ..Default::default() })?.topics;
        let topic =
            all.into_iter().find(|topic| topic.name.as_deref() == Some(name) && !topic.partitions.is_empty());
        topic.with_context(|| format!("node {} does not list the topic {name}", self.id))
    }

    /// Creates the topic, with the default number of replicas, unless it exists. Returns its id.
    pub fn create_topic(&self, name: &str, num_partitions: i32, configs: &[(&str, &str)]) -> Result<Uuid> {
        let config = |&(name, value): &(&str, &str)| CreatableTopicConfig {
            name: name.into(),
            value: Some(value.into()),
        };
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions,
            replication_factor: -1,
            configs: configs.iter().map(config).collect(),
            ..Default::default()
        };
        let answer = self.ask(&CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
        Ok(self.topic(name).with_context(|| format!("after {answer:?}"))?.topic_id)
    }

    pub fn delete_topic(&self, topic_id: Uuid) -> Result<()> {
        let topics = vec![DeleteTopicState { topic_id, name: None }];
        let answer = self.ask(&DeleteTopicsRequest { topics, timeout_ms: 60_000, ..Default::default() })?;
        ensure!(
            answer.responses.iter().all(|it| !it.error_code.is_error()),
            "cannot delete a topic: {answer:?}"
        );
        Ok(())
    }
}

impl Cluster {
    /// Fails unless all nodes agree.
    pub fn quorum(&self) -> Result<Quorum> {
        let mut described = self.nodes.iter().map(Broker::quorum).collect::<Result<Vec<_>>>()?;
        described.dedup();
        let [quorum] = described[..] else { bail!("the nodes describe {described:?}") };
        Ok(quorum)
    }

    /// The sum of its partitions' high watermarks.
    pub fn records_in(&self, topic: &str) -> Result<i64> {
        let end_of = |partition: &MetadataResponsePartition| {
            let partition_index = partition.partition_index;
            let partitions =
                vec![ListOffsetsPartition { partition_index, timestamp: -1, ..Default::default() }];
            let topics = vec![ListOffsetsTopic { name: topic.into(), partitions }];
            let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
            let end = self.node(partition.leader_id)?.ask(&request)?.topics.remove(0).partitions.remove(0);
            ensure!(!end.error_code.is_error(), "the end of {topic} is unknown: {}", end.error_code);
            Ok(end.offset)
        };
        self.nodes[0].topic(topic)?.partitions.iter().map(end_of).sum()
    }

    /// Fails unless every node shows every node in sync, in every partition.
    pub fn ensure_in_sync(&self, topic: &str) -> Result<()> {
        for node in &self.nodes {
            for partition in node.topic(topic)?.partitions {
                ensure!(
                    partition.isr_nodes.len() == self.nodes.len(),
                    "node {} shows {partition:?}",
                    node.id
                );
            }
        }
        Ok(())
    }
}

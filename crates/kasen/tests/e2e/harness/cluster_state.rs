//! A cluster's metadata, as its brokers show it. Only brokers that are up and not isolated are asked, and
//! whatever a change of leader can make fail is tried again.

use kasen_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::describe_quorum_response::PartitionData as QuorumState;
use kasen_wire::messages::describe_topic_partitions_request::TopicRequest;
use kasen_wire::messages::describe_topic_partitions_response::DescribeTopicPartitionsResponse;
use kasen_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kasen_wire::messages::{
    CreateTopicsRequest, DescribeConfigsRequest, DescribeQuorumRequest, DescribeTopicPartitionsRequest,
    IncrementalAlterConfigsRequest, MetadataRequest, describe_quorum_request,
};
use kasen_wire::{ErrorCode, Request, Uuid};

use super::requests::{BY_NAME, topic_configs};
use super::{Attempt, Cluster, Connection, fetch_request, retry};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionState {
    /// -1 for none.
    pub leader: i32,
    pub leader_epoch: i32,
    /// In the order of preference. The other lists are sorted.
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub elr: Vec<i32>,
    pub last_known_elr: Vec<i32>,
    pub offline: Vec<i32>,
}

fn describe_request(topic: &str) -> DescribeTopicPartitionsRequest {
    DescribeTopicPartitionsRequest { topics: vec![TopicRequest { name: topic.into() }], ..Default::default() }
}

fn state_in(response: DescribeTopicPartitionsResponse, index: i32) -> Option<PartitionState> {
    let mut partitions = response.topics.into_iter().flat_map(|topic| topic.partitions);
    let found = partitions.find(|partition| partition.partition_index == index)?;
    Some(PartitionState {
        leader: found.leader_id,
        leader_epoch: found.leader_epoch,
        replicas: found.replica_nodes,
        isr: sorted(found.isr_nodes),
        elr: sorted(found.eligible_leader_replicas.unwrap_or_default()),
        last_known_elr: sorted(found.last_known_elr.unwrap_or_default()),
        offline: sorted(found.offline_replicas),
    })
}

fn sorted(ids: impl IntoIterator<Item = i32>) -> Vec<i32> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids
}

/// Fails the attempt on an error that may pass, and the test on any other.
#[track_caller]
pub(super) fn succeeded(code: ErrorCode, message: Option<&str>) -> Attempt<()> {
    let text = format!("{} {}", code.name(), message.unwrap_or_default());
    assert!(!code.is_error() || code.is_retriable(), "{text}");
    if code.is_error() { Err(text) } else { Ok(()) }
}

impl Connection {
    /// As this one node sees it.
    #[track_caller]
    pub fn partition(&mut self, topic: &str, index: i32) -> Option<PartitionState> {
        state_in(self.call(0, &describe_request(topic)), index)
    }
}

impl Cluster {
    fn brokers_in_touch(&self) -> Attempt<Vec<i32>> {
        let brokers = Vec::from_iter(self.brokers().into_iter().filter(|&id| self.is_in_touch(id)));
        if brokers.is_empty() { Err("no broker is up".into()) } else { Ok(brokers) }
    }

    pub(super) fn ask<R: Request>(&self, id: i32, version: i16, request: &R) -> Attempt<R::Response> {
        let answer = self[id].try_connect().and_then(|mut it| it.try_call(version, request));
        answer.map_err(|error| format!("node {id} did not answer: {error}"))
    }

    fn ask_any<R: Request>(&self, version: i16, request: &R) -> Attempt<R::Response> {
        self.ask(self.brokers_in_touch()?[0], version, request)
    }

    /// To some broker.
    #[track_caller]
    pub fn connect(&self) -> Connection {
        self[retry("a broker is up", || self.brokers_in_touch())[0]].connect()
    }

    /// On some broker. Only a connection that fails leads to another try.
    #[track_caller]
    pub fn call<R: Request>(&self, version: i16, request: &R) -> R::Response {
        retry("a broker answers", || self.ask_any(version, request))
    }

    /// Takes each partition's replicas, its leader first. Returns once every broker shows the topic and its
    /// leaders serve.
    #[track_caller]
    pub fn create_topic(&self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Uuid {
        let assignment = |(partition_index, ids): (i32, &&[i32])| CreatableReplicaAssignment {
            partition_index,
            broker_ids: ids.to_vec(),
        };
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: (0..).zip(replicas).map(assignment).collect(),
            configs: topic_configs(configs),
        };
        let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: 10_000, ..Default::default() };
        let mut is_repeat = false;
        retry(&format!("{name} is created"), || {
            let may_exist = std::mem::replace(&mut is_repeat, true);
            let created = self.ask_any(7, &request)?.topics.remove(0);
            if may_exist && created.error_code == ErrorCode::TOPIC_ALREADY_EXISTS {
                return Ok(());
            }
            succeeded(created.error_code, created.error_message.as_deref())
        });
        for index in (0..).take(replicas.len()) {
            self.wait_for_partition(name, index, "it is known", |_| true);
        }
        self.call(0, &describe_request(name)).topics[0].topic_id
    }

    /// Returns once every broker shows it.
    #[track_caller]
    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) {
        self.set_config(None, (TOPIC, topic), key, value);
    }

    /// For one broker, or for all.
    #[track_caller]
    pub fn set_broker_config(&self, id: Option<i32>, key: &str, value: &str) {
        self.set_config(id, (BROKER, &id.map(|id| id.to_string()).unwrap_or_default()), key, value);
    }

    #[track_caller]
    fn set_config(&self, only: Option<i32>, (resource_type, name): (i8, &str), key: &str, value: &str) {
        let configs =
            vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
        let resources = vec![AlterConfigsResource { resource_type, resource_name: name.into(), configs }];
        let change = IncrementalAlterConfigsRequest { resources, validate_only: false };
        let configuration_keys = Some(vec![key.into()]);
        let resources =
            vec![DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys }];
        let description = DescribeConfigsRequest { resources, ..Default::default() };
        let brokers = || only.map_or_else(|| self.brokers_in_touch(), |id| Ok(vec![id]));
        retry(&format!("{key} is set"), || {
            let changed = self.ask(brokers()?[0], 1, &change)?.responses.remove(0);
            succeeded(changed.error_code, changed.error_message.as_deref())
        });
        retry(&format!("{key} is {value}"), || {
            brokers()?.into_iter().try_for_each(|id| {
                let shown =
                    self.ask(id, 4, &description)?.results.remove(0).configs.pop().and_then(|it| it.value);
                if shown.as_deref() == Some(value) {
                    Ok(())
                } else {
                    Err(format!("node {id} shows {shown:?}"))
                }
            })
        });
    }

    fn state_on(&self, id: i32, topic: &str, index: i32) -> Attempt<PartitionState> {
        let state = state_in(self.ask(id, 0, &describe_request(topic))?, index);
        state.ok_or_else(|| format!("node {id} does not know the partition"))
    }

    /// As some broker sees it.
    #[track_caller]
    pub fn partition(&self, topic: &str, index: i32) -> PartitionState {
        retry(&format!("{topic}-{index} is described"), || {
            self.state_on(self.brokers_in_touch()?[0], topic, index)
        })
    }

    /// What all brokers show, if it is the same and its leader, unless that is out of touch, has taken over.
    pub(super) fn agreed_state(&self, topic: &str, index: i32) -> Attempt<PartitionState> {
        let brokers = self.brokers_in_touch()?;
        let states: Vec<_> =
            brokers.iter().map(|&id| self.state_on(id, topic, index)).collect::<Attempt<_>>()?;
        let state = states[0].clone();
        if states.iter().any(|other| *other != state) {
            return Err(format!("nodes {brokers:?} show {states:?}"));
        }
        if brokers.contains(&state.leader) {
            let mut request = fetch_request(topic, index, i64::MAX);
            request.topics[0].partitions[0].current_leader_epoch = state.leader_epoch;
            // Only a leader looks at the offset, and at this one it reads nothing.
            let code = self.ask(state.leader, BY_NAME, &request)?.responses[0].partitions[0].error_code;
            if code != ErrorCode::OFFSET_OUT_OF_RANGE {
                return Err(format!("the leader of {state:?} answers {}", code.name()));
            }
        }
        Ok(state)
    }

    /// Until every broker shows one state that meets the condition.
    #[track_caller]
    pub fn wait_for_partition(
        &self,
        topic: &str,
        index: i32,
        what: &str,
        condition: impl Fn(&PartitionState) -> bool,
    ) -> PartitionState {
        retry(&format!("{topic}-{index}: {what}"), || {
            let state = self.agreed_state(topic, index)?;
            if condition(&state) { Ok(state) } else { Err(format!("{state:?}")) }
        })
    }

    /// Waits for one that is up and not isolated.
    #[track_caller]
    pub fn leader(&self, topic: &str, index: i32) -> i32 {
        self.wait_for_partition(topic, index, "it has a leader", |state| self.is_in_touch(state.leader))
            .leader
    }

    #[track_caller]
    pub fn wait_for_leader(&self, topic: &str, index: i32, id: i32) {
        self.wait_for_partition(topic, index, &format!("node {id} leads"), |state| state.leader == id);
    }

    /// In any order.
    #[track_caller]
    pub fn wait_for_isr(&self, topic: &str, index: i32, isr: &[i32]) {
        let isr = sorted(isr.iter().copied());
        self.wait_for_partition(topic, index, &format!("{isr:?} are in sync"), |state| state.isr == isr);
    }

    /// Until every broker offers clients exactly these.
    #[track_caller]
    pub fn wait_for_brokers(&self, ids: &[i32]) {
        let request = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        retry(&format!("the brokers are {ids:?}"), || {
            self.brokers_in_touch()?.into_iter().try_for_each(|id| {
                let listed = sorted(self.ask(id, 12, &request)?.brokers.iter().map(|broker| broker.node_id));
                if listed == sorted(ids.iter().copied()) {
                    Ok(())
                } else {
                    Err(format!("node {id} lists {listed:?}"))
                }
            })
        });
    }

    #[track_caller]
    fn wait_for_quorum(&self, what: &str, condition: impl Fn(&QuorumState) -> bool) -> QuorumState {
        let partitions = vec![describe_quorum_request::PartitionData { partition_index: 0 }];
        let topics =
            vec![describe_quorum_request::TopicData { topic_name: "__cluster_metadata".into(), partitions }];
        let request = DescribeQuorumRequest { topics };
        retry(what, || {
            let mut response = self.ask_any(2, &request)?;
            succeeded(response.error_code, response.error_message.as_deref())?;
            let state = response.topics.remove(0).partitions.remove(0);
            succeeded(state.error_code, state.error_message.as_deref())?;
            if condition(&state) { Ok(state) } else { Err(format!("{state:?}")) }
        })
    }

    /// As described by a leader that is up and not isolated.
    #[track_caller]
    pub fn quorum(&self) -> QuorumState {
        self.wait_for_quorum("the quorum has a leader", |state| self.is_in_touch(state.leader_id))
    }

    #[track_caller]
    pub fn quorum_leader(&self) -> i32 {
        self.quorum().leader_id
    }

    /// In any order.
    #[track_caller]
    pub fn wait_for_voters(&self, ids: &[i32]) {
        self.wait_for_quorum(&format!("the voters are {ids:?}"), |state| {
            sorted(state.current_voters.iter().map(|voter| voter.replica_id)) == sorted(ids.iter().copied())
        });
    }
}

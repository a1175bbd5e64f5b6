//! Live groups, each with one member that sends heartbeats and commits the one partition that all of them read.

use std::marker::PhantomData;

use anyhow::{Result, ensure};
use kasen_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use kasen_wire::messages::consumer_protocol_assignment::{ConsumerProtocolAssignment, TopicPartition};
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::*;
use kasen_wire::{ErrorCode, Message, Uuid};

use super::requests::{Pool, first_error};
use super::{Population, Resume, sample};
use crate::broker::Broker;

/// As long as under the consumer protocol.
const SESSION_MS: i32 = 45_000;

pub struct Topic {
    name: String,
    id: Uuid,
}

pub struct Member {
    group: String,
    id: String,
    /// Or generation.
    epoch: i32,
}

pub trait Protocol {
    const NAME: &str;

    /// Founds the groups, and returns when their members have the partition.
    fn join(pool: &mut Pool, topic: &Topic, groups: Vec<String>) -> Result<Vec<Member>>;

    fn heartbeat<'a>(pool: &mut Pool, members: impl Iterator<Item = &'a Member>) -> Result<()>;
}

pub struct Groups<P> {
    pool: Pool,
    topic: Topic,
    count: usize,
    members: Vec<Member>,
    offset: i64,
    protocol: PhantomData<P>,
}

impl<P: Protocol> Population for Groups<P> {
    const NAME: &str = P::NAME;
    const USUAL: u64 = 1_000;
    const WORK: &str = "heartbeat or commit";
    const PASSES: usize = 3;
    const RESUME: Option<Resume<Self>> = Some(Self::resume);

    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self> {
        let mut pool = Pool::open(node)?;
        pool.find_coordinator(0)?;
        let topic = Topic { name: name.into(), id: pool.create_topic(name, 1)? };
        Ok(Groups { pool, topic, count, members: Vec::new(), offset: 0, protocol: PhantomData })
    }

    fn create(&mut self, _: &Broker) -> Result<()> {
        let groups = (0..self.count).map(|index| format!("{}-{index}", self.topic.name)).collect();
        P::join(&mut self.pool, &self.topic, groups).map(|members| self.members = members)
    }

    fn pass(&mut self) -> Result<usize> {
        P::heartbeat(&mut self.pool, self.members.iter())?;
        self.offset += 1;
        let partition = OffsetCommitRequestPartition { committed_offset: self.offset, ..Default::default() };
        let topic = OffsetCommitRequestTopic {
            topic_id: self.topic.id,
            partitions: vec![partition],
            ..Default::default()
        };
        let commits = self.members.iter().map(|member| OffsetCommitRequest {
            group_id: member.group.clone(),
            member_id: member.id.clone(),
            generation_id_or_member_epoch: member.epoch,
            topics: vec![topic.clone()],
            ..Default::default()
        });
        self.pool.ask_all(commits, |answer| {
            first_error(answer.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code))
        })?;
        Ok(2 * self.count)
    }
}

impl<P: Protocol> Groups<P> {
    fn resume(&self, node: &Broker) -> Result<()> {
        P::heartbeat(&mut Pool::open(node)?, sample(&self.members))
    }
}

pub struct Classic;

impl Protocol for Classic {
    const NAME: &str = "classic groups";

    fn join(pool: &mut Pool, topic: &Topic, groups: Vec<String>) -> Result<Vec<Member>> {
        let subscription =
            ConsumerProtocolSubscription { topics: vec![topic.name.clone()], ..Default::default() };
        let protocol =
            JoinGroupRequestProtocol { name: "range".into(), metadata: subscription.to_versioned_bytes(0) };
        let join = |group: &String, member_id| JoinGroupRequest {
            group_id: group.clone(),
            member_id,
            session_timeout_ms: SESSION_MS,
            rebalance_timeout_ms: SESSION_MS,
            protocol_type: "consumer".into(),
            protocols: vec![protocol.clone()],
            ..Default::default()
        };
        let named =
            pool.ask_all(groups.iter().map(|group| join(group, String::new())), |it| match it.error_code {
                ErrorCode::MEMBER_ID_REQUIRED => ErrorCode::NONE,
                code => code,
            })?;
        let joins = groups.iter().zip(named).map(|(group, named)| join(group, named.member_id));
        let joined = pool.ask_all(joins, |it| it.error_code)?;
        let member =
            |(group, it): (_, JoinGroupResponse)| Member { group, id: it.member_id, epoch: it.generation_id };
        let members = Vec::from_iter(groups.into_iter().zip(joined).map(member));

        let assigned_partitions = vec![TopicPartition { topic: topic.name.clone(), partitions: vec![0] }];
        let assignment =
            ConsumerProtocolAssignment { assigned_partitions, user_data: None }.to_versioned_bytes(0);
        let syncs = members.iter().map(|member| SyncGroupRequest {
            group_id: member.group.clone(),
            member_id: member.id.clone(),
            generation_id: member.epoch,
            protocol_type: Some("consumer".into()),
            protocol_name: Some(protocol.name.clone()),
            assignments: vec![SyncGroupRequestAssignment {
                member_id: member.id.clone(),
                assignment: assignment.clone(),
            }],
            ..Default::default()
        });
        let synced = pool.ask_all(syncs, |it| it.error_code)?;
        ensure!(synced.iter().all(|it| it.assignment == assignment), "a member lacks its partition");
        Ok(members)
    }

    fn heartbeat<'a>(pool: &mut Pool, members: impl Iterator<Item = &'a Member>) -> Result<()> {
        let heartbeats = members.map(|member| HeartbeatRequest {
            group_id: member.group.clone(),
            member_id: member.id.clone(),
            generation_id: member.epoch,
            group_instance_id: None,
        });
        pool.ask_all(heartbeats, |it| it.error_code).map(drop)
    }
}

/// The consumer protocol.
pub struct Modern;

impl Member {
    fn heartbeat(&self) -> ConsumerGroupHeartbeatRequest {
        let (group_id, member_id) = (self.group.clone(), self.id.clone());
        ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch: self.epoch, ..Default::default() }
    }
}

impl Protocol for Modern {
    const NAME: &str = "consumer groups";

    fn join(pool: &mut Pool, topic: &Topic, groups: Vec<String>) -> Result<Vec<Member>> {
        let member = |group| Member { group, id: Uuid(rand::random()).to_string(), epoch: 0 };
        let mut members = Vec::from_iter(groups.into_iter().map(member));
        let joins = members.iter().map(|member| ConsumerGroupHeartbeatRequest {
            rebalance_timeout_ms: SESSION_MS,
            subscribed_topic_names: Some(vec![topic.name.clone()]),
            topic_partitions: Some(Vec::new()),
            ..member.heartbeat()
        });
        for (answer, member) in pool.ask_all(joins, |it| it.error_code)?.into_iter().zip(&mut members) {
            let is_assigned = answer.assignment.as_ref().is_some_and(|it| !it.topic_partitions.is_empty());
            ensure!(is_assigned, "a member lacks its partition: {answer:?}");
            member.epoch = answer.member_epoch;
        }
        let acknowledgements = members.iter().map(|member| ConsumerGroupHeartbeatRequest {
            topic_partitions: Some(vec![TopicPartitions { topic_id: topic.id, partitions: vec![0] }]),
            ..member.heartbeat()
        });
        pool.ask_all(acknowledgements, |it| it.error_code)?;
        Ok(members)
    }

    fn heartbeat<'a>(pool: &mut Pool, members: impl Iterator<Item = &'a Member>) -> Result<()> {
        pool.ask_all(members.map(Member::heartbeat), |it| it.error_code).map(drop)
    }
}

//! Consumers that keep to their protocols: they take partitions up at once, and give them up when they like.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_coordinator::*;
use kasen_wire::messages::consumer_protocol_assignment::{self, ConsumerProtocolAssignment};
use kasen_wire::messages::consumer_protocol_subscription::{self, ConsumerProtocolSubscription};
use kasen_wire::{ErrorCode, Message, Uuid};

use super::site::Site;
use crate::world::*;

#[derive(Clone, Copy, Debug)]
pub struct Wish {
    pub topics: &'static [&'static str],
    /// It also wants the topics that start with `o`, if its protocol has patterns.
    pub has_pattern: bool,
    pub assignor: &'static str,
}

pub const ORDERS: Wish = Wish { topics: &["orders"], has_pattern: false, assignor: "uniform" };

#[derive(Clone, Copy, Debug)]
enum Stage {
    Consumer { must_say_all: bool },
    MustJoin,
    Joining(Waiter, u64),
    Syncing(Waiter, u64),
    Synced,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub id: String,
    instance_id: Option<String>,
    wish: Wish,
    pub epoch: i32,
    pub owned: Partitions,
    assigned: Partitions,
    stage: Stage,
    /// A classic group does not rebalance for a static member that returns, whatever changed meanwhile.
    must_ask_for_rebalance: bool,
    /// Sent with its subscription, so that a classic group sees a difference when this has changed.
    revision: u8,
}

impl Client {
    pub fn consumer(site: &mut Site, instance_id: Option<String>, wish: Wish) -> Client {
        let (id, stage) = (format!("member-{}", site.unique()), Stage::Consumer { must_say_all: true });
        Client { id, stage, ..Client::classic(instance_id, wish) }
    }

    pub fn classic(instance_id: Option<String>, wish: Wish) -> Client {
        let (owned, assigned) = Default::default();
        Client {
            id: String::new(),
            instance_id,
            wish,
            epoch: 0,
            owned,
            assigned,
            stage: Stage::MustJoin,
            must_ask_for_rebalance: false,
            revision: 0,
        }
    }

    pub fn is_classic(&self) -> bool {
        !matches!(self.stage, Stage::Consumer { .. })
    }

    pub fn wanted(&self, topics: &Topics) -> Partitions {
        let is_matched = |name: &str| self.wish.has_pattern && !self.is_classic() && name.starts_with('o');
        let names = topics.topic_names().filter(|name| self.wish.topics.contains(name) || is_matched(name));
        names.flat_map(|name| topics.partitions(name)).collect()
    }

    pub fn subscribe(&mut self, wish: Wish) {
        self.wish = wish;
        self.speak_up();
    }

    /// A classic consumer watches the topics itself.
    pub fn notice_topics(&mut self, topics: &Topics) {
        if self.is_classic() {
            self.owned.retain(|(id, _)| topics.topic_name(*id).is_some());
            self.revision += 1;
            self.speak_up();
        }
    }

    pub fn revoke(&mut self) {
        if !self.owned.is_subset(&self.assigned) {
            self.owned = &self.owned & &self.assigned;
            self.speak_up();
        }
    }

    fn speak_up(&mut self) {
        self.stage = if self.is_classic() { Stage::MustJoin } else { Stage::Consumer { must_say_all: true } };
    }

    /// Takes its next turn, in which it may miss the answer to a heartbeat.
    pub fn poll(&mut self, site: &mut Site, is_deaf: bool) {
        let outcome = match self.stage {
            Stage::Consumer { must_say_all } => self.beat(site, must_say_all, is_deaf),
            Stage::MustJoin => self.join(site),
            Stage::Joining(waiter, life) => match site.joined.remove(&waiter) {
                Some(reply) => reply.and_then(|joined| self.sync(site, joined)),
                None => (life == site.life).then_some(()).ok_or(LOST),
            },
            Stage::Syncing(waiter, life) => match site.synced.remove(&waiter) {
                Some(reply) => reply.map(|synced| self.take_up(&site.topics, synced)),
                None => (life == site.life).then_some(()).ok_or(LOST),
            },
            Stage::Synced => {
                match site.step(|shard, step| shard.heartbeat(GROUP, self.identity(), self.epoch, step)) {
                    Some(outcome) => outcome,
                    None => Ok(()),
                }
            }
        };
        match outcome {
            Ok(()) => return,
            Err(LOST | ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::UNRELEASED_INSTANCE_ID) => {}
            Err(error) => {
                (self.epoch, self.owned, self.assigned) = Default::default();
                if self.is_classic() && error != ErrorCode::ILLEGAL_GENERATION {
                    self.id.clear();
                }
            }
        }
        self.speak_up();
    }

    pub fn leave(self, site: &mut Site) {
        if self.is_classic() {
            site.step(|shard, step| shard.leave(GROUP, &[self.identity()], step));
        } else {
            let epoch = if self.instance_id.is_some() { AWAY_EPOCH } else { LEAVING_EPOCH };
            site.step(|shard, step| {
                shard.consumer_heartbeat(GROUP, &Heartbeat { epoch, ..self.heartbeat(false) }, step)
            });
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity { member_id: &self.id, instance_id: self.instance_id.as_deref() }
    }

    pub fn heartbeat(&self, is_full: bool) -> Heartbeat<'_> {
        Heartbeat {
            from: self.identity(),
            epoch: self.epoch,
            client_id: "client",
            client_host: "/127.0.0.1",
            viewer: None,
            rack_id: None,
            rebalance_timeout: is_full.then_some(Duration::from_secs(REBALANCE)),
            topics: is_full.then(|| self.wish.topics.iter().map(|name| name.to_string()).collect()),
            pattern: is_full.then(|| if self.wish.has_pattern { "o.*" } else { "" }.to_owned()),
            assignor: is_full.then(|| self.wish.assignor.to_owned()),
            owned: is_full.then(|| self.owned.clone()),
        }
    }

    fn beat(&mut self, site: &mut Site, is_full: bool, is_deaf: bool) -> Result<(), ErrorCode> {
        let answer = site.step(|shard, step| shard.consumer_heartbeat(GROUP, &self.heartbeat(is_full), step));
        let standing = answer.filter(|_| !is_deaf).ok_or(LOST)?.map_err(|error| error.code)?;
        (self.epoch, self.stage) = (standing.epoch, Stage::Consumer { must_say_all: false });
        if let Some(assignment) = standing.assignment {
            self.owned.extend(&assignment);
            self.assigned = assignment;
        }
        Ok(())
    }

    fn join(&mut self, site: &mut Site) -> Result<(), ErrorCode> {
        self.revoke();
        self.must_ask_for_rebalance |=
            self.instance_id.is_some() && self.id.is_empty() && site.describe().is_none();
        let owned = named(&self.owned, &site.topics).into_iter();
        let subscription = ConsumerProtocolSubscription {
            topics: self.wish.topics.iter().map(|name| name.to_string()).collect(),
            owned_partitions: owned
                .map(|(topic, partitions)| consumer_protocol_subscription::TopicPartition {
                    topic,
                    partitions,
                })
                .collect(),
            user_data: Some(vec![self.revision].into()),
            ..Default::default()
        };
        let waiter = Waiter(site.unique());
        let request = JoinRequest {
            member_id: self.id.clone(),
            profile: Profile {
                instance_id: self.instance_id.clone(),
                client_id: "client".to_owned(),
                client_host: "/127.0.0.1".to_owned(),
                session_timeout: Duration::from_secs(SESSION),
                rebalance_timeout: Duration::from_secs(REBALANCE),
            },
            protocol_type: "consumer".to_owned(),
            protocols: vec![Protocol {
                name: "sticky".to_owned(),
                metadata: subscription.to_versioned_bytes(3),
            }],
            in_two_steps: true,
            random: Uuid(u128::from(waiter.0).to_be_bytes()),
            waiter,
        };
        match site.step(|shard, step| shard.join(GROUP, request, step)).ok_or(LOST)?? {
            JoinOutcome::Accepted => self.stage = Stage::Joining(waiter, site.life),
            JoinOutcome::IdAssigned(id) => self.id = id,
        }
        Ok(())
    }

    fn sync(&mut self, site: &mut Site, joined: Joined) -> Result<(), ErrorCode> {
        let assignments = lead(&joined.members, &site.topics);
        (self.id, self.epoch) = (joined.member_id, joined.generation);
        let waiter = Waiter(site.unique());
        let request = SyncRequest {
            from: self.identity(),
            generation: self.epoch,
            protocol_type: Some("consumer"),
            protocol: Some(&joined.protocol),
            assignments,
            waiter,
        };
        site.step(|shard, step| shard.sync(GROUP, request, step)).ok_or(LOST)??;
        self.stage = Stage::Syncing(waiter, site.life);
        Ok(())
    }

    fn take_up(&mut self, topics: &Topics, synced: Synced) {
        let assignment =
            ConsumerProtocolAssignment::from_versioned_bytes(synced.assignment).unwrap_or_default().1;
        self.assigned =
            with_ids(assignment.assigned_partitions.into_iter().map(|it| (it.topic, it.partitions)), topics);
        self.owned.extend(&self.assigned);
        self.stage = Stage::Synced;
        if std::mem::take(&mut self.must_ask_for_rebalance) {
            self.revision += 1;
            self.speak_up();
        }
    }
}

/// No answer came.
const LOST: ErrorCode = ErrorCode::NOT_COORDINATOR;

fn named(partitions: &Partitions, topics: &Topics) -> Vec<(String, Vec<i32>)> {
    let by_id = by_topic(partitions.iter().copied());
    by_id.filter_map(|(id, indexes)| Some((topics.topic_name(id)?.to_owned(), indexes))).collect()
}

fn with_ids(named: impl Iterator<Item = (String, Vec<i32>)>, topics: &Topics) -> Partitions {
    named
        .flat_map(|(name, indexes)| {
            topics.partitions(&name).into_iter().filter(move |at| indexes.contains(&at.1))
        })
        .collect()
}

/// A cooperative leader: a partition goes to a new owner only once nobody says that it owns it.
fn lead(members: &[JoinedMember], topics: &Topics) -> Vec<(String, bytes::Bytes)> {
    let read =
        |member: &JoinedMember| ConsumerProtocolSubscription::from_versioned_bytes(member.metadata.clone());
    let subscriptions: Vec<_> = members.iter().map(|member| read(member).unwrap().1).collect();
    let mut owners = BTreeMap::new();
    for (member, subscription) in subscriptions.iter().enumerate() {
        let owned = subscription.owned_partitions.iter().map(|it| (it.topic.clone(), it.partitions.clone()));
        owners.extend(with_ids(owned, topics).into_iter().map(|partition| (partition, member)));
    }
    let mut shares = vec![Partitions::new(); members.len()];
    for name in topics.topic_names() {
        let wants = |member: &usize| subscriptions[*member].topics.iter().any(|topic| topic == name);
        for (partition, member) in
            topics.partitions(name).into_iter().zip((0..members.len()).filter(wants).cycle())
        {
            if owners.get(&partition).is_none_or(|owner| *owner == member) {
                shares[member].insert(partition);
            }
        }
    }
    let encode = |share: &Partitions| {
        let share = named(share, topics).into_iter();
        let share = share
            .map(|(topic, partitions)| consumer_protocol_assignment::TopicPartition { topic, partitions });
        ConsumerProtocolAssignment { assigned_partitions: share.collect(), user_data: None }
            .to_versioned_bytes(3)
    };
    members.iter().map(|member| member.id.clone()).zip(shares.iter().map(encode)).collect()
}

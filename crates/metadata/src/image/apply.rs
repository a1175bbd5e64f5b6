//! What each record does to an image.

use std::sync::Arc;

use kasen_wire::{LeaderEpoch, NodeId, TopicId, Uuid};

use super::{Image, metric_name};
use crate::transition::Transition;
use crate::{BrokerInfo, ConfigResource, DeletedTopic, Holding, MetadataRecord, Partition, Start, Topic};

/// How far a recovery moves every epoch, to pass any that the lost metadata had reached.
const EPOCH_JUMP: i32 = 1_000_000;
const BROKER_EPOCH_JUMP: i64 = 1 << 32;
const PRODUCER_ID_JUMP: i64 = 1 << 40;

impl Image {
    /// The only place where cluster state changes.
    pub fn apply(&mut self, record: &MetadataRecord) {
        use MetadataRecord::*;
        match record {
            ClusterFounded { cluster_id, founding_id } => {
                self.cluster_id = cluster_id.as_str().into();
                self.founding_id = *founding_id;
            }
            FeatureFinalized { name, level: 0 } => drop(Arc::make_mut(&mut self.features).remove(name)),
            FeatureFinalized { name, level } => {
                let had_balancer = self.has_tiering();
                Arc::make_mut(&mut self.features).insert(name.clone(), *level);
                if self.has_tiering() && !had_balancer {
                    self.pin_existing_topics();
                }
            }
            ControllerRegistered { id, features } => drop(self.controllers.insert(*id, features.clone())),
            ControllerUnregistered(id) => drop(self.controllers.remove(id)),
            VoterRetired { node, retired: true } => drop(self.retired_voters.insert(*node)),
            VoterRetired { node, retired: false } => drop(self.retired_voters.remove(node)),
            BrokerRegistered(broker) => drop(self.brokers.insert(broker.id, Arc::new(broker.clone()))),
            BrokerStarted(id, start) => self.start_broker(*id, *start),
            BrokersFenced(ids) => self.change_brokers(ids, |broker| broker.fenced = true),
            BrokerUnfenced(id) => {
                self.change_brokers(&[*id], |it| (it.fenced, it.disks_intact) = (false, true))
            }
            BrokerShuttingDown(id) => self.change_brokers(&[*id], |broker| broker.shutting_down = true),
            BrokerUnregistered(id) => self.unregister_broker(*id),
            LeadershipRenewed(id) => self.transition(|it| it.leader == *id, |it| it.raise_leader_epoch()),
            TopicCreated(topic) => {
                assert!(self.topic(&topic.name).is_none(), "topic {} was created twice", topic.name);
                self.insert_topic(topic.clone());
            }
            PartitionsAdded { topic, partitions } => {
                self.topic_mut(*topic).partitions.append(partitions);
                self.partition_count += partitions.len();
            }
            PartitionsChanged { topic, partitions } => self.replace_partitions(*topic, partitions),
            TopicDeleted(deleted) => {
                self.remove_topic(deleted.id);
                self.tiers.delete_topic(deleted.id);
                self.balancing.delete_topic(deleted.id);
                self.mirrors.delete_topic(deleted.id);
                if !deleted.holders.is_empty() {
                    self.deleted_topics.insert(deleted.id, deleted.clone());
                }
            }
            RemovalConfirmed { topic, broker } => self.release_holder(*topic, *broker),
            ConfigsSet { resource, configs } => {
                match *resource {
                    ConfigResource::Topic(id) => self.topic_mut(id).configs = configs.clone(),
                    ConfigResource::Broker(id) => drop(self.broker_configs.insert(id, configs.clone())),
                    ConfigResource::Cluster => self.default_broker_configs = Arc::new(configs.clone()),
                }
                self.follow_min_isr(*resource);
            }
            GroupConfigsSet { group, configs } if configs.is_empty() => {
                self.group_configs.remove(group.as_str());
            }
            GroupConfigsSet { group, configs } => {
                self.group_configs.insert(group.as_str().into(), Arc::new(configs.clone()));
            }
            TransactionReplicasChosen { broker, factor: Some(factor) } => {
                self.transaction_replicas.insert(*broker, *factor);
            }
            TransactionReplicasChosen { broker, factor: None } => {
                self.transaction_replicas.remove(broker);
            }
            ProducerIdsAllocated { next } => self.allocated_producer_ids = next.0,
            LeaderEpochsRaised { topic, least } => self.raise_leader_epochs(*topic, *least),
            Recovered => self.recover(),
            AclCreated(acl) => self.acls.insert(acl),
            AclDeleted(acl) => self.acls.remove(acl),
            CredentialSet { user, mechanism, credential } => {
                self.users.set(user, *mechanism, credential.as_ref());
            }
            DecoyKeyChosen(key) => self.users.decoy_key = Some(*key),
            QuotaChanged(change) => self.quotas.apply(change),
            TierChanged { topic, partition, tiered } => self.tiers.set((*topic, *partition), tiered.clone()),
            PurgeBegun(topic) => self.tiers.begin_purge(*topic),
            ObjectsDoomed { topic, is_doomed } => self.tiers.set_doomed(*topic, *is_doomed),
            PartitionsMarked { topic, partitions, mark, is_set } => {
                self.balancing.mark(*mark, partitions.iter().map(|&index| (*topic, index)), *is_set);
            }
            DepartureChanged(node, Some(departure)) => {
                _ = self.balancing.departures.insert(*node, *departure)
            }
            DepartureChanged(node, None) => _ = self.balancing.departures.remove(node),
            LoadsWanted(survey) => self.balancing.survey = *survey,
            BalanceAsked(request) => self.balancing.request = *request,
            MirrorSet(mirror) => self.mirrors.define(mirror),
            MirrorDeleted(name) => self.mirrors.delete(name),
            OriginSet(topic, origin) => self.mirrors.set_origin(*topic, origin),
            CopyChanged(topic, partition, state) => self.mirrors.set_copy(*topic, *partition, state),
            MirrorAclSeen { mirror, acl, is_created } => self.mirrors.note_acl(mirror, acl, *is_created),
        }
    }

    fn start_broker(&mut self, id: NodeId, start: Start) {
        self.transition(
            |partition| partition.replicas.contains(&id),
            |change| {
                change.next.offline.retain(|&node| node != id);
                // An earlier report describes the log as it was before this start.
                let earlier = change.next.candidate(id).map(|candidate| candidate.holding);
                match (start, earlier) {
                    (Start::Clean, None) => {}
                    (Start::OtherDisks, _) | (_, Some(Holding::Unknown | Holding::Nothing)) => {
                        change.doubt(id, Holding::Unknown);
                    }
                    _ => change.doubt(id, Holding::Presumed),
                }
            },
        );
    }

    fn change_brokers(&mut self, ids: &[NodeId], change: impl Fn(&mut BrokerInfo)) {
        for id in ids {
            change(Arc::make_mut(self.brokers.get_mut(id).expect("a record names only registered brokers")));
        }
        let mut ids = ids.to_vec();
        ids.sort();
        self.transition(|it| it.replicas.iter().any(|id| ids.binary_search(id).is_ok()), |_| {});
    }

    fn unregister_broker(&mut self, id: NodeId) {
        self.brokers.remove(&id);
        self.transaction_replicas.remove(&id);
        let owed = |topic: &&DeletedTopic| topic.holders.contains(&id);
        let owed: Vec<TopicId> = self.deleted_topics().filter(owed).map(|topic| topic.id).collect();
        owed.into_iter().for_each(|topic| self.release_holder(topic, id));
        self.transition(|it| it.replicas.contains(&id), |change| change.doubt(id, Holding::Nothing));
    }

    fn release_holder(&mut self, topic: TopicId, broker: NodeId) {
        if let Some(deleted) = self.deleted_topics.get_mut(&topic) {
            deleted.holders.remove(&broker);
            if deleted.holders.is_empty() {
                self.deleted_topics.remove(&topic);
            }
        }
    }

    fn raise_leader_epochs(&mut self, topic: TopicId, least: LeaderEpoch) {
        let topic = self.topics[&topic].clone();
        self.transition_topic(&topic, &|it| it.leader_epoch < least, &|it| it.next.leader_epoch = least);
    }

    /// A lower minimum may let a high watermark move, or a reassignment complete.
    fn follow_min_isr(&mut self, changed: ConfigResource) {
        let topics: Vec<_> = match changed {
            ConfigResource::Topic(id) => self.topic_by_id(id).cloned().into_iter().collect(),
            _ => self.topics.values().cloned().collect(),
        };
        let depends = |it: &Partition| !it.elr.is_empty() || !it.candidates.is_empty() || it.is_reassigning();
        topics.iter().for_each(|topic| self.transition_topic(topic, &depends, &|_| {}));
    }

    fn recover(&mut self) {
        self.allocated_producer_ids = self.allocated_producer_ids.saturating_add(PRODUCER_ID_JUMP);
        for mut broker in self.brokers().cloned().collect::<Vec<_>>() {
            broker.epoch.0 += BROKER_EPOCH_JUMP;
            (broker.incarnation, broker.fenced) = (Uuid::ZERO, true);
            self.brokers.insert(broker.id, Arc::new(broker));
        }
        self.tiers.recover();
        let brokers = self.brokers.clone();
        self.transition(
            |_| true,
            |change| {
                // Any replica may have caught up, or been given its log back, in the history that is lost.
                let replicas = change.next.replicas.clone();
                change.set_isr(replicas.clone());
                for node in replicas {
                    let is_registered = brokers.contains_key(&node);
                    change.doubt(node, if is_registered { Holding::Unknown } else { Holding::Nothing });
                }
                let next = &mut change.next;
                next.retired.clear();
                next.leader_epoch.0 = next.leader_epoch.0.saturating_add(EPOCH_JUMP);
                next.partition_epoch = next.partition_epoch.wrapping_add(EPOCH_JUMP);
            },
        );
    }

    /// Changes every partition that is `concerned`, and lets the rules draw the consequences.
    fn transition(&mut self, concerned: impl Fn(&Partition) -> bool, change: impl Fn(&mut Transition<'_>)) {
        for topic in self.topics.clone().values() {
            self.transition_topic(topic, &concerned, &change);
        }
    }

    fn transition_topic(
        &mut self,
        topic: &Topic,
        concerned: &impl Fn(&Partition) -> bool,
        change: &impl Fn(&mut Transition<'_>),
    ) {
        let partitions = (0..).zip(&topic.partitions).filter(|(_, partition)| concerned(partition));
        let changed = partitions.filter_map(|(index, partition)| {
            let mut transition = Transition::new(self, topic, partition);
            change(&mut transition);
            Some((index, Arc::new(transition.finish()?)))
        });
        let changed: Vec<_> = changed.collect();
        if !changed.is_empty() {
            self.replace_partitions(topic.id, &changed);
        }
    }

    fn replace_partitions(&mut self, topic: TopicId, changed: &[(i32, Arc<Partition>)]) {
        let partitions = &mut self.topic_mut(topic).partitions;
        changed.iter().for_each(|(index, partition)| partitions.set(*index as usize, partition.clone()));
    }

    fn topic_mut(&mut self, id: TopicId) -> &mut Topic {
        Arc::make_mut(self.topics.get_mut(&id).expect("a record changes only a topic that exists"))
    }

    fn insert_topic(&mut self, topic: Arc<Topic>) {
        self.partition_count += topic.partitions.len();
        if let Some(metric_name) = metric_name(&topic.name) {
            self.names_in_metrics.insert(metric_name, topic.name.clone());
        }
        self.topic_ids.insert(topic.name.clone(), topic.id);
        self.topics.insert(topic.id, topic);
    }

    fn remove_topic(&mut self, id: TopicId) {
        let Some(topic) = self.topics.remove(&id) else { return };
        self.partition_count -= topic.partitions.len();
        if let Some(metric_name) = metric_name(&topic.name) {
            self.names_in_metrics.remove(&metric_name);
        }
        self.topic_ids.remove(&topic.name);
    }
}

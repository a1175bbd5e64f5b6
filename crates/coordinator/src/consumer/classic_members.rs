//! Members that speak the classic protocol in a group that does not.
//!
//! The coordinator plays their leader. A member's epoch is its generation, each step of its reconciliation
//! is a join and a sync, and its heartbeat says when the next one is due.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_assignment::{ConsumerProtocolAssignment, TopicPartition};
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::{ErrorCode, Message};

use super::Consumer;
use crate::classic::CONSUMER;
use crate::{
    Catalog, ClassicTerms, Identity, JoinOutcome, JoinRequest, Joined, MemberMetadata, Partitions, Profile,
    Progress, Protocol, Step, Subscription, SyncRequest, Synced, by_topic,
};

/// A member whose id has been forgotten is given another.
const MAX_PROMISED: usize = 64;

/// A classic consumer, as the metadata of its favourite protocol describes it.
pub(super) struct Translation {
    pub metadata: MemberMetadata,
    pub owned: Partitions,
}

impl Translation {
    pub fn of(profile: Profile, protocols: Vec<Protocol>, catalog: &dyn Catalog) -> Option<Translation> {
        let (_, sent) =
            ConsumerProtocolSubscription::from_versioned_bytes(protocols.first()?.metadata.clone()).ok()?;
        let owned = sent.owned_partitions.into_iter().map(|owned| (owned.topic, owned.partitions));
        let metadata = MemberMetadata {
            instance_id: profile.instance_id,
            rack_id: sent.rack_id.filter(|rack| !rack.is_empty()),
            client_id: profile.client_id,
            client_host: profile.client_host,
            subscription: Subscription {
                topics: sent.topics.into_iter().collect(),
                ..Subscription::default()
            },
            rebalance_timeout: profile.rebalance_timeout,
            assignor: None,
            classic: Some(ClassicTerms { session_timeout: profile.session_timeout, protocols }),
        };
        Some(Translation { metadata, owned: by_id(owned, catalog) })
    }
}

/// Leaves out the partitions that do not exist.
pub(super) fn by_id(topics: impl Iterator<Item = (String, Vec<i32>)>, catalog: &dyn Catalog) -> Partitions {
    let known = topics.filter_map(|(name, indexes)| Some((catalog.topic(&name)?, indexes)));
    let partitions = known.flat_map(|(topic, indexes)| {
        let existing = indexes.into_iter().filter(move |index| (0..topic.partitions).contains(index));
        existing.map(move |index| (topic.id, index))
    });
    partitions.collect()
}

impl ClassicTerms {
    pub(super) fn offer(&self, protocol: &str) -> Option<&Protocol> {
        self.protocols.iter().find(|offer| offer.name == protocol)
    }
}

impl Consumer {
    pub fn classic_join(&mut self, join: JoinRequest, step: &mut Step) -> Result<JoinOutcome, ErrorCode> {
        let config = self.config(step);
        let is_welcome = (config.may_upgrade || config.may_downgrade) && join.protocol_type == CONSUMER;
        let protocol =
            if is_welcome && join.is_well_formed() { self.common_protocol(&join.protocols) } else { None };
        let protocol = protocol.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?.to_owned();
        let (is_first, instance_id) = (join.member_id.is_empty(), join.profile.instance_id.as_deref());
        let id: Arc<str> = match instance_id {
            _ if is_first => join.new_member_id().into(),
            Some(_) => {
                self.identify(Identity { member_id: &join.member_id, instance_id }).map_err(|it| it.code)?
            }
            None => join.member_id.as_str().into(),
        };
        let predecessor = self.holder(instance_id).filter(|_| is_first).cloned();
        let needs_id = is_first && join.in_two_steps && instance_id.is_none();
        let Translation { metadata, owned } = Translation::of(join.profile, join.protocols, &*step.catalog)
            .ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        // A member that was removed must learn it. Some clients still list their partitions after that.
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&id);
        let is_known = self.members.contains_key(&id) || self.promised.contains(&hash);
        if !is_first && !is_known && !owned.is_empty() {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.check_room(&id, &metadata, predecessor.as_ref(), &config, step).map_err(|error| error.code)?;
        if needs_id {
            self.promised.truncate(MAX_PROMISED - 1);
            self.promised.push_front(hash);
            return Ok(JoinOutcome::IdAssigned(id.to_string()));
        }

        self.promised.retain(|promised| *promised != hash);
        self.has_lost_member |= predecessor.is_some();
        self.seat(&id, metadata, predecessor, step);
        self.assign(&config, step);
        self.reconcile(&id, Some(&owned), step);
        let member = self.member_mut(&id);
        member.renew_session(&config, step.now);
        member.answer_by = Some(step.now.after(member.metadata.rebalance_timeout));
        let joined = Joined {
            member_id: id.to_string(),
            generation: self.holding(&id).epoch,
            protocol_type: CONSUMER.to_owned(),
            protocol,
            leader: String::new(),
            members: Vec::new(),
            replaced_leader: None,
        };
        step.joined.push((join.waiter, Ok(joined)));
        Ok(JoinOutcome::Accepted)
    }

    pub fn classic_sync(&mut self, sync: SyncRequest, step: &mut Step) -> Result<(), ErrorCode> {
        let (id, terms) = self.classic_member(sync.from, sync.generation)?;
        let offer = sync.protocol.map_or(terms.protocols.first(), |name| terms.offer(name));
        let offer = offer.filter(|_| sync.protocol_type.is_none_or(|claimed| claimed == CONSUMER));
        let offer = offer.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        // One that is revoking stays in its old epoch, and needs this answer to learn what to give up.
        if sync.generation < self.target_epoch() && self.holding(&id).progress != Progress::Revoking {
            self.member_mut(&id).await_answer(step.now);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let assignment = self.classic_assignment(&id, offer, &*step.catalog);
        let synced = Synced { protocol_type: CONSUMER.to_owned(), protocol: offer.name.clone(), assignment };
        step.synced.push((sync.waiter, Ok(synced)));
        let config = self.config(step);
        let member = self.member_mut(&id);
        member.renew_session(&config, step.now);
        member.answer_by = None;
        Ok(())
    }

    pub fn classic_heartbeat(
        &mut self,
        from: Identity,
        generation: i32,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        let (id, _) = self.classic_member(from, generation)?;
        let config = self.config(step);
        self.member_mut(&id).renew_session(&config, step.now);
        // There may be no other kind of member to move the group along.
        if step.config.accepts_writes {
            self.assign(&config, step);
        }
        let must_join = generation < self.target_epoch()
            || match self.holding(&id).progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                Progress::Waiting => !self.is_kept_waiting(&id, &*step.catalog),
            };
        if !must_join {
            return Ok(());
        }
        self.member_mut(&id).await_answer(step.now);
        Err(ErrorCode::REBALANCE_IN_PROGRESS)
    }

    /// The first of `offers` that every classic member supports, which keeps a downgrade possible.
    pub(super) fn common_protocol<'a>(&self, offers: &'a [Protocol]) -> Option<&'a str> {
        let others = || self.members.values().filter_map(|member| member.metadata.classic.as_ref());
        offers
            .iter()
            .map(|offer| offer.name.as_str())
            .find(|name| others().all(|it| it.offer(name).is_some()))
    }

    /// In the version of the member's subscription, which it is sure to understand.
    pub(super) fn classic_assignment(&self, id: &str, offer: &Protocol, catalog: &dyn Catalog) -> Bytes {
        let topics = by_topic(self.holding(id).assigned.keys().copied()).filter_map(|(topic, partitions)| {
            Some(TopicPartition { topic: catalog.topic_name(topic)?.to_owned(), partitions })
        });
        let version = offer.metadata.first_chunk().copied().map_or(0, i16::from_be_bytes);
        ConsumerProtocolAssignment { assigned_partitions: topics.collect(), user_data: None }
            .to_versioned_bytes(version.clamp(0, *ConsumerProtocolAssignment::VERSIONS.end()))
    }

    fn classic_member(
        &self,
        from: Identity,
        generation: i32,
    ) -> Result<(Arc<str>, &ClassicTerms), ErrorCode> {
        let id = self.identify(from).map_err(|error| error.code)?;
        let terms = self.members[&id].metadata.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if generation == self.holding(&id).epoch {
            Ok((id, terms))
        } else {
            Err(ErrorCode::ILLEGAL_GENERATION)
        }
    }
}

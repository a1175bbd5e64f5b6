//! The records of the consumer protocol as bytes, in Kafka's layout.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use kasen_wire::Timestamp;
use kasen_wire::access::Principal;

use super::fields::*;
use super::{
    ClassicTerms, ConsumerRecord, Grants, GroupEpoch, Holding, MemberMetadata, PartitionId, Partitions,
    Progress, Record, RecordError, Subscription, TargetEpoch, Viewer,
};
use crate::Protocol;

const EPOCH_KIND: i16 = 3;
const MEMBER_KIND: i16 = 5;
const TARGET_EPOCH_KIND: i16 = 6;
const TARGET_KIND: i16 = 7;
const HOLDING_KIND: i16 = 8;
const VERSION: i16 = 0;

/// No structure has more than one of Kafka's tagged fields.
const KAFKA_TAG: usize = 0;

impl ConsumerRecord {
    pub(super) fn put_key(&self, group: &str, out: &mut Vec<u8>) {
        let (kind, member) = match self {
            ConsumerRecord::Epoch(_) => (EPOCH_KIND, None),
            ConsumerRecord::Member(id, _) => (MEMBER_KIND, Some(id)),
            ConsumerRecord::TargetEpoch(_) => (TARGET_EPOCH_KIND, None),
            ConsumerRecord::Target(id, _) => (TARGET_KIND, Some(id)),
            ConsumerRecord::Holding(id, _) => (HOLDING_KIND, Some(id)),
        };
        out.put_i16(kind);
        put_text(out, Some(group));
        if let Some(member) = member {
            put_text(out, Some(member));
        }
    }

    pub(super) fn value(&self) -> Option<Vec<u8>> {
        let mut out = VERSION.to_be_bytes().to_vec();
        match self {
            ConsumerRecord::Epoch(value) => value.as_ref()?.put(&mut out),
            ConsumerRecord::Member(_, value) => value.as_ref()?.put(&mut out),
            ConsumerRecord::TargetEpoch(value) => value.as_ref()?.put(&mut out),
            ConsumerRecord::Target(_, value) => {
                put_partitions(&mut out, value.as_ref()?.iter().map(|partition| (*partition, None)));
                put_tags(&mut out, &[]);
            }
            ConsumerRecord::Holding(_, value) => value.as_ref()?.put(&mut out),
        }
        Some(out)
    }

    /// `key` is what follows the kind.
    pub(super) fn decode(kind: i16, key: &mut &[u8], value: Option<&[u8]>) -> Result<Record> {
        let name = |key: &mut &[u8]| text(key).map(Arc::<str>::from);
        let (group, record) = match kind {
            EPOCH_KIND => (name(key)?, ConsumerRecord::Epoch(versioned(value, GroupEpoch::read)?)),
            MEMBER_KIND => {
                (name(key)?, ConsumerRecord::Member(name(key)?, versioned(value, MemberMetadata::read)?))
            }
            TARGET_EPOCH_KIND => {
                (name(key)?, ConsumerRecord::TargetEpoch(versioned(value, TargetEpoch::read)?))
            }
            TARGET_KIND => (name(key)?, ConsumerRecord::Target(name(key)?, versioned(value, target)?)),
            HOLDING_KIND => {
                (name(key)?, ConsumerRecord::Holding(name(key)?, versioned(value, Holding::read)?))
            }
            kind => return Err(RecordError::UnknownKind(kind)),
        };
        Ok(Record::Consumer { group, record })
    }
}

fn versioned<T>(value: Option<&[u8]>, read: fn(&mut &[u8]) -> Result<T>) -> Result<Option<T>> {
    let read = |input: &mut &[u8]| expect_version(input, VERSION).and_then(|()| read(input));
    value.map(|value| whole(value, read)).transpose()
}

impl GroupEpoch {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        let (fingerprint, since) = (self.fingerprint.to_be_bytes(), self.since.0.to_be_bytes());
        put_tags(out, &[(KAFKA_TAG, Some(&fingerprint)), (OWN_TAG, Some(&since))]);
    }

    fn read(input: &mut &[u8]) -> Result<GroupEpoch> {
        let epoch = input.try_get_i32()?;
        let [fingerprint, since] = tags(input, [KAFKA_TAG, OWN_TAG])?;
        let fingerprint = tagged_i64(fingerprint)?.unwrap_or(0).cast_unsigned();
        Ok(GroupEpoch { epoch, fingerprint, since: tagged_i64(since)?.map_or(Timestamp::NONE, Timestamp) })
    }
}

impl TargetEpoch {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        let assigned_at = self.assigned_at.map(|at| at.0.to_be_bytes());
        put_tags(out, &[(KAFKA_TAG, assigned_at.as_ref().map(|bytes| &bytes[..]))]);
    }

    fn read(input: &mut &[u8]) -> Result<TargetEpoch> {
        let (epoch, [assigned_at]) = (input.try_get_i32()?, tags(input, [KAFKA_TAG])?);
        Ok(TargetEpoch { epoch, assigned_at: tagged_i64(assigned_at)?.map(Timestamp) })
    }
}

impl MemberMetadata {
    fn put(&self, out: &mut Vec<u8>) {
        put_compact_text(out, self.instance_id.as_deref());
        put_compact_text(out, self.rack_id.as_deref());
        put_compact_text(out, Some(&self.client_id));
        put_compact_text(out, Some(&self.client_host));
        put_compact_list(out, &self.subscription.topics, |out, topic| put_compact_text(out, Some(topic)));
        put_compact_text(out, Some(&self.subscription.pattern));
        put_millis(out, self.rebalance_timeout);
        put_compact_text(out, self.assignor.as_deref());
        let classic = self.classic.as_ref().map(ClassicTerms::encode);
        let viewer = self.subscription.viewer.as_ref().map(Viewer::encode);
        put_tags(out, &[(KAFKA_TAG, classic.as_deref()), (OWN_TAG, viewer.as_deref())]);
    }

    fn read(input: &mut &[u8]) -> Result<Box<MemberMetadata>> {
        let mut member = Box::new(MemberMetadata {
            instance_id: optional_compact_text(input)?.map(str::to_owned),
            rack_id: optional_compact_text(input)?.map(str::to_owned),
            client_id: compact_text(input)?.to_owned(),
            client_host: compact_text(input)?.to_owned(),
            subscription: Subscription {
                topics: compact_list(input, |input| compact_text(input).map(str::to_owned))?,
                pattern: compact_text(input)?.to_owned(),
                viewer: None,
            },
            rebalance_timeout: millis(input)?,
            assignor: optional_compact_text(input)?.map(str::to_owned),
            classic: None,
        });
        let [classic, viewer] = tags(input, [KAFKA_TAG, OWN_TAG])?;
        member.classic = classic.map(|field| whole(field, ClassicTerms::read)).transpose()?;
        member.subscription.viewer = viewer.map(|field| whole(field, Viewer::read)).transpose()?;
        Ok(member)
    }
}

impl Viewer {
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_compact_text(&mut out, Some(self.principal.as_str()));
        put_compact_text(&mut out, Some(&self.address.to_string()));
        out
    }

    fn read(input: &mut &[u8]) -> Result<Viewer> {
        let principal = Principal::parse(compact_text(input)?).ok_or(RecordError::Malformed)?;
        let address = compact_text(input)?.parse().map_err(|_| RecordError::Malformed)?;
        Ok(Viewer { principal, address })
    }
}

impl ClassicTerms {
    /// Opens a structure that could have been null.
    const PRESENT: u8 = 1;

    fn encode(&self) -> Vec<u8> {
        let mut out = vec![Self::PRESENT];
        put_millis(&mut out, self.session_timeout);
        put_compact_list(&mut out, &self.protocols, |out, offer| {
            put_compact_text(out, Some(&offer.name));
            put_compact_blob(out, &offer.metadata);
            put_tags(out, &[]);
        });
        put_tags(&mut out, &[]);
        out
    }

    fn read(input: &mut &[u8]) -> Result<ClassicTerms> {
        if input.try_get_u8()? != Self::PRESENT {
            return Err(RecordError::Malformed);
        }
        let session_timeout = millis(input)?;
        let protocols = compact_list(input, |input| {
            let offer = Protocol { name: compact_text(input)?.to_owned(), metadata: compact_blob(input)? };
            tags(input, []).map(|_| offer)
        })?;
        tags(input, []).map(|_| ClassicTerms { session_timeout, protocols })
    }
}

impl Holding {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.epoch);
        out.put_i32(self.previous_epoch);
        out.put_u8(self.progress as u8);
        for list in [&self.assigned, &self.revoking] {
            put_partitions(out, list.iter().map(|(partition, epoch)| (*partition, Some(*epoch))));
        }
        put_tags(out, &[]);
    }

    fn read(input: &mut &[u8]) -> Result<Holding> {
        let (epoch, previous_epoch) = (input.try_get_i32()?, input.try_get_i32()?);
        let states = [Progress::Stable, Progress::Revoking, Progress::Waiting];
        let progress = *states.get(usize::from(input.try_get_u8()?)).ok_or(RecordError::Malformed)?;
        let (assigned, revoking) = (grants(input, epoch)?, grants(input, epoch)?);
        tags(input, []).map(|_| Holding { epoch, previous_epoch, progress, assigned, revoking })
    }
}

/// Writes a list of topics, each with its partitions, and with their epochs if they have any.
fn put_partitions(out: &mut Vec<u8>, partitions: impl Iterator<Item = (PartitionId, Option<i32>)>) {
    let partitions: Vec<_> = partitions.collect();
    let topics: Vec<_> = partitions.chunk_by(|((a, _), _), ((b, _), _)| a == b).collect();
    put_compact_list(out, topics, |out, partitions| {
        let ((topic, _), _) = partitions[0];
        out.put_slice(&topic.0);
        put_compact_list(out, partitions, |out, ((_, index), _)| out.put_i32(*index));
        let epochs: Option<Vec<i32>> = partitions.iter().map(|(_, epoch)| *epoch).collect();
        let epochs = epochs.map(|epochs| {
            let mut field = Vec::new();
            put_compact_list(&mut field, epochs, Vec::put_i32);
            field
        });
        put_tags(out, &[(KAFKA_TAG, epochs.as_deref())]);
    });
}

fn grants(input: &mut &[u8], default_epoch: i32) -> Result<Grants> {
    let numbers = |input: &mut &[u8]| compact_list::<_, Vec<i32>>(input, |input| Ok(input.try_get_i32()?));
    let topics: Vec<_> = compact_list(input, |input| {
        let (topic, indexes, [epochs]) = (uuid(input)?, numbers(input)?, tags(input, [KAFKA_TAG])?);
        let epochs = epochs.map_or(Ok(Vec::new()), |field| whole(field, numbers))?;
        let epochs = epochs.into_iter().chain(std::iter::repeat(default_epoch));
        Ok(indexes.into_iter().map(move |index| (topic, index)).zip(epochs))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn target(input: &mut &[u8]) -> Result<Partitions> {
    let partitions = grants(input, 0)?.into_keys().collect();
    tags(input, []).map(|_| partitions)
}

//! Records as bytes. The layout is Kafka's, so that its tools and the usual lag monitors can read the
//! offsets topic: a key opens with its kind, and a value with its version.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicId, TopicPartition, Uuid};

use super::{CommittedOffset, Generation, Profile, Record, StoredMember};

const OFFSET_KIND: i16 = 1;
const OFFSET_VERSION: i16 = 4;
const GENERATION_KIND: i16 = 2;
const GENERATION_VERSION: i16 = 3;

const TOPIC_ID_TAG: usize = 0;
/// Kasen's own, far from the tags that Kafka will use. Other readers skip it.
const EXPIRES_AT_TAG: usize = 10_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("a record is of kind {0}, which this version of Kasen does not know; run a newer version")]
    UnknownKind(i16),
    #[error(
        "a record has format version {found}, but this Kasen reads {known}; run the version that wrote it"
    )]
    UnknownVersion { found: i16, known: i16 },
    #[error("a record is malformed")]
    Malformed,
}

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> RecordError {
        RecordError::Malformed
    }
}

type Result<T> = std::result::Result<T, RecordError>;

impl Record {
    pub fn key(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Record::Offset { group, partition, .. } => {
                out.put_i16(OFFSET_KIND);
                put_text(&mut out, Some(group));
                put_text(&mut out, Some(&partition.topic));
                out.put_i32(partition.partition);
            }
            Record::Generation { group, .. } => {
                out.put_i16(GENERATION_KIND);
                put_text(&mut out, Some(group));
            }
        }
        out
    }

    /// `None` for a tombstone.
    pub fn value(&self) -> Option<Vec<u8>> {
        match self {
            Record::Offset { value, .. } => value.as_ref().map(CommittedOffset::encode),
            Record::Generation { value, .. } => value.as_ref().map(Generation::encode),
        }
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Record> {
        whole(key, |key| match key.try_get_i16()? {
            OFFSET_KIND => Ok(Record::Offset {
                group: text(key)?.into(),
                partition: TopicPartition::new(text(key)?, key.try_get_i32()?),
                value: value.map(|value| whole(value, CommittedOffset::decode)).transpose()?,
            }),
            GENERATION_KIND => Ok(Record::Generation {
                group: text(key)?.into(),
                value: value.map(|value| whole(value, Generation::decode)).transpose()?,
            }),
            kind => Err(RecordError::UnknownKind(kind)),
        })
    }
}

impl CommittedOffset {
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + self.metadata.len());
        out.put_i16(OFFSET_VERSION);
        out.put_i64(self.offset.0);
        out.put_i32(self.leader_epoch.0);
        put_varint(&mut out, self.metadata.len() + 1);
        out.put_slice(self.metadata.as_bytes());
        out.put_i64(self.committed_at.0);
        put_varint(&mut out, 1 + usize::from(self.expires_at.is_some()));
        put_tagged(&mut out, TOPIC_ID_TAG, &self.topic_id.0);
        if let Some(expires_at) = self.expires_at {
            put_tagged(&mut out, EXPIRES_AT_TAG, &expires_at.0.to_be_bytes());
        }
        out
    }

    fn decode(input: &mut &[u8]) -> Result<CommittedOffset> {
        expect_version(input, OFFSET_VERSION)?;
        let mut value = CommittedOffset {
            offset: Offset(input.try_get_i64()?),
            leader_epoch: LeaderEpoch(input.try_get_i32()?),
            metadata: compact_text(input)?.to_owned(),
            committed_at: Timestamp(input.try_get_i64()?),
            topic_id: TopicId::ZERO,
            expires_at: None,
        };
        for _ in 0..varint(input)? {
            let (tag, length) = (varint(input)?, varint(input)?);
            let mut field = take(input, length)?;
            match tag {
                TOPIC_ID_TAG => value.topic_id = Uuid(field.try_get_u128()?.to_be_bytes()),
                EXPIRES_AT_TAG => value.expires_at = Some(Timestamp(field.try_get_i64()?)),
                _ => {}
            }
        }
        Ok(value)
    }
}

impl Generation {
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.size_bound());
        out.put_i16(GENERATION_VERSION);
        put_text(&mut out, Some(&self.protocol_type));
        out.put_i32(self.number);
        put_text(&mut out, self.protocol.as_deref());
        put_text(&mut out, self.leader.as_deref());
        out.put_i64(self.since.0);
        put_length(&mut out, self.members.len());
        for StoredMember { id, profile, metadata, assignment } in &self.members {
            put_text(&mut out, Some(id));
            put_text(&mut out, profile.instance_id.as_deref());
            put_text(&mut out, Some(&profile.client_id));
            put_text(&mut out, Some(&profile.client_host));
            for timeout in [profile.rebalance_timeout, profile.session_timeout] {
                out.put_i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
            }
            for bytes in [metadata, assignment] {
                put_length(&mut out, bytes.len());
                out.put_slice(bytes);
            }
        }
        out
    }

    fn decode(input: &mut &[u8]) -> Result<Generation> {
        expect_version(input, GENERATION_VERSION)?;
        Ok(Generation {
            protocol_type: text(input)?.to_owned(),
            number: input.try_get_i32()?,
            protocol: optional_text(input)?.map(str::to_owned),
            leader: optional_text(input)?.map(str::to_owned),
            since: Timestamp(input.try_get_i64()?),
            members: (0..input.try_get_u32()?).map(|_| StoredMember::decode(input)).collect::<Result<_>>()?,
        })
    }
}

impl StoredMember {
    fn decode(input: &mut &[u8]) -> Result<StoredMember> {
        Ok(StoredMember {
            id: text(input)?.to_owned(),
            profile: Profile {
                instance_id: optional_text(input)?.map(str::to_owned),
                client_id: text(input)?.to_owned(),
                client_host: text(input)?.to_owned(),
                rebalance_timeout: Duration::from_millis(input.try_get_u32()?.into()),
                session_timeout: Duration::from_millis(input.try_get_u32()?.into()),
            },
            metadata: blob(input)?,
            assignment: blob(input)?,
        })
    }
}

fn put_text(out: &mut Vec<u8>, text: Option<&str>) {
    let length = text.map_or(Ok(-1), |text| i16::try_from(text.len()));
    out.put_i16(length.expect("the protocol limits strings to 32,767 bytes"));
    out.put_slice(text.unwrap_or_default().as_bytes());
}

fn put_length(out: &mut Vec<u8>, length: usize) {
    out.put_i32(length.try_into().expect("a record fits in a batch"));
}

fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

fn put_tagged(out: &mut Vec<u8>, tag: usize, field: &[u8]) {
    put_varint(out, tag);
    put_varint(out, field.len());
    out.put_slice(field);
}

fn whole<T>(mut input: &[u8], decode: impl FnOnce(&mut &[u8]) -> Result<T>) -> Result<T> {
    let value = decode(&mut input)?;
    if input.is_empty() { Ok(value) } else { Err(RecordError::Malformed) }
}

fn expect_version(input: &mut &[u8], known: i16) -> Result<()> {
    let found = input.try_get_i16()?;
    if found == known { Ok(()) } else { Err(RecordError::UnknownVersion { found, known }) }
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    input.split_off(..length).ok_or(RecordError::Malformed)
}

fn utf8<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a str> {
    str::from_utf8(take(input, length)?).map_err(|_| RecordError::Malformed)
}

fn optional_text<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>> {
    usize::try_from(input.try_get_i16()?).ok().map(|length| utf8(input, length)).transpose()
}

fn text<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    optional_text(input)?.ok_or(RecordError::Malformed)
}

fn compact_text<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    let length = varint(input)?.checked_sub(1).ok_or(RecordError::Malformed)?;
    utf8(input, length)
}

fn blob(input: &mut &[u8]) -> Result<Bytes> {
    let length = input.try_get_u32()? as usize;
    take(input, length).map(Bytes::copy_from_slice)
}

fn varint(input: &mut &[u8]) -> Result<usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = input.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(RecordError::Malformed)
}

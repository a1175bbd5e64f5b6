//! The changes that the quorum commits, and how they are stored.

mod format1;

use std::fmt;
use std::sync::Arc;

use kasen_acl::{Acl, quota};
use kasen_wire::access::{Permission, ScramCredential, ScramMechanism};
use kasen_wire::{LeaderEpoch, NodeId, ProducerId, TopicId, Uuid};
use serde::{Deserialize, Serialize};

use crate::balance::{Departure, Mark};
use crate::{
    BrokerInfo, Configs, CopyState, DecoyKey, DeletedTopic, FeatureRanges, Mirror, Origin, Partition, Tiered,
    Topic,
};

/// Variants are stored by position, so new ones go at the end, under a higher `RECORDS_VERSION`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MetadataRecord {
    ClusterFounded {
        cluster_id: String,
        founding_id: Uuid,
    },
    /// Level 0 turns the feature off.
    FeatureFinalized {
        name: String,
        level: i16,
    },
    BrokerRegistered(BrokerInfo),
    /// Every partition that this broker leads moves to its next leader epoch. Only format 1 wrote it.
    LeadershipRenewed(NodeId),
    TopicCreated(Arc<Topic>),
    PartitionsAdded {
        topic: TopicId,
        partitions: Vec<Arc<Partition>>,
    },
    TopicDeleted(DeletedTopic),
    RemovalConfirmed {
        topic: TopicId,
        broker: NodeId,
    },
    /// Replaces all of the resource's overrides.
    ConfigsSet {
        resource: ConfigResource,
        configs: Configs,
    },
    ProducerIdsAllocated {
        next: ProducerId,
    },
    /// The topic's partitions that are in an earlier leader epoch move to this one.
    LeaderEpochsRaised {
        topic: TopicId,
        least: LeaderEpoch,
    },
    /// Each partition's number and its whole next state.
    PartitionsChanged {
        topic: TopicId,
        partitions: Vec<(i32, Arc<Partition>)>,
    },
    ControllerRegistered {
        id: NodeId,
        features: FeatureRanges,
    },
    /// A voter that was removed on purpose does not ask for its vote back.
    VoterRetired {
        node: NodeId,
        retired: bool,
    },
    // What the rest do to partitions is derived when they are applied. So they are atomic and small
    // however many partitions there are, and a broker can restart on a full disk.
    /// Follows `BrokerRegistered`.
    BrokerStarted(NodeId, Start),
    BrokersFenced(Vec<NodeId>),
    BrokerUnfenced(NodeId),
    BrokerShuttingDown(NodeId),
    BrokerUnregistered(NodeId),
    /// The quorum was founded again from metadata that may be out of date.
    Recovered,
    ControllerUnregistered(NodeId),
    // Format 3, which is written from kasen.version 3.
    /// Replaces all of the group's overrides.
    GroupConfigsSet {
        group: String,
        configs: Configs,
    },
    /// The `transaction.state.log.replication.factor` in a broker's own file.
    TransactionReplicasChosen {
        broker: NodeId,
        factor: Option<i16>,
    },
    // Format 4, which is written from kasen.version 4.
    AclCreated(Arc<Acl>),
    AclDeleted(Arc<Acl>),
    /// `None` deletes it.
    CredentialSet {
        user: String,
        mechanism: ScramMechanism,
        credential: Option<ScramCredential>,
    },
    /// Precedes the cluster's first credential.
    DecoyKeyChosen(DecoyKey),
    QuotaChanged(quota::Change),
    // Format 5, which is written from kasen.version 5.
    /// `None` ends its tiering.
    TierChanged {
        topic: TopicId,
        partition: i32,
        tiered: Option<Arc<Tiered>>,
    },
    /// Whether a deleted topic's objects have yet to be removed. `TopicDeleted` implies it.
    ObjectsDoomed {
        topic: TopicId,
        is_doomed: bool,
    },
    PartitionsMarked {
        topic: TopicId,
        partitions: Vec<i32>,
        mark: Mark,
        is_set: bool,
    },
    DepartureChanged(NodeId, Option<Departure>),
    /// Each broker answers with a report that carries this number.
    LoadsWanted(u64),
    /// `None` once the request is fulfilled.
    BalanceAsked(Option<u64>),
    /// The removal of a deleted topic's objects, which rules out restoring it.
    PurgeBegun(TopicId),
    // Format 6, which is written from kasen.version 6.
    MirrorSet(Arc<Mirror>),
    MirrorDeleted(String),
    OriginSet(TopicId, Arc<Origin>),
    CopyChanged(TopicId, i32, CopyState),
    /// `None` once the source no longer has it.
    MirrorAclSeen {
        mirror: String,
        acl: Arc<Acl>,
        is_created: Option<bool>,
    },
}

/// What a broker that starts can promise about its logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// They are as its last run left them.
    Clean,
    /// They may lack what was not synced.
    Unclean,
    /// Some may be gone.
    OtherDisks,
}

/// Something that has dynamic settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigResource {
    Topic(TopicId),
    Broker(NodeId),
    /// The defaults for every broker.
    Cluster,
}

impl MetadataRecord {
    /// Whether this may be needed to get out of a full disk: restarting, failing over, deleting,
    /// lowering retention or a quota. Taking away access must not wait for space either.
    pub(crate) fn may_use_reserve(&self) -> bool {
        use MetadataRecord::*;
        if let AclCreated(acl) = self {
            return acl.permission == Permission::Deny;
        }
        !matches!(
            self,
            ClusterFounded { .. }
                | TopicCreated(_)
                | PartitionsAdded { .. }
                | ProducerIdsAllocated { .. }
                | GroupConfigsSet { .. }
                | LoadsWanted(_)
        )
    }

    /// The oldest format that has this record as it is.
    fn format(&self) -> u8 {
        use MetadataRecord::*;
        match self {
            MirrorSet(_) | MirrorDeleted(_) | OriginSet(..) | CopyChanged(..) | MirrorAclSeen { .. } => 6,
            TierChanged { .. } | ObjectsDoomed { .. } | PurgeBegun(_) => 5,
            PartitionsMarked { .. } | DepartureChanged(..) | LoadsWanted(_) | BalanceAsked(_) => 5,
            AclCreated(_) | AclDeleted(_) | CredentialSet { .. } | DecoyKeyChosen(_) | QuotaChanged(_) => 4,
            GroupConfigsSet { .. } | TransactionReplicasChosen { .. } => 3,
            _ => 2,
        }
    }
}

const RECORDS_VERSION: u8 = 6;

/// Records that take effect together: a version byte, then the list in postcard's encoding.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecordBatch(Arc<[u8]>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum UnreadableRecords {
    #[error("its records have format {0}, but this Kasen reads up to format {RECORDS_VERSION}")]
    Newer(u8),
    #[error("the cluster uses {name} {level}, which this Kasen does not support")]
    Feature { name: String, level: i16 },
    #[error("its records cannot be decoded: {0}")]
    Malformed(#[from] postcard::Error),
}

impl RecordBatch {
    /// Takes the oldest format that will do, so that nodes which are not upgraded yet can read it.
    pub fn new(records: &[MetadataRecord]) -> RecordBatch {
        let format = records.iter().map(MetadataRecord::format).fold(2, u8::max);
        RecordBatch(encode(&(format, records)).into())
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn records(&self) -> Result<Vec<MetadataRecord>, UnreadableRecords> {
        match postcard::take_from_bytes(&self.0)? {
            (2..=RECORDS_VERSION, records) => Ok(postcard::from_bytes(records)?),
            (1, records) => Ok(format1::decode(records)?),
            (version, _) => Err(UnreadableRecords::Newer(version)),
        }
    }
}

impl fmt::Display for RecordBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of records", self.size())
    }
}

impl fmt::Debug for RecordBatch {
    /// The bytes are left out, as they may hold credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serializes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_records_are_refused() {
        let error = RecordBatch([7, 0].into()).records().unwrap_err();
        assert_eq!(error.to_string(), "its records have format 7, but this Kasen reads up to format 6");
    }

    #[test]
    fn only_a_batch_with_a_new_record_has_the_new_format() {
        let new = MetadataRecord::GroupConfigsSet { group: "g".into(), configs: Configs::new() };
        assert_eq!(RecordBatch::new(&crate::Image::default().to_records()).0[0], 2);
        assert_eq!(RecordBatch::new(&[MetadataRecord::Recovered, new]).0[0], 3);
        assert_eq!(RecordBatch::new(&[MetadataRecord::DecoyKeyChosen(DecoyKey([1; 16]))]).0[0], 4);
    }
}

//! Internal to Kasen: cluster state, the controller and the Raft quorum.
//!
//! The [`controller`] looks at an [`Image`] and decides on [`MetadataRecord`]s. The [`Quorum`] commits
//! them and applies them to the next image. Nothing here knows about the records in partitions.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod balance;
pub mod controller;
mod image;
mod mirror;
mod model;
mod partition;
mod partitions;
mod quorum;
mod record;
mod tiered;
mod transition;
mod users;

pub use controller::Decision;
pub use image::Image;
pub use mirror::{
    Checkpoint, ClientProperties, CopyState, Mirror, Origin, Seam, Stage, Tail, is_local_setting,
};
pub use model::{
    BrokerDefaults, BrokerEpoch, BrokerInfo, Configs, DeletedTopic, Endpoint, Feature, FeatureRanges,
    HAS_STORE, METADATA_TOPIC, OFFSETS_TOPIC, SUPPORTED_FEATURES, TRANSACTIONS_TOPIC, Topic,
    is_internal_topic, supported_features,
};
pub use partition::{Candidate, Election, Holding, LogPosition, Partition, Past};
pub use partitions::Partitions;
pub use quorum::{
    JOURNAL_FILE, Leader, Leadership, MAX_QUORUM_MESSAGE_BYTES, Peer, Progress, QUORUM_API_KEY,
    QUORUM_FOLDER, Quorum, QuorumConfig, QuorumError, QuorumStatus, Recovery, RecoveryError, Survivor,
};
pub use record::{ConfigResource, MetadataRecord, Start};
pub use tiered::{Tiered, is_tiering_enabled};
pub use users::{DecoyKey, Users};

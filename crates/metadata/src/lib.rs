//! Internal to Kasen: cluster state, the controller and the Raft quorum.
//!
//! The [`controller`] looks at an [`Image`] and decides on [`MetadataRecord`]s. The [`Quorum`] commits
//! them and applies them to the next image. Nothing here knows about the records in partitions.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod controller;
mod image;
mod model;
mod quorum;
mod record;

pub use controller::Decision;
pub use image::Image;
pub use model::{
    BrokerEpoch, BrokerInfo, Configs, DeletedTopic, Endpoint, Feature, METADATA_TOPIC, OFFSETS_TOPIC,
    Partition, SUPPORTED_FEATURES, Topic, is_internal_topic,
};
pub use quorum::{Quorum, QuorumConfig, QuorumError, QuorumStatus, Voter};
pub use record::{ConfigResource, MetadataRecord};

//! Internal to Kasen: broker, topic and group settings, under Kafka's names. No I/O happens here.
//!
//! The [`catalogue`] says what Kasen does about every key that Kafka has. [`Settings::load`] checks what
//! an operator wrote against it, and gives typed values for the keys that are honoured.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod catalogue;
mod change;
mod cluster;
mod container;
mod describe;
mod group;
mod http;
mod key;
mod layers;
mod listeners;
mod load;
mod monitor;
mod node;
mod protocol;
mod quorum;
mod secret;
mod security;
mod security_checks;
mod tiering;
mod topic;
mod transaction;
mod variables;

use std::collections::BTreeMap;

use kasen_properties::{error, providers};

pub use change::{Change, Resource, Scope, alter, validate_live_values};
pub use cluster::{BalancerSettings, ElectionSettings, MembershipSettings, ReplicationSettings};
pub use container::CONTAINER_FILE;
pub use describe::{Entry, Synonym};
pub use error::SettingsError;
pub use group::{Assignor, ConsumerGroupSettings, GroupSettings, MigrationPolicy};
pub use http::{HTTP_LISTENER, HttpListener, HttpSettings};
pub use kasen_properties::read_properties;
pub use key::{Allowed, Key, Kind, Refusal, Support};
pub use layers::Source;
pub use listeners::{Address, Listener};
pub use load::{Notice, Sources};
pub use monitor::MonitorSettings;
pub use node::{
    ConnectSettings, FetchSettings, LogSettings, LoggingSettings, NetworkSettings, OffsetSettings,
    QuotaSettings, Settings, SqlSettings, TopicPolicy,
};
pub use protocol::Protocol;
pub use providers::{Files, resolve_references};
pub use quorum::QuorumSettings;
pub use secret::{Secret, is_secret};
pub use security::{AuthorizerSettings, SecuritySettings};
pub use tiering::{StoreOptions, TieringSettings, TopicTiering};
pub use topic::{Compression, ThrottledReplicas, TopicSettings};
pub use transaction::TransactionSettings;

/// The settings that the cluster stores for one topic, one group, one broker or all brokers.
pub type Overrides = BTreeMap<String, String>;

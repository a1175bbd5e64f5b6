//! A client for Kasen and any other Kafka-compatible cluster.
//!
//! It runs on the caller's tokio runtime and starts no thread of its own, except to read Kerberos tickets or a
//! token file. Make a [`Client`], and from it a
//! [`Producer`], [`TransactionalProducer`], [`Consumer`] or [`Admin`]:
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use kasen_client::{Client, ClientConfig, Consumer, ConsumerConfig, OffsetReset, Producer, Record};
//!
//! # async fn example() -> kasen_client::Result<()> {
//! let client = Client::new(ClientConfig::new("localhost:9092"))?;
//!
//! let producer = Producer::new(&client, Default::default())?;
//! producer.send(Record::new("orders").key("o-17").value("paid")).await?;
//! producer.close().await?;
//!
//! let mut config = ConsumerConfig::default();
//! config.group_id = Some("billing".into());
//! config.offset_reset = OffsetReset::Earliest;
//! let mut consumer = Consumer::new(&client, config)?;
//! consumer.subscribe(["orders"])?;
//! loop {
//!     for record in consumer.poll(Duration::from_secs(1)).await? {
//!         println!("{} at {}: {:?}", record.partition, record.offset, record.value);
//!     }
//! }
//! # }
//! ```

#![warn(missing_docs, clippy::disallowed_methods, clippy::disallowed_types)]

mod admin;
mod client;
mod config;
mod connection;
mod consumer;
mod coordinator;
mod error;
mod group;
mod offsets;
mod producer;
mod record;
mod retry;
mod routing;

pub use admin::{
    Acl, AclFilter, Admin, Broker, ClusterDescription, ConfigChange, ConfigEntry, ConfigSource,
    GroupDescription, GroupListing, GroupMember, LogDir, NewPassword, NewTopic, PartitionDescription,
    PatternFilter, ProducerState, Quorum, QuorumReplica, Quota, QuotaChange, QuotaEntity, QuotaName,
    Reassignment, Resource, ScramCredential, TopicDescription, TransactionDescription, TransactionListing,
};
pub use bytes::Bytes;
pub use client::Client;
pub use config::{
    Acks, Assignor, ClientConfig, Config, ConsumerConfig, GroupProtocol, Isolation, OffsetReset,
    ProducerConfig, Sasl, Tls,
};
pub use consumer::{Consumer, Event, FetchedBatch, Position};
pub use error::{Error, Result};
pub use group::{Membership, Progress, Share};
pub use kasen_env::Env;
pub use kasen_wire::access::{Operation, PatternType, Permission, ResourceType, ScramMechanism};
pub use kasen_wire::records::Compression;
pub use kasen_wire::{
    ErrorCode, NodeId, Offset, ProducerId, Request, Timestamp, TopicPartition, Uuid, messages,
};
pub use offsets::OffsetSpec;
pub use producer::{
    Delivery, Murmur2, Partitioner, Producer, Receipt, Transaction, TransactionError, TransactionalProducer,
};
pub use record::{ConsumerRecord, Header, Record};

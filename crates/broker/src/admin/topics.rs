//! Topics that the broker asks the controller for by itself.

use kasen_metadata::controller::{self, INTERNAL_REPLICAS, MAX_NEW_PARTITIONS};
use kasen_metadata::{Configs, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use kasen_settings::Settings;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kasen_wire::service_topics::{MAX_SERVICE_RECORD_BYTES, SERVICE_TOPICS};
use kasen_wire::{ApiError, ErrorCode};

use crate::Broker;
use crate::api::Caller;
use crate::security::audit;

/// The oldest version that has all that is sent. Later ones answer with every setting of each topic.
const INTERNAL_VERSION: i16 = 4;
/// The oldest in which a quota refuses a topic, where earlier ones only delay the answer.
const FIRST_USE_VERSION: i16 = 6;
/// The client's other requests wait meanwhile, and it will ask again.
const CREATION_TIMEOUT_MS: i32 = 5000;
/// Small, since compaction leaves the active segment alone.
const SERVICE_SEGMENT_BYTES: i32 = 16 << 20;

impl Broker {
    /// Does nothing if it exists.
    pub(crate) async fn create_offsets_topic(&self) -> Result<(), ApiError> {
        let offsets = &self.settings.offsets;
        self.create_coordinator_topic(
            OFFSETS_TOPIC,
            offsets.topic_partitions,
            offsets.topic_replication_factor,
        )
        .await
    }

    /// Does nothing if it exists.
    pub(crate) async fn create_transactions_topic(&self) -> Result<(), ApiError> {
        if !self.view().image.has_transactions() {
            let message = "Transactions begin once every node of the cluster has been upgraded.";
            return Err(ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, message));
        }
        // This broker may have started before the cluster could record its choice.
        self.choose_transaction_replicas().await?;
        let wanted = &self.settings.transactions;
        self.create_coordinator_topic(
            TRANSACTIONS_TOPIC,
            wanted.topic_partitions,
            wanted.topic_replication_factor,
        )
        .await
    }

    async fn create_coordinator_topic(
        &self,
        name: &str,
        partitions: i32,
        replicas: Option<i16>,
    ) -> Result<(), ApiError> {
        let configs = initial_configs(name, &self.settings);
        self.create_internal_topic(name, partitions, replicas.unwrap_or(INTERNAL_REPLICAS), configs).await
    }

    /// Returns once the topic exists and its replicas here are open. It gets as many of
    /// `replication_factor` replicas as there are brokers.
    pub(crate) async fn create_internal_topic(
        &self,
        name: &str,
        partitions: i32,
        replication_factor: i16,
        configs: Configs,
    ) -> Result<(), ApiError> {
        let image = self.view().image.clone();
        if image.topic(name).is_some() {
            return Ok(());
        }
        let configs =
            configs.into_iter().map(|(name, value)| CreatableTopicConfig { name, value: Some(value) });
        let topic = CreatableTopic {
            name: name.to_owned(),
            num_partitions: partitions,
            replication_factor: replication_factor.min(image.brokers().len().try_into().unwrap_or(i16::MAX)),
            assignments: Vec::new(),
            configs: configs.collect(),
        };
        let response = self.forward(INTERNAL_VERSION, &creation(vec![topic])).await;
        failures(response).next().map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Caller {
    /// Creates topics with the default layout, up to one request's allowance of partitions. The client
    /// asks again for those that it does not find, so failures are only logged.
    pub(crate) async fn auto_create_topics(&self, names: &[&str]) {
        let policy = self.broker.view().settings.topics.clone();
        let allowance = (MAX_NEW_PARTITIONS / policy.default_partitions.max(1) as usize).max(1);
        let topics = names.iter().take(allowance).map(|&name| CreatableTopic {
            name: name.to_owned(),
            num_partitions: if SERVICE_TOPICS.contains(&name) { 1 } else { policy.default_partitions },
            replication_factor: policy.default_replication_factor,
            ..Default::default()
        });
        let request = creation(topics.collect());
        let response = self.forward(FIRST_USE_VERSION, &request).await;
        audit::changed(self, &request, &response);
        let mut failures = failures(response);
        if let Some((topic, error)) =
            failures.find(|(_, error)| error.code != ErrorCode::THROTTLING_QUOTA_EXCEEDED)
        {
            tracing::warn!(topic, error = error.message, "cannot create a topic on first use");
        }
    }
}

fn creation(topics: Vec<CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest { topics, timeout_ms: CREATION_TIMEOUT_MS, validate_only: false }
}

/// The topics that may still be missing.
fn failures(response: CreateTopicsResponse) -> impl Iterator<Item = (String, ApiError)> {
    let results = response.topics.into_iter();
    results
        .filter(|result| ![ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS].contains(&result.error_code))
        .map(|it| (it.name, ApiError::new(it.error_code, it.error_message.unwrap_or_default())))
}

/// What a topic is created with, whoever creates it. Only those of the coordinators and the services have any.
pub fn initial_configs(name: &str, settings: &Settings) -> Configs {
    let mut configs = vec![("cleanup.policy", "compact".to_owned())];
    let segment_bytes = match name {
        OFFSETS_TOPIC => {
            configs.push(("compression.type", "producer".into()));
            settings.offsets.topic_segment_bytes
        }
        TRANSACTIONS_TOPIC => {
            configs.push(("compression.type", "uncompressed".into()));
            configs.push(("unclean.leader.election.enable", "false".into()));
            configs.push(("min.insync.replicas", settings.transactions.topic_min_isr.to_string()));
            settings.transactions.topic_segment_bytes
        }
        _ if SERVICE_TOPICS.contains(&name) => {
            configs.push(("flush.messages", "1".into()));
            configs.push(("unclean.leader.election.enable", "false".into()));
            configs.push(("min.insync.replicas", "2".into()));
            configs.push(("max.message.bytes", MAX_SERVICE_RECORD_BYTES.to_string()));
            SERVICE_SEGMENT_BYTES
        }
        _ => return Configs::new(),
    };
    // The broker's keys go below the least that a topic's segment.bytes allows.
    let is_tiny = segment_bytes < 1 << 20;
    configs
        .push((if is_tiny { "internal.segment.bytes" } else { "segment.bytes" }, segment_bytes.to_string()));
    configs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Why a client finds no topic of this name.
pub fn absence(name: &str) -> ApiError {
    controller::check_topic_name(name).err().unwrap_or_else(|| {
        ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("Topic '{name}' does not exist."))
    })
}

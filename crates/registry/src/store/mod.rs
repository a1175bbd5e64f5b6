//! The topic `_schemas`: reading it up to the present, and adding to it.

mod follower;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use follower::Follower;
use kasen_client::messages::CreateTopicsRequest;
use kasen_client::messages::create_topics_request::CreatableTopic;
use kasen_client::{Admin, Client, ClientConfig, ErrorCode, OffsetSpec, TopicPartition, Uuid};
use kasen_wire::service_topics::SCHEMAS_TOPIC;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
pub use writer::Decision;

use crate::error::{Code, refuse};
use crate::state::State;
use crate::{Link, Result};

/// For catching up, which after a start means reading the whole topic.
const READ_WITHIN: Duration = Duration::from_secs(15);
/// Short, so that a node that hangs is soon passed over.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

pub struct Store {
    client: Client,
    admin: Admin,
    /// Absent until the topic has been seen.
    follower: Mutex<Option<Arc<Follower>>>,
    /// Present if this node was the last to write, as far as it knows.
    writer: tokio::sync::Mutex<Option<writer::Writer>>,
}

fn partition() -> TopicPartition {
    TopicPartition::new(SCHEMAS_TOPIC, 0)
}

impl Store {
    pub fn new(link: &Link) -> Result<Store> {
        let mut config = ClientConfig::new(&link.bootstrap_servers);
        config.client_id = "kasen-registry".to_owned();
        (config.request_timeout, config.connect_timeout) = (REQUEST_TIMEOUT, REQUEST_TIMEOUT);
        (config.retry_backoff, config.retry_backoff_max, config.api_timeout) =
            (BACKOFF, LONGEST_BACKOFF, 2 * REQUEST_TIMEOUT);
        let client = Client::with_env(config, link.env.clone())?;
        Ok(Store {
            admin: Admin::new(&client),
            client,
            follower: Mutex::default(),
            writer: Default::default(),
        })
    }

    /// What this node has read so far, if it has once caught up. It may be out of date.
    pub fn known(&self) -> Option<Arc<State>> {
        self.follower.lock().as_ref()?.known()
    }

    /// With every change that was answered before this call, through whichever node.
    pub async fn newest(&self) -> Result<Arc<State>> {
        let late = |_| {
            Code::Timeout.because("The topic _schemas cannot be read in time; check that its replicas are up")
        };
        timeout(READ_WITHIN, self.catch_up(OffsetSpec::LastStable)).await.map_err(late)?
    }

    async fn catch_up(&self, end: OffsetSpec) -> Result<Arc<State>> {
        let Some(topic) = self.topic_id().await? else {
            *self.follower.lock() = None;
            return Ok(Arc::default());
        };
        let follower = {
            let mut current = self.follower.lock();
            current.take_if(|follower| !follower.follows(topic));
            current.get_or_insert_with(|| Follower::start(&self.client, topic)).clone()
        };
        let ends = self.admin.list_offsets(&[partition()], end).await?;
        follower.reach(ends[&partition()]).await
    }

    async fn topic_id(&self) -> Result<Option<Uuid>> {
        loop {
            match self.admin.describe_topic(SCHEMAS_TOPIC).await {
                Ok(topic) if topic.partitions.len() == 1 => return Ok(Some(topic.id)),
                Ok(_) => refuse!(Store, "The topic _schemas has several partitions, and must have one"),
                Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                    return Err(error.into());
                }
                Err(_) if self.is_absent().await? => return Ok(None),
                Err(_) => sleep(BACKOFF).await,
            }
        }
    }

    /// Asks the controller, since a broker may not have heard of the topic yet.
    async fn is_absent(&self) -> Result<bool> {
        let topic = CreatableTopic {
            name: SCHEMAS_TOPIC.into(),
            num_partitions: 1,
            replication_factor: 1,
            ..Default::default()
        };
        let timeout_ms = REQUEST_TIMEOUT.as_millis() as i32;
        let response = self
            .client
            .send_any(&CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: true }, ..)
            .await;
        let Some(answer) = response.ok().and_then(|mut response| response.topics.pop()) else {
            return Ok(false);
        };
        match answer.error_code {
            ErrorCode::NONE => Ok(true),
            code if code == ErrorCode::TOPIC_ALREADY_EXISTS || code.is_retriable() => Ok(false),
            code => refuse!(
                Store,
                "The topic _schemas cannot be made: {}",
                answer.error_message.unwrap_or(code.to_string())
            ),
        }
    }
}

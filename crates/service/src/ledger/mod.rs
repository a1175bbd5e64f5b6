//! A service's topic: reading it up to the present, and adding to it.

mod follower;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use follower::Follower;
use kasen_client::messages::CreateTopicsRequest;
use kasen_client::messages::create_topics_request::CreatableTopic;
use kasen_client::{
    Admin, Client, ClientConfig, ConsumerRecord, ErrorCode, OffsetSpec, TopicPartition, Uuid,
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{Error, Fault, Link, Result};

/// For catching up, which after a start means reading the whole topic.
const READ_WITHIN: Duration = Duration::from_secs(15);
/// Short, so that a node that hangs is soon passed over.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// What the records of a topic add up to. It is cloned after each fetch.
pub trait Contents: Clone + Default + Send + Sync + 'static {
    /// One of `SERVICE_TOPICS`.
    const TOPIC: &str;
    /// The service's client id, and its transactional id.
    const NAME: &str;
    /// What the topic holds, for messages.
    const HOLDS: &str;

    type Change: Send + Sync + 'static;

    fn take_in(&mut self, record: &ConsumerRecord);

    /// A key, and a value.
    fn encode(change: &Self::Change) -> (Vec<u8>, Option<Vec<u8>>);
}

pub struct Ledger<C> {
    client: Client,
    admin: Admin,
    /// Absent until the topic has been seen.
    follower: Mutex<Option<Arc<Follower<C>>>>,
    /// Present if this node was the last to write, as far as it knows.
    writer: tokio::sync::Mutex<Option<writer::Writer>>,
}

fn partition<C: Contents>() -> TopicPartition {
    TopicPartition::new(C::TOPIC, 0)
}

fn unusable<C: Contents>(error: impl Into<kasen_client::Error>) -> Error {
    let error = error.into();
    let remedy = if error.is_denied() { "; add the principals of all nodes to super.users" } else { "" };
    Fault::Store.because(format_args!("Cannot use the topic {}: {error}{remedy}", C::TOPIC))
}

impl<C: Contents> Ledger<C> {
    pub fn new(link: &Link) -> Result<Ledger<C>> {
        let mut config = ClientConfig::new(&link.bootstrap_servers);
        config.client_id = C::NAME.to_owned();
        (config.request_timeout, config.connect_timeout) = (REQUEST_TIMEOUT, REQUEST_TIMEOUT);
        (config.retry_backoff, config.retry_backoff_max, config.api_timeout) =
            (BACKOFF, LONGEST_BACKOFF, 2 * REQUEST_TIMEOUT);
        let client = Client::with_env(config, link.env.clone()).map_err(unusable::<C>)?;
        Ok(Ledger {
            admin: Admin::new(&client),
            client,
            follower: Mutex::default(),
            writer: Default::default(),
        })
    }

    /// What this node has read so far, if it has once caught up. It may be out of date.
    pub fn known(&self) -> Option<Arc<C>> {
        self.follower.lock().as_ref()?.known()
    }

    /// Returns when more may have been read. It waits for ever if nothing is being read.
    pub async fn changed(&self) {
        let follower = self.follower.lock().clone();
        match follower {
            Some(follower) => follower.changed().await,
            None => std::future::pending().await,
        }
    }

    /// With every change that was answered before this call, through whichever node.
    pub async fn newest(&self) -> Result<Arc<C>> {
        self.read_to(OffsetSpec::LastStable).await
    }

    /// The same for a topic that others write too, whose open transactions could hide what follows them.
    pub async fn settled(&self) -> Result<Arc<C>> {
        self.read_to(OffsetSpec::Latest).await
    }

    async fn read_to(&self, end: OffsetSpec) -> Result<Arc<C>> {
        let late = |_| {
            Fault::Timeout.because(format_args!(
                "The topic {} cannot be read in time; check that its replicas are up",
                C::TOPIC
            ))
        };
        timeout(READ_WITHIN, self.catch_up(end)).await.map_err(late)?
    }

    async fn catch_up(&self, end: OffsetSpec) -> Result<Arc<C>> {
        let Some(topic) = self.topic_id().await? else {
            *self.follower.lock() = None;
            return Ok(Arc::default());
        };
        let follower = {
            let mut current = self.follower.lock();
            current.take_if(|follower| !follower.follows(topic));
            current.get_or_insert_with(|| Follower::start(&self.client, topic)).clone()
        };
        let ends = self.admin.list_offsets(&[partition::<C>()], end).await.map_err(unusable::<C>)?;
        follower.reach(ends[&partition::<C>()]).await
    }

    async fn topic_id(&self) -> Result<Option<Uuid>> {
        loop {
            match self.admin.describe_topic(C::TOPIC).await {
                Ok(topic) if topic.partitions.len() == 1 => return Ok(Some(topic.id)),
                Ok(_) => {
                    return Err(Fault::Store.because(format_args!(
                        "The topic {} has several partitions, and must have one",
                        C::TOPIC
                    )));
                }
                Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                    return Err(unusable::<C>(error));
                }
                Err(_) if self.is_absent().await? => return Ok(None),
                Err(_) => sleep(BACKOFF).await,
            }
        }
    }

    /// Asks the controller, since a broker may not have heard of the topic yet.
    async fn is_absent(&self) -> Result<bool> {
        let topic = CreatableTopic {
            name: C::TOPIC.into(),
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
            code => Err(Fault::Store.because(format_args!(
                "The topic {} cannot be made: {}",
                C::TOPIC,
                answer.error_message.unwrap_or(code.to_string())
            ))),
        }
    }
}

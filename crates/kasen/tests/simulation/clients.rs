//! The clients' host: who runs when, and on which topics.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join;
use kasen_client::{Admin, Client, ClientConfig, NewTopic, TopicPartition};
use kasen_env::Env;
use kasen_env::sim::turmoil;
use tokio::time::sleep;

use crate::group::Group;
use crate::story::{Phase, Story};
use crate::{admin, audit, node, producers};

pub const PARTITIONS: i32 = 2;
pub const RETENTION_BYTES: usize = 4000;

/// The topics that the producers write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Synced,
    /// The only one without `flush.messages=1`.
    Cached,
    Compacted,
    /// Keeps [`RETENTION_BYTES`].
    Trimmed,
}

impl Topic {
    pub const ALL: [Topic; 4] = [Topic::Synced, Topic::Cached, Topic::Compacted, Topic::Trimmed];

    pub fn name(self) -> &'static str {
        match self {
            Topic::Synced => "synced",
            Topic::Cached => "cached",
            Topic::Compacted => "compacted",
            Topic::Trimmed => "trimmed",
        }
    }

    pub fn partitions(self) -> Vec<TopicPartition> {
        (0..PARTITIONS).map(|index| TopicPartition::new(self.name(), index)).collect()
    }

    fn definition(self, story: &Story) -> NewTopic {
        let segment_bytes = story.pick(&["2000", "5000"]);
        let topic = NewTopic::new(self.name()).partitions(PARTITIONS).config("index.interval.bytes", "500");
        let synced =
            topic.clone().config("internal.segment.bytes", segment_bytes).config("flush.messages", "1");
        match self {
            Topic::Synced => synced,
            Topic::Cached => topic
                .config("internal.segment.bytes", story.pick(&[segment_bytes, "1000000"]))
                .config("flush.messages", i64::MAX.to_string()),
            Topic::Compacted => synced
                .config("cleanup.policy", "compact")
                .config("min.cleanable.dirty.ratio", "0.1")
                .config("delete.retention.ms", "3000"),
            Topic::Trimmed => synced.config("retention.bytes", RETENTION_BYTES.to_string()),
        }
    }
}

/// A client that gives up on a silent connection within a typical fault.
pub fn connect(env: &Env, name: &str) -> Client {
    let mut config = ClientConfig::new(node::ADDRESS);
    config.client_id = name.to_owned();
    config.connect_timeout = Duration::from_millis(500);
    config.request_timeout = Duration::from_secs(1);
    config.api_timeout = Duration::from_secs(3);
    config.retry_backoff = Duration::from_millis(20);
    config.retry_backoff_max = Duration::from_millis(200);
    Client::with_env(config, env.clone()).unwrap()
}

/// Repeats a call for as long as its error says that it may yet succeed.
pub async fn persist<T>(mut call: impl AsyncFnMut() -> kasen_client::Result<T>) -> kasen_client::Result<T> {
    loop {
        match call().await {
            Err(error) if error.is_retriable() => tracing::debug!(%error, "trying again"),
            outcome => return outcome,
        }
        sleep(Duration::from_millis(50)).await;
    }
}

pub async fn run(env: Env, story: Rc<Story>) -> turmoil::Result {
    let admin = Admin::new(&connect(&env, "setup"));
    for topic in Topic::ALL {
        admin.create_topic(&topic.definition(&story)).await.unwrap();
    }
    story.phase.set(Phase::Trouble);

    let group = Group::new(&env, &story);
    let (sent, model) = join(group.run_beside(producers::run(&env, &story)), admin::run(&env, &story)).await;

    story.phase.set(Phase::Restart);
    while story.phase.get() != Phase::Audit {
        sleep(Duration::from_millis(100)).await;
    }
    let client = connect(&env, "auditor");
    model.verify(&Admin::new(&client)).await;
    group.verify_commits().await;
    for topic in Topic::ALL {
        for partition in topic.partitions() {
            let log = audit::Log::read(&client, partition).await;
            log.verify(topic, &sent, &story);
            if topic == Topic::Synced {
                group.verify_reads(&log);
            }
        }
    }
    Ok(())
}

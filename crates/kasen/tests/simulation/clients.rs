//! The clients' host: who runs when, and on which topics.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{join, join3};
use kasen_client::{Admin, Client, ClientConfig, ErrorCode, NewTopic, NodeId, TopicPartition};
use kasen_env::Env;
use kasen_env::sim::SimDisk;
use tokio::time::sleep;

use crate::audit::{self, Log};
use crate::group::Group;
use crate::operator::Operator;
use crate::plan::{Plan, Work};
use crate::readers::Readers;
use crate::story::{Phase, Story};
use crate::{admin, logs, owners, producers, tiering, transactions};

pub const HOST: &str = "clients";
pub const RETENTION_BYTES: usize = 4000;

/// The topics that the producers write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Plain,
    /// On a lone node, the only one without `flush.messages=1`.
    Cached,
    Compacted,
    /// Keeps [`RETENTION_BYTES`].
    Trimmed,
    /// The operator deletes its oldest records.
    Purged,
}

impl Topic {
    fn all(plan: Plan) -> [Topic; 4] {
        [
            Topic::Plain,
            Topic::Compacted,
            Topic::Trimmed,
            if plan.is_alone() { Topic::Cached } else { Topic::Purged },
        ]
    }

    pub fn all_partitions(plan: Plan) -> impl Iterator<Item = (Topic, TopicPartition)> {
        let of =
            move |topic: Topic| topic.partitions(plan).into_iter().map(move |partition| (topic, partition));
        Topic::all(plan).into_iter().flat_map(of)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Topic::Plain => "plain",
            Topic::Cached => "cached",
            Topic::Compacted => "compacted",
            Topic::Trimmed => "trimmed",
            Topic::Purged => "purged",
        }
    }

    pub fn partitions(self, plan: Plan) -> Vec<TopicPartition> {
        let count = if plan.is_alone() || self == Topic::Plain { 2 } else { 1 };
        (0..count).map(|index| TopicPartition::new(self.name(), index)).collect()
    }

    fn definition(self, story: &Story) -> NewTopic {
        let is_alone = story.plan.is_alone();
        // Closed segments get synced, so a large one leaves more to lose.
        let may_lose = self == Topic::Cached || (self == Topic::Plain && !is_alone);
        let segment_bytes =
            tiering::segment_bytes(story, &["5000", if may_lose { "1000000" } else { "2000" }]);
        let mut topic = NewTopic::new(self.name())
            .partitions(self.partitions(story.plan).len() as i32)
            .config("index.interval.bytes", "500")
            .config("internal.segment.bytes", segment_bytes);
        if is_alone {
            topic = topic.config("flush.messages", if may_lose { i64::MAX } else { 1 }.to_string());
        }
        match self {
            Topic::Compacted => topic
                .config("cleanup.policy", "compact")
                .config("min.cleanable.dirty.ratio", "0.1")
                .config("delete.retention.ms", if is_alone { "3000" } else { "3600000" }),
            Topic::Trimmed => topic.config("retention.bytes", RETENTION_BYTES.to_string()),
            Topic::Plain | Topic::Cached | Topic::Purged => topic,
        }
    }
}

/// A client that gives up on a silent connection within a typical fault.
pub fn connect(env: &Env, plan: Plan, name: &str) -> Client {
    let mut config = ClientConfig::new(&plan.bootstrap_servers());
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

/// Repeats a change until it is acknowledged. `already_done` is what a repeat gets if an earlier attempt
/// worked unacknowledged.
pub async fn insist(already_done: &[ErrorCode], mut change: impl AsyncFnMut() -> kasen_client::Result<()>) {
    let attempt = async || match change().await {
        Err(error) if error.code().is_some_and(|code| already_done.contains(&code)) => Ok(()),
        outcome => outcome,
    };
    persist(attempt).await.unwrap();
}

pub async fn create(admin: &Admin, topic: &NewTopic) {
    insist(&[ErrorCode::TOPIC_ALREADY_EXISTS], async || admin.create_topic(topic).await).await;
}

pub async fn run(env: Env, story: Rc<Story>, disks: Vec<(NodeId, SimDisk)>) {
    logs::sign_as(HOST);
    let admin = Admin::new(&connect(&env, story.plan, "setup"));
    // Asking creates the offsets topic, which needs three live brokers.
    persist(async || admin.group_offsets("nobody").await).await.unwrap();
    let operator = Operator::new(&env, &story);
    let work = async {
        match story.plan.work {
            Work::Records => run_records(&env, &story, &admin, &operator, &disks).await,
            Work::Transactions | Work::Table => {
                join(transactions::run(&env, &story, &disks), operator.do_chores()).await.0
            }
            Work::Owners => join(owners::run(&env, &story), operator.do_chores()).await.0,
        }
    };
    // Boxed, or each future around it would put another copy on the stack.
    tiering::run_beside(&env, &story, &disks, Box::pin(work)).await;
    operator.verify().await;
    story.phase.set(Phase::Done);
}

async fn run_records(
    env: &Env,
    story: &Story,
    admin: &Admin,
    operator: &Operator<'_>,
    disks: &[(NodeId, SimDisk)],
) {
    let plan = story.plan;
    for topic in Topic::all(plan) {
        create(admin, &tiering::tier(story, topic.name(), topic.definition(story))).await;
    }
    story.phase.set(Phase::Trouble);

    let (group, readers) = (Group::new(env, story), Readers::new(env, story));
    let writing = group.run_beside(producers::run(env, story));
    let (sent, model) = if plan.is_alone() {
        let (sent, model) = join(writing, admin::run(env, story)).await;
        (sent, Some(model))
    } else {
        (join3(readers.run_beside(writing), operator.keep_ledgers(), operator.do_chores()).await.0, None)
    };

    story.await_audit().await;
    let client = connect(env, plan, "auditor");
    if let Some(model) = model {
        model.verify(&Admin::new(&client)).await;
    }
    group.verify_commits().await;
    for (topic, partition) in Topic::all_partitions(plan) {
        let log = Log::read(&client, topic, partition).await;
        let purged = operator.verify_purge(&log);
        log.verify(&sent, purged, story).into_iter().for_each(|excuse| story.count(excuse, 1));
        readers.seen.verify(&log);
        group.seen.verify(&log);
        for (node, batches) in
            audit::copies(env, story, disks, &log.partition).await.iter().filter(|_| !plan.is_alone())
        {
            let copy = log.copy_on(*node, batches);
            copy.verify(&sent, purged, story);
            copy.verify_agreement(&log);
        }
    }
}

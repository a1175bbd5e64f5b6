//! An operator who turns tiering on and off, and deletes tiered topics.

use futures_util::future::join;
use kasen_client::{
    Admin, Client, ConfigChange, NewTopic, Producer, ProducerConfig, Record, Resource, Result,
};
use kasen_env::Env;

use crate::clients::{self, Topic};
use crate::story::{Event, Phase, Story};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Copy,
    /// Readable, without uploads.
    Frozen,
    /// Off, with the records brought back.
    Returned,
    /// Off, without what only the bucket has.
    Dropped,
}

impl Mode {
    /// Each names every key, so that it is valid whichever came before.
    pub fn configs(self, story: &Story) -> [(&'static str, String); 5] {
        let kept = if self == Mode::Copy { story.pick(&[1, 1, 1500]) } else { -2 };
        [
            ("remote.storage.enable", matches!(self, Mode::Copy | Mode::Frozen).to_string()),
            ("remote.log.copy.disable", (self == Mode::Frozen).to_string()),
            ("remote.log.restore.on.disable", (self == Mode::Returned).to_string()),
            ("remote.log.delete.on.disable", (self == Mode::Dropped).to_string()),
            ("local.retention.bytes", kept.to_string()),
        ]
    }
}

pub async fn run(env: &Env, story: &Story) {
    story.until(|| story.phase.get() != Phase::Setup).await;
    if story.plan.has_switches {
        let client = clients::connect(env, story.plan, "switcher");
        join(switch_modes(&Admin::new(&client), story), delete_a_topic(&client.isolated(), story)).await;
    }
}

async fn switch_modes(admin: &Admin, story: &Story) {
    let mut topics = story.tiered_topics.borrow().clone();
    topics.extend(topics.clone().into_iter().filter(|topic| *topic == story.plan.target));
    while !story.is_calm() {
        story.pause(200..1500).await;
        let topic = story.pick(&topics);
        // Only there is a start at any offset no loss.
        let last = if topic == Topic::Trimmed.name() { Mode::Dropped } else { Mode::Returned };
        let mode = story.pick(&[Mode::Copy, Mode::Copy, Mode::Copy, Mode::Frozen, Mode::Returned, last]);
        tracing::info!(topic, ?mode, "switching");
        let changes = mode.configs(story).map(|(key, value)| ConfigChange::set(key, value));
        match admin.alter_config(&Resource::Topic(topic.to_owned()), &changes).await {
            Ok(()) => story.count(Event::ModeSwitch, 1),
            Err(error) => assert!(error.is_retriable(), "{topic} cannot be {mode:?}: {error}"),
        }
    }
}

/// While it is still being uploaded.
async fn delete_a_topic(client: &Client, story: &Story) {
    const NAME: &str = "doomed";
    let admin = Admin::new(client);
    let life = async || -> Result<()> {
        let topic = NewTopic::new(NAME).partitions(1).config("internal.segment.bytes", "700");
        admin.create_topic(&topic.config("remote.storage.enable", "true")).await?;
        let producer = Producer::new(client, ProducerConfig::default())?;
        for _ in 0..3 + story.random.below(8) {
            producer.send(Record::new(NAME).partition(0).value(&[b'.'; 400])).await?.await?;
            story.pause(0..200).await;
        }
        admin.delete_topic(NAME).await
    };
    story.pause(0..3000).await;
    life().await.unwrap_or_else(|error| tracing::debug!(%error, "a tiered topic may outlive the run"));
}

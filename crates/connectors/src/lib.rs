//! Internal to Kasen: the connectors that are built in. Each uses only what one of a user's own may use.

// What several connectors share is unused where their features are off.
#![cfg_attr(
    not(all(
        feature = "amqp",
        feature = "http",
        feature = "mqtt",
        feature = "mysql",
        feature = "postgres",
        feature = "rabbitmq"
    )),
    allow(dead_code, unused_imports)
)]

#[cfg(any(feature = "mysql", feature = "postgres"))]
mod database;
#[cfg(feature = "datagen")]
mod datagen;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "objects")]
mod objects;
mod queues;
mod template;
mod tls;

#[cfg(all(feature = "mysql", feature = "postgres"))]
pub use database::offline;
use kasen_connect::Outbox;
use kasen_connect::convert::{BYTES, STRING};
use kasen_connect::plugin::{Explain, Plugin, Result, Setting};
use serde::de::DeserializeOwned;

/// For connectors that carry messages without looking into them.
const AS_THEY_ARE: &[Setting] = &[
    Setting::text("key.converter", "How keys are stored.").default(STRING),
    Setting::text("value.converter", "How values are stored.").default(BYTES),
];

const TO_TOPIC: &[Setting] = &[Setting::text("kafka.topic", "Where the records go.").required()];

pub fn all() -> Vec<Plugin> {
    vec![
        #[cfg(feature = "files")]
        Plugin::source::<files::Follow>(),
        #[cfg(feature = "files")]
        Plugin::source::<files::Folder>(),
        #[cfg(feature = "files")]
        Plugin::sink::<files::Write>(),
        #[cfg(feature = "postgres")]
        Plugin::source::<database::postgres::Capture>(),
        #[cfg(feature = "mysql")]
        Plugin::source::<database::mysql::Capture>(),
        #[cfg(any(feature = "mysql", feature = "postgres"))]
        Plugin::source::<database::Poll>(),
        #[cfg(any(feature = "mysql", feature = "postgres"))]
        Plugin::sink::<database::Upsert>(),
        #[cfg(feature = "objects")]
        Plugin::sink::<objects::Archive>(),
        #[cfg(feature = "mqtt")]
        Plugin::source::<queues::mqtt::Subscriber>(),
        #[cfg(feature = "mqtt")]
        Plugin::sink::<queues::mqtt::Publisher>(),
        #[cfg(feature = "rabbitmq")]
        Plugin::source::<queues::rabbitmq::Subscriber>(),
        #[cfg(feature = "rabbitmq")]
        Plugin::sink::<queues::rabbitmq::Publisher>(),
        #[cfg(feature = "amqp")]
        Plugin::source::<queues::amqp::Subscriber>(),
        #[cfg(feature = "amqp")]
        Plugin::sink::<queues::amqp::Publisher>(),
        #[cfg(feature = "http")]
        Plugin::source::<http::Poll>(),
        #[cfg(feature = "http")]
        Plugin::source::<http::Webhook>(),
        #[cfg(feature = "http")]
        Plugin::sink::<http::Post>(),
        #[cfg(feature = "datagen")]
        Plugin::source::<datagen::Datagen>(),
    ]
}

/// For a source that is exactly once only in other configurations.
#[cfg(any(feature = "http", feature = "mysql", feature = "postgres"))]
fn may_repeat(settings: &kasen_connect::plugin::Settings, cause: &str) -> Result<()> {
    const KEY: &str = "exactly.once.support";
    if settings.text(KEY) == "required" { Err(settings.fault(KEY, cause)) } else { Ok(()) }
}

/// A user can change a position through the API, so it may have another form than the one that was stored.
fn stored_position<T: DeserializeOwned>(outbox: &Outbox, partition: &serde_json::Value) -> Result<Option<T>> {
    outbox.position(partition).cloned().map(serde_json::from_value).transpose().within("its offset")
}

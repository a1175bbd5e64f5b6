//! Running connectors on a node, and reading and writing their topics.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, ConsumerRecord, Isolation, OffsetReset,
    OffsetSpec, Producer, Record,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::rest::Rest;

/// Kafka Connect's routes, on whichever server.
pub struct Api(Rest);

pub struct Site {
    pub api: Api,
    bootstrap: String,
}

/// An object with the settings of both. Those of the second win.
pub fn merged(mut base: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| base[key] = value.clone());
    base
}

impl Api {
    pub fn at(address: SocketAddr) -> Result<Api> {
        Rest::new(address).map(Api)
    }

    pub fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.0.call(method, path, &body)?.map_err(|refusal| anyhow!("{}", refusal["message"]))
    }

    pub fn put(&self, name: &str, config: Value) -> Result<()> {
        self.call(Method::PUT, &format!("/connectors/{name}/config"), config).map(drop)
    }

    /// `pause`, `resume` or `stop`.
    pub fn steer(&self, name: &str, action: &str) -> Result<()> {
        self.call(Method::PUT, &format!("/connectors/{name}/{action}"), Value::Null).map(drop)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, &format!("/connectors/{name}"), Value::Null).map(drop)
    }

    /// Why tasks are failing, by their connectors.
    pub fn failures(&self) -> Result<Value> {
        let all = self.call(Method::GET, "/connectors?expand=status", Value::Null)?;
        let trace = |(name, it): (&String, &Value)| {
            Some((
                name.clone(),
                it["status"]["tasks"].as_array()?.iter().find_map(|it| it.get("trace"))?.clone(),
            ))
        };
        Ok(json!(serde_json::Map::from_iter(all.as_object().into_iter().flatten().filter_map(trace))))
    }
}

impl Site {
    pub fn of(node: &Broker) -> Result<Site> {
        Ok(Site { api: Api::at(node.http)?, bootstrap: node.bootstrap() })
    }

    pub fn with_client<T>(&self, work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        self.api.0.block_on(async { work(Client::new(ClientConfig::new(&self.bootstrap))?).await })
    }

    /// All that is committed.
    pub fn records(&self, topic: &str) -> Result<Vec<ConsumerRecord>> {
        self.with_client(async |client| {
            let (admin, mut config, mut records) =
                (Admin::new(&client), ConsumerConfig::default(), Vec::new());
            let partitions = Vec::from_iter(
                admin.describe_topic(topic).await?.partitions.into_iter().map(|it| it.partition),
            );
            (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Earliest);
            let mut consumer = Consumer::new(&client, config)?;
            consumer.assign(partitions.clone())?;
            for (partition, end) in admin.list_offsets(&partitions, OffsetSpec::LastStable).await? {
                while consumer.position(&partition).await? < end {
                    records.extend(consumer.poll(Duration::from_millis(10)).await?);
                }
            }
            Ok(records)
        })
    }

    pub fn texts(&self, topic: &str) -> Result<Vec<String>> {
        Ok(self
            .records(topic)?
            .iter()
            .map(|it| String::from_utf8_lossy(it.value.as_deref().unwrap_or(b"null")).into_owned())
            .collect())
    }

    pub fn values(&self, topic: &str) -> Result<Vec<Value>> {
        self.texts(topic)?.iter().map(|it| Ok(serde_json::from_str(it)?)).collect()
    }

    /// Each is a key and a value, of which `null` is a tombstone.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        self.with_client(async |client| {
            let producer = Producer::new(&client, Default::default())?;
            // RabbitMQ would route by the last two.
            let headers = ["origin", "CC", "BCC"].map(|name| kasen_client::Header::new(name, "kafka"));
            for (key, value) in records {
                let mut record = Record::new(topic).key(&key).headers(&headers);
                record.value = (value != "null").then_some(value.as_bytes());
                producer.send(record).await?;
            }
            Ok(producer.close().await?)
        })
    }
}

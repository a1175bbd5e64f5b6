//! What `kasen demo` runs on its node: a shop, set up and kept busy as any user's applications would be.

mod shop;

use std::sync::Arc;

use anyhow::{Context, Result};
use kasen_client::{Admin, Client, ClientConfig, NewTopic};
use kasen_formats::SchemaType;
use reqwest::Method;
use serde_json::{Value, json};

use crate::api::{Api, Flags};
use crate::schema::registry::{Entry, Registry};

const FRAUD_QUERY: &str = "\
CREATE STREAM orders (shop STRING KEY) WITH (KAFKA_TOPIC = 'orders', KEY_FORMAT = 'KAFKA', VALUE_FORMAT = 'AVRO');
CREATE TABLE possible_fraud WITH (KAFKA_TOPIC = 'possible-fraud', VALUE_FORMAT = 'JSON', PARTITIONS = 2) AS
  SELECT card, AS_VALUE(card) AS card_number, COUNT(*) AS attempts, ROUND(SUM(amount), 2) AS total
  FROM orders WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 5 SECONDS)
  GROUP BY card HAVING COUNT(*) >= 5;";

pub struct Demo {
    client: Client,
    /// That of the orders.
    schema_id: i32,
}

impl Demo {
    /// Makes its topics, schemas, query and connectors.
    pub async fn set_up(bootstrap_server: &str, url: &str) -> Result<Demo> {
        let mut config = ClientConfig::new(bootstrap_server);
        config.client_id = "kasen-demo".to_owned();
        let api = Arc::new(Api::new(url.parse()?, &config, Flags::default())?);
        let client = Client::new(config)?;
        for (name, partitions) in [(shop::ORDERS, shop::ORDER_PARTITIONS), (shop::PAGEVIEWS, 3)] {
            // A demo that is left running must not fill the disk.
            let topic = NewTopic::new(name).partitions(partitions).config("retention.ms", "3600000");
            Admin::new(&client).create_topic(&topic.config("segment.ms", "600000")).await?;
        }

        let mut schema_id = None;
        for schema in shop::schemas() {
            let entry = Entry { schema_type: SchemaType::Avro, schema, ..Entry::default() };
            schema_id = Registry(api.clone()).register("orders-value", &entry, false).await?.id;
        }
        let post = async |route, body: Value| -> Result<Value> {
            api.send(Method::POST, api.locate(&[route], &[])?, Some(&body)).await
        };
        post("ksql", json!({ "ksql": FRAUD_QUERY })).await.context("the fraud query")?;
        let source = json!({
            "connector.class": "datagen", "quickstart": "pageviews", "kafka.topic": shop::PAGEVIEWS, "max.interval": "100",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
        });
        let sink = json!({ "connector.class": "file-sink", "topics": "possible-fraud", "file": "possible-fraud.jsonl" });
        for (name, config) in [("website", source), ("fraud-report", sink)] {
            let made = post("connectors", json!({ "name": name, "config": config })).await;
            made.with_context(|| format!("the connector {name}"))?;
        }
        Ok(Demo { client, schema_id: schema_id.context("the registry gave no id")? })
    }

    /// Produces and consumes until it is dropped.
    pub async fn run(self) -> Result<()> {
        tokio::try_join!(shop::take_orders(&self.client, self.schema_id), shop::run_consumers(&self.client))
            .map(drop)
    }
}

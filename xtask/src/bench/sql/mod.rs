//! Streaming SQL on one node, over Nexmark's events.

mod latency;
mod queries;
mod throughput;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use kasen_client::{Admin, Client, ClientConfig, NewTopic, Producer, ProducerConfig, Record, Timestamp};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Bid, Event};
use queries::{COMMON_COLUMNS, TABLES};
use reqwest::Method;
use serde_json::{Value, json};

pub use self::latency::measure as latency;
pub use self::throughput::measure as throughput;
use super::Bench;
use super::server::Server;
use crate::process::wait_for;
use crate::rest::Rest;

const EVENTS: u64 = 2_000_000;
/// Noon of some day, so that every run has the same events.
const BASE_TIME: u64 = 1_700_049_600_000;
const PATIENCE: Duration = Duration::from_mins(15);

/// A node whose topics have the events, with a stream on each.
struct Site {
    server: Server,
    rest: Rest,
    client: Client,
    events: u64,
}

impl Site {
    fn start(bench: &Bench, settings: &[(&str, &str)]) -> Result<Site> {
        let mut server = Server::kasen_with(bench, settings)?;
        let rest = Rest::new(server.cluster()?.nodes[0].http)?;
        let client = Client::new(ClientConfig::new(&server.address()))?;
        let site = Site { server, rest, client, events: bench.scaled(EVENTS) };
        for (name, columns) in TABLES {
            site.create_topic(name)?;
            site.execute(&format!(
                "CREATE STREAM {name} (k BIGINT KEY, {columns}, {COMMON_COLUMNS}) WITH (KAFKA_TOPIC = '{name}', VALUE_FORMAT = 'JSON');"
            ))?;
        }
        site.rest.block_on(site.fill()).map(|()| site)
    }

    fn create_topic(&self, name: &str) -> Result<()> {
        let topic = NewTopic::new(name).partitions(1).config("retention.ms", "-1");
        Ok(self.rest.block_on(Admin::new(&self.client).create_topic(&topic))?)
    }

    async fn fill(&self) -> Result<()> {
        let mut config = ProducerConfig::default();
        config.batch_bytes = 128 << 10;
        let producer = Producer::new(&self.client, config)?;
        let generator =
            EventGenerator::new(NexmarkConfig { base_time: BASE_TIME, ..NexmarkConfig::default() });
        let mut last = BASE_TIME;
        for event in generator.take(self.events as usize) {
            last = event.timestamp();
            let (topic, key, value) = match &event {
                Event::Person(person) => ("person", person.id, serde_json::to_vec(person)?),
                Event::Auction(auction) => ("auction", auction.id, serde_json::to_vec(auction)?),
                Event::Bid(bid @ Bid { auction, .. }) => ("bid", *auction, serde_json::to_vec(bid)?),
            };
            let key = (key as i64).to_be_bytes();
            producer
                .send(Record::new(topic).key(&key).value(&value).timestamp(Timestamp(last as i64)))
                .await?;
        }
        // It closes every session.
        let (time, key) = (last as i64 + 60_000, (-1i64).to_be_bytes());
        let closing = json!({ "auction": -1, "bidder": -1, "price": -1, "channel": "-", "url": "-", "date_time": time, "extra": "" });
        producer
            .send(Record::new("bid").key(&key).value(&closing.to_string()).timestamp(Timestamp(time)))
            .await?;
        Ok(producer.close().await?)
    }

    fn execute(&self, statement: &str) -> Result<Value> {
        let request = json!({ "ksql": statement, "streamsProperties": { "auto.offset.reset": "earliest" } });
        Ok(self.rest.call(Method::POST, "/ksql", &request)?.map_err(|it| anyhow!("{}", it["message"]))?[0]
            .take())
    }

    /// Whether the query that writes it has committed all its input.
    fn has_caught_up(&self, name: &str) -> Result<bool> {
        let description = self.execute(&format!("DESCRIBE {name} EXTENDED;"))?["sourceDescription"].take();
        ensure!(description["writeQueries"][0]["state"] != "ERROR", "the query of {name} has failed");
        let topics =
            description["queryOffsetSummaries"][0]["topicSummaries"].as_array().into_iter().flatten();
        Ok(topics.map(|it| &it["offsets"][0]).all(|it| it["consumerOffset"] == it["logEndOffset"]))
    }

    fn await_query(&self, name: &str) -> Result<()> {
        wait_for("the query to catch up", PATIENCE, || {
            // Asking more often would add to what is measured.
            std::thread::sleep(Duration::from_millis(100));
            Ok(self.has_caught_up(name)?.then_some(()))
        })
    }
}

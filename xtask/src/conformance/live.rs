//! One of ksqlDB's REST cases, on a node of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, Isolation, NewTopic, OffsetReset, OffsetSpec,
};
use kasen_client::{Producer, ProducerConfig, Record, Timestamp, TopicPartition};
use kasen_formats::{Dependency, Schema, SchemaType};
use kasen_sql::Reason;
use kasen_sql::format::Registry;
use kasen_sql::testing::{Case, Json, RawRecord, Records, SchemaSpec, World};
use reqwest::Method;
use serde_json::{Value, json};

use super::{answers, list, reasons, text};
use crate::broker::Broker;
use crate::rest::{Begun, Rest};

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);
const OBJECTS: &str = "application/vnd.ksql.v1+json";
const PROTOBUF: &str = "application/vnd.ksql.v1+protobuf";

/// A request that the node refused.
#[derive(Debug, thiserror::Error)]
#[error("the node answers {0}: {1}")]
struct Refusal(u16, Value);

struct Run<'a> {
    case: &'a Case,
    node: Arc<Node>,
    client: Client,
    /// What the case's definitions give without a node. It says how to encode records, and which topics are inputs.
    world: World,
}

struct Node(Rest);

pub fn run(binary: &Path, case: &Case) -> Result<()> {
    let broker = Broker::kasen(binary, &[])?.start()?;
    let (node, mut world) =
        (Arc::new(Node(Rest::new(broker.http)?)), World::new(case).map_err(|why| anyhow!(why))?);
    // Whether a statement is accepted is for the node to say.
    case.statements.iter().for_each(|statement| _ = world.execute(statement));
    let client = node.0.block_on(async { Client::new(ClientConfig::new(&broker.address.to_string())) })?;
    let outcome = Run { case, node, client, world }.all();
    let Some(expected) = &case.error else { return outcome };
    let Err(error) = outcome else { bail!("every request succeeds") };
    let Refusal(status, body) = error.downcast()?;
    ensure!(expected.status.is_none_or(|it| it == i64::from(status)), "the status is {status}: {body}");
    reasons::check(&expected.message, serde_json::from_value(body["reason"].clone())?, text(&body["message"]))
}

impl Run<'_> {
    fn all(&self) -> Result<()> {
        let (case, is_query) =
            (self.case, |it: &String| it.trim_start().to_uppercase().starts_with("SELECT"));
        let (definitions, queries) = case
            .statements
            .split_at(case.statements.iter().position(is_query).unwrap_or(case.statements.len()));
        self.prepare_topics()?;
        let entities = self.finish(self.ask("/ksql", OBJECTS, &definitions.join("\n"))?)?;
        let mut replies = Vec::from_iter(entities.into_iter().map(|it| ("admin", vec![it])));
        let mut awaits_query = case.document.get("inputConditions").is_some();
        if !awaits_query {
            self.produce()?;
        }
        for query in queries {
            let begun = self.ask("/query", OBJECTS, query)?;
            if std::mem::take(&mut awaits_query) {
                self.produce()?;
            }
            replies.push(("query", self.finish(begun)?));
        }
        for query in queries
            .iter()
            .filter(|_| case.document.get("testPullWithProtoFormat") == Some(&Json::Boolean(true)))
        {
            replies.push(("queryProto", self.finish(self.ask("/query-stream", PROTOBUF, query)?)?));
        }
        self.check_outputs()?;
        answers::check(case.document.get("responses"), &replies)
    }

    fn ask(&self, path: &str, accepted: &str, statements: &str) -> Result<Begun> {
        let mut properties = self.case.properties.clone();
        properties.entry("auto.offset.reset".into()).or_insert("earliest".into());
        self.node.0.begin(
            path,
            accepted,
            &json!({ "ksql": statements, "streamsProperties": properties }),
            PATIENCE,
        )
    }

    fn finish(&self, begun: Begun) -> Result<Vec<Json>> {
        let (status, body) = self.node.0.finish(begun)?;
        if !status.is_success() {
            bail!(Refusal(status.as_u16(), serde_json::from_slice(&body)?));
        }
        match kasen_formats::json::decode(&body, &kasen_formats::Type::Any)? {
            Json::Array(items) => Ok(items),
            _ => bail!("the answer is no array"),
        }
    }

    fn prepare_topics(&self) -> Result<()> {
        let is_sink =
            |topic: &str| self.world.catalog.sources.values().any(|it| it.is_derived && it.topic == topic);
        for (name, shape) in self.world.topics.0.borrow().iter().filter(|(name, _)| !is_sink(name)) {
            self.node.0.block_on(
                Admin::new(&self.client).create_topic(&NewTopic::new(name).partitions(shape.partitions)),
            )?;
        }
        self.case.topics.iter().flat_map(|it| &it.schemas).try_for_each(|spec| self.node.add(spec))
    }

    fn records(&self) -> Records<'_> {
        Records { catalog: &self.world.catalog, registry: self.node.clone(), is_exact: self.case.is_exact }
    }

    fn produce(&self) -> Result<()> {
        let producer =
            self.node.0.block_on(async { Producer::new(&self.client, ProducerConfig::default()) })?;
        let mut samples = Vec::from_iter(&self.case.inputs);
        samples.sort_by_key(|sample| self.case.inputs.iter().position(|it| it.topic == sample.topic));
        for sample in samples {
            let raw = self.records().encode(sample).map_err(|why| anyhow!("an input is unfit: {why}"))?;
            let mut record = Record::new(&sample.topic).timestamp(Timestamp(raw.time));
            (record.key, record.value, record.headers) =
                (raw.key.as_deref(), raw.value.as_deref(), &raw.headers);
            self.node.0.block_on(async { producer.send(record).await?.await })?;
        }
        self.catch_up()
    }

    /// Twice in a row, since one query's progress makes work for the next.
    fn catch_up(&self) -> Result<()> {
        let (deadline, mut last) = (Instant::now() + PATIENCE, Value::Null);
        loop {
            let request = json!({ "ksql": "DESCRIBE STREAMS EXTENDED; DESCRIBE TABLES EXTENDED;" });
            let entities =
                self.node.0.call(Method::POST, "/ksql", &request)?.map_err(|it| anyhow!("{it}"))?;
            let path = ["sourceDescriptions", "queryOffsetSummaries", "topicSummaries", "offsets"];
            let step = |level: Vec<Value>, key| {
                level.iter().flat_map(|it: &Value| list(&it[key])).cloned().collect()
            };
            let offsets = Value::from(path.into_iter().fold(list(&entities).to_vec(), step));
            if offsets == last && list(&offsets).iter().all(|it| it["consumerOffset"] == it["logEndOffset"]) {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the queries do not catch up: {offsets}");
            last = offsets;
            std::thread::sleep(PAUSE);
        }
    }

    fn check_outputs(&self) -> Result<()> {
        let topics = std::collections::BTreeSet::from_iter(self.case.outputs.iter().map(|it| &it.topic));
        for topic in topics {
            self.catch_up()?;
            let (expected, actual) = (
                Vec::from_iter(self.case.outputs.iter().filter(|it| it.topic == *topic)),
                self.node.0.block_on(self.read(topic))?,
            );
            self.records().check(topic, &expected, &actual, false, false).map_err(|why| anyhow!(why))?;
        }
        Ok(())
    }

    /// Partition by partition.
    async fn read(&self, topic: &str) -> Result<Vec<RawRecord>> {
        let (admin, mut config, mut records) =
            (Admin::new(&self.client), ConsumerConfig::default(), Vec::new());
        (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Earliest);
        let mut consumer = Consumer::new(&self.client, config)?;
        for index in 0..admin.describe_topic(topic).await?.partitions.len() {
            let partition = TopicPartition::new(topic, index as i32);
            let end = admin.list_offsets(std::slice::from_ref(&partition), OffsetSpec::LastStable).await?
                [&partition];
            consumer.assign([partition.clone()])?;
            while consumer.position(&partition).await? < end {
                let polled = consumer.poll(PAUSE).await?.into_iter();
                records.extend(polled.map(|it| RawRecord {
                    key: it.key,
                    value: it.value,
                    time: it.timestamp.0,
                    headers: it.headers,
                }));
            }
        }
        Ok(records)
    }
}

impl Node {
    fn get(&self, path: &str) -> kasen_sql::Result<Option<Value>> {
        self.0
            .call(Method::GET, path, &Value::Null)
            .map(Result::ok)
            .map_err(|error| Reason::Unavailable.because(error))
    }

    fn dependencies(&self, schema: &Value) -> kasen_sql::Result<Vec<Dependency>> {
        let mut all = Vec::new();
        for it in list(&schema["references"]) {
            let found = self
                .get(&format!("/subjects/{}/versions/{}", text(&it["subject"]), it["version"]))?
                .unwrap_or_default();
            all.extend(self.dependencies(&found)?);
            all.push(Dependency { name: text(&it["name"]).into(), text: text(&found["schema"]).into() });
        }
        Ok(all)
    }

    fn add(&self, spec: &SchemaSpec) -> Result<()> {
        let demand = |method, path: String, body| {
            self.0.call(method, &path, &body)?.map_err(|it| anyhow!("{path}: {it}"))
        };
        spec.references.iter().try_for_each(|it| self.add(it))?;
        let references = Vec::from_iter(
            spec.references
                .iter()
                .map(|it| json!({ "name": it.subject, "subject": it.subject, "version": 1 })),
        );
        let mode = |mode: &str| {
            demand(Method::PUT, format!("/mode/{}?force=true", spec.subject), json!({ "mode": mode }))
        };
        spec.id.map(|_| mode("IMPORT")).transpose()?;
        let body =
            json!({ "schemaType": spec.kind, "schema": spec.text, "references": references, "id": spec.id });
        demand(Method::POST, format!("/subjects/{}/versions", spec.subject), body)?;
        mode("READWRITE").map(drop)
    }
}

impl Registry for Node {
    fn by_id(&self, id: i32) -> kasen_sql::Result<Option<Arc<Schema>>> {
        let parse = |found: Value| {
            let kind = serde_json::from_value(found["schemaType"].clone()).unwrap_or(SchemaType::Avro);
            Schema::parse(kind, text(&found["schema"]), &self.dependencies(&found)?)
                .map(Arc::new)
                .map_err(|it| Reason::Registry.because(it))
        };
        self.get(&format!("/schemas/ids/{id}"))?.map(parse).transpose()
    }

    fn latest(&self, subject: &str) -> kasen_sql::Result<Option<i32>> {
        Ok(self
            .get(&format!("/subjects/{subject}/versions/latest"))?
            .and_then(|it| it["id"].as_i64())
            .map(|id| id as i32))
    }

    fn adopt(&self, _: &str, _: i32) -> kasen_sql::Result<()> {
        unreachable!("records are only encoded and decoded")
    }

    fn register(&self, _: &str, _: SchemaType, _: &str) -> kasen_sql::Result<i32> {
        unreachable!("records are only encoded and decoded")
    }
}

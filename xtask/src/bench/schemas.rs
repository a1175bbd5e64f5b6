//! How soon a node serves a large registry, and what validating every record costs.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use kasen_formats::{Schema, SchemaType, Type, framing, json};
use kasen_wire::messages::ProduceRequest;
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{Records, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use super::server::Kind;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::ask::Conversation;
use crate::broker::Broker;
use crate::rest::Rest;

const VERSIONS: u64 = 100_000;
const VERSIONS_PER_SUBJECT: u64 = 10;
const RECORD_BYTES: usize = 200;
const RECORDS_PER_BATCH: u64 = 500;
const CONNECTIONS: i32 = 4;
const BATCHES_PER_CONNECTION: u64 = 2000;

fn order_schema(doc: &str) -> String {
    let line = json!({ "type": "record", "name": "Line", "fields": [
        { "name": "sku", "type": "string" }, { "name": "count", "type": "int" }, { "name": "price", "type": "double" },
    ]});
    let fields = json!([
        { "name": "id", "type": "long" },
        { "name": "at", "type": { "type": "long", "logicalType": "timestamp-millis" } },
        { "name": "customer", "type": "string" },
        { "name": "state", "type": { "type": "enum", "name": "State", "symbols": ["OPEN", "PAID"] } },
        { "name": "gift", "type": "boolean" },
        { "name": "lines", "type": { "type": "array", "items": line } },
        { "name": "note", "type": ["null", "string"] },
    ]);
    json!({ "type": "record", "name": "Order", "doc": doc, "fields": fields }).to_string()
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    loading(bench, table)?;
    validation(bench, table)
}

fn request(
    topic: &str,
    index: i32,
    records: impl Iterator<Item = (Option<Vec<u8>>, Vec<u8>)>,
) -> ProduceRequest {
    let mut batch = BatchBuilder::new(BatchOptions::default());
    let now = Timestamp(jiff::Timestamp::now().as_millisecond());
    records.for_each(|(key, value)| batch.push(now, key.as_deref(), Some(&value), &[]));
    let partition_data =
        vec![PartitionProduceData { index, records: Some(Records::Bytes(batch.finish().into())) }];
    let topic_data = vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }];
    ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..Default::default() }
}

/// The newest version of the request names a topic by its id.
fn send(node: &Broker, mut request: ProduceRequest, times: u64) -> Result<()> {
    request.topic_data[0].topic_id = node.topic(&request.topic_data[0].name)?.topic_id;
    let mut conversation = Conversation::open(node.address)?;
    (0..times).try_for_each(|_| {
        let answer = conversation.ask(&request)?.responses.remove(0).partition_responses.remove(0);
        ensure!(!answer.error_code.is_error(), "a batch was refused: {answer:?}");
        Ok(())
    })
}

fn loading(bench: &Bench, table: &mut Table) -> Result<()> {
    let (mut node, count) = (Broker::kasen(&bench.kasen, &[])?.start()?, bench.scaled(VERSIONS));
    node.create_topic("_schemas", 1, &[("cleanup.policy", "compact")])?;
    let record = |id: u64| {
        let (subject, version) =
            (format!("orders-{}-value", id / VERSIONS_PER_SUBJECT), id % VERSIONS_PER_SUBJECT + 1);
        let key = json!({ "keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1 });
        let value = json!({ "subject": subject, "version": version, "id": id, "schema": order_schema(&id.to_string()), "deleted": false });
        (Some(key.to_string().into_bytes()), value.to_string().into_bytes())
    };
    for ids in Vec::from_iter(1..=count).chunks(RECORDS_PER_BATCH as usize) {
        send(&node, request("_schemas", 0, ids.iter().copied().map(record)), 1)?;
    }
    let mut rounds = Rounds::new();
    for round in 0..=bench.rounds {
        node.stop()?;
        let (registry, began) = (Rest::new(node.http)?, Instant::now());
        let pid = node.spawn()?;
        node.wait_until_ready()?;
        let last = registry.call(Method::GET, &format!("/schemas/ids/{count}"), &Value::Null)?;
        let seconds = began.elapsed().as_secs_f64();
        ensure!(
            last.as_ref().is_ok_and(|it| it["schema"] == order_schema(&count.to_string())),
            "the last schema is {last:?}"
        );
        if round > 0 {
            rounds.push(Kind::Kasen, (seconds, proc::resident_megabytes(pid)?));
        }
    }
    table.row("schemas", "s from the start until all are served", Target::Always(3.0), &rounds, |it| it.0);
    table.row("schemas", "resident MB then", Target::None, &rounds, |it| it.1);
    Ok(())
}

fn validation(bench: &Bench, table: &mut Table) -> Result<()> {
    let line = json!({ "sku": "SKU-0012345", "count": 2, "price": 19.5 });
    let order = json!({
        "id": 1_234_567_890_123_i64, "at": "2024-01-31T09:30:00Z", "customer": "c".repeat(24), "state": "PAID",
        "gift": false, "lines": [line, line, line, line, line], "note": "n".repeat(47),
    });
    let schema = Schema::parse(SchemaType::Avro, &order_schema(""), &[])?;
    let value = framing::encode(1, &schema, 0, &json::decode(order.to_string().as_bytes(), &Type::Any)?)?;
    ensure!(value.len() == RECORD_BYTES, "a record has {} bytes", value.len());

    let run = |depth: &str| -> Result<(f64, f64)> {
        let mut node = Broker::kasen(&bench.kasen, &[])?.start()?;
        let registered = Rest::new(node.http)?.call(
            Method::POST,
            "/subjects/orders-value/versions",
            &json!({ "schema": order_schema("") }),
        )?;
        registered.map_err(|refusal| anyhow!("{refusal}"))?;
        node.create_topic("orders", CONNECTIONS, &[("value.schema.validation", depth)])?;
        let bad =
            send(&node, request("orders", 0, [(None, value[..RECORD_BYTES - 1].to_vec())].into_iter()), 1);
        ensure!(bad.is_err() == (depth == "full"), "with validation {depth}, a bad record led to {bad:?}");
        let (pid, batches) = (node.process()?.pid(), bench.scaled(BATCHES_PER_CONNECTION));
        let (cpu, began) = (proc::cpu_seconds(pid)?, Instant::now());
        thread::scope(|scope| {
            let load =
                |index| request("orders", index, (0..RECORDS_PER_BATCH).map(|_| (None, value.clone())));
            let senders =
                Vec::from_iter((0..CONNECTIONS).map(load).map(|it| scope.spawn(|| send(&node, it, batches))));
            senders.into_iter().try_for_each(|sender| sender.join().expect("sending does not panic"))
        })?;
        let records = (batches * RECORDS_PER_BATCH) as f64 * f64::from(CONNECTIONS);
        Ok((records / began.elapsed().as_secs_f64() / 1e6, (proc::cpu_seconds(pid)? - cpu) / records * 1e9))
    };
    run("none")?;
    let mut rounds = Rounds::new();
    for _ in 0..bench.rounds {
        rounds.push(Kind::Kasen, (run("none")?, run("full")?));
    }
    table.row("schemas", "million records/s, unvalidated", Target::None, &rounds, |(plain, _)| plain.0);
    table.row("schemas", "million records/s, fully validated", Target::None, &rounds, |(_, full)| full.0);
    table.row(
        "schemas",
        "the second over the first",
        Target::AtLeast(1.0 / 3.0),
        &rounds,
        |(plain, full)| full.0 / plain.0,
    );
    table.row("schemas", "CPU ns/record, unvalidated", Target::None, &rounds, |(plain, _)| plain.1);
    table.row("schemas", "CPU ns/record, fully validated", Target::None, &rounds, |(_, full)| full.1);
    Ok(())
}

//! The object sink against MinIO. Other people's libraries read what it has written.

use std::fs;
use std::process::Command;

use anyhow::Result;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::{Lab, Session, merged, same};
use crate::broker::TIMEOUT;
use crate::process::Run;
use crate::stores::{Location, Minio};
use crate::{toolchains, workspace};

const RECORDS: i64 = 3000;

/// A record of Kafka Connect's JSON, and how `objects.py` prints it.
fn sample(id: i64) -> (String, Value) {
    let named = |kind, name: &str, field| {
        json!({
            "type": kind,
            "name": format!("org.apache.kafka.connect.data.{name}"),
            "field": field,
        })
    };
    let inner = json!({
        "type": "struct",
        "optional": true,
        "fields": [{ "type": "array", "field": "tags", "optional": true, "items": { "type": "string", "optional": true } }],
    });
    let fields = json!([
        { "type": "int64", "field": "id" },
        { "type": "string", "field": "shop" },
        merged(named("bytes", "Decimal", "price"), json!({ "parameters": { "scale": "2" } })),
        named("int64", "Timestamp", "at"),
        { "type": "array", "field": "parts", "items": inner },
        { "type": "map", "field": "sizes", "optional": true, "keys": { "type": "string" }, "values": { "type": "double" } },
    ]);
    let parts = [
        json!([]),
        json!([null, { "tags": null }, { "tags": [] }]),
        json!([{ "tags": ["a", null] }, { "tags": ["河"] }]),
    ][id as usize % 3]
        .clone();
    let shown = json!({
        "id": id,
        "shop": format!("s/{}", id % 2),
        "price": -1.25,
        "at": 1_706_693_400_123_i64,
        "parts": parts,
        "sizes": (id % 2 == 0).then(|| json!({ "w": 0.5 })),
    });
    (json!({ "schema": { "type": "struct", "fields": fields }, "payload": shown }).to_string(), shown)
}

/// Every record of every object, in the order of their ids.
fn read_back(lab: &Lab, bucket: &Location, top: &str) -> Result<Vec<Value>> {
    let (store, folder) = (bucket.open()?, workspace::scratch()?);
    lab.with_client(async |_| {
        for (number, object) in store.list(top).try_collect::<Vec<_>>().await?.into_iter().enumerate() {
            let extension = object.name.rsplit('.').next().unwrap_or_default();
            fs::write(
                folder.path().join(format!("{number}.{extension}")),
                store.get(&object.name, None).await?,
            )?;
        }
        Ok(())
    })?;
    let lines = Command::new(toolchains::python("objects")?)
        .arg(workspace::root().join("interop/python/objects.py"))
        .arg(folder.path())
        .run(TIMEOUT)?;
    let mut rows = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    rows.sort_by_key(|it| it["id"].as_i64());
    Ok(rows)
}

pub fn run(session: &mut Session) -> Result<()> {
    const FORMATS: [&str; 3] = ["JsonFormat", "AvroFormat", "ParquetFormat"];
    let (mut lab, minio) = (Lab::start(session)?, Minio::start(true)?);
    let bucket = minio.s3_bucket("records")?;
    let config = json!({
        "connector.class": "io.confluent.connect.s3.S3SinkConnector",
        "topics": "sales",
        "s3.bucket.name": "records",
        "store.url": bucket.options["endpoint"],
        "ssl.ca.location": bucket.options["ca_file"],
        "aws.access.key.id": bucket.options["access_key_id"],
        "aws.secret.access.key": bucket.options["secret_access_key"],
        "partitioner.class": "FieldPartitioner",
        "partition.field.name": "shop",
        "flush.size": 70,
        "rotate.schedule.interval.ms": 200,
    });
    lab.check(session, "each record is in one object of JSON, Avro and Parquet, through crashes", |lab| {
        for format in FORMATS {
            lab.api.put(
                format,
                merged(
                    config.clone(),
                    json!({ "format.class": format, "topics.dir": format!("some/prefix/{format}") }),
                ),
            )?;
        }
        for (round, ids) in [0..RECORDS / 2, RECORDS / 2..RECORDS].into_iter().enumerate() {
            lab.produce("sales", ids.map(|id| (id.to_string(), sample(id).0)))?;
            let offset = || {
                lab.api
                    .call(reqwest::Method::GET, "/connectors/AvroFormat/offsets", Value::Null)
                    .map(|it| it["offsets"][0]["offset"]["kafka_offset"].as_i64())
            };
            crate::process::wait_for("some objects", TIMEOUT, || {
                Ok(offset()?.filter(|it| *it > round as i64 * RECORDS / 2))
            })?;
            lab.crash()?;
        }
        for format in FORMATS {
            lab.expect(|| Ok(read_back(lab, &bucket, format)?.len() as i64 >= RECORDS), true)?;
            super::super::expect::same_items(
                &read_back(lab, &bucket, format)?,
                &Vec::from_iter((0..RECORDS).map(|id| sample(id).1)),
            )?;
        }
        let store = bucket.open()?;
        let mut folders = lab.with_client(async |_| Ok(store.folders("JsonFormat/sales").await?))?;
        folders.sort();
        same(folders, ["shop=s%2F0", "shop=s%2F1"])
    });
    lab.check(session, "a wrong key, bucket or certificate is refused", |lab| {
        lab.expect_refusal(
            merged(config.clone(), json!({ "aws.secret.access.key": "wrong-secret" })),
            &["s3.bucket.name"],
        )?;
        lab.expect_refusal(
            merged(config.clone(), json!({ "s3.bucket.name": "missing" })),
            &["s3.bucket.name", "NoSuchBucket"],
        )?;
        lab.expect_refusal(merged(config.clone(), json!({ "ssl.ca.location": null })), &["s3.bucket.name"])
    });
    Ok(())
}

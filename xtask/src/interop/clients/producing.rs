//! Scenarios in which records go in and must come out the same.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Stage;
use super::driver::{EARLIEST, LATEST, Producer, Record};
use crate::interop::expect::{eventually, now_ms, same, same_items};
use crate::interop::stored;

/// Records of every shape that compress well, a second apart from an hour ago.
pub fn samples(partition: i32, offsets: Range<i64>) -> Result<Vec<Record>> {
    let start = now_ms()? - 3_600_000;
    let sample = |offset: i64| {
        let key = Some(format!("key {partition}/{offset} {}", "k".repeat(100)));
        let value = Some(format!("värde {partition}/{offset} 値 {}", "v".repeat(200)));
        let header = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        let (key, value, headers) = match offset % 5 {
            0 => (key, value, vec![]),
            1 => (key, value, vec![header("trace", &offset.to_string()), header("empty", "")]),
            2 => (None, value, vec![header("naïve", "✓")]),
            3 => (key, None, vec![]),
            _ => (Some(String::new()), Some(String::new()), vec![]),
        };
        Record { partition, offset, timestamp: start + offset * 1_000, key, value, headers }
    };
    Ok(offsets.map(sample).collect())
}

fn round_trip(stage: &mut Stage, topic: &str, producer: Producer, records: &[Record]) -> Result<()> {
    stage.driver.create_topic(topic, 1, json!({}))?;
    stage.driver.produce(topic, producer, records)?;
    stage.driver.expect_records(topic, records)?;
    stored::ensure_codec(stage.cluster, topic, producer.codec)?;
    stored::ensure_idempotent(stage.cluster, topic, producer.idempotent)
}

pub fn acks(stage: &mut Stage) -> Result<()> {
    for (label, acks) in [("0", 0), ("1", 1), ("all", -1)] {
        let topic = format!("{}-{label}", stage.name);
        round_trip(stage, &topic, Producer { acks, ..Producer::PLAIN }, &samples(0, 0..20)?)
            .context(topic)?;
    }
    Ok(())
}

pub fn codecs(stage: &mut Stage) -> Result<()> {
    for codec in stage.client.codecs.iter().filter(|&&codec| codec != "none") {
        let topic = format!("{}-{codec}", stage.name);
        round_trip(stage, &topic, Producer { codec, ..Producer::PLAIN }, &samples(0, 0..200)?)
            .context(topic)?;
    }
    Ok(())
}

/// The topic's `compression.type` makes the broker's own compressors meet the client's decompressors.
pub fn recompression(stage: &mut Stage) -> Result<()> {
    for codec in stage.client.codecs.iter().filter(|&&codec| codec != "none") {
        let (topic, records) = (format!("{}-{codec}", stage.name), samples(0, 0..200)?);
        stage.driver.create_topic(&topic, 1, json!({"compression.type": codec}))?;
        stage.driver.produce(&topic, Producer::PLAIN, &records)?;
        stored::ensure_codec(stage.cluster, &topic, codec)?;
        stage.driver.expect_records(&topic, &records).context(topic)?;
    }
    Ok(())
}

/// Enough records for many batches in flight, and for many fetches.
pub fn idempotence(stage: &mut Stage) -> Result<()> {
    round_trip(stage, stage.name, Producer { idempotent: true, ..Producer::PLAIN }, &samples(0, 0..2_000)?)
}

pub fn large_record(stage: &mut Stage) -> Result<()> {
    let mut records = samples(0, 0..3)?;
    records[1].value = Some("0123456789".repeat(50_000));
    round_trip(stage, stage.name, Producer::PLAIN, &records)
}

pub fn append_time(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    driver.create_topic(name, 1, json!({"message.timestamp.type": "LogAppendTime"}))?;
    let (mut sent, before) = (samples(0, 0..10)?, now_ms()?);
    driver.produce(name, Producer::PLAIN, &sent)?;
    let producing = before..=now_ms()?;
    let read = driver.read(name, sent.len())?;
    for (sent, read) in sent.iter_mut().zip(&read) {
        ensure!(producing.contains(&read.timestamp), "the time {} is outside {producing:?}", read.timestamp);
        sent.timestamp = read.timestamp;
    }
    same_items(&read, &sent)
}

pub fn auto_creation(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    let records = samples(0, 0..1)?;
    driver.produce(name, Producer::PLAIN, &records)?;
    driver.expect_records(name, &records)
}

pub fn time_lookup(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    let mut records = samples(0, 0..10)?;
    let times: Vec<_> = records.iter().map(|record| record.timestamp).collect();
    // Times need not rise with offsets: the first record that is late enough wins.
    records[7].timestamp = times[9];
    records[9].timestamp = times[7];
    driver.create_topic(name, 1, json!({}))?;
    driver.produce(name, Producer { codec: "gzip", ..Producer::PLAIN }, &records)?;

    let cases = [
        (EARLIEST, 0),
        (LATEST, 10),
        (1, 0),
        (times[3], 3),
        (times[3] + 1, 4),
        (times[8], 7),
        (times[9] + 1, -1),
    ];
    for (time, offset) in cases {
        same(driver.offset(name, 0, time)?, offset).with_context(|| format!("at time {time}"))?;
    }
    Ok(())
}

/// The cleaner drops one batch and rewrites two, and the client must find its way across the gaps.
pub fn compaction(Stage { driver, name, client, .. }: &mut Stage) -> Result<()> {
    const KEPT: [i64; 6] = [11, 15, 19, 23, 29, 30];
    let mut records = samples(0, 0..31)?;
    for record in &mut records {
        let last_of_its_key = KEPT.into_iter().find(|&kept| kept >= record.offset);
        record.key = last_of_its_key.map(|offset| offset.to_string());
    }
    // A record this much later closes the segment.
    records[30].timestamp += 1_800_000;
    let configs = json!({"cleanup.policy": "compact", "segment.ms": "600000"});
    let topics = client.codecs.iter().map(|codec| (format!("{name}-{codec}"), codec));
    for (topic, codec) in topics.clone() {
        driver.create_topic(&topic, 1, configs.clone())?;
        for batch in records.chunks(10) {
            driver.produce(&topic, Producer { codec, ..Producer::PLAIN }, batch)?;
        }
    }
    records.retain(|record| KEPT.contains(&record.offset));
    for (topic, _) in topics {
        eventually(|| same(driver.offset(&topic, 0, 1)?, KEPT[0])).context("waiting for the cleaner")?;
        driver.expect_records(&topic, &records).context(topic)?;
    }
    Ok(())
}

//! The library through its test driver. What needs a cluster is tested with the `kasen` binary.

mod codecs;
mod failures;
mod lanes;
mod operators;
mod processors;
mod topologies;
mod windows;

use std::time::Duration;

use kasen_streams::codec::{Json, Text};
use kasen_streams::{Builder, Config, Data, TestDriver, Topic};

fn topic<V: Data>(name: &str) -> Topic<String, V> {
    Topic::new(name, Text, Json)
}

fn numbers(name: &str) -> Topic<String, i64> {
    topic(name)
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn driver<T>(build: impl FnOnce(&Builder) -> T) -> (TestDriver, T) {
    configured(|_| {}, build)
}

fn configured<T>(adjust: impl FnOnce(&mut Config), build: impl FnOnce(&Builder) -> T) -> (TestDriver, T) {
    let (builder, mut config) = (Builder::new(), Config::new("test", ""));
    let built = build(&builder);
    adjust(&mut config);
    (TestDriver::with_config(builder.build().unwrap(), config), built)
}

fn send(driver: &mut TestDriver, name: &str, records: &[(&str, i64, i64)]) {
    for (key, value, time) in records {
        driver.send(&numbers(name), key.to_string(), *value, *time).unwrap();
    }
}

/// Each record as `key=value`.
fn read(driver: &mut TestDriver, name: &str) -> String {
    let text = |part: Option<bytes::Bytes>| {
        part.map_or("null".into(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    Vec::from_iter(driver.read_raw(name).into_iter().map(|it| format!("{}={}", text(it.key), text(it.value))))
        .join(" ")
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

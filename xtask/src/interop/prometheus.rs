//! The shipped alert rules and dashboard, in a real Prometheus that scrapes a node with every feature at work.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::Session;
use crate::broker::{Broker, TIMEOUT};
use crate::connectors::Api;
use crate::mirrors::Mirrors;
use crate::process::{Run, wait_for};
use crate::servers::Prometheus;
use crate::workspace;

const PATIENCE: Duration = Duration::from_mins(2);
const QUERY: &str = "CREATE STREAM views (userid STRING) WITH (KAFKA_TOPIC = 'views', VALUE_FORMAT = 'JSON');
                     CREATE TABLE counts AS SELECT userid, COUNT(*) AS n FROM views GROUP BY userid;";

pub fn run(session: &mut Session) -> Result<()> {
    let (binary, bucket) = (session.kasen_binary()?, workspace::scratch()?);
    let folder = workspace::root().join("deploy/monitoring");
    let url = format!("file://{}", bucket.path().display());
    let settings =
        [("monitor.interval.ms", "200"), ("monitor.window.ms", "3000"), ("remote.storage.url", &url)];
    let mut node = Broker::kasen(&binary, &settings)?.start()?;
    let source = Broker::kasen(&binary, &[])?.start()?;
    let rules = folder.join("alerts.yml");
    let prometheus = Prometheus::start(node.http, &rules)?;
    put_to_work(&binary, &node, &source)?;

    let checked = Command::new("promtool").args(["check", "rules", "--lint-fatal"]).arg(&rules).run(TIMEOUT);
    session.record("promtool accepts the rules", checked.map(drop));

    let dashboard = fs::read_to_string(folder.join("grafana-dashboard.json"))?;
    let text = fs::read_to_string(&rules)? + &dashboard;
    let words = text.split(|letter: char| letter != '_' && !letter.is_ascii_alphanumeric());
    let names =
        BTreeSet::from_iter(words.filter(|word| word.starts_with("kasen_") || word.starts_with("kafka_")));
    let check =
        format!("each of the {} metrics that the rules and the dashboard name has a sample", names.len());
    session.record(&check, eventually(|| all_answer(&prometheus, &names)));

    let dashboard = dashboard.replace("$job", Prometheus::JOB).replace("$__rate_interval", "1m");
    let dashboard: Value = serde_json::from_str(&dashboard)?;
    let targets = list(&dashboard["panels"]).flat_map(|panel| list(&panel["targets"]));
    let queries = BTreeSet::from_iter(targets.filter_map(|target| target["expr"].as_str()));
    let check = format!("each of the dashboard's {} queries has a result", queries.len());
    session.record(&check, eventually(|| all_answer(&prometheus, &queries)));

    session.record(
        "a group that falls behind raises its alert",
        eventually(|| raises(&prometheus, "KasenGroupStruggles")),
    );
    node.kill();
    session.record("a node that dies raises its alert", eventually(|| raises(&prometheus, "KasenNodeDown")));
    Ok(())
}

fn put_to_work(binary: &Path, node: &Broker, source: &Broker) -> Result<()> {
    let kasen = |arguments: &str, input: &str| {
        let mut command = Command::new(binary);
        command.args(arguments.split(' ')).args(["--bootstrap-server", &node.bootstrap()]);
        command.run_with_input(input.as_bytes(), TIMEOUT).map(drop)
    };
    // It grows for ever, and so would fill the disk.
    node.create_topic("views", 1, &[("retention.ms", "-1")])?;
    node.create_topic("unread", 1, &[])?;
    node.create_topic("tiered", 1, &[("remote.storage.enable", "true")])?;
    for topic in ["views", "unread", "tiered"] {
        kasen(&format!("produce {topic}"), "{}\n")?;
        kasen(&format!("group reset idle-{topic} --topic {topic} --to-earliest"), "")?;
    }
    kasen("quota set --client-id xtask controller_mutation_rate=1", "")?;
    node.create_topic("throttled", 20, &[])?;

    let api = Api::at(node.http)?;
    let generator = json!({
        "connector.class": "datagen", "quickstart": "pageviews", "kafka.topic": "views", "max.interval": "20",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
    });
    api.put("views", generator)?;
    api.call(Method::POST, "/ksql", json!({ "ksql": QUERY }))?;

    source.create_topic("far", 1, &[])?;
    Mirrors { binary, node }.tell(&format!("create other --source {} --topics far", source.bootstrap()))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A failure gives the last reason.
fn eventually(mut check: impl FnMut() -> Result<()>) -> Result<()> {
    wait_for("Prometheus", PATIENCE, || Ok(check().ok())).or_else(|_| check())
}

fn all_answer(prometheus: &Prometheus, queries: &BTreeSet<&str>) -> Result<()> {
    ensure!(!queries.is_empty(), "there is nothing to check");
    let mut silent = Vec::new();
    for query in queries {
        if prometheus.query(query).context(query.to_string())?.is_empty() {
            silent.push(query);
        }
    }
    ensure!(silent.is_empty(), "these give nothing: {silent:?}");
    Ok(())
}

/// Also fails if a rule cannot be evaluated, or the node raises an alert about its own health.
fn raises(prometheus: &Prometheus, alert: &str) -> Result<()> {
    let answer = prometheus.get("rules")?;
    let rules = Vec::from_iter(list(&answer["groups"]).flat_map(|group| list(&group["rules"])));
    let broken = Vec::from_iter(rules.iter().filter(|rule| rule["health"] != "ok").map(|rule| &rule["name"]));
    ensure!(broken.is_empty(), "these rules fail: {broken:?}");
    // Those of disks depend on the machine.
    let raised =
        rules.iter().filter(|rule| rule["state"] != "inactive").filter_map(|rule| rule["name"].as_str());
    let raised = Vec::from_iter(raised.filter(|name| !name.starts_with("KasenDisk")));
    ensure!(raised == [alert], "the alerts are {raised:?}");
    Ok(())
}

//! The Kubernetes objects: their schemas, their references to each other, and the pods that they describe.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Site;
use super::image::{DATA, Image};
use super::node::{Node, replicates, stop_all};
use crate::interop::Session;
use crate::interop::expect::{PATIENCE, same};
use crate::process::Run;
use crate::sandbox::Sandbox;

/// The first that labels a pod with its index, and the newest that the validator knows.
const VERSIONS: [&str; 2] = ["1.28.0", "1.37.0"];
const NAMESPACE: &str = "shop";
const TO_JSON: &str =
    "import json, sys, yaml; json.dump(list(yaml.safe_load_all(open(sys.argv[1]))), sys.stdout)";

pub fn check(session: &mut Session, site: &Site, python: &Path) -> Result<()> {
    let file = site.release.join("deploy/kubernetes.yaml");
    let objects: Vec<Value> =
        serde_json::from_str(&Command::new(python).args(["-c", TO_JSON]).arg(&file).run(PATIENCE)?)?;
    for version in VERSIONS {
        let mut validate = Command::new(python.with_file_name("kubernetes-validate"));
        let printed = validate.args(["--strict", "-k", version]).arg(&file).run(PATIENCE);
        // It only warns of a kind that it does not know.
        let outcome = printed.and_then(|printed| same(printed.matches(" passed ").count(), objects.len()));
        session.record(&format!("every object fits the schemas of {version}"), outcome);
    }
    let set = objects.iter().find(|it| it["kind"] == "StatefulSet").context("there is no StatefulSet")?;
    session.record("the objects refer to each other", fit_together(&objects, &set["spec"]));

    let (image, pod) = (Image::read(&site.release)?, &set["spec"]["template"]["spec"]);
    let (name, service) = (text(&set["metadata"]["name"])?, text(&set["spec"]["serviceName"])?);
    let count = u8::try_from(number(&set["spec"]["replicas"])?)?;
    let mut nodes = Vec::new();
    for index in 0..count {
        nodes.push(site.start(index + 1, container(&image, pod, name, index)?, &image.command)?);
    }
    let probe = |nodes: &mut [Node], kind: &str, status: u16| {
        let (container, request) = (&pod["containers"][0], &pod["containers"][0][kind]["httpGet"]);
        let port = items(&container["ports"]).find(|port| port["name"] == request["port"]);
        let port = u16::try_from(number(&port.context("the probe's port is unknown")?["containerPort"])?)?;
        nodes.iter_mut().try_for_each(|node| node.answers(port, text(&request["path"])?, status))
    };
    let outcome =
        probe(&mut nodes, "livenessProbe", 200).and_then(|()| probe(&mut nodes, "readinessProbe", 503));
    session.record("until their names are known, the pods are live and not ready", outcome);

    let names = (0..count).map(|index| format!("{name}-{index}.{service}.{NAMESPACE}.svc"));
    let hosts = format!("{}{} {name}\n", site.hosts(names), site.address(2));
    nodes.iter_mut().try_for_each(|node| node.sandbox.set_hosts(&hosts))?;
    probe(&mut nodes, "readinessProbe", 200)?;

    let client = site.client(&hosts)?;
    let outcome = replicates(&client, &format!("-b {name}:9092"), &nodes, DATA);
    session.record("then they serve, and keep their data in their claims", outcome);
    let listed =
        client.command(["kasen", "schema", "list", "--url", &format!("http://{name}:8080")]).run(PATIENCE);
    session.record("HTTP answers to the service's name", listed.map(drop));
    let grace = Duration::from_secs(number(&pod["terminationGracePeriodSeconds"])?);
    session.record("they stop within their grace period", stop_all(&mut nodes, grace));
    Ok(())
}

/// What no schema says, and what the sandboxes take for granted.
fn fit_together(objects: &[Value], set: &Value) -> Result<()> {
    let (labels, pod) = (&set["template"]["metadata"]["labels"], &set["template"]["spec"]);
    for object in objects {
        let selector = &object["spec"]["selector"];
        same(selector.get("matchLabels").unwrap_or(selector), labels)?;
        for port in items(&object["spec"]["ports"]) {
            let is_open = items(&pod["containers"][0]["ports"]).any(|it| it["containerPort"] == port["port"]);
            ensure!(is_open, "the pods lack {port}");
        }
    }
    let headless = objects.iter().find(|it| it["metadata"]["name"] == set["serviceName"]);
    let headless = &headless.context("the StatefulSet's service is missing")?["spec"];
    same(&headless["clusterIP"], "None")?;
    same(headless["publishNotReadyAddresses"].as_bool(), Some(true))?;
    same(&set["podManagementPolicy"], "Parallel")?;
    let data = items(&pod["containers"][0]["volumeMounts"]).find(|mount| mount["mountPath"] == DATA);
    same(data.map(|mount| &mount["name"]), Some(&set["volumeClaimTemplates"][0]["metadata"]["name"]))
}

/// As the kubelet would set it up.
fn container(image: &Image, pod: &Value, set_name: &str, index: u8) -> Result<Sandbox> {
    let (spec, name) = (&pod["containers"][0], format!("{set_name}-{index}"));
    ensure!(spec["command"].is_null() && spec["args"].is_null(), "the check runs the image's command");
    same(number(&pod["securityContext"]["runAsUser"])?, u64::from(image.user))?;
    let mut sandbox = image.container(&name)?;
    items(&spec["volumeMounts"]).try_for_each(|mount| sandbox.add_volume(text(&mount["mountPath"])?))?;

    let mut variables = BTreeMap::<String, String>::new();
    for variable in items(&spec["env"]) {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.name") => name.clone(),
            Some("metadata.namespace") => NAMESPACE.to_owned(),
            Some("metadata.labels['apps.kubernetes.io/pod-index']") => index.to_string(),
            Some(field) => bail!("the check does not know the field {field}"),
            // Only the variables before it can be referred to.
            None => variables.iter().fold(text(&variable["value"])?.to_owned(), |text, (name, value)| {
                text.replace(&format!("$({name})"), value)
            }),
        };
        variables.insert(text(&variable["name"])?.to_owned(), value);
    }
    sandbox.environment.extend(variables);
    Ok(sandbox)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("expected text, but found {value}"))
}

fn number(value: &Value) -> Result<u64> {
    value.as_u64().with_context(|| format!("expected a number, but found {value}"))
}

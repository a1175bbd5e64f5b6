//! The Compose file, as Docker Compose itself reads it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Site;
use super::image::{DATA, Image};
use super::node::{Node, RECORDS, replicates, stop_all};
use crate::interop::Session;
use crate::interop::expect::{PATIENCE, same};
use crate::process::Run;

#[derive(Deserialize)]
struct Project {
    services: BTreeMap<String, Service>,
}

#[derive(Deserialize)]
struct Service {
    hostname: String,
    command: Option<Vec<String>>,
    entrypoint: Option<Vec<String>>,
    environment: BTreeMap<String, String>,
    healthcheck: Health,
    ports: Vec<Port>,
    stop_grace_period: String,
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
struct Health {
    test: Vec<String>,
}

#[derive(Deserialize)]
struct Port {
    host_ip: String,
    published: String,
    target: u16,
}

#[derive(Deserialize)]
struct Volume {
    source: String,
    target: String,
}

pub fn check(session: &mut Session, site: &Site, compose: &Path) -> Result<()> {
    let mut config = Command::new(compose);
    config.arg("--file").arg(site.release.join("deploy/compose.yaml")).args(["config", "--format=json"]);
    let Project { services } = serde_json::from_str(&config.run(PATIENCE)?)?;
    let (image, hosts) = (Image::read(&site.release)?, site.hosts(services.keys()));

    let (mut nodes, mut volumes, mut grace) = (Vec::new(), Vec::new(), Duration::MAX);
    for (host, service) in (1..).zip(services.values()) {
        nodes.push(start(site, host, &image, service, &hosts)?);
        for Volume { source, .. } in &service.volumes {
            ensure!(!volumes.contains(&source), "two nodes share the volume {source}");
            volumes.push(source);
        }
        grace = grace.min(Duration::from_secs(service.stop_grace_period.trim_end_matches('s').parse()?));
    }
    for (node, service) in nodes.iter_mut().zip(services.values()) {
        node.passes(service.healthcheck.test.strip_prefix(&["CMD".to_owned()]).context("not a CMD check")?)?;
    }

    let machine = site.client("")?;
    session.record(
        "the machine reaches three nodes by the published ports",
        replicates(&machine, "", &nodes, DATA),
    );
    let listed = machine.command(["kasen", "schema", "list"]).run(PATIENCE);
    session.record("and their HTTP", listed.map(drop));
    let container = site.client(&hosts)?;
    let args = "kasen consume greetings --from-beginning --until-end -b kasen-1:19092";
    // Without the forwarders, which another container would not have.
    nodes.iter_mut().for_each(Node::unpublish);
    let read = container.command(args.split(' ')).run(PATIENCE);
    session.record(
        "another container reaches them by name",
        read.and_then(|it| same(it.lines().count(), RECORDS)),
    );
    session.record("they stop within their grace period", stop_all(&mut nodes, grace));
    Ok(())
}

fn start(site: &Site, host: u8, image: &Image, service: &Service, hosts: &str) -> Result<Node> {
    ensure!(service.command.is_none() && service.entrypoint.is_none(), "the check runs the image's command");
    let mut container = image.container(&service.hostname)?;
    container.set_hosts(hosts)?;
    container.environment.extend(service.environment.clone());
    service.volumes.iter().try_for_each(|volume| container.add_volume(&volume.target))?;
    let mut node = site.start(host, container, &image.command)?;
    for Port { host_ip, published, target } in &service.ports {
        same(host_ip, "127.0.0.1").context("a node without a login is published beyond the machine")?;
        node.publish(published.parse()?, *target)?;
    }
    Ok(node)
}

//! The systemd unit, on three machines with the settings that `docs/operations.md` gives.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Site;
use super::node::{replicates, stop_all};
use crate::interop::expect::{PATIENCE, same};
use crate::interop::{Session, guide};
use crate::process::Process;

const HOSTS: [&str; 3] = ["kasen-1", "kasen-2", "kasen-3"];

pub fn check(session: &mut Session, site: &Site) -> Result<()> {
    let text = fs::read_to_string(site.release.join("deploy/kasen.service"))?;
    session.record("systemd-analyze finds no fault", verify(site, &text));

    let unit = BTreeMap::from_iter(text.lines().filter_map(|line| line.split_once('=')));
    let value = |key: &str| unit.get(key).copied().with_context(|| format!("the unit has no {key}"));
    let command = Vec::from_iter(value("ExecStart")?.split(' ').map(str::to_owned));
    let state = format!("/var/lib/{}", value("StateDirectory")?);
    let (settings, hosts) = (guide::quote("operations.md", "Deploying", "properties")?, site.hosts(HOSTS));
    let mut nodes = Vec::new();
    for (id, name) in (1..).zip(HOSTS) {
        let mut machine = site.client(&hosts)?;
        (machine.hostname, machine.directory) = (name.to_owned(), value("WorkingDirectory")?.to_owned());
        machine.add_volume(&state)?;
        let own = format!("node.id={id}\nadvertised.listeners=PLAINTEXT://{name}:9092\n");
        machine.write("/etc/kasen/server.properties", format!("{settings}{own}"))?;
        nodes.push(site.start(id, machine, &command)?);
    }
    nodes.iter_mut().try_for_each(|node| node.answers(8080, "/ready", 200))?;

    let outcome = replicates(&site.client(&hosts)?, "-b kasen-1:9092", &nodes, &state);
    session.record("three nodes serve, and write only to their state directories", outcome);
    let grace = Duration::from_secs(value("TimeoutStopSec")?.parse()?);
    session.record("they stop before systemd would kill them", stop_all(&mut nodes, grace));
    Ok(())
}

/// In a sandbox, since the tool looks for the program where the unit says that it is.
fn verify(site: &Site, unit: &str) -> Result<()> {
    const FILE: &str = "/etc/systemd/system/kasen.service";
    let mut machine = site.client("")?;
    machine.write(FILE, unit)?;
    machine.add_volume("/run")?;
    let mut analysis = Process::spawn(&mut machine.command(["systemd-analyze", "verify", FILE]), b"")?;
    analysis.finish(PATIENCE)?;
    // An unknown key or a bad value is only a warning.
    same(Vec::from_iter(analysis.stderr()?.lines().filter(|line| line.contains("kasen"))), [""; 0])
}

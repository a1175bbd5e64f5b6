//! Logins of Debian's kcat, whose librdkafka has GSSAPI.

use std::process::Command;

use anyhow::Result;

use super::cases::{Case, Client, FORBIDDEN, Outcome};
use super::node::Node;
use crate::interop::expect::{PATIENCE, eventually};
use crate::process::{Process, Run};

pub fn attempt(node: &Node, case: &Case) -> Result<Outcome> {
    let (settings, tickets) = (case.for_librdkafka(node), case.tickets(node)?);
    let kcat = |args: &[&str]| {
        let mut kcat = Command::new("kcat");
        kcat.envs(case.kdc(node).environment()).env("KRB5CCNAME", &tickets);
        kcat.args(settings.iter().map(|(key, value)| format!("-X{key}={value}")))
            .args(["-m", "60"])
            .args(args);
        kcat
    };
    let (topic, value) = (case.user(), case.value(Client::Kcat));
    // kcat ends with its first connection, and a reset may overtake the alert that gives the reason.
    let error = eventually(|| {
        let mut producer = Process::spawn(&mut kcat(&["-P", "-t", topic]), value.as_bytes())?;
        let is_served = producer.wait(PATIENCE)?.success();
        let error = producer.stderr()?;
        anyhow::ensure!(
            is_served || !error.contains("reset by peer") && !error.contains("Broken pipe"),
            error
        );
        Ok((!is_served).then_some(error))
    })?;
    if let Some(error) = error {
        return Ok(Outcome::Failed { error });
    }
    let denial = kcat(&["-P", "-t", FORBIDDEN]).run_with_input(value.as_bytes(), PATIENCE).err();
    let read = kcat(&["-C", "-t", topic, "-o", "-1", "-c", "1"]).run(PATIENCE)?;
    Ok(Outcome::Served {
        read: read.trim_end().into(),
        denial: denial.map(|error| error.to_string()).unwrap_or_default(),
    })
}

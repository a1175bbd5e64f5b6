//! The protocol itself against Apache Kafka's: how messages are encoded, and how requests are answered.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::Session;
use crate::broker::Broker;
use crate::jvm::{self, Jars};
use crate::process::{Process, Run};
use crate::{codegen, workspace};

const TIMEOUT: Duration = Duration::from_mins(20);

/// With these, no answer depends on how soon its request follows the last.
const PROMPT: &[(&str, &str)] = &[
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.consumer.assignor.offload.enable", "false"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "100"),
];

/// Without these, the requests about ACLs are only refused.
const AUTHORIZED: &[(&str, &str)] = &[
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
];
const ACL_APIS: [&str; 3] = ["CreateAcls", "DescribeAcls", "DeleteAcls"];

pub fn codec(session: &mut Session) -> Result<()> {
    session.record("the declarations are up to date", codegen::run(codegen::Args { check: true }));
    let samples = Jars::kafka()?.compile("interop/codec")?.program("Samples").run(TIMEOUT)?;
    let outcome = checker()?.arg("codec").run_with_input(samples.as_bytes(), TIMEOUT);
    session.record("every version of every message is encoded as Java encodes it", outcome.map(drop));
    Ok(())
}

/// Starts brokers of its own, because it changes their settings.
pub fn differential(session: &mut Session) -> Result<()> {
    let only = session.only.clone();
    compare(session, "every advertised API answers as Kafka's does", PROMPT, &only)?;
    if ACL_APIS.iter().any(|api| api.contains(&only)) {
        compare(session, "so do those for ACLs with an authorizer", AUTHORIZED, "Acls")?;
    }
    Ok(())
}

fn compare(session: &mut Session, claim: &str, settings: &[(&str, &str)], only: &str) -> Result<()> {
    let mut checker = checker()?;
    let kasen = Broker::kasen(&session.kasen_binary()?, settings)?.start()?;
    let kafka = Broker::kafka(jvm::SHORT_LIVED, settings)?.start()?;
    checker.args(["compare", &kasen.bootstrap(), &kafka.bootstrap(), only]);
    let mut process = Process::spawn(&mut checker, b"")?;
    let outcome = process.finish(TIMEOUT);
    print!("{}", process.stdout()?);
    session.record(claim, outcome.map(drop));
    Ok(())
}

fn checker() -> Result<Command> {
    workspace::dev_binary("kasen-differential").map(Command::new)
}

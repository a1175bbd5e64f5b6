//! `cargo xtask cluster`, run as its user would run it.

use std::env;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::Session;
use super::expect::{PATIENCE, same};
use crate::broker::TIMEOUT;
use crate::process::{Process, Run, wait_for};

pub fn run(session: &mut Session) -> Result<()> {
    let binary = session.kasen_binary()?;
    let mut command = Command::new(env::current_exe()?);
    let mut launcher = Process::spawn(command.args(["cluster", "--binary"]).arg(&binary), b"")?;
    let printed = wait_for("the addresses", TIMEOUT, || {
        launcher.ensure_running()?;
        Ok(Some(launcher.stdout()?).filter(|printed| printed.contains("Ctrl-C")))
    })?;
    let addresses: Vec<_> = values(&printed, "bootstrap.servers=").flat_map(|list| list.split(',')).collect();
    session.record("three nodes serve at the printed addresses", serves(&binary, &addresses));

    let outcome = launcher.signal(Signal::INT).and_then(|()| launcher.finish(TIMEOUT));
    session
        .record("Ctrl-C stops them and leaves nothing", outcome.and_then(|_| is_gone(&printed, &addresses)));
    Ok(())
}

fn values<'a>(printed: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    printed.lines().filter_map(move |line| line.trim().strip_prefix(label))
}

/// Takes each step through another node.
fn serves(binary: &Path, addresses: &[&str]) -> Result<()> {
    let [first, second, third] = addresses.try_into().with_context(|| format!("got {addresses:?}"))?;
    let kasen = |address: &str, args: &str| {
        let mut command = Command::new(binary);
        command.args(args.split(' ')).args(["--bootstrap-server", address]);
        command
    };
    kasen(first, "topic create greetings --replication-factor 3").run(PATIENCE)?;
    kasen(second, "produce greetings").run_with_input(b"hello\n", PATIENCE)?;
    same(kasen(third, "consume greetings --from-beginning --until-end").run(PATIENCE)?, "hello\n")
}

fn is_gone(printed: &str, addresses: &[&str]) -> Result<()> {
    let folders: Vec<_> = values(printed, "settings ").filter_map(|file| Path::new(file).parent()).collect();
    same(folders.len(), addresses.len())?;
    for (folder, address) in folders.into_iter().zip(addresses) {
        ensure!(!folder.exists(), "{} is still there", folder.display());
        ensure!(TcpStream::connect(address).is_err(), "{address} still listens");
    }
    Ok(())
}

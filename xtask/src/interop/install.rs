//! Installing as the README says gives a program that needs nothing from the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::Session;
use super::expect::{PATIENCE, same};
use crate::broker::Broker;
use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

pub fn run(session: &mut Session) -> Result<()> {
    // Outside the checkout, so that its `.cargo/config.toml` does not apply.
    let elsewhere = TempDir::new()?;
    let outcome = install(elsewhere.path()).and_then(|binary| serves(&binary, elsewhere.path()));
    session.record("cargo install --locked --git gives a program that serves", outcome);
    Ok(())
}

/// Installs the last commit, then removes the clone and the build's files.
fn install(prefix: &Path) -> Result<PathBuf> {
    let (clone, build) = (prefix.join("clone"), workspace::scratch()?);
    Command::new("git").args(["clone", "--quiet"]).arg(workspace::root()).arg(&clone).run(PATIENCE)?;
    let mut cargo = workspace::cargo();
    cargo.current_dir(prefix).args([
        "install",
        "--locked",
        "--git",
        &format!("file://{}", clone.display()),
        "kasen",
    ]);
    cargo.arg("--root").arg(prefix).arg("--target-dir").arg(build.path()).run(INSTALL_TIMEOUT)?;
    fs::remove_dir_all(clone)?;
    Ok(prefix.join("bin/kasen"))
}

fn serves(binary: &Path, elsewhere: &Path) -> Result<()> {
    let broker = Broker::kasen(binary, &[])?.working_in(elsewhere).start()?;
    let kasen = |args: &[&str]| {
        let mut command = Command::new(binary);
        command.current_dir(elsewhere).args(args).args(["--bootstrap-server", &broker.bootstrap()]);
        command
    };
    kasen(&["topic", "create", "greetings"]).run(PATIENCE)?;
    kasen(&["produce", "greetings"]).run_with_input(b"hello\nworld\n", PATIENCE)?;
    same(kasen(&["consume", "greetings", "--from-beginning", "--until-end"]).run(PATIENCE)?, "hello\nworld\n")
}

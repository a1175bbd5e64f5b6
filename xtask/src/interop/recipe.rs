//! The recipe in `docs/security.md`, run as it is written.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::Session;
use super::expect::PATIENCE;
use crate::namespace::in_own_network;
use crate::process::Run;
use crate::toolchains::debian_program;
use crate::workspace;

/// Stops at the first failure, and leaves no node behind however it ends.
const PRELUDE: &str = "set -euo pipefail\nexec 2>&1\ntrap 'kill $(jobs -p); wait' EXIT\n";

pub fn run(session: &mut Session) -> Result<()> {
    debian_program("openssl", "openssl")?;
    debian_program("curl", "curl")?;
    let page = fs::read_to_string(workspace::root().join("docs/security.md"))?;
    let recipe = page.split("\n## ").find(|part| part.starts_with("Recipe")).context("there is no recipe")?;
    let folder = workspace::scratch()?;
    std::os::unix::fs::symlink(session.kasen_binary()?, folder.path().join("kasen"))?;

    // The recipe names its ports.
    let outcome = in_own_network(|| {
        let mut shell = Command::new("bash");
        shell
            .current_dir(folder.path())
            .env("PATH", format!("{}:{}", folder.path().display(), env::var("PATH")?));
        shell.env("no_proxy", "localhost").arg("-c").arg(format!("{PRELUDE}{}", blocks(recipe, "sh")));
        let (printed, expected) = (shell.run(PATIENCE * 3)?, blocks(recipe, "text"));
        ensure!(!expected.is_empty(), "the recipe shows no output");
        expected.lines().try_fold(printed.as_str(), |rest, line| {
            rest.split_once(line).map(|(_, rest)| rest).with_context(|| format!("no {line:?} in\n{printed}"))
        })?;
        Ok(())
    });
    session.record("the recipe secures three nodes", outcome);
    Ok(())
}

fn blocks(page: &str, language: &str) -> String {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

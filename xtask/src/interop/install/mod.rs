//! Each way to get Kasen gives something that needs nothing from the checkout.

mod node;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use self::node::Node;
use super::Session;
use super::expect::{PATIENCE, eventually, same};
use crate::namespace::in_own_network;
use crate::process::{INSTALL_TIMEOUT, Process, Run};
use crate::sandbox::PROGRAMS;
use crate::workspace::{self, cache, root};
use crate::{dist, toolchains};

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_packages(&["bubblewrap", "curl", "iproute2"])?;
    session.part("archive", |session| {
        let elsewhere = TempDir::new()?;
        let release = unpack(&dist::pack(&session.kasen_binary()?, elsewhere.path())?, elsewhere.path())?;
        session.record("it has the licences, the docs and the deploy files", is_complete(&release));
        node::check(session, &release.join("kasen"))
    });
    session.part("cargo-install", |session| {
        let elsewhere = TempDir::new()?;
        let mut install = cargo_in(elsewhere.path());
        install.args(["install", "--locked", "--git", &repository(), "kasen", "--root", "."]);
        install.run(INSTALL_TIMEOUT * 2)?;
        node::check(session, &elsewhere.path().join("bin/kasen"))
    });
    session.part("library", |session| {
        let (job, kasen) = (build_job()?, session.kasen_binary()?);
        let outcome = in_own_network(|| counts_words(&job, &kasen));
        session.record("a project outside the workspace runs a job of kasen-streams", outcome);
        Ok(())
    });
    Ok(())
}

/// Cargo takes its last commit.
fn repository() -> String {
    format!("file://{}", root().display())
}

/// `folder` is outside the checkout, so that `.cargo/config.toml` does not apply. The build's files are kept,
/// to make a repeat cheap: Cargo tells commits apart, and no sandbox shows those files to what was built.
fn cargo_in(folder: &Path) -> Command {
    let mut cargo = workspace::cargo();
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", cache("install"));
    cargo
}

/// As `docs/deploying.md` says to. Returns the release's folder.
fn unpack(archive: &Path, folder: &Path) -> Result<PathBuf> {
    let file = archive.file_name().context("the archive has no name")?.display().to_string();
    Command::new("sha256sum")
        .current_dir(folder)
        .args(["--check", &format!("{file}.sha256")])
        .run(PATIENCE)?;
    Command::new("tar").current_dir(folder).args(["-xzf", &file]).run(PATIENCE)?;
    Ok(folder.join(file.trim_end_matches(".tar.gz")))
}

fn is_complete(release: &Path) -> Result<()> {
    for file in ["LICENSE", "README.md", "docs/deploying.md", "deploy/Dockerfile", "deploy/kasen.service"] {
        ensure!(release.join(file).is_file(), "{file} is missing");
    }
    let notices = fs::read_to_string(release.join("THIRD-PARTY-NOTICES.txt"))?;
    // A crate, a text, and the file of a bundled C library.
    for part in ["\ntokio ", "Mozilla Public License", ": zstd/LICENSE\n"] {
        ensure!(notices.contains(part), "the notices lack {part:?}");
    }
    ensure!(!notices.contains("\nproptest "), "the notices list a crate that only tests use");
    Ok(())
}

/// The project has neither the workspace's lock file nor its `[patch]`.
fn build_job() -> Result<PathBuf> {
    let project = TempDir::new()?;
    let cargo = |args: &[&str]| cargo_in(project.path()).args(args).run(INSTALL_TIMEOUT);
    cargo(&["init", "--name=job", "--vcs=none"])?;
    cargo(&["add", "kasen-streams", "--git", &repository()])?;
    cargo(&["add", "tokio", "--features=macros,rt-multi-thread"])?;
    fs::copy(root().join("interop/install/job.rs"), project.path().join("src/main.rs"))?;
    cargo(&["build"])?;
    Ok(cache("install").join("debug/job"))
}

fn counts_words(job: &Path, kasen: &Path) -> Result<()> {
    let mut node = Node::start(kasen)?;
    node.kasen("topic create text", "")?;
    node.kasen("produce text", "to be or not to be\n")?;
    node.sandbox.show(job, &format!("{PROGRAMS}/job"));
    let mut job = Process::spawn(&mut node.sandbox.command(["job"]), b"")?;
    let counted = eventually(|| {
        let counts = node
            .kasen("consume counts --from-beginning --until-end -k : --isolation-level read_committed", "")?;
        let mut counts = Vec::from_iter(counts.lines());
        counts.sort_unstable();
        same(counts, ["be:1", "be:2", "not:1", "or:1", "to:1", "to:2"])
    });
    job.ensure_running().and(counted)
}

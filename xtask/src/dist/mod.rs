//! `cargo xtask dist`: the archive of a release.

mod notices;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace::{self, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a release takes from the checkout.
const CONTENTS: [&str; 4] = ["LICENSE", "README.md", "deploy", "docs"];

#[derive(clap::Args)]
pub struct Args {
    /// Pack this program instead of making a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let binary = args.binary.map_or_else(build, |binary| Ok(path::absolute(binary)?))?;
    println!("{}", pack(&binary, &workspace::target().join("dist"))?.display());
    Ok(())
}

fn build() -> Result<PathBuf> {
    // Not captured, since it takes minutes and shows its progress.
    let status =
        workspace::cargo().args(["build", "--release", "--locked", "--package", "kasen"]).status()?;
    ensure!(status.success(), "the build ended with {status}");
    Ok(workspace::target().join("release/kasen"))
}

/// Writes the archive into `output`, with its SHA-256 in a file beside it, and returns its path.
pub fn pack(binary: &Path, output: &Path) -> Result<PathBuf> {
    let name = format!("kasen-{VERSION}-{}", host()?);
    let staging = workspace::scratch()?;
    assemble(binary, &staging.path().join(&name))?;

    fs::create_dir_all(output)?;
    let file = format!("{name}.tar.gz");
    let archive = output.join(&file);
    let mut tar = Command::new("tar");
    // Root's tar restores owners and modes, so they must not be the builder's.
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX", "--sort=name", "-czf"]);
    tar.arg(&archive).arg("-C").arg(staging.path()).arg(&name).run(INSTALL_TIMEOUT)?;

    let sum = digest(&SHA256, &fs::read(&archive)?);
    let sum = String::from_iter(sum.as_ref().iter().map(|byte| format!("{byte:02x}")));
    fs::write(output.join(format!("{file}.sha256")), format!("{sum}  {file}\n"))?;
    Ok(archive)
}

/// Makes `folder` what the archive holds.
pub fn assemble(binary: &Path, folder: &Path) -> Result<()> {
    // The notices and the docs are this checkout's.
    let found = Command::new(binary).arg("--version").run(INSTALL_TIMEOUT)?;
    ensure!(
        found.trim() == format!("kasen {VERSION}"),
        "{} is not kasen {VERSION}; give a program that was built from this checkout",
        binary.display()
    );
    fs::create_dir_all(folder)?;
    fs::copy(binary, folder.join("kasen")).with_context(|| format!("cannot copy {}", binary.display()))?;
    Command::new("cp").current_dir(root()).arg("-R").args(CONTENTS).arg(folder).run(INSTALL_TIMEOUT)?;
    Ok(fs::write(folder.join("THIRD-PARTY-NOTICES.txt"), notices::collect(&host()?)?)?)
}

/// Such as `x86_64-unknown-linux-gnu`.
fn host() -> Result<String> {
    Ok(Command::new("rustc").args(["--print", "host-tuple"]).run(INSTALL_TIMEOUT)?.trim().to_owned())
}

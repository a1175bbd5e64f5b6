//! Where things are in the checkout, and building its programs.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{INSTALL_TIMEOUT, Run};

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the checkout")
}

/// Cargo's output folder.
pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The place for something that xtask downloads or builds.
pub fn cache(name: &str) -> PathBuf {
    target().join("xtask").join(name)
}

/// A folder that is removed on drop. It is under `target`, since `/tmp` may be held in memory.
pub fn scratch() -> Result<TempDir> {
    let parent = cache("scratch");
    fs::create_dir_all(&parent)?;
    Ok(TempDir::new_in(parent)?)
}

/// The Cargo that started xtask, at the top of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    command
}

/// Builds one of the workspace's programs in the dev profile.
pub fn dev_binary(name: &str) -> Result<PathBuf> {
    // `--examples` brings in the dev-dependencies' features, so that this build and
    // `cargo test --workspace` share all their output.
    cargo().args(["build", "--workspace", "--examples", "--bin", name]).run(INSTALL_TIMEOUT)?;
    Ok(target().join("debug").join(name))
}

/// The Kasen that a command runs.
#[derive(clap::Args)]
pub struct KasenBinary {
    /// Run this program instead of building Kasen
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl KasenBinary {
    /// Builds the program on first use, unless one was named.
    pub fn path(&mut self) -> Result<PathBuf> {
        let binary = self.binary.take().map_or_else(|| dev_binary("kasen"), Ok)?;
        Ok(path::absolute(self.binary.insert(binary))?)
    }
}

/// Returns the cache folder `name`, which `install` fills anew whenever a file in `inputs` has changed.
pub fn installed(
    name: &str,
    inputs: &[PathBuf],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = cache(name);
    let stamp = cache(&format!("{name}.stamp"));
    fs::create_dir_all(&folder)?;
    let lock = File::create(cache(&format!("{name}.lock")))?;
    lock.lock()?;

    let mut wanted = Vec::new();
    for input in inputs {
        let mut file = File::open(input).with_context(|| format!("cannot read {}", input.display()))?;
        io::copy(&mut file, &mut wanted)?;
    }
    if fs::read(&stamp).is_ok_and(|found| found == wanted) {
        return Ok(folder);
    }
    eprintln!("installing {name}");
    fs::write(&stamp, "unfinished")?;
    fs::remove_dir_all(&folder)?;
    fs::create_dir(&folder)?;
    install(&folder).with_context(|| format!("cannot install {name}"))?;
    fs::write(&stamp, wanted)?;
    Ok(folder)
}

/// The files with this extension directly in a folder of the checkout, in order.
pub fn files(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(root().join(folder)).with_context(|| format!("cannot list {folder}"))? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    Ok(files)
}

//! The pinned Python, Go and Node packages that `interop/` uses, installed under `target`, and Debian's programs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace::{self, root};

/// Installs the package unless its program answers `-V`.
pub fn debian_program(program: &str, package: &str) -> Result<()> {
    if Command::new(program).arg("-V").output().is_ok() {
        return Ok(());
    }
    debian_packages(&[package])
}

/// Installs those that are missing. No server among them is started.
pub fn debian_packages(packages: &[&str]) -> Result<()> {
    let is_missing = |package: &&str| {
        let status =
            Command::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", package]).output();
        !status.is_ok_and(|status| status.stdout == b"installed")
    };
    let missing: Vec<&str> = packages.iter().copied().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("installing {names}");
    let apt = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        // Debian's scripts start no service in a run level that has none.
        apt.env("DEBIAN_FRONTEND", "noninteractive").env("RUNLEVEL", "1").env("SYSTEMD_OFFLINE", "1");
        apt.args(["-o", "DPkg::Lock::Timeout=300"]).args(args).run(INSTALL_TIMEOUT).map(drop)
    };
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "--yes", "--no-install-recommends"], &missing[..]].concat()))
        .with_context(|| format!("cannot install {names}; run `sudo apt-get install {names}`"))
}

/// The folder of the programs that a file of the checkout lists, from conda-forge.
pub fn conda_programs(name: &str, list: &str) -> Result<PathBuf> {
    let packages = root().join(list);
    let folder = workspace::installed(name, std::slice::from_ref(&packages), |folder| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--file"]);
        micromamba.arg(&packages).arg("--prefix").arg(folder.join("env"));
        micromamba.run(INSTALL_TIMEOUT).map(drop).context("it comes from conda-forge, by micromamba")
    })?;
    Ok(folder.join("env/bin"))
}

/// The interpreter of a virtual environment that holds the packages in `interop/python/NAME.txt`.
pub fn python(name: &str) -> Result<PathBuf> {
    // These lists include each other.
    virtual_environment(
        name,
        &format!("interop/python/{name}.txt"),
        &workspace::files("interop/python", "txt")?,
    )
}

/// The same for a `list` elsewhere in the checkout, which includes no other.
pub fn python_with(name: &str, list: &str) -> Result<PathBuf> {
    virtual_environment(name, list, &[root().join(list)])
}

fn virtual_environment(name: &str, list: &str, inputs: &[PathBuf]) -> Result<PathBuf> {
    let environment = workspace::installed(&format!("python/{name}"), inputs, |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).run(INSTALL_TIMEOUT)?;
        let mut pip = Command::new(folder.join("bin/pip"));
        pip.args(["install", "--no-deps", "--requirement"]).arg(root().join(list));
        pip.run(INSTALL_TIMEOUT).map(drop)
    })?;
    Ok(environment.join("bin/python"))
}

/// The Go tool, in the module `interop/go`.
pub fn go() -> Command {
    let mut go = Command::new("go");
    go.current_dir(root().join("interop/go")).env("CGO_ENABLED", "0");
    go
}

/// The program in `interop/go`, built.
pub fn go_driver() -> Result<PathBuf> {
    go_program("go")
}

/// That in a folder of `interop`.
pub fn go_program(name: &str) -> Result<PathBuf> {
    let source = format!("interop/{name}");
    let inputs = [workspace::files(&source, "go")?, workspace::files("interop/go", "mod")?].concat();
    let folder = workspace::installed(&name.replace('/', "-"), &inputs, |folder| {
        go().args(["build", "-o"])
            .arg(folder.join("driver"))
            .arg(root().join(source))
            .run(INSTALL_TIMEOUT)
            .map(drop)
    })?;
    Ok(folder.join("driver"))
}

/// A copy of `interop/node` with its packages, since Node looks for them beside the source.
pub fn node_project(with_linters: bool) -> Result<PathBuf> {
    let (name, packages) =
        if with_linters { ("node/lint", "--include=dev") } else { ("node/run", "--omit=dev") };
    node_packages(name, "interop/node", packages)
}

/// Installs what the lock file in `source`, a folder of the checkout, pins. `packages` is npm's flag for which.
pub fn node_packages(name: &str, source: &str, packages: &str) -> Result<PathBuf> {
    let inputs = [workspace::files(source, "js")?, workspace::files(source, "json")?].concat();
    workspace::installed(name, &inputs, |folder| {
        for input in &inputs {
            fs::copy(input, folder.join(input.file_name().context("a file has no name")?))?;
        }
        let mut npm = Command::new("npm");
        npm.args(["ci", "--ignore-scripts", "--no-audit", packages]).current_dir(folder);
        npm.run(INSTALL_TIMEOUT).map(drop)
    })
}

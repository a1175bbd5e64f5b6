//! The licences of the crates in the binary, from the files that they ship.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace::cargo;

const HEADING: &str = "\
Kasen contains Rust's standard library (MIT OR Apache-2.0) and the crates below, unchanged. `cargo vendor`,
in Kasen's source, fetches the source of each. Their licence files follow the list. For a crate that ships
none, the standard text of the licence that it names applies, and the copyright is its authors'.
";

/// How the names of licence files begin, in lower case.
const FILE_NAMES: [&str; 5] = ["copying", "copyright", "licen", "notice", "unlicense"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    authors: Vec<String>,
    license: Option<String>,
    repository: Option<String>,
    manifest_path: PathBuf,
    /// None for Kasen's own.
    source: Option<String>,
}

pub fn collect(platform: &str) -> Result<String> {
    let mut notices = format!("{HEADING}\n");
    // Most texts are shared by many crates.
    let mut users_of = BTreeMap::<String, Vec<String>>::new();
    for Package { name, version, authors, license, repository, manifest_path, .. } in linked(platform)? {
        let license = license.with_context(|| format!("{name} {version} names no licence"))?;
        writeln!(notices, "{name} {version}: {license}")?;
        for line in repository.iter().chain(&authors) {
            writeln!(notices, "    {line}")?;
        }
        let folder = manifest_path.parent().context("a manifest is in no folder")?;
        for file in licence_files(folder)? {
            let text = String::from_utf8_lossy(&fs::read(&file)?).replace('\r', "");
            let user = format!("{name} {version}: {}", file.strip_prefix(folder)?.display());
            users_of.entry(text.trim_matches('\n').to_owned()).or_default().push(user);
        }
    }
    let rule = "-".repeat(100);
    for (users, text) in BTreeMap::from_iter(users_of.into_iter().map(|(text, users)| (users, text))) {
        write!(notices, "\n{rule}\n{}\n{rule}\n\n{text}\n", users.join("\n"))?;
    }
    Ok(notices)
}

/// Other people's crates that `kasen` is built from, in order.
fn linked(platform: &str) -> Result<Vec<Package>> {
    // The metadata's own graph has the features of the whole workspace, and so more crates.
    let mut tree = cargo();
    tree.args([
        "tree",
        "--locked",
        "--package=kasen",
        "--edges=normal",
        "--prefix=none",
        "--target",
        platform,
    ]);
    let tree = tree.run(INSTALL_TIMEOUT)?;
    let used = BTreeSet::from_iter(tree.lines().filter_map(|line| {
        let (name, rest) = line.split_once(" v")?;
        Some((name, rest.split(' ').next()?))
    }));

    let mut metadata = cargo();
    metadata.args(["metadata", "--locked", "--format-version=1", "--filter-platform", platform]);
    let Metadata { mut packages } = serde_json::from_str(&metadata.run(INSTALL_TIMEOUT)?)?;
    packages.retain(|it| it.source.is_some() && used.contains(&(it.name.as_str(), it.version.as_str())));
    packages.sort_by(|one, other| (&one.name, &one.version).cmp(&(&other.name, &other.version)));
    Ok(packages)
}

/// At any depth, since C code that a crate bundles has licences of its own.
fn licence_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if entry.file_type()?.is_dir() && !name.starts_with('.') {
            files.extend(licence_files(&entry.path())?);
        } else if FILE_NAMES.iter().any(|start| name.starts_with(start)) {
            files.insert(entry.path());
        }
    }
    Ok(files)
}

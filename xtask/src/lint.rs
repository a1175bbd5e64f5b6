//! `cargo xtask lint`: the usual linter for each language other than Rust, and the policy for crates.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::jvm::Jars;
use crate::process::{INSTALL_TIMEOUT, Run};
use crate::toolchains;
use crate::workspace::{self, cache, root};

pub fn run() -> Result<()> {
    let mut failed = Vec::new();
    let linters: [(_, fn() -> _); 6] = [
        ("Go", go),
        ("Java", java),
        ("JavaScript", javascript),
        ("Console", console),
        ("Python", python),
        ("Crates", crates),
    ];
    for (language, lint) in linters {
        match lint() {
            Ok(()) => println!("PASS {language}"),
            Err(error) => {
                println!("FAIL {language}\n{error:#}");
                failed.push(language);
            }
        }
    }
    println!("NOT RUN Advisories: `cargo deny check advisories` needs to download their database");
    ensure!(failed.is_empty(), "the linters found faults in {}", failed.join(", "));
    Ok(())
}

/// The parts of `deny.toml` that depend on nothing but the lock file.
fn crates() -> Result<()> {
    let mut deny =
        Command::new(toolchains::conda_programs("cargo-deny", "interop/cargo-deny.txt")?.join("cargo-deny"));
    deny.current_dir(root()).args([
        "--workspace",
        "--locked",
        "check",
        "--deny=warnings",
        "--hide-inclusion-graph",
    ]);
    deny.args(["licenses", "bans", "sources"]).run(INSTALL_TIMEOUT).map(drop)
}

fn go() -> Result<()> {
    let differences = Command::new("gofmt").arg("-d").arg(root().join("interop/go")).run(INSTALL_TIMEOUT)?;
    ensure!(differences.is_empty(), "gofmt would change:\n{differences}");
    toolchains::go().args(["vet", "./..."]).run(INSTALL_TIMEOUT).map(drop)
}

/// Compiling is the check: javac runs with every warning as an error.
fn java() -> Result<()> {
    let jars = Jars::kafka()?;
    for entry in fs::read_dir(root().join("interop"))? {
        let entry = entry?;
        let folder = format!("interop/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() && !workspace::files(&folder, "java")?.is_empty() {
            jars.compile(&folder)?;
        }
    }
    Jars::streams()?.compile(crate::jvm::STREAMS_PROGRAMS)?;
    Jars::flink_sql()?.compile(crate::jvm::FLINK_SQL_PROGRAMS)?;
    for example in ["kafka-streams", "flink"] {
        Jars::of_example(example)?.compile(&format!("examples/{example}/src/main/java"))?;
    }
    Ok(())
}

fn javascript() -> Result<()> {
    let project = toolchains::node_project(true)?;
    let linter = |name: &str| Command::new(project.join("node_modules/.bin").join(name));
    linter("eslint").arg("--max-warnings=0").current_dir(&project).run(INSTALL_TIMEOUT)?;
    linter("tsc").current_dir(&project).run(INSTALL_TIMEOUT).map(drop)
}

/// The web console's source, and its tests.
fn console() -> Result<()> {
    let tests = toolchains::node_packages("console/lint", "interop/console", "--include=dev")?;
    for (folder, files) in
        [(root().join("crates/console"), "assets/**/*.{js,css,html}"), (tests.clone(), "*.js")]
    {
        let linter = |name: &str| {
            let mut command = Command::new(tests.join("node_modules/.bin").join(name));
            command.current_dir(&folder);
            command
        };
        linter("prettier")
            .args(["--check", files, "--config"])
            .arg(tests.join("package.json"))
            .run(INSTALL_TIMEOUT)?;
        linter("eslint")
            .args(["--max-warnings=0", "--config"])
            .arg(tests.join("eslint.config.js"))
            .run(INSTALL_TIMEOUT)?;
        linter("tsc").run(INSTALL_TIMEOUT)?;
    }
    Ok(())
}

fn python() -> Result<()> {
    let (linters, clients) = (toolchains::python("lint")?, toolchains::python("registry")?);
    let linter = |args: &[&str]| {
        let mut command = Command::new(&linters);
        command.arg("-m").args(args).current_dir(root().join("interop/python"));
        command
    };
    linter(&["ruff", "format", "--no-cache", "--diff"]).run(INSTALL_TIMEOUT)?;
    linter(&["ruff", "check", "--no-cache"]).run(INSTALL_TIMEOUT)?;
    let mut mypy = linter(&["mypy", "."]);
    mypy.arg("--python-executable").arg(clients).arg("--cache-dir").arg(cache("mypy"));
    mypy.run(INSTALL_TIMEOUT).map(drop)
}

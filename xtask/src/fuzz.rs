//! `cargo xtask fuzz`: coverage-guided fuzzing of the parsers that Kasen has of its own.
//!
//! Each target starts from `fuzz/saved/TARGET` and writes any input that fails there too, where
//! `cargo test` replays it from then on.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

/// They reach the codecs' unsafe code, so they get the address sanitizer, which needs a nightly compiler.
const SANITIZED: [&str; 2] = ["codec", "batch"];
const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";

#[derive(clap::Args)]
pub struct Args {
    /// The targets to run, which are the folders of fuzz/saved [default: all]
    targets: Vec<String>,
    /// How long each one runs: in CPU time, but for codec and batch
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

/// What libFuzzer has said of a run.
#[derive(Default)]
struct Totals {
    executions: u64,
    edges: u64,
}

pub fn run(args: Args) -> Result<()> {
    let known = known_targets()?;
    let targets = if args.targets.is_empty() { &known } else { &args.targets };
    for target in targets {
        ensure!(known.contains(target), "there is no target {target}; choose from {}", known.join(", "));
    }
    if targets.iter().any(|target| !SANITIZED.contains(&&**target)) {
        build_fuzzer()?;
    }
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for target in targets {
        let (corpus, saved) = (format!("fuzz/corpus/{target}"), format!("fuzz/saved/{target}"));
        fs::create_dir_all(workspace::root().join(&corpus))?;
        let command = if SANITIZED.contains(&&**target) { sanitized } else { plain };
        let mut fuzzer = command(target, [&corpus, &saved], args.seconds)?;
        fuzzer.current_dir(workspace::root()).arg("-print_final_stats=1");
        let (has_passed, Totals { executions, edges }) =
            follow(fuzzer.arg(format!("-artifact_prefix={saved}/")))?;
        let verdict = if has_passed { "PASS" } else { "FAIL" };
        rows.push(format!("{verdict} {target:<12} {executions:>11} executions {edges:>7} edges"));
        failed.extend((!has_passed).then_some(saved));
    }
    println!("{}", rows.join("\n"));
    ensure!(failed.is_empty(), "any inputs to blame are now in {}", failed.join(", "));
    Ok(())
}

fn known_targets() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace::root().join("fuzz/saved"))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

/// Cargo keeps what a wrapper has built apart, so the tests' own build stays as it is.
fn build_fuzzer() -> Result<()> {
    let mut build = workspace::cargo();
    build.env("RUSTC_WORKSPACE_WRAPPER", workspace::root().join("fuzz/parsers/instrument"));
    build.args(["build", "--workspace", "--example=fuzzer", "--features=kasen-fuzz-parsers/libfuzzer"]);
    build.run(INSTALL_TIMEOUT).map(drop)
}

fn plain(target: &str, inputs: [&str; 2], seconds: u32) -> Result<Command> {
    let mut fuzzer = Command::new(workspace::target().join("debug/examples/fuzzer"));
    fuzzer
        .env("FUZZ_TARGET", target)
        .env("FUZZ_SECONDS", seconds.to_string())
        .args(inputs)
        .arg("-max_len=4096");
    // These go by the clock. The program limits an input's CPU time itself.
    fuzzer.args(["-timeout=0", "-report_slow_units=1000000"]);
    let words = format!("fuzz/parsers/words/{target}.dict");
    if workspace::root().join(&words).try_exists()? {
        fuzzer.arg(format!("-dict={words}"));
    }
    Ok(fuzzer)
}

fn sanitized(target: &str, inputs: [&str; 2], seconds: u32) -> Result<Command> {
    let tools = workspace::installed(CARGO_FUZZ, &[], |folder| {
        let mut install = workspace::cargo();
        install.args(["install", "--locked", "--debug", CARGO_FUZZ, "--root"]).arg(folder);
        install.run(INSTALL_TIMEOUT).map(drop)
    })?;
    let mut fuzzer = Command::new("rustup");
    fuzzer.args(["run", "nightly"]).arg(tools.join("bin/cargo-fuzz"));
    fuzzer
        .args(["run", "--codegen-units=16", target])
        .args(inputs)
        .arg("--")
        .arg(format!("-max_total_time={seconds}"));
    // Just above the most that a batch may inflate to.
    fuzzer.args(["-malloc_limit_mb=160", "-timeout=20"]);
    Ok(fuzzer)
}

/// Shows the fuzzer's output as it comes, and tells whether it passed.
fn follow(fuzzer: &mut Command) -> Result<(bool, Totals)> {
    let started = fuzzer.stderr(Stdio::piped()).spawn();
    let mut child = started.with_context(|| format!("cannot start {}", fuzzer.get_program().display()))?;
    let mut totals = Totals::default();
    for line in BufReader::new(child.stderr.take().expect("it is piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        eprintln!("{line}");
        let number_after = |label| line.split_once(label)?.1.split_whitespace().next()?.parse().ok();
        totals.edges = number_after(" cov: ").unwrap_or(totals.edges);
        totals.executions = number_after("stat::number_of_executed_units:").unwrap_or(totals.executions);
    }
    Ok((child.wait()?.success(), totals))
}

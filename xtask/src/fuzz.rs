//! `cargo xtask fuzz`: coverage-guided fuzzing of the code that reads what clients send.
//!
//! Each fuzzer starts from `fuzz/saved/TARGET` and writes any input that fails there too, where
//! `cargo test` replays it from then on.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

const TARGETS: [&str; 2] = ["codec", "batch"];
const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";

#[derive(clap::Args)]
pub struct Args {
    /// The fuzzers to run
    #[arg(value_parser = PossibleValuesParser::new(TARGETS), default_values = TARGETS)]
    targets: Vec<String>,
    /// How long each one runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub fn run(args: Args) -> Result<()> {
    let tools = workspace::installed(CARGO_FUZZ, &[], |folder| {
        let mut install = workspace::cargo();
        install.args(["install", "--locked", "--debug", CARGO_FUZZ, "--root"]).arg(folder);
        install.run(INSTALL_TIMEOUT).map(drop)
    })?;
    for target in &args.targets {
        let (corpus, saved) = (format!("fuzz/corpus/{target}"), format!("fuzz/saved/{target}"));
        fs::create_dir_all(workspace::root().join(&corpus))?;
        // The address sanitizer needs a nightly compiler, and watches the codecs' unsafe code.
        let mut fuzzer = Command::new("rustup");
        fuzzer.current_dir(workspace::root()).args(["run", "nightly"]).arg(tools.join("bin/cargo-fuzz"));
        fuzzer.args(["run", "--codegen-units=16", target, &corpus, &saved, "--"]);
        fuzzer.arg(format!("-max_total_time={}", args.seconds)).arg(format!("-artifact_prefix={saved}/"));
        // Just above the most that a batch may inflate to.
        fuzzer.args(["-malloc_limit_mb=160", "-timeout=20"]);
        let status = fuzzer.status().context("cannot start rustup; fuzzing needs its nightly toolchain")?;
        ensure!(status.success(), "fuzzing {target} failed; any input to blame is now in {saved}");
    }
    Ok(())
}

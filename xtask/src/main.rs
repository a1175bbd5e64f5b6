//! Kasen's developer commands.

mod ask;
#[cfg(target_os = "linux")]
mod bench;
mod broker;
mod certificates;
#[cfg(target_os = "linux")]
mod chaos;
mod charts;
mod cluster;
mod cluster_state;
mod codegen;
mod conformance;
mod connectors;
mod dist;
mod fuzz;
mod host;
mod interop;
mod interrupt;
mod jvm;
mod lint;
mod local;
mod mirrors;
#[cfg(target_os = "linux")]
mod namespace;
mod process;
mod rest;
#[cfg(target_os = "linux")]
mod sandbox;
mod security;
mod servers;
mod stability;
mod stores;
mod talker;
mod toolchains;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Kasen's developer commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure Kasen beside Apache Kafka and the floor
    #[cfg(target_os = "linux")]
    Bench(bench::Args),
    /// Check that three nodes lose nothing under kills, pauses and network partitions
    #[cfg(target_os = "linux")]
    Chaos(chaos::Args),
    /// Draw the charts of docs/performance.md from its tables
    Charts,
    /// Start three local nodes, until Ctrl-C
    Cluster(local::Args),
    /// Declare Kafka's messages for kasen-wire, from the definitions in its client jar
    Codegen(codegen::Args),
    /// Run a folder of public test cases
    Conformance(conformance::Args),
    /// Make a release archive in target/dist
    Dist(dist::Args),
    /// Fuzz the parsers that Kasen has of its own
    Fuzz(fuzz::Args),
    /// Run other people's clients and tools against the real binary
    Interop(interop::Args),
    /// Check the Go, Java, JavaScript and Python sources with their usual linters, and the crates against deny.toml
    Lint,
    /// Check that three nodes with everything on lose nothing, and leak nothing, in an hour of faults
    #[cfg(target_os = "linux")]
    Soak(chaos::soak::Args),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        #[cfg(target_os = "linux")]
        Task::Bench(args) => bench::run(args)?,
        #[cfg(target_os = "linux")]
        Task::Chaos(args) => chaos::run(args)?,
        Task::Charts => charts::run()?,
        Task::Cluster(args) => local::run(args)?,
        Task::Codegen(args) => codegen::run(args)?,
        Task::Conformance(args) => conformance::run(args)?,
        Task::Dist(args) => dist::run(args)?,
        Task::Fuzz(args) => fuzz::run(args)?,
        Task::Interop(args) => return interop::run(args),
        Task::Lint => lint::run()?,
        #[cfg(target_os = "linux")]
        Task::Soak(args) => chaos::soak::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

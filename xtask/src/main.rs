//! Kasen's developer commands.

mod broker;
mod interop;
mod jvm;
mod process;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Kasen's developer commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run other people's clients and tools against the real binary
    Interop(interop::Args),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Interop(args) => return interop::run(args),
    }
    Ok(ExitCode::SUCCESS)
}

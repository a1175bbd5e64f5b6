//! The `kasen` command: its command line, and the wiring of the crates that do the work.

mod host;
mod logging;
mod recover;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "kasen", version, about)]
enum Command {
    /// Run a node
    Serve(serve::Args),
    #[command(flatten)]
    Cluster(kasen_cli::Command),
    /// Put a load on any Kafka-compatible cluster, and measure it
    Bench(kasen_bench::Args),
    /// Print a script that makes a shell complete kasen's commands
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    match run(&command_line().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// `recover` joins the `cluster` commands here, because it needs the broker, which they must not know.
fn command_line() -> clap::Command {
    Command::command().mut_subcommand("cluster", |cluster| cluster.subcommand(recover::command()))
}

fn run(matches: &ArgMatches) -> Result<()> {
    let cluster = matches.subcommand_matches("cluster");
    if let Some(matches) = cluster.and_then(|cluster| cluster.subcommand_matches(recover::NAME)) {
        return block_on(recover::run(matches));
    }
    match Command::from_arg_matches(matches)? {
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Cluster(command) => block_on(command.run()),
        Command::Bench(args) => block_on(kasen_bench::run(args)),
        Command::Completions { shell } => {
            // The generator would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "kasen", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// One thread is enough here: a node's connections run on threads of their own.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of standard input cannot be cancelled, so waiting for it could hang the exit.
    runtime.shutdown_background();
    outcome
}

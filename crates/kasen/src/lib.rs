//! The `kasen` command as a library, for building the same binary with connectors and SQL functions of your own.
//!
//! ```no_run
//! use kasen::sql::{Function, Type, Value};
//!
//! fn main() -> std::process::ExitCode {
//!     let double = |args: &[Value]| Ok(Value::Double(2.0 * args[0].double()));
//!     kasen::Kasen::new()
//!         .function(Function::new("TWICE", "Twice the number.", &[Type::Double], Type::Double, double))
//!         .run()
//! }
//! ```
//!
//! All nodes of a cluster must have the same additions.

#![warn(missing_docs)]

pub mod connect;
mod demo;
mod logging;
mod recover;
mod serve;
mod services;
pub mod sql;
mod surroundings;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use kasen_connect::plugin::Plugin;

/// The command, with what has been added to it.
#[derive(Default)]
#[must_use]
pub struct Kasen {
    connectors: Vec<Plugin>,
    functions: Vec<kasen_sql::functions::Addition>,
}

#[derive(Parser)]
#[command(name = "kasen", version, about)]
enum Command {
    /// Run a node
    Serve(serve::Args),
    /// Run a temporary node with a live example, to look at in the console
    Demo(demo::Args),
    #[command(flatten)]
    Cluster(kasen_cli::Command),
    /// Put a load on any Kafka-compatible cluster, and measure it
    Bench(kasen_bench::Args),
    /// Print a script that makes a shell complete kasen's commands
    Completions { shell: clap_complete::Shell },
}

impl Kasen {
    /// With all that is built in.
    pub fn new() -> Kasen {
        Kasen::default()
    }

    /// Adds a connector that brings records in.
    pub fn source<S: connect::Source>(mut self) -> Kasen {
        self.connectors.push(Plugin::source::<S>());
        self
    }

    /// Adds a connector that takes records out.
    pub fn sink<S: connect::Sink>(mut self) -> Kasen {
        self.connectors.push(Plugin::sink::<S>());
        self
    }

    /// Adds a function to SQL, and to `kasen sql test`.
    pub fn function(mut self, function: sql::Function) -> Kasen {
        self.functions.push(function.0);
        self
    }

    /// Does what the process's arguments say. Call it once, outside any async runtime.
    pub fn run(self) -> ExitCode {
        match run(self, &command_line().get_matches()) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error:#}");
                ExitCode::FAILURE
            }
        }
    }
}

/// `recover` joins the `cluster` commands here, because it needs the broker, which they must not know.
fn command_line() -> clap::Command {
    Command::command().mut_subcommand("cluster", |cluster| cluster.subcommand(recover::command()))
}

fn run(Kasen { connectors, functions }: Kasen, matches: &ArgMatches) -> Result<()> {
    kasen_sql::functions::add(functions)
        .map_err(|name| anyhow!("SQL has a function {name} already; give yours another name"))?;
    let cluster = matches.subcommand_matches("cluster");
    if let Some(matches) = cluster.and_then(|cluster| cluster.subcommand_matches(recover::NAME)) {
        return block_on(recover::run(matches));
    }
    match Command::from_arg_matches(matches)? {
        Command::Serve(args) => block_on(serve::run(args, [kasen_connectors::all(), connectors].concat())),
        Command::Demo(args) => block_on(demo::run(args, [kasen_connectors::all(), connectors].concat())),
        Command::Cluster(command) => block_on(command.run()),
        Command::Bench(args) => block_on(kasen_bench::run(args)),
        Command::Completions { shell } => {
            // The generator would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "kasen", &mut script);
            match io::stdout().write_all(&script) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                written => Ok(written?),
            }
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

//! `kasen sql`: a shell, scripts, and tests of scripts.

pub mod entity;
mod rows;
mod session;
mod shell;
mod test;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use session::Session;

use crate::{Output, Target, key_value};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Run these statements, and exit
    #[arg(short, long, value_name = "STATEMENTS", conflicts_with = "file", allow_hyphen_values = true)]
    execute: Option<String>,

    /// Run the statements in this file, and exit
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// Define a variable; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = key_value)]
    define: Vec<(String, String)>,

    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run test cases without a cluster
    Test(test::Args),
}

pub async fn run(args: Args) -> Result<()> {
    if let Some(Action::Test(test)) = args.action {
        return test::run(&test, args.output);
    }
    let variables = args.define.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
    let mut session = Session::new(args.target.api()?, variables, args.output);
    match (args.execute, args.file) {
        (Some(script), _) => session.run(&script, 0).await,
        (_, Some(path)) => session.run_file(&path, 0).await,
        _ if io::stdin().is_terminal() => shell::run(session).await,
        _ => session.run(&read_text(io::stdin()).context("cannot read standard input")?, 0).await,
    }
}

fn read_text(source: impl Read) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytes::new(source)).map(|text| text.replace("\r\n", "\n"))
}

fn read_file(path: &Path) -> Result<String> {
    File::open(path).and_then(read_text).with_context(|| format!("cannot read {}", path.display()))
}

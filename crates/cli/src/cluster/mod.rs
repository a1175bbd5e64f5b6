//! `kasen cluster`.

mod render;
mod status;

use anyhow::{Result, ensure};
use kasen_client::Admin;
use status::Status;

use crate::output::Output;
use crate::target::{Target, connect};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show brokers, the quorum and partitions' health; exits non-zero if anything is wrong
    Status,
}

pub async fn run(Args { action: Action::Status, target, output }: Args) -> Result<()> {
    let status = Status::gather(&Admin::new(&connect(&target.config()?).await?)).await?;
    let printed = output.print(&status, render::render);
    ensure!(status.problems.is_empty(), "the cluster is not healthy: {}", status.problems.join("; "));
    printed
}

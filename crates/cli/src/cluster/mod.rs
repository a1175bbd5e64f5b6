//! `kasen cluster`.

mod balance;
mod decommission;
mod follow;
mod render;
mod status;

use anyhow::{Result, ensure};
use kasen_client::Admin;
use status::Status;

use crate::{Family, Output};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show brokers, the quorum and partitions' health; exits non-zero if anything is wrong
    Status,
    /// Even out replicas and leaders now, or show the plan for that
    Balance(balance::Args),
    /// Move every replica off a node, and remove it from the cluster
    Decommission(decommission::Args),
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    match action {
        Action::Status => show_status(&target.admin().await?, output).await,
        Action::Balance(args) => balance::run(&target.api()?, args, output).await,
        Action::Decommission(args) => decommission::run(&target.api()?, args, output).await,
    }
}

async fn show_status(admin: &Admin, output: Output) -> Result<()> {
    let status = Status::gather(admin).await?;
    let printed = output.print(&status, render::render);
    ensure!(status.problems.is_empty(), "the cluster is not healthy: {}", status.problems.join("; "));
    printed
}

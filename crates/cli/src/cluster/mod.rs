//! `kasen cluster`.

mod balance;
mod decommission;
mod findings;
mod follow;
mod render;
mod status;

use anyhow::{Result, ensure};

use status::Status;

use crate::{Family, Output, Target};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show brokers, the quorum partitions' health and findings; exits non-zero if anything is wrong
    Status,
    /// Even out replicas and leaders now, or show the plan for that
    Balance(balance::Args),
    /// Move every replica off a node, and remove it from the cluster
    Decommission(decommission::Args),
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    match action {
        Action::Status => show_status(&target, output).await,
        Action::Balance(args) => balance::run(&target.api()?, args, output).await,
        Action::Decommission(args) => decommission::run(&target.api()?, args, output).await,
    }
}

async fn show_status(target: &Target, output: Output) -> Result<()> {
    let mut status = Status::gather(&target.admin().await?).await?;
    status.findings = findings::gather(target, status.cluster_id.as_deref()).await;
    let printed = output.print(&status, render::render);
    ensure!(status.problems.is_empty(), "the cluster is not healthy: {}", status.problems.join("; "));
    printed
}

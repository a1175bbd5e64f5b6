//! `kasen cluster`.

mod render;
mod status;

use anyhow::{Result, ensure};
use status::Status;

use crate::Family;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show brokers, the quorum and partitions' health; exits non-zero if anything is wrong
    Status,
}

pub async fn run(Family { action: Action::Status, target, output }: Family<Action>) -> Result<()> {
    let status = Status::gather(&target.admin().await?).await?;
    let printed = output.print(&status, render::render);
    ensure!(status.problems.is_empty(), "the cluster is not healthy: {}", status.problems.join("; "));
    printed
}

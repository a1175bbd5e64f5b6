//! `kasen group`.

mod describe;
mod reset;

use anyhow::Result;
use kasen_client::{Admin, GroupListing};
use kasen_inspect::span::partitions_of;
use serde::Serialize;
use serde_json::json;

use crate::Family;
use crate::output::{Output, or_dash, table};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Reset(reset::Args),
    /// Delete a group that has no members
    Delete {
        group: String,
        /// Delete only its offsets in this topic
        #[arg(short, long)]
        topic: Option<String>,
    },
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let admin = target.admin().await?;
    match action {
        Action::List => list(&admin, output).await,
        Action::Describe { group } => describe::run(&admin, &group, output).await,
        Action::Reset(args) => reset::run(&admin, args, output).await,
        Action::Delete { group, topic } => delete(&admin, &group, topic.as_deref(), output).await,
    }
}

#[derive(Serialize)]
struct Listed {
    group: String,
    state: String,
    protocol_type: String,
    group_type: String,
}

async fn list(admin: &Admin, output: Output) -> Result<()> {
    let listed = |it: GroupListing| Listed {
        group: it.id,
        state: it.state,
        protocol_type: it.protocol_type,
        group_type: it.group_type,
    };
    output.print(&Vec::from_iter(admin.list_groups().await?.into_iter().map(listed)), |groups| {
        let cell = |text: &String| or_dash(Some(text).filter(|text| !text.is_empty()));
        table(
            ["GROUP", "STATE", "TYPE", "PROTOCOL"],
            groups.iter().map(|it| [&it.group, &it.state, &it.protocol_type, &it.group_type].map(cell)),
        )
    })
}

async fn delete(admin: &Admin, group: &str, topic: Option<&str>, output: Output) -> Result<()> {
    match topic {
        Some(topic) => admin.delete_group_offsets(group, &partitions_of(admin, topic).await?).await?,
        None => admin.delete_group(group).await?,
    }
    output.print(&json!({ "group": group, "topic": topic, "deleted": true }), |_| match topic {
        Some(topic) => format!("Deleted the offsets of group {group} in {topic}"),
        None => format!("Deleted group {group}"),
    })
}

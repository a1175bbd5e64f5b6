//! `kasen topic`.

mod describe;
mod restore;
mod skew;

use anyhow::Result;
use clap::value_parser;
use kasen_client::{Admin, ConfigChange, ErrorCode, NewTopic, Resource, TopicDescription};
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, count, table};
use crate::{Family, key_value};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Create a topic
    Create(Create),
    /// List topics
    List {
        /// Include those that the cluster keeps for itself
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's partitions, offsets and settings
    Describe {
        topic: String,
        /// Include the settings that the topic inherits
        #[arg(long)]
        all_configs: bool,
    },
    /// Change a topic's settings, or add partitions
    Alter(Alter),
    /// Delete a topic and its records
    Delete {
        topic: String,
        /// Succeed if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
    /// Show how evenly records are spread and why, and try other partition counts, hashes and keys
    Skew(skew::Args),
    /// Rebuild a tiered topic from the bucket alone, or list those that it holds
    Restore(restore::Args),
}

#[derive(clap::Args)]
pub struct Create {
    topic: String,
    /// [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the cluster's default.replication.factor]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A topic setting (repeatable)
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = key_value)]
    configs: Vec<(String, String)>,
    /// Succeed, changing nothing, if the topic exists
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("changes").required(true).multiple(true))]
pub struct Alter {
    topic: String,
    /// Grow to this many partitions, which changes where keys go
    #[arg(short, long, group = "changes", value_name = "COUNT", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a topic setting (repeatable)
    #[arg(short, long = "config", group = "changes", value_name = "KEY=VALUE", value_parser = key_value)]
    configs: Vec<(String, String)>,
    /// Return a setting to the value that it inherits (repeatable)
    #[arg(long = "delete-config", group = "changes", value_name = "KEY")]
    deleted: Vec<String>,
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let admin = target.admin();
    match action {
        Action::Create(args) => create(&admin.await?, args, output).await,
        Action::List { internal } => list(&admin.await?, internal, output).await,
        Action::Describe { topic, all_configs } => {
            describe::run(&admin.await?, &topic, all_configs, output).await
        }
        Action::Alter(args) => alter(&admin.await?, args, output).await,
        Action::Delete { topic, if_exists } => delete(&admin.await?, &topic, if_exists, output).await,
        Action::Skew(args) => skew::run(&target, args, output).await,
        Action::Restore(args) => restore::run(&target.api()?, args, output).await,
    }
}

/// Whether the change was made. The `excused` error means that it was not needed.
fn changed(result: kasen_client::Result<()>, excused: Option<ErrorCode>) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(error) if excused.is_some() && error.code() == excused => Ok(false),
        Err(error) => Err(error.into()),
    }
}

async fn create(admin: &Admin, args: Create, output: Output) -> Result<()> {
    let name = &args.topic;
    let topic = NewTopic::new(name);
    let topic = args.partitions.into_iter().fold(topic, NewTopic::partitions);
    let topic = args.replication_factor.into_iter().fold(topic, NewTopic::replication_factor);
    let topic = args.configs.into_iter().fold(topic, |topic, (key, value)| topic.config(key, value));
    let excused = args.if_not_exists.then_some(ErrorCode::TOPIC_ALREADY_EXISTS);
    let created = changed(admin.create_topic(&topic).await, excused)?;
    output.print(&json!({ "topic": name, "created": created }), |_| {
        if created { format!("Created topic {name}") } else { format!("Topic {name} exists already") }
    })
}

async fn delete(admin: &Admin, name: &str, if_exists: bool, output: Output) -> Result<()> {
    let deleted =
        changed(admin.delete_topic(name).await, if_exists.then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    output.print(&json!({ "topic": name, "deleted": deleted }), |_| {
        if deleted { format!("Deleted topic {name}") } else { format!("There is no topic {name}") }
    })
}

async fn alter(admin: &Admin, args: Alter, output: Output) -> Result<()> {
    let name = &args.topic;
    let set = args.configs.into_iter().map(|(key, value)| ConfigChange::set(key, value));
    let changes: Vec<_> = set.chain(args.deleted.into_iter().map(ConfigChange::delete)).collect();
    let present = admin.describe_topic(name).await?.partitions.len() as i32;
    let partitions = args.partitions.unwrap_or(present);
    // What is likeliest to be refused goes first, and what cannot be undone last.
    anyhow::ensure!(partitions >= present, "topic {name} has {present} partitions, and can only gain more");
    if !changes.is_empty() {
        admin.alter_config(&Resource::Topic(name.clone()), &changes).await?;
    }
    if partitions > present {
        admin.add_partitions(name, partitions).await?;
    }
    output.print(
        &json!({ "topic": name, "partitions": partitions, "changed_configs": changes.len() }),
        |_| {
            let (added, changed) =
                (count(partitions - present, "partition"), count(changes.len(), "setting"));
            format!("Altered topic {name}: added {added}, changed {changed}")
        },
    )
}

#[derive(Serialize)]
struct Listed {
    topic: String,
    partitions: usize,
    replication_factor: usize,
    internal: bool,
}

async fn list(admin: &Admin, internal: bool, output: Output) -> Result<()> {
    let listed = |topic: TopicDescription| Listed {
        partitions: topic.partitions.len(),
        replication_factor: topic.partitions.first().map_or(0, |partition| partition.replicas.len()),
        internal: topic.internal,
        topic: topic.name,
    };
    let topics = admin.list_topics().await?.into_iter().filter(|topic| internal || !topic.internal);
    output.print(&Vec::from_iter(topics.map(listed)), |topics| {
        let row =
            |it: &Listed| [it.topic.clone(), it.partitions.to_string(), it.replication_factor.to_string()];
        table(["TOPIC", "PARTITIONS", "REPLICAS"], topics.iter().map(row))
    })
}

//! Internal to Kasen: the commands that talk to a cluster.
//!
//! Most use only `kasen-client`, and so work against any Kafka-compatible cluster. The others call Kasen's HTTP API.

mod acl;
mod api;
mod cluster;
mod connector;
mod consume;
mod demo;
mod format;
mod group;
mod mirror;
mod output;
mod produce;
mod quota;
mod schema;
mod sql;
mod target;
mod topic;
mod transaction;
mod user;

use anyhow::Result;

pub use demo::Demo;
pub use output::{Output, ReaderLeft, progress};
pub use target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create, inspect, change, delete and restore topics
    Topic(Family<topic::Action>),
    /// Send lines, or the records of a CSV, JSON or XML file
    Produce(Box<produce::Args>),
    /// Print a topic's records, one per line
    Consume(consume::Args),
    /// Inspect consumer groups and their lag, and move their offsets
    Group(Family<group::Action>),
    /// Register, check, list and copy schemas
    Schema(Family<schema::Action>),
    /// Create, inspect and steer connectors
    Connector(Family<connector::Action>),
    /// Copy another cluster at its own offsets, fail over, and go back
    Mirror(Box<Family<mirror::Action>>),
    /// Run streaming SQL: a shell, a script, or tests
    Sql(Box<sql::Args>),
    /// Inspect transactions, and abort one that holds up readers
    Transaction(Family<transaction::Action>),
    /// Check a cluster's health, balance it, and remove nodes
    Cluster(Family<cluster::Action>),
    /// Create and delete users, and change their passwords
    User(Family<user::Action>),
    /// Say who may do what
    Acl(Family<acl::Action>),
    /// Limit the rates of users, client ids and addresses
    Quota(Family<quota::Action>),
}

// A command with several actions. A doc comment here would show in its help.
#[derive(clap::Args)]
pub struct Family<A: clap::Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let outcome = match self {
            Command::Topic(args) => topic::run(args).await,
            Command::Produce(args) => produce::run(*args).await,
            Command::Consume(args) => consume::run(args).await,
            Command::Group(args) => group::run(args).await,
            Command::Schema(args) => schema::run(args).await,
            Command::Connector(args) => connector::run(args).await,
            Command::Mirror(args) => mirror::run(*args).await,
            Command::Sql(args) => sql::run(*args).await,
            Command::Transaction(args) => transaction::run(args).await,
            Command::Cluster(args) => cluster::run(args).await,
            Command::User(args) => user::run(args).await,
            Command::Acl(args) => acl::run(args).await,
            Command::Quota(args) => quota::run(args).await,
        };
        outcome.or_else(|error| if error.is::<output::ReaderLeft>() { Ok(()) } else { Err(error) })
    }
}

/// Reads a `KEY=VALUE` argument.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn user_name(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give a name"),
        _ if text.starts_with("User:") => Err("give the name alone, without User:"),
        _ => Ok(text.to_owned()),
    }
}

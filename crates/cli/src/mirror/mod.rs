//! `kasen mirror`.

mod status;
mod tail;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use kasen_properties::providers::{Files, LIST, resolve_references};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::status::Status;
use crate::Family;
use crate::api::{Api, is_passing};
use crate::output::{Output, count, progress, visible};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Action {
    /// Copy another cluster's topics at their own offsets, with their settings, groups, ACLs and schemas
    Create {
        #[command(flatten)]
        definition: Definition,
        /// Change nothing: list the topics, and what cannot be carried
        #[arg(long)]
        dry_run: bool,
    },
    /// List the mirrors, with their lag
    List,
    /// Show a mirror's partitions, and why any is not copied
    Describe { name: String },
    /// Change a mirror's address, login, topics or pace
    Alter {
        name: String,
        /// Other addresses of the same cluster
        #[arg(long, value_name = "HOST:PORT")]
        source: Option<String>,
        /// The topics to add from now on; those that are copied stay so
        #[arg(long, value_name = "REGEX")]
        topics: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Make mirrored topics writable, once they have all that the source has
    Promote {
        name: String,
        /// Only these; otherwise all, which ends the mirror
        #[arg(long, value_name = "REGEX")]
        topics: Option<String>,
        /// Go ahead with what has been copied, whatever the source does
        #[arg(long)]
        force: bool,
        /// How long the source must be seen to stand still [default: 3000]
        #[arg(long, value_name = "MS", conflicts_with = "force")]
        quiet_ms: Option<u64>,
        /// How long to wait for the lag to reach zero
        #[arg(long, value_name = "SECONDS", default_value_t = 600)]
        timeout: u32,
    },
    /// After a failover, make this cluster's topics copies of the ones that were promoted from them
    Reverse(tail::Args),
    /// Delete a mirror whose topics have been promoted
    Delete {
        name: String,
        /// Also delete the topics that it still copies, with their records
        #[arg(long)]
        with_topics: bool,
    },
}

#[derive(clap::Args)]
pub struct Definition {
    name: String,
    /// Brokers of the other cluster, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    source: String,
    /// The topics to copy, now and when they appear; it must match whole names
    #[arg(long, value_name = "REGEX")]
    topics: String,
    #[command(flatten)]
    options: Options,
    /// Do not carry groups' offsets
    #[arg(long)]
    no_groups: bool,
    /// Do not carry ACLs
    #[arg(long)]
    no_acls: bool,
    /// Do not carry schemas, and leave the registry here writable
    #[arg(long)]
    no_schemas: bool,
}

#[derive(clap::Args)]
pub struct Options {
    /// TLS and the login for the source, in Kafka's client keys; the files that it names must be on every node
    #[arg(long, value_name = "FILE")]
    source_config: Option<PathBuf>,
    /// The most that each broker here fetches in a second; 0 for no limit
    #[arg(long, value_name = "BYTES")]
    throttle: Option<u64>,
    /// How often topics, settings, groups' offsets and ACLs are carried [default: 5000]
    #[arg(long, value_name = "MS")]
    interval_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Creation {
    name: String,
    source_cluster: String,
    topics: Vec<String>,
    not_carried: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Promoted {
    topics: Vec<String>,
    aborted_in: Vec<String>,
    notes: Vec<String>,
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let mirrors = Mirrors(target.api()?);
    match action {
        Action::Create { definition, dry_run } => {
            let creation = mirrors.create(&definition, json!({ "dry_run": dry_run })).await?;
            output.print(&creation, |it| {
                let verb = if dry_run { "would copy" } else { "copies" };
                let summary = format!("Mirror {} {verb} {}", it.name, count(it.topics.len(), "topic"));
                let topics = it.topics.iter().map(|topic| format!("  {topic}"));
                lines([summary].into_iter().chain(topics).chain(it.not_carried.iter().cloned()))
            })
        }
        Action::List => output.print(&mirrors.0.get("mirrors").await?, status::render_list),
        Action::Describe { name } => output.print(&mirrors.describe(&name).await?, status::render),
        Action::Alter { name, source, topics, options } => {
            let body = options.added_to(json!({ "source": source, "topics": topics }))?;
            let status: Status = mirrors.call(Method::POST, &[&name], Some(&body)).await?;
            output.print(&status, |_| format!("Altered mirror {name}"))
        }
        Action::Promote { name, topics, force, quiet_ms, timeout } => {
            let body = json!({ "topics": topics, "force": force, "quiet_ms": quiet_ms });
            promote(&mirrors, &name, &body, Duration::from_secs(timeout.into()), output).await
        }
        Action::Reverse(args) => tail::reverse(&mirrors, &target, args, output).await,
        Action::Delete { name, with_topics } => {
            let query = [("with_topics", if with_topics { "true" } else { "false" })];
            let url = mirrors.0.locate(&["api", "v1", "mirrors", &name], &query)?;
            let answer: Value = mirrors.0.send(Method::DELETE, url, None).await?;
            output.print(&answer, |_| format!("Deleted mirror {name}"))
        }
    }
}

async fn promote(
    mirrors: &Mirrors,
    name: &str,
    body: &Value,
    patience: Duration,
    output: Output,
) -> Result<()> {
    // Fails at once if the node cannot be reached.
    let lag = mirrors.describe(name).await?.lag;
    let (deadline, copied) = (Instant::now() + patience, progress("Copied", lag));
    let promoted: Promoted = loop {
        match mirrors.call(Method::POST, &[name, "promote"], Some(body)).await {
            Err(error) if is_passing(&error) && Instant::now() < deadline => {
                let left = mirrors.describe(name).await.ok().and_then(|status| status.lag);
                copied.set_position(lag.zip(left).map_or(0, |(lag, left)| lag.saturating_sub(left)));
                copied.suspend(|| eprintln!("waiting: {error}"));
                tokio::time::sleep(10 * POLL).await;
            }
            Err(error) if is_passing(&error) => {
                return Err(anyhow!(
                    "{error} Try again with a longer --timeout, or see what --force gives up."
                ));
            }
            outcome => break outcome?,
        }
    };
    drop(copied);
    output.print(&promoted, |it| {
        let summary = format!("Promoted {}", count(it.topics.len(), "topic"));
        let aborted =
            it.aborted_in.iter().map(|partition| format!("Aborted the open transactions of {partition}"));
        lines([summary].into_iter().chain(aborted).chain(it.notes.iter().cloned()))
    })
}

struct Mirrors(Api);

impl Mirrors {
    /// Without a time limit of its own, since the node bounds each of these.
    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<T> {
        let url = self.0.locate(&[&["api", "v1", "mirrors"], path].concat(), &[])?;
        self.0.open(method, url, body, None).await?.json().await
    }

    async fn describe(&self, name: &str) -> Result<Status> {
        self.0.send(Method::GET, self.0.locate(&["api", "v1", "mirrors", name], &[])?, None).await
    }

    async fn create(&self, definition: &Definition, mut body: Value) -> Result<Creation> {
        let Definition { name, source, topics, options, no_groups, no_acls, no_schemas } = definition;
        for (key, text) in [("name", name), ("source", source), ("topics", topics)] {
            body[key] = json!(text);
        }
        for (key, is_left_out) in [("groups", no_groups), ("acls", no_acls), ("schemas", no_schemas)] {
            body[key] = json!(!is_left_out);
        }
        self.call(Method::POST, &[], Some(&options.added_to(body)?)).await
    }
}

impl Options {
    fn added_to(&self, mut body: Value) -> Result<Value> {
        (body["throttle"], body["interval_ms"]) = (json!(self.throttle), json!(self.interval_ms));
        if let Some(path) = &self.source_config {
            body["client"] = json!(client_properties(path).with_context(|| format!("cannot use {path:?}"))?);
        }
        Ok(body)
    }
}

/// References to secrets are resolved here, since a node reads none for a mirror. `--source` gives the address.
fn client_properties(path: &PathBuf) -> Result<BTreeMap<String, String>> {
    let mut properties = BTreeMap::from_iter(kasen_properties::read_properties(&std::fs::read(path)?)?);
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let files = Files { read: |path| std::fs::read(path), real_path: |path| std::fs::canonicalize(path) };
    resolve_references(&mut properties, &Vec::from_iter(variables), files)?;
    properties.retain(|key, _| !key.starts_with(LIST) && key != "bootstrap.servers");
    Ok(properties)
}

fn lines(all: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(all.into_iter().map(visible)).join("\n")
}

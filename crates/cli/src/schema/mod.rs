//! `kasen schema`.

mod copy;
pub mod registry;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kasen_formats::SchemaType;
use registry::{Entry, Reference, Registry};
use reqwest::Method;
use serde_json::{Value, json};

use crate::Family;
use crate::output::{count, or_dash, table, visible};

const LEVELS: [&str; 7] =
    ["NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the subjects, each with its latest version
    List {
        /// Only the subjects that begin with this
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        /// List every version, deleted ones too
        #[arg(long)]
        all: bool,
    },
    /// Print a schema
    Show {
        #[arg(required_unless_present = "id")]
        subject: Option<String>,
        /// [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        version: Option<i32>,
        #[arg(long, conflicts_with_all = ["subject", "version"])]
        id: Option<i32>,
    },
    /// Register a schema as a subject's next version, unless it is one already
    Register(Proposal),
    /// Say whether a schema could be registered, and if not, why
    Check(Proposal),
    /// Delete a subject or a version. Records can still be read by its id
    Delete {
        subject: String,
        #[arg(long, value_name = "NUMBER")]
        version: Option<i32>,
        /// Remove for good what has been deleted, so that its records can no longer be read
        #[arg(long)]
        permanent: bool,
    },
    /// Show or set what a new version is checked for
    Compatibility {
        #[arg(value_parser = LEVELS, ignore_case = true)]
        level: Option<String>,
        /// [default: the whole registry]
        #[arg(long)]
        subject: Option<String>,
    },
    /// Show or set whether schemas may be registered
    Mode {
        #[arg(value_parser = ["READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"], ignore_case = true)]
        mode: Option<String>,
        /// [default: the whole registry]
        #[arg(long)]
        subject: Option<String>,
        /// Import although there are schemas already
        #[arg(long, requires = "mode")]
        force: bool,
    },
    /// Copy another registry into this one, with its ids, versions and settings
    Copy(copy::Args),
}

#[derive(clap::Args)]
pub struct Proposal {
    /// For a topic's values, TOPIC-value
    subject: String,
    file: PathBuf,
    /// [default: by the file's extension: .avsc, .proto or .json]
    #[arg(long = "type", value_enum, value_name = "TYPE")]
    kind: Option<Kind>,
    /// A schema that it imports or names; without a version, the latest (repeatable)
    #[arg(long = "reference", value_name = "NAME=SUBJECT[@VERSION]", value_parser = reference)]
    references: Vec<Reference>,
    /// Count schemas as the same that differ only in an order that means nothing
    #[arg(long)]
    normalize: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Avro,
    Protobuf,
    Json,
}

fn reference(text: &str) -> Result<Reference, &'static str> {
    let (name, target) = text.split_once('=').ok_or("write it as NAME=SUBJECT or NAME=SUBJECT@VERSION")?;
    let numbered =
        target.rsplit_once('@').and_then(|(subject, version)| Some((subject, version.parse().ok()?)));
    let (subject, version) = numbered.unwrap_or((target, -1));
    Ok(Reference { name: name.to_owned(), subject: subject.to_owned(), version })
}

impl Proposal {
    fn read(&self) -> Result<Entry> {
        let extension = self.file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let kind = match (self.kind, &*extension) {
            (Some(Kind::Avro), _) | (None, "avsc") => SchemaType::Avro,
            (Some(Kind::Protobuf), _) | (None, "proto") => SchemaType::Protobuf,
            (Some(Kind::Json), _) | (None, "json") => SchemaType::Json,
            _ => anyhow::bail!(
                "the name of {} does not show the schema's type; give --type",
                self.file.display()
            ),
        };
        let entry = Entry { references: self.references.clone(), ..Entry::from_file(&self.file, kind)? };
        Ok(entry)
    }
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let registry = Registry(target.api()?.into());
    match action {
        Action::List { prefix, all } => {
            let query = [("subjectPrefix", &*prefix), (if all { "deleted" } else { "latestOnly" }, "true")];
            let entries: Vec<Entry> = registry.get(&["schemas"], &query).await?;
            let row = |it: &Entry| {
                let state = if it.deleted { "deleted" } else { "live" };
                [
                    it.subject.clone(),
                    or_dash(it.version),
                    or_dash(it.id),
                    it.schema_type.to_string(),
                    state.to_owned(),
                ]
            };
            output.print(&entries, |entries| {
                table(["SUBJECT", "VERSION", "ID", "TYPE", "STATE"], entries.iter().map(row))
            })
        }
        Action::Show { subject, version, id } => {
            let version = version.map_or("latest".to_owned(), |number| number.to_string());
            let entry = match id {
                Some(id) => registry.by_id(id).await?,
                None => registry.version(&subject.unwrap_or_default(), &version).await?,
            };
            output.print(&entry, |entry| {
                Vec::from_iter(entry.schema.lines().map(|line| visible(line.replace('\t', "    "))))
                    .join("\n")
            })
        }
        Action::Register(proposal) => {
            let entry = registry.register(&proposal.subject, &proposal.read()?, proposal.normalize).await?;
            output.print(&entry, |it| {
                format!(
                    "Version {} of {} has the id {}",
                    or_dash(it.version),
                    proposal.subject,
                    or_dash(it.id)
                )
            })
        }
        Action::Check(proposal) => {
            let path = ["compatibility", "subjects", &proposal.subject, "versions"];
            let query = [("verbose", "true"), ("normalize", &proposal.normalize.to_string())];
            let verdict: Value =
                registry.call(Method::POST, &path, &query, Some(json!(proposal.read()?))).await?;
            let reasons = verdict["messages"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let reasons = visible(Vec::from_iter(reasons).join("; "));
            ensure!(verdict["is_compatible"] == true, "{} would refuse it: {reasons}", proposal.subject);
            output.print(&verdict, |_| format!("It is compatible with {}", proposal.subject))
        }
        Action::Delete { subject, version, permanent } => {
            let number = version.map(|number| number.to_string());
            let path = Vec::from_iter(
                ["subjects", &subject].into_iter().chain(number.iter().flat_map(|it| ["versions", it])),
            );
            let gone: Value =
                registry.call(Method::DELETE, &path, &[("permanent", &permanent.to_string())], None).await?;
            let versions = gone.as_array().cloned().unwrap_or_else(|| vec![gone]);
            let report = json!({ "subject": subject, "versions": versions, "permanent": permanent });
            output.print(&report, |_| {
                format!(
                    "Deleted {} of {subject}{}",
                    count(versions.len(), "version"),
                    if permanent { " for good" } else { "" }
                )
            })
        }
        Action::Compatibility { level, subject } => {
            let config = setting(
                &registry,
                "config",
                subject.as_deref(),
                level.map(|it| json!({ "compatibility": it })),
                false,
            )
            .await?;
            output.print(&config, |it| visible(it["compatibilityLevel"].as_str().unwrap_or("-").to_owned()))
        }
        Action::Mode { mode, subject, force } => {
            let mode =
                setting(&registry, "mode", subject.as_deref(), mode.map(|it| json!({ "mode": it })), force)
                    .await?;
            output.print(&mode, |it| visible(it["mode"].as_str().unwrap_or("-").to_owned()))
        }
        Action::Copy(args) => {
            copy::run(args, &registry, output).await.context("the copy is incomplete, and may be run again")
        }
    }
}

/// Makes the change if there is one, and returns what is in force.
async fn setting(
    registry: &Registry,
    kind: &str,
    subject: Option<&str>,
    change: Option<Value>,
    force: bool,
) -> Result<Value> {
    let path = Vec::from_iter([kind].into_iter().chain(subject));
    if change.is_some() {
        registry.call::<Value>(Method::PUT, &path, &[("force", &force.to_string())], change).await?;
    }
    registry.get(&path, &[("defaultToGlobal", "true")]).await
}

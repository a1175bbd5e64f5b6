//! `kasen connector`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::api::Api;
use crate::output::{table, visible};
use crate::sql::entity::{list, listed, text};
use crate::{Family, key_value};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the connectors, and how they are
    List,
    /// Show a connector's settings, tasks and topics
    Describe { name: String },
    /// Create a connector
    Create {
        name: String,
        #[command(flatten)]
        settings: Given,
        /// Only check the settings, and try the other side
        #[arg(long)]
        dry_run: bool,
    },
    /// Change some of a connector's settings
    Alter {
        name: String,
        #[command(flatten)]
        settings: Given,
        /// Remove a setting (repeatable)
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
    },
    /// Delete a connector. Its offsets stay, for one of the same name
    Delete { name: String },
    /// Hold a connector's tasks
    Pause { name: String },
    /// Let a connector that is paused or stopped go on
    Resume { name: String },
    /// End a connector's tasks, so that its offsets can be changed
    Stop { name: String },
    /// Start a connector's tasks again
    Restart { name: String },
    /// Show how far a connector has come
    Offsets {
        name: String,
        /// Forget it, so that the connector starts afresh. It must be stopped
        #[arg(long)]
        reset: bool,
    },
    /// List the kinds of connector, or the settings of one
    Plugins { class: Option<String> },
}

#[derive(clap::Args)]
pub struct Given {
    /// Settings as JSON, perhaps under "config", or as a properties file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// One setting, which wins over the file (repeatable)
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = key_value)]
    config: Vec<(String, String)>,
}

impl Given {
    /// The command names the connector, whatever the file says.
    fn read(self) -> Result<Map<String, Value>> {
        let of_file =
            |path: &PathBuf| read_file(path).with_context(|| format!("cannot read {}", path.display()));
        let mut settings = self.file.as_ref().map(of_file).transpose()?.unwrap_or_default();
        settings.remove("name");
        settings.extend(self.config.into_iter().map(|(key, value)| (key, value.into())));
        Ok(settings)
    }
}

fn read_file(path: &Path) -> Result<Map<String, Value>> {
    let mut bytes = Vec::new();
    kasen_formats::files::decoded(std::fs::File::open(path)?, None)
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Ok(kasen_properties::read_properties(&bytes)?
            .into_iter()
            .map(|(key, value)| (key, value.into()))
            .collect());
    }
    let mut document: Map<String, Value> = serde_json::from_slice(&bytes)?;
    match document.remove("config") {
        None => Ok(document),
        Some(Value::Object(settings)) if !document.contains_key("initial_state") => Ok(settings),
        Some(_) => bail!("\"config\" must be an object of settings, with no \"initial_state\" beside it"),
    }
}

async fn call(api: &Api, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
    api.send(method, api.locate(path, &[])?, body.as_ref()).await
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let api = target.api()?;
    let on = async |method, name: &str, part: &[&str], body| {
        call(&api, method, &[&["connectors", name], part].concat(), body).await
    };
    let done = |name: &str, what: &str| {
        output.print(&json!({ "name": name, "done": what }), |_| {
            visible(format!("The connector {name} is {what}."))
        })
    };
    match action {
        Action::List => {
            let url = api.locate(&["connectors"], &[("expand", "status")])?;
            output.print(&api.send::<Map<String, Value>>(Method::GET, url, None).await?, |all| {
                table(["CONNECTOR", "TYPE", "STATE", "TASKS"], all.values().map(|it| summary(&it["status"])))
            })
        }
        Action::Describe { name } => {
            let get = async |part| on(Method::GET, &name, &[part], None).await;
            let whole = json!({
                "config": get("config").await?,
                "status": get("status").await?,
                "topics": get("topics").await?[&name]["topics"],
            });
            output.print(&whole, |it| {
                let settings = it["config"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| [key.clone(), text(value)]);
                format!(
                    "{}\n\nTopics: {}\n\n{}",
                    status(&it["status"]),
                    text(&it["topics"]),
                    table(["SETTING", "VALUE"], settings)
                )
            })
        }
        Action::Create { name, settings, dry_run: true } => {
            check(&api, settings.read()?).await.and_then(|()| done(&name, "valid"))
        }
        Action::Create { name, settings, .. } => {
            call(
                &api,
                Method::POST,
                &["connectors"],
                Some(json!({ "name": name, "config": settings.read()? })),
            )
            .await?;
            done(&name, "created")
        }
        Action::Alter { name, settings, unset } => {
            let changes = Value::from_iter(
                settings.read()?.into_iter().chain(unset.into_iter().map(|key| (key, Value::Null))),
            );
            ensure!(changes != json!({}), "give a file, --config or --unset");
            on(Method::PATCH, &name, &["config"], Some(changes)).await.and_then(|_| done(&name, "changed"))
        }
        Action::Delete { name } => {
            on(Method::DELETE, &name, &[], None).await.and_then(|_| done(&name, "deleted"))
        }
        Action::Pause { name } => {
            on(Method::PUT, &name, &["pause"], None).await.and_then(|_| done(&name, "paused"))
        }
        Action::Resume { name } => {
            on(Method::PUT, &name, &["resume"], None).await.and_then(|_| done(&name, "resumed"))
        }
        Action::Stop { name } => {
            on(Method::PUT, &name, &["stop"], None).await.and_then(|_| done(&name, "stopped"))
        }
        Action::Restart { name } => {
            on(Method::POST, &name, &["restart"], None).await.and_then(|_| done(&name, "restarted"))
        }
        Action::Offsets { name, reset: true } => {
            on(Method::DELETE, &name, &["offsets"], None).await.and_then(|_| done(&name, "reset"))
        }
        Action::Offsets { name, .. } => output
            .print(&on(Method::GET, &name, &["offsets"], None).await?, |it| {
                listed(&it["offsets"], [("PARTITION", "partition"), ("OFFSET", "offset")])
            }),
        Action::Plugins { class: None } => {
            output.print(&call(&api, Method::GET, &["connector-plugins"], None).await?, |all| {
                listed(
                    all,
                    [("NAME", "name"), ("TYPE", "type"), ("GUARANTEE", "guarantee"), ("SUMMARY", "summary")],
                )
            })
        }
        Action::Plugins { class: Some(class) } => output.print(
            &call(&api, Method::GET, &["connector-plugins", &class, "config"], None).await?,
            |all| {
                listed(
                    all,
                    [
                        ("SETTING", "name"),
                        ("NEEDED", "required"),
                        ("DEFAULT", "default_value"),
                        ("MEANING", "documentation"),
                    ],
                )
            },
        ),
    }
}

async fn check(api: &Api, settings: Map<String, Value>) -> Result<()> {
    let class = settings.get("connector.class").map(text).context("the settings have no connector.class")?;
    let verdict = call(
        api,
        Method::PUT,
        &["connector-plugins", class.trim(), "config", "validate"],
        Some(settings.into()),
    )
    .await?;
    let values = list(&verdict["configs"]).iter().map(|it| &it["value"]);
    let faults = Vec::from_iter(values.flat_map(|it| {
        list(&it["errors"]).iter().map(move |error| format!("{}: {}", text(&it["name"]), text(error)))
    }));
    ensure!(faults.is_empty(), "{}", visible(faults.join(". ")));
    Ok(())
}

fn summary(status: &Value) -> [String; 4] {
    let tasks = Vec::from_iter(list(&status["tasks"]).iter().map(|it| text(&it["state"])));
    [text(&status["name"]), text(&status["type"]), text(&status["connector"]["state"]), tasks.join(",")]
}

pub fn status(status: &Value) -> String {
    let [name, kind, state, _] = summary(status);
    let tasks = listed(
        &status["tasks"],
        [("TASK", "id"), ("STATE", "state"), ("ON", "worker_id"), ("ERROR", "trace")],
    );
    format!("{}\n\n{tasks}", visible(format!("The {kind} {name} is {state}.")))
}

//! Kafka Connect's REST API. SQL's statements about connectors take the same way, with the same checks.

mod definitions;
mod offsets;
mod plugins;
mod routes;
mod stages;
mod status;

use std::fmt::Display;
use std::sync::Arc;

use kasen_http::Visitor;
use kasen_wire::ErrorCode;
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::book::{Book, Connector, Target};
use crate::{Node, Service, plugin};

/// What a caller asks for. A configuration is an object of settings.
#[derive(Clone, Debug)]
pub enum Action {
    List {
        with_status: bool,
        with_info: bool,
    },
    /// With Kafka Connect's document: `name`, `config`, and perhaps `initial_state`.
    Create(Json),
    /// Of the connector of this name.
    On(String, Verb),
    Plugins {
        connectors_only: bool,
    },
    PluginSettings(String),
    Validate(String, Json),
}

#[derive(Clone, Debug)]
pub enum Verb {
    Info,
    Config,
    Put(Json),
    Patch(Json),
    Delete,
    Status,
    Tasks,
    TaskStatus(String),
    Resume,
    Pause,
    Stop,
    Restart { includes_tasks: bool, only_failed: bool },
    RestartTask(String),
    Topics,
    ForgetTopics,
    Offsets,
    AlterOffsets(Json),
    ResetOffsets,
}

/// An HTTP status, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

type Result<T> = std::result::Result<T, Refusal>;

/// A status, and a document unless that is null.
type Answer = (u16, Json);

impl Refusal {
    fn new(status: u16, message: impl Display) -> Refusal {
        Refusal { status, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Refusal {
        Refusal::new(400, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Refusal {
        Refusal::new(503, message)
    }
}

impl From<kasen_service::Error> for Refusal {
    fn from(error: kasen_service::Error) -> Refusal {
        Refusal::unavailable(error)
    }
}

impl From<kasen_client::Error> for Refusal {
    fn from(error: kasen_client::Error) -> Refusal {
        Refusal::new(if error.is_retriable() || error.code().is_none() { 503 } else { 400 }, error)
    }
}

impl From<plugin::Error> for Refusal {
    fn from(error: plugin::Error) -> Refusal {
        Refusal::unavailable(error)
    }
}

impl Action {
    /// What it needs on the cluster, and for a change what the audit log calls it.
    fn needs(&self) -> (Operation, Option<&'static str>) {
        let change = |name| (Operation::AlterConfigs, Some(name));
        let verb = match self {
            Action::Create(_) => return change("CreateConnector"),
            // It reaches files, secrets and other servers as a connector would.
            Action::Validate(..) => return (Operation::AlterConfigs, None),
            Action::List { with_info: true, .. } => return (Operation::DescribeConfigs, None),
            Action::On(_, verb) => verb,
            _ => return (Operation::Describe, None),
        };
        match verb {
            Verb::Status | Verb::TaskStatus(_) | Verb::Topics | Verb::Offsets => (Operation::Describe, None),
            Verb::Info | Verb::Config | Verb::Tasks => (Operation::DescribeConfigs, None),
            Verb::Put(_) | Verb::Patch(_) => change("AlterConnector"),
            Verb::Delete => change("DeleteConnector"),
            Verb::Resume => change("ResumeConnector"),
            Verb::Pause => change("PauseConnector"),
            Verb::Stop => change("StopConnector"),
            Verb::Restart { .. } | Verb::RestartTask(_) => change("RestartConnector"),
            Verb::ForgetTopics => change("ResetConnectorTopics"),
            Verb::AlterOffsets(_) | Verb::ResetOffsets => change("AlterConnectorOffsets"),
        }
    }
}

impl Service {
    pub async fn call(&self, visitor: Visitor, action: Action) -> Result<Answer> {
        let (operation, change) = action.needs();
        if !visitor.may(operation, ResourceType::Cluster, CLUSTER_NAME) {
            return Err(Refusal::new(
                403,
                format_args!("{} needs an ACL that allows {operation} on the cluster", visitor.principal()),
            ));
        }
        let name = match &action {
            Action::Plugins { connectors_only } => {
                return Ok((200, plugins::list(&self.site, *connectors_only)));
            }
            Action::PluginSettings(class) => return plugins::settings(&self.site, class).map(|it| (200, it)),
            Action::On(name, _) => name.clone(),
            Action::Create(document) => document["name"].as_str().unwrap_or_default().to_owned(),
            _ => String::new(),
        };
        let work = async move |node: Arc<Node>| {
            let answer = perform(&node, &visitor, action).await?;
            change.inspect(|it| {
                visitor.note_change(it, format!("Connector:{name}"), String::new(), ErrorCode::NONE)
            });
            Ok(answer)
        };
        self.node()?.run(work).await
    }
}

async fn perform(node: &Arc<Node>, visitor: &Visitor, action: Action) -> Result<Answer> {
    let (name, verb) = match action {
        Action::List { with_status, with_info } => {
            return Ok((200, status::list(node, with_status, with_info).await?));
        }
        Action::Create(document) => return definitions::create(node, visitor, document).await,
        Action::Validate(class, config) => {
            return Ok((200, plugins::validate(node, visitor, &class, config).await?));
        }
        Action::On(name, Verb::Put(config)) => return definitions::put(node, visitor, name, config).await,
        Action::On(name, verb) => (name, verb),
        Action::Plugins { .. } | Action::PluginSettings(_) => unreachable!("it needs no running service"),
    };
    let connector = find(&*node.book.newest().await?, &name)?;
    let steer =
        async |target, status| definitions::steer(node, &name, target).await.map(|()| (status, Json::Null));
    let document = match verb {
        Verb::Info => status::info(node, &name, &connector),
        Verb::Config => Json::from_iter(node.site.masked(&connector.config)),
        Verb::Tasks => status::tasks(node, &name, &connector),
        Verb::Status => status::of(node, &name, &connector).await,
        Verb::TaskStatus(task) => {
            status::of(node, &name, &connector).await["tasks"][task_of(&connector, &task)?].take()
        }
        Verb::Topics => offsets::topics(node, &name).await?,
        Verb::ForgetTopics => return offsets::forget_topics(node, &name).await.map(|()| (202, Json::Null)),
        Verb::Offsets => offsets::list(node, &name, &connector).await?,
        Verb::AlterOffsets(document) => offsets::alter(node, &name, &connector, Some(document)).await?,
        Verb::ResetOffsets => offsets::alter(node, &name, &connector, None).await?,
        Verb::Patch(changes) => return definitions::patch(node, visitor, name, &connector, changes).await,
        Verb::Delete => return definitions::delete(node, name).await.map(|()| (204, Json::Null)),
        Verb::Resume => return steer(Target::Running, 202).await,
        Verb::Pause => return steer(Target::Paused, 202).await,
        Verb::Stop => return steer(Target::Stopped, 204).await,
        Verb::RestartTask(task) => {
            return definitions::restart(node, &name, vec![task_of(&connector, &task)?])
                .await
                .map(|()| (204, Json::Null));
        }
        Verb::Restart { includes_tasks, only_failed } => {
            // A connector is nothing but its tasks here, so they restart either way.
            let before = status::of(node, &name, &connector).await;
            let chosen = (0..connector.tasks())
                .filter(|task| !only_failed || before["tasks"][task]["state"] == "FAILED");
            definitions::restart(node, &name, chosen.collect()).await?;
            let is_plain = !includes_tasks && !only_failed;
            return Ok(if is_plain {
                (204, Json::Null)
            } else {
                (202, status::of(node, &name, &connector).await)
            });
        }
        Verb::Put(_) => unreachable!("it needs no connector"),
    };
    Ok((200, document))
}

fn find(book: &Book, name: &str) -> Result<Arc<Connector>> {
    if let Some(cause) = book.unreadable.get(name) {
        return Err(Refusal::unavailable(format_args!(
            "this node cannot read the connector {name}, since {cause}; upgrade it, or ask another"
        )));
    }
    book.connectors
        .get(name)
        .cloned()
        .ok_or_else(|| Refusal::new(404, format_args!("Connector {name} not found")))
}

fn task_of(connector: &Connector, task: &str) -> Result<usize> {
    let number =
        task.parse().ok().filter(|it| *it < connector.tasks() && connector.target != Target::Stopped);
    number.ok_or_else(|| Refusal::new(404, "The connector has no such task"))
}

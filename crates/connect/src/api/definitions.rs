//! Creating, changing, steering and deleting connectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use kasen_http::Visitor;
use kasen_wire::NodeId;
use kasen_wire::access::Operation;
use serde_json::Value as Json;

use super::{Answer, Refusal, Result, find, offsets, status};
use crate::blueprint::{Blueprint, Config};
use crate::book::{Book, Connector, Target};
use crate::peers::Question;
use crate::plugin::{self, Error, Explain, Setting};
use crate::{HIDDEN, Node, task};

const MAX_CONNECTORS: usize = 1000;
const MAX_NAME_BYTES: usize = 200;
const MAX_CONFIG_BYTES: usize = 256 << 10;
const MAX_SETTINGS: usize = 2000;

/// What checking a configuration has found.
pub struct Verdict {
    /// Whether it is a source, how many tasks it has, and where they may run.
    pub shape: std::result::Result<(bool, usize, Vec<NodeId>), Vec<Error>>,
    pub declared: BTreeMap<String, Setting>,
}

enum Expect {
    Absent(Target),
    Anything,
    Version(u64),
}

pub fn read_config(document: Json) -> Result<Config> {
    let Json::Object(settings) = document else {
        return Err(Refusal::invalid("A configuration is an object of settings"));
    };
    let mut config = Config::new();
    for (key, value) in settings {
        match value {
            Json::Null => None,
            Json::String(text) => config.insert(key, text),
            Json::Bool(_) | Json::Number(_) => config.insert(key, value.to_string()),
            _ => {
                return Err(Refusal::invalid(format_args!(
                    "{key}: it must be a string, and a list has commas between its items"
                )));
            }
        };
    }
    if config.len() > MAX_SETTINGS
        || config.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_CONFIG_BYTES
    {
        return Err(Refusal::invalid(format_args!(
            "A configuration has at most {MAX_SETTINGS} settings and {} KiB",
            MAX_CONFIG_BYTES >> 10
        )));
    }
    Ok(config)
}

/// Reads the configuration and tries the other side, on a thread that may wait.
pub async fn examine(node: &Arc<Node>, visitor: &Visitor, config: Config) -> Result<Verdict> {
    let (node, visitor) = (node.clone(), visitor.clone());
    let work = async move || {
        let reading = node.site.read(&config);
        let shape = match reading.blueprint {
            Ok(blueprint) => match try_out(&node, &visitor, &blueprint).await {
                Ok(()) => Ok((blueprint.plugin.is_source, blueprint.tasks(), blueprint.nodes)),
                Err(fault) => Err(vec![reading.secrets.scrub(fault)]),
            },
            Err(faults) => Err(faults),
        };
        Verdict { shape, declared: reading.declared }
    };
    kasen_service::on_worker(move || kasen_service::block_on(work()).map_err(Refusal::unavailable)).await
}

async fn try_out(node: &Node, visitor: &Visitor, blueprint: &Blueprint) -> plugin::Result<()> {
    let settings = &blueprint.pipeline.settings;
    let written = if blueprint.plugin.is_source {
        &["errors.deadletterqueue.topic.name", "topic", "kafka.topic"][..]
    } else {
        &["errors.deadletterqueue.topic.name"]
    };
    for key in written {
        settings
            .optional(key)
            .into_iter()
            .try_for_each(|topic| task::require(visitor, Operation::Write, topic))
            .of_setting(key)?;
    }
    if !blueprint.plugin.is_source {
        settings
            .list("topics")
            .iter()
            .try_for_each(|topic| task::require(visitor, Operation::Read, topic))
            .of_setting("topics")?;
    }
    let brokers = node.host.brokers();
    if !blueprint.nodes.is_empty() && !blueprint.nodes.iter().any(|it| brokers.contains(it)) {
        return Err(settings.fault("tasks.nodes", "none of them is a broker that is up"));
    }
    // What only other nodes can reach is not this one's to try.
    if blueprint.nodes.is_empty() || blueprint.nodes.contains(&node.host.node()) {
        blueprint.check().await
    } else {
        Ok(())
    }
}

pub async fn create(node: &Arc<Node>, visitor: &Visitor, mut document: Json) -> Result<Answer> {
    let fields = document.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    if let Some(unknown) =
        fields.into_iter().find(|key| !["name", "config", "initial_state", "tasks", "type"].contains(key))
    {
        return Err(Refusal::invalid(format_args!(
            "{unknown} belongs within \"config\", beside the connector's \"name\""
        )));
    }
    let Some(name) = document["name"].as_str().map(|it| it.trim().to_owned()) else {
        return Err(Refusal::invalid("The body needs a \"name\" and a \"config\""));
    };
    let target =
        serde_json::from_value(document["initial_state"].as_str().unwrap_or("RUNNING").to_uppercase().into());
    let target = target.map_err(|_| Refusal::invalid("initial_state: it is RUNNING, PAUSED or STOPPED"))?;
    store(node, visitor, name, read_config(document["config"].take())?, Expect::Absent(target)).await
}

pub async fn put(node: &Arc<Node>, visitor: &Visitor, name: String, config: Json) -> Result<Answer> {
    store(node, visitor, name, read_config(config)?, Expect::Anything).await
}

pub async fn patch(
    node: &Arc<Node>,
    visitor: &Visitor,
    name: String,
    old: &Connector,
    changes: Json,
) -> Result<Answer> {
    let Json::Object(changes) = changes else {
        return Err(Refusal::invalid("The body is an object of settings"));
    };
    let merged = old.config.clone().into_iter().map(|(key, value)| (key, Json::from(value))).chain(changes);
    store(node, visitor, name, read_config(merged.collect())?, Expect::Version(old.version)).await
}

fn check_name(name: &str, config: &Config) -> Result<()> {
    if ["", ".", ".."].contains(&name)
        || name != name.trim()
        || name.len() > MAX_NAME_BYTES
        || name.contains(char::is_control)
    {
        return Err(Refusal::invalid(format_args!(
            "name: it has 1 to {MAX_NAME_BYTES} bytes, with no control character and no space at either end"
        )));
    } else if config.get("name").is_some_and(|it| it.trim() != name) {
        return Err(Refusal::invalid("name: the configuration has another than the connector"));
    }
    Ok(())
}

fn admit(book: &Book, name: &str, expect: &Expect) -> Result<Option<Arc<Connector>>> {
    let old = match find(book, name) {
        Err(refusal) if refusal.status == 404 => None,
        found => Some(found?),
    };
    match (expect, &old) {
        (Expect::Absent(_), Some(_)) => {
            Err(Refusal::new(409, format_args!("Connector {name} already exists")))
        }
        (Expect::Version(version), old) if old.as_ref().is_none_or(|it| it.version != *version) => {
            Err(Refusal::new(409, "The connector has been changed meanwhile; send it again"))
        }
        (_, None) if book.connectors.len() >= MAX_CONNECTORS => Err(Refusal::invalid(format_args!(
            "There are {MAX_CONNECTORS} connectors, which is the limit; delete one"
        ))),
        _ => Ok(old),
    }
}

async fn store(
    node: &Arc<Node>,
    visitor: &Visitor,
    name: String,
    mut config: Config,
    expect: Expect,
) -> Result<Answer> {
    check_name(&name, &config)?;
    config.insert("name".to_owned(), name.clone());
    let old = admit(&*node.book.newest().await?, &name, &expect)?;
    for (key, value) in config.iter_mut().filter(|(_, value)| *value == HIDDEN) {
        let stored = old.as_ref().and_then(|it| it.config.get(key).cloned());
        *value = stored.ok_or_else(|| {
            Refusal::invalid(format_args!("{key}: {HIDDEN} stands for a stored secret, and there is none"))
        })?;
    }
    let (is_source, tasks, nodes) =
        examine(node, visitor, config.clone()).await?.shape.map_err(|faults| {
            Refusal::invalid(format_args!(
                "The configuration is invalid. {}",
                faults.iter().map(|it| it.to_string().trim_end_matches('.').to_owned()).join(". ")
            ))
        })?;
    let (owner, version) = ((visitor.principal().to_string(), visitor.address()), rand::random());
    let fresh = Connector {
        config,
        is_source,
        owner,
        target: Target::Running,
        version,
        restarts: vec![0; tasks],
        nodes,
        unfenced: 0,
    };
    let (own_name, expect) = (name.clone(), Arc::new(expect));
    let decide = move |book: &Book| {
        let (old, mut new) = (admit(book, &own_name, &expect)?, fresh.clone());
        match (&old, &*expect) {
            (Some(old), _) if old.is_source != new.is_source => {
                return Err(Refusal::invalid(format_args!(
                    "connector.class: {own_name} is a {}; delete it first",
                    old.kind()
                )));
            }
            // Tools that apply the same configuration again and again must not restart it.
            (Some(old), _)
                if (&old.config, &old.owner.0, old.tasks()) == (&new.config, &new.owner.0, new.tasks()) =>
            {
                return Ok((Vec::new(), (200, (**old).clone())));
            }
            // One task that follows one fences it by starting.
            (Some(old), _) => {
                (new.target, new.unfenced) =
                    (old.target, if old.writers().max(tasks) > 1 { old.writers() } else { 0 })
            }
            (None, Expect::Absent(target)) => new.target = *target,
            (None, _) => {}
        }
        Ok((vec![(own_name.clone(), Some(new.clone()))], (if old.is_some() { 200 } else { 201 }, new)))
    };
    let (code, connector) = change(node, decide).await?;
    Ok((code, status::info(node, &name, &connector)))
}

/// Stores a decision, and returns once the nodes that answer have acted on it.
async fn change<T: Send + 'static>(
    node: &Arc<Node>,
    decide: impl Fn(&Book) -> Result<(Vec<(String, Option<Connector>)>, T)> + Clone + Send + 'static,
) -> Result<T> {
    let (answer, is_stored) = node.book.change(decide).await?;
    if is_stored {
        node.ask_all::<()>(&Question::Settle).await;
    }
    Ok(answer)
}

async fn amend(
    node: &Arc<Node>,
    name: &str,
    edit: impl Fn(&mut Connector) + Clone + Send + 'static,
) -> Result<Arc<Connector>> {
    let name = name.to_owned();
    change(node, move |book| {
        let old = find(book, &name)?;
        let mut new = (*old).clone();
        edit(&mut new);
        Ok((Vec::from_iter((new != *old).then(|| (name.clone(), Some(new)))), old))
    })
    .await
}

pub async fn steer(node: &Arc<Node>, name: &str, target: Target) -> Result<()> {
    let old = amend(node, name, move |it| it.target = target).await?;
    if target == Target::Running { Ok(()) } else { fence(node, name, &old).await }
}

pub async fn restart(node: &Arc<Node>, name: &str, tasks: Vec<usize>) -> Result<()> {
    let count = move |it: &mut Connector| {
        for (_, count) in it.restarts.iter_mut().enumerate().filter(|(task, _)| tasks.contains(task)) {
            *count = count.wrapping_add(1);
        }
    };
    amend(node, name, count).await.map(drop)
}

/// It is stopped first, so that no task is left that a connector of the same name would not know of.
pub async fn delete(node: &Arc<Node>, name: String) -> Result<()> {
    steer(node, &name, Target::Stopped).await?;
    offsets::forget_topics(node, &name).await?;
    change(node, move |book| find(book, &name).map(|_| (vec![(name.clone(), None)], ()))).await
}

/// After it, not even a task on a node that is cut off can commit.
pub async fn fence(node: &Node, name: &str, connector: &Connector) -> Result<()> {
    for number in 0..connector.writers() {
        node.admin.fence_producer(&task::transactional_id(name, number)).await?;
    }
    Ok(())
}

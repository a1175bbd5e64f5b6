//! `SHOW`, and the routes that list. Each shows only what has a topic that the user may describe.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_http::error_response;
use kasen_sql::catalog::{Source, SourceKind};
use kasen_sql::functions::{self, Function, Pattern, Signature};
use kasen_sql::settings::PROPERTIES;
use kasen_sql::syntax::ast::{Listing, Name};
use kasen_sql::{Result, refuse, suggestion};
use serde_json::{Value, json};

use super::describe::{self, Survey};
use super::request::Script;
use crate::cluster::{Session, refusal};

pub async fn show(session: &Session, what: Listing, is_extended: bool, script: &Script) -> Result<Value> {
    Ok(match what {
        Listing::Sources(kind) if is_extended => describe::all(session, kind, true).await?,
        Listing::Sources(kind) => {
            let book = session.node.newest().await?;
            let sources =
                book.catalog.sources.values().filter(|it| it.kind == kind && session.sees(&it.topic));
            let name = if kind == SourceKind::Stream { "streams" } else { "tables" };
            json!({ "@type": name, name: Vec::from_iter(sources.map(|it| summary(it))) })
        }
        Listing::Topics { with_hidden } => topics(session, with_hidden, is_extended).await?,
        Listing::Queries => queries(session, is_extended).await?,
        Listing::Functions => {
            let entry = |it: &Function| json!({ "name": it.name, "type": kind_of(it), "category": it.group });
            json!({ "@type": "function_names", "functions": Vec::from_iter(functions::all().map(entry)) })
        }
        Listing::Types => {
            let book = session.node.newest().await?;
            json!({
                "@type": "type_list",
                "types": BTreeMap::from_iter(book.catalog.types.iter().map(|(name, it)| (name, describe::schema(&it.of)))),
            })
        }
        Listing::Properties => {
            let (settings, given) = (&script.settings, script.settings.given());
            let entry = |key| {
                json!({
                    "name": key,
                    "scope": "KSQL",
                    "value": settings.text(key),
                    "level": "QUERY",
                    "editable": true,
                })
            };
            json!({
                "@type": "properties",
                "properties": Vec::from_iter(PROPERTIES.iter().map(|it| entry(it.key))),
                "overwrittenProperties": Vec::from_iter(given.keys()),
                "defaultProperties": Vec::from_iter(PROPERTIES.iter().map(|it| it.key).filter(|key| !given.contains_key(*key))),
            })
        }
        Listing::Variables => {
            json!({
                "@type": "variables",
                "variables": Vec::from_iter(script.variables.iter().map(|(name, value)| json!({ "name": name, "value": value }))),
            })
        }
    })
}

fn summary(source: &Source) -> Value {
    json!({
        "type": source.kind,
        "name": source.name,
        "topic": source.topic,
        "keyFormat": source.key_encoding.format,
        "valueFormat": source.value_encoding.format,
        "isWindowed": source.window.is_some(),
    })
}

async fn topics(session: &Session, with_hidden: bool, is_extended: bool) -> Result<Value> {
    let (admin, mut readers) = (&session.node.admin, BTreeMap::<String, (usize, usize)>::new());
    for listed in if is_extended { admin.list_groups().await.map_err(refusal)? } else { Vec::new() } {
        let Ok(group) = admin.describe_group(&listed.id).await else { continue };
        let by_member = group
            .members
            .iter()
            .flat_map(|it| itertools::Itertools::unique(it.assignment.iter().map(|it| it.topic.to_string())));
        for (topic, members) in itertools::Itertools::counts(by_member) {
            let (consumers, groups) = readers.entry(topic).or_default();
            (*consumers, *groups) = (*consumers + members, *groups + 1);
        }
    }
    let mut all = admin.list_topics().await.map_err(refusal)?;
    all.retain(|it| session.sees(&it.name) && (with_hidden || !it.name.starts_with('_')));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    let entry = |topic: &kasen_client::TopicDescription| {
        let mut entry = json!({
            "name": topic.name,
            "replicaInfo": Vec::from_iter(topic.partitions.iter().map(|it| it.replicas.len())),
        });
        if is_extended {
            let (consumers, groups) = readers.get(&topic.name).copied().unwrap_or_default();
            (entry["consumerCount"], entry["consumerGroupCount"]) = (consumers.into(), groups.into());
        }
        entry
    };
    Ok(json!({
        "@type": if is_extended { "kafka_topics_extended" } else { "kafka_topics" },
        "topics": Vec::from_iter(all.iter().map(entry)),
    }))
}

async fn queries(session: &Session, is_extended: bool) -> Result<Value> {
    let survey = Survey::take(session).await?;
    if is_extended {
        return Ok(json!({
            "@type": "query_descriptions",
            "queryDescriptions": Vec::from_iter(survey.queries().map(|it| survey.description(it))),
        }));
    }
    let mut entries = Vec::from_iter(survey.queries().map(|query| survey.summary(query)));
    for (id, (statement, owner)) in
        survey.reports.iter().flat_map(|(_, report)| report).flat_map(|report| &report.pushes)
    {
        if session.may_control(owner) {
            entries.push(json!({
                "id": id, "queryString": statement, "sinks": [], "sinkKafkaTopics": [],
                "statusCount": { "RUNNING": 1 }, "queryType": "PUSH", "state": "RUNNING",
            }));
        }
    }
    Ok(json!({ "@type": "queries", "queries": entries }))
}

fn kind_of(function: &Function) -> String {
    format!("{:?}", function.kind()).to_uppercase()
}

pub fn function(name: &Name) -> Result<Value> {
    let Some(function) = functions::find(&name.text) else {
        refuse!(
            UnknownFunction at name.at,
            "there is no function {name}{}",
            suggestion(&name.text, functions::all().map(|it| it.name))
        );
    };
    let argument = |it: &Pattern| {
        json!({
            "name": "",
            "type": it.to_string(),
            "description": "",
            "isVariadic": matches!(it, Pattern::Many(_)),
        })
    };
    let form = |it: &Signature| {
        json!({
            "arguments": Vec::from_iter(it.parameters.iter().map(argument)),
            "returnType": it.returns.to_string(),
            "description": "",
        })
    };
    Ok(json!({
        "@type": "describe_function", "name": function.name, "description": function.about, "author": "", "version": "",
        "path": "internal", "type": kind_of(function), "functions": Vec::from_iter(function.signatures.iter().map(form)),
    }))
}

/// A statement is answered only when it has taken effect, so its status is what the catalogue shows.
pub async fn statuses(session: &Session) -> Result<Value> {
    let book = session.node.newest().await?;
    let sources = book.catalog.sources.values().filter(|it| session.sees(&it.topic));
    let made = sources
        .map(|it| format!("{}/`{}`/create", it.kind, it.name))
        .chain(book.catalog.types.keys().map(|it| format!("type/{it}/create")));
    Ok(json!({ "commandStatuses": BTreeMap::from_iter(made.map(|id| (id, "SUCCESS"))) }))
}

pub async fn status(session: &Session, [entity, name, action]: [String; 3]) -> Result<Response> {
    let (book, name) = (session.node.newest().await?, name.trim_matches('`'));
    let query =
        book.catalog.queries.get(name).filter(|it| it.topics().into_iter().all(|topic| session.sees(topic)));
    let exists = match &*entity {
        "type" => book.catalog.types.contains_key(name),
        _ => book
            .catalog
            .sources
            .get(name)
            .is_some_and(|it| it.kind.to_string() == entity && session.sees(&it.topic)),
    };
    let has_effect = match (&*entity, &*action) {
        ("terminate", _) => query.is_none(),
        ("pause" | "resume", _) => query.is_some_and(|it| it.is_paused == (entity == "pause")),
        (_, "drop") => !exists,
        _ => exists,
    };
    Ok(match has_effect {
        true => {
            Json(json!({ "status": "SUCCESS", "message": "The statement has taken effect", "queryId": null }))
                .into_response()
        }
        false => error_response(StatusCode::NOT_FOUND, "no such statement is in effect"),
    })
}

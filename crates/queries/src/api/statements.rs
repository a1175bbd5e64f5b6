//! `/ksql`: statements, one after another. Each takes effect whole, and the first that fails ends the request.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use kasen_service::Contents;
use kasen_sql::catalog::Entry;
use kasen_sql::define::Decision;
use kasen_sql::run::log_statement;
use kasen_sql::settings::Settings;
use kasen_sql::syntax::ast::{Change, Control, Statement};
use kasen_sql::syntax::{self, Piece};
use kasen_sql::{Position, Reason, Result, limits, refuse};
use kasen_wire::ErrorCode;
use kasen_wire::service_topics::MAX_SERVICE_RECORD_BYTES;
use serde_json::{Value, json};

use super::request::Script;
use super::{assertions, connectors, describe, error_body, listing, refused};
use crate::Failure;
use crate::book::Book;
use crate::cluster::Session;
use crate::peers::Request;

/// ksqlDB's code for a query that was sent to the wrong route.
const WRONG_ROUTE: u32 = 40002;

/// Of the answers to one request.
const MAX_ANSWER_BYTES: usize = 8 << 20;

pub async fn answer(session: Session, script: Script) -> Response {
    let outcome = session.node.clone().run(async move |_| Ok(run_all(&session, script).await)).await;
    outcome
        .unwrap_or_else(|error| Err(error_body(&error, None)))
        .map_or_else(refused, |entities| Json(entities).into_response())
}

/// So that a slip of the pen at the end leaves nothing half done. What is parsed is not kept, since it may be far
/// larger than its text.
fn check_all(mut script: Script) -> std::result::Result<Vec<(String, Position)>, Value> {
    let (text, mut all) = (std::mem::take(&mut script.text), Vec::new());
    for piece in syntax::split(&text) {
        let refusal = |error| error_body(&error, Some(piece.text));
        if all.len() == limits::STATEMENTS {
            let message = format!("a request has at most {} statements; split it", limits::STATEMENTS);
            return Err(refusal(Reason::Limit.because(message).at(piece.at)));
        } else if let (Statement::Select(_) | Statement::Print(_), _) = script.take(piece).map_err(refusal)? {
            let error =
                Reason::Clause.because("SELECT and PRINT have a route of their own; send it to /query");
            let mut body = refusal(error.at(piece.at));
            body["error_code"] = WRONG_ROUTE.into();
            return Err(body);
        }
        all.push((piece.text.to_owned(), piece.at));
    }
    Ok(all)
}

async fn run_all(session: &Session, script: Script) -> std::result::Result<Vec<Value>, Value> {
    let mut state = Script { text: String::new(), ..script.clone() };
    let all = session
        .node
        .blocking(|_| Ok(check_all(script)))
        .await
        .map_err(|error| error_body(&error, None))??;
    let (mut entities, mut bytes) = (Vec::new(), 0);
    for (given, at) in all {
        let outcome = async {
            if bytes > MAX_ANSWER_BYTES {
                refuse!(
                    Limit at at,
                    "the answers so far have more than {} MiB; send the rest apart",
                    MAX_ANSWER_BYTES >> 20
                );
            }
            let (statement, text) = state.take(Piece { text: &given, at })?;
            Ok(run(session, statement, &text, state.clone()).await?.map(|entity| (entity, text)))
        };
        match outcome.await {
            Ok(None) => {}
            Ok(Some((mut entity, text))) => {
                (entity["statementText"], entity["warnings"]) =
                    (connectors::discreet(&text).into(), json!([]));
                bytes += entity.to_string().len();
                entities.push(entity);
            }
            Err(error) => {
                let mut body = error_body(&session.discreet(error), Some(&given));
                body["entities"] = entities.into();
                return Err(body);
            }
        }
    }
    Ok(entities)
}

async fn run(session: &Session, statement: Statement, text: &str, script: Script) -> Result<Option<Value>> {
    let node = &session.node;
    Ok(Some(match statement {
        Statement::Change(change) => {
            change_catalog(session, Arc::from(change), text, script.settings).await?
        }
        Statement::InsertValues { target, columns, values } => {
            let (book, own) = (node.newest().await?, session.clone());
            let made = move |_: &_| {
                own.with_context(&book.catalog, &script.settings, "", |cx| {
                    cx.insert_values(&target, &columns, &values)
                })
            };
            let (topic, record) = node.blocking(made).await?;
            return node.produce(&topic, &[record]).await.remove(0).map(|()| None);
        }
        Statement::Show { what, is_extended } => listing::show(session, what, is_extended, &script).await?,
        Statement::Describe { name, is_extended } => describe::one(session, &name, is_extended).await?,
        Statement::DescribeAll { kind, is_extended } => describe::all(session, kind, is_extended).await?,
        Statement::DescribeFunction(name) => listing::function(&name)?,
        Statement::Explain(statement) => {
            describe::explain(session, *statement, text, script.settings).await?
        }
        Statement::ExplainQuery(id) => describe::explain_query(session, &id).await?,
        Statement::Assert(assertion) => assertions::check(session, &assertion).await?,
        Statement::Connector(statement) => connectors::run(session, statement).await?,
        Statement::RunScript(_) => {
            refuse!(Unsupported, "a node reads no files for a client; RUN SCRIPT is for the shell, kasen sql")
        }
        Statement::Set { .. } | Statement::Define { .. } | Statement::Select(_) | Statement::Print(_) => {
            return Ok(None);
        }
    }))
}

pub async fn close(session: &Session, id: &str) -> Result<()> {
    let answers =
        session.node.ask_all::<bool>(&Request::Close { id: id.to_owned(), user: session.owner() }).await;
    if answers.iter().any(|(_, answer)| matches!(answer, Ok(true))) {
        return Ok(());
    }
    answers.into_iter().try_for_each(|(_, answer)| answer.map(drop))?;
    refuse!(UnknownSource, "there is no push query {}", kasen_sql::shortened(id))
}

async fn change_catalog(
    session: &Session,
    change: Arc<Change>,
    text: &str,
    settings: Settings,
) -> Result<Value> {
    let node = &session.node;
    let decision = match &*change {
        Change::Control { action: Control::Terminate, id: Some(id) }
            if id.text.to_uppercase().starts_with("TRANSIENT_") =>
        {
            close(session, &id.text).await?;
            Decision { message: "Query terminated.".to_owned(), ..Decision::default() }
        }
        Change::Create { .. } | Change::CreateAs { .. } | Change::InsertInto { .. } => {
            provide_log(session).await?;
            decide(session, change.clone(), text, settings).await?
        }
        _ => decide(session, change.clone(), text, settings).await?,
    };
    // So that what has been terminated writes nothing after the answer, and no node lags in what it knows.
    if !decision.entries.is_empty() {
        node.ask_all::<()>(&Request::Settle).await;
    }
    if let Some(topic) = &decision.doomed_topic {
        let partly = |error: kasen_sql::Error| {
            error.reason.because(format_args!(
                "it is dropped, but its topic {topic} or its subjects are left: {error}"
            ))
        };
        session.delete_topic(topic).await.map_err(partly)?;
    }
    Ok(json!({
        "@type": "currentStatus",
        "commandId": command_id(&change),
        "commandStatus": { "status": "SUCCESS", "message": decision.message, "queryId": decision.query_id },
        "commandSequenceNumber": node.ledger.known().map_or(0, |book| book.catalog.query_count),
    }))
}

async fn provide_log(session: &Session) -> Result<()> {
    let text = log_statement();
    let Statement::Change(change) = syntax::parse(Piece::whole(&text))? else {
        unreachable!("it is a definition")
    };
    decide(&session.node.own_session(), Arc::from(change), &text, Settings::default()).await.map(drop)
}

async fn decide(session: &Session, change: Arc<Change>, text: &str, settings: Settings) -> Result<Decision> {
    let (own, resource, statement) =
        (session.clone(), format!("Sql:{}", command_id(&change)), text.to_owned());
    let decide = move |book: &Book| {
        let decided = book
            .for_changing()
            .and_then(|catalog| own.with_context(catalog, &settings, &statement, |cx| cx.decide(&change)));
        let decision = decided
            .and_then(|decision| check_limits(&own, book, &decision).map(|()| decision))
            .map_err(Failure)?;
        Ok::<_, Failure>((decision.entries.clone(), decision))
    };
    let (decision, is_stored) = session.node.ledger.change(decide).await.map_err(|it| it.0)?;
    if is_stored {
        session.audit("SqlStatement", resource, text, ErrorCode::NONE);
    }
    Ok(decision)
}

fn check_limits(session: &Session, book: &Book, decision: &Decision) -> Result<()> {
    let (queries, most) = (&book.catalog.queries, session.node.limits.max_persistent_queries);
    let is_large =
        |entry: &Entry| Book::encode(entry).1.is_some_and(|value| value.len() > MAX_SERVICE_RECORD_BYTES / 2);
    if decision.query_id.as_ref().is_some_and(|id| !queries.contains_key(id)) && queries.len() >= most {
        refuse!(
            Limit,
            "there are {most} persistent queries, as many as sql.max.persistent.queries allows; terminate one"
        );
    } else if decision.entries.iter().any(is_large) {
        refuse!(
            Limit,
            "with all its types spelled out, this takes more than {} MiB to store; split it",
            MAX_SERVICE_RECORD_BYTES >> 21
        );
    }
    Ok(())
}

fn command_id(change: &Change) -> String {
    match change {
        Change::Create { head, .. } | Change::CreateAs { head, .. } => {
            format!("{}/`{}`/create", head.kind, head.name)
        }
        Change::InsertInto { target, .. } => format!("stream/`{target}`/create"),
        Change::Alter { kind, name, .. } => format!("{kind}/`{name}`/alter"),
        Change::Drop { kind, name, .. } => format!("{kind}/`{name}`/drop"),
        Change::CreateType { name, .. } => format!("type/{name}/create"),
        Change::DropType { name, .. } => format!("type/{name}/drop"),
        Change::Control { action, id } => format!(
            "{}/{}/execute",
            format!("{action:?}").to_lowercase(),
            id.as_ref().map_or("ALL", |it| &it.text)
        ),
    }
}

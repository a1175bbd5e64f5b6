//! `DESCRIBE` and `EXPLAIN`.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use kasen_client::OffsetSpec;
use kasen_sql::catalog::{Column, Query, Role, Source, SourceKind};
use kasen_sql::plan::{self, Plan, Pull, Purpose};
use kasen_sql::settings::Settings;
use kasen_sql::syntax::ast::{Change, Name, Statement};
use kasen_sql::{Field, Result, Type, refuse};
use kasen_wire::NodeId;
use serde_json::{Value, json};

use crate::book::Book;
use crate::cluster::{Session, describe, offsets, refusal};
use crate::peers::{QueryReport, Report, Request};

/// The catalogue, and what each node says of its queries.
pub struct Survey<'a> {
    session: &'a Session,
    book: Arc<Book>,
    pub reports: Vec<(NodeId, Result<Report>)>,
}

pub fn schema(of: &Type) -> Value {
    let mut schema =
        json!({ "type": of.name(), "fields": null, "memberSchema": null, "sqlType": of.to_string() });
    match of {
        Type::Struct(fields) => schema["fields"] = fields.iter().map(field).collect(),
        Type::Array(member) | Type::Map(_, member) => schema["memberSchema"] = self::schema(member),
        Type::Decimal(digits) => schema["parameters"] = json!(digits),
        _ => {}
    }
    schema
}

/// `sqlType` is Kasen's own.
fn field(Field { name, of }: &Field) -> Value {
    json!({ "name": name, "schema": schema(of), "sqlType": of.to_string() })
}

fn column(column: &Column) -> Value {
    let mut entry = field(&column.field);
    match &column.role {
        Role::Value => {}
        Role::Key => entry["type"] = "KEY".into(),
        Role::Headers => entry["type"] = "HEADER".into(),
        Role::Header(key) => (entry["type"], entry["headerKey"]) = ("HEADER".into(), key.as_str().into()),
    }
    entry
}

impl<'a> Survey<'a> {
    pub async fn take(session: &'a Session) -> Result<Survey<'a>> {
        Ok(Survey {
            session,
            book: session.node.newest().await?,
            reports: session.node.ask_all(&Request::Report).await,
        })
    }

    /// Those whose every topic the user may describe.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let is_seen = |query: &&Query| query.topics().into_iter().all(|topic| self.session.sees(topic));
        self.book
            .catalog
            .queries
            .values()
            .map(|query| &**query)
            .filter(is_seen)
            .sorted_by_key(|query| query.number)
    }

    fn on_nodes(&self, query: &Query) -> impl Iterator<Item = (NodeId, &'static str, Option<&QueryReport>)> {
        self.reports.iter().map(|(node, report)| {
            let own = report.as_ref().ok().and_then(|report| report.queries.get(&query.id));
            let state = match own {
                _ if report.is_err() => "UNRESPONSIVE",
                Some(QueryReport { error: Some(_), .. }) => "ERROR",
                _ if query.is_paused => "PAUSED",
                _ => "RUNNING",
            };
            (*node, state, own)
        })
    }

    pub fn summary(&self, query: &Query) -> Value {
        let counts = BTreeMap::from_iter(self.on_nodes(query).map(|(_, state, _)| state).counts());
        let state = ["ERROR", "PAUSED", "RUNNING"]
            .into_iter()
            .find(|state| counts.contains_key(state))
            .unwrap_or("UNRESPONSIVE");
        json!({
            "id": query.id, "queryString": query.statement, "sinks": [query.target], "statusCount": counts, "state": state,
            "sinkKafkaTopics": Vec::from_iter(query.plan.sink.iter().map(|it| &it.topic.name)), "queryType": "PERSISTENT",
        })
    }

    pub fn description(&self, query: &Query) -> Value {
        let (target, nodes) = (self.book.catalog.sources.get(&query.target), || self.on_nodes(query));
        let error = |(node, _, own): (NodeId, _, Option<&QueryReport>)| {
            Some(json!({
                "errorMessage": format!("on node {node}: {}", own?.error.as_ref()?),
                "type": "USER",
                "timestamp": kasen_sql::clock::now(),
            }))
        };
        let tasks = nodes().flat_map(|(node, _, own)| {
            own.into_iter().flat_map(|it| &it.tasks).map(move |task| json!({ "taskId": task, "node": node }))
        });
        let mut entry = planned(
            &query.plan,
            target.iter().flat_map(|it| &it.columns).map(column).collect(),
            &query.statement,
        );
        (entry["id"], entry["sinks"], entry["state"]) =
            (json!(query.id), json!([query.target]), self.summary(query)["state"].take());
        entry["windowType"] = json!(target.and_then(|it| it.window).map(|it| it.name()));
        entry["ksqlHostQueryStatus"] =
            json!(BTreeMap::from_iter(nodes().map(|(node, state, _)| (format!("node:{node}"), state))));
        (entry["queryErrors"], entry["tasksMetadata"]) =
            (nodes().filter_map(error).collect(), tasks.collect());
        (entry["overriddenProperties"], entry["consumerGroupId"], entry["owner"]) =
            (json!(query.properties), json!(query.application), json!(query.owner.principal));
        entry
    }

    async fn source(&self, source: &Source, is_extended: bool) -> Result<Value> {
        let (writers, readers): (Vec<_>, Vec<_>) =
            self.queries().filter(|it| it.uses(&source.name)).partition(|it| it.target == source.name);
        let summaries =
            |queries: &[&Query]| Value::from_iter(queries.iter().map(|query| self.summary(query)));
        let total = |count: fn(&QueryReport) -> u64| {
            writers.iter().flat_map(|it| self.on_nodes(it)).filter_map(|it| it.2).map(count).sum::<u64>()
        };
        let (mut partitions, mut progress) = (Vec::new(), Vec::new());
        if is_extended {
            partitions = describe(&self.session.node.admin, &source.topic)
                .await?
                .map(|it| it.partitions)
                .unwrap_or_default();
            for query in &writers {
                progress.push(self.progress(query).await?);
            }
        }
        let figure =
            |name: &str, count: u64| if is_extended { format!("{name}: {count}") } else { String::new() };
        Ok(json!({
            "name": source.name, "type": source.kind, "windowType": source.window.map(|it| it.name()),
            "fields": Value::from_iter(source.columns.iter().map(column)),
            "readQueries": summaries(&readers), "writeQueries": summaries(&writers),
            "timestamp": source.time.as_ref().map_or("", |it| &it.name),
            "statistics": figure("records read by the queries that write it", total(|it| it.records)),
            "errorStats": figure("records passed over", total(|it| it.failed_records)),
            "extended": is_extended, "keyFormat": source.key_encoding.format, "valueFormat": source.value_encoding.format,
            "topic": source.topic, "partitions": partitions.len(), "replication": partitions.first().map_or(0, |it| it.replicas.len()),
            "statement": source.statement, "queryOffsetSummaries": progress,
            "sourceConstraints": Vec::from_iter(readers.iter().map(|it| &it.target).unique()), "clusterStatistics": [], "clusterErrorStats": [],
        }))
    }

    async fn progress(&self, query: &Query) -> Result<Value> {
        let admin = &self.session.node.admin;
        let (committed, mut topics) =
            (admin.group_offsets(&query.application).await.map_err(refusal)?, Vec::new());
        let names = query
            .plan
            .root
            .reads()
            .into_iter()
            .map(|read| &*read.topic.name)
            .chain(committed.keys().map(|it| &*it.topic));
        for topic in Vec::from_iter(names.unique()) {
            let (Ok(starts), Ok(ends)) = (
                offsets(admin, topic, OffsetSpec::Earliest).await,
                offsets(admin, topic, OffsetSpec::Latest).await,
            ) else {
                continue;
            };
            let rows = starts.into_iter().zip(ends).map(|((partition, start), (_, end))| {
                let first = query
                    .starts
                    .get(topic)
                    .and_then(|starts| starts.get(partition.partition as usize).copied());
                let position = committed.get(&partition).map(|it| it.0).or(first).unwrap_or(start.0);
                json!({
                    "partition": partition.partition,
                    "logStartOffset": start.0,
                    "logEndOffset": end.0,
                    "consumerOffset": position,
                })
            });
            topics.push(json!({ "kafkaTopic": topic, "offsets": Value::from_iter(rows) }));
        }
        Ok(json!({ "groupId": query.application, "topicSummaries": topics }))
    }
}

fn planned(plan: &Plan, fields: Value, statement: &str) -> Value {
    json!({
        "id": null, "statementText": statement, "fields": fields, "windowType": null, "sinks": [], "topology": "",
        "sources": Vec::from_iter(plan.root.reads().iter().map(|read| &read.source)), "executionPlan": plan.to_string(),
        "overriddenProperties": {}, "ksqlHostQueryStatus": {}, "queryType": "PERSISTENT", "queryErrors": [], "tasksMetadata": [],
    })
}

pub async fn one(session: &Session, name: &Name, is_extended: bool) -> Result<Value> {
    let survey = Survey::take(session).await?;
    let catalog = session.visible(&survey.book.catalog);
    Ok(json!({
        "@type": "sourceDescription",
        "sourceDescription": survey.source(catalog.source(name)?, is_extended).await?,
    }))
}

pub async fn all(session: &Session, kind: SourceKind, is_extended: bool) -> Result<Value> {
    let (survey, mut descriptions) = (Survey::take(session).await?, Vec::new());
    for source in session.visible(&survey.book.catalog).sources.values().filter(|it| it.kind == kind) {
        descriptions.push(survey.source(source, is_extended).await?);
    }
    Ok(json!({ "@type": "source_descriptions", "sourceDescriptions": descriptions }))
}

pub async fn explain_query(session: &Session, id: &Name) -> Result<Value> {
    let survey = Survey::take(session).await?;
    let catalog = session.visible(&survey.book.catalog);
    Ok(json!({ "@type": "queryDescription", "queryDescription": survey.description(catalog.query(id)?) }))
}

pub async fn explain(
    session: &Session,
    statement: Statement,
    text: &str,
    settings: Settings,
) -> Result<Value> {
    let (book, own, text) = (session.node.newest().await?, session.clone(), text.to_owned());
    let explain = move |_: &_| {
        let (query, purpose) = match &statement {
            Statement::Select(query) => (&**query, Purpose::Transient),
            Statement::Change(change)
                if let Change::CreateAs { query, .. } | Change::InsertInto { query, .. } = &**change =>
            {
                (query, Purpose::Persistent)
            }
            _ => refuse!(Clause, "EXPLAIN takes a statement with a SELECT, or a query's id"),
        };
        let selection = own.with_context(&book.catalog, &settings, "", |cx| cx.select(query, purpose))?;
        let keys = selection.key.iter().map(|it| column(&Column { field: it.clone(), role: Role::Key }));
        let fields = keys.chain(selection.values.iter().map(field)).collect();
        let mut description = planned(&Plan { root: selection.root, sink: None }, fields, &text);
        if purpose == Purpose::Transient {
            description["queryType"] = if query.emit.is_some() { "PUSH" } else { "PULL" }.into();
            if let Some(Pull::Table { query, keys, .. }) =
                query.emit.is_none().then(|| plan::pull(&book.catalog, &settings, query)).transpose()?
            {
                let how =
                    keys.map_or("Scan all rows".to_owned(), |keys| format!("Look up {} keys", keys.len()));
                description["executionPlan"] = format!("{how} in the state of {query}\n").into();
            }
        }
        Ok(json!({ "@type": "queryDescription", "queryDescription": description }))
    };
    session.node.blocking(explain).await
}

//! Reading a case. Its numbers keep all their digits.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
pub use kasen_formats::Value as Json;
use kasen_formats::{SchemaType, json};
use kasen_streams::client::Header;

use super::Verdict;
use crate::error::suggestion;

const FIELDS: &[&str] = &[
    "id",
    "name",
    "format",
    "statements",
    "properties",
    "topics",
    "inputs",
    "outputs",
    "postSources",
    "postTopics",
    "error",
    "responses",
    "inputConditions",
    "testPullWithProtoFormat",
    "comment",
    "comments",
];

pub struct Case {
    pub id: String,
    pub statements: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// Whether the numbers in JSON are compared digit for digit.
    pub is_exact: bool,
    pub topics: Vec<TopicSpec>,
    pub inputs: Vec<Sample>,
    pub outputs: Vec<Sample>,
    pub error: Option<ExpectedError>,
    /// All of it.
    pub document: Json,
}

pub struct TopicSpec {
    pub name: String,
    pub partitions: Option<i32>,
    /// Each with its subject, and after those that it refers to.
    pub schemas: Vec<SchemaSpec>,
}

#[derive(Clone)]
pub struct SchemaSpec {
    pub subject: String,
    pub kind: SchemaType,
    pub text: String,
    pub id: Option<i32>,
    pub references: Vec<SchemaSpec>,
}

pub struct Sample {
    pub topic: String,
    pub key: Json,
    pub value: Json,
    pub timestamp: Option<i64>,
    /// Its start, its end, and whether it is a session.
    pub window: Option<(i64, i64, bool)>,
    pub headers: Vec<Header>,
}

pub struct ExpectedError {
    pub is_at_runtime: bool,
    pub message: String,
    pub status: Option<i64>,
}

pub(super) fn list<'a>(json: &'a Json, key: &str) -> &'a [Json] {
    if let Some(Json::Array(items)) = json.get(key) { items } else { &[] }
}

pub(super) fn text<'a>(json: &'a Json, key: &str) -> Option<&'a str> {
    json.get(key)?.as_str()
}

pub(super) fn integer(json: &Json, key: &str) -> Option<i64> {
    json.get(key)?.spelling()?.parse().ok()
}

fn required<'a>(json: &'a Json, key: &str, owner: &str) -> Verdict<&'a str> {
    text(json, key).ok_or_else(|| format!("{owner} needs a \"{key}\""))
}

/// A misspelt field would otherwise check nothing.
fn check_fields(json: &Json, known: &[&str]) -> Verdict {
    let Json::Struct(members) = json else { return Err("an object is expected".into()) };
    match members.iter().find(|(key, _)| !known.contains(&&**key)) {
        Some((key, _)) => Err(format!("there is no field \"{key}\"{}", suggestion(key, known))),
        None => Ok(()),
    }
}

impl Case {
    pub fn parse(line: &str) -> Verdict<Case> {
        let document =
            json::decode(line.as_bytes(), &kasen_formats::Type::Any).map_err(|error| error.to_string())?;
        check_fields(&document, FIELDS)?;
        let members =
            if let Some(Json::Struct(members)) = document.get("properties") { &members[..] } else { &[] };
        let mut properties = BTreeMap::from_iter(
            members.iter().map(|(key, it)| (key.to_string(), it.spelling().unwrap_or_default().into_owned())),
        );
        let statements = list(&document, "statements")
            .iter()
            .map(|it| it.as_str().map(str::to_owned))
            .collect::<Option<Vec<_>>>();
        Ok(Case {
            id: text(&document, "id")
                .map_or_else(|| required(&document, "name", "a case without an \"id\""), Ok)?
                .to_owned(),
            statements: statements
                .filter(|it| !it.is_empty())
                .ok_or("a case needs \"statements\", which is a list of strings")?,
            is_exact: properties.remove("use.exact.numeric.comparison").is_none_or(|it| it != "false"),
            properties,
            topics: list(&document, "topics").iter().map(topic).collect::<Verdict<_>>()?,
            inputs: list(&document, "inputs").iter().map(sample).collect::<Verdict<_>>()?,
            outputs: list(&document, "outputs").iter().map(sample).collect::<Verdict<_>>()?,
            error: document.get("error").map(|it| ExpectedError {
                is_at_runtime: text(it, "phase") == Some("runtime"),
                message: text(it, "message").unwrap_or_default().to_owned(),
                status: integer(it, "status"),
            }),
            document,
        })
    }
}

fn schema(subject: String, schema: &Json, format: Option<&str>, references: &[Json]) -> Verdict<SchemaSpec> {
    let kind = match format.map(str::to_uppercase).as_deref() {
        Some("JSON" | "JSON_SR") => SchemaType::Json,
        Some("PROTOBUF" | "PROTOBUF_NOSR") => SchemaType::Protobuf,
        _ => SchemaType::Avro,
    };
    let reference = |it: &Json| {
        let name = required(it, "name", "a reference")?.to_owned();
        self::schema(
            name,
            it.get("schema").unwrap_or(&Json::Null),
            text(it, "format"),
            list(it, "references"),
        )
    };
    let text = schema
        .as_str()
        .filter(|_| kind == SchemaType::Protobuf)
        .map_or_else(|| json::encode(schema), str::to_owned);
    Ok(SchemaSpec {
        subject,
        kind,
        text,
        id: None,
        references: references.iter().map(reference).collect::<Verdict<_>>()?,
    })
}

fn topic(json: &Json) -> Verdict<TopicSpec> {
    let (name, mut schemas) = (required(json, "name", "a topic")?, Vec::new());
    for side in ["key", "value"] {
        let key = |ending: &str| format!("{side}{ending}");
        if let Some(given) = json.get(&key("Schema")).filter(|it| **it != Json::Null) {
            let spec = schema(
                format!("{name}-{side}"),
                given,
                text(json, &key("Format")),
                list(json, &key("SchemaReferences")),
            )?;
            schemas.push(SchemaSpec { id: integer(json, &key("SchemaId")).map(|id| id as i32), ..spec });
        }
    }
    Ok(TopicSpec {
        name: name.to_owned(),
        partitions: integer(json, "partitions").map(|it| it as i32),
        schemas,
    })
}

fn sample(json: &Json) -> Verdict<Sample> {
    check_fields(json, &["topic", "key", "value", "timestamp", "window", "headers"])?;
    let window = |it: &Json| {
        let is_session = text(it, "type").is_some_and(|it| it.eq_ignore_ascii_case("session"));
        Some((integer(it, "start")?, integer(it, "end")?, is_session))
    };
    let header = |it: &Json| {
        let value = text(it, "VALUE").map(|it| BASE64_STANDARD.decode(it).map(Bytes::from)).transpose();
        let key = Bytes::from(required(it, "KEY", "a header")?.to_owned());
        Ok(Header { key, value: value.map_err(|error| format!("a header's VALUE is not base64: {error}"))? })
    };
    Ok(Sample {
        topic: required(json, "topic", "a record")?.to_owned(),
        key: json.get("key").cloned().unwrap_or(Json::Null),
        value: json.get("value").cloned().unwrap_or(Json::Null),
        timestamp: integer(json, "timestamp"),
        window: json
            .get("window")
            .map(|it| window(it).ok_or("a window needs a \"start\" and an \"end\""))
            .transpose()?,
        headers: list(json, "headers").iter().map(header).collect::<Verdict<_>>()?,
    })
}

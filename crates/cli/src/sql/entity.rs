//! What a statement answers, for people.

use serde_json::Value;

use crate::output::{table, visible};

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
        other => other.to_string(),
    }
}

/// Each column has a heading, and the key of its cells.
pub fn listed<const N: usize>(entries: &Value, columns: [(&str, &str); N]) -> String {
    let cell = |entry: &Value, key| Vec::from_iter(text(&entry[key]).split_whitespace()).join(" ");
    table(columns.map(|it| it.0), list(entries).iter().map(|entry| columns.map(|it| cell(entry, it.1))))
}

/// Keeps the line breaks of a statement or a plan.
fn block(value: &Value) -> String {
    Vec::from_iter(text(value).lines().map(|line| visible(line.replace('\t', "  ")))).join("\n")
}

fn facts(of: &Value, facts: &[(&str, &str)]) -> String {
    let given = facts.iter().filter(|(_, key)| !["-", ""].contains(&&*text(&of[key])));
    Vec::from_iter(given.map(|(label, key)| format!("{label}: {}", visible(text(&of[key]))))).join("\n")
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("\n\n")
}

pub fn show(entity: &Value) -> String {
    const SOURCES: [(&str, &str); 5] = [
        ("NAME", "name"),
        ("TOPIC", "topic"),
        ("KEY FORMAT", "keyFormat"),
        ("VALUE FORMAT", "valueFormat"),
        ("WINDOWED", "isWindowed"),
    ];
    match entity["@type"].as_str().unwrap_or_default() {
        "currentStatus" => block(&entity["commandStatus"]["message"]),
        kind @ ("streams" | "tables") => listed(&entity[kind], SOURCES),
        "warning_entity" => block(&entity["message"]),
        "connector_info" => visible(format!("Created the connector {}.", text(&entity["info"]["name"]))),
        "drop_connector" => visible(format!("Dropped the connector {}.", text(&entity["connectorName"]))),
        "connector_list" => listed(
            &entity["connectors"],
            [("NAME", "name"), ("TYPE", "type"), ("CLASS", "className"), ("STATE", "state")],
        ),
        "connector_plugins_list" => {
            listed(&entity["connectorsPlugins"], [("CLASS", "className"), ("TYPE", "type")])
        }
        "connector_description" => paragraphs([
            facts(entity, &[("Class", "connectorClass"), ("Topics", "topics")]),
            crate::connector::status(&entity["status"]),
        ]),
        "kafka_topics" => {
            listed(&entity["topics"], [("TOPIC", "name"), ("REPLICAS BY PARTITION", "replicaInfo")])
        }
        "kafka_topics_extended" => listed(
            &entity["topics"],
            [
                ("TOPIC", "name"),
                ("REPLICAS BY PARTITION", "replicaInfo"),
                ("CONSUMERS", "consumerCount"),
                ("GROUPS", "consumerGroupCount"),
            ],
        ),
        "queries" => listed(
            &entity["queries"],
            [
                ("ID", "id"),
                ("TYPE", "queryType"),
                ("STATE", "state"),
                ("SINK", "sinks"),
                ("STATEMENT", "queryString"),
            ],
        ),
        "function_names" => {
            listed(&entity["functions"], [("NAME", "name"), ("TYPE", "type"), ("GROUP", "category")])
        }
        "properties" => listed(&entity["properties"], [("PROPERTY", "name"), ("VALUE", "value")]),
        "variables" => listed(&entity["variables"], [("VARIABLE", "name"), ("VALUE", "value")]),
        "type_list" => {
            let types = entity["types"].as_object().into_iter().flatten();
            table(["NAME", "TYPE"], types.map(|(name, it)| [name.clone(), text(&it["sqlType"])]))
        }
        "describe_function" => function(entity),
        "sourceDescription" => source(&entity["sourceDescription"]),
        "source_descriptions" => paragraphs(list(&entity["sourceDescriptions"]).iter().map(source)),
        "queryDescription" => query(&entity["queryDescription"]),
        "query_descriptions" => paragraphs(list(&entity["queryDescriptions"]).iter().map(query)),
        "assert_topic" | "assert_schema" => "It holds.".to_owned(),
        _ => entity.to_string(),
    }
}

fn function(entity: &Value) -> String {
    let form = |form: &Value| {
        let arguments = Vec::from_iter(list(&form["arguments"]).iter().map(|it| text(&it["type"])));
        [format!("{}({})", text(&entity["name"]), arguments.join(", ")), text(&form["returnType"])]
    };
    paragraphs([
        block(&entity["description"]),
        table(["CALL", "RETURNS"], list(&entity["functions"]).iter().map(form)),
    ])
}

fn fields(of: &Value) -> String {
    listed(&of["fields"], [("COLUMN", "name"), ("TYPE", "sqlType"), ("ROLE", "type")])
}

fn source(of: &Value) -> String {
    let mut parts =
        vec![facts(of, &[("Name", "name"), ("Type", "type"), ("Window", "windowType")]), fields(of)];
    if of["extended"] == true {
        let storage = [("Topic", "topic"), ("Partitions", "partitions"), ("Replicas", "replication")];
        parts.push(facts(
            of,
            &[
                &storage[..],
                &[("Key format", "keyFormat"), ("Value format", "valueFormat"), ("Timestamp", "timestamp")],
            ]
            .concat(),
        ));
        parts.extend(["statement", "statistics", "errorStats"].map(|key| block(&of[key])));
        for (heading, key) in [("WRITTEN BY", "writeQueries"), ("READ BY", "readQueries")] {
            parts.extend(
                (!list(&of[key]).is_empty()).then(|| listed(&of[key], [(heading, "id"), ("STATE", "state")])),
            );
        }
        let topics = list(&of["queryOffsetSummaries"]).iter().flat_map(|it| list(&it["topicSummaries"]));
        let rows = Vec::from_iter(topics.flat_map(|topic| {
            let row = |it: &Value| {
                [&topic["kafkaTopic"], &it["partition"], &it["consumerOffset"], &it["logEndOffset"]].map(text)
            };
            list(&topic["offsets"]).iter().map(row)
        }));
        parts.extend((!rows.is_empty()).then(|| table(["INPUT", "PARTITION", "OFFSET", "END"], rows)));
    }
    paragraphs(parts)
}

fn query(of: &Value) -> String {
    let head = facts(of, &[("Id", "id"), ("Type", "queryType"), ("State", "state"), ("Owner", "owner")]);
    let errors = list(&of["queryErrors"]).iter().map(|it| block(&it["errorMessage"]));
    paragraphs(
        [head, block(&of["statementText"]), fields(of), block(&of["executionPlan"])]
            .into_iter()
            .chain(errors),
    )
}

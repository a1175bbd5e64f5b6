//! What a case says of the catalogue and the topics afterwards.

use std::collections::BTreeSet;
use std::fmt::Debug;

use itertools::Itertools;

use super::case::{integer, list, text};
use super::{Case, Json, Verdict, World};
use crate::catalog::{Column, KeyWindow, Role, Source};
use crate::format::{Encoding, Format, Side};
use crate::{Field, syntax};

pub fn check(case: &Case, world: &World) -> Verdict {
    for wanted in list(&case.document, "postSources") {
        let name = text(wanted, "name").unwrap_or_default();
        let source =
            world.catalog.sources.get(name).ok_or_else(|| format!("there is no stream or table {name}"))?;
        check_source(wanted, source, world).map_err(|why| format!("{name}: {why}"))?;
    }
    for wanted in list(&case.document, "postTopics") {
        let name = text(wanted, "name").unwrap_or_default();
        let source = world
            .catalog
            .sources
            .values()
            .find(|it| it.topic == name)
            .ok_or_else(|| format!("nothing has the topic {name}"))?;
        check_topic(wanted, source, world).map_err(|why| format!("the topic {name}: {why}"))?;
    }
    Ok(())
}

/// Nothing is checked where nothing is expected.
fn same<T: PartialEq + Debug>(what: &str, expected: Option<T>, actual: T) -> Verdict {
    match expected {
        Some(expected) if expected != actual => Err(format!("{what} is {actual:?} instead of {expected:?}")),
        _ => Ok(()),
    }
}

fn upper(json: &Json, key: &str) -> Option<String> {
    text(json, key).map(str::to_uppercase)
}

fn check_features(wanted: &Json, key: &str, encoding: &Encoding, is_required: bool) -> Verdict {
    let expected = BTreeSet::from_iter(list(wanted, key).iter().filter_map(Json::as_str));
    let actual = BTreeSet::from_iter(
        encoding.is_wrapped.map(|wraps| if wraps { "WRAP_SINGLES" } else { "UNWRAP_SINGLES" }),
    );
    same(key, Some(expected).filter(|_| is_required || wanted.get(key).is_some()), actual)
}

fn check_source(wanted: &Json, source: &Source, world: &World) -> Verdict {
    same("its type", upper(wanted, "type"), source.kind.to_string().to_uppercase())?;
    if let Some(schema) = text(wanted, "schema") {
        let column = |it: syntax::ast::ColumnDefinition| {
            Ok(Column { field: Field::new(it.name.text, world.catalog.resolve(&it.of)?), role: it.role })
        };
        let expected = syntax::parse_columns(schema)
            .and_then(|all| all.into_iter().map(column).collect::<crate::Result<Vec<_>>>());
        let spelled = |columns: &[Column]| columns.iter().sorted_by_key(|it| it.role != Role::Key).join(", ");
        same(
            "its schema",
            Some(spelled(&expected.map_err(|error| error.to_string())?)),
            spelled(&source.columns),
        )?;
    }
    same("its valueFormat", upper(wanted, "valueFormat"), source.value_encoding.format.to_string())?;
    same("isSource", wanted.get("isSource").cloned(), Json::Boolean(source.is_read_only))?;
    check_features(wanted, "keyFeatures", &source.key_encoding, false)?;
    check_features(wanted, "valueFeatures", &source.value_encoding, false)?;
    wanted.get("keyFormat").map_or(Ok(()), |format| {
        same("its key's format", upper(format, "format"), source.key_encoding.format.to_string())?;
        same(
            "its windowType",
            Some(upper(format, "windowType").as_deref()),
            source.window.map(KeyWindow::name),
        )?;
        same("its windowSize", Some(integer(format, "windowSize")), source.window.and_then(KeyWindow::size))
    })
}

fn check_topic(wanted: &Json, source: &Source, world: &World) -> Verdict {
    same(
        "partitions",
        integer(wanted, "partitions"),
        world.topics.0.borrow()[&source.topic].partitions.into(),
    )?;
    for (side, encoding) in [(Side::Key, &source.key_encoding), (Side::Value, &source.value_encoding)] {
        if let Some(format) = wanted.get(&format!("{side}Format")) {
            same("a format", upper(format, "format"), encoding.format.to_string())?;
            check_features(format, "features", encoding, true)?;
            check_properties(format.get("properties").unwrap_or(&Json::Null), encoding)?;
        }
        let tree = |text: String| serde_json::from_str(&text).unwrap_or(serde_json::Value::String(text));
        let expected = wanted.get(&format!("{side}Schema")).map(|it| tree(kasen_formats::json::encode(it)));
        same(
            "a schema",
            expected.map(Some),
            world.registry().latest_text(&side.subject(&source.topic)).map(tree),
        )?;
    }
    Ok(())
}

fn check_properties(wanted: &Json, encoding: &Encoding) -> Verdict {
    let actual = [
        ("delimiter", encoding.delimiter.map(String::from)),
        ("fullSchemaName", encoding.full_name.clone()),
        ("nullableRepresentation", encoding.nullable.map(|it| format!("{it:?}").to_lowercase())),
        ("schemaId", encoding.schema_id.map(|id| id.to_string())),
        ("unwrapPrimitives", (encoding.format == Format::Protobuf).then(|| "true".to_owned())),
    ];
    actual
        .into_iter()
        .try_for_each(|(key, actual)| same(key, Some(text(wanted, key).map(str::to_owned)), actual))
}

//! Whether a node's replies are those that a REST case expects.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_formats::json::encode;
use kasen_sql::testing::{Json, Tolerance, compare};
use prost_reflect::{DescriptorPool, DynamicMessage};

fn items(json: Option<&Json>) -> &[Json] {
    if let Some(Json::Array(items)) = json { items } else { &[] }
}

fn at<'a>(json: &'a Json, path: &[&str]) -> Option<&'a Json> {
    path.iter().try_fold(json, |json, key| json.get(key))
}

pub fn check(expected: Option<&Json>, replies: &[(&str, Vec<Json>)]) -> Result<()> {
    ensure!(items(expected).len() <= replies.len(), "there are only {} replies", replies.len());
    for (number, (expected, (kind, reply))) in (1..).zip(items(expected).iter().zip(replies)) {
        let checked = match (*kind, expected.get(kind)) {
            (_, None) => bail!("reply {number} is of the kind {kind}"),
            ("admin", Some(entity)) => same_at(entity, &reply[0], &["@type"]),
            (_, wanted) => query(items(wanted), reply),
        };
        checked.with_context(|| format!("reply {number} is {}", encode(&Json::Array(reply.clone()))))?;
    }
    Ok(())
}

fn same_at(wanted: &Json, found: &Json, path: &[&str]) -> Result<()> {
    match at(wanted, path) {
        Some(value) if Some(value) != at(found, path) => bail!("{} is expected", encode(value)),
        _ => Ok(()),
    }
}

fn query(wanted: &[Json], found: &[Json]) -> Result<()> {
    ensure!(wanted.len() == found.len(), "{} is expected", encode(&Json::Array(wanted.to_vec())));
    for (wanted, found) in wanted.iter().zip(found) {
        let paths: [&[&str]; 4] =
            [&["header", "schema"], &["header", "protoSchema"], &["row", "tombstone"], &["finalMessage"]];
        paths.iter().try_for_each(|path| same_at(wanted, found, path))?;
    }
    let schema = found.first().and_then(|it| at(it, &["header", "protoSchema"])?.as_str());
    let mut rows = Vec::from_iter(found.iter().filter_map(|it| it.get("row")));
    for row in wanted.iter().filter_map(|it| it.get("row")) {
        let is_same =
            |found: &&Json| match (row.as_str().zip(schema), row.get("columns").zip(found.get("columns"))) {
                (Some((text, schema)), _) => is_same_message(schema, text, found).unwrap_or(false),
                (_, Some((wanted, found))) => is_exactly(wanted, found),
                _ => false,
            };
        rows.swap_remove(
            rows.iter().position(is_same).with_context(|| format!("{} is missing", encode(row)))?,
        );
    }
    Ok(())
}

/// Both ways round, so that no fraction is cut off.
fn is_exactly(wanted: &Json, found: &Json) -> bool {
    compare(wanted, found, Tolerance::None).is_ok() && compare(found, wanted, Tolerance::None).is_ok()
}

fn is_same_message(schema: &str, text: &str, row: &Json) -> Result<bool> {
    let mut pool = DescriptorPool::global();
    pool.add_file_descriptor_proto(protox::file::File::from_source("row.proto", schema)?.into())?;
    let message = pool.get_message_by_name("ConnectDefault1").context("the schema has no such message")?;
    let bytes = BASE64_STANDARD
        .decode(row.get("protobufBytes").and_then(Json::as_str).context("it has no bytes")?)?;
    Ok(DynamicMessage::decode(message.clone(), &bytes[..])?
        == DynamicMessage::parse_text_format(message, text)?)
}

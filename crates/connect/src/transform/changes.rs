//! Debezium's `ExtractNewRecordState`.

use super::{Make, Step, Transform, headers, reshape};
use crate::data::{Data, Record};
use crate::plugin::{Error, Result, Setting, Settings};

pub const ALL: &[Transform] = &[Transform {
    class: "io.debezium.transforms.ExtractNewRecordState",
    summary: "Puts the row in the place of a change event.",
    settings: &[
        Setting::text(
            "delete.tombstone.handling.mode",
            "A deletion becomes a tombstone, nothing, or the old row with `__deleted`, which the last \
                 lets a tombstone follow.",
        )
        .one_of(&["tombstone", "drop", "rewrite", "rewrite-with-tombstone"]),
        Setting::list(
            "add.fields",
            "Fields of the event or its `source` to add, such as `op,table,source.ts_ms`, each perhaps \
                 with `:name`.",
        ),
        Setting::text("add.fields.prefix", "What their names begin with.").default("__"),
        Setting::list("add.headers", "The same, as headers."),
        Setting::text("add.headers.prefix", "What their names begin with.").default("__"),
    ],
    make: Make::Whole(configure),
}];

/// Each path with its new name.
fn additions(settings: &Settings, key: &str) -> Vec<(String, String)> {
    let addition = |item: String| {
        let (path, name) =
            item.split_once(':').map_or((&*item, item.replace('.', "_")), |(it, name)| (it, name.to_owned()));
        (path.to_owned(), format!("{}{name}", settings.text(&format!("{key}.prefix"))))
    };
    settings.list(key).into_iter().map(addition).collect()
}

fn part(event: &Data, path: &str) -> Result<Data> {
    let found = event.field(path).or_else(|| event.field(&format!("source.{path}")));
    found.ok_or_else(|| Error::record(format_args!("the event has no field {path}")))
}

fn configure(settings: &Settings) -> Result<Step> {
    let mode = settings.text("delete.tombstone.handling.mode").to_owned();
    let (more_fields, more_headers) = (additions(settings, "add.fields"), additions(settings, "add.headers"));
    Ok(Box::new(move |record: &mut Record| {
        let (event, rewrites) = (&record.value, mode.starts_with("rewrite"));
        let is_deletion = match event.value.get("op").filter(|_| event.value.get("source").is_some()) {
            None if event.is_null() => return Ok(mode == "rewrite-with-tombstone"),
            None => return Ok(true),
            Some(op) if op.as_str() == Some("t") => return Ok(false),
            Some(op) => op.as_str() == Some("d"),
        };
        for (path, name) in &more_headers {
            record.headers.push(headers::header(name, &part(event, path)?)?);
        }
        if is_deletion && !rewrites {
            record.value = Data::NULL;
            return Ok(mode == "tombstone");
        }
        record.value = reshape(part(event, if is_deletion { "before" } else { "after" })?, |fields| {
            for (path, name) in &more_fields {
                fields.push((name.as_str().into(), part(event, path)?));
            }
            fields.extend(rewrites.then(|| ("__deleted".into(), is_deletion.to_string().into())));
            Ok(())
        })?;
        Ok(true)
    }))
}

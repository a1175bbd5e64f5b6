//! `kasen schema copy`. It only reads the other registry, and running it again adds what is new there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, Url};
use serde_json::{Map, Value, json};

use super::registry::{Entry, Registry, if_found};
use super::setting;
use crate::Target;
use crate::api::{Flags, node_url};
use crate::output::{Output, count, progress, visible};

const CARRIED_SETTINGS: [&str; 4] =
    ["compatibilityLevel", "compatibilityPolicy", "compatibilityGroup", "normalize"];

/// To be set when the copy ends, by subject.
type Modes<'a> = BTreeMap<Option<&'a str>, Value>;

#[derive(clap::Args)]
pub struct Args {
    /// The other registry
    #[arg(long, value_name = "URL", value_parser = node_url)]
    from: Url,
    /// The login and TLS for it, in the keys of --command-config
    #[arg(long, value_name = "FILE")]
    from_config: Option<PathBuf>,
}

pub async fn run(args: Args, target: &Registry, output: Output) -> Result<()> {
    let flags = Flags { address: "--from", login: "--from-config" };
    let source = Registry(Target::of_url(args.from, args.from_config, flags).api()?.into());
    let subjects: Vec<String> = source.get(&["subjects"], &[("deleted", "true")]).await?;
    let entries = in_order_of_need(read_versions(&source, &subjects).await?)?;

    // Meanwhile nobody can register a schema here, which might take an id that is yet to come.
    let earlier = setting(target, "mode", None, None, false).await?;
    let importing = json!({ "mode": "IMPORT", "maxId": highest_id(&source, &entries).await? });
    setting(target, "mode", None, Some(importing), true).await?;
    let mut modes = Modes::from([(None, earlier.clone())]);
    let copied = async {
        lift_modes(target, &subjects, &mut modes).await?;
        write_versions(target, &entries).await?;
        copy_settings(&source, target, &subjects, &mut modes).await
    };
    let (copied, mut restored) = (copied.await, Ok(()));
    for (subject, mode) in modes.into_iter().rev() {
        restored = restored.and(setting(target, "mode", subject, Some(mode), true).await.map(drop));
    }
    let left_out = copied?;
    restored?;

    let report = json!({ "subjects": subjects.len(), "versions": entries.len(), "left_out": left_out, "mode": earlier["mode"] });
    output.print(&report, |_| {
        let copied =
            format!("Copied {} of {}", count(entries.len(), "version"), count(subjects.len(), "subject"));
        let notes = left_out
            .iter()
            .map(|it| format!("Left out {}, which Kasen's registry does not have", visible(it.clone())));
        let reminder = (earlier["mode"] == "IMPORT").then(|| {
            "The registry is still importing; end that with: kasen schema mode READWRITE".to_owned()
        });
        Vec::from_iter([copied].into_iter().chain(notes).chain(reminder)).join("\n")
    })
}

async fn read_versions(source: &Registry, subjects: &[String]) -> Result<Vec<Entry>> {
    let (mut entries, read) = (Vec::new(), progress("Read", None));
    for subject in subjects {
        let path = ["subjects", subject, "versions"];
        let live: BTreeSet<i32> = if_found(source.get(&path, &[]).await)?.unwrap_or_default();
        for number in source.get::<Vec<i32>>(&path, &[("deleted", "true")]).await? {
            let entry = source.version(subject, &number.to_string()).await?;
            ensure!(entry.id.is_some(), "version {number} of {subject} has no id; check --from");
            entries.push(Entry {
                subject: subject.clone(),
                version: Some(number),
                deleted: !live.contains(&number),
                ..entry
            });
            read.inc(1);
        }
    }
    Ok(entries)
}

/// Records may carry the ids of schemas that it has deleted permanently. Not every registry tells.
async fn highest_id(source: &Registry, entries: &[Entry]) -> Result<Value> {
    let Some(id) = entries.first().and_then(|entry| entry.id) else { return Ok(Value::Null) };
    let answer: Value = source.get(&["schemas", "ids", &id.to_string()], &[("fetchMaxId", "true")]).await?;
    Ok(answer["maxId"].clone())
}

/// Each after those that it refers to.
fn in_order_of_need(mut waiting: Vec<Entry>) -> Result<Vec<Entry>> {
    let (mut ordered, mut placed) = (Vec::new(), BTreeMap::<String, BTreeSet<i32>>::new());
    while let Some(first) = waiting.first() {
        let stuck =
            format!("a version of {} refers to one that the other registry does not show", first.subject);
        let is_ready = |entry: &Entry| {
            entry
                .references
                .iter()
                .all(|it| placed.get(&it.subject).is_some_and(|all| all.contains(&it.version)))
        };
        let ready: Vec<Entry>;
        (ready, waiting) = waiting.into_iter().partition(is_ready);
        ensure!(!ready.is_empty(), stuck);
        ready.iter().for_each(|entry| placed.entry(entry.subject.clone()).or_default().extend(entry.version));
        ordered.extend(ready);
    }
    Ok(ordered)
}

/// A subject's own mode would stand in the way of an import.
async fn lift_modes<'a>(target: &Registry, subjects: &'a [String], lifted: &mut Modes<'a>) -> Result<()> {
    for subject in subjects {
        if let Some(mode) = if_found(target.get(&["mode", subject], &[]).await)? {
            lifted.insert(Some(subject), mode);
            target.call::<Value>(Method::DELETE, &["mode", subject], &[], None).await?;
        }
    }
    Ok(())
}

/// What has been deleted on either side ends up deleted.
async fn write_versions(target: &Registry, entries: &[Entry]) -> Result<()> {
    let deleted: Vec<Entry> = target.get(&["schemas"], &[("deletedOnly", "true")]).await?;
    let deleted = BTreeSet::from_iter(deleted.iter().map(|it| (&it.subject, it.version)));
    let written = progress("Copied", Some(entries.len() as u64));
    for entry in entries {
        let Entry { subject, version, .. } = entry;
        let entry =
            Entry { deleted: entry.deleted || deleted.contains(&(subject, *version)), ..entry.clone() };
        let named = || format!("cannot copy version {} of {subject}", version.unwrap_or_default());
        target.register(subject, &entry, false).await.with_context(named)?;
        written.inc(1);
    }
    Ok(())
}

/// Returns the settings that were left out. The whole registry's mode is not copied.
async fn copy_settings<'a>(
    source: &Registry,
    target: &Registry,
    subjects: &'a [String],
    modes: &mut Modes<'a>,
) -> Result<Vec<String>> {
    let mut left_out = Vec::new();
    for subject in [None].into_iter().chain(subjects.iter().map(|it| Some(&**it))) {
        let path = |kind| Vec::from_iter([kind].into_iter().chain(subject));
        if let Some(config) = if_found(source.get::<Map<String, Value>>(&path("config"), &[]).await)? {
            let (carried, others): (Map<_, _>, Map<_, _>) =
                config.into_iter().partition(|(key, _)| CARRIED_SETTINGS.contains(&&**key));
            let others =
                others.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
            left_out.extend(
                others.map(|(key, _)| format!("the setting {key} of {}", subject.unwrap_or("the registry"))),
            );
            setting(target, "config", subject, Some(carried.into()), false).await?;
        }
        if subject.is_some()
            && let Some(mode) = if_found(source.get(&path("mode"), &[]).await)?
        {
            modes.insert(subject, mode);
        }
    }
    Ok(left_out)
}

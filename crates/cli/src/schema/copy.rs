//! `kasen schema copy`. It only reads the other registry, and running it again adds what is new there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, Url};
use serde_json::{Map, Value, json};

use super::registry::{Entry, Registry, if_found};
use super::setting;
use crate::Target;
use crate::api::node_url;
use crate::output::{Output, count, progress, visible};

const CARRIED_SETTINGS: [&str; 4] =
    ["compatibilityLevel", "compatibilityPolicy", "compatibilityGroup", "normalize"];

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
    let source = Registry(Target::of_url(args.from, args.from_config).api()?.into());
    let subjects: Vec<String> = source.get(&["subjects"], &[("deleted", "true")]).await?;
    let entries = in_order_of_need(read_versions(&source, &subjects).await?)?;

    // Meanwhile nobody can register a schema here, which might take an id that is yet to come.
    let earlier = setting(target, "mode", None, None, false).await?;
    setting(target, "mode", None, Some(json!({ "mode": "IMPORT" })), true).await?;
    let copied = async {
        write_versions(target, &subjects, &entries).await?;
        copy_settings(&source, target, &subjects).await
    };
    let copied = copied.await;
    let restored = setting(target, "mode", None, Some(earlier.clone()), true).await;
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

async fn write_versions(target: &Registry, subjects: &[String], entries: &[Entry]) -> Result<()> {
    for subject in subjects {
        if_found(target.call::<Value>(Method::DELETE, &["mode", subject], &[], None).await)?;
    }
    let written = progress("Copied", Some(entries.len() as u64));
    let named = |entry: &Entry| {
        format!("cannot copy version {} of {}", entry.version.unwrap_or_default(), entry.subject)
    };
    for entry in entries {
        target.register(&entry.subject, entry, false).await.with_context(|| named(entry))?;
        written.inc(1);
    }
    for entry in entries.iter().rev().filter(|entry| entry.deleted) {
        let path = ["subjects", &entry.subject, "versions", &entry.version.unwrap_or_default().to_string()];
        target.call::<Value>(Method::DELETE, &path, &[], None).await.with_context(|| named(entry))?;
    }
    Ok(())
}

/// Returns the settings that were left out. The whole registry's mode is not copied.
async fn copy_settings(source: &Registry, target: &Registry, subjects: &[String]) -> Result<Vec<String>> {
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
            setting(target, "mode", subject, Some(mode), true).await?;
        }
    }
    Ok(left_out)
}

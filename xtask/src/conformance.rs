//! `cargo xtask conformance`: public cases for the schema registry, which are not part of this repository.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use kasen_formats::{Dependency, Policy, Schema, SchemaType};
use reqwest::Method;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::rest::Rest;
use crate::workspace::KasenBinary;

const LEAST_SHARE: f64 = 0.98;

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the registry's `.jsonl` files, or the one that has it as `registry`
    folder: PathBuf,
    /// Run only every fifth case of each file, or all but those
    #[arg(long, value_parser = ["only", "except"])]
    fifths: Option<String>,
    #[command(flatten)]
    kasen: KasenBinary,
}

pub fn run(mut args: Args) -> Result<()> {
    let folder = Some(args.folder.join("registry")).filter(|inner| inner.is_dir()).unwrap_or(args.folder);
    let entries = fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let node = Broker::kasen(&args.kasen.path()?, &[])?.start()?;
    let (registry, mut passed, mut failed) = (Rest::new(node.http)?, 0, 0);
    for file in files {
        for (index, line) in fs::read_to_string(file)?.lines().enumerate() {
            if args.fifths.as_ref().is_some_and(|which| (which == "only") != (index % 5 == 4)) {
                continue;
            }
            let case: Value = serde_json::from_str(line)?;
            let subject = format!("case-{}", passed + failed);
            let outcome = if case["canonical"].is_string() {
                canonical_form(&case)
            } else {
                evolution(&registry, &subject, &case)
            };
            match outcome {
                Ok(()) => passed += 1,
                Err(error) => {
                    println!("FAIL {}: {error:#}", text(&case["id"]));
                    failed += 1;
                }
            }
        }
    }
    let share = f64::from(passed) / f64::from(passed + failed);
    println!("{passed} passed, {failed} failed ({:.1}%)", 100.0 * share);
    ensure!(share >= LEAST_SHARE, "fewer than {}% of the cases passed", 100.0 * LEAST_SHARE);
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn canonical_form(case: &Value) -> Result<()> {
    let schema = Schema::parse(SchemaType::Avro, text(&case["schema"]), &[])?;
    let (form, fingerprint) = schema.avro_canonical_form().context("it is not Avro")?;
    ensure!(form == case["canonical"], "the form is {form}");
    ensure!(
        case["fingerprint"].as_str().is_none_or(|it| it == fingerprint.to_string()),
        "the fingerprint is {fingerprint}"
    );
    Ok(())
}

fn evolution(registry: &Rest, subject: &str, case: &Value) -> Result<()> {
    for (policy, key) in [(Policy::Strict, "compatible"), (Policy::Lenient, "compatible_lenient")] {
        let Some(expected) = case[key].as_bool() else { continue };
        let objections = match through_registry(registry, &format!("{subject}-{key}"), case, policy)? {
            Some(objections) => objections,
            None => directly(case, policy)?,
        };
        ensure!(
            objections.is_empty() == expected,
            "{key} is {expected}, and the objections are {objections:?}"
        );
    }
    Ok(())
}

/// `None` if the original schema cannot be registered.
fn through_registry(
    registry: &Rest,
    subject: &str,
    case: &Value,
    policy: Policy,
) -> Result<Option<Vec<String>>> {
    let demand = |method, path: &str, body: &Value| {
        registry.call(method, path, body)?.map_err(|refusal| anyhow!("{path}: {refusal}"))
    };
    let request = |side: &str| -> Result<Value> {
        let mut references = Vec::new();
        for dependency in list(&case[format!("{side}_dependencies")]) {
            let own = format!("{subject}-{side}-{}", references.len());
            let body = json!({ "schemaType": case["schema_type"], "schema": dependency["dependency"], "references": references });
            let version =
                demand(Method::POST, &format!("/subjects/{own}/versions"), &body)?["version"].take();
            references.push(json!({ "name": dependency["name"], "subject": own, "version": version }));
        }
        let (schema, metadata) = (&case[format!("{side}_schema")], &case[format!("{side}_metadata")]);
        Ok(
            json!({ "schemaType": case["schema_type"], "schema": schema, "references": references, "metadata": metadata }),
        )
    };
    demand(
        Method::PUT,
        &format!("/config/{subject}"),
        &json!({ "compatibility": "BACKWARD", "compatibilityPolicy": policy }),
    )?;
    if registry.call(Method::POST, &format!("/subjects/{subject}/versions"), &request("original")?)?.is_err()
    {
        return Ok(None);
    }
    let path = format!("/compatibility/subjects/{subject}/versions/latest?verbose=true");
    let verdict = demand(Method::POST, &path, &request("update")?)?;
    let messages: Vec<String> = serde_json::from_value(verdict["messages"].clone())?;
    // Otherwise a schema that Kasen cannot read would pass for an incompatible one.
    ensure!(!messages.iter().any(|message| message.starts_with("Invalid schema")), "{messages:?}");
    ensure!(verdict["is_compatible"] == messages.is_empty(), "the verdict is {verdict}");
    Ok(Some(messages))
}

fn directly(case: &Value, policy: Policy) -> Result<Vec<String>> {
    let compile = |side: &str| -> Result<Schema> {
        let dependency =
            |it: &Value| Dependency { name: text(&it["name"]).into(), text: text(&it["dependency"]).into() };
        let dependencies = Vec::from_iter(list(&case[format!("{side}_dependencies")]).iter().map(dependency));
        let kind = serde_json::from_value(case["schema_type"].clone())?;
        Schema::parse(kind, text(&case[format!("{side}_schema")]), &dependencies)
            .context(format!("the {side} schema"))
    };
    Ok(compile("update")?.objections_to(&compile("original")?, policy))
}

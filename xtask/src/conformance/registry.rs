//! The schema registry's cases.

use anyhow::{Context, Result, anyhow, ensure};
use kasen_formats::{Dependency, Policy, Schema, SchemaType};
use reqwest::Method;
use serde_json::{Value, json};

use super::{list, text};
use crate::rest::Rest;

/// `subject` is this case's alone.
pub fn run(registry: &Rest, subject: &str, case: &Value) -> Result<()> {
    if case["canonical"].is_string() { canonical_form(case) } else { evolution(registry, subject, case) }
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

//! Which versions a new schema is compared with, and in which direction.

use std::sync::Arc;

use kasen_formats::{Schema, SchemaType};
use serde_json::json;

use super::registration::Candidate;
use super::{Answer, Call};
use crate::Result;
use crate::error::Code;
use crate::model::{Definition, Level, Subject, Version};
use crate::state::State;

/// The property of a JSON Schema's metadata that lists names which it may not use.
const RESERVED: &str = "confluent:reserved";

pub fn test(state: &State, call: &Call) -> Result<Answer> {
    let only = match call.has_version().then(|| call.version(state, false)).transpose() {
        // There is nothing to be incompatible with.
        Err(error) if error.code == Code::SubjectNotFound && call.version_number()?.is_none() => None,
        found => found?,
    };
    let messages = match Candidate::read(state, call) {
        Ok(Candidate { mut definition, schema, .. }) => {
            let latest = state.latest(call.subject());
            definition.metadata = definition.metadata.or_else(|| latest?.definition.metadata.clone());
            objections(state, call.subject(), &definition, &schema, only)
        }
        Err(error) if error.code == Code::InvalidSchema && call.flag("verbose") => vec![error.message],
        Err(error) => return Err(error),
    };
    let mut verdict = json!({ "is_compatible": messages.is_empty() });
    if call.flag("verbose") {
        verdict["messages"] = messages.into();
    }
    Ok(Answer::Json(verdict))
}

/// Those of the newest version that has any. With `only`, no other is looked at.
pub fn objections(
    state: &State,
    subject: &Subject,
    new: &Definition,
    schema: &Schema,
    only: Option<&Arc<Version>>,
) -> Vec<String> {
    let config = state.config(Some(subject));
    let (level, policy) =
        (config.compatibility_level.unwrap_or_default(), config.compatibility_policy.unwrap_or_default());
    let is_in_group = |old: &Definition| {
        config.compatibility_group.as_ref().is_none_or(|key| old.property(key) == new.property(key))
    };
    let is_meant = |it: &&Arc<Version>| {
        !it.deleted && is_in_group(&it.definition) && only.is_none_or(|only| only.version == it.version)
    };
    let count = if level.is_transitive() { usize::MAX } else { usize::from(level != Level::None) };
    let against = |version: &Arc<Version>| {
        let number = version.version;
        let old = match state.compile(&version.definition) {
            Ok(old) => old,
            Err(cause) => {
                return vec![format!("version {number} cannot be compiled, so nothing fits it: {cause}")];
            }
        };
        let mut found = Vec::new();
        if level.is_backward() {
            let all = schema.objections_to(&old, policy).into_iter().chain(misused_names(
                new,
                schema,
                &version.definition,
            ));
            found.extend(all.map(|it| format!("{it} (the new schema reading version {number})")));
        }
        if level.is_forward() {
            found.extend(
                old.objections_to(schema, policy)
                    .iter()
                    .map(|it| format!("{it} (version {number} reading the new schema)")),
            );
        }
        found
    };
    state
        .versions_of(subject)
        .rev()
        .filter(is_meant)
        .take(count)
        .map(against)
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

fn misused_names(new: &Definition, schema: &Schema, old: &Definition) -> Vec<String> {
    fn reserved(definition: &Definition) -> Vec<&str> {
        let list = definition
            .property(RESERVED)
            .filter(|_| definition.schema_type == SchemaType::Json)
            .unwrap_or_default();
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
    }
    let names = reserved(new);
    let freed = reserved(old).into_iter().filter(|name| !names.contains(name));
    let used = names.iter().filter(|name| schema.field_names(0).contains(name));
    freed
        .map(|name| format!("RESERVED_PROPERTY_REMOVED at /{name}: the metadata no longer reserves it"))
        .chain(used.map(|name| {
            format!("RESERVED_PROPERTY_CONFLICTS_WITH_PROPERTY at /{name}: the metadata reserves it")
        }))
        .collect()
}

//! Subjects, versions and ids.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_formats::SchemaType;
use kasen_wire::access::Operation;
use serde_json::{Value, json};

use super::call::subject_named;
use super::{Answer, Call, answer};
use crate::error::{Code, refuse};
use crate::model::Version;
use crate::state::State;
use crate::{Error, Result};

fn formatted(state: &State, call: &Call, version: &Version) -> Result<String> {
    match (call.parameter("format"), version.definition.schema_type) {
        (Some("serialized"), SchemaType::Protobuf) => Ok(state
            .compile(&version.definition)
            .map_err(Error::invalid_schema)?
            .serialized()
            .unwrap_or_default()),
        (None | Some("serialized"), _) => Ok(version.definition.schema.clone()),
        _ => refuse!(BadRequest, "The only format is serialized, for Protobuf"),
    }
}

pub fn describe(state: &State, call: &Call, version: &Version) -> Result<Value> {
    let mut described = json!(version);
    described["schema"] = formatted(state, call, version)?.into();
    if !version.deleted {
        described.as_object_mut().map(|members| members.remove("deleted"));
    }
    Ok(described)
}

pub fn types(_: &State, _: &Call) -> Result<Answer> {
    Ok(answer([SchemaType::Avro, SchemaType::Json, SchemaType::Protobuf]))
}

/// The versions of each subject that has the prefix, and that the caller may see.
fn by_subject<'a>(state: &'a State, call: &Call) -> Vec<Vec<&'a Arc<Version>>> {
    let prefix = call.parameter("subjectPrefix").unwrap_or_default();
    let prefix = [":*:", ":.:"].iter().find_map(|context| prefix.strip_prefix(context)).unwrap_or(prefix);
    let all = Vec::from_iter(state.all().filter(|version| version.subject.starts_with(prefix)));
    all.chunk_by(|a, b| a.subject == b.subject)
        .filter(|it| call.sees(&it[0].subject))
        .map(<[_]>::to_vec)
        .collect()
}

pub fn subjects(state: &State, call: &Call) -> Result<Answer> {
    let listed = by_subject(state, call)
        .into_iter()
        .filter(|versions| call.lists(versions.iter().all(|it| it.deleted)));
    call.page(listed.map(|versions| &versions[0].subject)).map(answer)
}

pub fn schemas(state: &State, call: &Call) -> Result<Answer> {
    if let Some(filter) = ["ruleType", "resourceType", "associationType", "lifecycle"]
        .into_iter()
        .find(|it| call.parameter(it).is_some())
    {
        refuse!(BadRequest, "Kasen's registry does not filter by {filter}");
    }
    let listed = by_subject(state, call).into_iter().flat_map(|mut versions| {
        versions.retain(|version| call.lists(version.deleted));
        versions.split_off(if call.flag("latestOnly") { versions.len().saturating_sub(1) } else { 0 })
    });
    call.page(listed)?
        .into_iter()
        .map(|version| describe(state, call, version))
        .collect::<Result<Vec<_>>>()
        .map(answer)
}

pub fn versions(state: &State, call: &Call) -> Result<Answer> {
    let mut listed =
        state.versions_of(call.subject()).filter(|version| call.lists(version.deleted)).peekable();
    listed.peek().ok_or_else(|| Error::no_subject(call.subject()))?;
    call.page(listed.map(|version| version.version)).map(answer)
}

pub fn version(state: &State, call: &Call) -> Result<Answer> {
    describe(state, call, call.version(state, call.flag("deleted"))?).map(Answer::Json)
}

pub fn text(state: &State, call: &Call) -> Result<Answer> {
    formatted(state, call, call.version(state, call.flag("deleted"))?).map(Answer::Schema)
}

pub fn referrers(state: &State, call: &Call) -> Result<Answer> {
    let referrers = state.referring_to(call.version(state, true)?.place());
    let ids = referrers.filter(|it| call.lists(it.deleted) && call.sees(&it.subject)).map(|it| it.id);
    call.page(BTreeSet::from_iter(ids)).map(answer)
}

pub fn by_metadata(state: &State, call: &Call) -> Result<Answer> {
    let mut versions =
        state.versions_of(call.subject()).filter(|version| call.lists(version.deleted)).peekable();
    versions.peek().ok_or_else(|| Error::no_subject(call.subject()))?;
    let wanted = || call.parameters("key").zip(call.parameters("value"));
    let found = versions
        .rfind(|version| wanted().all(|(key, value)| version.definition.property(key) == Some(value)));
    describe(state, call, found.ok_or_else(|| Code::SchemaNotFound.because("Schema not found"))?)
        .map(Answer::Json)
}

/// Those that the caller may see, of which there is at least one.
pub(super) fn uses<'a>(state: &'a State, call: &Call) -> Result<Vec<&'a Arc<Version>>> {
    let id = call.id()?;
    let Some(first) = state.with_id(id).next() else { refuse!(SchemaNotFound, "Schema {id} not found") };
    let visible = Vec::from_iter(state.with_id(id).filter(|version| call.sees(&version.subject)));
    if visible.is_empty() {
        // The audit log gets the subject, and the caller does not.
        let denied =
            format!("Schema {id} needs an ACL that allows Describe on the topic of one of its subjects");
        call.require(Operation::Describe, &first.subject).map_err(|_| Code::Denied.because(denied))?;
        return Ok(vec![first]);
    }
    Ok(visible)
}

pub fn by_id(state: &State, call: &Call) -> Result<Answer> {
    // It would only choose a context, and is refused if it does.
    call.parameter("subject").map(subject_named).transpose()?;
    let version = uses(state, call)?[0];
    let mut described = json!(version.definition);
    described["schema"] = formatted(state, call, version)?.into();
    if call.flag("fetchMaxId") {
        described["maxId"] = state.highest_id.into();
    }
    Ok(Answer::Json(described))
}

pub fn text_by_id(state: &State, call: &Call) -> Result<Answer> {
    formatted(state, call, uses(state, call)?[0]).map(Answer::Schema)
}

pub fn subjects_of_id(state: &State, call: &Call) -> Result<Answer> {
    let listed = uses(state, call)?.into_iter().filter(|version| call.lists(version.deleted));
    call.page(BTreeSet::from_iter(listed.map(|version| &version.subject))).map(answer)
}

pub fn versions_of_id(state: &State, call: &Call) -> Result<Answer> {
    let listed = uses(state, call)?.into_iter().filter(|version| call.lists(version.deleted));
    call.page(listed.map(|it| json!({ "subject": it.subject, "version": it.version }))).map(answer)
}

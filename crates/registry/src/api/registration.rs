//! Registering a schema, importing one with its id, and finding one that is registered.

use std::sync::Arc;

use kasen_formats::Schema;
use kasen_wire::access::Operation;
use serde::Deserialize;
use serde_json::Value;

use super::call::subject_named;
use super::compatibility::objections;
use super::reading::describe;
use super::{Answer, Call};
use crate::error::{Code, refuse};
use crate::model::{Change, Definition, Mode, Reference, Version, or_default};
use crate::state::{State, digest};
use crate::store::Decision;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    /// Clients leave these two out by sending 0 or -1 as well.
    #[serde(default, deserialize_with = "or_default")]
    id: i32,
    #[serde(default, deserialize_with = "or_default")]
    version: i32,
    /// Kasen's own, for an import.
    #[serde(default, deserialize_with = "or_default")]
    deleted: bool,
    #[serde(flatten)]
    definition: Definition,
    #[serde(default, deserialize_with = "or_default")]
    schema_tags_to_add: Vec<Value>,
    #[serde(default, deserialize_with = "or_default")]
    schema_tags_to_remove: Vec<Value>,
}

/// A schema that a call has sent, compiled.
pub struct Candidate {
    id: Option<i32>,
    version: Option<i32>,
    deleted: bool,
    /// With the text as it was sent.
    pub definition: Definition,
    pub schema: Schema,
    normalize: bool,
}

impl Candidate {
    pub fn read(state: &State, call: &Call) -> Result<Candidate> {
        let Request { id, version, deleted, mut definition, schema_tags_to_add, schema_tags_to_remove } =
            call.body(Code::InvalidSchema)?;
        if definition.schema.trim().is_empty() {
            refuse!(InvalidSchema, "Invalid schema: the request has no \"schema\"");
        } else if !(schema_tags_to_add.is_empty() && schema_tags_to_remove.is_empty()) {
            refuse!(InvalidSchema, "Kasen's registry does not edit a schema's tags; put them in its text");
        }
        for reference in &mut definition.references {
            reference.subject = subject_named(&reference.subject)?;
            call.require(Operation::Describe, &reference.subject)?;
            if reference.version == -1 {
                reference.version = state.latest(&reference.subject).map_or(-1, |latest| latest.version);
            }
        }
        let schema = state.compile(&definition).map_err(Error::invalid_schema)?;
        let normalize = call.flag("normalize") || state.config(call.subject.as_ref()).normalize == Some(true);
        Ok(Candidate {
            id: (id > 0).then_some(id),
            version: (version > 0).then_some(version),
            deleted: deleted && id > 0,
            definition,
            schema,
            normalize,
        })
    }

    /// Whether it is the schema of a version. Metadata and rules that were left out do not count against that.
    fn matcher<'a>(&'a self, state: &'a State) -> impl Fn(&Version) -> bool {
        fn sorted(references: &[Reference]) -> Vec<&Reference> {
            let mut all = Vec::from_iter(references);
            all.sort();
            all
        }
        let (own, text) = (&self.definition, self.schema.text(self.normalize));
        let text_digest = digest(&text);
        move |version| {
            let other = &version.definition;
            own.schema_type == other.schema_type
                && sorted(&own.references) == sorted(&other.references)
                && (own.metadata.is_none() || own.metadata == other.metadata)
                && (own.rule_set.is_none() || own.rule_set == other.rule_set)
                && (other.schema == text || state.digest_of(version, self.normalize) == Some(text_digest))
        }
    }

    fn stored(&self) -> Definition {
        let mut definition =
            Definition { schema: self.schema.text(self.normalize), ..self.definition.clone() };
        if self.normalize {
            definition.references.sort();
        }
        definition
    }
}

pub fn look_up(state: &State, call: &Call) -> Result<Answer> {
    let mut versions =
        state.versions_of(call.subject()).filter(|version| call.lists(version.deleted)).peekable();
    versions.peek().ok_or_else(|| Error::no_subject(call.subject()))?;
    let candidate = Candidate::read(state, call)?;
    let is_same = candidate.matcher(state);
    let found = versions
        .rfind(|version| is_same(version))
        .ok_or_else(|| Code::SchemaNotFound.because("Schema not found"))?;
    describe(state, call, found).map(Answer::Json)
}

pub fn register(state: &State, call: &Call) -> Decision<Answer> {
    let (subject, candidate) = (call.subject(), Candidate::read(state, call)?);
    let is_same = candidate.matcher(state);
    let is_meant = |it: &&Arc<Version>| {
        it.deleted == candidate.deleted
            && candidate.id.is_none_or(|id| id == it.id)
            && candidate.version.is_none_or(|version| version == it.version)
    };
    if let Some(present) = state.versions_of(subject).filter(is_meant).rfind(|version| is_same(version)) {
        return Ok((Vec::new(), Answer::Json(describe(state, call, present)?)));
    }
    let Some(next) =
        state.versions_of(subject).next_back().map_or(Some(1), |last| last.version.checked_add(1))
    else {
        refuse!(NotPermitted, "Subject '{subject}' has used its last version number");
    };
    let version = match (state.mode(Some(subject)), candidate.id) {
        (Mode::ReadOnly | Mode::ReadOnlyOverride, _) => {
            refuse!(NotPermitted, "Subject '{subject}' is in read-only mode")
        }
        (Mode::Import, None) => {
            refuse!(NotPermitted, "Subject '{subject}' is in import mode, which needs an id")
        }
        (Mode::ReadWrite, Some(_)) => {
            refuse!(NotPermitted, "Subject '{subject}' is not in import mode, so leave out the id")
        }
        (Mode::Import, Some(id)) => imported(state, call, &candidate, id, candidate.version.unwrap_or(next))?,
        (Mode::ReadWrite, None) => evolved(state, call, &candidate, next)?,
    };
    let answer = Answer::Json(describe(state, call, &version)?);
    Ok((vec![Change::Version(version.place(), Some(Arc::new(version)))], answer))
}

fn imported(state: &State, call: &Call, candidate: &Candidate, id: i32, number: i32) -> Result<Version> {
    let (place, is_same) = ((call.subject().clone(), number), candidate.matcher(state));
    if state.version(&place).is_some_and(|taken| taken.id != id) {
        refuse!(NotPermitted, "Version {number} of subject '{}' has another schema", place.0);
    }
    let retired = state.retired.get(&id);
    let definition = match state.with_id(id).next() {
        Some(holder) if is_same(holder) => holder.definition.clone(),
        Some(_) => refuse!(
            NotPermitted,
            "Overwrite new schema with id {id} is not permitted: another schema has that id"
        ),
        None if retired.is_some() => [candidate.definition.clone(), candidate.stored()]
            .into_iter()
            .find(|it| retired == Some(&it.fingerprint()))
            .ok_or_else(|| {
                Code::NotPermitted.because(format_args!(
                    "Overwrite new schema with id {id} is not permitted: a deleted schema had that id, and \
                     records may still carry it"
                ))
            })?,
        // Kept as the other registry spelled it, unless that is no text for people.
        None if candidate.definition.schema.contains([';', '{', '"']) => candidate.definition.clone(),
        None => candidate.stored(),
    };
    Ok(Version { deleted: candidate.deleted, ..Version::new(place, id, definition) })
}

fn evolved(state: &State, call: &Call, candidate: &Candidate, next: i32) -> Result<Version> {
    let (subject, mut definition) = (call.subject(), candidate.stored());
    if candidate.version.is_some_and(|version| version != next) {
        refuse!(InvalidSchema, "The version is not one more than the previous one, which would be {next}");
    }
    if let Some(gone) =
        definition.references.iter().find(|it| state.version(&it.place()).is_none_or(|target| target.deleted))
    {
        refuse!(
            InvalidSchema,
            "Invalid schema: version {} of subject '{}' is deleted or missing",
            gone.version,
            gone.subject
        );
    }
    candidate.schema.check_defaults().map_err(Error::invalid_schema)?;
    // What is stored must be fit to use, and a canonical text can be longer than the one that was sent.
    state
        .compile(&definition)
        .map_err(|cause| Error::invalid_schema(format_args!("in its canonical form, {cause}")))?;
    if let Some(latest) = state.latest(subject) {
        definition.metadata = definition.metadata.or_else(|| latest.definition.metadata.clone());
        definition.rule_set = definition.rule_set.or_else(|| latest.definition.rule_set.clone());
    }
    let objections = objections(state, subject, &definition, &candidate.schema, None);
    if !objections.is_empty() {
        refuse!(
            Incompatible,
            "Schema being registered is incompatible with an earlier schema for subject \"{subject}\", details: {}",
            objections.join("; ")
        );
    }
    let id = match state.with_definition(&definition) {
        Some(twin) => twin.id,
        None => state
            .highest_id
            .checked_add(1)
            .ok_or_else(|| Code::NotPermitted.because("The registry has used its last id"))?,
    };
    Ok(Version::new((subject.clone(), next), id, definition))
}

//! Deleting versions: first softly, which keeps their ids readable, and then for good.

use std::sync::Arc;

use super::settings::check_writable;
use super::{Answer, Call, answer};
use crate::error::refuse;
use crate::model::{Change, Version};
use crate::state::State;
use crate::store::Decision;
use crate::{Error, Result};

pub fn subject(state: &State, call: &Call) -> Decision<Answer> {
    let (subject, is_permanent) = (call.subject(), call.flag("permanent"));
    state.versions_of(subject).next().ok_or_else(|| Error::no_subject(subject))?;
    match (state.latest(subject).is_some(), is_permanent) {
        (true, true) => refuse!(
            SubjectNotSoftDeleted,
            "Subject '{subject}' was not deleted first before being permanently deleted"
        ),
        (false, false) => refuse!(
            SubjectSoftDeleted,
            "Subject '{subject}' was soft deleted. Set permanent=true to delete permanently"
        ),
        _ => {}
    }
    let doomed = Vec::from_iter(state.versions_of(subject).filter(|version| version.deleted == is_permanent));
    Ok((delete(state, call, &doomed)?, answer(Vec::from_iter(doomed.iter().map(|version| version.version)))))
}

pub fn version(state: &State, call: &Call) -> Decision<Answer> {
    let (subject, is_permanent) = (call.subject(), call.flag("permanent"));
    let doomed = call.version(state, is_permanent || call.version_number()?.is_some())?;
    let number = doomed.version;
    match (doomed.deleted, is_permanent) {
        (false, true) => refuse!(
            VersionNotSoftDeleted,
            "Subject '{subject}' Version {number} was not deleted first before being permanently deleted"
        ),
        (true, false) => refuse!(
            VersionSoftDeleted,
            "Subject '{subject}' Version {number} was soft deleted. Set permanent=true to delete permanently"
        ),
        _ => Ok((delete(state, call, &[doomed])?, answer(number))),
    }
}

/// They are in order.
fn delete(state: &State, call: &Call, doomed: &[&Arc<Version>]) -> Result<Vec<Change>> {
    let (subject, is_permanent) = (call.subject(), call.flag("permanent"));
    check_writable(state, Some(subject))?;
    let stays = |it: &&Arc<Version>| {
        it.subject != *subject || doomed.binary_search_by_key(&it.version, |it| it.version).is_err()
    };
    for version in doomed {
        // A schema that is deleted softly can still be read by its id, and so needs its references.
        if let Some(referrer) =
            state.referring_to(version.place()).filter(stays).find(|it| is_permanent || !it.deleted)
        {
            let (number, id) = (version.version, referrer.id);
            refuse!(
                Referenced,
                "One or more references exist to version {number} of subject '{subject}', such as from schema {id}"
            );
        }
    }
    let remains =
        |version: &Version| (!is_permanent).then(|| Arc::new(Version { deleted: true, ..version.clone() }));
    let mut changes =
        Vec::from_iter(doomed.iter().map(|version| Change::Version(version.place(), remains(version))));
    let scope = Some(subject.clone());
    if is_permanent {
        changes.extend(doomed.iter().map(|it| Change::Retired(it.id, it.definition.fingerprint())));
        changes.push(Change::HighestId(state.highest_id));
    } else if state.versions_of(subject).filter(stays).all(|version| version.deleted) {
        changes.extend(state.configs.contains_key(&scope).then(|| Change::Config(scope.clone(), None)));
        changes.extend(state.modes.contains_key(&scope).then(|| Change::Mode(scope.clone(), None)));
    }
    Ok(changes)
}

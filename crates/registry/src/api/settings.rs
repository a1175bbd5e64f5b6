//! The compatibility settings and the mode, of the registry or of one subject.

use serde_json::{Map, Value, json};

use super::{Answer, Call, answer};
use crate::error::{Code, refuse};
use crate::model::{Change, Config, Mode, Subject};
use crate::state::State;
use crate::store::Decision;
use crate::{Error, Result};

pub fn check_writable(state: &State, subject: Option<&Subject>) -> Result<()> {
    match (state.mode(subject), subject) {
        (Mode::ReadWrite | Mode::Import, _) => Ok(()),
        (_, Some(subject)) => refuse!(NotPermitted, "Subject '{subject}' is in read-only mode"),
        (_, None) => refuse!(NotPermitted, "The registry is in read-only mode"),
    }
}

pub fn config(state: &State, call: &Call) -> Result<Answer> {
    match (&call.subject, state.configs.get(&call.subject)) {
        (Some(_), Some(own)) if !call.flag("defaultToGlobal") => {
            let level = state.config(None).compatibility_level;
            Ok(answer(own.over(&Config { compatibility_level: level, ..Config::default() })))
        }
        (Some(subject), None) if !call.flag("defaultToGlobal") => {
            refuse!(
                NoCompatibility,
                "Subject '{subject}' does not have subject-level compatibility configured"
            )
        }
        (subject, _) => Ok(answer(state.config(subject.as_ref()))),
    }
}

pub fn set_config(state: &State, call: &Call) -> Decision<Answer> {
    let mut request: Map<String, Value> = call.body(Code::InvalidCompatibility)?;
    request.retain(|_, value| !value.is_null());
    let stored = request.iter().map(|(key, value)| match key.as_str() {
        "compatibility" => ("compatibilityLevel".to_owned(), shouted(value)),
        "compatibilityLevel" | "compatibilityPolicy" => (key.clone(), shouted(value)),
        _ => (key.clone(), value.clone()),
    });
    let update: Config = serde_json::from_value(Value::Object(stored.collect())).map_err(|error| {
        Code::InvalidCompatibility.because(format_args!("Invalid compatibility setting: {error}"))
    })?;
    if let Some(setting) = update.unsupported() {
        refuse!(
            InvalidCompatibility,
            "Kasen's registry has no setting {setting}; it has compatibility, compatibilityPolicy, compatibilityGroup and normalize"
        );
    }
    check_writable(state, call.subject.as_ref())?;
    let old = state.configs.get(&call.subject);
    let new = Some(update.over(old.unwrap_or(&Config::default())));
    Ok((
        Vec::from_iter((new.as_ref() != old).then(|| Change::Config(call.subject.clone(), new))),
        answer(request),
    ))
}

fn shouted(value: &Value) -> Value {
    value.as_str().map_or_else(|| value.clone(), |word| word.to_uppercase().into())
}

pub fn delete_config(state: &State, call: &Call) -> Decision<Answer> {
    let is_set = state.configs.contains_key(&call.subject);
    if let (Some(subject), false) = (&call.subject, is_set) {
        return Err(Error::no_subject(subject));
    }
    check_writable(state, call.subject.as_ref())?;
    Ok((
        Vec::from_iter(is_set.then(|| Change::Config(call.subject.clone(), None))),
        answer(state.config(call.subject.as_ref())),
    ))
}

pub fn mode(state: &State, call: &Call) -> Result<Answer> {
    if let (Some(subject), false) =
        (&call.subject, state.modes.contains_key(&call.subject) || call.flag("defaultToGlobal"))
    {
        refuse!(NoMode, "Subject '{subject}' does not have subject-level mode configured");
    }
    Ok(answer(json!({ "mode": state.mode(call.subject.as_ref()) })))
}

pub fn set_mode(state: &State, call: &Call) -> Decision<Answer> {
    let request: Value = call.body(Code::InvalidMode)?;
    let Ok(mode) = serde_json::from_value(shouted(&request["mode"])) else {
        refuse!(
            InvalidMode,
            "Invalid mode. Valid values are READWRITE, READONLY, READONLY_OVERRIDE and IMPORT."
        );
    };
    if mode == Mode::Import {
        call.require_for_import()?;
    }
    let is_in_use = match &call.subject {
        Some(subject) => state.latest(subject).is_some(),
        None => state.all().any(|version| !version.deleted),
    };
    if mode == Mode::Import && state.mode(call.subject.as_ref()) != mode && is_in_use && !call.flag("force") {
        refuse!(
            NotPermitted,
            "Cannot import since found existing subjects; set force=true to import beside them"
        );
    }
    let is_news = state.modes.get(&call.subject) != Some(&mode);
    let mut changes = Vec::from_iter(is_news.then(|| Change::Mode(call.subject.clone(), Some(mode))));
    // Kasen's own: another registry has given out ids up to this one.
    match serde_json::from_value::<Option<i32>>(request["maxId"].clone()) {
        Ok(None) => {}
        Ok(Some(id)) if mode == Mode::Import => {
            changes.extend((id > state.highest_id).then_some(Change::HighestId(id)))
        }
        _ => refuse!(InvalidMode, "maxId must be a schema id, and goes only with the mode IMPORT"),
    }
    Ok((changes, answer(json!({ "mode": mode }))))
}

pub fn delete_mode(state: &State, call: &Call) -> Decision<Answer> {
    if let (Some(subject), false) = (&call.subject, state.modes.contains_key(&call.subject)) {
        return Err(Error::no_subject(subject));
    }
    let is_meant = |scope: &&Option<Subject>| {
        **scope == call.subject || call.subject.is_none() && call.flag("recursive")
    };
    let changes = state.modes.keys().filter(is_meant).map(|scope| Change::Mode(scope.clone(), None));
    Ok((
        changes.collect(),
        answer(json!({ "mode": state.modes.get(&call.subject).copied().unwrap_or_default() })),
    ))
}

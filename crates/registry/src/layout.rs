//! The records of `_schemas`, as Confluent's registry writes them.
//!
//! Compaction goes by the bytes of a key, so its members keep Confluent's order.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{Change, Mode, Subject, Version};

/// The subjects of Kasen's own records. Confluent's registry passes over that kind of key.
const HIGHEST_ID: &str = "kasen.highest.id";
/// The id follows.
const RETIRED_ID: &str = "kasen.retired.id.";

/// `magic` is the version of a record's format.
#[derive(Serialize, Deserialize)]
struct Key {
    keytype: String,
    subject: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(default)]
    magic: i32,
}

#[derive(Deserialize)]
struct Fields {
    mode: Option<Mode>,
    version: Option<i32>,
    id: Option<i32>,
    sha256: Option<String>,
}

/// The key, and the value unless it is a tombstone.
pub fn encode(change: &Change) -> (Vec<u8>, Option<Vec<u8>>) {
    fn bytes(value: impl Serialize) -> Vec<u8> {
        serde_json::to_vec(&value).expect("these are plain data")
    }
    let key = |keytype: &str, subject: Option<&Subject>, version: Option<i32>| {
        bytes(Key {
            keytype: keytype.to_owned(),
            subject: subject.cloned(),
            version,
            magic: version.is_some().into(),
        })
    };
    let of = |subject: &Option<Subject>, mut value: Value| {
        subject.iter().for_each(|subject| value["subject"] = json!(subject));
        bytes(value)
    };
    match change {
        Change::Version((subject, version), value) => {
            (key("SCHEMA", Some(subject), Some(*version)), value.as_ref().map(bytes))
        }
        Change::Config(subject, config) => {
            (key("CONFIG", subject.as_ref(), None), config.as_ref().map(|it| of(subject, json!(it))))
        }
        Change::Mode(subject, mode) => {
            (key("MODE", subject.as_ref(), None), mode.map(|it| of(subject, json!({ "mode": it }))))
        }
        Change::HighestId(id) => {
            (key("NOOP", Some(&HIGHEST_ID.into()), None), Some(bytes(json!({ "id": id }))))
        }
        Change::Retired(id, fingerprint) => (
            key("NOOP", Some(&format!("{RETIRED_ID}{id}").into()), None),
            Some(bytes(json!({ "id": id, "sha256": fingerprint }))),
        ),
        Change::SubjectDeleted(_) | Change::SubjectCleared(_) => unreachable!("Kasen only reads those"),
    }
}

/// The id in a record that cannot be read otherwise, which must not be given out all the same.
pub fn stray_id(value: Option<&[u8]>) -> Option<Change> {
    let value: Value = serde_json::from_slice(value?).ok()?;
    value["id"].as_i64()?.try_into().ok().map(Change::HighestId)
}

/// `None` for a record that changes nothing.
pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Change>, String> {
    fn parse<T: DeserializeOwned>(bytes: Option<&[u8]>) -> Result<Option<T>, String> {
        bytes.map(serde_json::from_slice).transpose().map_err(|error| error.to_string())
    }
    let Key { keytype, subject, version, .. } =
        serde_json::from_slice(key).map_err(|error| error.to_string())?;
    if subject.as_deref().is_some_and(|subject| subject.starts_with(":.")) {
        return Err("it is of another context, which has ids of its own".to_owned());
    }
    let fields = || parse::<Fields>(value);
    Ok(match (keytype.as_str(), subject, version) {
        ("SCHEMA", Some(subject), Some(version)) => {
            let named = |it: Version| Arc::new(Version { subject: subject.clone(), version, ..it });
            Some(Change::Version((subject.clone(), version), parse(value)?.map(named)))
        }
        ("CONFIG", subject, _) => Some(Change::Config(subject, parse(value)?)),
        ("MODE", subject, _) => Some(Change::Mode(subject, fields()?.and_then(|it| it.mode))),
        ("DELETE_SUBJECT", Some(subject), _) => {
            fields()?.and_then(|it| Some(Change::SubjectDeleted((subject, it.version?))))
        }
        ("CLEAR_SUBJECT", subject, _) => value.map(|_| Change::SubjectCleared(subject)),
        ("NOOP", Some(subject), _) if &*subject == HIGHEST_ID => {
            fields()?.and_then(|it| it.id).map(Change::HighestId)
        }
        ("NOOP", Some(subject), _) if subject.starts_with(RETIRED_ID) => {
            fields()?.and_then(|it| Some(Change::Retired(it.id?, it.sha256?)))
        }
        ("NOOP" | "CONTEXT", ..) => None,
        _ => return Err(format!("its key is an unknown or incomplete {keytype:?}")),
    })
}

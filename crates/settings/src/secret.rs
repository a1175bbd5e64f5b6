//! Text that must not be shown.

use std::fmt;

use crate::Kind;
use crate::catalogue::{GROUP, TOPIC, broker_key};

/// What stands where a secret would.
pub(crate) const HIDDEN: &str = "[hidden]";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Secret {
        Secret(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// Whether the value of a setting must not be shown. An unknown key may be a secret one, mistyped.
pub fn is_secret(name: &str) -> bool {
    let key = broker_key(name).or_else(|| TOPIC.get(name)).or_else(|| GROUP.get(name));
    key.is_none_or(|key| key.kind == Kind::Password)
}

/// A stray backslash joins the next line of a file to a value, and that line may set a secret.
pub(crate) fn before_any_secret(value: &str) -> String {
    let starts = [".password", ".secret", ".jaas.config", ".keystore.key", ".initial.users"];
    let ends = starts.into_iter().filter_map(|word| Some(value.find(word)? + word.len()));
    match ends.filter(|&end| value[end..].trim_start().starts_with('=')).min() {
        Some(end) => format!("{}={HIDDEN}", &value[..end]),
        None => value.to_owned(),
    }
}

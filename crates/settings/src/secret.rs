//! Text that must not be shown.

use std::fmt;

use crate::Kind;
use crate::catalogue::{GROUP, TOPIC, broker_key};
pub(crate) use crate::error::HIDDEN;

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

//! Why a setting was turned down.

use std::fmt::Display;

use crate::secret::before_any_secret;

/// One line that names the key, the value and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);

impl SettingsError {
    pub(crate) fn invalid(key: &str, value: &str, remedy: impl Display) -> SettingsError {
        SettingsError(format!("{}={} is not valid: {remedy}", excerpt(key), excerpt(value)))
    }

    /// The value is one that Kafka takes.
    pub(crate) fn unsupported(key: &str, value: &str, remedy: impl Display) -> SettingsError {
        SettingsError(format!("{}={} is not supported: {remedy}", excerpt(key), excerpt(value)))
    }
}

/// Makes a user's text fit in a one-line message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let text = before_any_secret(text);
    let start: String = text.chars().take(MAX_CHARS).collect();
    let ellipsis = if start.len() < text.len() { "..." } else { "" };
    let visible = |c: char| if r#"\'""#.contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    start.chars().map(visible).collect::<String>() + ellipsis
}

//! Why a setting was turned down.

use std::fmt::Display;

/// What stands where a secret would.
pub const HIDDEN: &str = "[hidden]";

/// One line that names the key, the value and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);

impl SettingsError {
    pub fn invalid(key: &str, value: &str, remedy: impl Display) -> SettingsError {
        SettingsError(format!("{}={} is not valid: {remedy}", excerpt(key), excerpt(value)))
    }

    /// The value is one that Kafka takes.
    pub fn unsupported(key: &str, value: &str, remedy: impl Display) -> SettingsError {
        SettingsError(format!("{}={} is not supported: {remedy}", excerpt(key), excerpt(value)))
    }
}

/// Makes a user's text fit in a one-line message.
pub fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let text = before_any_secret(text);
    let start: String = text.chars().take(MAX_CHARS).collect();
    let ellipsis = if start.len() < text.len() { "..." } else { "" };
    let visible = |c: char| if r#"\'""#.contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    start.chars().map(visible).collect::<String>() + ellipsis
}

/// A stray backslash joins the next line of a file to a value, and that line may set a secret.
pub fn before_any_secret(value: &str) -> String {
    let starts = [".password", ".secret", ".jaas.config", ".keystore.key", ".initial.users"];
    let ends = starts.into_iter().filter_map(|word| Some(value.find(word)? + word.len()));
    match ends.filter(|&end| value[end..].trim_start().starts_with('=')).min() {
        Some(end) => format!("{}={HIDDEN}", &value[..end]),
        None => value.to_owned(),
    }
}

//! Internal to Kasen: the work on topics and groups that the command line and the console share. It needs only the
//! Kafka protocol.

pub mod reset;
pub mod skew;
pub mod span;

use kasen_formats::{Value, json};

/// With bytes that are not printable text escaped.
pub fn printable(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => bytes.escape_ascii().to_string(),
    }
}

/// A decoded key as people write it: text without quotes, and anything else as JSON.
pub fn spell(value: &Value) -> String {
    printable(value.as_str().map_or_else(|| json::encode(value), String::from).as_bytes())
}

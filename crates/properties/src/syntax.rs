//! Java's `.properties` format.
//!
//! The `java-properties` crate would misread files that Kafka takes: it fails on a `\u` in a comment and
//! on surrogate pairs, and drops a last line that ends in a backslash.

use crate::error::SettingsError;

/// The pairs of a file, in order. Space at the end of a line is ignored, even after a backslash.
pub fn read_properties(bytes: &[u8]) -> Result<Vec<(String, String)>, SettingsError> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
    let mut pairs = Vec::new();
    while let Some((first, number)) = lines.next() {
        if first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while line.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
            line.pop();
            line.push_str(lines.next().map_or("", |(next, _)| next));
        }
        if !line.is_empty() {
            let on_this_line =
                |problem| SettingsError(format!("line {number} of the settings file {problem}"));
            pairs.push(pair(&line).map_err(on_this_line)?);
        }
    }
    Ok(pairs)
}

fn pair(line: &str) -> Result<(String, String), &'static str> {
    if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("is not UTF-8 text; save the file as UTF-8");
    }
    let mut escaped = false;
    let ends_key = |c: char| {
        let is_separator = !escaped && (c == '=' || c == ':' || c.is_whitespace());
        escaped = !escaped && c == '\\';
        is_separator
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start();
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let pair = unescape(key).zip(unescape(value));
    pair.ok_or(r"has a \u that gives no character; write \uXXXX, or \\ for a backslash")
}

fn unescape(text: &str) -> Option<String> {
    // In UTF-16, because a character beyond U+FFFF is written as two escapes.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)?))?;
                    units.push(unit as u16);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

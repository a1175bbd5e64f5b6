//! Typed reading of `sasl.*` settings, and of the files that they name.

use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use kasen_env::Env;
use kasen_wire::access::Properties;

use crate::SetupError;

/// The limit for a JAAS file, a key set, a token and an identity provider's answer.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// A year: longer than anyone waits, and too short to overflow a clock.
const MAX_MILLIS: u64 = 365 * 24 * 3600 * 1000;

pub(crate) trait Values {
    /// Without the space around it. None if nothing else is there.
    fn text(&self, key: &str) -> Option<&str>;

    fn list(&self, key: &str) -> Vec<&str> {
        self.text(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    fn flag(&self, key: &str) -> Result<bool, SetupError> {
        let text = self.text(key).unwrap_or("false").to_ascii_lowercase();
        text.parse().map_err(|_| SetupError::new(key, "must be true or false"))
    }

    fn number<T>(&self, key: &str, default: T, range: RangeInclusive<T>) -> Result<T, SetupError>
    where
        T: FromStr + PartialOrd + fmt::Display,
    {
        let Some(text) = self.text(key) else { return Ok(default) };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            SetupError::new(key, format!("must be a number from {} to {}", range.start(), range.end()))
        })
    }

    fn millis(&self, key: &str, default: u64) -> Result<Duration, SetupError> {
        Ok(Duration::from_millis(self.number(key, default, 0..=u64::MAX)?.min(MAX_MILLIS)))
    }
}

impl Values for Properties {
    fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(str::trim).filter(|text| !text.is_empty())
    }
}

/// Blocks on the disk.
pub(crate) fn read_text(env: &Env, path: &Path) -> io::Result<String> {
    into_text(env.fs.read(path)?)
}

pub(crate) fn into_text(bytes: Vec<u8>) -> io::Result<String> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_DOCUMENT_BYTES} bytes")));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

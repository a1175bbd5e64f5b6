//! Java's patterns for times, as far as connectors' settings use them.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use crate::fail;
use crate::plugin::{Explain, Result};

#[derive(Clone, Debug)]
pub struct TimePattern(String);

impl TimePattern {
    pub fn new(pattern: &str) -> Result<TimePattern> {
        let (mut translated, mut is_quoted) = (String::new(), false);
        for (count, letter) in pattern.chars().dedup_with_count() {
            let field = match (letter, count) {
                ('\'', _) => {
                    is_quoted ^= count % 2 == 1;
                    &"'".repeat(count / 2)
                }
                _ if is_quoted || !letter.is_ascii_alphabetic() => {
                    &letter.to_string().replace('%', "%%").repeat(count)
                }
                // In Confluent's partitioners a capital Y is the year too.
                ('y' | 'Y' | 'u', 2) => "%y",
                ('y' | 'Y' | 'u', _) => "%Y",
                ('M', 1) => "%-m",
                ('M', 2) => "%m",
                ('M', 3) => "%b",
                ('M', 4) => "%B",
                ('d', 1) => "%-d",
                ('d', 2) => "%d",
                ('D', 3) => "%j",
                ('E', 1..=3) => "%a",
                ('E', 4) => "%A",
                ('H', 1) => "%-H",
                ('H', 2) => "%H",
                ('h', 2) => "%I",
                ('a', 1) => "%p",
                ('m', 2) => "%M",
                ('s', 2) => "%S",
                ('S', 1..=9) => &format!("%{count}f"),
                ('Z', 1) | ('X', 2) => "%z",
                ('X', 3) => "%:z",
                _ => fail!(
                    "{} is no part of a time that is known here; put plain text in single quotes",
                    letter.to_string().repeat(count)
                ),
            };
            translated.push_str(field);
        }
        Ok(TimePattern(translated))
    }

    pub fn write(&self, time: Timestamp, zone: &TimeZone) -> Result<String> {
        strtime::format(&self.0, &time.to_zoned_datetime(zone.clone())).of_record()
    }

    /// Without an offset it is in UTC, and without a date in 1970.
    pub fn read(&self, text: &str) -> Result<Timestamp> {
        let mut parts = strtime::parse(&self.0, text).of_record()?;
        if parts.year().is_none() && parts.month().is_none() && parts.day().is_none() {
            parts
                .set_year(Some(1970))
                .and(parts.set_month(Some(1)))
                .and(parts.set_day(Some(1)))
                .of_record()?;
        }
        parts
            .offset()
            .unwrap_or(jiff::tz::Offset::UTC)
            .to_timestamp(parts.to_datetime().of_record()?)
            .of_record()
    }
}

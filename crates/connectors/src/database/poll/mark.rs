//! How far a table has been read, and the conditions that select the rows beyond that.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kasen_connect::plugin::Result;
use serde::{Deserialize, Serialize};

use crate::database::form::civil_text;

/// Of the last row that was sent.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incrementing: Option<i64>,
    /// Milliseconds since 1970, and then the nanoseconds within the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_nanos: Option<i32>,
}

impl Mark {
    pub fn at(incrementing: Option<i64>, time: Option<DateTime>) -> Result<Mark> {
        let nanos = time.map(|it| TimeZone::UTC.to_timestamp(it)).transpose()?.map(|it| it.as_nanosecond());
        let (timestamp, timestamp_nanos) =
            nanos.map(|it| (it.div_euclid(1_000_000) as i64, it.rem_euclid(1_000_000_000) as i32)).unzip();
        Ok(Mark { incrementing, timestamp, timestamp_nanos })
    }

    /// What follows `FROM`. Its numbers and times are spelled here, so no text of a row's reaches it.
    pub fn conditions(&self, counter: Option<String>, clock: Option<(String, DateTime)>) -> Result<String> {
        let literal = |time: DateTime| format!("'{}'", civil_text(time.date(), Some(time.time())));
        let nanos = self.timestamp.map(|millis| {
            i128::from(millis) * 1_000_000 + i128::from(self.timestamp_nanos.unwrap_or(0) % 1_000_000)
        });
        let since = nanos
            .map(jiff::Timestamp::from_nanosecond)
            .transpose()?
            .map(|it| literal(TimeZone::UTC.to_datetime(it)));
        let beyond = counter.as_ref().map(|name| {
            self.incrementing.map_or(format!("{name} IS NOT NULL"), |last| format!("{name} > {last}"))
        });
        let Some((clock, latest)) = clock else {
            return Ok(beyond
                .zip(counter)
                .map(|(beyond, name)| format!("WHERE {beyond} ORDER BY {name}"))
                .unwrap_or_default());
        };
        let later = match (since, beyond) {
            (Some(since), Some(beyond)) => format!("{clock} >= {since} AND ({clock} > {since} OR {beyond})"),
            (Some(since), None) => format!("{clock} > {since}"),
            (None, _) => "1 = 1".to_owned(),
        };
        Ok(format!(
            "WHERE {later} AND {clock} < {} ORDER BY {clock}{}",
            literal(latest),
            counter.map(|it| format!(", {it}")).unwrap_or_default()
        ))
    }
}

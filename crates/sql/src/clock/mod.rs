//! Dates, times and time zones.

pub mod iso;
mod parsing;
mod pattern;
mod printing;

use jiff::civil::{Date, DateTime, date};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
pub use pattern::Pattern;

use crate::error::{Flaw, Outcome, shortened};

pub const DAY: i64 = 86_400_000;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Java's abbreviations that are not names in the time zone database.
const SHORT_ZONES: &[(&[&str], &str)] = &[
    (&["PST", "PDT"], "America/Los_Angeles"),
    (&["MDT"], "America/Denver"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["EDT"], "America/New_York"),
    (&["CEST"], "Europe/Paris"),
    (&["JST"], "Asia/Tokyo"),
    (&["IST"], "Asia/Kolkata"),
];

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// The milliseconds of a word such as `HOURS`, in any case.
pub fn unit(word: &str) -> Option<i64> {
    let word = word.to_ascii_uppercase();
    Some(match word.strip_suffix('S').unwrap_or(&word) {
        "MILLISECOND" => 1,
        "SECOND" => 1000,
        "MINUTE" => 60_000,
        "HOUR" => 3_600_000,
        "DAY" => DAY,
        _ => return None,
    })
}

fn beyond_calendar(_: jiff::Error) -> Flaw {
    Flaw::new("the time is not within the years -9999 to 9999")
}

pub fn instant(millis: i64) -> Outcome<Timestamp> {
    Timestamp::from_millisecond(millis).map_err(beyond_calendar)
}

/// As a clock in UTC shows it.
pub fn civil(millis: i64) -> Outcome<DateTime> {
    EPOCH.checked_add(SignedDuration::from_millis(millis)).map_err(beyond_calendar)
}

pub fn millis(time: DateTime) -> i64 {
    time.duration_since(EPOCH).as_nanos().div_euclid(1_000_000) as i64
}

pub fn days(date: Date) -> i64 {
    millis(date.into()) / DAY
}

/// A time that a zone skips moves forward, and one that it has twice is the earlier.
pub fn millis_in(time: DateTime, zone: &TimeZone) -> Outcome<i64> {
    Ok(millis(Offset::UTC.to_datetime(zone.to_timestamp(time).map_err(beyond_calendar)?)))
}

/// A name such as `Europe/London`, or an offset such as `+09:00` or `GMT-5`.
pub fn zone(name: &str) -> Outcome<TimeZone> {
    let bare = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    match offset(bare) {
        Some((offset, "")) => Ok(TimeZone::fixed(offset)),
        _ => {
            let full = SHORT_ZONES.iter().find(|(short, _)| short.contains(&name)).map_or(name, |it| it.1);
            TimeZone::get(full).map_err(|_| Flaw::new(format_args!("'{}' is no time zone", shortened(name))))
        }
    }
}

/// Reads `Z`, `+9`, `+09`, `+0900`, `+09:00` or the same with seconds, and returns what follows.
fn offset(text: &str) -> Option<(Offset, &str)> {
    if let Some(rest) = text.strip_prefix(['Z', 'z']) {
        return Some((Offset::UTC, rest));
    }
    let (sign, mut rest) = (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['+', '-'])?);
    let mut seconds = 0;
    for (unit, least) in [(3600, 1), (60, 2), (1, 2)] {
        let part = if unit == 3600 { rest } else { rest.strip_prefix(':').unwrap_or(rest) };
        let count = part.bytes().take(2).take_while(u8::is_ascii_digit).count();
        if count < least {
            (unit != 3600).then_some(())?;
            break;
        }
        seconds += unit * part[..count].parse::<i32>().ok().filter(|it| *it < 60)?;
        rest = &part[count..];
    }
    Some((Offset::from_seconds(sign * seconds).ok()?, rest))
}

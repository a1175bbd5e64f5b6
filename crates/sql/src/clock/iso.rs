//! How SQL itself spells dates and times. What is left out at the end is the earliest that it could be.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::{DAY, civil, days, millis, millis_in, zone};
use crate::Type;
use crate::error::{Flaw, Outcome, shortened};

/// A count that is beyond the calendar stays a number.
pub fn spell(count: i64, of: &Type) -> String {
    let Ok(time) = civil(if *of == Type::Date { count.saturating_mul(DAY) } else { count }) else {
        return count.to_string();
    };
    let format = match of {
        Type::Date => "%Y-%m-%d",
        Type::Time if time.second() == 0 => "%H:%M",
        Type::Time => "%H:%M:%S",
        _ => "%Y-%m-%dT%H:%M:%S%.3f",
    };
    time.strftime(format).to_string()
}

pub fn parse(text: &str, of: &Type) -> Outcome<i64> {
    let (count, example) = match of {
        Type::Date => (date(text.trim()).map(days), "2024-01-31"),
        Type::Time => (time(text.trim()).map(|it| millis(super::EPOCH.date().to_datetime(it))), "09:30:00"),
        _ => (timestamp(text.trim()), "2024-01-31T09:30:00.000+0100"),
    };
    count.ok_or_else(|| Flaw::new(format_args!("'{}' is not a {of} such as '{example}'", shortened(text))))
}

fn numbers(text: &str, between: char, widths: [usize; 3], least: i16) -> Option<[i16; 3]> {
    let mut found = [least; 3];
    for (index, part) in text.split(between).enumerate() {
        (part.len() == *widths.get(index)? && part.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
        found[index] = part.parse().ok()?;
    }
    Some(found)
}

fn date(text: &str) -> Option<Date> {
    let [year, month, day] = numbers(text, '-', [4, 2, 2], 1)?;
    Date::new(year, month as i8, day as i8).ok()
}

fn time(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let [hour, minute, second] = numbers(whole, ':', [2; 3], 0)?;
    ((1..=9).contains(&fraction.len()) && fraction.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    Time::new(hour as i8, minute as i8, second as i8, format!("{fraction:0<9}").parse().ok()?).ok()
}

fn timestamp(text: &str) -> Option<i64> {
    let (day, rest) = text.split_once(['T', ' ']).unwrap_or((text, "00"));
    let (clock, offset) = rest.split_at(rest.find(['+', '-', 'Z']).unwrap_or(rest.len()));
    let zone = if offset.is_empty() { TimeZone::UTC } else { zone(offset).ok()? };
    millis_in(date(day)?.to_datetime(time(if clock.is_empty() { "00" } else { clock })?), &zone).ok()
}

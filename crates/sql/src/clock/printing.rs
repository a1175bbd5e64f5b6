//! Writing a time by a pattern. Weeks start on Sunday, and the first of a year is that with its first day.

use std::fmt::Write;

use jiff::ToSpan;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::instant;
use super::pattern::{MONTHS, Part, Pattern, WEEKDAYS, name_of_width};
use crate::error::Outcome;

struct Moment<'a> {
    time: DateTime,
    zone: &'a TimeZone,
    instant: jiff::Timestamp,
}

impl Pattern {
    pub fn print(&self, millis: i64, zone: &TimeZone) -> Outcome<String> {
        let (instant, mut text) = (instant(millis)?, String::new());
        Moment { time: zone.to_datetime(instant), zone, instant }.write(&self.0, &mut text);
        Ok(text)
    }
}

impl Moment<'_> {
    fn write(&self, parts: &[Part], out: &mut String) {
        for part in parts {
            match part {
                Part::Text(text) => out.push_str(text),
                Part::Optional(inner) => self.write(inner, out),
                Part::Field(letter, width) => match self.words(*letter, *width) {
                    Some(words) => out.push_str(&words),
                    None => write!(out, "{:0width$}", self.number(*letter, *width)).expect("it is a string"),
                },
            }
        }
    }

    fn weekday(&self) -> i64 {
        self.time.weekday().to_sunday_zero_offset().into()
    }

    fn words(&self, letter: char, width: usize) -> Option<String> {
        let time = self.time;
        Some(match (letter, width) {
            ('G', _) => if time.year() > 0 { "AD" } else { "BC" }.to_owned(),
            ('a', _) => if time.hour() < 12 { "AM" } else { "PM" }.to_owned(),
            ('M' | 'L', 3..) => name_of_width(MONTHS[time.month() as usize - 1], width).to_owned(),
            ('E', _) | ('e' | 'c', 3..) => name_of_width(WEEKDAYS[self.weekday() as usize], width).to_owned(),
            ('Q' | 'q', 3..) => format!("Q{}", self.number('Q', 1)),
            ('S', _) => format!("{:09}{:010}", time.subsec_nanosecond(), 0)[..width].to_owned(),
            ('V', _) => self.zone.iana_name().map_or_else(|| self.offset(":", "Z", true), str::to_owned),
            ('z', _) if self.zone.iana_name().is_none() => self.offset(":", "Z", true),
            ('z', _) => self.zone.to_offset_info(self.instant).abbreviation().to_owned(),
            ('O', _) | ('Z', 4) => format!("GMT{}", self.offset(":", "", true)),
            ('Z', ..4) | ('x', 2 | 4) => self.offset("", "+0000", true),
            ('X', 1) => self.offset("", "Z", false),
            ('x', 1) => self.offset("", "+00", false),
            ('X', 2 | 4) => self.offset("", "Z", true),
            ('X' | 'Z', _) => self.offset(":", "Z", true),
            ('x', _) => self.offset(":", "+00:00", true),
            _ => return None,
        })
    }

    fn offset(&self, between: &str, zero: &str, has_minutes: bool) -> String {
        let minutes = self.zone.to_offset(self.instant).seconds() / 60;
        let hours = format!("{}{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60);
        match minutes.abs() % 60 {
            0 if minutes == 0 => zero.to_owned(),
            0 if !has_minutes => hours,
            rest => format!("{hours}{between}{rest:02}"),
        }
    }

    fn number(&self, letter: char, width: usize) -> i64 {
        let (time, hour) = (self.time, i64::from(self.time.hour()));
        let saturday = time.date().saturating_add((6 - self.weekday()).days());
        let year = |year: i16| if width == 2 { year.rem_euclid(100).into() } else { year.into() };
        let since_midnight = time.time().duration_since(Time::midnight());
        match letter {
            'y' if time.year() <= 0 => year(1 - time.year()),
            'y' | 'u' => year(time.year()),
            'Y' => year(saturday.year()),
            'w' => (i64::from(saturday.day_of_year()) + 6) / 7,
            'W' => (i64::from(time.day()) + 12 - self.weekday()) / 7,
            'F' => (i64::from(time.day()) + 6) / 7,
            'D' => time.day_of_year().into(),
            'M' | 'L' => time.month().into(),
            'd' => time.day().into(),
            'Q' | 'q' => (i64::from(time.month()) + 2) / 3,
            'e' | 'c' => self.weekday() + 1,
            'h' => (hour + 11) % 12 + 1,
            'K' => hour % 12,
            'k' => (hour + 23) % 24 + 1,
            'H' => hour,
            'm' => time.minute().into(),
            's' => time.second().into(),
            'A' => since_midnight.as_millis() as i64,
            'N' => since_midnight.as_nanos() as i64,
            _ => time.subsec_nanosecond().into(),
        }
    }
}

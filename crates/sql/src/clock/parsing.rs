//! Reading a time by a pattern. What it does not give is that of 1970-01-01T00:00.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use super::pattern::{MONTHS, Part, Pattern, WEEKDAYS, name_of_width};
use super::{offset, zone};
use crate::error::{Outcome, flaw, shortened};

#[derive(Clone, Default)]
struct Reading<'a> {
    rest: &'a str,
    numbers: Vec<(char, i64)>,
    zone: Option<TimeZone>,
}

impl Pattern {
    /// With the zone, if the text names one.
    pub fn read(&self, text: &str) -> Outcome<(DateTime, Option<TimeZone>)> {
        self.read_start(text, false)
    }

    /// With `allows_rest`, what follows the pattern's end is passed over.
    pub fn read_start(&self, text: &str, allows_rest: bool) -> Outcome<(DateTime, Option<TimeZone>)> {
        let mut reading = Reading { rest: text, ..Reading::default() };
        if reading.parts(&self.0).is_none() || !(allows_rest || reading.rest.is_empty()) {
            let read = text[..text.len() - reading.rest.len()].chars().count();
            flaw!("'{}' does not fit its pattern at character {}", shortened(text), read + 1);
        }
        match reading.time() {
            Some(time) => Ok((time, reading.zone)),
            None => flaw!("'{}' is no time of the calendar", shortened(text)),
        }
    }
}

/// The least and the most digits of a part that is a number.
fn digits(part: &Part) -> Option<(usize, usize)> {
    match *part {
        Part::Field('M' | 'L' | 'e' | 'c', 3..) => None,
        Part::Field('G' | 'E' | 'a' | 'V' | 'z' | 'O' | 'X' | 'x' | 'Z', _) => None,
        Part::Field('S', width) | Part::Field('y' | 'u' | 'Y', width @ 2) => Some((width, width)),
        Part::Field('y' | 'u' | 'Y' | 'A' | 'n' | 'N' | 'D', width) | Part::Field(_, width @ 1) => {
            Some((width, 18))
        }
        Part::Field(_, width) => Some((width, width)),
        _ => None,
    }
}

impl Reading<'_> {
    fn parts(&mut self, parts: &[Part]) -> Option<()> {
        for (index, part) in parts.iter().enumerate() {
            match (part, digits(part)) {
                (Part::Text(text), _) => _ = self.choice([text.as_str()])?,
                (Part::Optional(inner), _) => {
                    let mut attempt = self.clone();
                    if attempt.parts(inner).is_some() {
                        *self = attempt;
                    }
                }
                (&Part::Field(letter, width), Some((least, most))) => {
                    // Numbers that follow without a break keep their share.
                    let reserved = parts[index + 1..].iter().map_while(digits).map(|(least, _)| least).sum();
                    let run = self.rest.bytes().take_while(u8::is_ascii_digit).count();
                    let count = run.saturating_sub(reserved).clamp(least, most.max(least));
                    let (text, rest) = (count <= run).then(|| self.rest.split_at(count))?;
                    let number = match (letter, width) {
                        ('S', _) => format!("{text:0<9}")[..9].parse().ok()?,
                        ('y' | 'u' | 'Y', 2) => 2000 + text.parse::<i64>().ok()?,
                        _ => text.parse().ok()?,
                    };
                    self.numbers.push((letter, number));
                    self.rest = rest;
                }
                (&Part::Field(letter, width), None) => self.words(letter, width)?,
            }
        }
        Some(())
    }

    /// The index of the one that comes next, in any case.
    fn choice<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) -> Option<i64> {
        let fits = |word: &str| self.rest.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let (index, word) = (0..).zip(words).find(|(_, word)| fits(word))?;
        self.rest = &self.rest[word.len()..];
        Some(index)
    }

    fn words(&mut self, letter: char, width: usize) -> Option<()> {
        let number = match letter {
            'M' | 'L' => self.choice(MONTHS.map(|name| name_of_width(name, width)))? + 1,
            'E' | 'e' | 'c' => self.choice(WEEKDAYS.map(|name| name_of_width(name, width)))?,
            'G' => self.choice(["AD", "BC"])?,
            'a' => self.choice(["AM", "PM"])?,
            _ => return self.zone(matches!((letter, width), ('V' | 'z' | 'O', _) | ('Z', 4))),
        };
        self.numbers.push((letter, number));
        Some(())
    }

    fn zone(&mut self, may_be_named: bool) -> Option<()> {
        if may_be_named && self.rest.starts_with(|first: char| first.is_ascii_alphabetic()) {
            let is_part = |it: char| it.is_ascii_alphanumeric() || "/_+-:".contains(it);
            let (name, rest) =
                self.rest.split_at(self.rest.find(|it| !is_part(it)).unwrap_or(self.rest.len()));
            (self.zone, self.rest) = (Some(zone(name).ok()?), rest);
        } else {
            let (offset, rest) = offset(self.rest)?;
            (self.zone, self.rest) = (Some(TimeZone::fixed(offset)), rest);
        }
        Some(())
    }

    fn get(&self, letters: &str) -> Option<i64> {
        self.numbers.iter().find(|(letter, _)| letters.contains(*letter)).map(|(_, number)| *number)
    }

    fn within(&self, letters: &str, least: i64, most: i64) -> Option<i64> {
        Some(self.get(letters).unwrap_or(least)).filter(|it| (least..=most).contains(it))
    }

    fn time(&self) -> Option<DateTime> {
        let year = i16::try_from(self.get("yuY").unwrap_or(1970)).ok()?;
        let year = if self.get("G") == Some(1) { 1 - year } else { year };
        let first = Date::new(year, self.within("ML", 1, 12)? as i8, 1).ok()?;
        let date = match self.get("D") {
            Some(day) => first.with().day_of_year(day.try_into().ok()?).build().ok()?,
            // As in Java, the 31st of a shorter month is its last day.
            None => {
                first.with().day(first.days_in_month().min(self.within("d", 1, 31)? as i8)).build().ok()?
            }
        };
        let hour = match (self.get("H"), self.get("k")) {
            (Some(hour @ ..=24), _) => hour,
            (None, Some(hour @ 1..=24)) => hour % 24,
            (None, None) => self.within("hK", 0, 12)? % 12 + 12 * self.get("a").unwrap_or(0),
            _ => return None,
        };
        let seconds = hour * 3600 + self.within("m", 0, 59)? * 60 + self.within("s", 0, 59)?;
        let nanos = self.within("Sn", 0, 999_999_999)?
            + self.within("A", 0, super::DAY - 1)? * 1_000_000
            + self.within("N", 0, super::DAY * 1_000_000 - 1)?;
        let since_midnight = SignedDuration::from_secs(seconds) + SignedDuration::from_nanos(nanos);
        date.to_datetime(Time::midnight()).checked_add(since_midnight).ok()
    }
}

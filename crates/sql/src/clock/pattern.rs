//! The patterns of Java's `DateTimeFormatter`, in English.

use crate::error::{Outcome, flaw, shortened};

const LETTERS: &str = "GuyDMLdQqYwWEecFahKkHmsSAnNVzOXxZ";
const MAX_WIDTH: usize = 19;
const MAX_SECTION_DEPTH: usize = 8;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone)]
pub struct Pattern(pub(super) Vec<Part>);

#[derive(Clone)]
pub(super) enum Part {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    Optional(Vec<Part>),
}

impl Pattern {
    pub fn new(pattern: &str) -> Outcome<Pattern> {
        let (mut sections, mut rest) = (vec![Vec::new()], pattern);
        let close = |sections: &mut Vec<Vec<Part>>| sections.pop().map(Part::Optional).expect("one is open");
        while let Some(first) = rest.chars().next() {
            let run = rest.len() - rest.trim_start_matches(first).len();
            let (part, length) = match first {
                '\'' => quoted(rest)?,
                '[' if sections.len() <= MAX_SECTION_DEPTH => {
                    sections.push(Vec::new());
                    rest = &rest[1..];
                    continue;
                }
                ']' if sections.len() > 1 => (close(&mut sections), 1),
                _ if LETTERS.contains(first) && run <= MAX_WIDTH => (Part::Field(first, run), run),
                _ if first.is_ascii_alphabetic() || "[]{}#".contains(first) => {
                    flaw!(
                        "the pattern '{}' cannot have {} there",
                        shortened(pattern),
                        shortened(&rest[..run])
                    )
                }
                _ => (Part::Text(rest[..run].to_owned()), run),
            };
            sections.last_mut().expect("the outermost stays").push(part);
            rest = &rest[length..];
        }
        while sections.len() > 1 {
            let section = close(&mut sections);
            sections.last_mut().expect("the outermost stays").push(section);
        }
        Ok(Pattern(sections.swap_remove(0)))
    }

    /// Whether it has any of these letters.
    pub fn has(&self, letters: &str) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Field(letter, _) if letters.contains(*letter)))
    }
}

fn quoted(rest: &str) -> Outcome<(Part, usize)> {
    let mut end = 1;
    loop {
        let Some(found) = rest[end..].find('\'') else { flaw!("a quote in the pattern is not closed") };
        end += found + 1;
        if !rest[end..].starts_with('\'') {
            let text = if end == 2 { "'".to_owned() } else { rest[1..end - 1].replace("''", "'") };
            return Ok((Part::Text(text), end));
        }
        end += 1;
    }
}

/// A month or a weekday, as so many letters ask for it.
pub(super) fn name_of_width(name: &'static str, width: usize) -> &'static str {
    match width {
        4 => name,
        5 => &name[..1],
        _ => &name[..3],
    }
}

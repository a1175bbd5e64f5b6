//! A regular expression whose backtracking is paid for. The library does not count its steps, so a search is tried
//! with ever larger allowances, and charged for each.

use std::sync::OnceLock;

use fancy_regex::{Captures, Error, Regex, RegexBuilder, RuntimeError};

use super::Spend;
use crate::error::{Flaw, Outcome, shortened};

/// The first is free.
const ALLOWANCES: [usize; 4] = [32, 1 << 10, 32 << 10, 1 << 20];
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// What a pattern that is not constant counts for.
pub const COMPILING_EFFORT: usize = 16 << 10;

/// For a pattern that needs no backtracking.
pub fn regex(pattern: &str) -> Outcome<Regex> {
    compile(pattern, ALLOWANCES[0])
}

fn compile(pattern: &str, allowance: usize) -> Outcome<Regex> {
    let built =
        RegexBuilder::new(pattern).backtrack_limit(allowance).delegate_size_limit(MAX_COMPILED_BYTES).build();
    built.map_err(|error| {
        Flaw::new(format_args!("'{}' is no regular expression: {error}", shortened(pattern)))
    })
}

#[derive(Clone)]
pub struct Matcher {
    first: Regex,
    later: [OnceLock<Outcome<Regex>>; ALLOWANCES.len() - 1],
}

impl Matcher {
    pub fn new(pattern: &str) -> Outcome<Matcher> {
        Ok(Matcher { first: regex(pattern)?, later: Default::default() })
    }

    /// With the whole match.
    pub fn groups(&self) -> usize {
        self.first.captures_len()
    }

    pub fn matches<'t>(
        &self,
        text: &'t str,
        spend: &Spend<'_>,
    ) -> impl Iterator<Item = Outcome<Captures<'t, str>>> {
        let (mut from, mut last_end) = (0, None);
        std::iter::from_fn(move || {
            while from <= text.len() {
                let found = self.search(text, std::mem::replace(&mut from, usize::MAX), spend).transpose()?;
                let Ok(Some(whole)) = found.as_ref().map(|it| it.get(0)) else { return Some(found) };
                let (end, is_empty) = (whole.end(), whole.range().is_empty());
                from = if is_empty { end + text[end..].ceil_char_boundary(1).max(1) } else { end };
                // An empty match does not count where another has just ended.
                if last_end.replace(end) != Some(end) || !is_empty {
                    return Some(found);
                }
            }
            None
        })
    }

    fn search<'t>(
        &self,
        text: &'t str,
        from: usize,
        spend: &Spend<'_>,
    ) -> Outcome<Option<Captures<'t, str>>> {
        let mut found = self.first.captures_from_pos(text, from);
        for (regex, &allowance) in self.later.iter().zip(&ALLOWANCES[1..]) {
            if !matches!(found, Err(Error::RuntimeError(RuntimeError::BacktrackLimitExceeded))) {
                break;
            }
            spend(allowance)?;
            let regex = regex.get_or_init(|| compile(self.first.as_str(), allowance));
            found = regex.as_ref().map_err(Clone::clone)?.captures_from_pos(text, from);
        }
        found.map_err(Flaw::new)
    }
}

//! Functions with regular expressions.

use fancy_regex::{Regex, RegexBuilder};

use super::Pattern::{Array, Int, Optional, Text};
use super::{Apply, Call, Derived, Function, array, check_bytes, function};
use crate::error::{Flaw, Outcome, flaw, shortened};
use crate::{Value, limits};

const MAX_BACKTRACKING: usize = 1_000_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

pub fn regex(pattern: &str) -> Outcome<Regex> {
    let built = RegexBuilder::new(pattern)
        .backtrack_limit(MAX_BACKTRACKING)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build();
    built.map_err(|error| {
        Flaw::new(format_args!("'{}' is no regular expression: {error}", shortened(pattern)))
    })
}

pub fn all() -> Vec<Function> {
    let extracting = [Text, Text, Optional(&Int)];
    vec![
        function("REGEXP_EXTRACT", "The first match of the pattern in the string, or that group of it.")
            .prepared(&extracting, Text, |call| {
                with_regex(call, 0, |regex, a| groups(regex, a).next().unwrap_or(Ok(Value::Null)))
            }),
        function("REGEXP_EXTRACT_ALL", "Every match of the pattern in the string, or that group of each.")
            .prepared(&extracting, Array(&Text), |call| {
                with_regex(call, 0, |regex, a| match a.get(2) {
                    Some(group) if group.integer() as usize >= regex.captures_len() => Ok(Value::Null),
                    _ => limited(groups(regex, a)),
                })
            }),
        function(
            "REGEXP_REPLACE",
            "The string with each match replaced by the third, in which `$1` or `${name}` is a group.",
        )
        .prepared(&[Text; 3], Text, |call| with_regex(call, 1, replace)),
        function("REGEXP_SPLIT_TO_ARRAY", "The parts of the string between the matches.").prepared(
            &[Text; 2],
            Array(&Text),
            |call| with_regex(call, 1, split),
        ),
    ]
}

fn with_regex(call: &Call<'_>, index: usize, apply: fn(&Regex, &[Value]) -> Outcome<Value>) -> Apply {
    let pattern = Derived::new(call, index, regex);
    Box::new(move |args| apply(&*pattern.get(args)?, args))
}

fn limited(items: impl Iterator<Item = Outcome<Value>>) -> Outcome<Value> {
    array(items.take(limits::ELEMENTS + 1).collect::<Outcome<Vec<_>>>()?)
}

fn groups(regex: &Regex, a: &[Value]) -> impl Iterator<Item = Outcome<Value>> {
    let group = a.get(2).map_or(0, |it| it.integer() as usize).min(regex.captures_len());
    regex
        .captures_iter(a[1].text())
        .map(move |it| Ok(it.map_err(Flaw::new)?.get(group).map(|it| it.as_str()).into()))
}

fn split(regex: &Regex, a: &[Value]) -> Outcome<Value> {
    if a[1].text().is_empty() && !a[0].text().is_empty() {
        return array(a[0].text().split_inclusive(|_| true));
    }
    limited(regex.split(a[0].text()).map(|part| part.map(Value::from).map_err(Flaw::new)))
}

/// The replacement is read as Java reads it, where a backslash keeps the next character as it is.
fn replace(regex: &Regex, a: &[Value]) -> Outcome<Value> {
    let (text, mut result, mut copied) = (a[0].text(), String::new(), 0);
    for captures in regex.captures_iter(text) {
        let (captures, mut rest) = (captures.map_err(Flaw::new)?, a[2].text());
        let whole = captures.get(0).expect("it is the match");
        result.push_str(&text[std::mem::replace(&mut copied, whole.end())..whole.start()]);
        while let Some(special) = rest.find(['$', '\\']) {
            result.push_str(&rest[..special]);
            let (sign, after) = rest[special..].split_at(1);
            let is_group = |digits: &usize| {
                after
                    .get(..*digits)
                    .and_then(|it| it.parse::<usize>().ok())
                    .is_some_and(|it| it < captures.len())
            };
            let (part, length) = match after.strip_prefix('{').and_then(|it| it.split_once('}')) {
                _ if sign == "\\" => {
                    (Some(&after[..after.ceil_char_boundary(1)]), after.ceil_char_boundary(1))
                }
                Some((name, _)) => (captures.name(name).map(|it| it.as_str()), name.len() + 2),
                None => match (1..4).take_while(is_group).last() {
                    Some(digits) => (
                        after[..digits].parse().ok().and_then(|it| captures.get(it)).map(|it| it.as_str()),
                        digits,
                    ),
                    None => flaw!("a $ in the replacement names no group; write \\$ for the sign itself"),
                },
            };
            result.push_str(part.unwrap_or_default());
            check_bytes(result.len())?;
            rest = &after[length..];
        }
        result.push_str(rest);
        check_bytes(result.len())?;
    }
    Ok((result + &text[copied..]).into())
}

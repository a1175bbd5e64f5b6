//! Functions with regular expressions.

use super::Pattern::{Array, Int, Optional, Text};
use super::matcher::{COMPILING_EFFORT, Matcher};
use super::{Body, Call, Derived, Function, Metered, Spend, array, check_bytes, function};
use crate::error::{Outcome, flaw};
use crate::{Value, limits};

type Matching = fn(&Matcher, &[Value], &Spend<'_>) -> Outcome<Value>;

pub fn all() -> Vec<Function> {
    let extracting = [Text, Text, Optional(&Int)];
    vec![
        function("REGEXP_EXTRACT", "The first match of the pattern in the string, or that group of it.")
            .with(&extracting, Text, Body::Metered(|call| with_regex(call, 0, first_group))),
        function("REGEXP_EXTRACT_ALL", "Every match of the pattern in the string, or that group of each.")
            .with(&extracting, Array(&Text), Body::Metered(|call| with_regex(call, 0, all_groups))),
        function(
            "REGEXP_REPLACE",
            "The string with each match replaced by the third, in which `$1` or `${name}` is a group.",
        )
        .with(&[Text; 3], Text, Body::Metered(|call| with_regex(call, 1, replace))),
        function("REGEXP_SPLIT_TO_ARRAY", "The parts of the string between the matches.").with(
            &[Text; 2],
            Array(&Text),
            Body::Metered(|call| with_regex(call, 1, split)),
        ),
    ]
}

fn with_regex(call: &Call<'_>, index: usize, apply: Matching) -> Metered {
    let pattern = Derived::new(call, index, Matcher::new);
    Box::new(move |args, spend| {
        spend(if pattern.known.is_some() { 0 } else { COMPILING_EFFORT })?;
        apply(&*pattern.get(args)?, args, spend)
    })
}

fn limited(items: impl Iterator<Item = Outcome<Value>>) -> Outcome<Value> {
    array(items.take(limits::ELEMENTS + 1).collect::<Outcome<Vec<_>>>()?)
}

fn groups(regex: &Matcher, a: &[Value], spend: &Spend<'_>) -> impl Iterator<Item = Outcome<Value>> {
    let group = a.get(2).map_or(0, |it| it.integer() as usize).min(regex.groups());
    regex.matches(a[1].text(), spend).map(move |it| Ok(it?.get(group).map(|it| it.as_str()).into()))
}

fn first_group(regex: &Matcher, a: &[Value], spend: &Spend<'_>) -> Outcome<Value> {
    groups(regex, a, spend).next().unwrap_or(Ok(Value::Null))
}

fn all_groups(regex: &Matcher, a: &[Value], spend: &Spend<'_>) -> Outcome<Value> {
    match a.get(2) {
        Some(group) if group.integer() as usize >= regex.groups() => Ok(Value::Null),
        _ => limited(groups(regex, a, spend)),
    }
}

fn split(regex: &Matcher, a: &[Value], spend: &Spend<'_>) -> Outcome<Value> {
    let (text, mut from) = (a[0].text(), 0);
    if a[1].text().is_empty() && !text.is_empty() {
        return array(text.split_inclusive(|_| true));
    }
    let gaps = regex.matches(text, spend).map(|it| Ok(it?.get(0).expect("it is the match").range()));
    limited(
        gaps.chain([Ok(text.len()..text.len())]).map(|gap: Outcome<_>| {
            gap.map(|gap| text[std::mem::replace(&mut from, gap.end)..gap.start].into())
        }),
    )
}

/// The replacement is read as Java reads it, where a backslash keeps the next character as it is.
fn replace(regex: &Matcher, a: &[Value], spend: &Spend<'_>) -> Outcome<Value> {
    let (text, mut result, mut copied) = (a[0].text(), String::new(), 0);
    for captures in regex.matches(text, spend) {
        let (captures, mut rest) = (captures?, a[2].text());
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

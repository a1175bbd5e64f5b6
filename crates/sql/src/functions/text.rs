//! Functions of strings, many of which take bytes too. Positions in a string are those of characters.

use std::ops::Range;

use super::Pattern::*;
use super::{Apply, Call, Function, array, check_bytes, function};
use crate::error::{Outcome, flaw};
use crate::{Type, Value};

/// For upper case, lower case, digits and the rest.
const MASKS: [char; 4] = ['X', 'x', 'n', '-'];

pub fn all() -> Vec<Function> {
    let masks = [Optional(&Text); 4];
    let masking = |name, about, masked: fn(usize, usize) -> Range<usize>| {
        let apply = move |a: &[Value]| match usize::try_from(a[1].integer()) {
            Ok(count) => mask(&a[0], &a[2..], masked(count, length(&a[0]))),
            Err(_) => flaw!("the number of characters is negative"),
        };
        function(name, about)
            .prepared(&[&[Text, Int][..], &masks].concat(), Text, move |_| Box::new(apply))
            .taking_nulls()
    };
    vec![
        function("CHR", "The character with that code, or with those `\\uXXXX` escapes.")
            .plain(&[Int], Text, |a| {
                Ok(u32::try_from(a[0].integer()).ok().and_then(char::from_u32).map(String::from).into())
            })
            .plain(&[Text], Text, |a| Ok(escaped_character(a[0].text()).into())),
        function("CONCAT", "One after another. NULLs are left out.")
            .prepared(&[S, Many(&S)], S, |call| joining(call, false))
            .taking_nulls(),
        function("CONCAT_WS", "The rest, with the first between each two. NULLs among them are left out.")
            .prepared(&[S, Many(&S)], S, |call| joining(call, true))
            .taking_nulls(),
        function("ELT", "Of the strings, the one at that position.")
            .plain(&[Int, Many(&Text)], Text, |a| {
                Ok(a.get(a[0].integer() as usize).filter(|_| a[0].integer() > 0).cloned().into())
            })
            .taking_nulls(),
        function("FIELD", "The position of the first among the rest, or 0.")
            .plain(&[Text, Many(&Text)], Int, |a| {
                Ok(a[1..].iter().position(|it| *it == a[0] && !it.is_null()).map_or(0, |it| it + 1).into())
            })
            .taking_nulls(),
        function("INITCAP", "Each word in lower case, but for its first letter.").plain(
            &[Text],
            Text,
            capitalized,
        ),
        function(
            "INSTR",
            "Where the second is in the first, or 0: from a position on, or backwards from a negative \
             one, and which occurrence. It is 0 for NULL.",
        )
        .plain(&[Text, Text, Optional(&Int), Optional(&Int)], Int, |a| Ok(occurrence(a).unwrap_or(0).into()))
        .taking_nulls(),
        function("LCASE", "In lower case.").plain(&[Text], Text, |a| Ok(a[0].text().to_lowercase().into())),
        function("LEN", "The number of characters or bytes.").plain(&[S], Int, |a| Ok(length(&a[0]).into())),
        function("LPAD", "Cut to that length, or filled up from the left.")
            .plain(&[S, Int, S], S, |a| padded(a, true)),
        function(
            "MASK",
            "With upper case, lower case, digits and the rest replaced by X, x, n and -, or by those \
             given. A NULL one keeps its kind.",
        )
        .plain(&[&[Text][..], &masks].concat(), Text, |a| mask(&a[0], &a[1..], 0..usize::MAX))
        .taking_nulls(),
        masking("MASK_KEEP_LEFT", "Like MASK, but for so many characters at the start.", |count, all| {
            count..all
        }),
        masking("MASK_KEEP_RIGHT", "Like MASK, but for so many characters at the end.", |count, all| {
            0..all.saturating_sub(count)
        }),
        masking("MASK_LEFT", "Like MASK, for only so many characters at the start.", |count, _| 0..count),
        masking("MASK_RIGHT", "Like MASK, for only so many characters at the end.", |count, all| {
            all.saturating_sub(count)..all
        }),
        function("REPLACE", "With each occurrence of the second replaced by the third.").plain(
            &[Text; 3],
            Text,
            |a| {
                let (text, old, new) = (a[0].text(), a[1].text(), a[2].text());
                check_bytes(text.len() + text.matches(old).count() * new.len().saturating_sub(old.len()))?;
                Ok(text.replace(old, new).into())
            },
        ),
        function("RPAD", "Cut to that length, or filled up from the right.")
            .plain(&[S, Int, S], S, |a| padded(a, false)),
        function("SPLIT", "The parts between the delimiters. An empty delimiter parts all characters.")
            .plain(&[S, S], Array(&S), split),
        function(
            "SPLIT_TO_MAP",
            "The entries that the second parts, each cut into key and value by the third.",
        )
        .plain(&[Text; 3], Map(&Text, &Text), split_to_map),
        function(
            "SUBSTRING",
            "From that position, which counts from the end if it is negative, and at most so long.",
        )
        .plain(&[S, Int, Optional(&Int)], S, substring),
        function("TRIM", "Without spaces and control characters at its ends.")
            .plain(&[Text], Text, |a| Ok(a[0].text().trim_matches(|it| it <= ' ').into())),
        function("UCASE", "In upper case.").plain(&[Text], Text, |a| Ok(a[0].text().to_uppercase().into())),
        function("UUID", "A random UUID, or the one with those 16 bytes.")
            .plain(&[], Text, |_| {
                Ok(uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string().into())
            })
            .volatile()
            .plain(&[Bytes], Text, |a| {
                Ok(uuid::Uuid::from_slice(a[0].bytes()).ok().map(|it| it.to_string()).into())
            }),
    ]
}

/// Bytes if the model is, and otherwise a string.
fn like(model: &Value, bytes: &[u8]) -> Value {
    if matches!(model, Value::Bytes(_)) {
        bytes.into()
    } else {
        String::from_utf8_lossy(bytes).as_ref().into()
    }
}

fn length(value: &Value) -> usize {
    if let Value::String(text) = value { text.chars().count() } else { value.bytes().len() }
}

/// So many characters or bytes from the start, or all.
fn prefix(value: &Value, count: usize) -> &[u8] {
    let end = match value {
        Value::String(text) => text.char_indices().nth(count).map_or(text.len(), |(end, _)| end),
        _ => count.min(value.bytes().len()),
    };
    &value.bytes()[..end]
}

fn joining(call: &Call<'_>, has_separator: bool) -> Apply {
    let model = if call.expr.of == Type::Bytes { Value::from(&b""[..]) } else { Value::Null };
    Box::new(move |a| {
        let (between, parts) = match a.split_first().filter(|_| has_separator) {
            Some((Value::Null, _)) => return Ok(Value::Null),
            Some((between, parts)) => (between.bytes(), parts),
            None => (&[][..], a),
        };
        let present = Vec::from_iter(parts.iter().filter(|it| !it.is_null()).map(Value::bytes));
        check_bytes(present.iter().map(|it| it.len() + between.len()).sum())?;
        Ok(like(&model, &present.join(between)))
    })
}

fn escaped_character(text: &str) -> Option<String> {
    let unit = |digits: &str| u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 4);
    String::from_utf16(&text.strip_prefix("\\u")?.split("\\u").map(unit).collect::<Option<Vec<_>>>()?).ok()
}

fn capitalized(a: &[Value]) -> Outcome<Value> {
    let lower = a[0].text().to_lowercase();
    let word = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + rest
    };
    Ok(lower.split_inclusive(char::is_whitespace).map(word).collect::<String>().into())
}

fn occurrence(a: &[Value]) -> Option<usize> {
    let (from, number) = (a.get(2).map_or(1, Value::integer), a.get(3).map_or(1, Value::integer));
    (!a.iter().any(Value::is_null) && from != 0).then_some(())?;
    let (text, wanted, count) = (a[0].text(), a[1].text(), length(&a[0]));
    let (skipped, earlier) = (from.unsigned_abs() as usize - 1, usize::try_from(number - 1).ok()?);
    let mut starts = text.char_indices().map(|(start, _)| start);
    let start = match from > 0 {
        true => starts.skip(skipped).filter(|start| text[*start..].starts_with(wanted)).nth(earlier)?,
        false => {
            let searched = prefix(&a[0], count.checked_sub(skipped)?);
            starts
                .by_ref()
                .rev()
                .filter(|it| searched.get(*it..).is_some_and(|it| it.starts_with(wanted.as_bytes())))
                .nth(earlier)?
        }
    };
    Some(text[..start].chars().count() + 1)
}

fn padded(a: &[Value], is_left: bool) -> Outcome<Value> {
    let (Ok(wanted), unit @ 1..) = (usize::try_from(a[1].integer()), length(&a[2])) else {
        return Ok(Value::Null);
    };
    let missing = wanted.saturating_sub(length(&a[0]));
    check_bytes(missing / unit * a[2].bytes().len())?;
    let (own, padding) = (
        prefix(&a[0], wanted),
        [&a[2].bytes().repeat(missing / unit), prefix(&a[2], missing % unit)].concat(),
    );
    Ok(like(&a[0], &if is_left { [&padding, own].concat() } else { [own, &padding].concat() }))
}

fn mask(text: &Value, given: &[Value], masked: Range<usize>) -> Outcome<Value> {
    let mut masks = MASKS.map(Some);
    for (mask, given) in masks.iter_mut().zip(given) {
        *mask = given.text().parse().ok();
        if mask.is_none() && !given.is_null() {
            flaw!("a mask is one character, or NULL");
        }
    }
    let replace = |(index, character): (usize, char)| {
        let kinds = [character.is_uppercase(), character.is_lowercase(), character.is_numeric(), true];
        let mask = kinds.iter().zip(masks).find(|(is_it, _)| **is_it).and_then(|(_, mask)| mask);
        mask.filter(|_| masked.contains(&index)).unwrap_or(character)
    };
    Ok((!text.is_null()).then(|| text.text().chars().enumerate().map(replace).collect::<String>()).into())
}

fn split(a: &[Value]) -> Outcome<Value> {
    let (all, delimiter) = (a[0].bytes(), a[1].bytes());
    match &a[0] {
        _ if all.is_empty() => array([a[0].clone()]),
        Value::String(text) if delimiter.is_empty() => array(text.split_inclusive(|_| true)),
        Value::String(text) if let [byte] = delimiter => array(text.split(char::from(*byte))),
        Value::String(text) => array(text.split(a[1].text())),
        _ if delimiter.is_empty() => array(all.chunks(1)),
        _ => {
            let mut start = 0;
            let ends = memchr::memmem::find_iter(all, delimiter).chain([all.len()]);
            array(ends.map(|end| &all[std::mem::replace(&mut start, end + delimiter.len())..end]))
        }
    }
}

fn split_to_map(a: &[Value]) -> Outcome<Value> {
    let entry = |text: &str| {
        let mut parts = text.split(a[2].text());
        Some((parts.next()?.into(), parts.next()?.into()))
    };
    let has_delimiters = !a[1].text().is_empty() && !a[2].text().is_empty();
    Ok(has_delimiters.then(|| Value::map(a[0].text().split(a[1].text()).filter_map(entry))).into())
}

fn substring(a: &[Value]) -> Outcome<Value> {
    let start = match a[1].integer() {
        back @ ..0 => length(&a[0]).saturating_sub(back.unsigned_abs() as usize),
        position => (position as usize).saturating_sub(1),
    };
    let end = a.get(2).map_or(usize::MAX, |count| start + count.integer().max(0) as usize);
    Ok(like(&a[0], &prefix(&a[0], end)[prefix(&a[0], start).len()..]))
}

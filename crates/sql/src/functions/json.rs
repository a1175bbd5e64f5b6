//! Functions of strings that hold JSON.

use jiter::{Jiter, Peek};
use kasen_formats::{Type as Untyped, Value as Json, json};

use super::Pattern::{Any, Array, Boolean, C, Int, Many, Map, Text};
use super::{Apply, Call, Derived, Function, array, function};
use crate::error::{Flaw, Outcome, flaw, shortened};
use crate::format::json::{Style, Writer};
use crate::{Type, Value};

pub fn all() -> Vec<Function> {
    vec![
        function(
            "EXTRACTJSONFIELD",
            "What lies at a path such as `$.a.b[0]` or `$[\"a.b\"]`: a string's text, or else its JSON.",
        )
        .prepared(&[Text; 2], Text, |call| {
            let path = Derived::new(call, 1, path);
            Box::new(move |a| Ok(extract(a[0].text(), &path.get(a)?)?.into()))
        }),
        function("IS_JSON_STRING", "Whether it is JSON. NULL is not.")
            .plain(&[Text], Boolean, |a| Ok(parse(&a[0]).is_ok().into()))
            .taking_nulls(),
        function("JSON_ARRAY_CONTAINS", "Whether it is a JSON array with that element, which may be NULL.")
            .prepared(&[Text, C], Boolean, contains)
            .taking_nulls(),
        function("JSON_ARRAY_LENGTH", "The number of a JSON array's elements.")
            .plain(&[Text], Int, |a| Ok(items(parse(&a[0])?).map(|items| items.len()).into())),
        function(
            "JSON_CONCAT",
            "Objects merged, where later keys win; or else the arrays and other values as one array.",
        )
        .plain(&[Text, Many(&Text)], Text, concat),
        function("JSON_ITEMS", "The JSON of each of an array's elements.").plain(
            &[Text],
            Array(&Text),
            |a| items(parse(&a[0])?).map_or(Ok(Value::Null), |it| array(it.iter().map(json::encode))),
        ),
        function("JSON_KEYS", "An object's keys.").plain(&[Text], Array(&Text), |a| {
            members(parse(&a[0])?).map_or(Ok(Value::Null), |it| array(it.iter().map(|(key, _)| &**key)))
        }),
        function(
            "JSON_RECORDS",
            "An object's keys, each with a string's text, or else the JSON of its value.",
        )
        .plain(&[Text], Map(&Text, &Text), |a| {
            let entry = |(key, value): &(std::sync::Arc<str>, Json)| ((**key).into(), text_of(value).into());
            Ok(members(parse(&a[0])?).map(|it| Value::map(it.iter().map(entry))).into())
        }),
        function("TO_JSON_STRING", "The value as JSON, with dates and times as text. NULL gives `null`.")
            .prepared(&[Any], Text, |call| {
                let writer = Writer::new(&call.expr.args[0].of, Style::Readable);
                Box::new(move |a| Ok(writer.text(&a[0]).into()))
            })
            .taking_nulls(),
    ]
}

fn parse(text: &Value) -> Outcome<Json> {
    Ok(json::decode(text.bytes(), &Untyped::Any)?)
}

fn items(value: Json) -> Option<Vec<Json>> {
    if let Json::Array(items) = value { Some(items) } else { None }
}

fn members(value: Json) -> Option<kasen_formats::Members> {
    if let Json::Struct(members) = value { Some(members) } else { None }
}

fn text_of(value: &Json) -> String {
    value.as_str().map_or_else(|| json::encode(value), str::to_owned)
}

/// Keys and indexes alike.
fn path(text: &str) -> Outcome<Vec<String>> {
    let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$').unwrap_or("?"));
    while !rest.is_empty() {
        let between = |open: &str, close: &str| rest.strip_prefix(open)?.split_once(close);
        let dotted = || rest.strip_prefix('.').map(|it| it.split_at(it.find(['.', '[']).unwrap_or(it.len())));
        let step = between("[\"", "\"]")
            .or_else(|| between("['", "']"))
            .or_else(|| between("[", "]"))
            .or_else(dotted);
        let Some((step, after)) = step else { flaw!("'{}' is no path such as '$.a.b[0]'", shortened(text)) };
        steps.push(step.to_owned());
        rest = after;
    }
    Ok(steps)
}

/// Only as much is read as it takes to find it.
fn extract(text: &str, path: &[String]) -> Outcome<Option<String>> {
    let mut parser = Jiter::new(text.as_bytes());
    let mut find = || {
        for step in path {
            let is_found = match (parser.peek()?, step.parse::<usize>()) {
                (Peek::Object, _) => {
                    let mut is_it = parser.known_object()?.map(|key| key == step);
                    while is_it == Some(false) {
                        parser.next_skip()?;
                        is_it = parser.next_key()?.map(|key| key == step);
                    }
                    is_it.is_some()
                }
                (Peek::Array, Ok(mut before)) => {
                    let mut next = parser.known_array()?;
                    while let (Some(first), 1..) = (next, before) {
                        parser.known_skip(first)?;
                        (next, before) = (parser.array_step()?, before - 1);
                    }
                    next.is_some()
                }
                _ => false,
            };
            if !is_found {
                return Ok(None);
            }
        }
        let start = parser.current_index();
        parser.next_skip().map(|()| Some(start..parser.current_index()))
    };
    let Some(found) =
        find().map_err(|error: jiter::JiterError| Flaw::new(format_args!("it is not JSON: {error}")))?
    else {
        return Ok(None);
    };
    let value = json::decode(&text.as_bytes()[found], &Untyped::Any)?;
    Ok((value != Json::Null).then(|| text_of(&value)))
}

fn contains(call: &Call<'_>) -> Apply {
    let is_integer = matches!(call.expr.args[1].of, Type::Int | Type::Bigint);
    Box::new(move |a| {
        let is_it = |item: &Json| match (item, &a[1]) {
            (Json::Null, wanted) => wanted.is_null(),
            (Json::Boolean(item), Value::Boolean(wanted)) => item == wanted,
            (Json::Long(item), Value::Integer(wanted)) => is_integer && item == wanted,
            (Json::Decimal(item), Value::Decimal(wanted)) => *item == **wanted,
            (Json::Decimal(item), Value::Double(wanted)) => crate::decimal::to_double(item) == *wanted,
            (Json::String(item), Value::String(wanted)) => wanted == item,
            _ => false,
        };
        Ok(parse(&a[0]).ok().and_then(items).is_some_and(|items| items.iter().any(is_it)).into())
    })
}

fn concat(a: &[Value]) -> Outcome<Value> {
    super::check_bytes(a.iter().map(|it| it.bytes().len()).sum())?;
    let values = a.iter().map(parse).collect::<Outcome<Vec<_>>>()?;
    if !values.iter().all(|value| matches!(value, Json::Struct(_))) {
        let spread = |value| if let Json::Array(items) = value { items } else { vec![value] };
        return Ok(json::encode(&Json::Array(values.into_iter().flat_map(spread).collect())).into());
    }
    let entries = values.into_iter().filter_map(members).flatten();
    let merged =
        Value::map(entries.map(|(key, it)| {
            (json::encode(&Json::String(key.to_string())).into(), json::encode(&it).into())
        }));
    let parts = Vec::from_iter(
        merged.entries().iter().map(|(key, value)| format!("{}:{}", key.text(), value.text())),
    );
    Ok(format!("{{{}}}", parts.join(",")).into())
}

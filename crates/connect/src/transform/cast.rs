//! `Cast`.

use super::{Make, Side, Step, Transform, reshape};
use crate::data::{Data, Kind, Logical, Schema, Value};
use crate::plugin::{Explain, Result, Setting, Settings};

pub const ALL: &[Transform] = &[Transform {
    class: "org.apache.kafka.connect.transforms.Cast",
    summary: "Changes types. A number that would be cut off is an error.",
    settings: &[Setting::list(
        "spec",
        "Each is `field:type`, or one type is for the whole: `int8` to `int64`, `float32`, \
                 `float64`, `boolean` or `string`.",
    )
    .required()],
    make: Make::Sided(configure),
}];

fn configure(settings: &Settings, side: Side) -> Result<Step> {
    let kind = |name: &str| {
        let known = Kind::scalar(&name.trim().to_lowercase()).filter(|it| *it != Kind::Bytes);
        known.ok_or_else(|| settings.fault("spec", format_args!("{name:?} is no type to cast to")))
    };
    if let [whole] = &settings.list("spec")[..]
        && !whole.contains(':')
    {
        let kind = kind(whole)?;
        return side.mapping(move |data| cast(data, &kind));
    }
    let casts = super::pairs(settings, "spec")?.into_iter().map(|(name, to)| Ok((name, kind(&to)?)));
    let casts = casts.collect::<Result<Vec<_>>>()?;
    side.mapping(move |data| {
        reshape(data, |fields| {
            for (name, field) in fields {
                if let Some((_, kind)) = casts.iter().find(|(it, _)| **it == **name) {
                    *field = cast(std::mem::replace(field, Data::NULL), kind)
                        .within(format_args!("field {name}"))?;
                }
            }
            Ok(())
        })
    })
}

fn cast(data: Data, kind: &Kind) -> Result<Data> {
    let schema = Schema::of(kind.clone()).optional(data.schema.as_ref().is_none_or(|it| it.is_optional));
    let value = match (&data.value, kind) {
        (Value::Null, _) => Value::Null,
        (_, Kind::String) => Value::String(data.text()?),
        (Value::Int(number), Kind::Boolean) => Value::Boolean(*number != 0),
        (Value::Long(number), Kind::Boolean) => Value::Boolean(*number != 0),
        (Value::Boolean(truth), _) if *kind != Kind::Boolean => Value::Int((*truth).into()),
        _ if data.schema.as_ref().is_some_and(|it| it.logical() == Some(Logical::VariableDecimal)) => {
            data.meaning()?
        }
        (value, _) => value.clone(),
    };
    Ok(Data { value: schema.conform(value)?, schema: data.schema.map(|_| schema.into()) })
}

//! Transforms that add, drop, move and rename fields.

use std::sync::Arc;

use super::{Make, Side, Step, Transform, field_of, pairs, reshape};
use crate::data::{BigDecimal, Data, Kind, Logical, Record, Schema, Value};
use crate::plugin::{Explain, Result, Setting, Settings};

pub const ALL: &[Transform] = &[
    Transform {
        class: "org.apache.kafka.connect.transforms.ExtractField",
        summary: "Puts one field in the place of its struct.",
        settings: &[Setting::text("field", "Its name. Dots lead into nested structs.").required()],
        make: Make::Sided(|settings, side| {
            let name = settings.text("field").to_owned();
            side.mapping(move |data| field_of(&data, &name))
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.Flatten",
        summary: "Lifts the fields of nested structs to the top.",
        settings: &[Setting::text("delimiter", "What joins their names.").default(".")],
        make: Make::Sided(|settings, side| {
            let delimiter = settings.text("delimiter").to_owned();
            side.mapping(move |data| flatten(data, &delimiter))
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.HoistField",
        summary: "Wraps the data in a struct.",
        settings: &[Setting::text("field", "The name of its one field.").required()],
        make: Make::Sided(|settings, side| {
            let name = Arc::<str>::from(settings.text("field"));
            side.mapping(move |data| Ok(Data::from_fields(None, vec![(name.clone(), data)])))
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.InsertField",
        summary: "Adds fields. One whose name ends in `!` is not optional.",
        settings: &[
            Setting::text("topic.field", "For the topic."),
            Setting::text("partition.field", "For the partition."),
            Setting::text("offset.field", "For the offset, which only a sink knows."),
            Setting::text("timestamp.field", "For the record's time."),
            Setting::text("static.field", "For `static.value`."),
            Setting::text("static.value", "Any text."),
        ],
        make: Make::Sided(insert),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.MaskField",
        summary: "Overwrites fields that are not null.",
        settings: &[
            Setting::list("fields", "Their names.").required(),
            Setting::text("replacement", "Without it, each becomes zero, false or empty."),
        ],
        make: Make::Sided(mask),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.ReplaceField",
        summary: "Drops and renames fields.",
        settings: &[
            Setting::list("include", "Only these stay."),
            Setting::list("exclude", "These go."),
            Setting::list("renames", "Each is `old:new`."),
        ],
        make: Make::Sided(replace),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.SetSchemaMetadata",
        summary: "Names the schema.",
        settings: &[
            Setting::text("schema.name", "Its name."),
            Setting::number("schema.version", 0..=i32::MAX as i64, "Its version."),
        ],
        make: Make::Sided(|settings, side| {
            let settings = settings.clone();
            side.mapping(move |data| {
                let (schema, value) = data.typed()?;
                let mut schema = settings
                    .optional("schema.name")
                    .into_iter()
                    .fold(Arc::unwrap_or_clone(schema), Schema::named);
                schema.version = settings.text("schema.version").parse().ok().or(schema.version);
                Ok(Data::new(schema, value))
            })
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.ValueToKey",
        summary: "Makes the key a struct of some of the value's fields.",
        settings: &[Setting::list("fields", "Their names.").required()],
        make: Make::Whole(|settings| {
            let names = settings.list("fields");
            Ok(Box::new(move |record| {
                if !record.value.is_null() {
                    let fields =
                        names.iter().map(|name| Ok((name.as_str().into(), field_of(&record.value, name)?)));
                    record.key = Data::from_fields(None, fields.collect::<Result<_>>()?);
                }
                Ok(true)
            }))
        }),
    },
];

fn flatten(data: Data, delimiter: &str) -> Result<Data> {
    reshape(data, |fields| {
        for (name, mut field) in std::mem::take(fields) {
            let is_optional = field.schema.as_ref().is_some_and(|it| it.is_optional);
            let is_nested = match &field.schema {
                Some(schema) => matches!(schema.kind, Kind::Struct(_)) && schema.logical().is_none(),
                None => matches!(field.value, Value::Struct(_)),
            };
            if !is_nested {
                fields.push((name, field));
                continue;
            } else if let Some(schema) = field.schema.as_ref().filter(|_| field.is_null()) {
                field.value = schema.fill(std::iter::repeat(Value::Null));
            }
            for (inner, Data { schema, value }) in flatten(field, delimiter)?.into_fields()? {
                let loosen = |it: Arc<Schema>| {
                    if is_optional { Arc::unwrap_or_clone(it).optional(true).into() } else { it }
                };
                fields.push((
                    format!("{name}{delimiter}{inner}").into(),
                    Data { schema: schema.map(loosen), value },
                ));
            }
        }
        Ok(())
    })
}

fn insert(settings: &Settings, side: Side) -> Result<Step> {
    type Fill = Box<dyn Fn(&Record) -> Option<Value>>;
    let constant = match settings.optional("static.field") {
        Some(_) => settings.needed("static.value", "with static.field")?.to_owned(),
        None => String::new(),
    };
    let offered: [(&str, Schema, Fill); 5] = [
        ("topic.field", Schema::of(Kind::String), Box::new(|it| Some(Value::String(it.topic.to_string())))),
        ("partition.field", Schema::of(Kind::Int32), Box::new(|it| it.partition.map(Value::Int))),
        (
            "offset.field",
            Schema::of(Kind::Int64),
            Box::new(|it| it.origin().map(|(_, offset)| Value::Long(offset.0))),
        ),
        ("timestamp.field", Logical::Timestamp.schema(), Box::new(|it| it.timestamp.map(Value::Long))),
        ("static.field", Schema::of(Kind::String), Box::new(move |_| Some(Value::String(constant.clone())))),
    ];
    let added = Vec::from_iter(offered.into_iter().filter_map(|(key, schema, fill)| {
        let name = settings.optional(key)?;
        Some((
            Arc::<str>::from(name.trim_end_matches(['!', '?'])),
            Arc::new(schema.optional(!name.ends_with('!'))),
            fill,
        ))
    }));
    Ok(Box::new(move |record| {
        if !side.of(record).is_null() {
            let data = std::mem::replace(side.of(record), Data::NULL);
            let field = |(name, schema, fill): &(Arc<str>, Arc<Schema>, Fill)| {
                (name.clone(), Data::new(schema.clone(), fill(record).unwrap_or(Value::Null)))
            };
            *side.of(record) = reshape(data, |fields| {
                fields.extend(added.iter().map(field));
                Ok(())
            })?;
        }
        Ok(true)
    }))
}

fn mask(settings: &Settings, side: Side) -> Result<Step> {
    let (names, replacement) = (settings.list("fields"), settings.optional("replacement").map(str::to_owned));
    side.mapping(move |data| {
        // A misspelled name must not let through what it was to hide.
        if let Some(missing) =
            names.iter().find(|name| data.schema.is_some() && data.value.get(name).is_none())
        {
            crate::reject!("it has no field {missing}");
        }
        reshape(data, |fields| {
            for (name, field) in
                fields.iter_mut().filter(|(name, it)| !it.is_null() && names.iter().any(|it| **it == **name))
            {
                field.value = match (&replacement, &field.schema) {
                    (Some(text), Some(schema)) => {
                        schema.conform(Value::Text(text.clone())).within(format_args!("field {name}"))?
                    }
                    (Some(text), None) => Value::String(text.clone()),
                    (None, _) => blank(&field.value),
                };
            }
            Ok(())
        })
    })
}

fn blank(value: &Value) -> Value {
    match value {
        Value::Boolean(_) => Value::Boolean(false),
        Value::Int(_) => Value::Int(0),
        Value::Long(_) => Value::Long(0),
        Value::Float(_) => Value::Float(0.0),
        Value::Double(_) => Value::Double(0.0),
        Value::Decimal(decimal) => {
            Value::Decimal(BigDecimal::from(0).with_scale(decimal.fractional_digit_count()))
        }
        Value::String(_) | Value::Text(_) => Value::String(String::new()),
        Value::Bytes(_) => Value::Bytes(Vec::new()),
        Value::Array(_) => Value::Array(Vec::new()),
        Value::Map(_) => Value::Map(Vec::new()),
        Value::Struct(members) => {
            Value::Struct(members.iter().map(|(name, it)| (name.clone(), blank(it))).collect())
        }
        _ => Value::Null,
    }
}

fn replace(settings: &Settings, side: Side) -> Result<Step> {
    let (kept, dropped, renames) =
        (settings.list("include"), settings.list("exclude"), pairs(settings, "renames")?);
    side.mapping(move |data| {
        reshape(data, |fields| {
            let lists = |list: &[String], name: &str| list.iter().any(|it| it == name);
            fields.retain(|(name, _)| !lists(&dropped, name) && (kept.is_empty() || lists(&kept, name)));
            for (name, _) in fields {
                renames
                    .iter()
                    .find(|(old, _)| **old == **name)
                    .into_iter()
                    .for_each(|(_, new)| *name = new.as_str().into());
            }
            Ok(())
        })
    })
}

//! Between SQL's values and those of a schema. Fields are matched by name: exactly, or else in any case.

use std::sync::Arc;

use jiff::civil::Time;
use kasen_formats::{Member, Outline, Value as Stored};

use super::json::{counted, scalar};
use crate::clock::{self, DAY};
use crate::error::{Outcome, flaw};
use crate::{Field, Type, Value, decimal, spell};

const MILLISECOND: i128 = 1_000_000;

pub fn position<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    let mut again = names.clone();
    again
        .position(|name| name == wanted)
        .or_else(|| { names }.position(|name| name.eq_ignore_ascii_case(wanted)))
}

pub fn member<'a>(members: &'a [Member], name: &str) -> Option<&'a Member> {
    position(members.iter().map(|it| &*it.name), name).map(|index| &members[index])
}

/// The value of a struct's field, which is null if the schema lacks it.
pub fn read_field(stored: &Stored, outline: &Outline, field: &Field) -> Outcome<Value> {
    let (Outline::Struct(members) | Outline::Union(members), Stored::Struct(values)) = (outline, stored)
    else {
        flaw!("it is no struct");
    };
    let Some(Member { name, outline, .. }) = member(members, &field.name) else { return Ok(Value::Null) };
    // A union's branch has its full name.
    let found = values.iter().find(|(key, _)| key.rsplit('.').next() == Some(name));
    found.map_or(Ok(Value::Null), |(_, it)| read(it, outline, &field.of).map_err(|flaw| flaw.within(name)))
}

pub fn read(stored: &Stored, outline: &Outline, of: &Type) -> Outcome<Value> {
    // A column that is an integer gets the count as it is stored.
    let nanos = |nanos: i128| match outline {
        Outline::Time(unit) | Outline::Timestamp(unit) | Outline::LocalTimestamp(unit)
            if !of.is_temporal() =>
        {
            counted(nanos.div_euclid(*unit) as i64, of)
        }
        _ => counted(nanos.div_euclid(MILLISECOND) as i64, of),
    };
    Ok(match (stored, outline, of) {
        (Stored::Null, ..) => Value::Null,
        (Stored::String(text), _, Type::String) => text.as_str().into(),
        (Stored::Boolean(truth), _, Type::Boolean) => (*truth).into(),
        (Stored::Bytes(bytes), _, Type::Bytes) => bytes.as_slice().into(),
        (Stored::Double(double), _, Type::Double) => (*double).into(),
        (Stored::Float(float), _, Type::Double) => f64::from(*float).into(),
        (Stored::Double(double), _, Type::String) => spell::double(*double).into(),
        (Stored::Decimal(exact), _, Type::Decimal(digits)) => decimal::exact(exact.clone(), *digits)?,
        (Stored::Int(int), _, Type::Int | Type::Bigint) => (*int).into(),
        (Stored::Long(long), _, Type::Bigint) => (*long).into(),
        (Stored::Date(date), _, Type::Date | Type::Int | Type::Bigint) => clock::days(*date).into(),
        (Stored::Time(time), _, Type::Time | Type::Int | Type::Bigint) => {
            nanos(time.duration_since(Time::midnight()).as_nanos())?
        }
        (Stored::Timestamp(time), _, Type::Timestamp | Type::Bigint) => nanos(time.as_nanosecond())?,
        (Stored::LocalTimestamp(time), _, Type::Timestamp | Type::Bigint) => nanos(
            i128::from(clock::millis(*time)) * MILLISECOND
                + i128::from(time.subsec_nanosecond()) % MILLISECOND,
        )?,
        (Stored::Struct(_), _, Type::Struct(fields)) => {
            fields.iter().map(|field| read_field(stored, outline, field)).collect::<Outcome<Value>>()?
        }
        (Stored::Array(items), Outline::Array(inner), Type::Array(item)) => {
            items.iter().map(|it| read(it, inner, item)).collect::<Outcome<Value>>()?
        }
        (Stored::Map(entries), Outline::Map(inner), Type::Map(key_type, value)) => {
            let entry =
                |(key, it): &(Arc<str>, Stored)| Ok((scalar(key, key_type)?, read(it, &inner[1], value)?));
            Value::map(entries.iter().map(entry).collect::<Outcome<Vec<_>>>()?)
        }
        (Stored::Array(entries), Outline::Entries(inner), Type::Map(key, value)) => {
            let part = |entry: &Stored, name, outline, of| {
                read(entry.get(name).unwrap_or(&Stored::Null), outline, of)
            };
            let entry = |it| Ok((part(it, "key", &inner[0], key)?, part(it, "value", &inner[1], value)?));
            Value::map(entries.iter().map(entry).collect::<Outcome<Vec<_>>>()?)
        }
        _ if let Some(text) = stored.spelling() => scalar(&text, of)?,
        _ => flaw!("it is not of the type {of}"),
    })
}

/// Why values of this type could not all be written with that schema, but for nulls.
pub fn objection(of: &Type, outline: &Outline) -> Option<String> {
    let fits = match (of, outline) {
        (Type::Array(item), Outline::Array(inner)) => return objection(item, inner),
        (Type::Map(_, value), Outline::Map(inner) | Outline::Entries(inner)) => {
            return objection(value, &inner[1]);
        }
        (Type::Struct(fields), Outline::Struct(members) | Outline::Union(members)) => {
            return fields.iter().find_map(|Field { name, of }| match member(members, name) {
                Some(member) => objection(of, &member.outline).map(|why| format!("{name}: {why}")),
                None => Some(format!("it has no field {name}")),
            });
        }
        (Type::Decimal(digits), Outline::Decimal(precision, scale)) => {
            digits.scale <= *scale && precision.is_none_or(|it| digits.whole() + scale <= it)
        }
        (Type::Int, Outline::Int | Outline::Date) | (Type::Date, Outline::Date | Outline::Int) => true,
        (Type::Int | Type::Time, Outline::Time(_) | Outline::Int) | (Type::Int, Outline::Double) => true,
        (
            Type::Int | Type::Bigint | Type::Timestamp,
            Outline::Long | Outline::Timestamp(_) | Outline::LocalTimestamp(_),
        ) => true,
        (Type::Bigint, Outline::Time(_)) | (Type::Double | Type::Decimal(_), Outline::Double) => true,
        (Type::Boolean, Outline::Boolean)
        | (Type::String, Outline::String)
        | (Type::Bytes, Outline::Bytes) => true,
        _ => false,
    };
    (!fits).then(|| format!("its type does not take {of}"))
}

pub fn write_fields(values: &[Value], fields: &[Field], members: &[Member]) -> Outcome<Stored> {
    let mut written = Vec::with_capacity(fields.len());
    for (value, field) in values.iter().zip(fields) {
        let Member { name, outline, is_nullable } =
            member(members, &field.name).expect("there was no objection");
        if *is_nullable || !value.is_null() {
            written.push((name.clone(), write(value, &field.of, outline).map_err(|flaw| flaw.within(name))?));
        }
    }
    Ok(Stored::Struct(written))
}

/// For a type to which the outline has no objection.
pub fn write(value: &Value, of: &Type, outline: &Outline) -> Outcome<Stored> {
    Ok(match (value, of, outline) {
        (Value::Null, ..) => Stored::Null,
        (Value::Boolean(truth), ..) => Stored::Boolean(*truth),
        (Value::Integer(days), _, Outline::Date) => Stored::Date(clock::civil(days * DAY)?.date()),
        (Value::Integer(millis), Type::Time, Outline::Time(_)) => Stored::Time(clock::civil(*millis)?.time()),
        (Value::Integer(millis), Type::Timestamp, Outline::LocalTimestamp(_)) => {
            Stored::LocalTimestamp(clock::civil(*millis)?)
        }
        (Value::Integer(millis), Type::Timestamp, Outline::Timestamp(_))
        | (Value::Integer(millis), _, Outline::Timestamp(MILLISECOND)) => {
            Stored::Timestamp(clock::instant(*millis)?)
        }
        (Value::Integer(integer), ..) => Stored::Long(*integer),
        (Value::Double(double), ..) => Stored::Double(*double),
        (Value::Decimal(exact), ..) => Stored::Decimal((**exact).clone()),
        (Value::String(text), ..) => Stored::String(text.to_string()),
        (Value::Bytes(bytes), ..) => Stored::Bytes(bytes.to_vec()),
        (_, Type::Struct(fields), Outline::Struct(members) | Outline::Union(members)) => {
            write_fields(value.items(), fields, members)?
        }
        (_, Type::Array(item), Outline::Array(inner)) => {
            Stored::Array(value.items().iter().map(|it| write(it, item, inner)).collect::<Outcome<_>>()?)
        }
        (_, Type::Map(key_type, entry), Outline::Map(inner)) => {
            let member = |(key, it): &(Value, Value)| {
                Ok((spell::text(key, key_type).into(), write(it, entry, &inner[1])?))
            };
            Stored::Map(value.entries().iter().map(member).collect::<Outcome<_>>()?)
        }
        (_, Type::Map(key_type, entry), Outline::Entries(inner)) => {
            let pair = |(key, it): &(Value, Value)| {
                let (key, value) = (write(key, key_type, &inner[0])?, write(it, entry, &inner[1])?);
                Ok(Stored::Struct(vec![("key".into(), key), ("value".into(), value)]))
            };
            Stored::Array(value.entries().iter().map(pair).collect::<Outcome<_>>()?)
        }
        _ => unreachable!("there was no objection"),
    })
}

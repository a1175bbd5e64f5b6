//! Random types with values of them, and the schemas that spell those types.

use jiff::Timestamp;
use jiff::tz::Offset;
use kasen_formats::{BigDecimal, Type, Value};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

const SCALE: i64 = 4;

pub fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

pub fn scalar() -> impl Strategy<Value = Type> + Clone {
    use Type::*;
    prop::sample::select(vec![
        Boolean, Int, Long, Float, Double, Decimal, String, Bytes, Date, Time, Timestamp,
    ])
}

pub fn struct_of(field: impl Strategy<Value = Type>) -> impl Strategy<Value = Type> {
    let named = |types: Vec<Type>| Type::Struct((0..).map(|it| format!("f{it}").into()).zip(types).collect());
    vec(field, 1..6).prop_map(named)
}

/// A list or a map holds no other directly, as in Protobuf.
pub fn record() -> impl Strategy<Value = Type> {
    struct_of(scalar().prop_recursive(3, 20, 4, |inner| {
        let element = || prop_oneof![scalar(), struct_of(inner.clone())];
        prop_oneof![
            element().prop_map(|it| Type::Array(it.into())),
            element().prop_map(|it| Type::Map(it.into())),
            struct_of(inner.clone()),
        ]
    }))
}

pub fn with_value(types: impl Strategy<Value = Type>) -> impl Strategy<Value = (Type, Value)> {
    types.prop_flat_map(|of| (Just(of.clone()), value(&of)))
}

fn value(of: &Type) -> BoxedStrategy<Value> {
    let moment = (-60_000_000_000_000_000..250_000_000_000_000_000i64)
        .prop_map(|it| Timestamp::from_microsecond(it).unwrap());
    let civil = moment.clone().prop_map(|it| Offset::UTC.to_datetime(it));
    let text = || "[a-z ,;\"'<>&\\\\\t\r\n河\u{feff}😀]{0,12}";
    match of {
        Type::Boolean => any::<bool>().prop_map(Value::Boolean).boxed(),
        Type::Int => any::<i32>().prop_map(Value::Int).boxed(),
        Type::Long => any::<i64>().prop_map(Value::Long).boxed(),
        Type::Float => any::<f32>().prop_map(Value::Float).boxed(),
        Type::Double => any::<f64>().prop_map(Value::Double).boxed(),
        Type::Decimal => {
            any::<i128>().prop_map(|it| Value::Decimal(BigDecimal::new((it / 10 * 10).into(), SCALE))).boxed()
        }
        Type::String => text().prop_map(Value::String).boxed(),
        Type::Bytes => vec(any::<u8>(), 0..9).prop_map(Value::Bytes).boxed(),
        Type::Date => civil.prop_map(|it| Value::Date(it.date())).boxed(),
        Type::Time => civil.prop_map(|it| Value::Time(it.time())).boxed(),
        Type::Timestamp => moment.prop_map(Value::Timestamp).boxed(),
        Type::Array(item) => vec(value(item), 0..4).prop_map(Value::Array).boxed(),
        Type::Map(entry) => btree_map(text(), value(entry), 0..4)
            .prop_map(|entries| Value::Map(entries.into_iter().map(|(key, it)| (key.into(), it)).collect()))
            .boxed(),
        Type::Struct(fields) => {
            let member = |(name, of): &(std::sync::Arc<str>, Type)| {
                let nulls = u32::from(!matches!(of, Type::Array(_) | Type::Map(_)));
                (
                    Just(name.clone()),
                    prop::strategy::Union::new_weighted(Vec::from_iter(
                        [(5, value(of))]
                            .into_iter()
                            .chain((nulls > 0).then(|| (1, Just(Value::Null).boxed()))),
                    )),
                )
            };
            Vec::from_iter(fields.iter().map(member)).prop_map(Value::Struct).boxed()
        }
        Type::Any | Type::LocalTimestamp => unreachable!(),
    }
}

/// Unlike `==`, it tells scales and zeros apart.
#[track_caller]
pub fn assert_same(found: &Value, expected: &Value) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

pub fn as_avro(of: &Type, path: &str) -> serde_json::Value {
    let logical = |base, name| json!({ "type": base, "logicalType": name });
    match of {
        Type::Decimal => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": 39, "scale": SCALE })
        }
        Type::Date => logical("int", "date"),
        Type::Time => logical("long", "time-micros"),
        Type::Timestamp => logical("long", "timestamp-micros"),
        Type::Array(item) => json!({ "type": "array", "items": as_avro(item, path) }),
        Type::Map(entry) => json!({ "type": "map", "values": as_avro(entry, path) }),
        Type::Struct(fields) => {
            let field = |(name, of): &(_, _)| json!({ "name": format!("{name}"), "type": ["null", as_avro(of, &format!("{path}_{name}"))] });
            json!({ "type": "record", "name": path, "fields": Vec::from_iter(fields.iter().map(field)) })
        }
        plain => format!("{plain:?}").to_lowercase().into(),
    }
}

pub fn as_protobuf(of: &Type) -> String {
    fn name(of: &Type, path: &str, messages: &mut Vec<String>) -> String {
        match of {
            Type::Boolean => "bool".into(),
            Type::Int => "sint32".into(),
            Type::Long => "int64".into(),
            Type::Decimal => "confluent.type.Decimal".into(),
            Type::Date => "google.type.Date".into(),
            Type::Time => "google.type.TimeOfDay".into(),
            Type::Timestamp => "google.protobuf.Timestamp".into(),
            Type::Array(item) => format!("repeated {}", name(item, path, messages)),
            Type::Map(entry) => format!("map<string, {}>", name(entry, path, messages)),
            Type::Struct(fields) => {
                let mut body = String::new();
                for (number, (field, of)) in (1..).zip(fields) {
                    let label = if matches!(of, Type::Array(_) | Type::Map(_)) { "" } else { "optional" };
                    body += &format!(
                        "{label} {} {field} = {number};",
                        name(of, &format!("{path}_{field}"), messages)
                    );
                }
                messages.insert(0, format!("message {path} {{ {body} }}"));
                path.into()
            }
            plain => format!("{plain:?}").to_lowercase(),
        }
    }
    let mut messages = Vec::new();
    name(of, "R", &mut messages);
    let imports =
        ["confluent/type/decimal", "google/type/date", "google/type/timeofday", "google/protobuf/timestamp"];
    format!(
        "syntax = \"proto3\"; {} {}",
        imports.map(|it| format!("import \"{it}.proto\";")).concat(),
        messages.concat()
    )
}

pub fn as_json_schema(of: &Type) -> serde_json::Value {
    match of {
        Type::Boolean => json!({ "type": ["boolean", "null"] }),
        Type::Int | Type::Long => json!({ "type": ["integer", "null"] }),
        Type::Float | Type::Double | Type::Decimal => json!({ "type": ["number", "null"] }),
        Type::Array(item) => json!({ "type": "array", "items": as_json_schema(item) }),
        Type::Map(entry) => json!({ "type": "object", "additionalProperties": as_json_schema(entry) }),
        Type::Struct(fields) => {
            let properties = serde_json::Map::from_iter(
                fields.iter().map(|(name, of)| (name.to_string(), as_json_schema(of))),
            );
            json!({ "type": ["object", "null"], "properties": properties, "additionalProperties": false })
        }
        _ => json!({ "type": ["string", "null"] }),
    }
}

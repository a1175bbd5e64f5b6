//! From a registered schema to a connector's: its outline, and then what its text says besides.

use std::sync::Arc;

use kasen_formats::{Member, Outline};
use serde_json::Value as Json;

use crate::data::{Field, Kind, Logical, MILLISECOND, Schema};

/// Where a description keeps a schema's name, version and parameters.
type Keys = [&'static str; 3];

pub(super) fn annotate(described: &mut Json, schema: &Schema, [name, version, parameters]: Keys) {
    schema.name().into_iter().for_each(|it| described[name] = it.into());
    schema.version.into_iter().for_each(|it| described[version] = it.into());
    if !schema.parameters.is_empty() {
        described[parameters] = Json::from_iter(schema.parameters.clone());
    }
}

pub(super) fn annotated(mut schema: Schema, described: &Json, [name, version, parameters]: Keys) -> Schema {
    for (key, value) in described[parameters].as_object().into_iter().flatten() {
        schema = schema.parameter(key, value.as_str().unwrap_or_default());
    }
    schema.version = described[version].as_i64().and_then(|it| it.try_into().ok()).or(schema.version);
    described[name].as_str().into_iter().fold(schema, Schema::named)
}

/// How a kind of schema is laid out as JSON.
pub(super) trait Layout {
    /// Passes over a union with null, and follows a reference.
    fn resolve<'a>(&'a self, described: &'a Json) -> &'a Json;

    /// With its place, where the outline does not have the fields in order.
    fn field<'a>(&self, described: &'a Json, name: &str) -> (&'a Json, Option<u64>);

    /// Of an array or a map.
    fn element<'a>(&self, described: &'a Json) -> &'a Json;

    fn refine(&self, schema: Schema, described: &Json) -> Schema;
}

/// `None` if it is not one type, or contains itself.
pub(super) fn schema_of(outline: &Outline, described: &Json, layout: &dyn Layout) -> Option<Schema> {
    let described = layout.resolve(described);
    let element =
        |outline| Some(Arc::new(schema_of(outline, layout.element(described), layout)?.optional(true)));
    let structure = |members: &[Member], is_union: bool| {
        let field = |Member { name, outline, is_nullable }: &Member| {
            let (described, place) = layout.field(described, name);
            Some((
                place,
                Field::new(
                    name.clone(),
                    schema_of(outline, described, layout)?.optional(is_union || *is_nullable),
                ),
            ))
        };
        let mut fields = members.iter().map(field).collect::<Option<Vec<_>>>()?;
        fields.sort_by_key(|(place, _)| *place);
        Some(Schema::of(Kind::Struct(fields.into_iter().map(|(_, field)| field).collect())))
    };
    let schema = match *outline {
        Outline::Boolean => Schema::of(Kind::Boolean),
        Outline::Int => Schema::of(Kind::Int32),
        Outline::Long => Schema::of(Kind::Int64),
        Outline::Double => Schema::of(Kind::Float64),
        Outline::String => Schema::of(Kind::String),
        Outline::Bytes => Schema::of(Kind::Bytes),
        Outline::Decimal(None, 0) => Logical::VariableDecimal.schema(),
        Outline::Decimal(precision, scale) => Schema::decimal(precision, scale.into()),
        Outline::Date => Logical::Date.schema(),
        Outline::Time(unit) => Logical::Time(unit as i64).schema(),
        Outline::Timestamp(unit) if unit == MILLISECOND.into() => Logical::Timestamp.schema(),
        Outline::Timestamp(_) => Logical::ZonedTimestamp.schema(),
        Outline::LocalTimestamp(unit) => Logical::LocalTimestamp(unit as i64).schema(),
        Outline::Array(ref item) => Schema::of(Kind::Array(element(item)?)),
        Outline::Map(ref pair) => Schema::of(Kind::Map(element(&pair[1])?)),
        Outline::Struct(ref members) => structure(members, false)?,
        Outline::Union(ref members) => structure(members, true)?,
        Outline::Entries(_) | Outline::Opaque(_) => return None,
    };
    Some(layout.refine(schema, described))
}

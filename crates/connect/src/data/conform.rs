//! Fitting a value from any format to a schema, and finding a schema for one that has none.

use kasen_formats::Type;

use super::{Field, Kind, Logical, MICROSECOND, Schema, Value, variable_decimal};
use crate::plugin::{Error, Explain, Result};
use crate::reject;

impl Schema {
    /// The value as this schema stores it. It fails where that would change what it means.
    pub fn conform(&self, value: Value) -> Result<Value> {
        let value = match (self.logical(), value) {
            (_, Value::Null) if self.is_optional => return Ok(Value::Null),
            (_, Value::Null) => reject!("it is null, and its schema is not optional"),
            (Some(Logical::Decimal), value) => return self.conform_decimal(value),
            (Some(Logical::VariableDecimal), Value::Decimal(decimal)) => {
                return Ok(variable_decimal(&decimal));
            }
            (Some(Logical::ZonedTimestamp), Value::Timestamp(time)) => Value::String(time.to_string()),
            (
                Some(logical),
                time @ (Value::Date(_) | Value::Time(_) | Value::Timestamp(_) | Value::LocalTimestamp(_)),
            ) => Value::Long(logical.count(&time)?),
            (_, value) => value,
        };
        let scalar = match (&self.kind, value) {
            (Kind::String, Value::String(text) | Value::Text(text)) => return Ok(Value::String(text)),
            (Kind::Array(item), Value::Array(items)) => {
                return items.into_iter().map(|it| item.conform(it)).collect::<Result<_>>().map(Value::Array);
            }
            (Kind::Map(entry), Value::Map(members) | Value::Struct(members)) => {
                let conform = |(key, it)| Ok((key, entry.conform(it)?));
                return members.into_iter().map(conform).collect::<Result<_>>().map(Value::Map);
            }
            (Kind::Struct(_), Value::Map(members) | Value::Struct(members)) => {
                return self.conform_struct(members);
            }
            (Kind::Array(_) | Kind::Map(_) | Kind::Struct(_), _) => reject!("it is no {}", self.kind.name()),
            (_, scalar) => scalar,
        };
        let (of, bits) = match self.kind {
            Kind::Boolean => (Type::Boolean, 0),
            Kind::Int8 => (Type::Int, 8),
            Kind::Int16 => (Type::Int, 16),
            Kind::Int32 => (Type::Int, 32),
            Kind::Int64 => (Type::Long, 0),
            Kind::Float32 => (Type::Float, 0),
            Kind::Float64 => (Type::Double, 0),
            Kind::Bytes => (Type::Bytes, 0),
            _ => (Type::String, 0),
        };
        match of.convert(&scalar).of_record()? {
            Value::Int(number) if ![0, -1].contains(&(number >> (bits - 1))) => {
                reject!("{number} is no int{bits}")
            }
            Value::Null => self.conform(Value::Null),
            converted => Ok(converted),
        }
    }

    fn conform_decimal(&self, value: Value) -> Result<Value> {
        let exact = match value {
            // Kafka Connect's JSON has the unscaled bytes.
            Value::String(_) | Value::Bytes(_) => match Type::Bytes.convert(&value).of_record()? {
                Value::Bytes(unscaled) => kasen_formats::read_decimal(&unscaled, self.scale()),
                other => Ok(other),
            },
            _ => Type::Decimal.convert(&value),
        };
        let Value::Decimal(exact) = exact.of_record()? else { return self.conform(Value::Null) };
        let scaled = exact.with_scale(self.scale());
        if scaled != exact {
            reject!("{exact} has more than {} digits after the point", self.scale());
        }
        Ok(Value::Decimal(scaled))
    }

    fn conform_struct(&self, members: kasen_formats::Members) -> Result<Value> {
        let fields = self.fields();
        let mut values = vec![Value::Null; fields.len()];
        for (place, (name, value)) in members.into_iter().enumerate() {
            // They are mostly in the schema's order.
            let mut places = (place..fields.len()).chain(0..place.min(fields.len()));
            let Some(place) = places.find(|it| fields[*it].name == name) else {
                reject!("field {name}: the schema has no such field")
            };
            values[place] = value;
        }
        let conform = |(Field { name, schema }, value): (&Field, Value)| {
            Ok((
                name.clone(),
                schema.conform(value).map_err(|it: Error| it.within(format_args!("field {name}")))?,
            ))
        };
        fields.iter().zip(values).map(conform).collect::<Result<_>>().map(Value::Struct)
    }

    /// Every part is optional, and what is only ever null is a string.
    pub(crate) fn infer(value: &Value) -> Result<Schema> {
        Schema::common_to(&[value])
    }

    fn common_to(values: &[&Value]) -> Result<Schema> {
        let values = Vec::from_iter(values.iter().copied().filter(|it| **it != Value::Null));
        let has = |is_it: fn(&Value) -> bool| values.iter().any(|it| is_it(it));
        let schema = match values.first() {
            _ if has(|it| matches!(it, Value::Double(_) | Value::Float(_))) => Schema::of(Kind::Float64),
            _ if has(|it| matches!(it, Value::Decimal(_))) => Logical::VariableDecimal.schema(),
            Some(Value::Boolean(_)) => Schema::of(Kind::Boolean),
            Some(Value::Int(_) | Value::Long(_)) => Schema::of(Kind::Int64),
            Some(Value::Bytes(_)) => Schema::of(Kind::Bytes),
            Some(Value::Date(_)) => Logical::Date.schema(),
            Some(Value::Time(_)) => Logical::Time(MICROSECOND).schema(),
            Some(Value::Timestamp(_)) => Logical::ZonedTimestamp.schema(),
            Some(Value::LocalTimestamp(_)) => Logical::LocalTimestamp(MICROSECOND).schema(),
            Some(Value::Array(_)) => {
                let items =
                    values.iter().flat_map(|it| if let Value::Array(items) = it { &items[..] } else { &[] });
                Schema::of(Kind::Array(Schema::common_to(&Vec::from_iter(items))?.into()))
            }
            Some(Value::Struct(_) | Value::Map(_)) => Schema::of(Kind::Struct(common_fields(&values)?)),
            _ => Schema::of(Kind::String),
        };
        Ok(schema.optional(true))
    }
}

/// In the order in which they first occur.
fn common_fields(structs: &[&Value]) -> Result<Vec<Field>> {
    let (mut places, mut columns) = (std::collections::HashMap::new(), Vec::new());
    for value in structs {
        let (Value::Struct(members) | Value::Map(members)) = value else { reject!("an array mixes types") };
        for (name, member) in members {
            let place = *places.entry(name).or_insert(columns.len());
            columns.extend((place == columns.len()).then(|| (name, Vec::new())));
            columns[place].1.push(member);
        }
    }
    columns
        .into_iter()
        .map(|(name, values)| Ok(Field::new(name.clone(), Schema::common_to(&values)?)))
        .collect()
}

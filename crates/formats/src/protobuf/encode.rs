//! Writing Protobuf's wire format.

use prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{Cardinality, Kind};

use super::{Field, Schema};
use crate::error::{deeper, fail};
use crate::{Result, Value};

impl Schema {
    pub(crate) fn encode(&self, message: usize, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        self.write_message(message, value, bytes, 0)
    }

    fn write_message(&self, index: usize, value: &Value, bytes: &mut Vec<u8>, depth: usize) -> Result<()> {
        let (fields, depth) = (&self.messages[index].fields, deeper(depth)?);
        let is_named =
            |index: usize, name: &str| *fields[index].name == *name || fields[index].json_name == name;
        let mut chosen: Vec<&Field> = Vec::new();
        for (field, value) in fields.iter().zip(value.by_field(fields.len(), is_named)?) {
            // An empty cell is no choice of a oneof, and leaves an optional field unset.
            let is_set = |value: &&Value| match value {
                Value::Text(text) if field.kind == Kind::String && !field.is_repeated() => {
                    !text.is_empty() || field.cardinality == Cardinality::Required
                }
                value => **value != Value::Null && !value.is_blank(),
            };
            let Some(value) = value.filter(is_set) else {
                if field.cardinality == Cardinality::Required {
                    fail!("field {}: it is required, and missing", field.name);
                }
                continue;
            };
            if field.oneof.is_some() {
                if let Some(rival) = chosen.iter().find(|rival| rival.oneof == field.oneof) {
                    fail!("{} and {} belong to one oneof, so only one may be set", rival.name, field.name);
                }
                chosen.push(field);
            }
            self.write_field(field, value, bytes, depth).map_err(|error| error.within(&field.name))?;
        }
        Ok(())
    }

    fn write_field(&self, field: &Field, value: &Value, bytes: &mut Vec<u8>, depth: usize) -> Result<()> {
        let mut write_keyed = |value: &Value| {
            let start = bytes.len();
            encode_key(field.number, field.kind.wire_type(), bytes);
            let key_end = bytes.len();
            self.write_one(field, value, bytes, depth)?;
            if !field.is_repeated() && !field.has_presence && bytes[key_end..].iter().all(|byte| *byte == 0) {
                bytes.truncate(start);
            }
            Ok(())
        };
        if field.is_map {
            let names = &self.messages[field.message.expect("a map has an entry")].fields;
            return value.members()?.iter().try_for_each(|(key, value)| {
                let parts = [Value::String(key.to_string()), value.clone()];
                let entry = Value::Struct(names.iter().map(|it| it.name.clone()).zip(parts).collect());
                write_keyed(&entry).map_err(|error: crate::Error| error.within(key))
            });
        } else if !field.is_repeated() {
            return write_keyed(value);
        }
        let mut packed = Vec::new();
        for (index, item) in value.items()?.iter().enumerate() {
            let written = if field.is_packed {
                self.write_one(field, item, &mut packed, depth)
            } else {
                write_keyed(item)
            };
            written.map_err(|error| error.at_index(index))?;
        }
        if !packed.is_empty() {
            encode_key(field.number, WireType::LengthDelimited, bytes);
            write_sized(&packed, bytes);
        }
        Ok(())
    }

    fn write_one(&self, field: &Field, value: &Value, bytes: &mut Vec<u8>, depth: usize) -> Result<()> {
        let signed = |number: i64| number.cast_unsigned();
        let zigzag = |number: i64| signed((number << 1) ^ (number >> 63));
        let bits = match &field.kind {
            Kind::Message(_) | Kind::String | Kind::Bytes => {
                return self.write_delimited(field, value, bytes, depth);
            }
            Kind::Bool => value.to_boolean()?.into(),
            Kind::Float => value.to_float()?.to_bits().into(),
            Kind::Double => value.to_double()?.to_bits(),
            Kind::Int32 | Kind::Sfixed32 => signed(value.to_integer::<i32>()?.into()),
            Kind::Int64 | Kind::Sfixed64 => signed(value.to_integer()?),
            Kind::Sint32 => zigzag(value.to_integer::<i32>()?.into()),
            Kind::Sint64 => zigzag(value.to_integer()?),
            Kind::Uint32 | Kind::Fixed32 => value.to_integer::<u32>()?.into(),
            Kind::Uint64 | Kind::Fixed64 => value.to_integer()?,
            Kind::Enum(values) => {
                let named = value.as_str().and_then(|name| values.get_value_by_name(name.trim()));
                let number = named.map(|it| it.number()).or_else(|| value.to_integer().ok());
                signed(number.ok_or_else(|| value.is_not(&format!("a value of {}", values.name())))?.into())
            }
        };
        match field.kind.wire_type() {
            WireType::ThirtyTwoBit => bytes.extend((bits as u32).to_le_bytes()),
            WireType::SixtyFourBit => bytes.extend(bits.to_le_bytes()),
            _ => encode_varint(bits, bytes),
        }
        Ok(())
    }

    /// One that is preceded by its length.
    fn write_delimited(&self, field: &Field, value: &Value, bytes: &mut Vec<u8>, depth: usize) -> Result<()> {
        match field.message {
            Some(index) => {
                let mut body = Vec::new();
                match self.messages[index].known.filter(|_| !matches!(value, Value::Struct(_))) {
                    Some(known) => self.write_message(index, &known.message(value)?, &mut body, depth)?,
                    None => self.write_message(index, value, &mut body, depth)?,
                }
                write_sized(&body, bytes);
            }
            None if field.kind == Kind::String => write_sized(value.to_str()?.as_bytes(), bytes),
            None => write_sized(&value.to_bytes()?, bytes),
        }
        Ok(())
    }
}

fn write_sized(body: &[u8], bytes: &mut Vec<u8>) {
    encode_varint(body.len() as u64, bytes);
    bytes.extend(body);
}

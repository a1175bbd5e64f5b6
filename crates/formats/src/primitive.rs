//! What Kafka's own serializers write: big-endian numbers, UTF-8 and plain bytes. Null is a record without a value.

use crate::error::fail;
use crate::{Error, Result, Type, Value};

const NOT_PRIMITIVE: &str = "Kafka's encodings are only for booleans, numbers, strings and bytes";

pub fn decode(bytes: &[u8], of: &Type) -> Result<Value> {
    Ok(match of {
        Type::Boolean => match exactly(bytes)? {
            [byte @ (0 | 1)] => Value::Boolean(byte == 1),
            [byte] => fail!("a boolean is 0 or 1, not {byte}"),
        },
        Type::Int => Value::Int(i32::from_be_bytes(exactly(bytes)?)),
        Type::Long => Value::Long(i64::from_be_bytes(exactly(bytes)?)),
        Type::Float => Value::Float(f32::from_be_bytes(exactly(bytes)?)),
        Type::Double => Value::Double(f64::from_be_bytes(exactly(bytes)?)),
        Type::String => Value::String(utf8(bytes)?.to_owned()),
        Type::Bytes => Value::Bytes(bytes.to_vec()),
        _ => fail!("{NOT_PRIMITIVE}"),
    })
}

pub fn encode(value: &Value, of: &Type) -> Result<Vec<u8>> {
    Ok(match of {
        Type::Boolean => vec![value.to_boolean()?.into()],
        Type::Int => value.to_integer::<i32>()?.to_be_bytes().into(),
        Type::Long => value.to_integer::<i64>()?.to_be_bytes().into(),
        Type::Float => value.to_float()?.to_be_bytes().into(),
        Type::Double => value.to_double()?.to_be_bytes().into(),
        Type::String => value.to_str()?.into(),
        Type::Bytes => value.to_bytes()?.into_owned(),
        _ => fail!("{NOT_PRIMITIVE}"),
    })
}

fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| Error::new(format_args!("it has {} bytes instead of {N}", bytes.len())))
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::new("it is not UTF-8"))
}

//! `KAFKA`: one value, as Kafka's own serializers write it.

use super::json::counted;
use crate::error::{Flaw, Outcome};
use crate::{Type, Value};

fn exactly<const N: usize>(bytes: &[u8]) -> Outcome<[u8; N]> {
    bytes.try_into().map_err(|_| Flaw::new(format_args!("it has {} bytes instead of {N}", bytes.len())))
}

pub fn read(bytes: &[u8], of: &Type) -> Outcome<Value> {
    match of {
        Type::String => str::from_utf8(bytes).map(Value::from).map_err(Flaw::new),
        Type::Bytes => Ok(bytes.into()),
        Type::Double => Ok(f64::from_be_bytes(exactly(bytes)?).into()),
        Type::Bigint | Type::Timestamp => Ok(i64::from_be_bytes(exactly(bytes)?).into()),
        _ => counted(i32::from_be_bytes(exactly(bytes)?).into(), of),
    }
}

pub fn write(value: &Value, of: &Type, out: &mut Vec<u8>) {
    match of {
        Type::String | Type::Bytes => out.extend_from_slice(value.bytes()),
        Type::Double => out.extend(value.double().to_be_bytes()),
        Type::Bigint | Type::Timestamp => out.extend(value.integer().to_be_bytes()),
        _ => out.extend((value.integer() as i32).to_be_bytes()),
    }
}

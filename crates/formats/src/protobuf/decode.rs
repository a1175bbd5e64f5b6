//! Reading Protobuf's wire format. Fields that the schema lacks are passed over.

use std::borrow::Cow;
use std::sync::Arc;

use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{Cardinality, Kind};

use super::{Field, Schema};
use crate::error::{deeper, fail};
use crate::primitive::utf8;
use crate::{Error, Result, Value};

/// An empty message takes two bytes however many fields it has, and each of them becomes a value.
const VALUES_PER_BYTE: usize = 256;

/// What has been found of one field.
enum Slot<'a> {
    Empty,
    One(Value),
    /// A message may come in parts, which are merged.
    Parts(Cow<'a, [u8]>),
    Many(Vec<Value>),
}

struct Reader<'s> {
    schema: &'s Schema,
    values_left: usize,
    /// Validation drops the items of a list as it goes.
    keeps_items: bool,
}

impl Schema {
    pub(crate) fn decode(&self, message: usize, payload: &[u8], wanted: Option<&[bool]>) -> Result<Value> {
        self.reader(message, payload, true).message(message, payload, wanted, 0)
    }

    pub(crate) fn validate(&self, message: usize, payload: &[u8]) -> Result<()> {
        self.reader(message, payload, false).message(message, payload, None, 0).map(drop)
    }

    fn reader(&self, message: usize, payload: &[u8], keeps_items: bool) -> Reader<'_> {
        let values_left = self.messages[message].fields.len() + VALUES_PER_BYTE * payload.len();
        Reader { schema: self, values_left, keeps_items }
    }
}

fn malformed(error: DecodeError) -> Error {
    Error::new(error.to_string().replace("failed to decode Protobuf message", "it is not Protobuf"))
}

fn take<'a>(rest: &mut &'a [u8], size: u64) -> Result<&'a [u8]> {
    let taken = usize::try_from(size).ok().and_then(|size| rest.split_off(..size));
    taken.ok_or_else(|| Error::new("the payload ends too early"))
}

fn sized<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let size = decode_varint(rest).map_err(malformed)?;
    take(rest, size)
}

impl Reader<'_> {
    fn message(
        &mut self,
        index: usize,
        mut rest: &[u8],
        wanted: Option<&[bool]>,
        depth: usize,
    ) -> Result<Value> {
        let (message, depth) = (&self.schema.messages[index], deeper(depth)?);
        let Some(left) = self.values_left.checked_sub(message.fields.len()) else {
            fail!("it stands for more than {VALUES_PER_BYTE} values for each of its bytes");
        };
        self.values_left = left;
        let is_wanted = |index: usize| wanted.is_none_or(|wanted| wanted[index]);
        let mut slots = Vec::from_iter(message.fields.iter().map(|_| Slot::Empty));
        while !rest.is_empty() {
            let (number, wire) = decode_key(&mut rest).map_err(malformed)?;
            let index = message.index_of(number);
            if let Some((index, oneof)) = index.and_then(|it| Some((it, message.fields[it].oneof.as_ref()?)))
                && matches!(slots[index], Slot::Empty)
            {
                let rivals =
                    slots.iter_mut().zip(&message.fields).filter(|(_, it)| it.oneof.as_ref() == Some(oneof));
                rivals.for_each(|(slot, _)| *slot = Slot::Empty);
            }
            match index.filter(|index| is_wanted(*index)) {
                Some(index) => {
                    let field = &message.fields[index];
                    self.fill(&mut slots[index], field, wire, &mut rest, depth)
                        .map_err(|it| it.within(&field.name))?;
                }
                None => skip_field(wire, number, &mut rest, DecodeContext::default()).map_err(malformed)?,
            }
        }
        let mut members = Vec::with_capacity(slots.len());
        for (_, (slot, field)) in
            slots.into_iter().zip(&message.fields).enumerate().filter(|(it, _)| is_wanted(*it))
        {
            members.push((
                field.name.clone(),
                self.finish(slot, field, depth).map_err(|it| it.within(&field.name))?,
            ));
        }
        Ok(Value::Struct(members))
    }

    fn fill<'a>(
        &mut self,
        slot: &mut Slot<'a>,
        field: &Field,
        wire: WireType,
        rest: &mut &'a [u8],
        depth: usize,
    ) -> Result<()> {
        let is_packed = field.is_repeated() && field.is_number() && wire == WireType::LengthDelimited;
        if !is_packed && wire != field.kind.wire_type() {
            fail!("it is written as {wire:?}, and its type takes {:?}", field.kind.wire_type());
        }
        if field.is_repeated() && matches!(slot, Slot::Empty) {
            *slot = Slot::Many(Vec::new());
        }
        let keeps_items = self.keeps_items;
        let kept = |item: Value| keeps_items.then_some(item);
        match (slot, field.message) {
            (Slot::Many(items), _) if is_packed => {
                let mut packed = sized(rest)?;
                while !packed.is_empty() {
                    items.extend(kept(scalar(&field.kind, &mut packed)?));
                }
            }
            (Slot::Many(items), Some(message)) => {
                items.extend(kept(self.nested(message, sized(rest)?, depth)?));
            }
            (Slot::Many(items), None) => items.extend(kept(scalar(&field.kind, rest)?)),
            (Slot::Parts(parts), _) => parts.to_mut().extend(sized(rest)?),
            (slot, Some(_)) => *slot = Slot::Parts(sized(rest)?.into()),
            (slot, None) => *slot = Slot::One(scalar(&field.kind, rest)?),
        }
        Ok(())
    }

    fn nested(&mut self, index: usize, bytes: &[u8], depth: usize) -> Result<Value> {
        let message = self.message(index, bytes, None, depth)?;
        Ok(self.schema.messages[index].known.and_then(|known| known.plain(&message)).unwrap_or(message))
    }

    fn finish(&mut self, slot: Slot<'_>, field: &Field, depth: usize) -> Result<Value> {
        Ok(match slot {
            Slot::One(value) => value,
            Slot::Parts(bytes) => {
                self.nested(field.message.expect("only messages have parts"), &bytes, depth)?
            }
            Slot::Many(entries) if field.is_map => {
                Value::Map(entries.into_iter().filter_map(entry).collect())
            }
            Slot::Many(items) => Value::Array(items),
            Slot::Empty if field.is_map => Value::Map(Vec::new()),
            Slot::Empty if field.is_repeated() => Value::Array(Vec::new()),
            Slot::Empty if field.cardinality == Cardinality::Required => fail!("it is required, and missing"),
            Slot::Empty if field.has_presence => Value::Null,
            Slot::Empty => scalar(&field.kind, &mut &[0; 8][..])?,
        })
    }
}

fn entry(entry: Value) -> Option<(Arc<str>, Value)> {
    let Value::Struct(mut members) = entry else { return None };
    let (_, value) = members.pop()?;
    Some((members.pop()?.1.spelling().unwrap_or_default().into(), value))
}

fn scalar(kind: &Kind, rest: &mut &[u8]) -> Result<Value> {
    let little_endian = |bytes: &[u8]| bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
    let bits = match kind.wire_type() {
        WireType::Varint => decode_varint(rest).map_err(malformed)?,
        WireType::ThirtyTwoBit => little_endian(take(rest, 4)?),
        WireType::SixtyFourBit => little_endian(take(rest, 8)?),
        _ if *kind == Kind::String => return Ok(Value::String(utf8(sized(rest)?)?.to_owned())),
        _ => return Ok(Value::Bytes(sized(rest)?.to_vec())),
    };
    let unzigzag = |bits: u64| (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed();
    Ok(match kind {
        Kind::Bool => Value::Boolean(bits != 0),
        Kind::Float => Value::Float(f32::from_bits(bits as u32)),
        Kind::Double => Value::Double(f64::from_bits(bits)),
        Kind::Int32 | Kind::Sfixed32 => Value::Int(bits as i32),
        Kind::Sint32 => Value::Int(unzigzag((bits as u32).into()) as i32),
        Kind::Uint32 | Kind::Fixed32 => Value::Long((bits as u32).into()),
        Kind::Sint64 => Value::Long(unzigzag(bits)),
        Kind::Uint64 | Kind::Fixed64 => {
            bits.try_into().map_or_else(|_| Value::Decimal(bits.into()), Value::Long)
        }
        Kind::Enum(values) => match values.get_value(bits as i32) {
            Some(value) => Value::String(value.name().to_owned()),
            None => Value::Int(bits as i32),
        },
        _ => Value::Long(bits.cast_signed()),
    })
}

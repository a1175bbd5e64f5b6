//! Reading Avro's binary encoding. Passing over a value checks it as well, and allocates only for a decimal.

use super::logical::read_decimal;
use super::{Field, Id, Kind, Logical, Node, Schema};
use crate::error::{deeper, fail};
use crate::primitive::utf8;
use crate::{Error, Result, Value};

/// Nulls and empty records take no bytes, so a short payload could stand for any number of them.
const VALUES_PER_BYTE: usize = 32;
const FREE_VALUES: usize = 256;

struct Reader<'a> {
    nodes: &'a [Node],
    rest: &'a [u8],
    values_left: usize,
}

impl Schema {
    fn reader<'a>(&'a self, payload: &'a [u8]) -> Reader<'a> {
        Reader {
            nodes: &self.nodes,
            rest: payload,
            values_left: FREE_VALUES + VALUES_PER_BYTE * payload.len(),
        }
    }

    pub(crate) fn validate(&self, payload: &[u8]) -> Result<()> {
        let mut reader = self.reader(payload);
        reader.pass(self.root, 0)?;
        reader.finish()
    }

    pub(crate) fn decode(&self, payload: &[u8], wanted: Option<&[bool]>) -> Result<Value> {
        let mut reader = self.reader(payload);
        let value = match &self.nodes[self.root].kind {
            Kind::Record(fields) => reader.record(fields, wanted, 1)?,
            _ => reader.value(self.root, 0)?,
        };
        reader.finish().map(|()| value)
    }
}

#[cold]
fn cut_short() -> Error {
    Error::new("the payload ends too early")
}

/// Avro's zigzag integer, which the framing of Protobuf uses too.
#[inline]
pub(crate) fn read_long(rest: &mut &[u8]) -> Result<i64> {
    let mut bits = 0;
    for (index, byte) in rest.iter().take(10).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 && (index < 9 || *byte < 2) {
            *rest = &rest[index + 1..];
            return Ok((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed());
        }
    }
    Err(if rest.len() < 10 { cut_short() } else { Error::new("a number has more than 64 bits") })
}

impl<'a> Reader<'a> {
    fn finish(&self) -> Result<()> {
        if !self.rest.is_empty() {
            fail!("{} bytes are left over after the value", self.rest.len());
        }
        Ok(())
    }

    fn long(&mut self) -> Result<i64> {
        read_long(&mut self.rest)
    }

    fn int(&mut self) -> Result<i32> {
        let long = self.long()?;
        long.try_into().map_err(|_| Error::new(format_args!("{long} is too large for an int")))
    }

    fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..size).ok_or_else(cut_short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("that many were taken"))
    }

    fn boolean(&mut self) -> Result<bool> {
        match self.array()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            [byte] => fail!("a boolean is 0 or 1, not {byte}"),
        }
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let size = self.long()?;
        self.take(size.try_into().map_err(|_| Error::new(format_args!("{size} is not a length")))?)
    }

    fn pass_string(&mut self) -> Result<()> {
        let bytes = self.bytes()?;
        if bytes.is_ascii() { Ok(()) } else { utf8(bytes).map(drop) }
    }

    fn choose<T>(&mut self, among: &'a [T], what: &str) -> Result<&'a T> {
        let index = self.long()?;
        let chosen = usize::try_from(index).ok().and_then(|index| among.get(index));
        chosen.ok_or_else(|| Error::new(format_args!("there is no {what} number {index}")))
    }

    fn spend(&mut self, values: usize) -> Result<()> {
        let Some(left) = self.values_left.checked_sub(values) else {
            fail!("it stands for more than {VALUES_PER_BYTE} values for each of its bytes");
        };
        self.values_left = left;
        Ok(())
    }

    /// The items of an array, or the entries of a map.
    fn blocks(&mut self, mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            let size = if count < 0 { Some(self.long()?) } else { None };
            let (count, before) =
                (usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX), self.rest.len());
            self.spend(count)?;
            (0..count).try_for_each(|_| each(self))?;
            if size.is_some_and(|size| size != (before - self.rest.len()) as i64) {
                fail!("a block is not of the size that it states");
            }
        }
    }

    /// Inlined into its caller's loop, since a call for each field would be most of the cost.
    #[inline(always)]
    fn pass(&mut self, id: Id, depth: usize) -> Result<()> {
        match &self.nodes[id].kind {
            Kind::Null => Ok(()),
            Kind::Boolean => self.boolean().map(drop),
            Kind::Int => self.int().map(drop),
            Kind::Long => self.long().map(drop),
            Kind::Float => self.take(4).map(drop),
            Kind::Double => self.take(8).map(drop),
            Kind::Bytes | Kind::Fixed(_) if self.nodes[id].logical.is_some() => {
                self.value(id, depth).map(drop)
            }
            Kind::Bytes => self.bytes().map(drop),
            Kind::String => self.pass_string(),
            Kind::Fixed(size) => self.take(*size).map(drop),
            Kind::Enum { symbols, .. } => self.choose(symbols, "symbol").map(drop),
            container => self.pass_container(container, depth),
        }
    }

    fn pass_container(&mut self, kind: &'a Kind, depth: usize) -> Result<()> {
        if let Kind::Union { branches, .. } = kind {
            let branch = *self.choose(branches, "branch")?;
            return self.pass(branch, depth);
        }
        let depth = deeper(depth)?;
        match kind {
            Kind::Record(fields) => {
                self.spend(fields.len())?;
                for field in fields {
                    self.pass(field.node, depth).map_err(|error| error.within(&field.name))?;
                }
                Ok(())
            }
            Kind::Array(item) => self.blocks(|reader| reader.pass(*item, depth)),
            Kind::Map(entry) => {
                self.blocks(|reader| reader.pass_string().and_then(|()| reader.pass(*entry, depth)))
            }
            _ => unreachable!("it is a container"),
        }
    }

    fn value(&mut self, id: Id, depth: usize) -> Result<Value> {
        let Node { kind, logical, .. } = &self.nodes[id];
        let counted = |count| logical.and_then(|logical| logical.read_count(count));
        let binary = |bytes: &[u8]| match logical {
            Some(Logical::Decimal { scale, .. }) => read_decimal(bytes, *scale),
            _ => Ok(Value::Bytes(bytes.to_vec())),
        };
        Ok(match kind {
            Kind::Null => Value::Null,
            Kind::Boolean => Value::Boolean(self.boolean()?),
            Kind::Int => self.int().map(|int| counted(int.into()).unwrap_or(Value::Int(int)))?,
            Kind::Long => self.long().map(|long| counted(long).unwrap_or(Value::Long(long)))?,
            Kind::Float => Value::Float(f32::from_le_bytes(self.array()?)),
            Kind::Double => Value::Double(f64::from_le_bytes(self.array()?)),
            Kind::Bytes => binary(self.bytes()?)?,
            Kind::Fixed(size) => binary(self.take(*size)?)?,
            Kind::String => Value::String(utf8(self.bytes()?)?.to_owned()),
            Kind::Enum { symbols, .. } => Value::String(self.choose(symbols, "symbol")?.clone()),
            Kind::Union { branches, is_tagged } => {
                let branch = *self.choose(branches, "branch")?;
                match self.value(branch, depth)? {
                    value if !is_tagged || matches!(value, Value::Null) => value,
                    value => Value::Struct(vec![(self.nodes[branch].name.clone(), value)]),
                }
            }
            Kind::Record(fields) => self.record(fields, None, deeper(depth)?)?,
            Kind::Array(item) => {
                let (mut items, depth) = (Vec::new(), deeper(depth)?);
                self.blocks(|reader| {
                    items.push(reader.value(*item, depth).map_err(|error| error.at_index(items.len()))?);
                    Ok(())
                })?;
                Value::Array(items)
            }
            Kind::Map(entry) => {
                let (mut entries, depth) = (Vec::new(), deeper(depth)?);
                self.blocks(|reader| {
                    let key = utf8(reader.bytes()?)?;
                    entries
                        .push((key.into(), reader.value(*entry, depth).map_err(|error| error.within(key))?));
                    Ok(())
                })?;
                Value::Map(entries)
            }
        })
    }

    fn record(&mut self, fields: &[Field], wanted: Option<&[bool]>, depth: usize) -> Result<Value> {
        self.spend(fields.len())?;
        let mut members = Vec::with_capacity(fields.len());
        for (index, Field { name, node, .. }) in fields.iter().enumerate() {
            match wanted.is_none_or(|wanted| wanted[index]) {
                true => self.value(*node, depth).map(|value| members.push((name.clone(), value))),
                false => self.pass(*node, depth),
            }
            .map_err(|error| error.within(name))?;
        }
        Ok(Value::Struct(members))
    }
}

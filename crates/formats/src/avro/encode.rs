//! Writing Avro's binary encoding.

use std::borrow::Cow;

use super::logical::write_decimal;
use super::{Field, Id, Kind, Logical, Node, Schema, split_name};
use crate::error::{deeper, fail};
use crate::{Error, Result, Value};

/// Tries of a union's branch that fail, and defaults within defaults. Either could multiply at every level.
const MAX_DETOURS: usize = 100_000;
/// One long default may stand in any number of records.
const MAX_BYTES_WITH_DEFAULTS: usize = 32 << 20;

struct Writer<'a> {
    nodes: &'a [Node],
    bytes: &'a mut Vec<u8>,
    detours: usize,
    /// The value is from the schema, which spells bytes as characters and never names a branch.
    is_default: bool,
}

impl Schema {
    pub(crate) fn encode(&self, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        Writer { nodes: &self.nodes, bytes, detours: 0, is_default: false }.value(self.root, value, 0)
    }

    pub(super) fn check_defaults(&self, from: Id) -> Result<()> {
        let mut writer = Writer { nodes: &self.nodes, bytes: &mut Vec::new(), detours: 0, is_default: true };
        for Node { kind, .. } in &self.nodes[from..] {
            let Kind::Record(fields) = kind else { continue };
            for field in fields {
                let Some(default) = &field.default else { continue };
                let refusal =
                    |error| Error::new(format_args!("its default does not fit: {error}")).within(&field.name);
                writer.value(field.node, default, 0).map_err(refusal)?;
            }
        }
        Ok(())
    }
}

pub fn write_long(long: i64, bytes: &mut Vec<u8>) {
    prost::encoding::encode_varint(((long << 1) ^ (long >> 63)).cast_unsigned(), bytes);
}

impl Writer<'_> {
    fn sized(&mut self, bytes: &[u8]) {
        write_long(bytes.len() as i64, self.bytes);
        self.bytes.extend(bytes);
    }

    fn check_size(&self) -> Result<()> {
        if self.bytes.len() > MAX_BYTES_WITH_DEFAULTS {
            fail!("with its defaults it takes more than {MAX_BYTES_WITH_DEFAULTS} bytes");
        }
        Ok(())
    }

    fn detour(&mut self) -> Result<()> {
        self.detours += 1;
        if self.detours > MAX_DETOURS {
            fail!("it takes too many tries to fit it to the schema; name the branches of its unions");
        }
        Ok(())
    }

    fn value(&mut self, id: Id, value: &Value, depth: usize) -> Result<()> {
        let Node { kind, logical, .. } = &self.nodes[id];
        let is_number = matches!(kind, Kind::Boolean | Kind::Int | Kind::Long);
        if self.is_default && is_number && value.as_str().is_some() {
            return Err(value.is_not(&format!("of the type {}", self.nodes[id].name)));
        }
        let count = || logical.map_or(Ok(Cow::Borrowed(value)), |it| it.write_count(value).map(Cow::Owned));
        match kind {
            Kind::Null if matches!(value, Value::Null) || value.is_blank() => {}
            Kind::Null => return Err(value.is_not("null")),
            Kind::Boolean => self.bytes.push(value.to_boolean()?.into()),
            Kind::Int => write_long(count()?.to_integer::<i32>()?.into(), self.bytes),
            Kind::Long => write_long(count()?.to_integer()?, self.bytes),
            Kind::Float => self.bytes.extend(value.to_float()?.to_le_bytes()),
            Kind::Double => self.bytes.extend(value.to_double()?.to_le_bytes()),
            Kind::String => self.sized(value.to_str()?.as_bytes()),
            Kind::Bytes => self.sized(&self.binary(value, *logical, 0)?),
            Kind::Fixed(size) => match self.binary(value, *logical, *size)? {
                bytes if bytes.len() == *size => self.bytes.extend(&*bytes),
                bytes => fail!("it takes {} bytes instead of {size}", bytes.len()),
            },
            Kind::Enum { symbols, .. } => {
                let index =
                    symbols.iter().position(|symbol| Some(&**symbol) == value.as_str().map(str::trim));
                write_long(
                    index.ok_or_else(|| value.is_not("one of the enum's symbols"))? as i64,
                    self.bytes,
                );
            }
            Kind::Array(item) => {
                let depth = deeper(depth)?;
                self.block(value.items()?, |writer, index, value| {
                    writer.value(*item, value, depth).map_err(|error| error.at_index(index))
                })?;
            }
            Kind::Map(entry) => {
                let depth = deeper(depth)?;
                self.block(value.members()?, |writer, _, (key, value)| {
                    writer.sized(key.as_bytes());
                    writer.value(*entry, value, depth).map_err(|error| error.within(key))
                })?;
            }
            Kind::Union { branches, is_tagged } => self.union(branches, *is_tagged, value, depth)?,
            Kind::Record(fields) => {
                let (given, depth) =
                    (value.by_field(fields.len(), |it, name| *fields[it].name == *name)?, deeper(depth)?);
                for (field, value) in fields.iter().zip(given) {
                    self.field(field, value, depth).map_err(|error| error.within(&field.name))?;
                }
            }
        }
        Ok(())
    }

    fn binary<'v>(&self, value: &'v Value, logical: Option<Logical>, size: usize) -> Result<Cow<'v, [u8]>> {
        match logical {
            _ if self.is_default => {
                let bytes: Option<Vec<u8>> =
                    value.to_str()?.chars().map(|it| u8::try_from(it).ok()).collect();
                bytes.map(Cow::Owned).ok_or_else(|| value.is_not("made of characters below 256"))
            }
            Some(Logical::Decimal { precision, scale }) if !matches!(value, Value::Bytes(_)) => {
                write_decimal(value, precision, scale, size).map(Cow::Owned)
            }
            _ => value.to_bytes(),
        }
    }

    fn block<T>(&mut self, parts: &[T], each: impl Fn(&mut Self, usize, &T) -> Result<()>) -> Result<()> {
        if !parts.is_empty() {
            write_long(parts.len() as i64, self.bytes);
        }
        parts.iter().enumerate().try_for_each(|(index, part)| each(self, index, part))?;
        self.bytes.push(0);
        Ok(())
    }

    fn field(&mut self, field: &Field, value: Option<&Value>, depth: usize) -> Result<()> {
        let takes_blank = matches!(self.nodes[field.node].kind, Kind::String | Kind::Union { .. });
        match (value, &field.default) {
            (Some(value), default) if default.is_none() || takes_blank || !value.is_blank() => {
                self.value(field.node, value, depth)
            }
            (_, Some(default)) => {
                let was_default = std::mem::replace(&mut self.is_default, true);
                let counted = if was_default { self.detour() } else { Ok(()) };
                let counted = counted.and_then(|()| self.check_size());
                let outcome = counted.and_then(|()| self.value(field.node, default, depth));
                self.is_default = was_default;
                outcome
            }
            _ => self
                .value(field.node, &Value::Null, depth)
                .map_err(|_| Error::new("it is missing, and has no default")),
        }
    }

    /// The branch that the value names, or else the first of its own kind that takes it, or else the first at all.
    fn union(&mut self, branches: &[Id], is_tagged: bool, value: &Value, depth: usize) -> Result<()> {
        let nodes = self.nodes;
        let mut tries = Vec::from_iter(branches.iter().enumerate().map(|(index, id)| (index, *id, value)));
        let may_round = |id: Id| matches!(nodes[id].kind, Kind::Float | Kind::Double);
        tries.sort_by_key(|(_, id, _)| (!is_own_kind(&nodes[*id], value), may_round(*id)));
        if let (Value::Struct(members), false) = (value, self.is_default)
            && let [(name, inner)] = &members[..]
            && let Some(index) = (branches.iter().position(|id| nodes[*id].name == *name))
                .or_else(|| branches.iter().position(|id| split_name(&nodes[*id].name).1 == &**name))
        {
            tries.insert(if is_tagged { 0 } else { tries.len() }, (index, branches[index], inner));
        }
        let (start, mut first_error) = (self.bytes.len(), None);
        for (index, id, value) in tries {
            write_long(index as i64, self.bytes);
            let Err(error) = self.value(id, value, depth) else { return Ok(()) };
            self.bytes.truncate(start);
            if !matches!(nodes[id].kind, Kind::Null) {
                self.detour()?;
                first_error.get_or_insert(error);
            }
        }
        Err(first_error.unwrap_or_else(|| value.is_not("null")))
    }
}

fn is_own_kind(node: &Node, value: &Value) -> bool {
    match (value, &node.kind, node.logical) {
        (Value::Text(text), Kind::Null, _) => text.is_empty(),
        (Value::Text(_), Kind::String, _) => value.is_blank() && value.as_str() != Some(""),
        (Value::Decimal(_), _, Some(Logical::Decimal { .. }))
        | (Value::Null, Kind::Null, _)
        | (Value::Boolean(_), Kind::Boolean, _)
        | (Value::Int(_), Kind::Int, None)
        | (Value::Long(_), Kind::Long, None)
        | (Value::Float(_), Kind::Float, _)
        | (Value::Double(_) | Value::Decimal(_), Kind::Double, _)
        | (Value::String(_), Kind::String | Kind::Enum { .. }, _)
        | (Value::Bytes(_), Kind::Bytes | Kind::Fixed(_), None)
        | (Value::Array(_), Kind::Array(_), _)
        | (Value::Map(_), Kind::Map(_), _)
        | (Value::Struct(_), Kind::Record(_), _) => true,
        _ => false,
    }
}

//! A Protobuf message's outline.

use prost_reflect::{FieldDescriptor, Kind, Value};

use super::{Field, Known, Schema};
use crate::outline::{MILLISECOND, Member, Outline, Trail};

impl Schema {
    pub(crate) fn outline(&self, message: usize) -> Outline {
        self.message_outline(message, &mut Trail::new())
    }

    fn message_outline(&self, index: usize, trail: &mut Trail<usize>) -> Outline {
        let message = &self.messages[index];
        trail.visit(index, |trail| {
            let member = |field: &Field| {
                let outline = match (self.item_outline(&message.name, field, trail), field.is_repeated()) {
                    (Outline::Struct(entry), _) if field.is_map => {
                        Outline::Map([0, 1].map(|index| entry[index].outline.clone()).into())
                    }
                    (item, true) => Outline::Array(item.into()),
                    (single, false) => single,
                };
                Member { name: field.name.clone(), outline, is_nullable: false }
            };
            Outline::Struct(message.fields.iter().map(member).collect())
        })
    }

    fn item_outline(&self, owner: &str, field: &Field, trail: &mut Trail<usize>) -> Outline {
        let Some(index) = field.message else {
            return match field.kind {
                Kind::Bool => Outline::Boolean,
                Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Outline::Int,
                Kind::Float | Kind::Double => Outline::Double,
                Kind::String | Kind::Enum(_) => Outline::String,
                Kind::Bytes => Outline::Bytes,
                _ => Outline::Long,
            };
        };
        match self.messages[index].known {
            None => self.message_outline(index, trail),
            Some(Known::Timestamp) => Outline::Timestamp(MILLISECOND),
            Some(Known::Date) => Outline::Date,
            Some(Known::Time) => Outline::Time(MILLISECOND),
            Some(Known::Wrapper) => match self.messages[index].fields.first() {
                Some(inner) if inner.message.is_none() => self.item_outline(owner, inner, trail),
                _ => Outline::Opaque("it is no wrapper, though it has the name of one"),
            },
            Some(Known::Decimal) => {
                let descriptor = self
                    .file
                    .parent_pool()
                    .get_message_by_name(owner)
                    .and_then(|it| it.get_field(field.number));
                let number = |name| descriptor.as_ref().and_then(|it| parameter(it, name));
                Outline::Decimal(number("precision"), number("scale").unwrap_or(0))
            }
        }
    }
}

/// One of those in the option `confluent.field_meta`.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<u32> {
    let meta = field.parent_pool().get_extension_by_name("confluent.field_meta")?;
    let parameters =
        field.options().get_extension(&meta).as_message()?.get_field_by_name("params")?.into_owned();
    let Value::Map(parameters) = parameters else { return None };
    parameters.iter().find(|(key, _)| key.as_str() == Some(name))?.1.as_str()?.parse().ok()
}

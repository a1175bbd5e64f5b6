//! An Avro schema's outline.

use super::{Id, Kind, Logical, Node, Schema};
use crate::outline::{Member, Outline, Trail};

impl Schema {
    pub(crate) fn outline(&self) -> Outline {
        self.outline_of(self.root, &mut Trail::new())
    }

    fn outline_of(&self, id: Id, trail: &mut Trail<Id>) -> Outline {
        let Node { kind, logical, .. } = &self.nodes[id];
        let is_null = |id: &Id| matches!(self.nodes[*id].kind, Kind::Null);
        trail.visit(id, |trail| match (kind, *logical) {
            (_, Some(Logical::Decimal { precision, scale })) => Outline::Decimal(Some(precision as u32), scale as u32),
            (_, Some(Logical::Date)) => Outline::Date,
            (_, Some(Logical::Time(unit))) => Outline::Time(unit),
            (_, Some(Logical::Timestamp(unit))) => Outline::Timestamp(unit),
            (_, Some(Logical::LocalTimestamp(unit))) => Outline::LocalTimestamp(unit),
            (Kind::Null, _) => Outline::Opaque("it is always null"),
            (Kind::Boolean, _) => Outline::Boolean,
            (Kind::Int, _) => Outline::Int,
            (Kind::Long, _) => Outline::Long,
            (Kind::Float | Kind::Double, _) => Outline::Double,
            (Kind::Bytes | Kind::Fixed(_), _) => Outline::Bytes,
            (Kind::String | Kind::Enum { .. }, _) => Outline::String,
            (Kind::Array(item), _) => Outline::list(self.outline_of(*item, trail), self.nodes[*item].is_map_entry),
            (Kind::Map(entry), _) => Outline::Map([Outline::String, self.outline_of(*entry, trail)].into()),
            (Kind::Union { branches, is_tagged: false }, _) => match branches.iter().find(|id| !is_null(id)) {
                Some(only) => self.outline_of(*only, trail),
                None => Outline::Opaque("it is always null"),
            },
            (Kind::Union { branches, .. }, _) => {
                let member = |id: &Id| Member {
                    name: super::split_name(&self.nodes[*id].name).1.into(),
                    outline: self.outline_of(*id, trail),
                    is_nullable: false,
                };
                Outline::Union(branches.iter().filter(|id| !is_null(id)).map(member).collect())
            }
            (Kind::Record(fields), _) => {
                let member = |field: &super::Field| Member {
                    name: field.name.clone(),
                    outline: self.outline_of(field.node, trail),
                    is_nullable: matches!(&self.nodes[field.node].kind, Kind::Union { branches, .. } if branches.iter().any(is_null)),
                };
                Outline::Struct(fields.iter().map(member).collect())
            }
        })
    }
}

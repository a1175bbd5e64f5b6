//! The types of a schema's values, in the terms that all three kinds of schema share.

use std::sync::Arc;

use crate::MAX_DEPTH;

/// Named types that are used again and again could make a small schema a vast tree.
const MAX_PARTS: usize = 20_000;
pub(crate) const MILLISECOND: i128 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Outline {
    Boolean,
    Int,
    Long,
    Double,
    /// With its precision and scale, where the schema states them.
    Decimal(Option<u32>, u32),
    String,
    Bytes,
    Date,
    /// These two have their unit, in nanoseconds.
    Time(i128),
    Timestamp(i128),
    LocalTimestamp(i128),
    Array(Box<Outline>),
    Map(Box<[Outline; 2]>),
    /// A map that is stored as an array of structs of `key` and `value`, as Kafka Connect does.
    Entries(Box<[Outline; 2]>),
    Struct(Vec<Member>),
    /// A struct that has just one of its members.
    Union(Vec<Member>),
    /// With the reason why it has no outline.
    Opaque(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: Arc<str>,
    pub outline: Outline,
    /// Whether null can be written. If not, leaving the member out gives its default.
    pub is_nullable: bool,
}

/// Keeps a walk through a schema finite. A place is whatever tells its types apart.
pub(crate) struct Trail<P> {
    path: Vec<P>,
    parts: usize,
}

impl<P: PartialEq> Trail<P> {
    pub fn new() -> Trail<P> {
        Trail { path: Vec::new(), parts: 0 }
    }

    pub fn visit(&mut self, place: P, outline: impl FnOnce(&mut Self) -> Outline) -> Outline {
        self.parts += 1;
        if self.path.contains(&place) {
            return Outline::Opaque("it contains itself");
        } else if self.parts > MAX_PARTS || self.path.len() > MAX_DEPTH {
            return Outline::Opaque("it is too large");
        }
        self.path.push(place);
        let outline = outline(self);
        self.path.pop();
        outline
    }
}

impl Outline {
    /// An array of these, which are the entries of a map if they say so.
    pub(crate) fn list(item: Outline, is_map: bool) -> Outline {
        match &item {
            Outline::Struct(members) if is_map && members.iter().map(|it| &*it.name).eq(["key", "value"]) => {
                Outline::Entries([0, 1].map(|index| members[index].outline.clone()).into())
            }
            _ => Outline::Array(item.into()),
        }
    }
}

//! The specification's "Schema Resolution": whether a reader's schema can read all that a writer's allows.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::{Field, Id, Kind, Node, Schema, split_name};
use crate::comparison::{Compare, Comparison};

struct Resolution<'a> {
    reader: &'a [Node],
    writer: &'a [Node],
    comparison: Comparison,
}

impl Compare for Resolution<'_> {
    fn comparison(&mut self) -> &mut Comparison {
        &mut self.comparison
    }
}

pub fn compare(reader: &Schema, writer: &Schema) -> Vec<String> {
    let mut resolution =
        Resolution { reader: &reader.nodes, writer: &writer.nodes, comparison: Comparison::default() };
    resolution.nodes(reader.root, writer.root);
    resolution.comparison.finish()
}

fn is_promotion(from: &Kind, to: &Kind) -> bool {
    matches!(
        (from, to),
        (Kind::Int, Kind::Long | Kind::Float | Kind::Double)
            | (Kind::Long, Kind::Float | Kind::Double)
            | (Kind::Float, Kind::Double)
            | (Kind::String, Kind::Bytes)
            | (Kind::Bytes, Kind::String)
    )
}

fn have_same_name(reader: &Node, writer: &Node) -> bool {
    split_name(&reader.name).1 == split_name(&writer.name).1
        || reader.aliases.iter().any(|it| **it == *writer.name)
}

impl Resolution<'_> {
    fn nodes(&mut self, reader: Id, writer: Id) {
        self.once((reader, writer), |this| this.resolve(reader, writer));
    }

    fn resolve(&mut self, reader_id: Id, writer_id: Id) {
        let (reader, writer) = (&self.reader[reader_id], &self.writer[writer_id]);
        let (own, written) = (&reader.name, &writer.name);
        match (&reader.kind, &writer.kind) {
            (_, Kind::Union { branches, .. }) => branches.iter().for_each(|it| self.nodes(reader_id, *it)),
            (Kind::Union { branches, .. }, _) => self.branches(branches, writer_id),
            (to, from) if is_promotion(from, to) => {}
            (to, from) if discriminant(to) != discriminant(from) => {
                self.object("TYPE_MISMATCH", format_args!("a reader of {own} cannot read {written}"));
            }
            _ if reader.is_named() && !have_same_name(reader, writer) => {
                self.object("NAME_MISMATCH", format_args!("the reader's {own} has no alias {written}"));
            }
            (Kind::Fixed(to), Kind::Fixed(from)) if to != from => {
                self.object(
                    "FIXED_SIZE_MISMATCH",
                    format_args!("the reader takes {to} bytes, and {from} are written"),
                );
            }
            (Kind::Enum { symbols: known, has_default: false }, Kind::Enum { symbols, .. }) => {
                let known = HashSet::<&String>::from_iter(known);
                for symbol in symbols.iter().filter(|symbol| !known.contains(symbol)) {
                    self.object(
                        "MISSING_ENUM_SYMBOLS",
                        format_args!("the reader's {own} lacks {symbol} and a default"),
                    );
                }
            }
            (Kind::Array(to), Kind::Array(from)) => self.at("items", |this| this.nodes(*to, *from)),
            (Kind::Map(to), Kind::Map(from)) => self.at("values", |this| this.nodes(*to, *from)),
            (Kind::Record(to), Kind::Record(from)) => self.fields(to, from),
            _ => {}
        }
    }

    fn branches(&mut self, branches: &[Id], writer: Id) {
        let (readers, written) = (self.reader, &self.writer[writer]);
        let may_fit = |id: &&Id| !readers[**id].is_named() || have_same_name(&readers[**id], written);
        if branches.iter().filter(may_fit).any(|branch| self.fits(|this| this.nodes(*branch, writer))) {
            return;
        }
        self.object(
            "MISSING_UNION_BRANCH",
            format_args!("no branch of the reader's union reads {}", written.name),
        );
        // It tells which field within is at fault.
        if let Some(namesake) = branches.iter().find(|id| readers[**id].name == written.name) {
            self.resolve(*namesake, writer);
        }
    }

    fn fields(&mut self, fields: &[Field], written: &[Field]) {
        let written = HashMap::<&str, Id>::from_iter(written.iter().map(|field| (&*field.name, field.node)));
        for field in fields {
            let mut names = std::iter::once(&*field.name).chain(field.aliases.iter().map(String::as_str));
            self.at(&field.name, |this| match names.find_map(|name| written.get(name)) {
                Some(source) => this.nodes(field.node, *source),
                None if field.default.is_some() => {}
                None => this.object(
                    "READER_FIELD_MISSING_DEFAULT_VALUE",
                    "the writer has no such field, and the reader no default for it",
                ),
            });
        }
    }
}

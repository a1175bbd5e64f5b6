//! Whether a reader's file can read what a writer's allows, by the rules of Confluent's registry.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use prost_reflect::{Cardinality, Kind};

use super::{Field, Message, Schema};
use crate::comparison::{Compare, Comparison};

struct Evolution<'a> {
    reader: &'a Schema,
    writer: &'a Schema,
    comparison: Comparison,
}

impl Compare for Evolution<'_> {
    fn comparison(&mut self) -> &mut Comparison {
        &mut self.comparison
    }
}

pub fn compare(reader: &Schema, writer: &Schema) -> Vec<String> {
    let mut evolution = Evolution { reader, writer, comparison: Comparison::default() };
    let (package, written) = (reader.file.package_name(), writer.file.package_name());
    if package != written {
        evolution.object(
            "PACKAGE_CHANGED",
            format_args!("the reader's is {package:?} and the writer's {written:?}"),
        );
    }
    let own = HashMap::<&str, usize>::from_iter(
        reader.messages[..reader.own].iter().map(|it| &*it.local_name).zip(0..),
    );
    let pool = writer.file.parent_pool();
    for (index, Message { name, local_name, .. }) in writer.messages[..writer.own].iter().enumerate() {
        // Those are compared as the fields that they belong to.
        if pool.get_message_by_name(name).is_some_and(|message| message.is_map_entry()) {
            continue;
        }
        evolution.at(local_name, |this| match own.get(&**local_name) {
            Some(counterpart) => this.messages(*counterpart, index),
            None => this.object("MESSAGE_REMOVED", "the reader has no such message"),
        });
    }
    evolution.comparison.finish()
}

/// Types of one family are written alike.
fn family(kind: &Kind) -> &'static str {
    match kind {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => {
            "a plain integer"
        }
        Kind::Sint32 | Kind::Sint64 => "a zigzag integer",
        Kind::Fixed32 | Kind::Sfixed32 => "a fixed 32-bit integer",
        Kind::Fixed64 | Kind::Sfixed64 => "a fixed 64-bit integer",
        Kind::Float => "a float",
        Kind::Double => "a double",
        Kind::String | Kind::Bytes => "a string or bytes",
        Kind::Message(message) if message.is_map_entry() => "a map",
        Kind::Message(_) => "a message",
    }
}

impl Evolution<'_> {
    fn messages(&mut self, reader: usize, writer: usize) {
        let (own, written) = (&self.reader.messages[reader], &self.writer.messages[writer]);
        self.once((reader, writer), |this| {
            let is_required = |field: &Field| field.cardinality == Cardinality::Required;
            let oneofs = BTreeSet::from_iter(own.fields.iter().filter_map(|field| field.oneof.as_ref()));
            for source in &written.fields {
                let field = own.field(source.number);
                this.at(&source.name, |this| {
                    if field.is_none_or(|it| it.oneof.is_none())
                        && source.oneof.as_ref().is_some_and(|it| oneofs.contains(it))
                    {
                        this.object("ONEOF_FIELD_REMOVED", "the reader's oneof lacks it");
                    } else if field.is_none() && is_required(source) {
                        this.object("REQUIRED_FIELD_REMOVED", "the reader has no field of this number");
                    }
                    field.into_iter().for_each(|field| this.fields(field, source));
                });
            }
            for field in own
                .fields
                .iter()
                .filter(|it| is_required(it) && !written.field(it.number).is_some_and(is_required))
            {
                this.at(&field.name, |this| {
                    this.object("REQUIRED_FIELD_ADDED", "the writer need not set it")
                });
            }
            this.oneofs(own, written);
        });
    }

    /// The reader would keep only one of several fields that the writer may set together.
    fn oneofs(&mut self, own: &Message, written: &Message) {
        let mut origins = BTreeMap::<&str, Vec<&Field>>::new();
        for field in &own.fields {
            if let Some((oneof, source)) = field.oneof.as_ref().zip(written.field(field.number)) {
                origins.entry(oneof).or_default().push(source);
            }
        }
        for (oneof, sources) in origins {
            let first = sources[0];
            let Some(rival) = sources[1..].iter().find(|it| it.oneof.is_none() || it.oneof != first.oneof)
            else {
                continue;
            };
            let is_new = sources.iter().all(|source| source.oneof.is_none());
            let rule =
                if is_new { "MULTIPLE_FIELDS_MOVED_TO_ONEOF" } else { "FIELD_MOVED_TO_EXISTING_ONEOF" };
            self.at(oneof, |this| {
                this.object(rule, format_args!("the writer may set both {} and {}", first.name, rival.name))
            });
        }
    }

    fn fields(&mut self, field: &Field, source: &Field) {
        let (own, written) = (family(&field.kind), family(&source.kind));
        match field.message.zip(source.message) {
            _ if own != written => {
                let is_scalar = field.message.or(source.message).is_none();
                let rule = if is_scalar { "FIELD_SCALAR_KIND_CHANGED" } else { "FIELD_KIND_CHANGED" };
                self.object(rule, format_args!("the reader takes {own}, and {written} is written"));
            }
            Some((reader, writer)) => {
                let names =
                    [&self.reader.messages[reader].local_name, &self.writer.messages[writer].local_name];
                if field.is_map || names[0] == names[1] {
                    return self.messages(reader, writer);
                }
                self.object(
                    "FIELD_NAMED_TYPE_CHANGED",
                    format_args!("the reader takes {}, and {} is written", names[0], names[1]),
                );
            }
            None if field.is_number()
                && field.is_repeated() != source.is_repeated()
                && (source.is_repeated() || source.has_presence) =>
            {
                self.object(
                    "FIELD_NUMERIC_LABEL_CHANGED",
                    "only one of them repeats it, and a list of numbers is packed",
                );
            }
            None => {}
        }
    }
}

//! From parsed files to the table of messages. Imports come only from memory.

use std::collections::{HashMap, VecDeque};

use prost_reflect::{FieldDescriptor, FileDescriptor, MessageDescriptor};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::known::{self, Known};
use super::source::{self, ROOT};
use super::{Field, Message, Schema};
use crate::error::fail;
use crate::{Dependency, Result};

struct Sources(HashMap<String, File>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> std::result::Result<File, protox::Error> {
        match (self.0.get(name), known::source(name)) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some(text)) => File::from_source(name, &text),
            (None, None) => GoogleFileResolver::new().open_file(name),
        }
    }
}

impl Schema {
    pub(crate) fn parse(text: &str, dependencies: &[Dependency]) -> Result<Schema> {
        let texts = dependencies.iter().map(|it| (&*it.name, &*it.text)).chain([(ROOT, text)]);
        let files = texts.map(|(name, text)| Ok((name.to_owned(), source::read(name, text)?)));
        let mut compiler = Compiler::with_file_resolver(Sources(files.collect::<Result<_>>()?));
        compiler.open_file(ROOT).map_err(source::located)?;
        tabulate(compiler.descriptor_pool().get_file_by_name(ROOT).expect("it was compiled"))
    }
}

#[derive(Default)]
struct Table {
    indexes: HashMap<String, usize>,
    listed: Vec<(MessageDescriptor, Vec<i64>)>,
}

impl Table {
    fn index_of(&mut self, message: &MessageDescriptor, place: Vec<i64>) -> usize {
        *self.indexes.entry(message.full_name().to_owned()).or_insert_with(|| {
            self.listed.push((message.clone(), place));
            self.listed.len() - 1
        })
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<Field> {
        if field.is_group() {
            fail!(
                "{} is a group, which Protobuf has deprecated; make it a nested message",
                field.full_name()
            );
        }
        let kind = field.kind();
        Ok(Field {
            name: field.name().into(),
            json_name: field.json_name().to_owned(),
            number: field.number(),
            message: kind.as_message().map(|message| self.index_of(message, Vec::new())),
            kind,
            cardinality: field.cardinality(),
            is_map: field.is_map(),
            is_packed: field.is_packed(),
            has_presence: field.supports_presence(),
            oneof: field.containing_oneof().filter(|it| !it.is_synthetic()).map(|it| it.name().into()),
        })
    }
}

fn tabulate(file: FileDescriptor) -> Result<Schema> {
    let mut table = Table::default();
    let mut pending = VecDeque::from_iter(file.messages().zip(0..).map(|(it, index)| (it, vec![index])));
    while let Some((message, place)) = pending.pop_front() {
        pending.extend(
            message.child_messages().zip(0..).map(|(it, index)| (it, [&place[..], &[index]].concat())),
        );
        table.index_of(&message, place);
    }
    let (own, mut messages) = (table.listed.len(), Vec::new());
    while let Some((descriptor, place)) = table.listed.get(messages.len()).cloned() {
        let fields: Vec<Field> =
            descriptor.fields().map(|field| table.field(&field)).collect::<Result<_>>()?;
        let mut by_number = Vec::from_iter(fields.iter().map(|field| field.number).zip(0..));
        by_number.sort_unstable();
        if descriptor.is_map_entry() && by_number != [(1, 0), (2, 1)] {
            fail!("{} is a map's entry, so it needs just a key and a value", descriptor.full_name());
        }
        let name = descriptor.full_name().to_owned();
        let local_name = name[descriptor.package_name().len()..].trim_start_matches('.').to_owned();
        messages.push(Message { known: Known::of(&name), name, local_name, place, fields, by_number });
    }
    let by_place = messages[..own].iter().map(|message| message.place.clone()).zip(0..).collect();
    Ok(Schema { file, messages, own, by_place })
}

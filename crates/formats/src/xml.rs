//! XML. Attributes and child elements are fields, and an element that repeats is an array.
//!
//! What is written marks the rest: `<item>` for an array's items, `<entry key="…">` for a map's, and `xsi:nil`.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use quick_xml::escape::{escape, resolve_predefined_entity};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::error::{deeper, fail, shortened};
use crate::{Error, Members, Result, Type, Value};

/// The field for the text of an element that has attributes or children too.
const TEXT_FIELD: &str = "text";
const NIL: &str = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true""#;

pub fn decode(bytes: &[u8], of: &Type) -> Result<Value> {
    let mut document = Document::new(bytes);
    let root = document.root()?;
    let value = document.element(root, 0)?;
    document.finish()?;
    of.convert(&value)
}

pub(crate) struct Document<R> {
    pub reader: Reader<R>,
    buffer: Vec<u8>,
}

pub(crate) enum Piece {
    Start(Tag),
    End,
    Text(String),
    Eof,
}

pub(crate) struct Tag {
    pub name: Arc<str>,
    attributes: Members,
    is_nil: bool,
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(format_args!("it is not XML: {error}"))
}

impl<R: BufRead> Document<R> {
    pub fn new(input: R) -> Document<R> {
        let mut reader = Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        Document { reader, buffer: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Piece> {
        loop {
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer).map_err(|error| match error {
                quick_xml::Error::Encoding(_) => Error::new("it is not UTF-8"),
                error => malformed(error),
            });
            return Ok(match event? {
                Event::Start(start) => Piece::Start(Tag::read(&start)?),
                Event::End(_) => Piece::End,
                Event::Text(text) => Piece::Text(text.xml10_content().into_owned()),
                Event::CData(text) => Piece::Text(text.xml10_content().into_owned()),
                Event::GeneralRef(name) => match (name.resolve_char_ref().map_err(malformed)?, &*name) {
                    (Some(character), _) => Piece::Text(character.into()),
                    (None, name) if let Some(text) = resolve_predefined_entity(name) => {
                        Piece::Text(text.into())
                    }
                    (None, name) => fail!("&{}; is not one of XML's own entities", shortened(name)),
                },
                Event::Eof => Piece::Eof,
                _ => continue,
            });
        }
    }

    fn next_outside(&mut self) -> Result<Option<Tag>> {
        loop {
            match self.next()? {
                Piece::Start(tag) => return Ok(Some(tag)),
                Piece::Text(text) if text.trim().is_empty() => {}
                Piece::Eof => return Ok(None),
                _ => fail!("it is not XML: there is text outside the root element"),
            }
        }
    }

    pub fn root(&mut self) -> Result<Tag> {
        self.next_outside()?.ok_or_else(|| malformed("it has no element"))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.next_outside()?.map_or(Ok(()), |_| Err(malformed("it has a second root element")))
    }

    /// Reads on to the element's end.
    pub fn element(&mut self, tag: Tag, depth: usize) -> Result<Value> {
        let (depth, mut text, mut children) = (deeper(depth)?, String::new(), Members::new());
        let mut is_map = true;
        loop {
            match self.next()? {
                Piece::Start(mut child) => {
                    let key = child.take_key();
                    is_map &= key.is_some();
                    let name = key.unwrap_or_else(|| child.name.clone());
                    let value = self.element(child, depth).map_err(|error| error.within(&name))?;
                    children.push((name, value));
                }
                Piece::Text(more) => text.push_str(&more),
                Piece::End => break,
                Piece::Eof => fail!("it is not XML: <{}> is never closed", shortened(&tag.name)),
            }
        }
        let has_only_children = tag.attributes.is_empty() && text.trim().is_empty();
        Ok(match () {
            () if tag.is_nil => Value::Null,
            () if children.is_empty() && tag.attributes.is_empty() => Value::Text(text),
            () if has_only_children && is_map => Value::Map(children),
            () if has_only_children && children.iter().all(|(name, _)| &**name == "item") => {
                Value::Array(children.into_iter().map(|(_, item)| item).collect())
            }
            () => {
                let text = (!text.trim().is_empty()).then(|| (TEXT_FIELD.into(), Value::Text(text)));
                Value::Struct(grouped(tag.attributes.into_iter().chain(children).chain(text)))
            }
        })
    }
}

fn grouped(members: impl Iterator<Item = (Arc<str>, Value)>) -> Members {
    let (mut groups, mut places) = (Vec::<(Arc<str>, Vec<Value>)>::new(), HashMap::new());
    for (name, value) in members {
        let place = *places.entry(name.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((name, Vec::new()));
        }
        groups[place].1.push(value);
    }
    let joined =
        |mut values: Vec<Value>| if values.len() == 1 { values.remove(0) } else { Value::Array(values) };
    groups.into_iter().map(|(name, values)| (name, joined(values))).collect()
}

impl Tag {
    fn read(start: &BytesStart<'_>) -> Result<Tag> {
        let mut tag = Tag { name: start.local_name().as_ref().into(), attributes: Vec::new(), is_nil: false };
        for attribute in start.attributes() {
            let attribute = attribute.map_err(malformed)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?;
            match attribute.key.0.split_once(':').unwrap_or(("", attribute.key.0)) {
                ("xsi", "nil") => tag.is_nil = matches!(&*value, "true" | "1"),
                ("xmlns" | "xsi", _) | ("", "xmlns") => {}
                (_, name) => tag.attributes.push((name.into(), Value::Text(value.into_owned()))),
            }
        }
        Ok(tag)
    }

    fn take_key(&mut self) -> Option<Arc<str>> {
        let is_entry =
            &*self.name == "entry" && matches!(&self.attributes[..], [(name, _)] if &**name == "key");
        self.attributes.pop_if(|_| is_entry)?.1.as_str().map(Arc::from)
    }
}

/// On one line.
pub fn encode(value: &Value, root: &str) -> Result<String> {
    let mut text = String::new();
    write(root, "", value, &mut text).map(|()| text)
}

fn write(name: &str, attributes: &str, value: &Value, text: &mut String) -> Result<()> {
    text.extend(["<", name, attributes, if *value == Value::Null { NIL } else { "" }, ">"]);
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                write("item", "", item, text).map_err(|error| error.at_index(index))?;
            }
        }
        Value::Struct(members) | Value::Map(members) => {
            let has_tags = matches!(value, Value::Struct(_))
                && members.iter().all(|(name, _)| is_name(name))
                && members.iter().any(|(name, _)| &**name != "item");
            for (name, member) in members {
                match has_tags {
                    true => write(name, "", member, text),
                    false => write("entry", &format!(" key=\"{}\"", escaped(name)?), member, text),
                }
                .map_err(|error| error.within(name))?;
            }
        }
        scalar => text.push_str(&escaped(&scalar.spelling().unwrap_or_default())?),
    }
    text.extend(["</", name, ">"]);
    Ok(())
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn escaped(text: &str) -> Result<String> {
    let is_forbidden = |c: &char| *c < ' ' && !"\t\n\r".contains(*c) || ['\u{fffe}', '\u{ffff}'].contains(c);
    if let Some(character) = text.chars().find(is_forbidden) {
        fail!("XML cannot hold the character {character:?}");
    }
    // A reader would turn these into spaces or line feeds.
    Ok(escape(text).replace('\t', "&#9;").replace('\n', "&#10;").replace('\r', "&#13;"))
}

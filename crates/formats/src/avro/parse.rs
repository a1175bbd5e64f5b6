//! From a schema's JSON to its nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{Field, Id, Kind, Logical, Node, Schema, defined_name, full_name, split_name};
use crate::error::{fail, shortened};
use crate::{Dependency, Error, MAX_NAME_BYTES, Result, Type, Value, json};

#[derive(Default)]
struct Parser<'a> {
    nodes: Vec<Node>,
    names: HashMap<Arc<str>, Id>,
    definitions: HashMap<Id, &'a Value>,
}

impl Schema {
    pub(crate) fn parse(text: &str, dependencies: &[Dependency]) -> Result<Schema> {
        let within = |name: &str, error: Error| {
            Error::new(format_args!("in the reference {}: {error}", shortened(name)))
        };
        let decode = |it: &Dependency| {
            json::decode(it.text.as_bytes(), &Type::Any).map_err(|error| within(&it.name, error))
        };
        let referenced = dependencies.iter().map(decode).collect::<Result<Vec<_>>>()?;
        let mut parser = Parser::default();
        for (dependency, document) in dependencies.iter().zip(&referenced) {
            parser.node(document, "").map_err(|error| within(&dependency.name, error))?;
        }
        let (own, document) = (parser.nodes.len(), json::decode(text.as_bytes(), &Type::Any)?);
        let root = parser.node(&document, "")?;
        let mut schema = Schema { nodes: parser.nodes, root, document, bad_default: None };
        schema.bad_default = schema.check_defaults(own).err();
        Ok(schema)
    }
}

pub(super) fn primitive(name: &str) -> Option<Kind> {
    Some(match name {
        "null" => Kind::Null,
        "boolean" => Kind::Boolean,
        "int" => Kind::Int,
        "long" => Kind::Long,
        "float" => Kind::Float,
        "double" => Kind::Double,
        "bytes" => Kind::Bytes,
        "string" => Kind::String,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    fn add(&mut self, name: &str, kind: Kind, definition: &Value) -> Id {
        let logical = Logical::of(&kind, definition);
        let is_map_entry = definition.get("connect.internal.type").and_then(Value::as_str)
            == Some("MapEntry")
            || name == "io.confluent.connect.avro.MapEntry";
        self.nodes.push(Node { kind, logical, name: name.into(), aliases: Vec::new(), is_map_entry });
        self.nodes.len() - 1
    }

    fn node(&mut self, definition: &'a Value, namespace: &str) -> Result<Id> {
        let name = match definition {
            Value::Array(branches) => return self.union(branches, namespace),
            Value::Struct(_) => required(definition, "type")?.as_str(),
            _ => definition.as_str(),
        };
        let Some(name) = name else {
            fail!("a type is a name, an object with a name as its \"type\", or a list")
        };
        let kind = match (name, definition) {
            ("record" | "error" | "enum" | "fixed", Value::Struct(_)) => {
                return self.named(name, definition, namespace);
            }
            ("array", Value::Struct(_)) => Kind::Array(self.node(required(definition, "items")?, namespace)?),
            ("map", Value::Struct(_)) => Kind::Map(self.node(required(definition, "values")?, namespace)?),
            _ if let Some(kind) = primitive(name) => kind,
            _ => match self.names.get(&*full_name(name, namespace)).or_else(|| self.names.get(name)) {
                Some(known) => return Ok(*known),
                None => {
                    fail!("the type {:?} is unknown; define it first, or add a reference", shortened(name))
                }
            },
        };
        Ok(self.add(name, kind, definition))
    }

    fn union(&mut self, definitions: &'a [Value], namespace: &str) -> Result<Id> {
        let (mut branches, mut names) = (Vec::new(), HashSet::new());
        for definition in definitions {
            let branch = self.node(definition, namespace)?;
            let Node { kind, name, .. } = &self.nodes[branch];
            if matches!(kind, Kind::Union { .. }) {
                fail!("a union cannot hold another union");
            } else if !names.insert(name.clone()) {
                fail!("a union has {name} twice");
            }
            branches.push(branch);
        }
        let is_tagged = names.len() - usize::from(names.contains("null")) > 1;
        Ok(self.add("union", Kind::Union { branches, is_tagged }, &Value::Null))
    }

    fn named(&mut self, kind: &str, definition: &'a Value, enclosing: &str) -> Result<Id> {
        let Some(name) = defined_name(definition, enclosing) else { fail!("a {kind} needs a \"name\"") };
        let (namespace, short) = split_name(&name);
        check_name(short)?;
        if name.len() > MAX_NAME_BYTES {
            fail!("the name {} is longer than {MAX_NAME_BYTES} bytes", shortened(&name));
        }
        // The specification allows one definition, but Java's library takes a second that says the same.
        if let Some(id) =
            self.names.get(&*name).filter(|id| substance(self.definitions[*id]) == substance(definition))
        {
            return Ok(*id);
        }
        if primitive(&name).is_some() || self.names.contains_key(&*name) {
            fail!("the type {name} is defined twice");
        }
        let id = self.add(&name, Kind::Null, definition);
        self.names.insert(self.nodes[id].name.clone(), id);
        self.definitions.insert(id, definition);
        let kind = match kind {
            "fixed" => match required(definition, "size")? {
                &Value::Long(size @ 0..=0x7fff_ffff) => Kind::Fixed(size as usize),
                size => return Err(size.is_not("a size")),
            },
            "enum" => symbols(definition)?,
            _ => {
                // A union in one of its fields asks what kind it is.
                self.nodes[id].kind = Kind::Record(Vec::new());
                Kind::Record(self.fields(required(definition, "fields")?, namespace)?)
            }
        };
        let aliases = strings(definition, "aliases")?.iter().map(|it| full_name(it, namespace)).collect();
        let node = &mut self.nodes[id];
        (node.logical, node.kind, node.aliases) = (Logical::of(&kind, definition), kind, aliases);
        Ok(id)
    }

    fn fields(&mut self, definitions: &'a Value, namespace: &str) -> Result<Vec<Field>> {
        let Value::Array(definitions) = definitions else {
            return Err(definitions.is_not("a list of fields"));
        };
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        for definition in definitions {
            let name = required(definition, "name")?.to_str()?;
            let mut field = || {
                check_name(name)?;
                if !names.insert(name) {
                    fail!("its record has it twice");
                }
                let node = self.node(required(definition, "type")?, namespace)?;
                let (aliases, default) =
                    (strings(definition, "aliases")?, definition.get("default").cloned());
                Ok(Field { name: name.into(), aliases, node, default })
            };
            fields.push(field().map_err(|error| error.within(name))?);
        }
        Ok(fields)
    }
}

/// The parts of a named type's definition that a second one must repeat.
fn substance(definition: &Value) -> BTreeMap<&str, &Value> {
    let Value::Struct(members) = definition else { return BTreeMap::new() };
    let members = members.iter().map(|(key, value)| (&**key, value));
    members.filter(|(key, _)| !["name", "namespace", "aliases", "doc", "default"].contains(key)).collect()
}

fn symbols(definition: &Value) -> Result<Kind> {
    required(definition, "symbols")?;
    let (symbols, mut seen) = (strings(definition, "symbols")?, HashSet::new());
    for symbol in &symbols {
        check_name(symbol)?;
        if !seen.insert(&**symbol) {
            fail!("an enum has the symbol {symbol} twice");
        }
    }
    match definition.get("default") {
        Some(default) if !default.as_str().is_some_and(|it| seen.contains(it)) => {
            Err(default.is_not("one of the enum's symbols, so it cannot be the default"))
        }
        default => Ok(Kind::Enum { has_default: default.is_some(), symbols }),
    }
}

fn required<'a>(definition: &'a Value, key: &str) -> Result<&'a Value> {
    definition.get(key).ok_or_else(|| Error::new(format_args!("\"{key}\" is missing")))
}

fn strings(definition: &Value, key: &str) -> Result<Vec<String>> {
    match definition.get(key) {
        None => Ok(Vec::new()),
        Some(Value::Array(items)) => items.iter().map(|item| item.to_str().map(str::to_owned)).collect(),
        Some(other) => Err(other.is_not(&format!("a list of {key}"))),
    }
}

/// As in Java's library, letters and digits may be of any script.
fn check_name(name: &str) -> Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_alphanumeric() || character == '_');
    if !is_valid {
        fail!("{:?} is not a name: use letters, digits and _, and no digit first", shortened(name));
    }
    Ok(())
}

//! JSON Schema, drafts 4 to 2020-12. A schema that names no draft is of draft 7. Nothing is ever fetched.

mod compatibility;
mod containers;
mod outline;
mod shape;
mod typing;

use std::sync::OnceLock;

pub use compatibility::compare;
use jsonschema::{PatternOptions, Validator};
use referencing::{Draft, Registry, uri};
use serde_json::Value as Json;
use shape::Shapes;

use crate::error::{fail, shortened};
use crate::{Dependency, Error, Result, Type, Value, json};

/// For a schema that does not say where it is.
const BASE: &str = "kasen:///schema";
const MAX_BACKTRACKING: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 300;

pub struct Schema {
    document: Value,
    /// The documents that it refers to, by name.
    referred: Vec<(String, Value)>,
    shapes: Shapes,
    validator: Validator,
    fields: OnceLock<Vec<String>>,
}

fn invalid(error: impl ToString) -> Error {
    Error::new(error.to_string().chars().take(MAX_MESSAGE_CHARS).collect::<String>())
}

/// The first reading sets the limits, and keeps the order and the digits that the second loses.
fn read(text: &str) -> Result<(Value, Json)> {
    Ok((json::decode(text.as_bytes(), &Type::Any)?, serde_json::from_str(text).map_err(invalid)?))
}

fn draft_of(schema: &Json) -> Draft {
    Some(Draft::Draft7.detect(schema)).filter(|draft| *draft != Draft::Unknown).unwrap_or(Draft::Draft7)
}

impl Schema {
    pub(crate) fn parse(text: &str, dependencies: &[Dependency]) -> Result<Schema> {
        let (document, mut root) = read(text)?;
        let draft = draft_of(&root);
        // The library would look for a meta-schema that it does not know.
        root.as_object_mut().map(|members| members.remove("$schema"));
        let own_id = root.get("$id").or_else(|| root.get("id")).and_then(Json::as_str).unwrap_or_default();
        let resolve = |base: &str, name: &str| {
            let base = uri::from_str(base.split('#').next().unwrap_or_default()).map_err(invalid)?;
            uri::resolve_against(&base.borrow(), name).map_err(invalid)
        };
        let base = resolve(BASE, own_id.split('#').next().unwrap_or_default())?;
        let mut resources = vec![(base.to_string(), draft.create_resource(root.clone()))];
        let mut referred = Vec::new();
        for Dependency { name, text } in dependencies {
            let in_reference =
                |error| Error::new(format_args!("in the reference {}: {error}", shortened(name)));
            let (ordered, schema) = read(text).map_err(in_reference)?;
            referred.push((name.clone(), ordered));
            let own_draft = if schema.get("$schema").is_some() { draft_of(&schema) } else { draft };
            resources.push((resolve(base.as_str(), name)?.to_string(), own_draft.create_resource(schema)));
        }
        let registry = Registry::new().draft(draft).extend(resources).and_then(|it| it.prepare());
        let registry = registry.map_err(|error| match error {
            referencing::Error::Unretrievable { uri, .. } => {
                let name = shortened(uri.trim_start_matches("kasen:///"));
                Error::new(format_args!("it refers to {name}, which is never fetched; add it as a reference"))
            }
            error => invalid(error),
        })?;
        let shapes = Shapes::load(&registry, base.as_str())?;
        let patterns =
            PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING).size_limit(MAX_PATTERN_BYTES);
        let options = jsonschema::options().offline().with_draft(draft).with_pattern_options(patterns);
        let built = options.with_registry(&registry).with_base_uri(base.as_str()).build(&root);
        let validator =
            built.map_err(|error| invalid(format_args!("at #{}: {error}", error.instance_path())))?;
        Ok(Schema { document, referred, shapes, validator, fields: OnceLock::new() })
    }

    pub(crate) fn text(&self, normalize: bool) -> String {
        let mut document = self.document.clone();
        if normalize {
            json::sort(&mut document);
        }
        json::encode(&document)
    }

    pub(crate) fn title(&self) -> Option<&str> {
        self.document.get("title")?.as_str()
    }

    pub(crate) fn field_names(&self) -> Vec<&str> {
        self.fields.get_or_init(|| self.shapes.field_names()).iter().map(String::as_str).collect()
    }

    pub(crate) fn narrowed(&self, wanted: &[bool]) -> Type {
        let fields = self.field_names().into_iter().zip(wanted).filter(|(_, is_wanted)| **is_wanted);
        Type::Struct(fields.map(|(name, _)| (name.into(), Type::Any)).collect())
    }

    pub(crate) fn validate(&self, payload: &[u8]) -> Result<()> {
        let instance = instance_of(json::decode(payload, &Type::Any)?)?;
        if self.validator.is_valid(&instance) {
            return Ok(());
        }
        let Err(error) = self.validator.validate(&instance) else { fail!("it does not fit the schema") };
        let (path, cause) = (error.instance_path().to_string(), invalid(error.masked_with("it")));
        Err(path.rsplit('/').filter(|step| !step.is_empty()).fold(cause, Error::within))
    }

    pub(crate) fn encode(&self, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        let text = json::encode(&self.shapes.typed(value));
        self.validate(text.as_bytes())?;
        bytes.extend(text.as_bytes());
        Ok(())
    }
}

/// Readers differ in which of two members of one name they take, so neither could be vouched for.
fn instance_of(value: Value) -> Result<Json> {
    Ok(match value {
        Value::Null => Json::Null,
        Value::Boolean(truth) => truth.into(),
        Value::Long(whole) => whole.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => Json::Array(items.into_iter().map(instance_of).collect::<Result<_>>()?),
        Value::Struct(members) => {
            let mut object = serde_json::Map::new();
            for (name, member) in members {
                let member = instance_of(member).map_err(|error| error.within(&name))?;
                if object.insert(name.to_string(), member).is_some() {
                    return Err(Error::new("it is given twice").within(&name));
                }
            }
            Json::Object(object)
        }
        number => Json::Number(json::encode(&number).parse().map_err(invalid)?),
    })
}

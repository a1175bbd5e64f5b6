//! A connector's schema as Protobuf. Fields are numbered by their places.

use serde_json::Value as Json;

use super::identifier;
use super::outline::Layout;
use crate::data::{Kind, Logical, Schema};
use crate::plugin::Result;
use crate::reject;

/// The messages that stand for dates, times and decimals, with their files.
const KNOWN: [(&str, &str); 4] = [
    ("confluent.type.Decimal", "confluent/type/decimal"),
    ("google.protobuf.Timestamp", "google/protobuf/timestamp"),
    ("google.type.Date", "google/type/date"),
    ("google.type.TimeOfDay", "google/type/timeofday"),
];

fn known(schema: &Schema) -> Option<&'static str> {
    let place = match schema.logical()? {
        Logical::Decimal | Logical::VariableDecimal => 0,
        Logical::Timestamp | Logical::ZonedTimestamp => 1,
        Logical::Date => 2,
        Logical::Time(_) => 3,
        _ => return None,
    };
    Some(KNOWN[place].0)
}

/// Whether its values are written as what they mean.
pub fn is_known(schema: &Schema) -> bool {
    known(schema).is_some()
}

pub fn text(schema: &Schema) -> Result<String> {
    if !matches!(schema.kind, Kind::Struct(_)) {
        reject!("Protobuf takes only a struct; wrap it with HoistField");
    }
    let name = identifier(schema.name().unwrap_or("ConnectDefault1"));
    let (package, name) = name
        .rsplit_once('.')
        .map_or((String::new(), &*name), |(it, name)| (format!("package {it};\n"), name));
    let body = message(name, schema)?;
    let used = KNOWN.iter().filter(|(it, _)| body.contains(it));
    let imports = String::from_iter(used.map(|(_, file)| format!("import \"{file}.proto\";\n")));
    Ok(format!("syntax = \"proto3\";\n{package}{imports}{body}"))
}

fn message(name: &str, schema: &Schema) -> Result<String> {
    let mut body = String::new();
    for (number, field) in (1..).zip(schema.fields()) {
        let name = &field.name;
        if identifier(name) != **name || name.contains('.') {
            reject!("Protobuf allows no field named {name:?}; rename it with ReplaceField");
        }
        let mut type_of = |schema: &Schema| {
            Ok(match &schema.kind {
                _ if let Some(known) = known(schema) => format!(".{known}"),
                Kind::Boolean => "bool".to_owned(),
                Kind::Int8 | Kind::Int16 => "int32".to_owned(),
                Kind::Float32 => "float".to_owned(),
                Kind::Float64 => "double".to_owned(),
                Kind::Array(_) | Kind::Map(_) => {
                    reject!("field {name}: Protobuf has no arrays or maps within others")
                }
                Kind::Struct(_) => {
                    body += &message(&format!("Of_{name}"), schema)?;
                    format!("Of_{name}")
                }
                other => other.name().to_owned(),
            })
        };
        let declared = match &field.schema.kind {
            Kind::Array(item) => format!("repeated {}", type_of(item)?),
            Kind::Map(entry) => format!("map<string, {}>", type_of(entry)?),
            _ if field.schema.is_optional => format!("optional {}", type_of(&field.schema)?),
            _ => type_of(&field.schema)?,
        };
        body += &format!("{declared} {name} = {number};\n");
    }
    Ok(format!("message {name} {{\n{body}}}\n"))
}

/// Its outline says all that there is.
pub struct Bare;

impl Layout for Bare {
    fn resolve<'a>(&'a self, described: &'a Json) -> &'a Json {
        described
    }

    fn field<'a>(&self, described: &'a Json, _: &str) -> (&'a Json, Option<u64>) {
        (described, None)
    }

    fn element<'a>(&self, described: &'a Json) -> &'a Json {
        described
    }

    fn refine(&self, schema: Schema, _: &Json) -> Schema {
        schema
    }
}

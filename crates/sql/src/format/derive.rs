//! Schemas from columns. They are those that ksqlDB registers, so that a query can take over its subjects.

use std::collections::BTreeSet;

use itertools::Itertools;
use kasen_formats::{Schema, SchemaType};

use super::{Format, Nullable, Part};
use crate::{Digits, Field, Reason, Result, Type, refuse};

pub const AVRO_NAMESPACE: &str = "io.confluent.ksql.avro_schemas";
const CONNECT: &str = "org.apache.kafka.connect.data";

pub fn text(part: &Part) -> (SchemaType, String) {
    let (of, name) = (part.stored_type(), part.encoding.full_name.as_deref());
    match part.encoding.format {
        Format::Avro => {
            (SchemaType::Avro, avro(&of, name.unwrap_or(&format!("{AVRO_NAMESPACE}.KsqlDataSourceSchema"))))
        }
        Format::JsonSr => (SchemaType::Json, format!("{{{}}}", json(&of))),
        _ => (SchemaType::Protobuf, Proto::file(&part.columns, name, part.encoding.nullable)),
    }
}

pub fn schema(part: &Part) -> Result<Schema> {
    let (kind, text) = text(part);
    let unfit = |error| {
        Reason::Format.because(format_args!("the columns make no {} schema: {error}", part.encoding.format))
    };
    Schema::parse(kind, &text, &[]).map_err(unfit)
}

pub(super) fn check_names(part: &Part) -> Result<()> {
    let is_plain = |name: &str| {
        !name.starts_with(|it: char| it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let odd_name = |of: &Type| match of {
        Type::Struct(fields) => fields.iter().find(|it| !is_plain(&it.name)).map(|it| it.name.clone()),
        _ => None,
    };
    if let Some(name) = part.stored_type().find(&|it| odd_name(it).is_some()).and_then(odd_name) {
        refuse!(
            Format,
            "{} has no name such as `{name}`; use letters, digits and _, and no digit first",
            part.encoding.format
        );
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("every string can be written")
}

fn avro(of: &Type, name: &str) -> String {
    let optional = |of: &Type, ending: &str| format!(r#"["null",{}]"#, avro(of, &format!("{name}_{ending}")));
    let field = |name: &str, of: String| format!(r#"{{"name":{},"type":{of},"default":null}}"#, quoted(name));
    let logical = |base: &str, connect: &str, logical: &str, more: &str| {
        format!(
            r#"{{"type":"{base}",{more}"connect.version":1,"connect.name":"{CONNECT}.{connect}","logicalType":"{logical}"}}"#
        )
    };
    let record = |fields: String, mark: String| {
        let (namespace, simple) = name.rsplit_once('.').unwrap_or(("", name));
        let namespace = if namespace.is_empty() {
            String::new()
        } else {
            format!(r#""namespace":{},"#, quoted(namespace))
        };
        format!(r#"{{"type":"record","name":{},{namespace}"fields":[{fields}],{mark}}}"#, quoted(simple))
    };
    let own_name = format!(r#""connect.name":{}"#, quoted(name));
    match of {
        Type::Int => quoted("int"),
        Type::Bigint => quoted("long"),
        Type::Date => logical("int", "Date", "date", ""),
        Type::Time => logical("int", "Time", "time-millis", ""),
        Type::Timestamp => logical("long", "Timestamp", "timestamp-millis", ""),
        Type::Decimal(digits @ Digits { precision, scale }) => logical(
            "bytes",
            "Decimal",
            "decimal",
            &format!(r#""scale":{scale},"precision":{precision},{},"#, parameters(*digits)),
        ),
        Type::Array(item) => format!(r#"{{"type":"array","items":["null",{}]}}"#, avro(item, name)),
        Type::Map(key, value) => {
            let fields = [field("key", optional(key, "MapKey")), field("value", optional(value, "MapValue"))];
            let entry = record(fields.join(","), r#""connect.internal.type":"MapEntry""#.to_owned());
            format!(r#"{{"type":"array","items":{entry},{own_name}}}"#)
        }
        Type::Struct(fields) => {
            record(fields.iter().map(|it| field(&it.name, optional(&it.of, &it.name))).join(","), own_name)
        }
        plain => quoted(&plain.name().to_lowercase()),
    }
}

fn parameters(Digits { precision, scale }: Digits) -> String {
    format!(r#""connect.parameters":{{"scale":"{scale}","connect.decimal.precision":"{precision}"}}"#)
}

/// The keywords, without braces around them.
fn json(of: &Type) -> String {
    let optional = |of: &Type| format!(r#""oneOf":[{{"type":"null"}},{{{}}}]"#, json(of));
    let typed = |kind: &str, connect: &str| format!(r#""type":"{kind}","connect.type":"{connect}""#);
    let logical =
        |base: String, title: &str| format!(r#"{base},"title":"{CONNECT}.{title}","connect.version":1"#);
    match of {
        Type::Int => typed("integer", "int32"),
        Type::Bigint => typed("integer", "int64"),
        Type::Double => typed("number", "float64"),
        Type::Bytes => typed("string", "bytes"),
        Type::Date => logical(typed("integer", "int32"), "Date"),
        Type::Time => logical(typed("integer", "int32"), "Time"),
        Type::Timestamp => logical(typed("integer", "int64"), "Timestamp"),
        Type::Decimal(digits) => {
            format!("{},{}", logical(typed("number", "bytes"), "Decimal"), parameters(*digits))
        }
        Type::Array(item) => format!(r#""type":"array","items":{{{}}}"#, optional(item)),
        Type::Map(_, value) => {
            format!(r#"{},"additionalProperties":{{{}}}"#, typed("object", "map"), optional(value))
        }
        Type::Struct(fields) => {
            let property = |(index, it): (usize, &Field)| {
                format!(r#"{}:{{"connect.index":{index},{}}}"#, quoted(&it.name), optional(&it.of))
            };
            format!(
                r#""type":"object","properties":{{{}}}"#,
                fields.iter().enumerate().map(property).join(",")
            )
        }
        plain => format!(r#""type":"{}""#, plain.name().to_lowercase()),
    }
}

struct Proto {
    nullable: Option<Nullable>,
    imports: BTreeSet<&'static str>,
    /// How many have been named.
    messages: usize,
}

impl Proto {
    fn file(columns: &[Field], full_name: Option<&str>, nullable: Option<Nullable>) -> String {
        let mut proto =
            Proto { nullable, imports: BTreeSet::new(), messages: usize::from(full_name.is_none()) };
        let (package, name) =
            full_name.map_or(("", "ConnectDefault1"), |it| it.rsplit_once('.').unwrap_or(("", it)));
        let message = proto.message(name, columns, "");
        let package = if package.is_empty() { String::new() } else { format!("package {package};\n") };
        let imports = proto.imports.iter().map(|file| format!("import \"{file}.proto\";\n")).join("");
        format!(
            "syntax = \"proto3\";\n{package}\n{imports}{}{message}",
            if imports.is_empty() { "" } else { "\n" }
        )
    }

    fn message(&mut self, name: &str, fields: &[Field], indent: &str) -> String {
        let (inner, mut nested, mut text) =
            (format!("{indent}  "), String::new(), format!("{indent}message {name} {{\n"));
        for (Field { name, of }, number) in fields.iter().zip(1..) {
            let item = of.parts().last().filter(|_| !matches!(of, Type::Struct(_))).copied().unwrap_or(of);
            let kind = self.kind(item, item == of, &mut nested, &inner);
            let kind = match of {
                Type::Array(_) => format!("repeated {kind}"),
                Type::Map(..) => format!("map<string, {kind}>"),
                _ => kind,
            };
            let options = match item {
                Type::Decimal(Digits { precision, scale }) => format!(
                    " [(confluent.field_meta) = {{ params: [{{ key: \"precision\", value: \"{precision}\" }}, \
                     {{ key: \"scale\", value: \"{scale}\" }}] }}]"
                ),
                _ => String::new(),
            };
            text += &format!("{inner}{kind} {name} = {number}{options};\n");
        }
        format!("{text}{}{nested}{indent}}}\n", if nested.is_empty() { "" } else { "\n" })
    }

    fn kind(&mut self, of: &Type, is_single: bool, nested: &mut String, indent: &str) -> String {
        let mut known = |files: &[&'static str], name: &str| {
            self.imports.extend(files);
            name.to_owned()
        };
        let (scalar, wrapper) = match of {
            Type::Decimal(_) => {
                return known(&["confluent/meta", "confluent/type/decimal"], "confluent.type.Decimal");
            }
            Type::Date => return known(&["google/type/date"], "google.type.Date"),
            Type::Time => return known(&["google/type/timeofday"], "google.type.TimeOfDay"),
            Type::Timestamp => return known(&["google/protobuf/timestamp"], "google.protobuf.Timestamp"),
            Type::Struct(fields) => {
                self.messages += 1;
                let name = format!("ConnectDefault{}", self.messages);
                *nested += &self.message(&name, fields, indent);
                return name;
            }
            Type::Boolean => ("bool", "Bool"),
            Type::Int => ("int32", "Int32"),
            Type::Bigint => ("int64", "Int64"),
            Type::Double => ("double", "Double"),
            Type::Bytes => ("bytes", "Bytes"),
            _ => ("string", "String"),
        };
        match self.nullable.filter(|_| is_single) {
            Some(Nullable::Optional) => format!("optional {scalar}"),
            Some(Nullable::Wrapper) => {
                known(&["google/protobuf/wrappers"], &format!("google.protobuf.{wrapper}Value"))
            }
            None => scalar.to_owned(),
        }
    }
}

//! A descriptor as `.proto` text, without comments and with every type's full name.
//!
//! Messages keep their order, map entries included, since a record names its message by index.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::{
    Cardinality, DynamicMessage, EnumDescriptor, ExtensionDescriptor, FieldDescriptor, Kind,
    MessageDescriptor, ServiceDescriptor, Syntax, Value,
};

use super::Schema;

struct Printer {
    text: String,
    depth: usize,
    syntax: Syntax,
    normalize: bool,
}

impl Schema {
    pub(crate) fn text(&self, normalize: bool) -> String {
        let (file, syntax) = (&self.file, self.file.syntax());
        let mut printer = Printer { text: String::new(), depth: 0, syntax, normalize };
        printer.line(if syntax == Syntax::Proto3 { "syntax = \"proto3\";" } else { "syntax = \"proto2\";" });
        if !file.package_name().is_empty() {
            printer.line(&format!("package {};", file.package_name()));
        }
        let public =
            |name: &str| if file.public_dependencies().any(|it| it.name() == name) { "public " } else { "" };
        let mut imports = Vec::from_iter(file.dependencies().map(|it| it.name().to_owned()));
        if normalize {
            imports.sort();
        }
        imports.iter().for_each(|name| printer.line(&format!("import {}{};", public(name), quoted(name))));
        printer.options(&file.options());
        file.messages().for_each(|message| printer.message(&message));
        file.enums().for_each(|values| printer.enumeration(&values));
        file.extensions().for_each(|extension| printer.extension(&extension));
        file.services().for_each(|service| printer.service(&service));
        printer.text
    }
}

fn quoted(text: &str) -> String {
    Value::String(text.to_owned()).to_string()
}

fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(message) => format!(".{}", message.full_name()),
        Kind::Enum(values) => format!(".{}", values.full_name()),
        scalar => format!("{scalar:?}"),
    }
}

/// Each as `name = value`.
fn settings(options: &DynamicMessage) -> Vec<String> {
    let own = options.fields().map(|(field, value)| (field.name().to_owned(), field.kind(), value));
    let custom = options.extensions().map(|(it, value)| (format!("({})", it.full_name()), it.kind(), value));
    let mut settings = Vec::new();
    for (name, kind, value) in own.chain(custom) {
        for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            let symbol =
                kind.as_enum().zip(value.as_enum_number()).and_then(|(it, number)| it.get_value(number));
            let value = symbol.map_or_else(|| spelling(value), |it| it.name().to_owned());
            settings.push(format!("{name} = {value}"));
        }
    }
    settings
}

/// As the library's, except that the entries of a map are in order.
fn spelling(value: &Value) -> String {
    let Value::Message(message) = value else { return value.to_string() };
    let own = message.fields().map(|(field, value)| (field.name().to_owned(), value));
    let fields = own.chain(message.extensions().map(|(it, value)| (format!("[{}]", it.full_name()), value)));
    let mut parts = Vec::new();
    for (name, value) in fields {
        if let Value::Map(entries) = value {
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            let entry = |(key, value): (&prost_reflect::MapKey, _)| {
                format!("{name}: {{ key: {} value: {} }}", Value::from(key.clone()), spelling(value))
            };
            parts.extend(entries.into_iter().map(entry));
        } else {
            let items = value.as_list().unwrap_or(std::slice::from_ref(value));
            parts.extend(items.iter().map(|item| format!("{name}: {}", spelling(item))));
        }
    }
    format!("{{ {} }}", parts.join(" "))
}

fn bracketed(settings: &[String]) -> String {
    if settings.is_empty() { String::new() } else { format!(" [{}]", settings.join(", ")) }
}

fn default_json_name(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    let parted = words.map(|word| word.split_at(word.ceil_char_boundary(1)));
    parted.fold(first, |name, (initial, rest)| name + &initial.to_uppercase() + rest)
}

impl Printer {
    fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    fn block(&mut self, head: &str, options: Option<&DynamicMessage>, body: impl FnOnce(&mut Printer)) {
        if self.depth == 0 {
            self.text.push('\n');
        }
        self.line(&format!("{head} {{"));
        self.depth += 1;
        options.into_iter().for_each(|options| self.options(options));
        body(self);
        self.depth -= 1;
        self.line("}");
    }

    fn options(&mut self, options: &DynamicMessage) {
        settings(options).iter().for_each(|setting| self.line(&format!("option {setting};")));
    }

    fn ranges(&mut self, keyword: &str, ranges: impl Iterator<Item = RangeInclusive<i64>>) {
        ranges.for_each(|range| self.line(&format!("{keyword} {} to {};", range.start(), range.end())));
    }

    fn reserved_names<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        names.for_each(|name| self.line(&format!("reserved {};", quoted(name))));
    }

    fn message(&mut self, message: &MessageDescriptor) {
        self.block(&format!("message {}", message.name()), Some(&message.options()), |this| {
            let inclusive = |range: std::ops::Range<u32>| i64::from(range.start)..=i64::from(range.end) - 1;
            this.ranges("reserved", message.reserved_ranges().map(inclusive));
            this.reserved_names(message.reserved_names());
            this.ranges("extensions", message.extension_ranges().map(inclusive));
            let declared = &message.descriptor_proto().field;
            let mut fields =
                Vec::from_iter(declared.iter().filter_map(|it| message.get_field(it.number() as u32)));
            if this.normalize {
                fields.sort_by_key(FieldDescriptor::number);
            }
            let mut nested = VecDeque::from_iter(message.child_messages());
            for field in &fields {
                if field.is_map() {
                    while let Some(earlier) = nested.pop_front().filter(|it| !it.is_map_entry()) {
                        this.message(&earlier);
                    }
                }
                let Some(oneof) = field.containing_oneof().filter(|oneof| !oneof.is_synthetic()) else {
                    this.field(field);
                    continue;
                };
                let members = || fields.iter().filter(|it| it.containing_oneof().as_ref() == Some(&oneof));
                if members().next() == Some(field) {
                    let head = format!("oneof {}", oneof.name());
                    this.block(&head, Some(&oneof.options()), |this| members().for_each(|it| this.field(it)));
                }
            }
            nested.iter().for_each(|message| this.message(message));
            message.child_enums().for_each(|values| this.enumeration(&values));
            message.child_extensions().for_each(|extension| this.extension(&extension));
        });
    }

    fn field(&mut self, field: &FieldDescriptor) {
        let kind = field.kind();
        let head = match kind.as_message().filter(|_| field.is_map()) {
            Some(entry) => {
                let (key, value) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
                format!("map<{}, {}>", type_name(&key), type_name(&value))
            }
            None if field.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic()) => type_name(&kind),
            None => self.labelled(field.cardinality(), field.field_descriptor_proto(), &kind),
        };
        self.declaration(&head, field.field_descriptor_proto(), &kind, &field.options());
    }

    fn labelled(&self, cardinality: Cardinality, field: &FieldDescriptorProto, kind: &Kind) -> String {
        let label = match cardinality {
            Cardinality::Repeated => "repeated ",
            Cardinality::Required => "required ",
            Cardinality::Optional if self.syntax == Syntax::Proto2 || field.proto3_optional() => "optional ",
            Cardinality::Optional => "",
        };
        format!("{label}{}", type_name(kind))
    }

    fn declaration(
        &mut self,
        head: &str,
        field: &FieldDescriptorProto,
        kind: &Kind,
        options: &DynamicMessage,
    ) {
        let mut all = Vec::from_iter(field.default_value.as_ref().map(|default| match kind {
            Kind::String => format!("default = {}", quoted(default)),
            // A descriptor holds it escaped.
            Kind::Bytes => format!("default = \"{default}\""),
            _ => format!("default = {default}"),
        }));
        let json_name = field.json_name.as_ref().filter(|name| **name != default_json_name(field.name()));
        all.extend(json_name.map(|name| format!("json_name = {}", quoted(name))));
        all.extend(settings(options));
        self.line(&format!("{head} {} = {}{};", field.name(), field.number(), bracketed(&all)));
    }

    fn extension(&mut self, extension: &ExtensionDescriptor) {
        let (field, kind) = (extension.field_descriptor_proto(), extension.kind());
        self.block(&format!("extend .{}", extension.containing_message().full_name()), None, |this| {
            let head = this.labelled(extension.cardinality(), field, &kind);
            this.declaration(&head, field, &kind, &extension.options());
        });
    }

    fn enumeration(&mut self, values: &EnumDescriptor) {
        self.block(&format!("enum {}", values.name()), Some(&values.options()), |this| {
            this.ranges(
                "reserved",
                values.reserved_ranges().map(|it| (*it.start()).into()..=(*it.end()).into()),
            );
            this.reserved_names(values.reserved_names());
            // As declared, since the first is the default.
            for value in values
                .enum_descriptor_proto()
                .value
                .iter()
                .filter_map(|it| values.get_value_by_name(it.name()))
            {
                this.line(&format!(
                    "{} = {}{};",
                    value.name(),
                    value.number(),
                    bracketed(&settings(&value.options()))
                ));
            }
        });
    }

    fn service(&mut self, service: &ServiceDescriptor) {
        self.block(&format!("service {}", service.name()), Some(&service.options()), |this| {
            for method in service.methods() {
                let side = |is_stream, message: MessageDescriptor| {
                    format!("({}.{})", if is_stream { "stream " } else { "" }, message.full_name())
                };
                let input = side(method.is_client_streaming(), method.input());
                let output = side(method.is_server_streaming(), method.output());
                this.block(
                    &format!("rpc {}{input} returns {output}", method.name()),
                    Some(&method.options()),
                    |_| {},
                );
            }
        });
    }
}

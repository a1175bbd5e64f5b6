//! Parsing one file, which is text or a descriptor in base64.
//!
//! The compiler follows the value of an option as deep as it goes, so that is limited here.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost_types::DescriptorProto;
use prost_reflect::{DynamicMessage, ReflectMessage, Value};
use protox::file::File;

use crate::error::{deeper, fail};
use crate::{Error, MAX_NAME_BYTES, Result};

/// What Confluent's registry calls a schema's own file.
pub(super) const ROOT: &str = "default";
/// Of `FileDescriptorProto.name`.
const NAME_FIELD: u32 = 1;
const META: &str = "confluent/meta.proto";

/// Only the debug form has the line and the column.
pub(super) fn located(error: protox::Error) -> Error {
    Error::new(format!("{error:?}").replace(&format!("{ROOT}:"), "line "))
}

pub(super) fn read(name: &str, text: &str) -> Result<File> {
    let file = parse(name, text)?;
    let descriptor = file.file_descriptor_proto();
    let services = descriptor.service.iter().map(|service| service.name().len());
    let longest = longest_name(&descriptor.message_type).max(services.max().unwrap_or(0));
    if descriptor.package().len() + longest > MAX_NAME_BYTES {
        fail!("a full name is longer than {MAX_NAME_BYTES} bytes");
    }
    Ok(file)
}

fn longest_name(messages: &[DescriptorProto]) -> usize {
    messages.iter().map(|it| 1 + it.name().len() + longest_name(&it.nested_type)).max().unwrap_or(0)
}

/// No definition in text is without a space, a semicolon or a brace.
fn descriptor(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.trim()).ok()
}

pub(crate) fn is_descriptor(text: &str) -> bool {
    descriptor(text).is_some()
}

fn parse(name: &str, text: &str) -> Result<File> {
    let Some(mut descriptor) = descriptor(text) else {
        check_nesting(text)?;
        let file = File::from_source(name, text).map_err(located)?;
        // Confluent's converters have written these options without the import.
        let lacks_meta = text.contains("(confluent.field_meta)")
            && !file.file_descriptor_proto().dependency.iter().any(|it| it == META);
        let imported = || File::from_source(name, &format!("{text}\nimport \"{META}\";")).map_err(located);
        return if lacks_meta { imported() } else { Ok(file) };
    };
    if descriptor.is_empty() {
        fail!("it is empty");
    }
    // The last name wins. Decoding and encoding it would drop custom options. A field that is cut short swallows it.
    prost::encoding::string::encode(NAME_FIELD, &name.to_owned(), &mut descriptor);
    let Some(file) = File::decode_file_descriptor_proto(&descriptor[..]).ok().filter(|it| it.name() == name)
    else {
        fail!("it is neither the text of a .proto file nor a descriptor in base64");
    };
    // The library would panic while it words this error.
    if !matches!(file.file_descriptor_proto().syntax.as_deref(), None | Some("proto2" | "proto3")) {
        fail!("the descriptor's syntax is neither proto2 nor proto3");
    }
    if has_raw_options(&file.file_descriptor_proto().transcode_to_dynamic()) {
        fail!("the descriptor has options that no compiler has interpreted");
    }
    Ok(file)
}

fn has_raw_options(message: &DynamicMessage) -> bool {
    message.fields().any(|(field, value)| {
        let parts = value.as_list().unwrap_or(std::slice::from_ref(value));
        field.name() == "uninterpreted_option"
            || parts.iter().filter_map(Value::as_message).any(has_raw_options)
    })
}

/// Brackets nest, and so do the parts of a dotted name.
fn check_nesting(mut rest: &str) -> Result<()> {
    let (mut depth, mut dots) = (0, 0);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        let after = |end: &str| rest.split_once(end).map_or("", |(_, after)| after);
        match first {
            '{' | '<' | '[' => (depth, dots) = (deeper(depth)?, 0),
            '}' | '>' | ']' => depth = depth.saturating_sub(1),
            '.' => dots = deeper(dots)?,
            ';' | ',' | '=' | ':' => dots = 0,
            '/' if rest.starts_with('*') => rest = rest[1..].split_once("*/").map_or("", |(_, after)| after),
            '#' | '/' if first == '#' || rest.starts_with('/') => rest = after("\n"),
            '"' | '\'' => {
                let mut is_escaped = false;
                let is_end = |it: char| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = it == '\\';
                        it == first
                    }
                };
                rest = rest.split_once(is_end).map_or("", |(_, after)| after);
            }
            _ => {}
        }
    }
    Ok(())
}

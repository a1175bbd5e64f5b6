//! Transforms of headers.

use super::{Make, Side, Step, Transform, field_of, reshape};
use crate::data::{Data, Header};
use crate::plugin::{Result, Setting, Settings};

pub const ALL: &[Transform] = &[
    Transform {
        class: "org.apache.kafka.connect.transforms.DropHeaders",
        summary: "Removes headers.",
        settings: &[Setting::list("headers", "Their names.").required()],
        make: Make::Whole(|settings| {
            let names = settings.list("headers");
            Ok(Box::new(move |record| {
                record.headers.retain(|header| names.iter().all(|name| header.key != *name));
                Ok(true)
            }))
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.HeaderFrom",
        summary: "Makes headers of fields' texts.",
        settings: &[
            Setting::list("fields", "The fields.").required(),
            Setting::list("headers", "A header's name for each.").required(),
            Setting::text("operation", "Whether the fields stay.").one_of(&["copy", "move"]),
        ],
        make: Make::Sided(from_fields),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.InsertHeader",
        summary: "Adds a header.",
        settings: &[
            Setting::text("header", "Its name.").required(),
            Setting::text("value.literal", "Its text.").required(),
        ],
        make: Make::Whole(|settings| {
            let header =
                Header::new(settings.text("header").to_owned(), settings.text("value.literal").to_owned());
            Ok(Box::new(move |record| {
                record.headers.push(header.clone());
                Ok(true)
            }))
        }),
    },
];

pub fn header(name: &str, field: &Data) -> Result<Header> {
    let value = (!field.is_null()).then(|| field.text()).transpose()?;
    Ok(Header { key: name.to_owned().into(), value: value.map(Into::into) })
}

fn from_fields(settings: &Settings, side: Side) -> Result<Step> {
    let (names, headers, moves) =
        (settings.list("fields"), settings.list("headers"), settings.text("operation") == "move");
    if names.len() != headers.len() {
        return Err(settings.fault("headers", "it needs as many names as `fields` has"));
    }
    Ok(Box::new(move |record| {
        if side.of(record).is_null() {
            return Ok(true);
        }
        for (name, key) in names.iter().zip(&headers) {
            let field = field_of(side.of(record), name)?;
            record.headers.push(header(key, &field)?);
        }
        if moves {
            *side.of(record) = reshape(std::mem::replace(side.of(record), Data::NULL), |fields| {
                fields.retain(|(name, _)| names.iter().all(|it| **it != **name));
                Ok(())
            })?;
        }
        Ok(true)
    }))
}

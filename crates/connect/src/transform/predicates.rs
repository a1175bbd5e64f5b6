//! Predicates.

use crate::data::Record;
use crate::plugin::{Reader, Result, Setting, Settings, names_class};

pub type Test = Box<dyn Fn(&Record) -> bool>;

pub struct Predicate {
    pub class: &'static str,
    pub summary: &'static str,
    pub settings: &'static [Setting],
    make: fn(&Settings) -> Result<Test>,
}

pub const PREDICATES: &[Predicate] = &[
    Predicate {
        class: "org.apache.kafka.connect.transforms.predicates.HasHeaderKey",
        summary: "The record has a header.",
        settings: &[Setting::text("name", "The header's name.").required()],
        make: |settings| {
            let name = settings.text("name").to_owned();
            Ok(Box::new(move |record| record.headers.iter().any(|it| it.key == name)))
        },
    },
    Predicate {
        class: "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
        summary: "The record's value is null.",
        settings: &[],
        make: |_| Ok(Box::new(|record| record.value.is_null())),
    },
    Predicate {
        class: "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
        summary: "The record's topic matches.",
        settings: &[Setting::text("pattern", "A regular expression for the whole name.").required()],
        make: |settings| {
            let pattern = settings.pattern("pattern")?.expect("it is required");
            Ok(Box::new(move |record| pattern.is_match(&*record.topic).unwrap_or(false)))
        },
    },
];

pub fn configure(reader: &mut Reader, name: &str) -> Option<Test> {
    let prefix = format!("predicates.{name}.");
    let common = reader.section(&prefix, &[&super::COMMON[..1]]);
    let class = common.optional("type")?;
    let Some(predicate) = PREDICATES.iter().find(|it| names_class(class, it.class, "")) else {
        reader.faults.push(common.fault("type", "there is no such predicate"));
        return None;
    };
    let settings = reader.section(&prefix, &[predicate.settings]);
    reader.attempt(|| (predicate.make)(&settings))
}

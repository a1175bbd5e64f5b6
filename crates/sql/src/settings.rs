//! A session's properties, under ksqlDB's names.

use std::collections::BTreeMap;

use crate::error::{shortened, suggestion};
use crate::format::Format;
use crate::{Result, limits, refuse};

#[derive(Clone, Copy)]
enum Takes {
    Truth,
    Count(i64, i64),
    Word(&'static [&'static str]),
    Format,
    Text,
}

pub struct Property {
    pub key: &'static str,
    pub default: &'static str,
    takes: Takes,
    pub about: &'static str,
}

const fn property(key: &'static str, default: &'static str, takes: Takes, about: &'static str) -> Property {
    Property { key, default, takes, about }
}

const ELEMENTS: Takes = Takes::Count(1, limits::ELEMENTS as i64);
const CACHE: &str = "At most so much may be used to merge updates. None is, so every update is emitted.";

#[rustfmt::skip]
pub const PROPERTIES: &[Property] = &[
    property("auto.offset.reset", "latest", Takes::Word(&["earliest", "latest"]), "Where streams are read from. Tables are read whole."),
    property("cache.max.bytes.buffering", "0", Takes::Count(0, i64::MAX), CACHE),
    property("commit.interval.ms", "100", Takes::Count(1, 30_000), "How often a persistent query commits."),
    property("ksql.fail.on.deserialization.error", "false", Takes::Truth, "Whether a record that cannot be decoded stops the query."),
    property("ksql.functions.collect_list.limit", "1000", ELEMENTS, "How many values `COLLECT_LIST` keeps."),
    property("ksql.functions.collect_set.limit", "1000", ELEMENTS, "How many values `COLLECT_SET` keeps."),
    property("ksql.output.topic.name.prefix", "", Takes::Text, "Put before the name of a topic that is named after its stream or table."),
    property("ksql.persistence.default.format.key", "KAFKA", Takes::Format, "For a statement without `KEY_FORMAT`."),
    property("ksql.persistence.default.format.value", "", Takes::Format, "For a statement without `VALUE_FORMAT`."),
    property("ksql.persistence.wrap.single.values", "", Takes::Truth, "For a statement without `WRAP_SINGLE_VALUE`."),
    property("ksql.query.pull.table.scan.enabled", "true", Takes::Truth, "Whether a pull query may do more than look up keys or one range of them."),
    property("ksql.timestamp.throw.on.invalid", "false", Takes::Truth, "Whether a record with a bad timestamp stops the query."),
    property("ksql.variable.substitution.enable", "true", Takes::Truth, "Whether `${name}` stands for a variable."),
    property("num.stream.threads", "", Takes::Count(1, 256), "For a persistent query on each node. It is one for each core otherwise."),
    property("processing.guarantee", "exactly_once_v2", Takes::Word(&["exactly_once_v2", "exactly_once", "at_least_once"]), "Of a persistent query."),
    property("statestore.cache.max.bytes", "0", Takes::Count(0, i64::MAX), CACHE),
];

/// Those that have been set, each with a value that it takes.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, String>);

fn find(key: &str) -> Result<&'static Property> {
    let bare =
        ["ksql.streams.consumer.", "ksql.streams."].iter().find_map(|it| key.strip_prefix(it)).unwrap_or(key);
    match PROPERTIES.iter().find(|property| property.key == bare) {
        Some(property) => Ok(property),
        None => refuse!(
            Property,
            "there is no property '{}'{}",
            shortened(key),
            suggestion(bare, PROPERTIES.iter().map(|it| it.key))
        ),
    }
}

impl Settings {
    pub fn of<'a>(properties: impl IntoIterator<Item = (&'a String, &'a String)>) -> Result<Settings> {
        let mut settings = Settings::default();
        properties.into_iter().try_for_each(|(key, value)| settings.set(key, Some(value))).map(|()| settings)
    }

    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let Property { key, takes, .. } = find(key)?;
        let Some(value) = value else {
            self.0.remove(*key);
            return Ok(());
        };
        let lower = value.to_lowercase();
        let (is_fit, wanted) = match takes {
            Takes::Truth => (lower.parse::<bool>().is_ok(), "true or false".to_owned()),
            Takes::Count(least, most) => (
                value.parse().is_ok_and(|it| (*least..=*most).contains(&it)),
                format!("from {least} to {most}"),
            ),
            Takes::Word(words) => (words.contains(&&*lower), words.join(" or ")),
            Takes::Format => (Format::named(value).map(|_| true)?, String::new()),
            Takes::Text => {
                (value.len() <= limits::NAME_BYTES, format!("at most {} bytes", limits::NAME_BYTES))
            }
        };
        if !is_fit {
            refuse!(Property, "'{key}' is {wanted}, not '{}'", shortened(value));
        }
        self.0.insert((*key).to_owned(), if matches!(takes, Takes::Text) { value.to_owned() } else { lower });
        Ok(())
    }

    pub fn given(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or_else(|| find(key).expect("it is listed").default, String::as_str)
    }

    /// `None` for one that has no default and is not set.
    pub fn get<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.text(key).parse().ok()
    }

    pub fn is(&self, key: &str) -> bool {
        self.text(key) == "true"
    }

    pub fn starts_at_end(&self) -> bool {
        self.text("auto.offset.reset") == "latest"
    }
}

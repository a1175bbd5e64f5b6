//! Text with places, such as `${topic}`, for what comes from a record.

use kasen_connect::data::Record;
use kasen_connect::plugin::{Error, Result, Settings};
use kasen_connect::reject;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each part is some text, and then perhaps the name of a place.
#[derive(Clone)]
pub struct Template(Vec<(String, Option<String>)>);

impl Template {
    pub const OF_RECORDS: &[&str] = &["topic", "key", "value.*"];

    /// A name in `places` may end in `*`.
    pub fn read(settings: &Settings, key: &str, places: &[&str]) -> Result<Template> {
        let (mut parts, mut rest) = (Vec::new(), settings.text(key));
        while let Some((before, after)) = rest.split_once("${") {
            let is_known = |name: &str| {
                places
                    .iter()
                    .any(|it| it.strip_suffix('*').map_or(*it == name, |start| name.starts_with(start)))
            };
            let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_known(name)) else {
                return Err(
                    settings.fault(key, format_args!("its places can be only ${{{}}}", places.join("}, ${")))
                );
            };
            parts.push((before.to_owned(), Some(name.to_owned())));
            rest = after;
        }
        parts.push((rest.to_owned(), None));
        Ok(Template(parts))
    }

    /// What comes before the first place.
    pub fn start(&self) -> &str {
        &self.0[0].0
    }

    pub fn has_places(&self) -> bool {
        self.0.len() > 1
    }

    pub fn fill(&self, value_of: impl Fn(&str) -> Result<String>) -> Result<String> {
        let part = |(text, place): &(String, Option<String>)| {
            Ok(text.clone() + &place.as_deref().map_or(Ok(String::new()), &value_of)?)
        };
        self.0.iter().map(part).collect()
    }

    /// `escape` keeps what a record says from meaning anything there.
    pub fn for_record(&self, record: &Record, escape: fn(&str) -> Result<String>) -> Result<String> {
        self.fill(|place| {
            let data = match place.strip_prefix("value.") {
                None if place == "topic" => return escape(&record.topic),
                None => Some(record.key.clone()),
                Some(name) => record.value.field(name),
            };
            let data = data
                .filter(|it| !it.is_null())
                .ok_or_else(|| Error::record(format_args!("it has nothing for ${{{place}}}")))?;
            escape(&data.text()?)
        })
    }
}

/// With every character that could mean something in a URL or a path in percent-encoding.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// One part of a URL. No encoding keeps dots alone from leading upwards.
pub fn url_part(text: &str) -> Result<String> {
    if ["", ".", ".."].contains(&text) {
        reject!("{text:?} cannot be a part of a URL");
    }
    Ok(encoded(text))
}

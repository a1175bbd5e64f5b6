//! Where the broker and the schema registry meet: what a topic demands of its records, and who checks that.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;

use crate::ApiError;

/// At least one of the two is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validation {
    pub key: Option<Rule>,
    pub value: Option<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub depth: Depth,
    pub strategy: Strategy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The schema id must be registered under the subject.
    Id,
    /// The payload must fit that schema too.
    Full,
}

/// What the subject is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    TopicName,
    RecordName,
    TopicRecordName,
}

impl Validation {
    /// From a topic's own settings, which have been checked. No broker setting stands in for them.
    pub fn of<'a>(setting: impl Fn(&str) -> Option<&'a String>) -> Option<Validation> {
        let rule = |own: &str, confluent: &str, strategy: &str| {
            let [own, confluent, strategy] =
                [own, confluent, strategy].map(|key| setting(key).map_or("", |it| it.trim()));
            let depth = match own {
                "full" => Depth::Full,
                _ if own == "id" || confluent.eq_ignore_ascii_case("true") => Depth::Id,
                _ => return None,
            };
            let strategy = match strategy.rsplit('.').next() {
                Some("RecordNameStrategy") => Strategy::RecordName,
                Some("TopicRecordNameStrategy") => Strategy::TopicRecordName,
                _ => Strategy::TopicName,
            };
            Some(Rule { depth, strategy })
        };
        let key = rule(
            "key.schema.validation",
            "confluent.key.schema.validation",
            "confluent.key.subject.name.strategy",
        );
        let value = rule(
            "value.schema.validation",
            "confluent.value.schema.validation",
            "confluent.value.subject.name.strategy",
        );
        key.or(value).map(|_| Validation { key, value })
    }
}

pub struct Rejection {
    pub error: ApiError,
    /// The records at fault, by their index in the batch.
    pub records: Vec<(i32, String)>,
}

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Rejection {
        Rejection { error, records: Vec::new() }
    }
}

pub trait Judge: Send + Sync {
    /// Takes a produced batch, before it is appended.
    fn judge<'a>(
        &'a self,
        topic: &'a Arc<str>,
        rules: Validation,
        batch: &'a Bytes,
    ) -> Pin<Box<dyn Future<Output = Result<(), Rejection>> + Send + 'a>>;
}

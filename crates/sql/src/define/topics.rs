//! The topics and subjects behind streams and tables.

use super::options::Options;
use super::{Context, Need, TopicShape};
use crate::catalog::{Source, SourceKind};
use crate::format::{Part, Side, Writer, derive};
use crate::syntax::ast::Head;
use crate::{Reason, Result, refuse};

impl Context<'_> {
    pub(super) fn existing_topic(&self, name: &str) -> Result<TopicShape> {
        self.cluster
            .topic(name)?
            .ok_or_else(|| Reason::Topic.because(format_args!("there is no topic {name}; create it again")))
    }

    pub(super) fn topic_name(&self, head: &Head, options: &Options<'_>, prefix: &str) -> Result<String> {
        let given = options.find("KAFKA_TOPIC");
        let name = given.map_or_else(|| format!("{prefix}{}", head.name), |it| it.value.clone());
        let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
        if !is_plain || !(1..=249).contains(&name.len()) || name == "." || name == ".." {
            refuse!(
                Topic at given.map_or(head.name.at, |it| it.key.at),
                "a topic's name has 1 to 249 letters, digits, '.', '_' and '-'; give one as KAFKA_TOPIC"
            );
        }
        Ok(name)
    }

    /// Returns the shape with which it has to be created, if it is not there. `model` gives what the statement leaves out.
    pub(super) fn check_topic(
        &self,
        name: &str,
        options: &Options<'_>,
        model: Option<TopicShape>,
    ) -> Result<Option<TopicShape>> {
        let (partitions, replicas) = (options.positive("PARTITIONS")?, options.positive("REPLICAS")?);
        let retention_ms = options
            .read("RETENTION_MS", "a whole number from -1 on", |it| it.parse().ok().filter(|it| *it >= -1))?;
        let Some(found) = self.cluster.topic(name)? else {
            let Some(partitions) = partitions.or(model.map(|it| it.partitions)) else {
                refuse!(Topic, "there is no topic {name}; check its name, or add PARTITIONS to create it");
            };
            self.cluster.require(Need::Create, name)?;
            return Ok(Some(TopicShape {
                partitions,
                replicas: replicas.or(model.and_then(|it| it.replicas)),
                retention_ms,
            }));
        };
        let pairs = [
            ("PARTITIONS", partitions.map(i64::from), Some(found.partitions.into())),
            ("REPLICAS", replicas.map(i64::from), found.replicas.map(i64::from)),
            ("RETENTION_MS", retention_ms, found.retention_ms),
        ];
        for (key, wanted, actual) in pairs {
            if let Some((wanted, actual)) = wanted.zip(actual).filter(|(wanted, actual)| wanted != actual) {
                refuse!(
                    Topic at options.find(key).expect("it was read").key.at,
                    "the topic {name} exists, and its {key} is {actual}, not {wanted}"
                );
            }
        }
        Ok(None)
    }

    pub(super) fn create_topic(&self, source: &Source, shape: Option<TopicShape>) -> Result<()> {
        let policy = match (source.kind, source.window) {
            (SourceKind::Stream, _) => "delete",
            (SourceKind::Table, None) => "compact",
            (SourceKind::Table, Some(_)) => "compact,delete",
        };
        shape.map_or(Ok(()), |shape| self.cluster.create_topic(&source.topic, shape, policy))
    }

    /// The ids to write keys and values with. If `prefers_latest`, a subject gets a new version only if it needs one.
    pub(super) fn writing_schemas(&self, source: &Source, prefers_latest: bool) -> Result<[Option<i32>; 2]> {
        let of =
            |side: Side, part: Part| self.writing_schema(&side.subject(&source.topic), &part, prefers_latest);
        Ok([of(Side::Key, source.key())?, of(Side::Value, source.value())?])
    }

    fn writing_schema(&self, subject: &str, part: &Part, prefers_latest: bool) -> Result<Option<i32>> {
        let fits = |id: i32| Writer::new(part, Some(id), self.registry).map(|_| Some(id));
        if part.encoding.format.schema_type().is_none() || part.columns.is_empty() {
            return Ok(None);
        } else if let Some(id) = part.encoding.schema_id {
            fits(id)?;
            return self.registry.adopt(subject, id).map(|()| Some(id));
        }
        let latest = self.registry.latest(subject)?.and_then(|id| fits(id).ok()?);
        if prefers_latest && latest.is_some() {
            return Ok(latest);
        }
        derive::schema(part)?;
        let (kind, text) = derive::text(part);
        match self.registry.register(subject, kind, &text) {
            // Such as one whose record has another name.
            Err(error) if error.reason == Reason::Registry && latest.is_some() => Ok(latest),
            outcome => outcome.map(Some),
        }
    }
}

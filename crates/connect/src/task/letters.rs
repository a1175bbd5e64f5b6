//! What becomes of a record that cannot be handled.

use std::sync::Arc;

use kasen_client::{ConsumerRecord, Header, Record};

use super::journal::Journal;
use crate::plugin::{Error, Result, Settings};

/// Of a cause, in a header and in the log.
const MAX_CAUSE_BYTES: usize = 1000;
/// After so many, only every thousandth is logged.
const LOGGED: u64 = 100;

pub struct Letter<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// Of a sink's.
    pub origin: Option<&'a ConsumerRecord>,
    /// As Kafka Connect names the stages.
    pub stage: &'static str,
}

impl Journal {
    /// Returns the error, unless the record is to blame for it and the task may go on without.
    pub async fn reject(&mut self, settings: &Settings, letter: Letter<'_>, cause: Error) -> Result<()> {
        let place = letter.origin.map_or("a record".to_owned(), |it| {
            format!("the record at offset {} of {}", it.offset, it.partition)
        });
        if !cause.is_of_record() {
            return Err(cause);
        } else if settings.text("errors.tolerance") != "all" {
            return Err(Error::new(format_args!(
                "{place}: {cause}; mend that, or pass over such records with errors.tolerance=all"
            )));
        }
        let mut cause = self.task.secrets.scrub(cause).to_string();
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        let (name, number) = self.task.slot.id.clone();
        let count = self.task.slot.meters.rejected.inc() + 1;
        if settings.flag("errors.log.enable") && (count <= LOGGED || count.is_multiple_of(1000)) {
            tracing::warn!(connector = name, task = number, cause, count, "{place} is passed over");
        }
        let Some(topic) = settings.optional("errors.deadletterqueue.topic.name").map(Arc::<str>::from) else {
            return Ok(());
        };
        let mut headers = letter.headers.to_vec();
        if settings.flag("errors.deadletterqueue.context.headers.enable") {
            let mut context = vec![
                ("connector.name", name),
                ("task.id", number.to_string()),
                ("stage", letter.stage.to_owned()),
                ("exception.message", cause),
            ];
            if let Some(ConsumerRecord { partition, offset, .. }) = letter.origin {
                context.extend([
                    ("topic", partition.topic.to_string()),
                    ("partition", partition.partition.to_string()),
                    ("offset", offset.to_string()),
                ]);
            }
            headers.extend(
                context.into_iter().map(|(key, value)| Header::new(format!("__connect.errors.{key}"), value)),
            );
        }
        let replicas = settings.number("errors.deadletterqueue.topic.replication.factor") as i16;
        let mut record = Record::new(&topic).headers(&headers);
        (record.key, record.value) = (letter.key, letter.value);
        let unwritable = |error| Error::new(format_args!("{place} cannot be put in {topic}: {error}"));
        self.check_size(&record).map_err(unwritable)?;
        self.topics
            .admit(&topic, |it| it.partitions(1).replication_factor(replicas))
            .await
            .map_err(unwritable)?;
        self.write(record).await
    }
}

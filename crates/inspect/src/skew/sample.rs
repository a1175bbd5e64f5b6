//! Counting the keys of a topic's newest records, or of any others.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kasen_client::{Admin, Client, ConsumerConfig, Offset};
use kasen_formats::{Value, json};

use super::Interpreter;
use crate::span::{Span, UntilEnd, partitions_of, readable_spans, reader};

/// How often each key occurs.
pub(super) type Tally = BTreeMap<Option<Vec<u8>>, u64>;

#[derive(Clone, Default)]
pub(super) struct Load {
    /// All that the partition holds.
    pub records: u64,
    pub keys: Tally,
    pub sampled_bytes: u64,
}

pub struct Sample {
    pub(super) loads: Vec<Load>,
    /// For each field that is tried as the key.
    pub(super) fields: Vec<(String, Tally)>,
    /// Whether a limit ended the reading early.
    pub is_cut: bool,
}

impl Sample {
    pub fn new(partitions: usize, key_fields: &[String]) -> Sample {
        let fields = key_fields.iter().map(|name| (name.clone(), Tally::new())).collect();
        Sample { loads: vec![Load::default(); partitions], fields, is_cut: false }
    }

    /// Reads the newest records, shared among the partitions by their size. `on_read` is told how many records and
    /// bytes have been read and how many offsets there are to read, and says whether to go on.
    pub async fn of_topic(
        client: &Client,
        config: ConsumerConfig,
        topic: &str,
        (size, key_fields): (u64, &[String]),
        interpreter: &mut impl Interpreter,
        mut on_read: impl FnMut(Progress) -> bool,
    ) -> Result<Sample> {
        let admin = Admin::new(client);
        let mut spans =
            readable_spans(&admin, &partitions_of(&admin, topic).await?, config.isolation).await?;
        let total: u64 = spans.values().map(|span| span.len()).sum();
        let count = spans.keys().map(|it| it.partition as usize + 1).max().unwrap_or(1);
        let mut sample = Sample::new(count, key_fields);
        for (partition, span) in &mut spans {
            sample.loads[partition.partition as usize].records = span.len();
            let share = (u128::from(span.len()) * u128::from(size.min(total))).div_ceil(total.max(1).into());
            *span = Span { start: Offset(span.end.0 - share as i64), end: span.end };
        }
        let (mut consumer, mut until_end) = (reader(client, config, &spans)?, UntilEnd::new(client, &spans));
        let mut progress = Progress { records: 0, bytes: 0, total: spans.values().map(|it| it.len()).sum() };
        while let Some(records) = until_end.poll(&mut consumer).await? {
            for record in records {
                if !on_read(progress) {
                    return Ok(Sample { is_cut: true, ..sample });
                }
                let bytes =
                    [&record.key, &record.value].into_iter().flatten().map(|it| it.len() as u64).sum();
                (progress.records, progress.bytes) = (progress.records + 1, progress.bytes + bytes);
                sample.count(record.partition.partition as usize, record.key.map(|it| it.to_vec()), bytes);
                if !key_fields.is_empty() {
                    let place = || format!("the value at offset {} of {}", record.offset, record.partition);
                    let value = match &record.value {
                        Some(bytes) => interpreter.value(bytes).await.with_context(place)?,
                        None => Value::Null,
                    };
                    sample.count_fields(&value);
                }
            }
        }
        Ok(sample)
    }

    /// For a record that is in no topic.
    pub fn add(&mut self, partition: usize, key: Option<Vec<u8>>, bytes: u64) {
        self.loads[partition].records += 1;
        self.count(partition, key, bytes);
    }

    fn count(&mut self, partition: usize, key: Option<Vec<u8>>, bytes: u64) {
        let load = &mut self.loads[partition];
        *load.keys.entry(key).or_default() += 1;
        load.sampled_bytes += bytes;
    }

    pub fn count_fields(&mut self, value: &Value) {
        for (name, tally) in &mut self.fields {
            *tally.entry(key_of(value, name)).or_default() += 1;
        }
    }

    /// Records without a key spread evenly, so a misspelt field would look like the best of all.
    pub(super) fn check_fields(&self) -> Result<()> {
        for (name, tally) in &self.fields {
            ensure!(
                tally.is_empty() || tally.keys().any(Option::is_some),
                "no record in the sample has a value for the key field {name}; check its spelling"
            );
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub records: u64,
    pub bytes: u64,
    pub total: u64,
}

/// A field as text, as `kasen produce` makes a key of it. `a.b` is `b` within `a`, and `a,b` is both with a colon
/// between them.
pub fn key_of(record: &Value, field: &str) -> Option<Vec<u8>> {
    let spell = |value: &Value| match value {
        Value::Null => None,
        _ => Some(value.spelling().map_or_else(|| json::encode(value), String::from)),
    };
    if let Some(value) = record.get(field) {
        return spell(value).map(String::into_bytes);
    }
    let find = |path: &str| record.get(path).or_else(|| path.split('.').try_fold(record, Value::get));
    let parts: Option<Vec<_>> = field.split(',').map(|path| spell(find(path)?)).collect();
    Some(parts?.join(":").into_bytes())
}

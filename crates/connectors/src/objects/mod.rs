//! Records as objects in a store.
//!
//! A partition's records are cut into ranges, and a range gives one object for each path. The range is committed before
//! its objects are written, and the offset after. So whoever writes it again, even a task that has been replaced,
//! writes the same objects under the same names.

mod avro;
mod destination;
mod parquet;
mod paths;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use destination::Destination;
use kasen_client::{Offset, TopicPartition};
use kasen_connect::Inbox;
use kasen_connect::convert::json::{self, Decimals};
use kasen_connect::data::{Record, Schema};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Sink};
use paths::Paths;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

/// Of all that a task has not written yet. Beyond it, the largest range ends early.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// What an object counts for besides its records, so that there cannot be very many.
const OBJECT_BYTES: usize = 16 << 10;

const FORMATS: [&str; 3] = [
    "io.confluent.connect.s3.format.json.JsonFormat",
    "io.confluent.connect.s3.format.avro.AvroFormat",
    "io.confluent.connect.s3.format.parquet.ParquetFormat",
];

const NAMING: [&str; 10] = [
    "format.class",
    "parquet.codec",
    "topics.dir",
    "partitioner.class",
    "partition.field.name",
    "path.format",
    "partition.duration.ms",
    "timezone",
    "timestamp.extractor",
    "timestamp.field",
];

pub struct Archive {
    destination: Destination,
    paths: Paths,
    settings: Settings,
    flush_size: u64,
    layout: u32,
}

enum Object {
    Json(Vec<u8>),
    Avro(Box<avro::Container>),
    Parquet(parquet::Columns),
}

/// As it is noted before its objects are written.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Range {
    first: i64,
    end: i64,
    /// A checksum of the settings that name its objects.
    layout: u32,
    is_written: bool,
}

/// A range that is being filled.
struct Lot {
    first: Offset,
    /// Where an earlier try has ended it.
    fixed_end: Option<Offset>,
    objects: BTreeMap<String, Object>,
    schema: Option<Arc<Schema>>,
    records: u64,
    bytes: usize,
    first_time: i64,
    begun_at: Instant,
}

type Lots = BTreeMap<TopicPartition, Lot>;

impl Sink for Archive {
    const ABOUT: About = About {
        name: "object-sink",
        classes: &["io.confluent.connect.s3.S3SinkConnector"],
        summary: "Writes values as JSON, Avro or Parquet objects to S3, Google Cloud Storage, Azure, HDFS or a folder.",
        is_exactly_once: true,
        settings: &[
            destination::SETTINGS,
            &[
                Setting::text("format.class", "What the objects are.").one_of(&FORMATS),
                Setting::text("parquet.codec", "How Parquet is compressed.")
                    .one_of(&["snappy", "zstd", "gzip", "none"]),
                Setting::number(
                    "flush.size",
                    1..=i64::MAX,
                    "After so many records of a partition, its objects are written.",
                )
                .default("100000"),
                Setting::number(
                    "rotate.interval.ms",
                    -1..=i64::MAX,
                    "Or once a record is so much later than the first. -1 is never.",
                )
                .default("-1"),
                Setting::number(
                    "rotate.schedule.interval.ms",
                    -1..=i64::MAX,
                    "Or so long after the first was read. -1 is never.",
                )
                .default("60000"),
                Setting::text(
                    "behavior.on.null.values",
                    "Whether a tombstone is a bad record, or is passed over.",
                )
                .one_of(&["fail", "ignore"]),
                Setting::text("schema.compatibility", "A record with another schema begins another object.")
                    .one_of(&["NONE"]),
                Setting::text("key.converter", "How keys are stored.").default(kasen_connect::convert::BYTES),
            ],
            paths::SETTINGS,
        ],
    };

    fn configure(settings: &Settings) -> Result<Archive> {
        let (paths, flush_size) = (Paths::new(settings)?, settings.number("flush.size") as u64);
        let naming = NAMING.map(|key| settings.text(key)).join("\n");
        Ok(Archive {
            layout: crc_fast::crc32_iscsi(naming.as_bytes()),
            destination: Destination::new(settings)?,
            paths,
            settings: settings.clone(),
            flush_size,
        })
    }

    async fn check(&self) -> Result<()> {
        self.destination.check().await
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        let (mut lots, longest) =
            (Lots::new(), self.settings.millis("rotate.schedule.interval.ms").unwrap_or(Duration::MAX));
        loop {
            let records = inbox.receive().await?;
            // While some of these are still to come, no commit may pass them.
            let mut unseen = BTreeMap::new();
            records
                .iter()
                .rev()
                .filter_map(Record::origin)
                .for_each(|(partition, offset)| _ = unseen.insert(partition.clone(), offset));
            for record in records {
                let (partition, offset) =
                    record.origin().map(|(it, offset)| (it.clone(), offset)).expect("it is a sink's");
                unseen.insert(partition.clone(), offset);
                self.take(inbox, &mut lots, &unseen, &partition, record).await?;
                unseen.insert(partition, offset + 1);
            }
            let is_ripe = |partition: &TopicPartition, lot: &Lot| match lot.fixed_end {
                Some(end) => inbox.reached(partition) >= Some(end),
                None => lot.records >= self.flush_size || lot.begun_at.elapsed() >= longest,
            };
            for partition in
                Vec::from_iter(lots.iter().filter(|(it, lot)| is_ripe(it, lot)).map(|(it, _)| it.clone()))
            {
                self.write(inbox, &mut lots, &BTreeMap::new(), &partition).await?;
            }
            inbox.commit_before(&held(&lots, &BTreeMap::new())).await?;
        }
    }
}

fn held(lots: &Lots, unseen: &BTreeMap<TopicPartition, Offset>) -> BTreeMap<TopicPartition, Offset> {
    unseen
        .clone()
        .into_iter()
        .chain(lots.iter().map(|(partition, lot)| (partition.clone(), lot.first)))
        .collect()
}

impl Archive {
    async fn take(
        &self,
        inbox: &mut Inbox,
        lots: &mut Lots,
        unseen: &BTreeMap<TopicPartition, Offset>,
        partition: &TopicPartition,
        mut record: Record,
    ) -> Result<()> {
        if record.value.is_null() && self.settings.text("behavior.on.null.values") == "ignore" {
            return Ok(());
        }
        let (path, time) = match self.prepare(&mut record) {
            Ok(prepared) => prepared,
            Err(cause) => return inbox.reject(&record, cause).await,
        };
        let (offset, rotation) = (unseen[partition], self.settings.number("rotate.interval.ms"));
        let is_complete = |lot: &Lot| match lot.fixed_end {
            Some(end) => offset >= end,
            None => {
                lot.records >= self.flush_size
                    || lot.schema != record.value.schema
                    || (rotation > 0 && time.saturating_sub(lot.first_time) >= rotation)
            }
        };
        if lots.get(partition).is_some_and(is_complete) {
            self.write(inbox, lots, unseen, partition).await?;
        }
        while lots.values().map(|it| it.bytes).sum::<usize>() > MAX_BUFFERED_BYTES
            && let Some((largest, _)) =
                lots.iter().filter(|(_, it)| it.fixed_end.is_none()).max_by_key(|(_, it)| it.bytes)
        {
            self.write(inbox, lots, unseen, &largest.clone()).await?;
        }
        let noted =
            if lots.contains_key(partition) { None } else { self.unfinished(inbox, partition, offset)? };
        let lot = lots.entry(partition.clone()).or_insert_with(|| Lot {
            first: noted.map_or(offset, |it| Offset(it.first)),
            fixed_end: noted.map(|it| Offset(it.end)),
            objects: BTreeMap::new(),
            schema: record.value.schema.clone(),
            records: 0,
            bytes: 0,
            first_time: time,
            begun_at: Instant::now(),
        });
        match self.add(lot, path, &record) {
            Ok(()) => Ok(()),
            Err(cause) => inbox.reject(&record, cause).await,
        }
    }

    /// The range around the offset that an earlier try has begun to write. It fails where objects would be replaced or doubled.
    fn unfinished(&self, inbox: &Inbox, partition: &TopicPartition, offset: Offset) -> Result<Option<Range>> {
        let last = inbox.note(partition).and_then(|it| Range::deserialize(it).ok());
        match last.filter(|it| offset.0 < it.end) {
            Some(Range { first, end, is_written, .. }) if is_written || offset.0 < first => {
                Err(Error::new(format_args!(
                    "{partition} is back at offset {}, after objects up to {end}, as when a topic is made \
                 anew; so that none is replaced, choose another topics.dir, and delete the connector's \
                 offsets",
                    offset.0
                )))
            }
            Some(Range { first, end, layout, .. }) if layout != self.layout => Err(Error::new(format_args!(
                "the offsets {first} to {end} of {partition} were written in part under other names; \
                 restore the format and the partitioner until they are done"
            ))),
            range => Ok(range),
        }
    }

    /// Gives the value a schema if the format needs one, and returns its path and its time.
    fn prepare(&self, record: &mut Record) -> Result<(String, i64)> {
        if record.value.is_null() {
            return Err(Error::record(
                "it is a tombstone; set behavior.on.null.values=ignore to pass over those",
            ));
        } else if record.value.schema.is_none() && self.settings.text("format.class") != FORMATS[0] {
            let (schema, value) = record.value.clone().typed()?;
            (record.value.schema, record.value.value) = (Some(schema), value);
        }
        self.paths.of(record)
    }

    fn add(&self, lot: &mut Lot, path: String, record: &Record) -> Result<()> {
        let (schema, value) = (record.value.schema.as_ref(), &record.value.value);
        let mut object = match (lot.objects.remove(&path), schema) {
            (Some(object), _) => object,
            (None, Some(schema)) if self.settings.text("format.class") == FORMATS[1] => {
                Object::Avro(avro::Container::new(schema)?.into())
            }
            (None, Some(schema)) if self.settings.text("format.class") == FORMATS[2] => {
                Object::Parquet(parquet::Columns::new(schema)?)
            }
            (None, _) => Object::Json(Vec::new()),
        };
        let before = object.bytes();
        let added = match &mut object {
            Object::Json(lines) => {
                let written = json::write(schema.map(|it| &**it), value, Decimals::Numbers, lines);
                written.map(|()| lines.push(b'\n')).inspect_err(|_| lines.truncate(before))
            }
            Object::Avro(container) => container.add(value),
            Object::Parquet(columns) => columns.add(value),
        };
        if object.bytes() > 0 {
            lot.bytes += object.bytes() - before + if before == 0 { OBJECT_BYTES } else { 0 };
            lot.objects.insert(path, object);
        }
        added.map(|()| lot.records += 1).of_record()
    }

    async fn write(
        &self,
        inbox: &mut Inbox,
        lots: &mut Lots,
        unseen: &BTreeMap<TopicPartition, Offset>,
        partition: &TopicPartition,
    ) -> Result<()> {
        let lot = &lots[partition];
        let end = lot
            .fixed_end
            .or(unseen.get(partition).copied())
            .or(inbox.reached(partition))
            .expect("it is being read");
        let range = Range { first: lot.first.0, end: end.0, layout: self.layout, is_written: false };
        inbox.set_note(partition, json!(range));
        inbox.commit_before(&held(lots, unseen)).await?;
        let Lot { first, objects, .. } = lots.remove(partition).expect("it is there");
        let codec = self.settings.text("parquet.codec");
        for (path, object) in objects {
            let (bytes, extension) = match object {
                Object::Json(lines) => (lines, "json".to_owned()),
                Object::Avro(container) => (container.finish(), "avro".to_owned()),
                Object::Parquet(columns) if codec == "none" => (columns.finish(codec)?, "parquet".to_owned()),
                Object::Parquet(columns) => (columns.finish(codec)?, format!("{codec}.parquet")),
            };
            let name = format!(
                "{path}/{}+{}+{:010}.{extension}",
                paths::part(&partition.topic),
                partition.partition,
                first.0
            );
            self.destination.put(&name, bytes).await.within(format_args!("cannot write {name}"))?;
        }
        // It goes with the offset, in the next commit.
        inbox.set_note(partition, json!(Range { is_written: true, ..range }));
        inbox.commit_before(&held(lots, unseen)).await
    }
}

impl Object {
    fn bytes(&self) -> usize {
        match self {
            Object::Json(lines) => lines.len(),
            Object::Avro(container) => container.bytes(),
            Object::Parquet(columns) => columns.bytes(),
        }
    }
}

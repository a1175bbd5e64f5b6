//! The folder that a record's object lies in.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use kasen_connect::data::{Record, TimePattern, Value, instant_of};
use kasen_connect::plugin::{Error, Explain, Result, Setting, Settings};
use kasen_connect::reject;

use crate::template::encoded;

const PARTITIONERS: [&str; 5] = [
    "io.confluent.connect.storage.partitioner.DefaultPartitioner",
    "io.confluent.connect.storage.partitioner.FieldPartitioner",
    "io.confluent.connect.storage.partitioner.TimeBasedPartitioner",
    "io.confluent.connect.storage.partitioner.DailyPartitioner",
    "io.confluent.connect.storage.partitioner.HourlyPartitioner",
];
const HOUR_MS: i64 = 3_600_000;
/// Of a file's name, on most file systems.
const MAX_PART_BYTES: usize = 255;
/// Leaves room for the object's own name in the 1,024 bytes that S3 allows.
const MAX_PATH_BYTES: usize = 700;

pub const SETTINGS: &[Setting] = &[
    Setting::text("topics.dir", "The folder above those of the topics.").default("topics"),
    Setting::text(
        "partitioner.class",
        "What a topic's folder is divided by: the partition, fields, or the time.",
    )
    .one_of(&PARTITIONERS),
    Setting::list("partition.field.name", "Those fields."),
    Setting::text(
        "path.format",
        "For `TimeBasedPartitioner`, a pattern as in Java, such as `'year'=YYYY/'month'=MM`.",
    ),
    Setting::number("partition.duration.ms", 1..=366 * 24 * HOUR_MS, "What its times are rounded down to."),
    Setting::text("timezone", "Their zone.").default("UTC"),
    Setting::text("locale", "Months and days are in English.").one_of(&["en-US", "en", "en_US", "US"]),
    Setting::text(
        "timestamp.extractor",
        "Where the time comes from. The clock would give another folder with each try.",
    )
    .one_of(&["Record", "RecordField"]),
    Setting::text("timestamp.field", "That field.").default("timestamp"),
];

pub struct Paths {
    top: String,
    division: Division,
    time_field: Option<String>,
}

enum Division {
    Partition,
    Fields(Vec<String>),
    Time { pattern: TimePattern, zone: TimeZone, step_ms: i64 },
}

/// One part of a path, whatever the text is.
pub fn part(text: &str) -> String {
    let encoded = encoded(text);
    encoded.strip_prefix('.').map_or(encoded.clone(), |rest| format!("%2E{rest}"))
}

fn check_path(path: &str) -> Result<()> {
    let is_sound = |it: &str| {
        !it.is_empty() && !it.starts_with('.') && it.len() <= MAX_PART_BYTES && !it.contains(char::is_control)
    };
    if path.len() > MAX_PATH_BYTES || !path.split('/').all(is_sound) {
        reject!(
            "a path has at most {MAX_PATH_BYTES} bytes, and each part 1 to {MAX_PART_BYTES}, of which \
                 the first is no dot"
        );
    }
    Ok(())
}

impl Paths {
    pub fn new(settings: &Settings) -> Result<Paths> {
        let by_time = |pattern: &str, step_ms| {
            let (pattern, zone) = (
                TimePattern::new(pattern).of_setting("path.format")?,
                TimeZone::get(settings.text("timezone")).of_setting("timezone")?,
            );
            check_path(&pattern.write(Timestamp::UNIX_EPOCH, &zone)?).of_setting("path.format")?;
            Result::Ok(Division::Time { pattern, zone, step_ms })
        };
        let chosen = PARTITIONERS.iter().position(|it| *it == settings.text("partitioner.class"));
        for (key, owner) in [("partition.field.name", 1), ("path.format", 2), ("partition.duration.ms", 2)] {
            if settings.optional(key).is_some() != (chosen == Some(owner)) {
                return Err(settings
                    .fault(key, format_args!("it is needed with {}, and only then", PARTITIONERS[owner])));
            }
        }
        let division = match chosen {
            Some(1) => Division::Fields(settings.list("partition.field.name")),
            Some(2) => by_time(
                settings.text("path.format").trim_matches('/'),
                settings.number("partition.duration.ms"),
            )?,
            Some(3) => by_time("'year'=yyyy/'month'=MM/'day'=dd", 1)?,
            Some(4) => by_time("'year'=yyyy/'month'=MM/'day'=dd/'hour'=HH", 1)?,
            _ => Division::Partition,
        };
        let top = settings.text("topics.dir").trim_matches('/').to_owned();
        check_path(&top).of_setting("topics.dir")?;
        let time_field = (settings.text("timestamp.extractor") == "RecordField")
            .then(|| settings.text("timestamp.field").to_owned());
        Ok(Paths { top, division, time_field })
    }

    /// With the record's time.
    pub fn of(&self, record: &Record) -> Result<(String, i64)> {
        let field = |name: &str| {
            record.value.field(name).ok_or_else(|| Error::record(format_args!("it has no field {name}")))
        };
        let time = match &self.time_field {
            Some(name) => {
                instant_of(&field(name)?.meaning()?).within(format_args!("field {name}"))?.as_millisecond()
            }
            None => record.timestamp.unwrap_or_default(),
        };
        let below = match &self.division {
            Division::Partition => format!("partition={}", record.partition.unwrap_or_default()),
            Division::Fields(names) => {
                let folder = |name: &String| match field(name)? {
                    // As Hive and Spark read it.
                    data if data.is_null() => Ok(format!("{}=__HIVE_DEFAULT_PARTITION__", part(name))),
                    data => Ok(format!("{}={}", part(name), encoded(&data.text()?))),
                };
                names.iter().map(folder).collect::<Result<Vec<_>>>()?.join("/")
            }
            Division::Time { pattern, zone, step_ms } => {
                let instant = instant_of(&Value::Long(time))?;
                let local = time + i64::from(zone.to_offset(instant).seconds()) * 1000;
                let rounded = zone
                    .to_datetime(instant)
                    .checked_sub(SignedDuration::from_millis(local.rem_euclid(*step_ms)))
                    .of_record()?;
                pattern.write(zone.to_timestamp(rounded).of_record()?, zone)?
            }
        };
        let path = format!("{}/{}/{below}", self.top, part(&record.topic));
        check_path(&path).map(|()| (path, time))
    }
}

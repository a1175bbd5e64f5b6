//! Transforms that say where a record goes, if anywhere.

use jiff::tz::TimeZone;

use super::{Make, Transform};
use crate::data::{TimePattern, Value, instant_of};
use crate::plugin::{Explain, Setting};

pub const ALL: &[Transform] = &[
    Transform {
        class: "org.apache.kafka.connect.transforms.Filter",
        summary: "Drops the record. It is for use with a predicate.",
        settings: &[],
        make: Make::Whole(|_| Ok(Box::new(|_| Ok(false)))),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.RegexRouter",
        summary: "Renames the topics that match.",
        settings: &[
            Setting::text("regex", "A regular expression for the whole name.").required(),
            Setting::text("replacement", "The new name, in which `$1` or `${name}` is a group.").required(),
        ],
        make: Make::Whole(|settings| {
            let pattern = settings.pattern("regex")?.expect("it is required");
            // In Java, `$1_x` is the first group and then `_x`.
            let numbered = fancy_regex::Regex::new(r"\$(\d)")?;
            let replacement = numbered.replace_all(settings.text("replacement"), "$${$1}").into_owned();
            Ok(Box::new(move |record| {
                record.topic = pattern.try_replacen(&record.topic, 1, replacement.as_str())?.into();
                Ok(true)
            }))
        }),
    },
    Transform {
        class: "org.apache.kafka.connect.transforms.TimestampRouter",
        summary: "Puts the record's time, in UTC, into its topic's name.",
        settings: &[
            Setting::text("topic.format", "The new name.").default("${topic}-${timestamp}"),
            Setting::text("timestamp.format", "A pattern as in Java.").default("yyyyMMdd"),
        ],
        make: Make::Whole(|settings| {
            let pattern = TimePattern::new(settings.text("timestamp.format"))
                .map_err(|it| settings.fault("timestamp.format", it))?;
            let format = settings.text("topic.format").to_owned();
            Ok(Box::new(move |record| {
                let millis = *record.timestamp.get_or_insert_with(|| jiff::Timestamp::now().as_millisecond());
                let time =
                    pattern.write(instant_of(&Value::Long(millis)).within("its time")?, &TimeZone::UTC)?;
                record.topic =
                    format.replace("${timestamp}", &time).replace("${topic}", &record.topic).into();
                Ok(true)
            }))
        }),
    },
];

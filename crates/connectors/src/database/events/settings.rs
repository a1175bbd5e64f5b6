//! The settings that Debezium's connectors share.

use fancy_regex::Regex;
use kasen_connect::plugin::{Explain, Result, Setting, Settings};

pub const SETTINGS: &[Setting] = &[
    Setting::text("topic.prefix", "A table's topic is this, its schema and its name, between dots.")
        .required(),
    Setting::text("database.hostname", "The server.").required(),
    Setting::text("database.user", "Who logs in.").required(),
    Setting::secret("database.password", "With what."),
    Setting::list("table.include.list", "Regular expressions for `SCHEMA.TABLE`. Without them, all tables."),
    Setting::list("table.exclude.list", "Or those to leave out."),
    Setting::list(
        "column.include.list",
        "Regular expressions for `SCHEMA.TABLE.COLUMN`. A key keeps all its columns.",
    ),
    Setting::list("column.exclude.list", "Or those to leave out."),
    Setting::text(
        "snapshot.mode",
        "Whether the rows that are there are read first, and whether changes follow.",
    )
    .one_of(&["initial", "no_data", "never", "initial_only"]),
    Setting::text("decimal.handling.mode", "Decimals as such, as text, or as the nearest doubles.")
        .one_of(&["precise", "string", "double"]),
    Setting::text(
        "time.precision.mode",
        "With `connect`, times end at milliseconds, and a finer one is a bad record.",
    )
    .one_of(&["adaptive", "adaptive_time_microseconds", "connect"]),
    Setting::text("binary.handling.mode", "Bytes stay bytes.").one_of(&["bytes"]),
    Setting::flag(
        "include.unknown.datatypes",
        "Whether a column of another type comes as the bytes that the server gives, or fails the task.",
    ),
    Setting::flag("tombstones.on.delete", "Whether a tombstone follows a deletion.").default("true"),
    Setting::number(
        "heartbeat.interval.ms",
        100..=30_000,
        "How often the position moves on while the tables are idle. No record is written for it.",
    )
    .default("2000"),
];

/// An include list or an exclude list.
pub struct Choice {
    patterns: Vec<Regex>,
    pub includes: bool,
}

impl Choice {
    pub fn new(settings: &Settings, of: &str) -> Result<Choice> {
        let [include, exclude] = ["include", "exclude"].map(|it| format!("{of}.{it}.list"));
        let includes = settings.optional(&include).is_some();
        if includes && settings.optional(&exclude).is_some() {
            return Err(settings.fault(&exclude, format_args!("it cannot go with {include}")));
        }
        let key = if includes { include } else { exclude };
        let patterns = settings
            .list(&key)
            .iter()
            .map(|it| Regex::new(&format!(r"(?i)\A(?:{it})\z")))
            .collect::<std::result::Result<_, _>>();
        Ok(Choice { patterns: patterns.of_setting(&key)?, includes })
    }

    pub fn takes(&self, name: &str) -> bool {
        self.patterns.iter().any(|it| it.is_match(name).unwrap_or(false)) == self.includes
    }
}

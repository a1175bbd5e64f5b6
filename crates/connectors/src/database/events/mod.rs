//! Debezium's change events, whichever database they come from.

mod emit;
mod settings;
mod shape;
mod stand_ins;

use std::sync::Arc;
use std::time::Duration;

use kasen_connect::data::{Field, Kind, Schema, Value};
use kasen_connect::plugin::{Result, Settings};

use self::settings::Choice;
pub use self::settings::SETTINGS;
pub use self::shape::Shape;
pub use self::stand_ins::{PLACEHOLDER, placeholder, zero};
use super::TableName;
use super::form::{Decimals, Modes};

pub struct Capturing {
    pub prefix: String,
    pub modes: Modes,
    pub takes_snapshot: bool,
    pub streams: bool,
    pub heartbeat: Duration,
    pub skipped: Vec<String>,
    /// Debezium's name for the connector.
    connector: &'static str,
    schemas: Choice,
    tables: Choice,
    columns: Choice,
    has_tombstones: bool,
    must_not_repeat: bool,
    source: Arc<Schema>,
}

/// A value for each of a table's columns.
pub type Row = Vec<Value>;

pub enum Change {
    Read(Row),
    Create(Row),
    Update(Option<Row>, Row),
    Delete(Row),
    Truncate,
}

/// Where a change comes from.
pub struct Origin {
    pub micros: i64,
    pub database: String,
    pub sequence: Option<String>,
    /// The fields of `source` that only this kind of server has.
    pub own: Vec<Value>,
}

fn field(name: &str, kind: Kind, is_optional: bool) -> Field {
    Field::new(name, Schema::of(kind).optional(is_optional))
}

impl Capturing {
    /// `schemas` is what the server calls them. `own` are the last fields of `source`, with whether each is optional.
    pub fn new(
        settings: &Settings,
        connector: &'static str,
        schemas: &str,
        own: &[(&str, Kind, bool)],
    ) -> Result<Capturing> {
        let stages = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
        let stage = Schema::of(Kind::String)
            .optional(true)
            .named("io.debezium.data.Enum")
            .versioned(1)
            .parameter("allowed", stages);
        let mut fields = Vec::from(["version", "connector", "name"].map(|it| field(it, Kind::String, false)));
        fields.extend([
            field("ts_ms", Kind::Int64, false),
            Field::new("snapshot", stage),
            field("db", Kind::String, false),
        ]);
        fields.extend([
            field("sequence", Kind::String, true),
            field("ts_us", Kind::Int64, true),
            field("ts_ns", Kind::Int64, true),
        ]);
        fields.extend(own.iter().map(|(name, kind, is_optional)| field(name, kind.clone(), *is_optional)));
        let source = Schema::of(Kind::Struct(fields))
            .named(&format!("io.debezium.connector.{connector}.Source"))
            .versioned(1);
        let modes = Modes {
            decimals: match settings.text("decimal.handling.mode") {
                "string" => Decimals::Text,
                "double" => Decimals::Double,
                _ => Decimals::Precise,
            },
            has_connect_times: settings.text("time.precision.mode") == "connect",
            has_micro_times: settings.text("time.precision.mode") == "adaptive_time_microseconds",
            has_text_intervals: settings.text("interval.handling.mode") == "string",
            has_precise_unsigned: settings.text("bigint.unsigned.handling.mode") == "precise",
            takes_unknown: settings.flag("include.unknown.datatypes"),
        };
        Ok(Capturing {
            prefix: settings.topic("topic.prefix")?.to_string(),
            modes,
            takes_snapshot: settings.text("snapshot.mode").starts_with("initial"),
            streams: settings.text("snapshot.mode") != "initial_only",
            heartbeat: settings.millis("heartbeat.interval.ms").expect("it has a default"),
            skipped: settings.list("skipped.operations"),
            connector,
            schemas: Choice::new(settings, schemas)?,
            tables: Choice::new(settings, "table")?,
            columns: Choice::new(settings, "column")?,
            has_tombstones: settings.flag("tombstones.on.delete"),
            must_not_repeat: settings.text("exactly.once.support") == "required",
            source: source.into(),
        })
    }

    pub fn partition(&self) -> serde_json::Value {
        serde_json::json!({ "server": self.prefix })
    }

    pub fn takes(&self, table: &TableName) -> bool {
        self.schemas.takes(table.schema.as_deref().unwrap_or_default())
            && self.tables.takes(&table.to_string())
    }

    /// For a snapshot of which an earlier try has sent a part.
    pub fn allow_repeats(&self) -> Result<()> {
        if self.must_not_repeat {
            kasen_connect::fail!(
                "the snapshot was interrupted, and taking it again would repeat rows; set \
                 exactly.once.support=requested to go on"
            );
        }
        Ok(())
    }

    pub fn shows(&self, table: &TableName, column: &str) -> bool {
        self.columns.takes(&format!("{table}.{column}"))
    }

    pub fn lists_tables(&self) -> bool {
        self.tables.includes
    }

    pub fn takes_every_table(&self) -> bool {
        !self.schemas.includes && !self.tables.includes
    }
}

//! Debezium's change events, and the settings that its connectors share.

use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;
use kasen_connect::Outbox;
use kasen_connect::convert::json::{self, Decimals as Written};
use kasen_connect::data::{Data, Field, Header, Kind, Record, Schema, Value, variable_decimal};
use kasen_connect::plugin::{Error, Explain, Result, Setting, Settings};

use super::form::{Decimals, Modes};
use super::{Cell, Column, Database, Table, TableName, listed, topic_name};

pub const PLACEHOLDER: &str = "__debezium_unavailable_value";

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
    includes: bool,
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

/// A table, as its events show it.
pub struct Shape {
    pub name: TableName,
    pub table: Table,
    /// The schema of each column that is in the row or the key.
    pub schemas: Vec<Option<Arc<Schema>>>,
    topic: Arc<str>,
    is_shown: Vec<bool>,
    key_places: Vec<usize>,
    key: Option<Arc<Schema>>,
    row: Arc<Schema>,
    envelope: Arc<Schema>,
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

    pub fn shape(&self, name: TableName, table: Table) -> Result<Shape> {
        let topic = topic_name(&format!("{}.{name}", self.prefix));
        let key_places = Vec::from_iter(
            table.key.iter().filter_map(|key| table.columns.iter().position(|it| it.name == *key)),
        );
        let is_shown = Vec::from_iter(table.columns.iter().map(|it| self.shows(&name, &it.name)));
        let schema = |(place, Column { name: column, form, is_optional }): (usize, &Column)| {
            let schema = (is_shown[place] || key_places.contains(&place))
                .then(|| form.schema(&self.modes))
                .transpose();
            let remedy = "set include.unknown.datatypes=true, or name it in column.exclude.list";
            Ok(schema
                .map_err(|cause| Error::new(format_args!("the column {name}.{column}: {cause}; {remedy}")))?
                .map(|it| Arc::new(it.optional(*is_optional))))
        };
        let schemas = table.columns.iter().enumerate().map(schema).collect::<Result<Vec<_>>>()?;
        let fields = |places: &mut dyn Iterator<Item = usize>| {
            Kind::Struct(
                places
                    .filter_map(|place| {
                        Some(Field::new(&*table.columns[place].name, schemas[place].clone()?))
                    })
                    .collect(),
            )
        };
        let key = Schema::of(fields(&mut key_places.iter().copied())).named(&format!("{topic}.Key"));
        let row = Schema::of(fields(&mut (0..is_shown.len()).filter(|place| is_shown[*place])));
        let row = Arc::new(row.optional(true).named(&format!("{topic}.Value")));
        let block =
            [("id", Kind::String), ("total_order", Kind::Int64), ("data_collection_order", Kind::Int64)];
        let block = Schema::of(Kind::Struct(block.map(|(name, kind)| field(name, kind, false)).into()));
        let mut parts = vec![
            Field::new("before", row.clone()),
            Field::new("after", row.clone()),
            Field::new("source", self.source.clone()),
        ];
        parts.extend([
            Field::new("transaction", block.optional(true).named("event.block").versioned(1)),
            field("op", Kind::String, false),
        ]);
        parts.extend(["ts_ms", "ts_us", "ts_ns"].map(|it| field(it, Kind::Int64, true)));
        let envelope =
            Schema::of(Kind::Struct(parts)).named(&format!("{topic}.Envelope")).versioned(2).into();
        let key = (!key_places.is_empty()).then(|| key.into());
        Ok(Shape { name, table, schemas, topic: topic.into(), is_shown, key_places, key, row, envelope })
    }

    /// A null where none was expected shows that the table was otherwise when the change was made.
    pub fn loosen(&self, shape: &mut Shape, row: &Row) -> Result<()> {
        let is_surprise = |place: &usize| {
            row[*place] == Value::Null && shape.schemas[*place].as_ref().is_some_and(|it| !it.is_optional)
        };
        if let Some(place) = (0..row.len()).find(is_surprise) {
            let mut table = shape.table.clone();
            table.columns[place].is_optional = true;
            *shape = self.shape(shape.name.clone(), table)?;
            return self.loosen(shape, row);
        }
        Ok(())
    }

    pub async fn emit(
        &self,
        outbox: &mut Outbox,
        shape: &Shape,
        change: Change,
        origin: Origin,
    ) -> Result<()> {
        self.emit_in(outbox, shape, change, origin, "false").await
    }

    async fn emit_in(
        &self,
        outbox: &mut Outbox,
        shape: &Shape,
        change: Change,
        origin: Origin,
        stage: &str,
    ) -> Result<()> {
        let (op, before, after) = match change {
            Change::Read(row) => ("r", None, Some(row)),
            Change::Create(row) => ("c", None, Some(row)),
            Change::Update(before, after) => ("u", before, Some(after)),
            Change::Delete(row) => ("d", Some(row), None),
            Change::Truncate => ("t", None, None),
        };
        if self.skipped.iter().any(|it| it == op) {
            return Ok(());
        }
        let text = |text: &str| Value::String(text.to_owned());
        let head = [
            text(env!("CARGO_PKG_VERSION")),
            text(self.connector),
            text(&self.prefix),
            Value::Long(origin.micros / 1000),
            text(stage),
        ];
        let times = [Value::Long(origin.micros), Value::Long(origin.micros * 1000)];
        let middle = [Value::String(origin.database), origin.sequence.map_or(Value::Null, Value::String)];
        let source = self.source.fill(head.into_iter().chain(middle).chain(times).chain(origin.own));
        let moves = before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(before, after)| shape.has_other_key(before, after));
        let (record, is_deletion) = match (before, after) {
            (Some(before), Some(after)) if moves => {
                // To those who go by keys, the old row is gone and another has come.
                let (mut old, mut new) = (
                    shape.record("d", Some(before), None, source.clone()),
                    shape.record("c", None, Some(after), source),
                );
                old.headers.push(key_header("__debezium.newkey", &new.key)?);
                new.headers.push(key_header("__debezium.oldkey", &old.key)?);
                self.send(outbox, old, true).await?;
                (new, false)
            }
            (before, after) => (shape.record(op, before, after, source), op == "d"),
        };
        self.send(outbox, record, is_deletion).await
    }

    async fn send(&self, outbox: &mut Outbox, record: Record, is_deletion: bool) -> Result<()> {
        let tombstone = (is_deletion && self.has_tombstones && !record.key.is_null()).then(|| {
            let mut tombstone = Record::new(record.topic.clone(), Data::NULL).key(record.key.clone());
            tombstone.headers.clone_from(&record.headers);
            tombstone
        });
        outbox.send(record).await?;
        match tombstone {
            Some(tombstone) => outbox.send(tombstone).await,
            None => Ok(()),
        }
    }

    /// Reads the tables, each by its `FROM` clause, in the transaction that the connection is in. The last of it is
    /// left uncommitted.
    pub async fn snapshot<D: Database>(
        &self,
        outbox: &mut Outbox,
        database: &mut D,
        tables: &[(Shape, String)],
        origin: impl Fn(&TableName) -> Origin,
    ) -> Result<()> {
        // A row is held back until it is known whether it is the last.
        let mut held: Option<(usize, Row, &str)> = None;
        for (place, (shape, from)) in tables.iter().enumerate() {
            let each = async |cells: &[Cell<'_>]| {
                let Some(row) = shape.read_or_reject(outbox, cells, &self.modes).await? else {
                    return Ok(());
                };
                let stage = match &held {
                    None => "first",
                    Some((before, ..)) if *before != place => "first_in_data_collection",
                    Some(_) => "true",
                };
                if let Some((before, row, stage)) = held.replace((place, row, stage)) {
                    let (shape, stage) =
                        (&tables[before].0, if before == place { stage } else { "last_in_data_collection" });
                    self.emit_in(outbox, shape, Change::Read(row), origin(&shape.name), stage).await?;
                }
                if outbox.is_due() { outbox.commit().await } else { Ok(()) }
            };
            let query = format!("SELECT {} FROM {from}", listed::<D>(&shape.table.columns));
            database.scan(&query, each).await.within(format_args!("the snapshot of {}", shape.name))?;
        }
        let Some((place, row, _)) = held else { return Ok(()) };
        self.emit_in(outbox, &tables[place].0, Change::Read(row), origin(&tables[place].0.name), "last").await
    }
}

fn key_header(name: &'static str, key: &Data) -> Result<Header> {
    let mut text = Vec::new();
    json::write(key.schema.as_deref(), &key.value, Written::Numbers, &mut text)
        .map(|()| Header::new(name, text))
}

impl Shape {
    pub fn read(&self, cells: &[Cell<'_>], modes: &Modes) -> Result<Row> {
        let mut row = Vec::with_capacity(cells.len());
        for ((column, schema), cell) in self.table.columns.iter().zip(&self.schemas).zip(cells) {
            let value =
                cell.filter(|_| schema.is_some()).map_or(Ok(Value::Null), |it| column.form.read(it, modes));
            row.push(
                value.map_err(|cause| {
                    cause.within(format_args!("the column {}.{}", self.name, column.name))
                })?,
            );
        }
        Ok(row)
    }

    /// A dead letter has the columns that an event would have had, as the server spells them.
    pub async fn read_or_reject(
        &self,
        outbox: &mut Outbox,
        cells: &[Cell<'_>],
        modes: &Modes,
    ) -> Result<Option<Row>> {
        let cause = match self.read(cells, modes) {
            Ok(row) => return Ok(Some(row)),
            Err(cause) => cause,
        };
        let used =
            self.table.columns.iter().zip(cells).zip(&self.schemas).filter(|(_, schema)| schema.is_some());
        let spelled = serde_json::Value::from_iter(
            used.map(|((column, cell), _)| (column.name.clone(), cell.map(String::from_utf8_lossy))),
        );
        outbox.reject(spelled.to_string().as_bytes(), cause).await.map(|()| None)
    }

    pub fn is_key(&self, place: usize) -> bool {
        self.key_places.contains(&place)
    }

    pub fn has_other_key(&self, before: &Row, after: &Row) -> bool {
        self.key_places.iter().any(|place| before[*place] != after[*place])
    }

    fn record(&self, op: &str, before: Option<Row>, after: Option<Row>, source: Value) -> Record {
        let key = self.key.as_ref().zip(after.as_ref().or(before.as_ref()));
        let key = key.map_or(Data::NULL, |(schema, row)| {
            Data::new(schema.clone(), schema.fill(self.key_places.iter().map(|place| row[*place].clone())))
        });
        let shown = |row: Row| {
            self.row.fill(row.into_iter().zip(&self.is_shown).filter(|(_, it)| **it).map(|(value, _)| value))
        };
        let [before, after] = [before, after].map(|row| row.map_or(Value::Null, shown));
        let now = jiff::Timestamp::now().as_nanosecond() as i64;
        let parts = [
            before,
            after,
            source,
            Value::Null,
            Value::String(op.to_owned()),
            Value::Long(now / 1_000_000),
            Value::Long(now / 1000),
            Value::Long(now),
        ];
        Record::new(self.topic.clone(), Data::new(self.envelope.clone(), self.envelope.fill(parts))).key(key)
    }
}

/// What stands in `before` for a column that cannot be null, and of which the log says nothing.
pub fn zero(schema: &Schema) -> Value {
    use kasen_connect::data::Logical;
    match (&schema.kind, schema.logical()) {
        _ if schema.is_optional => Value::Null,
        (_, Some(Logical::Decimal)) => Value::Decimal(0.into()),
        (_, Some(Logical::VariableDecimal)) => variable_decimal(&0.into()),
        (_, Some(Logical::ZonedTimestamp)) => Value::String("1970-01-01T00:00:00Z".to_owned()),
        (Kind::Boolean, _) => Value::Boolean(false),
        (Kind::Int8 | Kind::Int16 | Kind::Int32, _) => Value::Int(0),
        (Kind::Int64, _) => Value::Long(0),
        (Kind::Float32, _) => Value::Float(0.0),
        (Kind::Float64, _) => Value::Double(0.0),
        (Kind::String, _) => Value::String(String::new()),
        (Kind::Bytes, _) => Value::Bytes(Vec::new()),
        (Kind::Array(_), _) => Value::Array(Vec::new()),
        (Kind::Map(_), _) => Value::Map(Vec::new()),
        (Kind::Struct(fields), _) => schema.fill(fields.iter().map(|it| zero(&it.schema))),
    }
}

/// What stands for a large value that an update has left as it was. It is `None` for a type that has no such thing.
pub fn placeholder(schema: &Schema, text: &str) -> Option<Value> {
    let each = |make: fn(u8) -> Value| Value::Array(text.bytes().map(make).collect());
    Some(match &schema.kind {
        Kind::String => Value::String(text.to_owned()),
        Kind::Bytes if schema.logical().is_none() => Value::Bytes(text.into()),
        Kind::Array(item) if item.logical().is_none() && item.kind == Kind::Int32 => {
            each(|it| Value::Int(it.into()))
        }
        Kind::Array(item) if item.logical().is_none() && item.kind == Kind::Int64 => {
            each(|it| Value::Long(it.into()))
        }
        Kind::Array(item) if item.logical().is_none() => Value::Array(vec![placeholder(item, text)?]),
        _ => return None,
    })
}

//! What a record asks of a table.

use std::sync::Arc;

use kasen_connect::data::{Data, Kind, Record, Schema, Value};
use kasen_connect::plugin::{Error, Explain, Result, Settings};
use kasen_connect::reject;

use crate::database::TableName;
use crate::template::Template;

const COORDINATES: [&str; 3] = ["__connect_topic", "__connect_partition", "__connect_offset"];

pub type Fields = Vec<(Arc<str>, Data)>;

pub struct Rules {
    pub settings: Settings,
    pub mode: Mode,
    table: TableName,
    key_fields: Vec<String>,
    kept: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Insert,
    Upsert,
    Update,
}

pub struct Edit {
    pub table: TableName,
    pub key: Fields,
    /// `None` deletes the row.
    pub others: Option<Fields>,
}

impl Rules {
    pub fn new(settings: &Settings) -> Result<Rules> {
        let mode = match settings.text("insert.mode") {
            "upsert" => Mode::Upsert,
            "update" => Mode::Update,
            _ => Mode::Insert,
        };
        let (kind, mut key_fields) = (settings.text("pk.mode"), settings.list("pk.fields"));
        match (kind, key_fields.len()) {
            ("none", _) if mode != Mode::Insert => {
                return Err(settings.fault("pk.mode", "a key is needed to update rows"));
            }
            (_, _) if settings.flag("delete.enabled") && kind != "record_key" => {
                return Err(settings.fault("delete.enabled", "it needs pk.mode=record_key"));
            }
            ("none", 1..) => return Err(settings.fault("pk.fields", "it has no use with pk.mode=none")),
            ("kafka", 0) => key_fields = COORDINATES.map(str::to_owned).into(),
            ("kafka", 1 | 2 | 4..) => {
                return Err(settings.fault("pk.fields", "with pk.mode=kafka it names three columns"));
            }
            ("record_value", 0) => {
                return Err(settings.fault("pk.fields", "it is needed with pk.mode=record_value"));
            }
            _ => {}
        }
        Template::read(settings, "table.name.format", &["topic"])?;
        let (table, kept) =
            (TableName::parse(settings.text("table.name.format")), settings.list("fields.whitelist"));
        Ok(Rules { settings: settings.clone(), mode, table, key_fields, kept })
    }

    pub fn edit(&self, record: &Record) -> Result<Edit> {
        let fill = |part: &String| part.replace("${topic}", &record.topic);
        let table = TableName { schema: self.table.schema.as_ref().map(fill), name: fill(&self.table.name) };
        let row = row_of(&record.value)?;
        if row.is_null() && !self.settings.flag("delete.enabled") {
            reject!("it is a deletion, and delete.enabled is false");
        }
        let others = (!row.is_null()).then(|| row.into_fields()).transpose().within("its value")?;
        let key = self.key(record, others.as_deref().unwrap_or_default())?;
        if let Some((name, _)) = key.iter().find(|(_, it)| it.is_null()) {
            reject!("its key {name} is null");
        }
        let is_written = |name: &str| {
            key.iter().all(|(it, _)| **it != *name)
                && (self.kept.is_empty() || self.kept.iter().any(|it| it == name))
        };
        let others = others.map(|all| Vec::from_iter(all.into_iter().filter(|(name, _)| is_written(name))));
        if key.is_empty() && others.as_ref().is_none_or(Vec::is_empty) {
            reject!("it has no field to write");
        }
        Ok(Edit { table, key, others })
    }

    fn key(&self, record: &Record, row: &[(Arc<str>, Data)]) -> Result<Fields> {
        let chosen = |fields: &[(Arc<str>, Data)]| {
            let find = |name: &String| {
                fields
                    .iter()
                    .find(|(it, _)| **it == **name)
                    .cloned()
                    .ok_or_else(|| Error::record(format_args!("it has no field {name} for the key")))
            };
            self.key_fields.iter().map(find).collect()
        };
        let is_struct = matches!(record.key.value, Value::Struct(_))
            && record.key.schema.as_ref().is_none_or(|it| it.logical().is_none());
        match (self.settings.text("pk.mode"), &self.key_fields[..], record.origin()) {
            ("kafka", names, Some((partition, offset))) => {
                let [number, offset] =
                    [(Kind::Int32, Value::Int(partition.partition)), (Kind::Int64, Value::Long(offset.0))]
                        .map(|(kind, it)| Data::new(Schema::of(kind), it));
                Ok(names
                    .iter()
                    .map(|it| it.as_str().into())
                    .zip([partition.topic.to_string().into(), number, offset])
                    .collect())
            }
            ("record_key", ..) if record.key.is_null() => reject!("it has no key"),
            ("record_key", [], _) if is_struct => Some(record.key.clone().into_fields()?)
                .filter(|it| !it.is_empty())
                .ok_or_else(|| Error::record("its key is empty")),
            ("record_key", ..) if is_struct => chosen(&record.key.clone().into_fields()?),
            ("record_key", [name], _) => Ok(vec![(name.as_str().into(), record.key.clone())]),
            ("record_key", ..) => reject!("its key is no struct, so pk.fields must name one column for it"),
            _ => chosen(row),
        }
    }
}

/// Of a change event, the row after it.
fn row_of(value: &Data) -> Result<Data> {
    let is_event = ["source", "after", "before"].iter().all(|it| value.value.get(it).is_some());
    match value.value.get("op").filter(|_| is_event).and_then(Value::as_str) {
        Some("t") => {
            reject!("it is a truncation, which the partitions of a topic give no place among the rows")
        }
        Some(_) => Ok(value.field("after").expect("it has one")),
        None => Ok(value.clone()),
    }
}

//! A table's topic and schemas, and its rows as records.

use std::sync::Arc;

use kasen_connect::Outbox;
use kasen_connect::data::{Data, Field, Kind, Record, Schema, Value};
use kasen_connect::plugin::{Error, Result};

use super::{Capturing, Row, field};
use crate::database::form::Modes;
use crate::database::{Cell, Column, Table, TableName, topic_name};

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

impl Capturing {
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

    pub(super) fn record(&self, op: &str, before: Option<Row>, after: Option<Row>, source: Value) -> Record {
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

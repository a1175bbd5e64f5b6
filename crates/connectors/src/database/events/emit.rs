//! Sending changes and snapshots as events.

use kasen_connect::Outbox;
use kasen_connect::convert::json::{self, Decimals};
use kasen_connect::data::{Data, Header, Record, Value};
use kasen_connect::plugin::{Explain, Result};

use super::{Capturing, Change, Origin, Row, Shape};
use crate::database::{Cell, Database, TableName, listed};

impl Capturing {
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
    json::write(key.schema.as_deref(), &key.value, Decimals::Numbers, &mut text)
        .map(|()| Header::new(name, text))
}

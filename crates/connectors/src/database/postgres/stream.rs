//! Following PostgreSQL's log. The slot is told of a position only after that has been committed.

use std::collections::HashMap;

use kasen_connect::data::Value;
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::{Outbox, fail};
use pgwire_replication::{Lsn, ReplicationEvent as Event};
use serde_json::json;
use tokio::time::Instant;

use super::capture::{Capture, Position};
use super::pgoutput::{self, Message, Relation, Tuple};
use super::{Postgres, literal};
use crate::database::events::{Change, Row, Shape, placeholder, zero};
use crate::database::{Column, Database, Table};

/// From 1970 to 2000, where the server's clock begins.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// After so many heartbeats it looks for new tables.
const REVIEW_BEATS: u32 = 5;

struct Follower<'a> {
    capture: &'a Capture,
    database: Postgres,
    /// By the table's id. `None` is one that is not chosen.
    shapes: HashMap<u32, Option<Shape>>,
    position: Position,
    transaction: Option<Transaction>,
}

#[derive(Clone, Copy)]
struct Transaction {
    id: u32,
    commit_lsn: u64,
    micros: i64,
    changes: u64,
}

pub(super) async fn follow(
    capture: &Capture,
    outbox: &mut Outbox,
    database: Postgres,
    position: Position,
) -> Result<()> {
    let mut link = capture.slot.connect(position.lsn).await?;
    link.start().await.within("cannot read the slot")?;
    let (partition, heartbeat) = (capture.capturing.partition(), capture.capturing.heartbeat);
    let mut follower = Follower { capture, database, shapes: HashMap::new(), position, transaction: None };
    let (mut has_changes, mut beat_at, mut review_at) = (false, Instant::now(), Instant::now() + heartbeat);
    loop {
        let event = outbox.wait(beat_at.saturating_duration_since(Instant::now()), link.recv()).await;
        let is_quiet = event.is_none();
        match event.transpose().within("the connection to the log")? {
            Some(None) => fail!("the server has ended the stream"),
            Some(Some(event)) => has_changes |= follower.take(outbox, event).await?,
            None => {}
        }
        if !is_quiet && !outbox.is_due() {
            continue;
        }
        let beats = Instant::now() >= beat_at;
        if std::mem::take(&mut has_changes) || beats {
            outbox.advance(&partition, json!(follower.position));
            outbox.commit().await?;
            link.update_applied_lsn(Lsn::from_u64(follower.position.lsn));
        }
        if beats {
            // It also shows that the server is still there.
            outbox.report_retained_bytes(capture.slot.retained_bytes(&follower.database).await?);
            beat_at = Instant::now() + heartbeat;
        }
        if Instant::now() >= review_at {
            for table in capture.slot.publish(&mut follower.database, &capture.capturing).await? {
                tracing::warn!(connector = outbox.name(), %table, "a new table is captured from now on, without the rows that it has");
            }
            review_at = Instant::now() + REVIEW_BEATS * heartbeat;
        }
    }
}

impl Follower<'_> {
    /// Says whether it was a change of a chosen table.
    async fn take(&mut self, outbox: &mut Outbox, event: Event) -> Result<bool> {
        match event {
            Event::Begin { final_lsn, xid, commit_time_micros } => {
                self.transaction = Some(Transaction {
                    id: xid,
                    commit_lsn: final_lsn.as_u64(),
                    micros: commit_time_micros + EPOCH_MICROS,
                    changes: 0,
                });
            }
            Event::Commit { end_lsn, .. } => {
                self.transaction = None;
                self.pass(end_lsn.as_u64());
            }
            // All that committed before it has been sent. So the slot moves on while other tables are written.
            Event::KeepAlive { wal_end, .. } if self.transaction.is_none() => self.pass(wal_end.as_u64()),
            Event::XLogData { wal_start, data, .. } => {
                return self.take_message(outbox, pgoutput::parse(&data)?, wal_start.as_u64()).await;
            }
            _ => {}
        }
        Ok(false)
    }

    fn pass(&mut self, lsn: u64) {
        self.position.lsn = self.position.lsn.max(lsn);
        self.position.within.take_if(|(commit_lsn, _)| *commit_lsn < lsn);
    }

    async fn take_message(&mut self, outbox: &mut Outbox, message: Message<'_>, lsn: u64) -> Result<bool> {
        let (ids, old, new) = match message {
            Message::Relation(relation) => return self.learn(relation).await.map(|()| false),
            Message::Other => return Ok(false),
            Message::Insert(id, new) => (vec![id], None, Some(new)),
            Message::Update(id, old, new) => (vec![id], Some(old), Some(new)),
            Message::Delete(id, old) => (vec![id], Some(Some(old)), None),
            Message::Truncate(ids) => (ids, None, None),
        };
        let Some(transaction) = &mut self.transaction else {
            fail!("the log has a change outside a transaction")
        };
        transaction.changes += 1;
        let (transaction, capture, mut is_chosen) = (*transaction, self.capture, false);
        if self.position.within.is_some_and(|(commit_lsn, sent)| {
            commit_lsn == transaction.commit_lsn && transaction.changes <= sent
        }) {
            return Ok(false);
        }
        for id in ids {
            let shape = self
                .shapes
                .get_mut(&id)
                .ok_or_else(|| Error::new("the log has a change of a table that it has not described"))?;
            let Some(shape) = shape else { continue };
            is_chosen = true;
            let mut reader = Reader { capture, database: &self.database, shape, outbox };
            let change = match (&old, &new) {
                (None, Some(new)) => reader.row(new).await?.map(Change::Create),
                (Some(old), Some(new)) => reader.update(old.as_ref(), new).await?,
                (Some(Some(old)), None) => reader.row(old).await?.map(Change::Delete),
                _ => Some(Change::Truncate),
            };
            if let (Some(Change::Truncate), true) =
                (&change, capture.capturing.skipped.iter().any(|it| it == "t"))
            {
                tracing::warn!(connector = outbox.name(), table = %shape.name, "a table was truncated, which skipped.operations leaves out");
            }
            if let Some(change) = change {
                let origin = capture.origin(
                    &shape.name,
                    transaction.micros,
                    Some(transaction.id),
                    (Some(self.position.lsn), lsn),
                );
                capture.capturing.emit(outbox, shape, change, origin).await?;
            }
        }
        self.position.within = Some((transaction.commit_lsn, transaction.changes));
        Ok(is_chosen)
    }

    /// The log says what the columns were. Only the catalogue, as it is now, says which cannot be null.
    async fn learn(&mut self, Relation { id, name, is_full, columns: attributes }: Relation) -> Result<()> {
        if !self.capture.capturing.takes(&name) {
            self.shapes.insert(id, None);
            return Ok(());
        }
        let (now, mut columns) = (self.database.table(id, false).await?, Vec::new());
        let mut key = Vec::from_iter(
            attributes
                .iter()
                .filter(|it| if is_full { now.key.contains(&it.name) } else { it.is_identity })
                .map(|it| it.name.clone()),
        );
        key.sort_by_key(|name| now.key.iter().position(|it| it == name));
        // A column of the key has been renamed or added since. The rest of it would stand for too many rows.
        if is_full && key.len() < now.key.len() {
            key.clear();
        }
        for attribute in attributes {
            let is_optional = !key.contains(&attribute.name)
                && now.columns.iter().all(|it| it.name != attribute.name || it.is_optional);
            columns.push(Column {
                form: self.database.form(attribute.kind, attribute.modifier).await?,
                name: attribute.name,
                is_optional,
            });
        }
        self.shapes.insert(id, Some(self.capture.capturing.shape(name, Table { columns, key })?));
        Ok(())
    }
}

struct Reader<'a> {
    capture: &'a Capture,
    database: &'a Postgres,
    shape: &'a mut Shape,
    outbox: &'a mut Outbox,
}

impl Reader<'_> {
    /// It is `None` if it was a bad record, and is passed over.
    async fn row(&mut self, tuple: &Tuple<'_>) -> Result<Option<Row>> {
        let capturing = &self.capture.capturing;
        if tuple.cells.len() != self.shape.schemas.len() {
            fail!("the log has a row that does not fit its table {}", self.shape.name);
        }
        let Some(mut row) = self.shape.read_or_reject(self.outbox, &tuple.cells, &capturing.modes).await?
        else {
            return Ok(None);
        };
        for (place, schema) in
            self.shape.schemas.iter().enumerate().filter_map(|(place, it)| Some((place, it.as_ref()?)))
        {
            if tuple.is_key_only && tuple.cells[place].is_none() {
                row[place] = zero(schema);
            } else if tuple.unchanged.contains(&place) {
                row[place] = placeholder(schema, &self.capture.placeholder).unwrap_or(Value::Null);
            }
        }
        capturing.loosen(self.shape, &row).map(|()| Some(row))
    }

    async fn update(&mut self, old: Option<&Tuple<'_>>, new: &Tuple<'_>) -> Result<Option<Change>> {
        let mut new =
            Tuple { cells: new.cells.clone(), unchanged: new.unchanged.clone(), is_key_only: false };
        new.unchanged.retain(|place| {
            new.cells[*place] = old.and_then(|old| *old.cells.get(*place)?);
            new.cells[*place].is_none() && self.shape.schemas.get(*place).is_some_and(Option::is_some)
        });
        let moves = old.is_some_and(|old| {
            (0..new.cells.len())
                .any(|place| self.shape.is_key(place) && old.cells.get(place) != new.cells.get(place))
        });
        // Under another key nobody has the old value to keep, and some types have no placeholder.
        let lacks = |place: &usize| {
            self.shape.schemas[*place].as_ref().is_some_and(|it| placeholder(it, "").is_none())
        };
        let is_needed = |place: &usize| moves || lacks(place);
        let current =
            if new.unchanged.iter().any(is_needed) { self.look_up(&new).await? } else { Some(Vec::new()) };
        for (place, text) in
            new.unchanged.iter().zip(current.iter().flatten()).filter(|(place, _)| is_needed(place))
        {
            new.cells[*place] = text.as_deref().map(str::as_bytes);
        }
        new.unchanged.retain(|place| new.cells[*place].is_none());
        // Where the row is gone or the value null, a later event takes the placeholder's place.
        if let Some(place) = new.unchanged.iter().find(|it| lacks(it) || current.is_none()) {
            let (table, column) = (&self.shape.name, &self.shape.table.columns[*place].name);
            let cause = format!(
                "the log lacks the large value of {table}.{column}, and the table no longer has it; give \
                 the table REPLICA IDENTITY FULL"
            );
            return self.outbox.reject(b"", Error::record(cause)).await.map(|()| None);
        }
        let before = match old {
            Some(old) if let Some(row) = self.row(old).await? => Some(row),
            Some(_) => return Ok(None),
            None => None,
        };
        Ok(self.row(&new).await?.map(|after| Change::Update(before, after)))
    }

    /// The unchanged values, as the table has them now. If they have changed since, a later event says so too.
    /// It is `None` if the table or a column no longer has its name.
    async fn look_up(&self, row: &Tuple<'_>) -> Result<Option<Vec<Option<String>>>> {
        let name = |place: usize| Postgres::quote(&self.shape.table.columns[place].name);
        let key = (0..row.cells.len()).filter(|place| self.shape.is_key(*place));
        let conditions = Vec::from_iter(key.map(|place| {
            format!(
                "{} = {}",
                name(place),
                literal(&String::from_utf8_lossy(row.cells[place].unwrap_or_default()))
            )
        }));
        let wanted = Vec::from_iter(row.unchanged.iter().map(|place| name(*place))).join(", ");
        let query = format!(
            "SELECT {wanted} FROM {} WHERE {}",
            self.shape.name.quoted::<Postgres>(),
            conditions.join(" AND ")
        );
        let messages = match self.database.client.simple_query(&query).await {
            Err(error) if error.code().is_some_and(|it| ["42P01", "42703"].contains(&it.code())) => {
                return Ok(None);
            }
            found => found.map_err(super::failure)?,
        };
        let values = messages.iter().find_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(found) => {
                Some((0..found.len()).map(|place| found.get(place).map(str::to_owned)).collect())
            }
            _ => None,
        });
        Ok(Some(values.unwrap_or_default()))
    }
}

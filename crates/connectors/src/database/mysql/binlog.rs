//! Following the binary log.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::{Outbox, fail};
use mysql_async::BinlogStreamRequest;
use mysql_async::binlog::events::{Event, EventData, RowsEventData, TableMapEvent};
use mysql_common::io::ParseBuf;
use serde_json::json;
use tokio::time::Instant;

use super::capture::{Capture, Position};
use super::rows::{self, Charsets, Layout};
use super::{Mysql, code, failure};
use crate::database::TableName;
use crate::database::events::{Change, Shape};

pub const START_AFRESH: &str =
    "changes may have been missed. To start afresh, stop the connector and delete its offsets";
/// The server sends a heartbeat each second.
const SILENCE: Duration = Duration::from_secs(30);
/// MariaDB's events: that which begins a transaction, and those that it compresses.
const MARIADB_GTID: u8 = 162;
const MARIADB_COMPRESSED_ROWS: std::ops::RangeInclusive<u8> = 166..=171;
const MARIADB_PREPARED_XA: u8 = 64;

struct Follower<'a> {
    capture: &'a Capture,
    is_mariadb: bool,
    charsets: Charsets,
    position: Position,
    /// The end of the last event that has a place of its own, which those within a compressed transaction have not.
    read_to: u64,
    /// How many events with rows have come since the position's place.
    seen: u64,
    is_prepared: bool,
    knows_format: bool,
    /// The tables of the statement in hand, by their ids. `None` is one that is not chosen.
    mapped: HashMap<u64, Option<TableName>>,
    /// With the description that each was made of.
    tables: HashMap<TableName, (TableMapEvent<'static>, Shape, Layout)>,
    chosen: Vec<TableName>,
}

pub(super) async fn follow(
    capture: &Capture,
    outbox: &mut Outbox,
    mut database: Mysql,
    position: Position,
) -> Result<()> {
    let is_mariadb = database.is_mariadb;
    let has_applicability = is_mariadb && database.connection.server_version() >= (10, 10, 0);
    let listing = if has_applicability { "collation_character_set_applicability" } else { "collations" };
    let collations = database
        .ask(&format!("SELECT id, character_set_name FROM information_schema.{listing}"), &[])
        .await?;
    let charsets = collations.into_iter().filter_map(|[id, name]| Some((id.parse().ok()?, name))).collect();
    let chosen = capture.chosen(&mut database).await?;
    database
        .run(
            "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, \
             @mariadb_slave_capability = 4",
        )
        .await?;
    let file = position.file.clone();
    let request =
        BinlogStreamRequest::new(capture.replica_id).with_filename(file.as_bytes()).with_pos(position.pos);
    let mut events = database.connection.get_binlog_stream(request).await.map_err(failure)?;
    let (mapped, tables, read_to) = (HashMap::new(), HashMap::new(), position.pos);
    let mut follower = Follower {
        capture,
        is_mariadb,
        charsets,
        position,
        read_to,
        seen: 0,
        is_prepared: false,
        knows_format: false,
        mapped,
        tables,
        chosen,
    };
    let (mut has_changes, mut beat_at, mut heard_at) = (false, Instant::now(), Instant::now());
    loop {
        match outbox.wait(Duration::from_secs(1), events.next()).await {
            Some(Some(Ok(event))) => {
                (has_changes, heard_at) =
                    (follower.take(outbox, &event).await? || has_changes, Instant::now())
            }
            Some(Some(Err(error)))
                if code(&error) == Some(1236) && !error.to_string().contains("same server") =>
            {
                fail!(
                    "the binary log {} cannot be read, and may have been purged: {}; {START_AFRESH}",
                    follower.position.file,
                    failure(error)
                )
            }
            Some(Some(Err(error))) => return Err(failure(error)).within("the connection to the log"),
            Some(None) => fail!("the server has ended the stream"),
            None if heard_at.elapsed() > SILENCE => {
                fail!("the server has been silent for {} s", SILENCE.as_secs())
            }
            None => {}
        }
        // The position moves on while other tables are written, so that it does not fall behind what the server keeps.
        if outbox.is_due() && (std::mem::take(&mut has_changes) || Instant::now() >= beat_at) {
            outbox.advance(&capture.capturing.partition(), json!(follower.position));
            outbox.commit().await?;
            beat_at = Instant::now() + capture.capturing.heartbeat;
        }
    }
}

impl Follower<'_> {
    /// Says whether it was a change of a chosen table.
    async fn take(&mut self, outbox: &mut Outbox, event: &Event) -> Result<bool> {
        let (kind, end) = (event.header().event_type_raw(), u64::from(event.header().log_pos()));
        match kind {
            MARIADB_GTID if self.is_mariadb => {
                self.is_prepared = event.data().get(12).is_some_and(|flags| flags & MARIADB_PREPARED_XA != 0)
            }
            _ if MARIADB_COMPRESSED_ROWS.contains(&kind) => {
                fail!("the log is compressed; the server needs log_bin_compress=OFF")
            }
            _ => {}
        }
        match event.read_data()? {
            Some(EventData::FormatDescriptionEvent(_)) => self.knows_format = true,
            // The first only repeats what was asked for, and MariaDB's checksum cannot yet be told from its name.
            Some(EventData::RotateEvent(rotation))
                if self.knows_format && rotation.name() != self.position.file =>
            {
                (self.position.file, self.position.pos, self.read_to) =
                    (rotation.name().into_owned(), rotation.position(), rotation.position());
                (self.position.event, self.seen) = (0, 0);
            }
            Some(EventData::TransactionPayloadEvent(_)) => self.read_to = self.read_to.max(end),
            Some(EventData::XidEvent(_)) => self.pass(end.max(self.read_to)),
            Some(EventData::QueryEvent(query)) => {
                self.inspect(outbox, &query.query())?;
                // From within an XA transaction, the next try would not know of it.
                if !self.is_prepared {
                    self.pass(end);
                }
            }
            Some(EventData::IncidentEvent(incident)) => {
                fail!("the server says that its log has a gap: {}; {START_AFRESH}", incident.message())
            }
            Some(EventData::TableMapEvent(map)) => self.learn(map).await?,
            Some(EventData::RowsEvent(rows)) => {
                self.seen += 1;
                if self.seen > self.position.event {
                    let is_chosen = self.take_rows(outbox, event, &rows).await?;
                    self.position.event = self.seen;
                    return Ok(is_chosen);
                }
            }
            _ => {}
        }
        Ok(false)
    }

    /// No statement is half read there, so the log can be read from it.
    fn pass(&mut self, end: u64) {
        if end > self.position.pos {
            (self.position.pos, self.position.event, self.seen) = (end, 0, 0);
            self.mapped.clear();
        }
    }

    fn inspect(&mut self, outbox: &Outbox, statement: &str) -> Result<()> {
        let mut statement = statement.trim_start();
        while let Some((start, end)) =
            [("/*", "*/"), ("--", "\n"), ("#", "\n")].into_iter().find(|it| statement.starts_with(it.0))
        {
            statement = statement[start.len()..].split_once(end).map_or("", |(_, rest)| rest.trim_start());
        }
        let mut words = statement
            .split(|it: char| !it.is_alphanumeric() && !"_$".contains(it))
            .filter(|it| !it.is_empty());
        let verb = words.next().unwrap_or_default().to_uppercase();
        let mut touched = || words.find_map(|word| self.chosen.iter().find(|it| it.name == word)).cloned();
        match &*verb {
            "XA" if !self.is_mariadb => self.is_prepared = statement.to_uppercase().starts_with("XA START"),
            "INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "WITH" if let Some(table) = touched() => {
                fail!(
                    "the log has a statement on {table} instead of its rows, from a session without \
                 binlog_format=ROW; {START_AFRESH}"
                )
            }
            "TRUNCATE" if let Some(table) = touched() => {
                tracing::warn!(connector = outbox.name(), %table, "a table was truncated, which makes no event")
            }
            _ => {}
        }
        Ok(())
    }

    async fn learn(&mut self, map: TableMapEvent<'_>) -> Result<()> {
        let name = TableName::new(&map.database_name(), &map.table_name());
        let is_known = self.tables.get(&name).is_some_and(|(known, ..)| *known == map);
        let is_chosen = is_known || self.capture.takes(&name);
        self.mapped.insert(map.table_id(), is_chosen.then(|| name.clone()));
        if is_chosen && !is_known {
            let (table, layout) = rows::describe(&map, &self.charsets, self.is_mariadb).within(&name)?;
            // An altered table has a new id, so this comes before its first row even if it looks the same.
            if self.is_mariadb && layout.may_be_disguised() {
                // The log's own connection takes no queries.
                let mut catalogue = Mysql::connect(&self.capture.login).await?;
                self.capture.refuse_disguised(&mut catalogue, Some(&name)).await?;
            }
            if !self.chosen.contains(&name) {
                self.chosen.push(name.clone());
                crate::database::check_topics(&self.chosen, TableName::to_string)?;
            }
            self.tables
                .insert(name.clone(), (map.into_owned(), self.capture.capturing.shape(name, table)?, layout));
        }
        Ok(())
    }

    async fn take_rows(
        &mut self,
        outbox: &mut Outbox,
        event: &Event,
        rows: &RowsEventData<'_>,
    ) -> Result<bool> {
        let name = self
            .mapped
            .get(&rows.table_id())
            .ok_or_else(|| Error::new("the log has rows of a table that it has not described"))?;
        let Some((name, (_, shape, layout))) = name.as_ref().map(|name| (name, &self.tables[name])) else {
            return Ok(false);
        };
        let images = [rows.columns_before_image(), rows.columns_after_image()];
        if images.iter().flatten().any(|it| it.count_ones() as u64 != rows.num_columns())
            || matches!(rows, RowsEventData::PartialUpdateRowsEvent(_))
        {
            fail!(
                "the log has only parts of the rows of {name}; the server needs binlog_row_image=FULL, and \
                 no binlog_row_value_options"
            );
        } else if self.is_prepared {
            fail!(
                "the log has an XA transaction on {name}, which may yet be rolled back, and cannot be captured"
            );
        }
        let (capturing, header, mut input) =
            (&self.capture.capturing, event.header(), ParseBuf(rows.rows_data()));
        let place =
            u64::from(header.log_pos()).checked_sub(header.event_size().into()).unwrap_or(self.position.pos);
        for number in 0.. {
            if input.is_empty() {
                break;
            }
            let mut read = Vec::new();
            for _ in images.iter().flatten() {
                let texts = layout.read(&mut input).within(name)?;
                read.push(
                    shape
                        .read_or_reject(
                            outbox,
                            &Vec::from_iter(texts.iter().map(Option::as_deref)),
                            &capturing.modes,
                        )
                        .await?,
                );
            }
            let change = match (read.pop().flatten(), read.pop()) {
                (Some(after), Some(before)) => Change::Update(before, after),
                (Some(row), None) if images[0].is_some() => Change::Delete(row),
                (Some(row), None) => Change::Create(row),
                (None, _) => continue,
            };
            let origin = self.capture.origin(
                name,
                i64::from(header.timestamp()) * 1_000_000,
                header.server_id(),
                (&self.position.file, place),
                number,
            );
            capturing.emit(outbox, shape, change, origin).await?;
        }
        Ok(true)
    }
}

//! Records as the rows of tables, with the settings of Confluent's JDBC sink.

mod cells;
mod edits;
mod statements;
mod tables;

use edits::{Edit, Rules};
use kasen_connect::Inbox;
use kasen_connect::data::Record;
use kasen_connect::plugin::{About, Explain, Result, Setting, Settings, Sink};
use statements::Prepared;
use tables::Tables;

use super::Database;
use super::events::PLACEHOLDER;
use super::url::{self, Server, connected};
use crate::tls;

/// A connection that has been idle for longer may have been closed by the server.
const IDLE: std::time::Duration = std::time::Duration::from_secs(30);

pub struct Upsert {
    server: Server,
    rules: Rules,
}

impl Sink for Upsert {
    const ABOUT: About = About {
        name: "jdbc-sink",
        classes: &["io.confluent.connect.jdbc.JdbcSinkConnector"],
        summary: "Writes structs, or the rows of Debezium's events, to tables of PostgreSQL, MySQL or MariaDB.",
        is_exactly_once: false,
        settings: &[
            url::SETTINGS,
            &[
                Setting::text(
                    "table.name.format",
                    "The table, perhaps after its schema and a dot. A dot in `${topic}` is part of the name.",
                )
                .default("${topic}"),
                Setting::text(
                    "insert.mode",
                    "What is done with a row. With `upsert`, a repeat does no harm.",
                )
                .one_of(&["insert", "upsert", "update"]),
                Setting::text(
                    "pk.mode",
                    "What the key is: none, the record's topic, partition and offset, its key, or fields of \
                 its value.",
                )
                .one_of(&["none", "kafka", "record_key", "record_value"]),
                Setting::list(
                    "pk.fields",
                    "The key's fields, or the names of its columns. Without it, all of the record's key.",
                ),
                Setting::list("fields.whitelist", "The value's only fields to write."),
                Setting::flag(
                    "delete.enabled",
                    "Whether a tombstone or a deletion's event deletes the row, or is a bad record.",
                ),
                Setting::flag("auto.create", "Whether a table that is missing is made."),
                Setting::flag("auto.evolve", "Whether a column that is missing is added."),
                Setting::number("batch.size", 1..=10_000, "The most rows in one statement.").default("1000"),
                Setting::text("quote.sql.identifiers", "Names are always quoted.").one_of(&["always"]),
                Setting::text(
                    "unavailable.value.placeholder",
                    "A value that says that the column is to stay as it is.",
                )
                .default(PLACEHOLDER),
            ],
            tls::SETTINGS,
        ],
    };

    fn configure(settings: &Settings) -> Result<Upsert> {
        Ok(Upsert { server: Server::new(settings)?, rules: Rules::new(settings)? })
    }

    async fn check(&self) -> Result<()> {
        connected!(&self.server, |database| database.execute("SELECT 1", &[]).await.map(drop))
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        loop {
            let records = inbox.receive().await?;
            if records.is_empty() {
                inbox.commit().await?;
                continue;
            }
            connected!(&self.server, |database| self.keep_writing(inbox, database, records).await?);
        }
    }
}

impl Upsert {
    /// Until it has been idle for a while.
    async fn keep_writing<D: Database>(
        &self,
        inbox: &mut Inbox,
        database: &mut D,
        mut records: Vec<Record>,
    ) -> Result<()> {
        let (mut tables, mut used_at) = (Tables::default(), tokio::time::Instant::now());
        loop {
            if !records.is_empty() {
                self.write(inbox, database, &mut tables, &records).await?;
                used_at = tokio::time::Instant::now();
            }
            inbox.commit().await?;
            if used_at.elapsed() > IDLE {
                return Ok(());
            }
            records = inbox.receive().await?;
        }
    }

    async fn write<D: Database>(
        &self,
        inbox: &mut Inbox,
        database: &mut D,
        tables: &mut Tables,
        records: &[Record],
    ) -> Result<()> {
        // Tables are changed first, since in MySQL that would end a transaction.
        let (mut rows, mut sources) = (Vec::new(), Vec::new());
        for record in records {
            match self.prepare(database, tables, record).await {
                Ok(None) => {}
                Ok(Some(row)) => {
                    rows.push(row);
                    sources.push(record);
                }
                Err(cause) => inbox.reject(record, cause).await?,
            }
        }
        match self.commit(database, &rows).await {
            Err(cause) if cause.is_of_record() => {}
            outcome => return outcome,
        }
        // One by one, to find which are to blame. The others are committed, so that a next try does not repeat them.
        for (place, (row, record)) in rows.chunks(1).zip(&sources).enumerate() {
            if let Err(cause) = self.commit(database, row).await
                && let Err(error) = inbox.reject(record, cause).await
            {
                inbox.commit_up_to(sources[place..].iter().copied()).await?;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn prepare<D: Database>(
        &self,
        database: &mut D,
        tables: &mut Tables,
        record: &Record,
    ) -> Result<Option<Prepared>> {
        let edit: Edit = self.rules.edit(record)?;
        let name = edit.table.clone();
        tables.prepare(database, &self.rules, edit).await.within(format_args!("the table {name}"))
    }

    async fn commit<D: Database>(&self, database: &mut D, rows: &[Prepared]) -> Result<()> {
        database.execute("BEGIN", &[]).await?;
        match statements::apply(database, &self.rules, rows).await {
            Err(cause) if cause.is_of_record() => database.execute("ROLLBACK", &[]).await.and(Err(cause)),
            Err(error) => Err(error),
            Ok(()) => database.execute("COMMIT", &[]).await.map(drop),
        }
    }
}

//! Change capture from MySQL and MariaDB: its settings, and the first snapshot.

use kasen_connect::data::{Kind, Value};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Mysql, OWN_SCHEMAS, binlog};
use crate::database::events::{self, Capturing, Origin};

use crate::database::url::{Login, TlsMode};
use crate::database::{Database, TableName};
use crate::tls;

const SOURCE_FIELDS: &[(&str, Kind, bool)] = &[
    ("table", Kind::String, true),
    ("server_id", Kind::Int64, false),
    ("gtid", Kind::String, true),
    ("file", Kind::String, false),
    ("pos", Kind::Int64, false),
    ("row", Kind::Int32, false),
    ("thread", Kind::Int64, true),
    ("query", Kind::String, true),
];
/// The server's variables, as they must be.
const NEEDED: [(&str, &str); 4] = [
    ("log_bin", "1"),
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
];

pub struct Capture {
    pub(super) login: Login,
    pub(super) capturing: Capturing,
    pub(super) replica_id: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub file: String,
    /// Where the log can be read from.
    pub pos: u64,
    /// How many events with rows after that have been sent.
    #[serde(default)]
    pub event: u64,
    /// The server's own id. Another's files have other places.
    pub server: Option<String>,
    /// Whether the snapshot is unfinished.
    #[serde(default)]
    pub snapshot: bool,
}

impl Source for Capture {
    const ABOUT: About = About {
        name: "mysql-cdc",
        classes: &["io.debezium.connector.mysql.MySqlConnector", "io.debezium.connector.mariadb.MariaDbConnector"],
        summary: "Captures the changes of the tables of MySQL or MariaDB from the binary log, as Debezium's events.",
        is_exactly_once: true,
        settings: &[
            &[
                Setting::text(
                    "time.precision.mode",
                    "With `connect`, times end at milliseconds, and a finer one is a bad record.",
                )
                .one_of(&["adaptive_time_microseconds", "connect"]),
            ],
            events::SETTINGS,
            &[
                Setting::number("database.port", 1..=65_535, "Its port.").default("3306"),
                Setting::number(
                    "database.server.id",
                    1..=u32::MAX as i64,
                    "An id that no server or other replica has.",
                )
                .required(),
                Setting::text(
                    "database.ssl.mode",
                    "Whether TLS is used, and what of the server is checked.",
                )
                .one_of(&["preferred", "disabled", "required", "verify_ca", "verify_identity"]),
                Setting::list("database.include.list", "Regular expressions for databases."),
                Setting::list("database.exclude.list", "Or those to leave out."),
                Setting::text("snapshot.locking.mode", "Writers wait only while the snapshot begins.").one_of(&["minimal"]),
                Setting::text(
                    "bigint.unsigned.handling.mode",
                    "`BIGINT UNSIGNED` as int64, beyond which is a bad record, or as a decimal.",
                )
                .one_of(&["long", "precise"]),
                Setting::list(
                    "skipped.operations",
                    "Changes that make no event: creations, updates, deletions. A truncation never makes one.",
                )
                .one_of(&["c", "u", "d", "t"])
                .default("t"),
                Setting::text("include.schema.changes", "A change of a table shows in its events' schemas.").one_of(&["false"]),
                Setting::refused("schema.history.*", "the log itself describes the tables, with binlog_row_metadata=FULL"),
            ],
            tls::SETTINGS,
        ],
    };

    fn configure(settings: &Settings) -> Result<Capture> {
        let mode = TlsMode::named(settings.text("database.ssl.mode")).expect("it is one of those");
        let login = Login {
            host: settings.text("database.hostname").to_owned(),
            port: settings.number("database.port") as u16,
            user: settings.text("database.user").to_owned(),
            password: settings.text("database.password").to_owned(),
            database: None,
            files: mode.files(settings, tls::KEYS)?,
            tls: mode,
            keys: ["database.hostname", "database.password", tls::KEYS[1]],
        };
        if !settings.list("skipped.operations").iter().any(|it| it == "t") {
            return Err(settings
                .fault("skipped.operations", "it must have t, since the log has no rows for a truncation"));
        }
        let connector =
            if settings.text("connector.class").contains("MariaDb") { "mariadb" } else { "mysql" };
        let capturing = Capturing::new(settings, connector, "database", SOURCE_FIELDS)?;
        Ok(Capture { login, capturing, replica_id: settings.number("database.server.id") as u32 })
    }

    async fn check(&self) -> Result<()> {
        let mut database = Mysql::connect(&self.login).await?;
        self.inspect(&mut database).await?;
        database.end_of_log().await.map(drop).of_setting("database.user")
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let (mut database, partition) = (Mysql::connect(&self.login).await?, self.capturing.partition());
        let stored = crate::stored_position::<Position>(outbox, &partition)?;
        let server = Some(self.inspect(&mut database).await?);
        if stored.as_ref().is_some_and(|it| it.server.is_some() && it.server != server) {
            fail!("this is another server than before, whose log has other places; {}", binlog::START_AFRESH);
        }
        if stored.as_ref().is_some_and(|it| it.snapshot) {
            self.capturing.allow_repeats()?;
        }
        self.review_tables(outbox.name(), &mut database).await?;
        let mut position = match stored {
            Some(position) if !position.snapshot => position,
            None if !self.capturing.takes_snapshot => {
                database.end_of_log().await.map(|it| Position { server, ..it })?
            }
            // After an unfinished snapshot, all changes since its first try follow. So a row that was sent and then
            // deleted is not left behind.
            earlier => self.snapshot(outbox, &mut database, earlier, server).await?,
        };
        position.snapshot = false;
        outbox.advance(&partition, json!(position));
        outbox.commit().await?;
        if self.capturing.streams { binlog::follow(&self, outbox, database, position).await } else { Ok(()) }
    }
}

impl Mysql {
    async fn end_of_log(&mut self) -> Result<Position> {
        let is_recent = !self.is_mariadb && self.connection.server_version() >= (8, 2, 0);
        let status = self
            .ask(if is_recent { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }, &[])
            .await?
            .pop();
        let [file, pos] = status.ok_or_else(|| Error::new("the server has no binary log"))?;
        Ok(Position { file, pos: pos.parse()?, event: 0, server: None, snapshot: true })
    }
}

impl Capture {
    pub(super) fn takes(&self, table: &TableName) -> bool {
        !OWN_SCHEMAS.contains(&table.schema.as_deref().unwrap_or_default()) && self.capturing.takes(table)
    }

    pub(super) fn origin(
        &self,
        table: &TableName,
        micros: i64,
        server_id: u32,
        (file, pos): (&str, u64),
        row: i32,
    ) -> Origin {
        let (name, file) = (Value::String(table.name.clone()), Value::String(file.to_owned()));
        let own = vec![
            name,
            Value::Long(server_id.into()),
            Value::Null,
            file,
            Value::Long(pos.cast_signed()),
            Value::Int(row),
            Value::Null,
            Value::Null,
        ];
        Origin { micros, database: table.schema.clone().unwrap_or_default(), sequence: None, own }
    }

    /// Returns the server's id.
    async fn inspect(&self, database: &mut Mysql) -> Result<String> {
        for (name, needed) in NEEDED {
            let [value] = database.ask(&format!("SELECT @@GLOBAL.{name}"), &[]).await?.remove(0);
            if value != needed {
                return Err(Error::setting(
                    "database.hostname",
                    format_args!("the server has {name}={value}, and needs {needed}"),
                ));
            }
        }
        let unique = if database.is_mariadb { "@@server_id" } else { "@@server_uuid" };
        let [id, unique] = database.ask(&format!("SELECT @@server_id, {unique}"), &[]).await?.remove(0);
        if id == self.replica_id.to_string() {
            Err(Error::setting("database.server.id", "it is the server's own"))
        } else {
            Ok(unique)
        }
    }

    pub(super) async fn chosen(&self, database: &mut Mysql) -> Result<Vec<TableName>> {
        let chosen = Vec::from_iter(database.tables(true).await?.into_iter().filter(|it| self.takes(it)));
        crate::database::check_topics(&chosen, TableName::to_string).map(|()| chosen)
    }

    /// Looks for what the log would not tell of the chosen tables.
    async fn review_tables(&self, connector: &str, database: &mut Mysql) -> Result<()> {
        let cascades = "SELECT constraint_schema, table_name, constraint_name FROM information_schema.referential_constraints \
                        WHERE update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL')";
        for [schema, table, key] in database.ask(cascades, &[]).await? {
            let table = TableName::new(&schema, &table);
            if self.takes(&table) {
                tracing::warn!(connector, %table, key, "what a foreign key cascades to is not in the log, and makes no event");
            }
        }
        self.refuse_disguised(database, None).await
    }

    /// Only the catalogue tells MariaDB's own types from `BINARY`. Without `only`, it looks at all chosen tables.
    pub(super) async fn refuse_disguised(
        &self,
        database: &mut Mysql,
        only: Option<&TableName>,
    ) -> Result<()> {
        let mut query = "SELECT table_schema, table_name, column_name, data_type, column_key \
                         FROM information_schema.columns WHERE data_type IN ('uuid', 'inet4', 'inet6')"
            .to_owned();
        let mut parameters = Vec::new();
        if let Some(table) = only {
            query += " AND table_schema = ? AND table_name = ?";
            parameters = vec![table.schema.as_deref(), Some(&*table.name)];
        }
        for [schema, table, column, kind, key] in database.ask(&query, &parameters).await? {
            let table = TableName::new(&schema, &table);
            if self.takes(&table) && (key == "PRI" || self.capturing.shows(&table, &column)) {
                fail!(
                    "the column {table}.{column}: the log has its type {kind} as plain bytes; leave out the \
                 column, or the table if it is of its key"
                );
            }
        }
        Ok(())
    }

    async fn snapshot(
        &self,
        outbox: &mut Outbox,
        database: &mut Mysql,
        earlier: Option<Position>,
        server: Option<String>,
    ) -> Result<Position> {
        // While another connection has the tables locked, the snapshot and the end of the log agree on them.
        let (mut guard, names) = (Mysql::connect(&self.login).await?, self.chosen(database).await?);
        if !names.is_empty() {
            guard.run("SET lock_wait_timeout = 10").await?;
            let locks = Vec::from_iter(names.iter().map(|it| it.quoted::<Mysql>() + " READ")).join(", ");
            guard.run(&format!("LOCK TABLES {locks}")).await.within("cannot lock the tables for a moment")?;
        }
        database.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
        database.run("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
        let (now, mut tables) = (Position { server, ..database.end_of_log().await? }, Vec::new());
        if self.chosen(database).await? != names {
            fail!("a table was made just as the snapshot began");
        }
        for name in names {
            // Until the transaction ends, the table then cannot be altered.
            let from = name.quoted::<Mysql>();
            database.run(&format!("SELECT 1 FROM {from} LIMIT 0")).await?;
            let table = database
                .describe(&name)
                .await?
                .ok_or_else(|| Error::new(format_args!("{name} has no column that may be read")))?;
            tables.push((self.capturing.shape(name, table)?, from));
        }
        guard.run("UNLOCK TABLES").await?;
        let (position, micros) = (earlier.unwrap_or(now), jiff::Timestamp::now().as_microsecond());
        outbox.advance(&self.capturing.partition(), json!(position));
        self.capturing
            .snapshot(outbox, database, &tables, |table| {
                self.origin(table, micros, 0, (&position.file, position.pos), 0)
            })
            .await?;
        database.run("COMMIT").await.map(|()| position)
    }
}

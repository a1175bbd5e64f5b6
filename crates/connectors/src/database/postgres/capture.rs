//! Change capture from PostgreSQL: its settings, and the first snapshot.

use kasen_connect::data::{Kind, Value};
use kasen_connect::plugin::{About, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::slot::Slot;
use super::{Postgres, literal, stream};
use crate::database::TableName;
use crate::database::events::{self, Capturing, Origin, PLACEHOLDER};
use crate::database::url::{Login, TlsMode};

const SOURCE_FIELDS: &[(&str, Kind, bool)] = &[
    ("schema", Kind::String, false),
    ("table", Kind::String, false),
    ("txId", Kind::Int64, true),
    ("lsn", Kind::Int64, true),
    ("xmin", Kind::Int64, true),
    ("origin", Kind::String, true),
    ("origin_lsn", Kind::Int64, true),
];

pub struct Capture {
    pub(super) slot: Slot,
    pub(super) capturing: Capturing,
    pub(super) placeholder: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Every transaction that committed before it has been sent.
    pub lsn: u64,
    /// The server's own id.
    pub system: Option<String>,
    /// Whether the snapshot is unfinished.
    #[serde(default)]
    pub snapshot: bool,
    /// Where the next transaction commits, and how many of its changes have been sent.
    pub within: Option<(u64, u64)>,
}

impl Source for Capture {
    const ABOUT: About = About {
        name: "postgres-cdc",
        classes: &["io.debezium.connector.postgresql.PostgresConnector"],
        summary: "Captures the changes of PostgreSQL's tables from its log, as Debezium's events.",
        is_exactly_once: true,
        settings: &[
            events::SETTINGS,
            &[
                Setting::number("database.port", 1..=65_535, "Its port.").default("5432"),
                Setting::text("database.dbname", "The database.").required(),
                Setting::text("database.sslmode", "Whether TLS is used, and what of the server is checked.")
                    .one_of(&["prefer", "disable", "require", "verify-ca", "verify-full"]),
                Setting::text(
                    "database.sslrootcert",
                    "A PEM file, within `connect.secret.roots`, of the authorities to trust.",
                ),
                Setting::text("database.sslcert", "Another, of a certificate to show."),
                Setting::text("database.sslkey", "Another, of its key."),
                Setting::list("schema.include.list", "Regular expressions for schemas."),
                Setting::list("schema.exclude.list", "Or those to leave out."),
                Setting::text("plugin.name", "The server's own decoder.").one_of(&["pgoutput"]),
                Setting::text(
                    "slot.name",
                    "The replication slot, which is made if it is missing at first. Each connector needs its \
                 own.",
                )
                .default("debezium"),
                Setting::text("slot.drop.on.stop", "The slot outlasts the connector.").one_of(&["false"]),
                Setting::text("publication.name", "The publication.").default("dbz_publication"),
                Setting::text(
                    "publication.autocreate.mode",
                    "Whether one that is missing is made: for all tables, or for those that are chosen.",
                )
                .one_of(&["all_tables", "filtered", "disabled"]),
                Setting::text(
                    "interval.handling.mode",
                    "Intervals as microseconds, of which one with months is a bad record, or as in ISO 8601.",
                )
                .one_of(&["numeric", "string"]),
                Setting::list(
                    "skipped.operations",
                    "Changes that make no event: creations, updates, deletions, truncations.",
                )
                .one_of(&["c", "u", "d", "t", "none"])
                .default("t"),
                Setting::text(
                    "unavailable.value.placeholder",
                    "What stands for a large value that an update has not changed.",
                )
                .default(PLACEHOLDER),
            ],
        ],
    };

    fn configure(settings: &Settings) -> Result<Capture> {
        let tls = TlsMode::named(settings.text("database.sslmode")).expect("it is one of those");
        let login = Login {
            host: settings.text("database.hostname").to_owned(),
            port: settings.number("database.port") as u16,
            user: settings.text("database.user").to_owned(),
            password: settings.text("database.password").to_owned(),
            database: Some(settings.text("database.dbname").to_owned()),
            files: tls.files(settings, ["database.sslrootcert", "database.sslcert", "database.sslkey"])?,
            tls,
            keys: ["database.hostname", "database.password", "database.sslcert"],
        };
        let (slot, capturing) =
            (Slot::new(settings, login)?, Capturing::new(settings, "postgresql", "schema", SOURCE_FIELDS)?);
        Ok(Capture {
            slot,
            capturing,
            placeholder: settings.text("unavailable.value.placeholder").to_owned(),
        })
    }

    async fn check(&self) -> Result<()> {
        self.slot.check(&Postgres::connect(&self.slot.login).await?).await
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let (mut database, partition) =
            (Postgres::connect(&self.slot.login).await?, self.capturing.partition());
        let stored = crate::stored_position::<Position>(outbox, &partition)?;
        if !self.capturing.streams && stored.as_ref().is_some_and(|it| !it.snapshot) {
            return Ok(());
        }
        if stored.as_ref().is_some_and(|it| it.snapshot) {
            self.capturing.allow_repeats()?;
        }
        self.slot.publish(&mut database, &self.capturing).await?;
        let mut position = match stored {
            _ if !self.capturing.streams => self
                .slot
                .begin(&database, None)
                .await
                .map(|()| Position { snapshot: true, ..Position::default() })?,
            // The rows are read again as they are now, and then all changes since the first try. So a row that was sent
            // and then deleted is not left behind.
            Some(position) if position.snapshot => {
                self.slot.verify(&database, &position).await?;
                self.slot.begin(&database, None).await.map(|()| position)?
            }
            Some(position) => self.slot.verify(&database, &position).await.map(|()| position)?,
            None => self.slot.open(&database, self.capturing.takes_snapshot).await?,
        };
        outbox.advance(&partition, json!(position));
        if std::mem::take(&mut position.snapshot) {
            self.snapshot(outbox, &mut database, position.lsn).await?;
            outbox.advance(&partition, json!(position));
        }
        outbox.commit().await?;
        if self.capturing.streams { stream::follow(&self, outbox, database, position).await } else { Ok(()) }
    }
}

impl Capture {
    pub(super) fn origin(
        &self,
        table: &TableName,
        micros: i64,
        transaction: Option<u32>,
        (last, lsn): (Option<u64>, u64),
    ) -> Origin {
        let (schema, name) = (table.schema.clone().unwrap_or_default(), table.name.clone());
        let transaction = transaction.map_or(Value::Null, |it| Value::Long(it.into()));
        Origin {
            micros,
            database: self.slot.login.database.clone().unwrap_or_default(),
            sequence: Some(
                last.map_or_else(|| format!("[null,\"{lsn}\"]"), |last| format!("[\"{last}\",\"{lsn}\"]")),
            ),
            own: vec![
                Value::String(schema),
                Value::String(name),
                transaction,
                Value::Long(lsn.cast_signed()),
                Value::Null,
                Value::Null,
                Value::Null,
            ],
        }
    }

    /// The connection is in the snapshot's transaction, which this ends.
    async fn snapshot(&self, outbox: &mut Outbox, database: &mut Postgres, lsn: u64) -> Result<()> {
        let mut tables = Vec::new();
        for published in
            self.slot.tables(database).await?.into_iter().filter(|it| self.capturing.takes(&it.name))
        {
            // A table that is rewritten looks empty to an earlier snapshot.
            let name = published.name.quoted::<Postgres>();
            database.run(&format!("LOCK TABLE {name} IN ACCESS SHARE MODE")).await?;
            let query = format!(
                "SELECT 1 FROM pg_class WHERE oid = {}::regclass AND relfilenode <> pg_relation_filenode(oid)",
                literal(&name)
            );
            if !database.ask::<1>(&query).await?.is_empty() {
                fail!("{} was rewritten just as the snapshot began", published.name);
            }
            let mut table = database.table(published.id, false).await?;
            table
                .columns
                .retain(|it| published.columns.as_ref().is_none_or(|names| names.contains(&it.name)));
            let only = if published.is_partitioned { "" } else { "ONLY " };
            let from = format!("{only}{name} WHERE {}", published.filter.as_deref().unwrap_or("true"));
            tables.push((self.capturing.shape(published.name, table)?, from));
        }
        let micros = jiff::Timestamp::now().as_microsecond();
        self.capturing
            .snapshot(outbox, database, &tables, |table| self.origin(table, micros, None, (None, lsn)))
            .await?;
        database.run("COMMIT").await
    }
}

//! The replication slot, and the publication.

use std::collections::BTreeSet;
use std::time::Duration;

use kasen_connect::fail;
use kasen_connect::plugin::{Error, Explain, Result, Settings};
use pgwire_replication::{Lsn, ReplicationClient, ReplicationConfig};

use super::capture::Position;
use super::{OPTIONS, Postgres, literal, tls_of};
use crate::database::events::Capturing;
use crate::database::url::Login;
use crate::database::{Database, TableName, in_time};

const START_AFRESH: &str =
    "changes may have been missed. To start afresh, stop the connector and delete its offsets";
const WAITING_EVENTS: usize = 256;

pub struct Slot {
    pub(super) login: Login,
    name: String,
    publication: String,
    autocreation: String,
}

pub(super) struct Published {
    pub id: u32,
    pub name: TableName,
    pub is_partitioned: bool,
    pub columns: Option<Vec<String>>,
    pub filter: Option<String>,
}

fn lsn(text: &str) -> Result<u64> {
    Ok(Lsn::parse(text)?.as_u64())
}

impl Slot {
    pub(super) fn new(settings: &Settings, login: Login) -> Result<Slot> {
        let name = |key| {
            let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_';
            let name = Some(settings.text(key))
                .filter(|it| it.len() <= Postgres::LONGEST_NAME && it.bytes().all(is_plain));
            name.map(str::to_owned)
                .ok_or_else(|| settings.fault(key, "it has up to 63 small letters, digits and underscores"))
        };
        let autocreation = settings.text("publication.autocreate.mode").to_owned();
        Ok(Slot { login, name: name("slot.name")?, publication: name("publication.name")?, autocreation })
    }

    /// It is not streaming yet.
    pub(super) async fn connect(&self, start: u64) -> Result<ReplicationClient> {
        let Login { host, port, user, password, database, .. } = self.login.clone();
        let config = ReplicationConfig::new(
            host,
            user,
            password,
            database.unwrap_or_default(),
            Postgres::quote(&self.name),
            &*self.publication,
        );
        let config = config
            .with_port(port)
            .with_tls(tls_of(&self.login))
            .with_options(OPTIONS)
            .with_application_name("Kasen");
        let config = config.with_start_lsn(Lsn::from_u64(start)).with_buffer_size(WAITING_EVENTS);
        let config = config
            .with_status_interval(Duration::from_millis(500))
            .with_wakeup_interval(Duration::from_secs(5));
        Ok(in_time(ReplicationClient::connect_gated(config)).await??)
    }

    pub(super) async fn check(&self, database: &Postgres) -> Result<()> {
        let query = format!(
            "SELECT current_setting('wal_level'), EXISTS (SELECT FROM pg_publication WHERE pubname = {})",
            literal(&self.publication)
        );
        let [level, is_published] = database.ask(&query).await?.remove(0);
        if level != "logical" {
            return Err(Error::setting(
                "database.hostname",
                format_args!("the server has wal_level={level}; restart it with wal_level=logical"),
            ));
        } else if is_published != "t" && self.autocreation == "disabled" {
            return Err(Error::setting(
                "publication.name",
                "there is no such publication, and publication.autocreate.mode is disabled",
            ));
        }
        async { Result::Ok(self.connect(0).await?.identify_system().await.map(drop)?) }
            .await
            .of_setting("database.user")
    }

    /// A table that is chosen and not published would silently give nothing. Returns those that it has added.
    pub(super) async fn publish(
        &self,
        database: &mut Postgres,
        capturing: &Capturing,
    ) -> Result<Vec<TableName>> {
        let (name, mut chosen) = (Postgres::quote(&self.publication), database.tables(true).await?);
        chosen.retain(|it| capturing.takes(it));
        // The log names either a partitioned table or its partitions, as the publication has it.
        let partitions = partitions(database).await?;
        let is_root = |table: &TableName| partitions.iter().any(|(root, _)| root == table);
        let lists_roots = capturing.lists_tables() && chosen.iter().any(is_root);
        let is_apart = |(root, own): &&(TableName, TableName)| {
            capturing.lists_tables() && !capturing.takes(root) && capturing.takes(own)
        };
        chosen.extend(partitions.iter().filter(is_apart).map(|(_, own)| own.clone()));
        crate::database::check_topics(&chosen, TableName::to_string)?;
        let query = format!("SELECT 1 FROM pg_publication WHERE pubname = {}", literal(&self.publication));
        if database.ask::<1>(&query).await?.is_empty() {
            let scope = match &*self.autocreation {
                "all_tables" => "FOR ALL TABLES",
                "filtered" => "",
                _ => fail!("there is no publication {}", self.publication),
            };
            let options = if lists_roots { "WITH (publish_via_partition_root)" } else { "" };
            database
                .run(&format!("CREATE PUBLICATION {name} {scope} {options}"))
                .await
                .of_setting("publication.autocreate.mode")?;
        }
        let query = format!(
            "SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = {}",
            literal(&self.publication)
        );
        let published = BTreeSet::from_iter(
            database.ask(&query).await?.iter().map(|[schema, name]| TableName::new(schema, name)),
        );
        let mut added = Vec::new();
        for table in chosen.into_iter().filter(|it| !published.contains(it)) {
            let kin = partitions.iter().filter_map(|(root, own)| {
                if *root == table { Some(own) } else { (*own == table).then_some(root) }
            });
            let stand_ins = Vec::from_iter(kin.filter(|it| published.contains(*it)));
            match (stand_ins.first(), &*self.autocreation) {
                (Some(other), _)
                    if capturing.lists_tables() && !stand_ins.iter().any(|it| capturing.takes(it)) =>
                {
                    fail!(
                        "{table} is chosen, and the publication {} gives its changes as those of {other}; change \
                 its publish_via_partition_root, or table.include.list",
                        self.publication
                    )
                }
                (Some(_), _) => {}
                _ if !database.may_be_published(&table).await? => {}
                (None, "filtered") => {
                    database
                        .run(&format!("ALTER PUBLICATION {name} ADD TABLE {}", table.quoted::<Postgres>()))
                        .await?;
                    added.push(table);
                }
                _ if capturing.takes_every_table() => {}
                _ => fail!(
                    "{table} is chosen, and is not in the publication {}; add it there",
                    self.publication
                ),
            }
        }
        Ok(added)
    }

    pub(super) async fn tables(&self, database: &Postgres) -> Result<Vec<Published>> {
        // Older servers have no lists of columns and no filters.
        let query = format!(
            "SELECT c.oid, schemaname, tablename, relkind, to_jsonb(p) -> 'attnames', to_jsonb(p) ->> 'rowfilter' FROM pg_publication_tables p \
             JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename WHERE pubname = {} ORDER BY 2, 3",
            literal(&self.publication)
        );
        let read = |[id, schema, name, kind, columns, filter]: [String; 6]| {
            let (columns, filter) =
                (serde_json::from_str(&columns).ok(), Some(filter).filter(|it| !it.is_empty()));
            Ok(Published {
                id: id.parse()?,
                name: TableName::new(&schema, &name),
                is_partitioned: kind == "p",
                columns,
                filter,
            })
        };
        database.ask(&query).await?.into_iter().map(read).collect()
    }

    /// Whether it is lost, and how far it has been confirmed.
    async fn state(&self, database: &Postgres) -> Result<Option<(bool, u64)>> {
        let query = format!(
            "SELECT plugin = 'pgoutput' AND database = current_database(), to_jsonb(s) ->> 'wal_status', confirmed_flush_lsn \
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(&self.name)
        );
        match database.ask::<3>(&query).await?.pop() {
            Some([fits, ..]) if fits != "t" => {
                Err(Error::setting("slot.name", "that slot is of another database or decoder"))
            }
            Some([_, status, confirmed]) => Ok(Some((status == "lost", lsn(&confirmed)?))),
            None => Ok(None),
        }
    }

    /// For a connector without a position. With a snapshot, it leaves the connection in that transaction.
    pub(super) async fn open(&self, database: &Postgres, with_snapshot: bool) -> Result<Position> {
        let (mut link, state) = (self.connect(0).await?, self.state(database).await?);
        let system = Some(link.identify_system().await?.system_id);
        let command = match state {
            Some((true, _)) => fail!("the slot {} is lost; drop it with pg_drop_replication_slot", self.name),
            Some((_, lsn)) if !with_snapshot => return Ok(Position { lsn, system, ..Position::default() }),
            // Only a new slot gives a snapshot with its place in the log. The one that is there then starts from that.
            Some(_) => format!("kasen_{:016x} TEMPORARY", rand::random::<u64>()),
            None => Postgres::quote(&self.name),
        };
        let answer = link
            .simple_query(&format!("CREATE_REPLICATION_SLOT {command} LOGICAL pgoutput EXPORT_SNAPSHOT"))
            .await
            .within("cannot make a slot")?;
        let text = |place: usize| {
            answer
                .first()
                .and_then(|row| row.get(place)?.as_deref())
                .map(String::from_utf8_lossy)
                .unwrap_or_default()
        };
        if with_snapshot {
            self.begin(database, Some(&text(2))).await?;
        }
        Ok(Position { lsn: lsn(&text(1))?, system, snapshot: with_snapshot, within: None })
    }

    /// With row security on, a table could silently show only a part of itself.
    pub(super) async fn begin(&self, database: &Postgres, snapshot: Option<&str>) -> Result<()> {
        let import =
            snapshot.map(|it| format!("SET TRANSACTION SNAPSHOT {};", literal(it))).unwrap_or_default();
        let limits = "SET LOCAL row_security = off; SET LOCAL statement_timeout = 0; SET LOCAL \
                 idle_in_transaction_session_timeout = 0";
        database.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {import} {limits}")).await
    }

    /// Fails unless the slot still has every change after the position.
    pub(super) async fn verify(&self, database: &Postgres, position: &Position) -> Result<()> {
        let (server, name) = (self.connect(0).await?.identify_system().await?, &self.name);
        match self.state(database).await? {
            _ if position.system.as_ref().is_some_and(|it| *it != server.system_id) => {
                fail!("this is another server than before; {START_AFRESH}")
            }
            None => fail!("the replication slot {name} is gone; {START_AFRESH}"),
            Some((true, _)) => fail!(
                "the replication slot {name} is lost, since the server has removed its log; \
                 {START_AFRESH}, and drop the slot"
            ),
            Some((_, confirmed)) if confirmed > position.lsn => {
                fail!("the replication slot {name} has been made anew or read by another; {START_AFRESH}")
            }
            _ if server.xlogpos.as_u64() < position.lsn => {
                fail!("the server's log ends before the connector's position; {START_AFRESH}")
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn retained_bytes(&self, database: &Postgres) -> Result<u64> {
        let query = format!(
            "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn \
             FROM pg_replication_slots WHERE slot_name = {}",
            literal(&self.name)
        );
        Ok(in_time(database.ask(&query)).await??.pop().and_then(|[bytes]| bytes.parse().ok()).unwrap_or(0))
    }
}

impl Postgres {
    /// Not if it has just been dropped, or is partitioned and has no partition yet.
    async fn may_be_published(&self, table: &TableName) -> Result<bool> {
        let query = format!(
            "SELECT 1 FROM pg_class WHERE oid = to_regclass({}) AND (relkind = 'r' OR relhassubclass)",
            literal(&table.quoted::<Postgres>())
        );
        Ok(!self.ask::<1>(&query).await?.is_empty())
    }
}

/// Each after the table at the top of its tree.
async fn partitions(database: &Postgres) -> Result<Vec<(TableName, TableName)>> {
    let query = "SELECT rn.nspname, r.relname, cn.nspname, c.relname FROM pg_class c JOIN pg_namespace cn ON cn.oid = c.relnamespace \
                 JOIN pg_class r ON r.oid = pg_partition_root(c.oid) JOIN pg_namespace rn ON rn.oid = r.relnamespace \
                 WHERE c.relispartition AND c.relkind = 'r'";
    let pair = |[a, b, c, d]: &[String; 4]| (TableName::new(a, b), TableName::new(c, d));
    Ok(database.ask(query).await?.iter().map(pair).collect())
}

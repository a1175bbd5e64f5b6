//! Asking tables for their new rows, with the settings of Confluent's JDBC source.

mod mark;
mod read;

use std::time::Duration;

use kasen_connect::Outbox;
use kasen_connect::plugin::{About, Explain, Result, Setting, Settings, Source};

use super::form::Modes;
use super::url::{self, Server, connected};
use super::{Database, TableName};
use crate::tls;

const COUNTER: &str = "incrementing.column.name";
const CLOCK: &str = "timestamp.column.name";

pub struct Poll {
    server: Server,
    settings: Settings,
    modes: Modes,
}

/// A table, or the query.
struct Origin {
    name: String,
    from: String,
    table: Option<TableName>,
}

impl Source for Poll {
    const ABOUT: About = About {
        name: "jdbc-source",
        classes: &["io.confluent.connect.jdbc.JdbcSourceConnector"],
        summary: "Asks tables of PostgreSQL, MySQL or MariaDB for rows that are new or changed. It sees no deletion.",
        is_exactly_once: true,
        settings: &[
            url::SETTINGS,
            &[
                Setting::text(
                    "mode",
                    "How new rows are known: by a number that grows, a time, or both. `bulk` reads all each \
                 time.",
                )
                .one_of(&["bulk", "incrementing", "timestamp", "timestamp+incrementing"]),
                Setting::text(COUNTER, "That number's column. It must be unique, and never null."),
                Setting::list(
                    CLOCK,
                    "That time's column, or several, of which the first that is not null counts.",
                ),
                Setting::number(
                    "timestamp.delay.interval.ms",
                    0..=i32::MAX as i64,
                    "How old a row must be. It must outlast the writers' transactions.",
                )
                .default("0"),
                Setting::number(
                    "timestamp.initial",
                    -1..=253_402_300_799_000,
                    "Where to begin, in milliseconds since 1970. -1 is now. Without it, with all rows.",
                ),
                Setting::list("table.whitelist", "The tables. Without it, all of the connection's schema."),
                Setting::list("table.blacklist", "Or those to leave out."),
                Setting::text("query", "Or else a query to read."),
                Setting::text(
                    "topic.prefix",
                    "A table's topic is this and its name. A query's is this alone.",
                ),
                Setting::number("poll.interval.ms", 1..=i32::MAX as i64, "The pause between two rounds.")
                    .default("5000"),
                Setting::text("numeric.mapping", "Decimals stay decimals.").one_of(&["none"]),
                Setting::text(
                    "validate.non.null",
                    "A column for a mode that allows nulls is refused, unless this is false.",
                )
                .one_of(&["true", "false"]),
                Setting::text(
                    "timestamp.granularity",
                    "Times as in Debezium's events, or as Kafka Connect's, in which one finer than \
                 milliseconds is a bad record.",
                )
                .one_of(&["exact", "connect_logical"]),
                Setting::refused("batch.max.rows", "rows are streamed, and committed at intervals"),
            ],
            tls::SETTINGS,
        ],
    };

    fn configure(settings: &Settings) -> Result<Poll> {
        let mode = settings.text("mode");
        for (key, word) in [(COUNTER, "incrementing"), (CLOCK, "timestamp")] {
            if settings.optional(key).is_some() != mode.contains(word) {
                return Err(
                    settings.fault(key, format_args!("it is needed in a mode with {word}, and only then"))
                );
            }
        }
        if let [_, second, ..] = Vec::from_iter(
            ["query", "table.whitelist", "table.blacklist"]
                .into_iter()
                .filter(|it| settings.optional(it).is_some()),
        )[..]
        {
            return Err(
                settings.fault(second, "only one of query, table.whitelist and table.blacklist can be given")
            );
        } else if settings.optional("query").is_some() {
            settings.topic("topic.prefix")?;
        }
        for (key, unset) in [("timestamp.delay.interval.ms", "0"), ("timestamp.initial", "")] {
            if !mode.contains("timestamp") && settings.text(key) != unset {
                return Err(settings.fault(key, "it goes only with a mode with timestamp"));
            }
        }
        match mode {
            "bulk" => crate::may_repeat(settings, "the mode bulk sends all rows in each round")?,
            "incrementing" => crate::may_repeat(
                settings,
                "the mode incrementing misses a row that commits after one with a higher number",
            )?,
            _ => {}
        }
        let has_connect_times = settings.text("timestamp.granularity") == "connect_logical";
        let modes = Modes {
            has_connect_times,
            has_micro_times: true,
            has_text_intervals: true,
            has_precise_unsigned: true,
            ..Modes::default()
        };
        Ok(Poll { server: Server::new(settings)?, settings: settings.clone(), modes })
    }

    fn most_tasks(&self) -> usize {
        match self.settings.list("table.whitelist").len() {
            _ if self.settings.optional("query").is_some() => 1,
            0 => usize::MAX,
            count => count,
        }
    }

    async fn check(&self) -> Result<()> {
        connected!(&self.server, |database| {
            for origin in self.origins(database).await? {
                self.columns(database, &origin).await?;
            }
            Ok(())
        })
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let ((task, tasks), pause) =
            (outbox.task(), self.settings.millis("poll.interval.ms").unwrap_or(Duration::ZERO));
        let is_listed = self.settings.optional("table.whitelist").is_some();
        loop {
            connected!(&self.server, |database| {
                for (place, origin) in self.origins(database).await?.into_iter().enumerate() {
                    // Tables come and go, and none may change hands.
                    let share = if is_listed {
                        place
                    } else {
                        crc_fast::crc32_iscsi(origin.name.as_bytes()) as usize
                    };
                    if share % tasks == task {
                        self.read(outbox, database, &origin).await.within(&origin.name)?;
                    }
                }
            });
            tokio::time::sleep(pause).await;
        }
    }
}

impl Poll {
    async fn origins<D: Database>(&self, database: &mut D) -> Result<Vec<Origin>> {
        if let Some(query) = self.settings.optional("query") {
            return Ok(vec![Origin {
                name: "query".to_owned(),
                from: format!("({}\n) polled", query.trim().trim_end_matches(';')),
                table: None,
            }]);
        }
        let (mut tables, excluded) = (
            Vec::from_iter(self.settings.list("table.whitelist").iter().map(|it| TableName::parse(it))),
            self.settings.list("table.blacklist"),
        );
        if tables.is_empty() {
            tables = database.tables(false).await?;
            tables.retain(|it| !excluded.contains(&it.name) && !excluded.contains(&it.to_string()));
        }
        super::check_topics(&tables, |it| it.name.clone())?;
        Ok(tables
            .into_iter()
            .map(|it| Origin { name: it.name.clone(), from: it.quoted::<D>(), table: Some(it) })
            .collect())
    }
}

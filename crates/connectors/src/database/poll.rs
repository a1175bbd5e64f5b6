//! Asking tables for their new rows, with the settings of Confluent's JDBC source.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kasen_connect::data::{Data, Field, Kind, Record, Schema, Value};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::form::{Form, Modes, civil, civil_text};
use super::url::{self, Server, connected};
use super::{Cell, Column, Database, TableName, topic_name};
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

/// Of the last row that was sent.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Mark {
    #[serde(skip_serializing_if = "Option::is_none")]
    incrementing: Option<i64>,
    /// Milliseconds since 1970, and then the nanoseconds within the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp_nanos: Option<i32>,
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

    /// With the schema of a row, and the places of the counter and of the clocks.
    async fn columns(
        &self,
        database: &mut impl Database,
        origin: &Origin,
    ) -> Result<(Vec<Column>, Schema, Option<usize>, Vec<usize>)> {
        let columns = match &origin.table {
            Some(name) => {
                database
                    .describe(name)
                    .await?
                    .ok_or_else(|| {
                        Error::setting("table.whitelist", format_args!("there is no table {name}"))
                    })?
                    .columns
            }
            None => {
                database.columns_of(&format!("SELECT * FROM {}", origin.from)).await.of_setting("query")?
            }
        };
        let find = |key, name: &str, fits: fn(&Form) -> bool| {
            let place = columns
                .iter()
                .position(|it| it.name == name)
                .or_else(|| columns.iter().position(|it| it.name.eq_ignore_ascii_case(name)));
            place.filter(|place| fits(&columns[*place].form)).ok_or_else(|| {
                Error::setting(
                    key,
                    format_args!("{} has no such column {name} of a fitting type", origin.name),
                )
            })
        };
        let is_whole = |it: &Form| {
            matches!(
                it,
                Form::Int16 | Form::Int32 | Form::Int64 | Form::Unsigned64 | Form::Decimal(Some((_, 0)))
            )
        };
        let counter =
            self.settings.optional(COUNTER).map(|name| find(COUNTER, name, is_whole)).transpose()?;
        let clocks = self
            .settings
            .list(CLOCK)
            .iter()
            .map(|name| find(CLOCK, name, |it| matches!(it, Form::Timestamp(_) | Form::ZonedTimestamp(_))))
            .collect::<Result<Vec<_>>>()?;
        for (key, places) in [(COUNTER, counter.as_slice()), (CLOCK, &clocks)] {
            let may_be_null = !places.is_empty() && places.iter().all(|place| columns[*place].is_optional);
            if may_be_null && origin.table.is_some() && self.settings.flag("validate.non.null") {
                return Err(Error::setting(
                    key,
                    format_args!(
                        "in {} it may be null, and such a row would never be read; make it NOT NULL",
                        origin.name
                    ),
                ));
            }
        }
        let field = |it: &Column| {
            let schema = it.form.schema(&self.modes).map_err(|cause| {
                Error::new(format_args!(
                    "the column {}.{}: {cause}; cast it in a query",
                    origin.name, it.name
                ))
            })?;
            Ok(Field::new(&*it.name, schema.optional(it.is_optional)))
        };
        let schema =
            Schema::of(Kind::Struct(columns.iter().map(field).collect::<Result<_>>()?)).named(&origin.name);
        Ok((columns, schema, counter, clocks))
    }

    async fn read<D: Database>(&self, outbox: &mut Outbox, database: &mut D, origin: &Origin) -> Result<()> {
        let (columns, schema, counter, clocks) = self.columns(database, origin).await?;
        let (schema, prefix) = (Arc::new(schema), self.settings.text("topic.prefix"));
        let (partition, topic) = match &origin.table {
            Some(table) => (
                json!({ "protocol": "1", "table": table.to_string() }),
                topic_name(&format!("{prefix}{}", table.name)),
            ),
            None => (json!({ "query": "query" }), prefix.to_owned()),
        };
        let stored = outbox
            .position(&partition)
            .cloned()
            .map(serde_json::from_value)
            .transpose()
            .within("its offset")?;
        let mut mark: Mark = stored.unwrap_or_default();
        let latest = if clocks.is_empty() { None } else { Some(self.latest(database).await?) };
        if let (None, Some(latest), Ok(initial)) =
            (stored, latest, self.settings.text("timestamp.initial").parse())
        {
            mark = if initial == -1 {
                Mark::at(None, Some(latest))?
            } else {
                Mark { timestamp: Some(initial), ..mark }
            };
        }
        let name = |place: &usize| D::quote(&columns[*place].name);
        let clock = latest
            .map(|it| (format!("COALESCE({})", Vec::from_iter(clocks.iter().map(name)).join(", ")), it));
        let clock =
            clock.map(|(all, latest)| (if let [only] = &clocks[..] { name(only) } else { all }, latest));
        let query = format!(
            "SELECT {} FROM {} {}",
            super::listed::<D>(&columns),
            origin.from,
            mark.conditions(counter.as_ref().map(name), clock)?
        );
        let (topic, is_bulk) = (Arc::<str>::from(topic), counter.is_none() && clocks.is_empty());
        let each = async |cells: &[Cell<'_>]| {
            let text = |place: &usize| cells[*place].map(String::from_utf8_lossy);
            let time = clocks.iter().find_map(text).map(|it| civil(&it.replace("+00", ""))).transpose()?;
            let next = Mark::at(
                counter.as_ref().and_then(text).map(|it| it.parse()).transpose().of_setting(COUNTER)?,
                time,
            )?;
            // Rows that agree in their mark are committed together, since it cannot say how many of them were sent.
            if (is_bulk || next != mark) && outbox.is_due() {
                outbox.advance(&partition, if is_bulk { json!(null) } else { json!(mark) });
                outbox.commit().await?;
            }
            mark = next;
            let read = |(column, cell): (&Column, &Cell<'_>)| {
                cell.map_or(Ok(Value::Null), |it| column.form.read(it, &self.modes))
                    .within(format_args!("the column {}", column.name))
            };
            match columns.iter().zip(cells).map(read).collect::<Result<Vec<_>>>() {
                Ok(row) => {
                    outbox.send(Record::new(topic.clone(), Data::new(schema.clone(), schema.fill(row)))).await
                }
                Err(cause) => {
                    outbox
                        .reject(
                            json!(Vec::from_iter((0..cells.len()).map(|it| text(&it))))
                                .to_string()
                                .as_bytes(),
                            cause,
                        )
                        .await
                }
            }
        };
        database.scan(&query, each).await?;
        if mark != Mark::default() {
            outbox.advance(&partition, json!(mark));
        }
        outbox.commit().await
    }

    /// Rows before it may be read. It is in whole seconds, since a column may round its times down to those.
    async fn latest(&self, database: &mut impl Database) -> Result<DateTime> {
        let mut now = None;
        let take = async |cells: &[Cell<'_>]| {
            civil(&String::from_utf8_lossy(cells[0].unwrap_or_default())).map(|it| now = Some(it))
        };
        database.scan("SELECT LOCALTIMESTAMP(6)", take).await?;
        let Some(now) = now else { fail!("the server does not tell the time") };
        let latest = now
            .checked_sub(SignedDuration::from_millis(self.settings.number("timestamp.delay.interval.ms")))?;
        Ok(latest.checked_sub(SignedDuration::from_nanos(latest.subsec_nanosecond().into()))?)
    }
}

impl Mark {
    fn at(incrementing: Option<i64>, time: Option<DateTime>) -> Result<Mark> {
        let nanos = time.map(|it| TimeZone::UTC.to_timestamp(it)).transpose()?.map(|it| it.as_nanosecond());
        let (timestamp, timestamp_nanos) =
            nanos.map(|it| (it.div_euclid(1_000_000) as i64, it.rem_euclid(1_000_000_000) as i32)).unzip();
        Ok(Mark { incrementing, timestamp, timestamp_nanos })
    }

    /// What follows `FROM`. Its numbers and times are spelled here, so no text of a row's reaches it.
    fn conditions(&self, counter: Option<String>, clock: Option<(String, DateTime)>) -> Result<String> {
        let literal = |time: DateTime| format!("'{}'", civil_text(time.date(), Some(time.time())));
        let nanos = self.timestamp.map(|millis| {
            i128::from(millis) * 1_000_000 + i128::from(self.timestamp_nanos.unwrap_or(0) % 1_000_000)
        });
        let since = nanos
            .map(jiff::Timestamp::from_nanosecond)
            .transpose()?
            .map(|it| literal(TimeZone::UTC.to_datetime(it)));
        let beyond = counter.as_ref().map(|name| {
            self.incrementing.map_or(format!("{name} IS NOT NULL"), |last| format!("{name} > {last}"))
        });
        let Some((clock, latest)) = clock else {
            return Ok(beyond
                .zip(counter)
                .map(|(beyond, name)| format!("WHERE {beyond} ORDER BY {name}"))
                .unwrap_or_default());
        };
        let later = match (since, beyond) {
            (Some(since), Some(beyond)) => format!("{clock} >= {since} AND ({clock} > {since} OR {beyond})"),
            (Some(since), None) => format!("{clock} > {since}"),
            (None, _) => "1 = 1".to_owned(),
        };
        Ok(format!(
            "WHERE {later} AND {clock} < {} ORDER BY {clock}{}",
            literal(latest),
            counter.map(|it| format!(", {it}")).unwrap_or_default()
        ))
    }
}

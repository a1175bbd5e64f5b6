//! One round over one table.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use kasen_connect::data::{Data, Field, Kind, Record, Schema, Value};
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::{Outbox, fail};
use serde_json::json;

use super::mark::Mark;
use super::{CLOCK, COUNTER, Origin, Poll};
use crate::database::form::{Form, civil};
use crate::database::{Cell, Column, Database, listed, topic_name};

impl Poll {
    /// With the schema of a row, and the places of the counter and of the clocks.
    pub(super) async fn columns(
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

    pub(super) async fn read<D: Database>(
        &self,
        outbox: &mut Outbox,
        database: &mut D,
        origin: &Origin,
    ) -> Result<()> {
        let (columns, schema, counter, clocks) = self.columns(database, origin).await?;
        let (schema, prefix) = (Arc::new(schema), self.settings.text("topic.prefix"));
        let (partition, topic) = match &origin.table {
            Some(table) => (
                json!({ "protocol": "1", "table": table.to_string() }),
                topic_name(&format!("{prefix}{}", table.name)),
            ),
            None => (json!({ "query": "query" }), prefix.to_owned()),
        };
        let stored = crate::stored_position(outbox, &partition)?;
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
            listed::<D>(&columns),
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

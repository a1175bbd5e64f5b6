//! Rows that are given one by one: `INSERT INTO ... VALUES`, and those that come as JSON.

use bytes::Bytes;
use itertools::Itertools;
use kasen_streams::RawRecord;

use super::{Context, Need};
use crate::catalog::{Role, Source, SourceKind};
use crate::check::{Checker, Scope, is_reserved};
use crate::error::{Outcome, flaw, suggestion};
use crate::format::{Writer, json};
use crate::run::record_time;
use crate::syntax::ast::{Name, Node};
use crate::{Field, Reason, Result, Row, Type, Value, clock, decimal, eval, refuse};

/// Turns rows into the records of one stream or table.
pub struct Insertion {
    pub topic: String,
    source: Source,
    /// The key's, the value's, and `ROWTIME`.
    fields: Vec<Field>,
    key_count: usize,
    writers: [Writer; 2],
}

impl Context<'_> {
    pub fn insertion(&self, target: &Name) -> Result<Insertion> {
        let source = self.catalog.source(target)?;
        if source.is_read_only {
            refuse!(ReadOnly at target.at, "{target} is a SOURCE {}, which is only read", source.kind);
        } else if source.window.is_some() {
            refuse!(Mismatch at target.at, "the keys of {target} have windows, which a row cannot give");
        }
        self.cluster.require(Need::Write, &source.topic)?;
        self.existing_topic(&source.topic)?;
        let ([key_id, value_id], key, value) =
            (self.writing_schemas(source, true)?, source.key(), source.value());
        Ok(Insertion {
            topic: source.topic.clone(),
            source: (**source).clone(),
            key_count: key.columns.len(),
            writers: [
                Writer::new(&key, key_id, self.registry)?,
                Writer::new(&value, value_id, self.registry)?,
            ],
            fields: [key.columns, value.columns, vec![Field::new("ROWTIME", Type::Bigint)]].concat(),
        })
    }

    /// Returns the topic, and the record for it.
    pub fn insert_values(
        &self,
        target: &Name,
        names: &[Name],
        values: &[Node],
    ) -> Result<(String, RawRecord)> {
        let insertion = self.insertion(target)?;
        let all =
            insertion.source.columns.iter().map(|it| Name { text: it.field.name.clone(), at: target.at });
        let names = if names.is_empty() { all.collect() } else { names.to_vec() };
        let places = names.iter().map(|name| insertion.place(name)).collect::<Result<Vec<_>>>()?;
        if let Some(name) = names.iter().duplicates_by(|name| &name.text).next() {
            refuse!(DuplicateColumn at name.at, "{name} is given twice");
        } else if names.len() != values.len() {
            refuse!(Mismatch at target.at, "there are {} values for {} columns", values.len(), names.len());
        }
        let mut row = vec![Value::Null; insertion.fields.len()];
        for (place, node) in places.into_iter().zip(values) {
            let (expr, Field { name, of }) = (
                Checker::new(self.catalog, &Scope::default(), "VALUES").check(node)?,
                &insertion.fields[place],
            );
            let value = eval::constant(&expr).map_err(|error| error.at(node.at))?;
            row[place] = assigned(value, &expr.of, of)
                .map_err(|flaw| Reason::Mismatch.because(flaw.within(name)).at(node.at))?;
        }
        let record = insertion.record(row).map_err(|flaw| Reason::Mismatch.because(flaw).at(target.at))?;
        Ok((insertion.topic, record))
    }
}

impl Insertion {
    fn place(&self, name: &Name) -> Result<usize> {
        let known = self.source.columns.iter().map(|it| &it.field.name);
        match self.fields.iter().position(|it| it.name == name.text) {
            Some(place) => Ok(place),
            None if is_reserved(&name.text) => {
                refuse!(ReservedName at name.at, "of the pseudo-columns, only ROWTIME can be given")
            }
            None if known.clone().contains(&name.text) => {
                refuse!(Header at name.at, "{name} comes from a header, which cannot be given")
            }
            None => {
                refuse!(
                    UnknownColumn at name.at,
                    "{} has no column {name}{}",
                    self.source.name,
                    suggestion(&name.text, known)
                )
            }
        }
    }

    /// Of an object whose keys name columns.
    pub fn of_json(&self, object: &[u8]) -> Outcome<RawRecord> {
        let given = kasen_formats::json::decode(object, &kasen_formats::Type::Any)?;
        let kasen_formats::Value::Struct(members) = given else { flaw!("a row is a JSON object") };
        if let Some((key, _)) =
            members.iter().find(|(key, _)| !self.fields.iter().any(|it| json::is_named(&it.name, key)))
        {
            let known = self.source.columns.iter().filter(|it| matches!(it.role, Role::Key | Role::Value));
            flaw!(
                "there is no column {}{}",
                crate::error::shortened(key),
                suggestion(key, known.map(|it| &it.field.name))
            );
        }
        self.record(json::read_whole(object, &Type::Struct(self.fields.clone()))?.items().to_vec())
    }

    fn record(&self, mut row: Row) -> Outcome<RawRecord> {
        let given_time = row.pop().filter(|time| !time.is_null()).map(|time| time.integer());
        let (key, value) = row.split_at(self.key_count);
        if self.source.kind == SourceKind::Table && key.iter().any(Value::is_null) {
            flaw!("a table's row needs its whole primary key");
        }
        // Readers would pass over a row whose time they cannot tell.
        if let Some(time) = &self.source.time {
            let place = self.fields.iter().position(|it| it.name == time.name).expect("it is a column");
            record_time(&row[place], time.pattern.as_deref().map(clock::Pattern::new).transpose()?.as_ref())
                .map_err(|it| it.within(&time.name))?;
        }
        let bytes = |writer: &Writer, part: &[Value]| {
            let mut out = Vec::new();
            (!writer.is_null(part))
                .then(|| writer.write(part, &mut out).map(|()| Bytes::from(out)))
                .transpose()
        };
        let key = if key.iter().all(Value::is_null) { &[] } else { key };
        let time = given_time.unwrap_or_else(clock::now);
        if time < 0 {
            flaw!("ROWTIME is not negative");
        }
        Ok(RawRecord {
            key: bytes(&self.writers[0], key)?,
            value: bytes(&self.writers[1], value)?,
            time,
            headers: Vec::new(),
        })
    }
}

/// As the column's type, where nothing is lost by that.
fn assigned(value: Value, from: &Type, to: &Type) -> Outcome<Value> {
    Ok(match (&value, from, to) {
        (Value::Null, ..) => value,
        _ if from == to => value,
        (Value::Integer(count), Type::Int | Type::Bigint, Type::Int | Type::Bigint) => {
            json::counted(*count, to)?
        }
        (Value::Double(double), _, Type::Decimal(_)) => json::scalar(&crate::spell::double(*double), to)?,
        (_, _, Type::Decimal(digits)) if from.is_number() => {
            decimal::exact(decimal::of(&value).into_owned(), *digits)?
        }
        (_, _, Type::Double) if from.is_number() => eval::cast(value, from, to)?,
        (_, Type::String | Type::Date, Type::Timestamp) | (_, Type::String, Type::Date | Type::Time) => {
            eval::cast(value, from, to)?
        }
        (Value::String(text), _, Type::Bytes) => json::scalar(text, to)?,
        (_, Type::Array(from), Type::Array(to)) => {
            value.items().iter().map(|it| assigned(it.clone(), from, to)).collect::<Outcome<Value>>()?
        }
        (_, Type::Map(from_key, from), Type::Map(to_key, to)) => {
            let entry = |(key, it): &(Value, Value)| {
                Ok((assigned(key.clone(), from_key, to_key)?, assigned(it.clone(), from, to)?))
            };
            Value::map(value.entries().iter().map(entry).collect::<Outcome<Vec<_>>>()?)
        }
        (_, Type::Struct(from), Type::Struct(to)) => {
            let mut fields = vec![Value::Null; to.len()];
            for (Field { name, of }, value) in from.iter().zip(value.items()) {
                let Some(place) = to.iter().position(|it| it.name == *name) else {
                    flaw!("there is no field {name}")
                };
                fields[place] =
                    assigned(value.clone(), of, &to[place].of).map_err(|flaw| flaw.within(name))?;
            }
            fields.into_iter().collect()
        }
        _ => flaw!("it takes {to}, not {from}"),
    })
}

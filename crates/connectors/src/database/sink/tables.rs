//! The tables that a sink writes: making and widening them, and fitting an edit to one.

use std::collections::HashMap;
use std::rc::Rc;

use kasen_connect::data::{Data, Value};
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::{fail, reject};

use super::cells;
use super::edits::{Edit, Fields, Mode, Rules};
use super::statements::{Prepared, Target};
use crate::database::events::placeholder;
use crate::database::{Database, Table, TableName};

const MAX_COLUMNS: usize = 1000;
const MAX_TABLES: usize = 1000;

#[derive(Default)]
pub struct Tables(HashMap<TableName, Rc<Target>>);

fn check_name<D: Database>(name: &str) -> Result<()> {
    // PostgreSQL would cut it short, and so might take it for another.
    if name.is_empty()
        || name.len() > D::LONGEST_NAME
        || name.ends_with(' ')
        || name.contains(|it: char| it == '\0' || it > '\u{ffff}')
    {
        reject!(
            "{:?} cannot be a name there, which has up to {} bytes",
            &name[..name.floor_char_boundary(80)],
            D::LONGEST_NAME
        );
    }
    Ok(())
}

fn place<D: Database>(table: &Table, name: &str) -> Option<usize> {
    table
        .columns
        .iter()
        .position(|it| it.name == name)
        .or_else(|| table.columns.iter().position(|it| D::is_same_column(&it.name, name)))
}

impl Tables {
    /// It is `None` for a deletion from a table that is not there.
    pub async fn prepare<D: Database>(
        &mut self,
        database: &mut D,
        rules: &Rules,
        mut edit: Edit,
    ) -> Result<Option<Prepared>> {
        let fits = |target: &Target, edit: &Edit| {
            edit.key
                .iter()
                .chain(edit.others.iter().flatten())
                .all(|(name, _)| place::<D>(&target.table, name).is_some())
        };
        let target = match self.0.get(&edit.table).filter(|it| fits(it, &edit)) {
            Some(known) => known.clone(),
            None => {
                let Some(table) = provide(database, rules, &edit).await? else { return Ok(None) };
                if self.0.len() >= MAX_TABLES {
                    self.0.clear();
                }
                self.0
                    .entry(edit.table.clone())
                    .insert_entry(Target { name: edit.table.clone(), table }.into())
                    .get()
                    .clone()
            }
        };
        // A null of no known type has been given no column.
        edit.others
            .iter_mut()
            .for_each(|fields| fields.retain(|(name, _)| place::<D>(&target.table, name).is_some()));
        let (key_count, is_deletion, text) =
            (edit.key.len(), edit.others.is_none(), rules.settings.text("unavailable.value.placeholder"));
        let mut prepared = Prepared {
            target,
            places: Vec::new(),
            values: Vec::new(),
            key_count,
            is_deletion,
            unchanged: Vec::new(),
        };
        for (name, data) in edit.key.into_iter().chain(edit.others.into_iter().flatten()) {
            let place = place::<D>(&prepared.target.table, &name).expect("it has been provided");
            if prepared.places.contains(&place) {
                reject!("it has two fields for the column {name}");
            }
            let is_unchanged = prepared.places.len() >= key_count && is_placeholder(&data, text);
            prepared.unchanged.extend(is_unchanged.then_some(prepared.places.len()));
            let column = &prepared.target.table.columns[place];
            let value =
                if is_unchanged { cells::stand_in(data, column) } else { cells::fitted(data, &column.form) };
            prepared.values.push(value.within(format_args!("the column {name}"))?);
            prepared.places.push(place);
        }
        Ok(Some(prepared))
    }
}

fn is_placeholder(data: &Data, text: &str) -> bool {
    match (&data.value, &data.schema) {
        (Value::String(value), _) => value == text,
        (Value::Bytes(value), _) => value == text.as_bytes(),
        (Value::Array(_), Some(schema)) => placeholder(schema, text).as_ref() == Some(&data.value),
        (Value::Array(items), None) => {
            *items == [Value::String(text.to_owned())]
                || items.iter().cloned().eq(text.bytes().map(|it| Value::Long(it.into())))
        }
        _ => false,
    }
}

fn definitions<'a, D: Database>(
    database: &D,
    fields: impl Iterator<Item = &'a (std::sync::Arc<str>, Data)>,
    is_key: bool,
) -> Result<Vec<String>> {
    let define = |(name, data): &(std::sync::Arc<str>, Data)| {
        check_name::<D>(name)?;
        let (schema, _) = data.clone().typed()?;
        // Other columns allow null, so that one which the records no longer have stops nothing.
        Ok(format!(
            "{} {}{}",
            D::quote(name),
            database.type_for(&schema, is_key),
            if is_key { " NOT NULL" } else { "" }
        ))
    };
    fields.filter(|(_, it)| it.schema.is_some() || !it.is_null()).map(define).collect()
}

/// Another task may be making the same change, so a failure counts only if the table is still not as needed.
async fn provide<D: Database>(database: &mut D, rules: &Rules, edit: &Edit) -> Result<Option<Table>> {
    edit.table.schema.iter().chain([&edit.table.name]).try_for_each(|it| check_name::<D>(it))?;
    let (name, none, mut failure) = (edit.table.quoted::<D>(), Fields::new(), None::<Error>);
    let (others, key) = (
        edit.others.as_ref().unwrap_or(&none),
        Vec::from_iter(edit.key.iter().map(|(it, _)| it.to_string())),
    );
    let mut last = String::new();
    loop {
        let statement = match database.describe(&edit.table).await? {
            None if !rules.settings.flag("auto.create") => {
                fail!("it does not exist, and auto.create is false")
            }
            None if edit.others.is_none() => return Ok(None),
            None if others.len() > MAX_COLUMNS => reject!("it has more than {MAX_COLUMNS} fields"),
            None => {
                let mut parts = [
                    definitions(database, edit.key.iter(), true)?,
                    definitions(database, others.iter(), false)?,
                ]
                .concat();
                parts.extend((!key.is_empty()).then(|| {
                    format!("PRIMARY KEY ({})", Vec::from_iter(key.iter().map(|it| D::quote(it))).join(", "))
                }));
                format!("CREATE TABLE {name} ({})", parts.join(", "))
            }
            Some(table) => {
                let is_missing =
                    |field: &&(std::sync::Arc<str>, Data)| place::<D>(&table, &field.0).is_none();
                if let Some((missing, _)) = edit.key.iter().find(is_missing) {
                    reject!("it has no column {missing} for the key");
                }
                match definitions(database, others.iter().filter(is_missing), false)?.first() {
                    None if rules.mode == Mode::Upsert && !database.is_unique(&edit.table, &key).await? => {
                        fail!("it has no unique key on {}", key.join(", "))
                    }
                    None => return Ok(Some(table)),
                    Some(column) if !rules.settings.flag("auto.evolve") => {
                        reject!("it lacks the column {column}, and auto.evolve is false")
                    }
                    Some(_) if table.columns.len() >= MAX_COLUMNS => {
                        reject!("it would have more than {MAX_COLUMNS} columns")
                    }
                    Some(column) => format!("ALTER TABLE {name} ADD COLUMN {column}"),
                }
            }
        };
        if statement == last {
            return Err(Error::new(
                failure.unwrap_or_else(|| Error::new("it cannot be seen after it was changed")),
            ));
        }
        failure = database.execute(&statement, &[]).await.err();
        last = statement;
    }
}

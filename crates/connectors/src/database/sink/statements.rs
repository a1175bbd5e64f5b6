//! Edits as statements. Values are always parameters, and names always quoted.

use std::collections::HashSet;
use std::rc::Rc;

use kasen_connect::data::Value;
use kasen_connect::plugin::{Explain, Result};

use super::edits::{Mode, Rules};
use crate::database::{Column, Database, Table, TableName};

/// Both servers take twice as many.
const MAX_PARAMETERS: usize = 30_000;
/// Well within what a server takes in one packet by default.
const MAX_STATEMENT_BYTES: usize = 2 << 20;

pub struct Target {
    pub name: TableName,
    pub table: Table,
}

/// An edit that fits its table.
pub struct Prepared {
    pub target: Rc<Target>,
    /// Of the columns that it has, those of the key first.
    pub places: Vec<usize>,
    pub values: Vec<Value>,
    pub key_count: usize,
    pub is_deletion: bool,
    /// Which of the values say that their columns are to stay as they are.
    pub unchanged: Vec<usize>,
}

/// A statement, as it is put together.
struct Draft<'a> {
    parameters: Vec<(&'a Column, &'a Value)>,
}

impl Prepared {
    fn column(&self, index: usize) -> &Column {
        &self.target.table.columns[self.places[index]]
    }

    fn bytes(&self) -> usize {
        let size = |it: &Value| {
            if let Value::Bytes(bytes) = it { bytes.len() } else { it.as_str().map_or(16, str::len) }
        };
        self.values.iter().map(size).sum()
    }
}

impl<'a> Draft<'a> {
    fn place<D: Database>(&mut self, row: &'a Prepared, index: usize) -> String {
        self.parameters.push((row.column(index), &row.values[index]));
        D::placeholder(self.parameters.len())
    }

    fn equations<D: Database>(
        &mut self,
        row: &'a Prepared,
        indexes: impl Iterator<Item = usize>,
        between: &str,
    ) -> String {
        Vec::from_iter(
            indexes.map(|index| {
                format!("{} = {}", D::quote(&row.column(index).name), self.place::<D>(row, index))
            }),
        )
        .join(between)
    }
}

/// In their order. Neighbours that are alike share a statement.
pub async fn apply<D: Database>(database: &mut D, rules: &Rules, mut rows: &[Prepared]) -> Result<()> {
    while let [first, ..] = rows {
        let is_update = |it: &Prepared| {
            !it.is_deletion
                && (rules.mode == Mode::Update || (rules.mode == Mode::Upsert && !it.unchanged.is_empty()))
        };
        let most = (rules.settings.number("batch.size") as usize).min(MAX_PARAMETERS / first.places.len());
        // One statement cannot write a row twice.
        let (mut keys, mut bytes) = (HashSet::new(), 0);
        let joins = |it: &&Prepared| {
            bytes += it.bytes();
            let is_alike = Rc::ptr_eq(&it.target, &first.target)
                && (&it.places, it.is_deletion) == (&first.places, first.is_deletion);
            let is_new =
                rules.mode == Mode::Insert || keys.insert(format!("{:?}", &it.values[..it.key_count]));
            is_alike && is_new && !is_update(it) && bytes <= MAX_STATEMENT_BYTES
        };
        let count = rows.iter().take(most).take_while(joins).count().max(1);
        // Only a few sizes of statement come up, so that the server can keep them prepared.
        let batch = rows.split_off(..1 << count.ilog2()).expect("there are so many");
        let done = async {
            if first.is_deletion {
                delete(database, batch).await
            } else if is_update(first) && (update(database, first).await? > 0 || rules.mode == Mode::Update) {
                Ok(())
            } else {
                insert(database, batch, rules.mode == Mode::Upsert).await
            }
        };
        done.await.within(format_args!("the table {}", first.target.name))?;
    }
    Ok(())
}

async fn insert<D: Database>(database: &mut D, rows: &[Prepared], replaces: bool) -> Result<()> {
    let (first, mut draft) = (&rows[0], Draft { parameters: Vec::new() });
    let names = Vec::from_iter((0..first.places.len()).map(|index| D::quote(&first.column(index).name)));
    let tuples = Vec::from_iter(rows.iter().map(|row| {
        format!("({})", Vec::from_iter((0..names.len()).map(|index| draft.place::<D>(row, index))).join(", "))
    }));
    let ending = if replaces {
        D::on_conflict(&names[..first.key_count], &names[first.key_count..])
    } else {
        String::new()
    };
    let statement = format!(
        "INSERT INTO {} ({}) VALUES {} {ending}",
        first.target.name.quoted::<D>(),
        names.join(", "),
        tuples.join(", ")
    );
    database.execute(&statement, &draft.parameters).await.map(drop)
}

/// Returns how many rows it has found.
async fn update<D: Database>(database: &mut D, row: &Prepared) -> Result<u64> {
    let mut draft = Draft { parameters: Vec::new() };
    let mut changed =
        Vec::from_iter((row.key_count..row.places.len()).filter(|it| !row.unchanged.contains(it)));
    changed.extend(changed.is_empty().then_some(0));
    let (changes, key) = (
        draft.equations::<D>(row, changed.into_iter(), ", "),
        draft.equations::<D>(row, 0..row.key_count, " AND "),
    );
    database
        .execute(
            &format!("UPDATE {} SET {changes} WHERE {key}", row.target.name.quoted::<D>()),
            &draft.parameters,
        )
        .await
}

async fn delete<D: Database>(database: &mut D, rows: &[Prepared]) -> Result<()> {
    let mut draft = Draft { parameters: Vec::new() };
    let keys = Vec::from_iter(
        rows.iter().map(|row| format!("({})", draft.equations::<D>(row, 0..row.key_count, " AND "))),
    );
    database
        .execute(
            &format!("DELETE FROM {} WHERE {}", rows[0].target.name.quoted::<D>(), keys.join(" OR ")),
            &draft.parameters,
        )
        .await
        .map(drop)
}

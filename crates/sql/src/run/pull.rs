//! Answering a pull query from a running query's state.

use kasen_streams::{Application, Bookmark, Error, QueryError, View, Windowed};

use super::flow::{self, KeyShape};
use crate::plan::Lookup;
use crate::{Result, Row, Value, limits};

type Answer<T> = std::result::Result<T, QueryError>;
type Refine = Box<dyn Fn(&Value, (Row, i64)) -> Option<Row> + Send + Sync>;

/// A table's rows, each with its time.
#[derive(Clone)]
pub enum Materialized {
    Plain(View<Value, (Row, i64)>),
    Windowed(View<Windowed<Value>, (Row, i64)>, KeyShape),
}

#[derive(Clone, Copy)]
pub struct State<'a> {
    pub application: &'a Application,
    pub table: &'a Materialized,
}

pub struct Answerer(Refine);

impl Answerer {
    pub fn new(Lookup { width, filter, columns }: &Lookup) -> Result<Answerer> {
        let (width, holds, project) =
            (*width, filter.as_ref().map(flow::condition).transpose()?, flow::columns(columns)?);
        Ok(Answerer(Box::new(move |key, (mut row, time)| {
            row.resize(width, Value::Null);
            row.push(time.into());
            holds.as_ref().is_none_or(|holds| holds(key, &row)).then(|| project(key, &row))
        })))
    }

    /// A windowed table has a row for each of the key's windows.
    pub fn key(&self, State { application, table }: State<'_>, key: &Value) -> Answer<Vec<Row>> {
        Ok(match table {
            Materialized::Plain(view) => {
                application.get(view, key)?.and_then(|row| self.0(key, row)).into_iter().collect()
            }
            Materialized::Windowed(view, shape) => self.windows(application.windows(view, key)?, *shape)?,
        })
    }

    /// Some more rows, perhaps none; or `None` at the end.
    pub fn page(
        &self,
        State { application, table }: State<'_>,
        bookmark: &mut Bookmark,
    ) -> Answer<Option<Vec<Row>>> {
        Ok(match table {
            Materialized::Plain(view) => {
                application.page(view, bookmark)?.map(|rows| self.refined(rows.into_iter())).transpose()?
            }
            Materialized::Windowed(view, shape) => {
                application.page(view, bookmark)?.map(|rows| self.windows(rows, *shape)).transpose()?
            }
        })
    }

    fn windows(&self, rows: Vec<(Windowed<Value>, (Row, i64))>, shape: KeyShape) -> Answer<Vec<Row>> {
        self.refined(rows.into_iter().map(|(key, row)| (shape.flat(&key), row)))
    }

    fn refined(&self, rows: impl Iterator<Item = (Value, (Row, i64))>) -> Answer<Vec<Row>> {
        let mut left = limits::EFFORT;
        let weigh = |row: Row| {
            let too_much = || {
                Error::Config(format!(
                    "some rows come to more than {} MiB; select less",
                    limits::EFFORT >> 20
                ))
            };
            left = row
                .iter()
                .try_fold(left, |left, it| left.checked_sub(it.weight(left)))
                .ok_or_else(|| QueryError::Failed(too_much()))?;
            Ok(row)
        };
        rows.filter_map(|(key, row)| self.0(&key, row)).map(weigh).collect()
    }
}

//! Answering a pull query from a running query's state.

use kasen_streams::{Application, Bookmark, Error, QueryError, View, Windowed};

use super::flow::KeyShape;
use crate::eval::{self, Code, Frame};
use crate::plan::Lookup;
use crate::{Result, Row, Value, limits};

type Answer<T> = std::result::Result<T, QueryError>;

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

pub struct Answerer {
    width: usize,
    filter: Option<Code>,
    columns: Vec<Code>,
}

impl Answerer {
    pub fn new(Lookup { width, filter, columns }: &Lookup) -> Result<Answerer> {
        let filter = filter.as_ref().map(eval::compile).transpose()?;
        Ok(Answerer { width: *width, filter, columns: eval::compile_all(columns)? })
    }

    /// A windowed table has a row for each of the key's windows.
    pub fn key(&self, State { application, table }: State<'_>, key: &Value) -> Answer<Vec<Row>> {
        Ok(match table {
            Materialized::Plain(view) => {
                self.refined(application.get(view, key)?.map(|row| (key.clone(), row)).into_iter())?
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
        let (mut found, mut bytes, mut effort) = (Vec::new(), 0, 0);
        for (key, (mut row, time)) in rows {
            row.resize(self.width, Value::Null);
            row.push(time.into());
            let mut evaluate = |codes: &[Code]| {
                Frame::with(&key, &row, |frame| {
                    let values = Row::from_iter(codes.iter().map(|it| frame.or_null(it)));
                    effort += frame.effort();
                    values
                })
            };
            if evaluate(self.filter.as_slice()).iter().all(Value::is_true) {
                let row = evaluate(&self.columns);
                bytes += row.iter().map(|it| it.weight(limits::EFFORT)).sum::<usize>();
                found.push(row);
            }
            let excess = match () {
                () if bytes > limits::EFFORT => format!("come to more than {} MiB", limits::EFFORT >> 20),
                () if effort > limits::PAGE_EFFORT => {
                    format!("make the expressions make or search more than {} MiB", limits::PAGE_EFFORT >> 20)
                }
                () => continue,
            };
            return Err(QueryError::Failed(Error::Config(format!("some rows {excess}; select less"))));
        }
        Ok(found)
    }
}

//! PostgreSQL, MySQL and MariaDB: capturing changes, polling, and writing.

mod arrays;
mod events;
mod form;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(all(feature = "mysql", feature = "postgres"))]
pub mod offline;
mod poll;
#[cfg(feature = "postgres")]
pub mod postgres;
mod sink;
mod url;

use std::fmt;
use std::time::Duration;

use form::Form;
use kasen_connect::data::{Schema, Value};
use kasen_connect::plugin::{Error, Result};
pub use poll::Poll;
pub use sink::Upsert;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// In MySQL, its schema is its database.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct TableName {
    schema: Option<String>,
    name: String,
}

#[derive(Clone, Debug, PartialEq)]
struct Column {
    name: String,
    form: Form,
    is_optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Table {
    columns: Vec<Column>,
    /// What tells its rows apart, in order.
    key: Vec<String>,
}

/// A column's value as the server spells it.
type Cell<'a> = Option<&'a [u8]>;

/// One connection, and its server's dialect.
trait Database {
    /// Of a name, in bytes.
    const LONGEST_NAME: usize;

    fn quote(name: &str) -> String;

    fn is_same_column(a: &str, b: &str) -> bool;

    /// For the parameter of this number, from 1.
    fn placeholder(number: usize) -> String;

    /// What follows `INSERT ... VALUES ...`. The names are quoted.
    fn on_conflict(key: &[String], others: &[String]) -> String;

    /// The type of a new column.
    fn type_for(&self, schema: &Schema, is_key: bool) -> String;

    /// Those of the connection's own schema, or with `everywhere`, of all that are not the server's.
    async fn tables(&mut self, everywhere: bool) -> Result<Vec<TableName>>;

    async fn describe(&mut self, table: &TableName) -> Result<Option<Table>>;

    /// Whether no two rows can agree in just these columns.
    async fn is_unique(&mut self, table: &TableName, columns: &[String]) -> Result<bool>;

    async fn columns_of(&mut self, query: &str) -> Result<Vec<Column>>;

    /// It holds only a few rows at a time.
    async fn scan(&mut self, query: &str, each: impl AsyncFnMut(&[Cell<'_>]) -> Result<()>) -> Result<()>;

    /// Returns how many rows it has matched. Each parameter comes with its column, and the server's refusal of one is
    /// the record's fault.
    async fn execute(&mut self, statement: &str, parameters: &[(&Column, &Value)]) -> Result<u64>;
}

impl TableName {
    fn new(schema: &str, name: &str) -> TableName {
        TableName { schema: Some(schema.to_owned()), name: name.to_owned() }
    }

    /// From a setting, where a dot follows the schema.
    fn parse(text: &str) -> TableName {
        text.split_once('.').map_or_else(
            || TableName { schema: None, name: text.to_owned() },
            |(schema, name)| TableName::new(schema, name),
        )
    }

    fn quoted<D: Database>(&self) -> String {
        Vec::from_iter(self.schema.iter().chain([&self.name]).map(|it| D::quote(it))).join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

fn listed<D: Database>(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|it| D::quote(&it.name))).join(", ")
}

/// With `_` for what a topic's name cannot hold.
fn topic_name(wanted: &str) -> String {
    wanted.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_")
}

/// Rows of two tables in one topic would replace each other by their keys.
fn check_topics(tables: &[TableName], wanted: impl Fn(&TableName) -> String) -> Result<()> {
    let mut topics = std::collections::BTreeMap::new();
    for table in tables {
        if let Some(other) = topics.insert(topic_name(&wanted(table)), table) {
            kasen_connect::fail!(
                "{other} and {table} would share a topic; give one of them to another connector, with its \
                 own topic.prefix"
            );
        }
    }
    Ok(())
}

async fn in_time<T>(connecting: impl Future<Output = T>) -> Result<T> {
    let late = |_| Error::new(format_args!("the server has not answered in {} s", CONNECT_WITHIN.as_secs()));
    tokio::time::timeout(CONNECT_WITHIN, connecting).await.map_err(late)
}

/// So that a server which has vanished is noticed, even in the middle of a long query.
#[cfg(feature = "postgres")]
fn keep_alive(socket: &tokio::net::TcpStream) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    socket2::SockRef::from(socket)
        .set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(KEEP_ALIVE / 3))
}

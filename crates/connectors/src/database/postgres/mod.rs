//! PostgreSQL: a connection, and its dialect.

mod capture;
mod catalog;
pub(super) mod pgoutput;
mod slot;
mod stream;

use std::collections::HashMap;

use bytes::BytesMut;
pub use capture::Capture;
use futures_util::TryStreamExt;
use kasen_connect::data::{Kind, Logical, Schema, Value};
use kasen_connect::plugin::{Error, Explain, Result};
use pgwire_replication::{SslMode, TlsConfig};
use tokio::net::TcpStream;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::form::Form;
use super::url::{Login, TlsMode};
use super::{Cell, Column, Database, Table, TableName, arrays, in_time};

/// How values are spelled, whatever the server's and the user's own settings are.
const OPTIONS: &str = "-c DateStyle=ISO -c IntervalStyle=iso_8601 -c TimeZone=UTC -c bytea_output=hex -c extra_float_digits=3 \
                       -c lc_monetary=C -c standard_conforming_strings=on";

pub(super) struct Postgres {
    client: Client,
    /// By the type's id and modifier.
    forms: HashMap<(u32, i32), Form>,
}

fn tls_of(login: &Login) -> TlsConfig {
    let mode = match login.tls {
        TlsMode::Disabled => SslMode::Disable,
        TlsMode::Preferred => SslMode::Prefer,
        TlsMode::Required => SslMode::Require,
        TlsMode::VerifyAuthority => SslMode::VerifyCa,
        TlsMode::VerifyName => SslMode::VerifyFull,
    };
    let (client_cert_pem_path, client_key_pem_path) = login.files.identity.clone().unzip();
    let (ca_pem_path, sni_hostname) = (login.files.authorities.clone(), Some(login.host.clone()));
    TlsConfig { mode, ca_pem_path, sni_hostname, client_cert_pem_path, client_key_pem_path }
}

/// The library's own text says only "db error".
fn failure(error: tokio_postgres::Error) -> Error {
    error.as_db_error().map_or_else(
        || Error::from(&error),
        |it| Error::new(format_args!("PostgreSQL says: {}", it.message())),
    )
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Postgres {
    pub async fn connect(login: &Login) -> Result<Postgres> {
        let mut config = tokio_postgres::Config::new();
        config.user(&login.user).password(&login.password).options(OPTIONS).application_name("Kasen");
        // The socket has had its TLS by then, the same way as that for replication.
        config
            .dbname(login.database.as_deref().unwrap_or_default())
            .ssl_mode(tokio_postgres::config::SslMode::Disable);
        let connecting = async {
            let socket = TcpStream::connect((&*login.host, login.port)).await?;
            super::keep_alive(&socket)?;
            let socket =
                pgwire_replication::tls::rustls::maybe_upgrade_to_tls(socket, &tls_of(login), &login.host)
                    .await?;
            Result::Ok(config.connect_raw(socket, NoTls).await)
        };
        let (client, connection) = match in_time(connecting).await.flatten().of_setting(login.keys[0])? {
            Err(error) if error.code().is_some_and(|it| it.code().starts_with("28")) => {
                // A missing or wrong certificate has no code of its own.
                let is_certificate =
                    error.as_db_error().is_some_and(|it| it.message().contains("certificate"));
                return Err(failure(error)).of_setting(login.keys[if is_certificate { 2 } else { 1 }]);
            }
            connected => connected.map_err(failure).of_setting(login.keys[0])?,
        };
        tokio::spawn(connection);
        Ok(Postgres { client, forms: HashMap::new() })
    }

    /// For small answers. Null is empty.
    async fn ask<const N: usize>(&self, query: &str) -> Result<Vec<[String; N]>> {
        let messages = self.client.simple_query(query).await.map_err(failure)?;
        let rows = messages
            .iter()
            .filter_map(|it| if let SimpleQueryMessage::Row(row) = it { Some(row) } else { None });
        Ok(rows
            .map(|row| std::array::from_fn(|place| row.get(place).unwrap_or_default().to_owned()))
            .collect())
    }

    async fn run(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.map_err(failure)
    }
}

/// A parameter as text, which the server reads by its column's type.
#[derive(Debug)]
struct Spelled(Option<String>);

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => Some(format!("\\x{}", hex::encode(bytes))),
        Value::Boolean(truth) => Some(u8::from(*truth).to_string()),
        Value::Array(items) => Some(arrays::join(items.iter().map(spelled))),
        other => other.spelling().map(Into::into),
    }
}

impl ToSql for Spelled {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_deref().unwrap_or_default().as_bytes());
        Ok(if self.0.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl Database for Postgres {
    const LONGEST_NAME: usize = 63;

    fn quote(name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn is_same_column(a: &str, b: &str) -> bool {
        a == b
    }

    fn placeholder(number: usize) -> String {
        format!("${number}")
    }

    fn on_conflict(key: &[String], others: &[String]) -> String {
        let changes = Vec::from_iter(others.iter().map(|it| format!("{it} = EXCLUDED.{it}"))).join(", ");
        format!(
            "ON CONFLICT ({}) DO {}",
            key.join(", "),
            if others.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {changes}") }
        )
    }

    fn type_for(&self, schema: &Schema, is_key: bool) -> String {
        let name = match (schema.logical(), &schema.kind) {
            (Some(Logical::Decimal | Logical::VariableDecimal), _) => "numeric",
            (Some(Logical::Date), _) => "date",
            (Some(Logical::Time(_)), _) => "time",
            (Some(Logical::Timestamp | Logical::LocalTimestamp(_)), _) => "timestamp",
            (Some(Logical::ZonedTimestamp), _) => "timestamptz",
            (Some(Logical::ZonedTime), _) => "timetz",
            (Some(Logical::Duration | Logical::Interval), _) => "interval",
            (Some(Logical::Uuid), _) => "uuid",
            (Some(Logical::Bits), _) => "varbit",
            (_, Kind::Array(item)) if !matches!(item.kind, Kind::Array(_)) => {
                return self.type_for(item, is_key) + "[]";
            }
            // Only `json` keeps a document as it is, and only `jsonb` can be compared.
            (Some(Logical::Json), _) | (_, Kind::Array(_) | Kind::Map(_) | Kind::Struct(_)) => {
                if is_key {
                    "jsonb"
                } else {
                    "json"
                }
            }
            (_, Kind::Boolean) => "boolean",
            (_, Kind::Int8 | Kind::Int16) => "smallint",
            (_, Kind::Int32) => "integer",
            (_, Kind::Int64) => "bigint",
            (_, Kind::Float32) => "real",
            (_, Kind::Float64) => "double precision",
            (_, Kind::String) => "text",
            (_, Kind::Bytes) => "bytea",
        };
        name.to_owned()
    }

    async fn tables(&mut self, everywhere: bool) -> Result<Vec<TableName>> {
        let place = if everywhere {
            "nspname !~ '^pg_' AND nspname <> 'information_schema'"
        } else {
            "pg_table_is_visible(c.oid) AND nspname <> 'pg_catalog'"
        };
        let query = format!(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND {place} ORDER BY 1, 2"
        );
        Ok(self.ask(&query).await?.iter().map(|[schema, name]| TableName::new(schema, name)).collect())
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Table>> {
        let found =
            self.ask(&format!("SELECT to_regclass({})::oid", literal(&table.quoted::<Self>()))).await?;
        match found.first().and_then(|[id]| id.parse().ok()) {
            Some(id) => self.table(id, true).await.map(Some),
            None => Ok(None),
        }
    }

    /// The server itself refuses an upsert by other columns.
    async fn is_unique(&mut self, _: &TableName, _: &[String]) -> Result<bool> {
        Ok(true)
    }

    async fn columns_of(&mut self, query: &str) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for column in self.client.prepare(query).await.map_err(failure)?.columns() {
            let form = self.form(column.type_().oid(), column.type_modifier()).await?;
            columns.push(Column { name: column.name().to_owned(), form, is_optional: true });
        }
        Ok(columns)
    }

    async fn scan(
        &mut self,
        query: &str,
        mut each: impl AsyncFnMut(&[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut messages = std::pin::pin!(self.client.simple_query_raw(query).await.map_err(failure)?);
        while let Some(message) = messages.try_next().await.map_err(failure)? {
            if let SimpleQueryMessage::Row(row) = message {
                each(&Vec::from_iter((0..row.len()).map(|place| row.get(place).map(str::as_bytes)))).await?;
            }
        }
        Ok(())
    }

    async fn execute(&mut self, statement: &str, parameters: &[(&Column, &Value)]) -> Result<u64> {
        let outcome = self
            .client
            .execute_raw(statement, parameters.iter().map(|(_, value)| Spelled(spelled(value))))
            .await;
        outcome.map_err(|error| match error.as_db_error() {
            // Bad data, a broken constraint, or a key too long for its index.
            Some(refusal) if ["22", "23", "54"].contains(&&refusal.code().code()[..2]) => {
                let number = refusal
                    .where_()
                    .and_then(|it| it.split_once("parameter $")?.1.split(' ').next()?.parse::<usize>().ok());
                // Of text that is too long it tells only the length, as in `character varying(2)`.
                let room = refusal
                    .message()
                    .strip_suffix(')')
                    .and_then(|it| it.rsplit_once('(')?.1.parse::<usize>().ok());
                let is_meant = |place: usize, value: &Value| match (number, room, value) {
                    (Some(number), ..) => number == place + 1,
                    (_, Some(room), Value::String(text) | Value::Text(text)) => text.chars().count() > room,
                    _ => false,
                };
                let meant =
                    parameters.iter().enumerate().filter(|(place, (_, value))| is_meant(*place, value));
                let names = Vec::from_iter(meant.map(|(_, (column, _))| &*column.name));
                let column = (!names.is_empty()).then(|| format!("the column {}: ", names.join(" or ")));
                Error::record(format_args!(
                    "{}PostgreSQL says: {}",
                    column.unwrap_or_default(),
                    refusal.message()
                ))
            }
            _ => failure(error),
        })
    }
}

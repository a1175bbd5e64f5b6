//! MySQL and MariaDB: a connection, and their dialect.

mod binlog;
mod capture;
pub(super) mod rows;
mod types;

pub use capture::Capture;
use kasen_connect::data::{Kind, Logical, Schema, Value};
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::reject;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value as Native};

use super::form::Form;
use super::url::{Login, TlsMode};
use super::{Cell, Column, Database, KEEP_ALIVE, Table, TableName, in_time};

/// Whatever the server's own settings are, a value that does not fit is refused, and a 0 stays a 0.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', \
                       net_write_timeout = 3600, autocommit = 1";
const OWN_SCHEMAS: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];

pub(super) struct Mysql {
    connection: Conn,
    is_mariadb: bool,
}

fn failure(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(refusal) => {
            Error::new(format_args!("the server says: {}", refusal.message))
        }
        other => other.into(),
    }
}

fn code(error: &mysql_async::Error) -> Option<u16> {
    if let mysql_async::Error::Server(refusal) = error { Some(refusal.code) } else { None }
}

impl Mysql {
    pub async fn connect(login: &Login) -> Result<Mysql> {
        let Login { host, port, user, password, database, tls, files, keys } = login.clone();
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .user(Some(user))
            .pass(Some(password))
            .db_name(database);
        let options = options
            .prefer_socket(false)
            .client_found_rows(true)
            .tcp_keepalive(Some(KEEP_ALIVE))
            .init(vec![SESSION]);
        let secure = SslOpts::default()
            .with_disable_built_in_roots(files.authorities.is_some())
            .with_root_certs(files.authorities.into_iter().map(Into::into).collect())
            .with_client_identity(
                files.identity.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into())),
            )
            .with_danger_accept_invalid_certs(tls < TlsMode::VerifyAuthority)
            .with_danger_skip_domain_validation(tls < TlsMode::VerifyName);
        let connecting = async {
            match Conn::new(options.clone().ssl_opts((tls != TlsMode::Disabled).then_some(secure))).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if tls == TlsMode::Preferred =>
                {
                    Conn::new(options).await
                }
                connected => connected,
            }
        };
        let mut connection = match in_time(connecting).await.of_setting(keys[0])? {
            // The server does not tell a wrong password from a certificate that is missing or wrong.
            Err(error) if code(&error) == Some(1045) => {
                let hint = format!("if the user needs a client certificate, see also {}", keys[2]);
                return Err(Error::setting(keys[1], format_args!("{}; {hint}", failure(error))));
            }
            Err(error) if matches!(code(&error), Some(1044 | 1698)) => {
                return Err(failure(error)).of_setting(keys[1]);
            }
            connected => connected.map_err(failure).of_setting(keys[0])?,
        };
        let version: Option<String> = connection.query_first("SELECT @@version").await.map_err(failure)?;
        Ok(Mysql { connection, is_mariadb: version.is_some_and(|it| it.contains("MariaDB")) })
    }

    /// For small answers. Null is empty.
    async fn ask<const N: usize>(
        &mut self,
        query: &str,
        parameters: &[Option<&str>],
    ) -> Result<Vec<[String; N]>> {
        let rows: Vec<mysql_async::Row> = match parameters {
            [] => self.connection.query(query).await,
            _ => self.connection.exec(query, parameters.to_vec()).await,
        }
        .map_err(failure)?;
        let text = |value: Option<&Native>| {
            String::from_utf8_lossy(
                &value.cloned().and_then(|it| types::spelled(it, &Form::Text)).unwrap_or_default(),
            )
            .into_owned()
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|place| text(row.as_ref(place)))).collect())
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        self.connection.query_drop(statement).await.map_err(failure)
    }

    /// Each index that is unique, by its name, with its columns in order.
    async fn unique_columns(&mut self, table: &TableName) -> Result<Vec<[String; 2]>> {
        let query = "SELECT index_name, column_name FROM information_schema.statistics \
                     WHERE table_schema = coalesce(?, database()) AND table_name = ? AND non_unique = 0 \
                     ORDER BY index_name, seq_in_index";
        self.ask(query, &[table.schema.as_deref(), Some(&table.name)]).await
    }
}

fn native(value: &Value, form: &Form) -> Result<Native> {
    Ok(match value {
        // The server would take the digits' own bytes.
        Value::String(digits) if let Form::Bits(_) = form => {
            Native::UInt(u64::from_str_radix(digits, 2).of_record()?)
        }
        Value::Null => Native::NULL,
        Value::Boolean(truth) => Native::Int((*truth).into()),
        Value::Int(number) => Native::Int((*number).into()),
        Value::Long(number) => Native::Int(*number),
        Value::Float(number) if number.is_finite() => Native::Double((*number).into()),
        Value::Double(number) if number.is_finite() => Native::Double(*number),
        Value::Float(_) | Value::Double(_) => reject!("the server has no such number"),
        Value::Bytes(bytes) => Native::Bytes(bytes.clone()),
        other => Native::Bytes(other.spelling().unwrap_or_default().as_bytes().to_vec()),
    })
}

impl Database for Mysql {
    const LONGEST_NAME: usize = 64;

    fn quote(name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn is_same_column(a: &str, b: &str) -> bool {
        a == b || a.to_lowercase() == b.to_lowercase()
    }

    fn placeholder(_: usize) -> String {
        "?".to_owned()
    }

    fn on_conflict(key: &[String], others: &[String]) -> String {
        // Any unique index may find the old row. If that has another key, two rows where one is expected stop the statement.
        let kept = key.iter().map(|it| {
            format!("{it} = IF({it} <=> VALUES({it}), VALUES({it}), (SELECT {it} UNION ALL SELECT {it}))")
        });
        let changes = kept.chain(others.iter().map(|it| format!("{it} = VALUES({it})")));
        format!("ON DUPLICATE KEY UPDATE {}", Vec::from_iter(changes).join(", "))
    }

    fn type_for(&self, schema: &Schema, is_key: bool) -> String {
        // Keys that differ only in case, or in spaces at their ends, are different keys.
        let collation = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        let name = match (schema.logical(), &schema.kind) {
            (Some(Logical::Decimal), _) => return format!("DECIMAL(65, {})", schema.scale().clamp(0, 30)),
            (Some(Logical::VariableDecimal), _) => "DECIMAL(65, 30)",
            (Some(Logical::Date), _) => "DATE",
            (Some(Logical::Time(_)), _) => "TIME(6)",
            (Some(Logical::Timestamp | Logical::LocalTimestamp(_) | Logical::ZonedTimestamp), _) => {
                "DATETIME(6)"
            }
            (_, Kind::Boolean) => "BOOLEAN",
            (_, Kind::Int8 | Kind::Int16) => "SMALLINT",
            (_, Kind::Int32) => "INT",
            (_, Kind::Int64) => "BIGINT",
            (_, Kind::Float32) => "FLOAT",
            (_, Kind::Float64) => "DOUBLE",
            (_, Kind::Bytes) => {
                if is_key {
                    "VARBINARY(255)"
                } else {
                    "LONGBLOB"
                }
            }
            _ => {
                return format!(
                    "{} CHARACTER SET utf8mb4 COLLATE {collation}",
                    if is_key { "VARCHAR(255)" } else { "LONGTEXT" }
                );
            }
        };
        name.to_owned()
    }

    async fn tables(&mut self, everywhere: bool) -> Result<Vec<TableName>> {
        let query = format!(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'BASE \
                 TABLE' AND ({everywhere} OR table_schema = database())"
        );
        let found =
            self.ask(&query, &[]).await?.into_iter().filter(|[schema, _]| !OWN_SCHEMAS.contains(&&**schema));
        Ok(itertools::sorted(found.map(|[schema, name]| TableName::new(&schema, &name))).collect())
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Table>> {
        // Unlike `SELECT *`, it has the invisible columns, as the log does.
        let query = "SELECT column_name, data_type FROM information_schema.columns \
                     WHERE table_schema = coalesce(?, database()) AND table_name = ? ORDER BY ordinal_position";
        let declared = self.ask::<2>(query, &[table.schema.as_deref(), Some(&table.name)]).await?;
        if declared.is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(declared.iter().map(|[name, _]| Self::quote(name))).join(", ");
        let mut columns = self.columns_of(&format!("SELECT {names} FROM {}", table.quoted::<Self>())).await?;
        for (column, [_, kind]) in columns
            .iter_mut()
            .zip(declared)
            .filter(|(_, [_, kind])| ["uuid", "inet4", "inet6"].contains(&&**kind))
        {
            column.form = Form::Unknown(kind);
        }
        let key = self
            .unique_columns(table)
            .await?
            .into_iter()
            .filter(|[index, _]| index == "PRIMARY")
            .map(|[_, column]| column);
        Ok(Some(Table { columns, key: key.collect() }))
    }

    async fn is_unique(&mut self, table: &TableName, wanted: &[String]) -> Result<bool> {
        let is_it = |index: &[[String; 2]]| {
            index.len() == wanted.len()
                && index.iter().all(|[_, column]| wanted.iter().any(|it| Self::is_same_column(it, column)))
        };
        Ok(self.unique_columns(table).await?.chunk_by(|a, b| a[0] == b[0]).any(is_it))
    }

    async fn columns_of(&mut self, query: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prep(query).await.map_err(failure)?;
        let columns = statement.columns().iter().map(types::of_result).collect();
        // One that is kept would describe the table as it was.
        self.connection.close(statement).await.map_err(failure).map(|()| columns)
    }

    /// In the binary protocol, since the text of a float is rounded.
    async fn scan(
        &mut self,
        query: &str,
        mut each: impl AsyncFnMut(&[Cell<'_>]) -> Result<()>,
    ) -> Result<()> {
        let mut rows = self.connection.exec_iter(query, ()).await.map_err(failure)?;
        let columns = Vec::from_iter(rows.columns_ref().iter().map(types::of_result));
        while let Some(row) = rows.next().await.map_err(failure)? {
            let texts = Vec::from_iter(
                row.unwrap()
                    .into_iter()
                    .zip(&columns)
                    .map(|(value, column)| types::spelled(value, &column.form)),
            );
            each(&Vec::from_iter(texts.iter().map(Option::as_deref))).await?;
        }
        Ok(())
    }

    async fn execute(&mut self, statement: &str, parameters: &[(&Column, &Value)]) -> Result<u64> {
        let values = parameters.iter().map(|(column, value)| {
            native(value, &column.form).within(format_args!("the column {}", column.name))
        });
        let outcome = match values.collect::<Result<Vec<_>>>()? {
            values if values.is_empty() => self.connection.query_drop(statement).await,
            values => self.connection.exec_drop(statement, values).await,
        };
        outcome.map(|()| self.connection.affected_rows()).map_err(|error| match &error {
            mysql_async::Error::Server(it) if it.code == 1242 && statement.contains("ON DUPLICATE KEY") => {
                Error::record("a row with another key has the same values in a unique index")
            }
            // Bad data or a broken constraint, some of which have no state of their own.
            mysql_async::Error::Server(it)
                if it.state.starts_with("22")
                    || it.state.starts_with("23")
                    || [1265, 1364, 1366, 3819].contains(&it.code) =>
            {
                Error::record(failure(error))
            }
            _ => failure(error),
        })
    }
}

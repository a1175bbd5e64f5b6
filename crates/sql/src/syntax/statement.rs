//! Statements.

use super::ast::{
    Asserted, Assertion, Change, ColumnDefinition, Control, Head, Listing, Name, Print, Property, Statement,
};
use super::cursor::Parser;
use super::lexer::Kind;
use super::script::Piece;
use crate::catalog::{Role, SourceKind};
use crate::{Result, refuse};

/// Those that are not reserved, for completion.
pub const KEYWORDS: &[&str] = &[
    "ADD",
    "ADVANCE",
    "ALL",
    "ALTER",
    "ARRAY",
    "ASSERT",
    "BEGINNING",
    "BIGINT",
    "BOOLEAN",
    "BYTES",
    "CHANGES",
    "COLUMN",
    "CONNECTOR",
    "CONNECTORS",
    "DATE",
    "DAYS",
    "DECIMAL",
    "DEFINE",
    "DELETE",
    "DESCRIBE",
    "DOUBLE",
    "DROP",
    "EMIT",
    "ESCAPE",
    "EXISTS",
    "EXPLAIN",
    "EXTENDED",
    "FINAL",
    "FORMAT",
    "FUNCTION",
    "FUNCTIONS",
    "GRACE",
    "HEADER",
    "HEADERS",
    "HOPPING",
    "HOURS",
    "INTEGER",
    "KAFKA_TOPIC",
    "KEY",
    "KEY_FORMAT",
    "MAP",
    "MILLISECONDS",
    "MINUTES",
    "PARTITION",
    "PARTITIONS",
    "PAUSE",
    "PERIOD",
    "PLUGINS",
    "PRIMARY",
    "PRINT",
    "PROPERTIES",
    "QUERIES",
    "REPLACE",
    "REPLICAS",
    "RESUME",
    "RETENTION",
    "ROWOFFSET",
    "ROWPARTITION",
    "ROWTIME",
    "SECONDS",
    "SESSION",
    "SET",
    "SHOW",
    "SINK",
    "SIZE",
    "SOURCE",
    "STREAM",
    "STREAMS",
    "STRING",
    "STRUCT",
    "TABLE",
    "TABLES",
    "TERMINATE",
    "TIME",
    "TIMESTAMP",
    "TOPIC",
    "TOPICS",
    "TUMBLING",
    "TYPE",
    "TYPES",
    "UNDEFINE",
    "UNSET",
    "VALUES",
    "VALUE_FORMAT",
    "VARIABLES",
    "WINDOWEND",
    "WINDOWSTART",
];

const KINDS: &[(&str, SourceKind)] = &[("STREAM", SourceKind::Stream), ("TABLE", SourceKind::Table)];
const CONTROLS: &[(&str, Control)] =
    &[("PAUSE", Control::Pause), ("RESUME", Control::Resume), ("TERMINATE", Control::Terminate)];
const LISTINGS: &[(&str, Listing)] = &[
    ("STREAMS", Listing::Sources(SourceKind::Stream)),
    ("TABLES", Listing::Sources(SourceKind::Table)),
    ("TOPICS", Listing::Topics { with_hidden: false }),
    ("ALL TOPICS", Listing::Topics { with_hidden: true }),
    ("QUERIES", Listing::Queries),
    ("FUNCTIONS", Listing::Functions),
    ("TYPES", Listing::Types),
    ("PROPERTIES", Listing::Properties),
    ("VARIABLES", Listing::Variables),
];

pub fn parse(piece: Piece<'_>) -> Result<Statement> {
    let mut parser = Parser::new(piece)?;
    let statement = parser.statement()?;
    parser.finish().map(|()| statement)
}

/// A list such as `ID INT KEY, NAME STRING`.
pub fn parse_columns(text: &str) -> Result<Vec<ColumnDefinition>> {
    let mut parser = Parser::new(Piece::whole(text))?;
    let columns = parser.list(Parser::column)?;
    parser.finish().map(|()| columns)
}

pub fn parse_name(piece: Piece<'_>) -> Result<Name> {
    let mut parser = Parser::new(piece)?;
    let name = parser.name("a stream or table")?;
    parser.finish().map(|()| name)
}

impl Parser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if let Some(statement) = self.about_connectors()? {
            return Ok(Statement::Connector(statement));
        } else if self.sees(0, "ALTER") && self.sees(1, "SYSTEM") {
            refuse!(Unsupported at self.at(), "there is no ALTER SYSTEM; use SET, or the node's settings");
        } else if self.sees(0, "SELECT") {
            return Ok(Statement::Select(self.query()?.into()));
        } else if let Some(change) = self.change()? {
            return Ok(Statement::Change(change.into()));
        }
        Ok(if self.accept("INSERT") {
            self.insert()?
        } else if self.accept("SHOW") || self.accept("LIST") {
            let what =
                self.choice(LISTINGS).ok_or_else(|| self.unexpected("what to show, such as STREAMS"))?;
            let has_details = matches!(what, Listing::Sources(_) | Listing::Topics { .. } | Listing::Queries);
            Statement::Show { what, is_extended: has_details && self.accept("EXTENDED") }
        } else if self.accept("DESCRIBE") {
            self.describe()?
        } else if self.accept("EXPLAIN") {
            match self.sees_name(0) && (self.sees(1, ";") || *self.peek(1) == Kind::End) {
                true => Statement::ExplainQuery(self.name("a query's id")?),
                false => Statement::Explain(self.nested(Parser::statement)?.into()),
            }
        } else if self.accept("PRINT") {
            Statement::Print(self.print()?)
        } else if self.accept("ASSERT") {
            Statement::Assert(self.assertion()?)
        } else if let Some(has_value) = self.choice(&[("SET", true), ("UNSET", false)]) {
            let (at, text) = (self.at(), self.string()?);
            Statement::Set { key: Name { text, at }, value: has_value.then(|| self.assigned()).transpose()? }
        } else if let Some(has_value) = self.choice(&[("DEFINE", true), ("UNDEFINE", false)]) {
            let name = self.name("a variable's name")?;
            Statement::Define { name, value: has_value.then(|| self.assigned()).transpose()? }
        } else if self.accept("RUN SCRIPT") {
            Statement::RunScript(self.string()?)
        } else {
            self.accept("SELECT");
            return Err(self.unexpected("a statement"));
        })
    }

    fn assigned(&mut self) -> Result<String> {
        self.expect("=")?;
        self.string()
    }

    fn kind(&mut self) -> Result<SourceKind> {
        self.choice(KINDS).ok_or_else(|| self.unexpected(""))
    }

    fn change(&mut self) -> Result<Option<Change>> {
        Ok(Some(if self.accept("CREATE TYPE") {
            let (if_not_exists, name) = (self.accept("IF NOT EXISTS"), self.name("a type's name")?);
            self.expect("AS")?;
            Change::CreateType { name, if_not_exists, of: self.type_name()? }
        } else if self.accept("CREATE") {
            self.create()?
        } else if self.accept("DROP TYPE") {
            Change::DropType { if_exists: self.accept("IF EXISTS"), name: self.name("a type's name")? }
        } else if self.accept("DROP") {
            let (kind, if_exists, name) = (self.kind()?, self.accept("IF EXISTS"), self.name("a name")?);
            Change::Drop { kind, name, if_exists, deletes_topic: self.accept("DELETE TOPIC") }
        } else if self.accept("ALTER") {
            let addition = |it: &mut Self| {
                it.expect("ADD")?;
                it.accept("COLUMN");
                it.column()
            };
            Change::Alter { kind: self.kind()?, name: self.name("a name")?, columns: self.list(addition)? }
        } else if let Some(action) = self.choice(CONTROLS) {
            Change::Control {
                action,
                id: (!self.accept("ALL")).then(|| self.name("a query's id")).transpose()?,
            }
        } else {
            return Ok(None);
        }))
    }

    fn create(&mut self) -> Result<Change> {
        let (or_replace, is_read_only, kind) =
            (self.accept("OR REPLACE"), self.accept("SOURCE"), self.kind()?);
        let (if_not_exists, name) = (self.accept("IF NOT EXISTS"), self.name("a name")?);
        let columns = self.clause("(", |it| it.list_until(")", Parser::column))?;
        let head = Head { kind, name, or_replace, if_not_exists, properties: self.properties()? };
        Ok(match columns.is_none() && !is_read_only && self.accept("AS") {
            true => Change::CreateAs { head, query: self.query()? },
            false => Change::Create { head, is_read_only, columns: columns.unwrap_or_default() },
        })
    }

    fn column(&mut self) -> Result<ColumnDefinition> {
        let (name, of, is_primary) =
            (self.name("a column's name")?, self.type_name()?, self.accept("PRIMARY KEY"));
        let role = if is_primary || self.accept("KEY") {
            Role::Key
        } else if self.accept("HEADERS") {
            Role::Headers
        } else if self.accept("HEADER (") {
            let key = self.string()?;
            self.expect(")")?;
            Role::Header(key)
        } else {
            Role::Value
        };
        Ok(ColumnDefinition { name, of, role, is_primary })
    }

    fn properties(&mut self) -> Result<Vec<Property>> {
        let in_upper_case =
            |it: Property| Property { key: Name { text: it.key.text.to_uppercase(), ..it.key }, ..it };
        Ok(self.exact_properties()?.into_iter().map(in_upper_case).collect())
    }

    pub(super) fn exact_properties(&mut self) -> Result<Vec<Property>> {
        let property = |it: &mut Self| {
            let key = it.exact_name("a property's name")?;
            it.expect("=")?;
            let sign = if it.accept("-") { "-" } else { "" };
            let value = match it.peek(0) {
                Kind::String(text) if sign.is_empty() => text.clone(),
                Kind::Number => format!("{sign}{}", it.source()),
                Kind::Word(word) if word == "TRUE" || word == "FALSE" => word.to_lowercase(),
                _ => return Err(it.unexpected("a string in quotes, a number, TRUE or FALSE")),
            };
            it.skip();
            Ok(Property { key, value })
        };
        let list = |it: &mut Self| it.expect("(").and_then(|()| it.list_until(")", property));
        Ok(self.clause("WITH", list)?.unwrap_or_default())
    }

    fn insert(&mut self) -> Result<Statement> {
        self.expect("INTO")?;
        let target = self.name("a stream or table")?;
        let columns = self.clause("(", |it| it.list_until(")", |it| it.name("a column's name")))?;
        if columns.is_none() && !self.sees(0, "VALUES") {
            let (_, properties) = (self.accept("VALUES"), self.properties()?);
            return Ok(Statement::Change(
                Change::InsertInto { target, properties, query: self.query()? }.into(),
            ));
        }
        self.expect("VALUES (")?;
        let values = self.list_until(")", Parser::expression)?;
        Ok(Statement::InsertValues { target, columns: columns.unwrap_or_default(), values })
    }

    fn describe(&mut self) -> Result<Statement> {
        if self.sees_name(1) && !self.sees(1, "EXTENDED") && self.accept("FUNCTION") {
            return self.name("a function's name").map(Statement::DescribeFunction);
        } else if let Some(kind) =
            self.choice(&[("STREAMS", SourceKind::Stream), ("TABLES", SourceKind::Table)])
        {
            return Ok(Statement::DescribeAll { kind, is_extended: self.accept("EXTENDED") });
        }
        let (is_old_order, name) =
            (self.sees_name(1) && self.accept("EXTENDED"), self.name("a stream or table")?);
        Ok(Statement::Describe { name, is_extended: is_old_order || self.accept("EXTENDED") })
    }

    fn print(&mut self) -> Result<Print> {
        let (topic, from_beginning) = (self.exact_name("a topic")?, self.accept("FROM BEGINNING"));
        let is_sampled = self.accept("INTERVAL") || self.accept("SAMPLE");
        let interval = if is_sampled { self.count::<std::num::NonZeroU64>()?.get() } else { 1 };
        Ok(Print { topic, from_beginning, interval, limit: self.clause("LIMIT", Parser::count)? })
    }

    fn assertion(&mut self) -> Result<Assertion> {
        let exists = !self.accept("NOT EXISTS");
        let about = if self.accept("TOPIC") {
            Asserted::Topic(self.exact_name("a topic")?, self.properties()?)
        } else if self.accept("SCHEMA") {
            match (
                self.clause("SUBJECT", |it| it.exact_name("a subject"))?,
                self.clause("ID", Parser::count)?,
            ) {
                (None, None) => return Err(self.unexpected("")),
                (subject, id) => Asserted::Schema { subject: subject.map(|it| it.text), id },
            }
        } else {
            return Err(self.unexpected(""));
        };
        Ok(Assertion { exists, about, timeout_ms: self.clause("TIMEOUT", Parser::duration)? })
    }
}

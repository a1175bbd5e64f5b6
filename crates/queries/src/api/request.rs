//! What a request asks for: statements, with the session's properties and variables.

use std::collections::BTreeMap;

use kasen_sql::settings::Settings;
use kasen_sql::syntax::ast::Statement;
use kasen_sql::syntax::{self, Piece, Variables};
use kasen_sql::{Reason, Result, limits, refuse};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Payload;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    #[serde(alias = "sql")]
    ksql: String,
    #[serde(alias = "properties", alias = "configOverrides")]
    streams_properties: Option<BTreeMap<String, Value>>,
    session_variables: Option<BTreeMap<String, Value>>,
}

#[derive(Clone)]
pub struct Script {
    pub text: String,
    pub settings: Settings,
    pub variables: Variables,
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        Reason::Syntax.because(format_args!("the request's body is not what this route takes: {error}"))
    })
}

fn read<T: DeserializeOwned>(body: Payload) -> Result<T> {
    parse_json(&body.map_err(|_| Reason::Limit.because("the request is cut short, or larger than 2 MiB"))?)
}

pub fn query_id(body: Payload) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Close {
        query_id: String,
    }
    read(body).map(|Close { query_id }| query_id)
}

fn texts(given: Option<BTreeMap<String, Value>>) -> BTreeMap<String, String> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    given
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key, text(value)))
        .collect()
}

impl Script {
    pub fn read(body: Payload) -> Result<Script> {
        let Body { ksql, streams_properties, session_variables } = read(body)?;
        let variables =
            texts(session_variables).into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
        Ok(Script { text: ksql, settings: Settings::of(&texts(streams_properties))?, variables })
    }

    /// With its text, once the variables are in it. What sets a property or a variable takes effect here.
    pub fn take(&mut self, piece: Piece<'_>) -> Result<(Statement, String)> {
        syntax::interpret(piece, &mut self.settings, &mut self.variables)
    }

    /// The one query, after any `SET` and `DEFINE`.
    pub fn take_query(&mut self) -> Result<(Statement, String)> {
        let text = self.text.clone();
        let mut pieces = syntax::split(&text).into_iter().peekable();
        if pieces.len() > limits::STATEMENTS {
            refuse!(Limit, "a request has at most {} statements", limits::STATEMENTS);
        }
        while let Some(piece) = pieces.next() {
            match (self.take(piece)?, pieces.peek()) {
                ((Statement::Set { .. } | Statement::Define { .. }, _), _) => {}
                (query @ (Statement::Select(_) | Statement::Print(_), _), None) => return Ok(query),
                _ => {
                    refuse!(Clause at piece.at, "this route takes one SELECT or PRINT; send other statements to /ksql")
                }
            }
        }
        refuse!(Syntax, "the request has no query")
    }
}

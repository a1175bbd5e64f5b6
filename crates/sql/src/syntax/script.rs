//! Scripts: where each statement ends, and the variables in it.

use std::collections::BTreeMap;

use super::ast::Statement;
use super::lexer::{Kind, Lexer, Token, variable};
use crate::error::{shortened, suggestion};
use crate::settings::Settings;
use crate::{Position, Result, limits, refuse};

/// By their names in upper case.
pub type Variables = BTreeMap<String, String>;

/// One statement's text, with its semicolon.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub at: Position,
}

const START: Position = Position { line: 1, column: 1 };

/// The last may lack its semicolon. Faults are left for the parser to find.
pub fn split(script: &str) -> Vec<Piece<'_>> {
    let (mut lexer, mut pieces) = (Lexer::new(script, START), Vec::new());
    let (mut first, mut last_end) = (None, (0, START));
    loop {
        let Ok(Token { kind, at, span }) = lexer.token() else {
            first.get_or_insert(last_end);
            continue;
        };
        match (kind, first) {
            (Kind::End | Kind::Symbol(";"), Some((start, from))) => {
                pieces.push(Piece { text: script[start..span.end].trim_end(), at: from });
                first = None;
            }
            (Kind::End | Kind::Symbol(";"), None) => {}
            _ => _ = first.get_or_insert((span.start, at)),
        }
        if span.is_empty() {
            return pieces;
        }
        last_end = (span.end, Position { column: at.column + 1, ..at });
    }
}

/// Whether nothing but comments follows the last semicolon.
pub fn ends_with_statement(script: &str) -> bool {
    let (mut lexer, mut is_closed) = (Lexer::new(script, START), true);
    loop {
        match lexer.token().map(|token| token.kind) {
            Ok(Kind::End) => return is_closed,
            kind => is_closed = kind == Ok(Kind::Symbol(";")),
        }
    }
}

/// Parses the next statement of a session, and returns it with its text once the variables are in that. What sets a
/// property or a variable takes effect here.
pub fn interpret(
    piece: Piece<'_>,
    settings: &mut Settings,
    variables: &mut Variables,
) -> Result<(Statement, String)> {
    let is_substituted = settings.is("ksql.variable.substitution.enable");
    let text = if is_substituted { piece.substituted(variables)? } else { piece.text.to_owned() };
    let statement = super::parse(Piece { text: &text, ..piece })?;
    match &statement {
        Statement::Set { key, value } => {
            settings.set(&key.text, value.as_deref()).map_err(|it| it.at(key.at))?
        }
        Statement::Define { name, value: Some(value) } => {
            if variables.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() + text.len()
                > limits::VARIABLES_BYTES
            {
                refuse!(Limit at name.at, "the variables would have more than {} bytes", limits::VARIABLES_BYTES);
            }
            variables.insert(name.text.to_uppercase(), value.clone());
        }
        Statement::Define { name, value: None } => _ = variables.remove(&name.text.to_uppercase()),
        _ => {}
    }
    Ok((statement, text))
}

impl<'a> Piece<'a> {
    pub fn whole(text: &'a str) -> Piece<'a> {
        Piece { text, at: START }
    }

    /// Its text with the values of its variables. Each stays within the one name, number or string that it stands in.
    fn substituted(&self, variables: &Variables) -> Result<String> {
        let (mut lexer, mut text, mut copied) = (Lexer::new(self.text, self.at), String::new(), 0);
        while self.text.contains("${") && text.len() <= limits::STATEMENT_BYTES {
            let Token { kind, at, span } = lexer.token()?;
            let source = &self.text[span.clone()];
            let replacement = match kind {
                Kind::End => break,
                Kind::Variable => {
                    bare(lookup(source, variables).map_err(|error| error.at(at))?, at)?.to_owned()
                }
                Kind::String(_) | Kind::QuotedName(_) => {
                    within_quotes(source, variables).map_err(|it| it.at(at))?
                }
                _ => continue,
            };
            text.extend([&self.text[copied..span.start], &replacement]);
            copied = span.end;
        }
        Ok(text + &self.text[copied..])
    }
}

fn lookup<'a>(reference: &str, variables: &'a Variables) -> Result<&'a str> {
    let name = reference[2..reference.len() - 1].to_uppercase();
    match variables.get(&name) {
        Some(value) => Ok(value),
        None => refuse!(
            Property,
            "no variable {} is defined{}",
            shortened(&name),
            suggestion(&name, variables.keys())
        ),
    }
}

fn bare(value: &str, at: Position) -> Result<&str> {
    let mut lexer = Lexer::new(value.strip_prefix('-').unwrap_or(value), at);
    match lexer.token() {
        Ok(Token {
            kind: Kind::Word(_) | Kind::QuotedName(_) | Kind::String(_) | Kind::Number,
            span,
            ..
        }) if span.start == 0 && span.end + usize::from(value.starts_with('-')) == value.len() => Ok(value),
        _ => {
            refuse!(Property at at, "a variable stands for one name or literal, which {} is not", shortened(value))
        }
    }
}

/// A name that is not defined stays as it is, since it may be meant as text.
fn within_quotes(mut rest: &str, variables: &Variables) -> Result<String> {
    let (quote, mut text) = (&rest[..1], String::new());
    while let Some(start) = rest.find("${") {
        let reference = &rest[start..start + variable(&rest[start..]).unwrap_or(2)];
        let value = Some(reference).filter(|it| it.len() > 2).and_then(|it| lookup(it, variables).ok());
        text.push_str(&rest[..start]);
        text.push_str(&value.map_or(reference.to_owned(), |value| value.replace(quote, &quote.repeat(2))));
        rest = &rest[start + reference.len()..];
        if text.len() > limits::STATEMENT_BYTES {
            refuse!(
                Limit,
                "with its variables, the statement has more than {} bytes",
                limits::STATEMENT_BYTES
            );
        }
    }
    Ok(text + rest)
}

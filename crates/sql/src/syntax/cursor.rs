//! The parser's place among the tokens, and the small things that every part of it reads.

use itertools::Itertools;

use super::ast::Name;
use super::lexer::{Kind, Lexer, Token};
use super::script::Piece;
use crate::error::{shortened, suggestion};
use crate::{Error, Position, Reason, Result, clock, limits, refuse};

/// Words that are names only between backquotes.
pub const RESERVED: &[&str] = &[
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "CREATE", "DISTINCT", "ELSE", "END", "FALSE", "FROM",
    "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "INTO", "IS", "JOIN", "LEFT", "LIKE", "LIMIT", "NOT",
    "NULL", "ON", "OR", "OUTER", "RIGHT", "SELECT", "THEN", "TRUE", "WHEN", "WHERE", "WINDOW", "WITH",
    "WITHIN",
];
/// More than this many are no help in a message.
const MAX_EXPECTED: usize = 6;
/// A thousand years.
const MAX_DURATION: i64 = 365_000 * clock::DAY;

pub struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
    /// The words that were looked for at this token.
    expected: Vec<&'static str>,
}

impl<'a> Parser<'a> {
    pub fn new(Piece { text, at }: Piece<'a>) -> Result<Parser<'a>> {
        if text.len() > limits::STATEMENT_BYTES {
            refuse!(
                Limit at at,
                "the statement has {} bytes, and the limit is {}",
                text.len(),
                limits::STATEMENT_BYTES
            );
        }
        let (mut lexer, mut tokens) = (Lexer::new(text, at), Vec::<Token>::new());
        while tokens.last().is_none_or(|token| token.kind != Kind::End) {
            tokens.push(lexer.token()?);
        }
        Ok(Parser { text, tokens, next: 0, depth: 0, expected: Vec::new() })
    }

    pub fn peek(&self, ahead: usize) -> &Kind {
        self.tokens.get(self.next + ahead).map_or(&Kind::End, |token| &token.kind)
    }

    /// Whether a keyword or a symbol is so far ahead.
    pub fn sees(&self, ahead: usize, wanted: &str) -> bool {
        match self.peek(ahead) {
            Kind::Word(word) => word == wanted,
            Kind::Symbol(symbol) => *symbol == wanted,
            _ => false,
        }
    }

    pub fn at(&self) -> Position {
        self.tokens[self.next].at
    }

    /// The next token, as it was written.
    pub fn source(&self) -> &'a str {
        &self.text[self.tokens[self.next].span.clone()]
    }

    pub fn skip(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        self.expected.clear();
    }

    /// Takes all of the space-separated keywords or symbols, or none.
    pub fn accept(&mut self, phrase: &'static str) -> bool {
        let is_next = phrase.split(' ').enumerate().all(|(ahead, word)| self.sees(ahead, word));
        match is_next {
            true => phrase.split(' ').for_each(|_| self.skip()),
            false => self.expected.push(phrase),
        }
        is_next
    }

    pub fn expect(&mut self, phrase: &'static str) -> Result<()> {
        phrase
            .split(' ')
            .try_for_each(|word| if self.accept(word) { Ok(()) } else { Err(self.unexpected(word)) })
    }

    pub fn choice<T: Copy>(&mut self, options: &[(&'static str, T)]) -> Option<T> {
        options.iter().find(|(phrase, _)| self.accept(phrase)).map(|(_, meaning)| *meaning)
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let words = self.expected.iter().filter(|it| it.starts_with(char::is_alphabetic)).unique();
        let (found, hint) = match self.peek(0) {
            Kind::End => ("the end of the statement".to_owned(), String::new()),
            Kind::Word(word) => {
                let firsts =
                    words.clone().filter_map(|phrase| phrase.split(' ').next()).filter(|it| it != word);
                (shortened(self.source()), suggestion(word, firsts))
            }
            _ => (shortened(self.source()), String::new()),
        };
        let wanted = match wanted {
            "" if words.clone().count() <= MAX_EXPECTED => words.clone().join(" or "),
            "" => "another keyword".to_owned(),
            wanted => wanted.to_owned(),
        };
        Reason::Syntax.because(format_args!("expected {wanted}, but found {found}{hint}")).at(self.at())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.accept(";");
        if *self.peek(0) == Kind::End { Ok(()) } else { Err(self.unexpected("the end of the statement")) }
    }

    pub fn sees_name(&self, ahead: usize) -> bool {
        match self.peek(ahead) {
            Kind::Word(word) => !RESERVED.contains(&word.as_str()),
            kind => matches!(kind, Kind::QuotedName(_)),
        }
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        match self.peek(0).clone() {
            Kind::Word(text) | Kind::QuotedName(text) if self.sees_name(0) => {
                let at = self.at();
                if text.is_empty() || text.len() > limits::NAME_BYTES || text.contains(char::is_control) {
                    refuse!(Limit at at, "a name has 1 to {} bytes, and no control characters", limits::NAME_BYTES);
                }
                self.skip();
                Ok(Name { text, at })
            }
            Kind::Word(word) => {
                refuse!(Syntax at self.at(), "expected {what}, but found {word}; as a name, write it as `{word}`")
            }
            _ => Err(self.unexpected(what)),
        }
    }

    /// One that keeps its case, as a topic's does.
    pub fn exact_name(&mut self, what: &str) -> Result<Name> {
        let (at, mut text) = (self.at(), String::new());
        if let Kind::String(quoted) | Kind::QuotedName(quoted) = self.peek(0).clone() {
            self.skip();
            return Ok(Name { text: quoted, at });
        }
        // Dots and hyphens part its tokens, but no space does.
        while matches!(self.peek(0), Kind::Word(_) | Kind::Number | Kind::Symbol("." | "-"))
            && (text.is_empty() || self.tokens[self.next - 1].span.end == self.tokens[self.next].span.start)
        {
            text.push_str(self.source());
            self.skip();
        }
        if text.is_empty() { Err(self.unexpected(what)) } else { Ok(Name { text, at }) }
    }

    pub fn string(&mut self) -> Result<String> {
        let Kind::String(text) = self.peek(0).clone() else {
            return Err(self.unexpected("a string in quotes"));
        };
        self.skip();
        Ok(text)
    }

    pub fn count<T: std::str::FromStr>(&mut self) -> Result<T> {
        let count = self.source().parse().ok().filter(|_| *self.peek(0) == Kind::Number);
        let count = count.ok_or_else(|| self.unexpected("a whole number in range, without a sign"))?;
        self.skip();
        Ok(count)
    }

    /// In milliseconds.
    pub fn duration(&mut self) -> Result<i64> {
        let (at, count) = (self.at(), self.count::<i64>()?);
        self.expected.extend(["MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS"]);
        let unit = clock::unit(self.source()).ok_or_else(|| self.unexpected(""))?;
        self.skip();
        match count.checked_mul(unit) {
            Some(millis @ ..=MAX_DURATION) => Ok(millis),
            _ => refuse!(Limit at at, "a duration is at most a thousand years"),
        }
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.accept(",") {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Any number, and then `close`.
    pub fn list_until<T>(
        &mut self,
        close: &'static str,
        read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.accept(close) {
            return Ok(Vec::new());
        }
        let items = self.list(read)?;
        if self.accept(close) { Ok(items) } else { Err(self.unexpected(&format!("a comma or {close}"))) }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        check_depth(self.depth, self.at())?;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads by `read` if that succeeds, and otherwise stays where it is.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (start, depth) = (self.next, self.depth);
        read(self).or_else(|| {
            (self.next, self.depth) = (start, depth);
            self.expected.clear();
            None
        })
    }
}

pub fn check_depth(depth: usize, at: Position) -> Result<()> {
    if depth > limits::DEPTH {
        refuse!(Limit at at, "this is nested more than {} levels deep; split it over several queries", limits::DEPTH);
    }
    Ok(())
}

//! Cutting text into tokens.

use std::ops::Range;

use crate::error::shortened;
use crate::{Position, Result, refuse};

/// Longer ones first.
const SYMBOLS: &[&str] = &[
    "<>", "!=", "<=", ">=", "->", "=>", ":=", "||", "(", ")", "[", "]", ",", ";", ".", "*", "+", "-", "/",
    "%", "=", "<", ">",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// In upper case.
    Word(String),
    QuotedName(String),
    String(String),
    Number,
    Symbol(&'static str),
    /// `${name}`.
    Variable,
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub at: Position,
    pub span: Range<usize>,
}

pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    at: Position,
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '@')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, at: Position) -> Lexer<'a> {
        Lexer { text, offset: 0, at }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn advance(&mut self, bytes: usize) {
        for character in self.rest()[..bytes].chars() {
            self.at = match character {
                '\n' => Position { line: self.at.line + 1, column: 1 },
                '\u{feff}' => self.at,
                _ => Position { column: self.at.column + 1, ..self.at },
            };
        }
        self.offset += bytes;
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let rest = self.rest();
            let length = if rest.starts_with("--") {
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let Some(end) = comment.find("*/") else {
                    refuse!(Syntax at self.at, "this comment is not closed")
                };
                end + 4
            } else {
                rest.len() - rest.trim_start_matches(|it: char| it.is_whitespace() || it == '\u{feff}').len()
            };
            if length == 0 {
                return Ok(());
            }
            self.advance(length);
        }
    }

    /// After an error it has moved past the character at fault.
    pub fn token(&mut self) -> Result<Token> {
        self.skip_blanks().inspect_err(|_| self.advance(self.rest().len()))?;
        let (rest, at, start) = (self.rest(), self.at, self.offset);
        let word = rest.find(|it| !is_in_word(it)).unwrap_or(rest.len());
        let (kind, length) = match rest.chars().next() {
            None => (Kind::End, 0),
            Some(quote @ ('\'' | '`' | '"')) => {
                let Some((text, length)) = quoted(rest, quote) else {
                    self.advance(rest.len());
                    refuse!(Syntax at at, "this {quote} is not closed");
                };
                (if quote == '\'' { Kind::String(text) } else { Kind::QuotedName(text) }, length)
            }
            Some(_) if let Some(length) = number(rest).filter(|length| *length >= word) => {
                (Kind::Number, length)
            }
            Some(_) if word > 0 => (Kind::Word(rest[..word].to_ascii_uppercase()), word),
            Some('$') if let Some(length) = variable(rest) => (Kind::Variable, length),
            Some(_) if let Some(symbol) = SYMBOLS.iter().find(|it| rest.starts_with(**it)) => {
                (Kind::Symbol(symbol), symbol.len())
            }
            Some(other) => {
                self.advance(other.len_utf8());
                let hint = match other {
                    '‘' | '’' | '“' | '”' => "; write strings between plain quotes, as in 'text'",
                    _ if other.is_alphabetic() => "; put a name with such letters between backquotes",
                    _ => "",
                };
                refuse!(Syntax at at, "{} has no meaning here{hint}", shortened(&format!("{other:?}")));
            }
        };
        self.advance(length);
        Ok(Token { kind, at, span: start..self.offset })
    }
}

/// Within it, the quote is doubled.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let (mut content, mut end) = (String::new(), 1);
    loop {
        let part = text[end..].split_once(quote)?.0;
        content.push_str(part);
        end += part.len() + 1;
        if !text[end..].starts_with(quote) {
            return Some((content, end));
        }
        content.push(quote);
        end += 1;
    }
}

fn number(text: &str) -> Option<usize> {
    let digits_from = |start: usize| start + text.bytes().skip(start).take_while(u8::is_ascii_digit).count();
    let whole = digits_from(0);
    let end = if text[whole..].starts_with('.') { digits_from(whole + 1) } else { whole };
    (whole > 0 || end > 1).then_some(())?;
    let Some(exponent) = text[end..].strip_prefix(['e', 'E']) else { return Some(end) };
    let start = end + 1 + usize::from(exponent.starts_with(['+', '-']));
    Some(Some(digits_from(start)).filter(|after| *after > start).unwrap_or(end))
}

/// The length of the reference that it starts with.
pub fn variable(text: &str) -> Option<usize> {
    let name = text.strip_prefix("${")?;
    let length = name.find(|it| !is_in_word(it))?;
    (length > 0 && name[length..].starts_with('}')).then_some(length + 3)
}

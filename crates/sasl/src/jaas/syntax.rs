//! The JAAS grammar. Errors give positions and never text, since any word may be part of a password.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

const CONTROL_FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// `CLASS FLAG NAME=VALUE...;`
pub(super) struct Entry {
    pub class: String,
    /// In the order written. A name may repeat.
    pub options: Vec<(String, String)>,
}

/// The value of `sasl.jaas.config`.
pub(super) fn parse_line(text: &str) -> Result<Vec<Entry>, String> {
    let mut lexer = Lexer::new(text, &[';', '=']);
    lexer.entries(Token::End).map_err(|problem| lexer.locate(problem))
}

/// A file of `SECTION { ENTRY... };`.
pub(super) fn parse_file(text: &str) -> Result<BTreeMap<String, Vec<Entry>>, String> {
    let mut lexer = Lexer::new(text, &[';', '=', '{', '}']);
    lexer.sections().map_err(|problem| lexer.locate(problem))
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Mark(char),
    End,
}

type Parsed<T> = Result<T, &'static str>;

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    marks: &'static [char],
    line: usize,
    column: usize,
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str, marks: &'static [char]) -> Lexer<'a> {
        Lexer { rest: text.chars().peekable(), marks, line: 1, column: 0 }
    }

    fn locate(&self, problem: &str) -> String {
        format!("at line {}, column {}: {problem}", self.line, self.column)
    }

    fn sections(&mut self) -> Parsed<BTreeMap<String, Vec<Entry>>> {
        let mut sections = BTreeMap::new();
        loop {
            let name = match self.token()? {
                Token::End => return Ok(sections),
                Token::Text(name) => name,
                Token::Mark(_) => return Err("expected the name of a section, such as KafkaServer"),
            };
            self.expect('{', "expected `{` after the name of a section")?;
            if sections.insert(name, self.entries(Token::Mark('}'))?).is_some() {
                return Err("an earlier section has the same name; merge the two");
            }
            self.expect(';', "expected `;` after `}`")?;
        }
    }

    fn entries(&mut self, end: Token) -> Parsed<Vec<Entry>> {
        let mut entries = Vec::new();
        loop {
            match self.token()? {
                Token::Text(class) => entries.push(self.entry(class)?),
                token if token == end => return Ok(entries),
                Token::End => return Err("expected `};` at the end of the section"),
                Token::Mark(_) => return Err("expected the class name of a login module"),
            }
        }
    }

    fn entry(&mut self, class: String) -> Parsed<Entry> {
        match self.token()? {
            Token::Text(flag) if CONTROL_FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) => {}
            _ => return Err("expected required, requisite, sufficient or optional after the login module"),
        }
        let mut options = Vec::new();
        loop {
            let name = match self.token()? {
                Token::Mark(';') => return Ok(Entry { class, options }),
                Token::Text(name) => name,
                _ => {
                    return Err(
                        "expected another option, or `;` to end the entry; quote a value that has `/` or `=`",
                    );
                }
            };
            self.expect('=', "expected `=` after the name of an option; quote a value that has spaces")?;
            let Token::Text(value) = self.token()? else {
                return Err("expected a value after `=`; quote a value that has `/`");
            };
            options.push((name, value));
        }
    }

    fn expect(&mut self, mark: char, problem: &'static str) -> Parsed<()> {
        if self.token()? == Token::Mark(mark) { Ok(()) } else { Err(problem) }
    }

    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let taken = self.rest.next_if(|next| wanted(*next))?;
        (self.line, self.column) =
            if taken == '\n' { (self.line + 1, 0) } else { (self.line, self.column + 1) };
        Some(taken)
    }

    fn take(&mut self) -> Option<char> {
        self.take_if(|_| true)
    }

    fn take_in_line(&mut self) -> Option<char> {
        self.take_if(|next| next != '\n' && next != '\r')
    }

    fn token(&mut self) -> Parsed<Token> {
        let marks = self.marks;
        let is_in_word = |next: char| next > ' ' && !"/\"'".contains(next) && !marks.contains(&next);
        loop {
            match self.take() {
                None => return Ok(Token::End),
                Some('/') => self.skip_comment(),
                Some(quote @ ('"' | '\'')) => return self.quoted(quote).map(Token::Text),
                Some(mark) if marks.contains(&mark) => return Ok(Token::Mark(mark)),
                Some(first) if is_in_word(first) => {
                    let others = std::iter::from_fn(|| self.take_if(is_in_word));
                    return Ok(Token::Text(std::iter::once(first).chain(others).collect()));
                }
                Some(_) => {}
            }
        }
    }

    /// As in Java, one slash is enough to make a comment of the rest of the line.
    fn skip_comment(&mut self) {
        if self.take_if(|next| next == '*').is_none() {
            while self.take_in_line().is_some() {}
            return;
        }
        while let Some(taken) = self.take() {
            if taken == '*' && self.take_if(|next| next == '/').is_some() {
                return;
            }
        }
    }

    fn quoted(&mut self, quote: char) -> Parsed<String> {
        const UNCLOSED: &str = "a quoted value is not closed on its line; write a quote inside it as \\\"";
        let mut text = String::new();
        loop {
            match self.take_in_line().ok_or(UNCLOSED)? {
                '\\' => text.push(self.escaped().ok_or(UNCLOSED)?),
                taken if taken == quote => return Ok(text),
                taken => text.push(taken),
            }
        }
    }

    fn escaped(&mut self) -> Option<char> {
        Some(match self.take()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                // As many octal digits as fit in a byte.
                let more = if first <= '3' { 2 } else { 1 };
                let digits = std::iter::from_fn(|| self.take_if(|next| next.is_digit(8))).take(more);
                char::from(digits.fold(first as u8 - b'0', |code, digit| code * 8 + (digit as u8 - b'0')))
            }
            other => other,
        })
    }
}

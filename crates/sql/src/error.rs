//! Why a statement is refused, and where in its text.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Of users' text in a message.
const MAX_QUOTED_CHARS: usize = 60;

pub type Result<T> = std::result::Result<T, Error>;

/// Both count from 1, and columns are characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Syntax,
    Literal,
    UnknownSource,
    UnknownColumn,
    UnknownFunction,
    UnknownType,
    AmbiguousColumn,
    DuplicateColumn,
    ReservedName,
    /// The types of an operator, a cast or a constructor.
    Type,
    Arguments,
    /// A clause that this kind of query cannot have.
    Clause,
    Grouping,
    JoinCondition,
    JoinSources,
    /// What a stream or table is keyed by, or whether that is selected.
    Key,
    NoValueColumns,
    Header,
    Property,
    /// The format cannot hold the columns.
    Format,
    Registry,
    Topic,
    Exists,
    InUse,
    ReadOnly,
    /// What is inserted, or what replaces a definition, does not fit it.
    Mismatch,
    NotQueryable,
    Lookup,
    Limit,
    Denied,
    Unavailable,
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    pub position: Option<Position>,
}

impl Reason {
    pub fn because(self, message: impl Display) -> Error {
        Error { reason: self, message: message.to_string(), position: None }
    }
}

impl Error {
    /// The first position that it is given is the nearest to the fault, and stays.
    pub fn at(mut self, position: Position) -> Error {
        self.position.get_or_insert(position);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => write!(f, "line {line}, column {column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

#[macro_export]
macro_rules! refuse {
    ($reason:ident at $position:expr, $($message:tt)*) => {
        return Err($crate::Reason::$reason.because(format_args!($($message)*)).at($position))
    };
    ($reason:ident, $($message:tt)*) => {
        return Err($crate::Reason::$reason.because(format_args!($($message)*)))
    };
}

/// An ending for a message that names the nearest of `known`, if any is near.
pub fn suggestion<S: AsRef<str>>(given: &str, known: impl IntoIterator<Item = S>) -> String {
    let given = shortened(given).to_uppercase();
    let distance = |name: &S| strsim::osa_distance(&given, &shortened(name.as_ref()).to_uppercase());
    let nearest = known.into_iter().map(|name| (distance(&name), name)).min_by_key(|(distance, _)| *distance);
    match nearest {
        Some((distance, name)) if distance <= given.len().div_ceil(3) && distance < given.len() => {
            format!("; did you mean {}?", name.as_ref())
        }
        _ => String::new(),
    }
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// What is wrong with one record. It is small, since every evaluation may return it.
#[derive(Clone, Debug)]
pub struct Flaw(Box<str>);

pub type Outcome<T> = std::result::Result<T, Flaw>;

impl Flaw {
    #[cold]
    pub fn new(cause: impl Display) -> Flaw {
        Flaw(cause.to_string().into())
    }

    #[cold]
    pub fn within(self, name: &str) -> Flaw {
        Flaw::new(format_args!("{}: {self}", shortened(name)))
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Flaw {}

impl From<kasen_formats::Error> for Flaw {
    fn from(error: kasen_formats::Error) -> Flaw {
        Flaw::new(error)
    }
}

macro_rules! flaw {
    ($($message:tt)*) => { return Err($crate::error::Flaw::new(format_args!($($message)*))) };
}
pub(crate) use flaw;

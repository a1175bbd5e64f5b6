//! What is wrong, and where in the value or the schema.

use std::fmt::{self, Display};

use crate::MAX_DEPTH;

/// Of users' text in a message.
const MAX_QUOTED_CHARS: usize = 60;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that a decoder's results stay small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Fault>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    path: String,
    cause: String,
}

impl Error {
    #[cold]
    pub fn new(cause: impl Display) -> Error {
        Error(Box::new(Fault { path: String::new(), cause: cause.to_string() }))
    }

    #[cold]
    pub(crate) fn within(self, field: &str) -> Error {
        self.behind(&shortened(field))
    }

    #[cold]
    pub(crate) fn at_index(self, index: usize) -> Error {
        self.behind(&format!("[{index}]"))
    }

    fn behind(mut self, step: &str) -> Error {
        let path = &mut self.0.path;
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        *path = format!("{step}{dot}{path}");
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Fault { path, cause } if path.is_empty() => f.write_str(cause),
            Fault { path, cause } => write!(f, "field {path}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::Error::new(format_args!($($message)*))) };
}
pub(crate) use fail;

pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub(crate) fn deeper(depth: usize) -> Result<usize> {
    if depth >= MAX_DEPTH {
        fail!("it is nested more than {MAX_DEPTH} levels deep");
    }
    Ok(depth + 1)
}

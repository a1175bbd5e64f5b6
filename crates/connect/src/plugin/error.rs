//! What goes wrong, by what is done about it.

use std::fmt::{self, Display};

/// The result of whatever a connector does.
pub type Result<T> = std::result::Result<T, Error>;

/// Any standard error becomes one with `?`.
#[derive(Clone, Debug)]
pub struct Error {
    blame: Blame,
    pub(crate) message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Blame {
    Task,
    Record,
    Setting(String),
}

impl Error {
    /// The task fails, and is tried again from what it has committed.
    pub fn new(message: impl Display) -> Error {
        Error { blame: Blame::Task, message: message.to_string() }
    }

    /// One record can never be handled. `errors.tolerance` says whether the task goes on without it.
    pub fn record(message: impl Display) -> Error {
        Error { blame: Blame::Record, message: message.to_string() }
    }

    /// The configuration is refused.
    pub fn setting(key: impl Into<String>, message: impl Display) -> Error {
        Error { blame: Blame::Setting(key.into()), message: message.to_string() }
    }

    /// Whether it was made by [`Error::record`].
    pub fn is_of_record(&self) -> bool {
        self.blame == Blame::Record
    }

    /// Puts where it happened before the message.
    pub fn within(self, place: impl Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn key(&self) -> Option<&str> {
        if let Blame::Setting(key) = &self.blame { Some(key) } else { None }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().map_or(Ok(()), |key| write!(f, "{key}: "))?;
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Error {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |it| it.source()).map(|it| it.to_string()) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Error::new(message)
    }
}

/// Says more of a failure.
pub trait Explain<T>: Sized {
    /// See [`Error::within`].
    fn within(self, place: impl Display) -> Result<T>;

    /// Blames the record in hand.
    fn of_record(self) -> Result<T>;

    /// Blames a setting, unless one is blamed already.
    fn of_setting(self, key: &str) -> Result<T>;
}

impl<T, E: Into<Error>> Explain<T> for std::result::Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().within(place))
    }

    fn of_record(self) -> Result<T> {
        self.map_err(|error| Error { blame: Blame::Record, ..error.into() })
    }

    fn of_setting(self, key: &str) -> Result<T> {
        let blame = |it: Error| if it.key().is_some() { it } else { Error::setting(key, it.message) };
        self.map_err(|error| blame(error.into()))
    }
}

/// Returns an [`Error::new`] with this message.
#[macro_export]
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::plugin::Error::new(format_args!($($message)*))) };
}

/// Returns an [`Error::record`] with this message.
#[macro_export]
macro_rules! reject {
    ($($message:tt)*) => { return Err($crate::plugin::Error::record(format_args!($($message)*))) };
}

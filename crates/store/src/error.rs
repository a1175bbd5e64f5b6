//! What can go wrong, grouped by the caller's next move.

use std::error::Error;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The store answered, and has no such object.
    Missing,
    /// The credentials are wrong, or allow too little.
    Denied,
    /// The bucket or the service is not where the settings say.
    Misconfigured,
    /// Down, slow or throttling: worth another try.
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    pub kind: Fault,
    /// The object or folder.
    pub name: String,
    pub cause: String,
}

impl StoreError {
    pub fn new(kind: Fault, name: &str, cause: impl fmt::Display) -> StoreError {
        StoreError { kind, name: name.to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, cause) = (if self.name.is_empty() { "its top folder" } else { &self.name }, &self.cause);
        match self.kind {
            Fault::Missing => write!(f, "the object store has no {name} ({cause})"),
            Fault::Denied => write!(
                f,
                "the object store denies access to {name} ({cause}); check the credentials in \
                 remote.storage.option.*, and that they may read, write, list and delete"
            ),
            Fault::Misconfigured => write!(
                f,
                "the object store cannot be used for {name} ({cause}); check remote.storage.url and \
                 remote.storage.option.*"
            ),
            Fault::Unavailable => write!(f, "the object store is unavailable for {name} ({cause})"),
        }
    }
}

impl Error for StoreError {}

/// Names the setting at fault and the remedy, and never an option's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OpenError(pub(crate) String);

pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The outer errors of an HTTP client only say that a request failed, and may repeat its URL.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// For a request that got no answer. Waiting mends neither a wrong certificate nor a wrong protocol.
pub(crate) fn fault_of_connection(cause: &str) -> Fault {
    let lasting = ["invalid peer certificate", "received corrupt message", "URL scheme is not allowed"];
    if lasting.iter().any(|words| cause.contains(words)) { Fault::Misconfigured } else { Fault::Unavailable }
}

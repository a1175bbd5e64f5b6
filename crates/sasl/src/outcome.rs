//! How a login, or the preparation for one, ends.

use std::{fmt, io};

use kasen_wire::access::Principal;

/// A name that a stranger sent is cut to this many characters, so that it cannot flood the audit log.
const MAX_CLAIMED_NAME_CHARS: usize = 256;

/// A setting that cannot be honoured. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct SetupError {
    key: String,
    problem: String,
}

impl SetupError {
    pub(crate) fn new(key: &str, problem: impl fmt::Display) -> SetupError {
        SetupError { key: key.to_owned(), problem: problem.to_string() }
    }
}

/// A server's answer to one message of a client.
#[derive(Debug)]
pub enum Step {
    Challenge(Vec<u8>),
    /// Without a reply, a client of the first handshake version expects no frame at all.
    Done {
        reply: Option<Vec<u8>>,
        login: Login,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub principal: Principal,
    /// When the credential ends, in milliseconds since 1970.
    pub expires_at_ms: Option<i64>,
}

impl Login {
    pub(crate) fn lasting(user: &str) -> Login {
        Login { principal: Principal::user(user), expires_at_ms: None }
    }
}

/// Why a server refuses a login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// For the client. It is the same whether or not the user exists.
    pub message: String,
    /// For the audit log only.
    pub reason: String,
    /// Who the client claimed to be.
    pub user: Option<String>,
}

impl Refusal {
    /// With the message that Kafka gives when it has no better one.
    pub(crate) fn new(mechanism: &str, reason: impl Into<String>) -> Refusal {
        let message = format!(
            "Authentication failed during authentication due to invalid credentials with SASL mechanism {mechanism}"
        );
        Refusal { message, reason: reason.into(), user: None }
    }

    /// For a fault in the message itself, which tells the client nothing about any user.
    pub(crate) fn openly(reason: &str) -> Refusal {
        Refusal { message: format!("Authentication failed: {reason}"), reason: reason.to_owned(), user: None }
    }

    pub(crate) fn impersonation() -> Refusal {
        Refusal::openly("Client requested an authorization id that is different from username")
    }

    pub(crate) fn of(self, user: &str) -> Refusal {
        Refusal { user: Some(user.chars().take(MAX_CLAIMED_NAME_CHARS).collect()), ..self }
    }
}

/// Why a client is not logged in.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// A verdict: the same credentials would fail again.
    #[error("{0}")]
    Refused(String),
    /// A token or ticket cannot be had just now.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl LoginError {
    pub fn is_refusal(&self) -> bool {
        matches!(self, LoginError::Refused(_))
    }
}

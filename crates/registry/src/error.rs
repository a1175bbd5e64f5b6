//! Refusals, with the codes of Confluent's registry. The first three digits of a code are its HTTP status.

use std::fmt::Display;

use kasen_service::Fault;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    BadRequest = 400,
    Denied = 40301,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectSoftDeleted = 40404,
    SubjectNotSoftDeleted = 40405,
    VersionSoftDeleted = 40406,
    VersionNotSoftDeleted = 40407,
    NoCompatibility = 40408,
    NoMode = 40409,
    Incompatible = 409,
    TooLarge = 413,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidCompatibility = 42203,
    InvalidMode = 42204,
    NotPermitted = 42205,
    Referenced = 42206,
    InvalidSubject = 42208,
    Store = 50001,
    Timeout = 50002,
    Unavailable = 503,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Code {
    pub fn because(self, message: impl Display) -> Error {
        Error { code: self, message: message.to_string() }
    }

    pub fn status(self) -> u16 {
        let code = self as u16;
        if code < 1000 { code } else { code / 100 }
    }
}

impl Error {
    pub fn unavailable(cause: impl Display) -> Error {
        Code::Unavailable.because(format_args!("The schema registry is not available here: {cause}"))
    }

    pub fn invalid_schema(cause: impl Display) -> Error {
        Code::InvalidSchema.because(format_args!("Invalid schema: {cause}"))
    }

    pub fn no_subject(subject: &str) -> Error {
        Code::SubjectNotFound.because(format_args!("Subject '{subject}' not found."))
    }
}

impl From<kasen_service::Error> for Error {
    fn from(kasen_service::Error { fault, message }: kasen_service::Error) -> Error {
        let code = match fault {
            Fault::Store => Code::Store,
            Fault::Timeout => Code::Timeout,
            Fault::Unsafe => Code::NotPermitted,
        };
        Error { code, message }
    }
}

macro_rules! refuse {
    ($code:ident, $($message:tt)*) => {
        return Err($crate::error::Code::$code.because(format_args!($($message)*)))
    };
}
pub(crate) use refuse;

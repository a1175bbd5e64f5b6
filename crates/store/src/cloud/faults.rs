//! What a cloud's failure means for the caller.

use object_store::{Error, RetryError};
use reqwest::StatusCode;

use crate::error::{causes, fault_of_connection, root_cause};
use crate::{Fault, StoreError};

pub fn of_object(name: &str, error: &Error) -> StoreError {
    let (kind, cause) = match answer(error) {
        Some((status, body)) => {
            let code = element(body, "Code");
            // The rest of an error may repeat the request, with its token.
            let words = match code {
                Some(code) => format!("{code}: {}", element(body, "Message").unwrap_or_default()),
                None => body.to_owned(),
            };
            let cause = format!("{status} {words}");
            (fault_of_answer(status, code.unwrap_or_default()), cause.trim_end_matches([':', ' ']).to_owned())
        }
        None => {
            let cause = root_cause(error);
            (fault_without_answer(error, &cause), cause)
        }
    };
    StoreError::new(kind, name, cause)
}

/// For requests in which only the bucket can be missing.
pub fn of_bucket(name: &str, error: &Error) -> StoreError {
    let error = of_object(name, error);
    StoreError { kind: if error.kind == Fault::Missing { Fault::Misconfigured } else { error.kind }, ..error }
}

/// A server may also answer such a range with success, which the library then rejects in words.
pub fn is_past_the_end(error: &Error) -> bool {
    answer(error).is_some_and(|(status, _)| status == StatusCode::RANGE_NOT_SATISFIABLE)
        || root_cause(error).starts_with("Wanted range starting at")
}

fn answer(error: &Error) -> Option<(StatusCode, &str)> {
    let failed = causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?;
    Some((failed.status()?, failed.body().unwrap_or_default()))
}

fn fault_of_answer(status: StatusCode, code: &str) -> Fault {
    match (status.as_u16(), code) {
        (_, "NoSuchBucket" | "ContainerNotFound") => Fault::Misconfigured,
        (_, "RequestTimeout" | "IncompleteBody") => Fault::Unavailable,
        (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => Fault::Denied,
        (404, _) => Fault::Missing,
        (408 | 409 | 429, _) => Fault::Unavailable,
        (300..=499 | 501, _) => Fault::Misconfigured,
        _ => Fault::Unavailable,
    }
}

/// The library tells these apart only in words.
fn fault_without_answer(error: &Error, cause: &str) -> Fault {
    let says = |words: &[&str]| words.iter().any(|it| cause.contains(it));
    match error {
        Error::NotFound { .. } => Fault::Missing,
        _ if says(&["(code: AccessDenied)", "(code: 403)"]) => Fault::Denied,
        _ if says(&["redirect without LOCATION"]) => Fault::Misconfigured,
        _ => fault_of_connection(cause),
    }
}

/// The first line in an XML element.
fn element<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next()
}

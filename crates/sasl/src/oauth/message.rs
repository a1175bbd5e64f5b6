//! The client's one message: a header, then `KEY=VALUE` pairs that each end with a separator.

use std::collections::BTreeMap;

use crate::{Login, Refusal, gs2};

/// Alone, it is also how a client acknowledges an error.
pub(super) const SEPARATOR: &str = "\x01";

pub(crate) struct Offer<'a> {
    pub token: &'a str,
    acting_as: Option<String>,
}

impl Offer<'_> {
    /// Holds the client to the user that its token names.
    pub fn confirm(&self, login: Login) -> Result<Login, Refusal> {
        let user = login.principal.name();
        match &self.acting_as {
            Some(other) if other != user => Err(Refusal::impersonation().of(user)),
            _ => Ok(login),
        }
    }
}

/// Extensions must be well formed and are then ignored, as the RFC asks.
pub(crate) fn parse(message: &[u8]) -> Result<Offer<'_>, Refusal> {
    let parse = || {
        let (header, rest) = gs2::split(str::from_utf8(message).ok()?)?;
        let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?.strip_suffix(SEPARATOR)?;
        let mut auth = None;
        for pair in pairs.split(SEPARATOR) {
            let (key, value) = pair.split_once('=').filter(|(key, value)| is_pair(key, value))?;
            if key == "auth" && auth.replace(value).is_some() {
                return None;
            }
        }
        let (scheme, token) = auth?.split_once(' ')?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then(|| Offer { token: token.trim(), acting_as: header.acting_as })
    };
    parse().ok_or_else(|| Refusal::openly("the OAUTHBEARER message is malformed"))
}

pub(super) fn is_pair(key: &str, value: &str) -> bool {
    !key.is_empty()
        && key.bytes().all(|byte| byte.is_ascii_alphabetic())
        && value.bytes().all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte))
}

pub(super) fn write(token: &str, extensions: &BTreeMap<String, String>) -> Vec<u8> {
    let extensions: String =
        extensions.iter().map(|(key, value)| format!("{key}={value}{SEPARATOR}")).collect();
    format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{extensions}{SEPARATOR}").into_bytes()
}

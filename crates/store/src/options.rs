//! What follows `remote.storage.option.`, checked against what a kind of store takes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::time::Duration;

use crate::OpenError;

const SECRETS: &[&str] = &[
    "account_key",
    "client_secret",
    "delegation_token",
    "sas_token",
    "secret_access_key",
    "service_account_key",
    "session_token",
];

/// Those of every store that speaks HTTP.
pub const HTTP: &[&str] = &["ca_file", "connect_timeout_ms", "timeout_ms"];

/// Whether these options would have the node's own identity shown to an endpoint that they choose.
pub fn lends_identity(given: &BTreeMap<String, String>) -> bool {
    let names = Vec::from_iter(given.keys().map(|it| it.to_lowercase().replace(['.', '-'], "_")));
    let is_login = |name: &String| {
        SECRETS.contains(&&**name) && name != "session_token" || name == "service_account_path"
    };
    names.iter().any(|it| it == "endpoint") && !names.iter().any(is_login)
}

pub struct Options(BTreeMap<String, String>);

impl Options {
    /// Dots and dashes count as underscores, which a variable could spell only by doubling them.
    pub fn new(given: &BTreeMap<String, String>, scheme: &str, known: &[&str]) -> Result<Options, OpenError> {
        let mut options = BTreeMap::new();
        for (written, value) in given {
            let name = written.to_lowercase().replace(['.', '-'], "_");
            if !known.contains(&name.as_str()) {
                let remedy = match known.iter().min_by_key(|it| strsim::levenshtein(it, &name)) {
                    Some(nearest) => format!("did you mean {nearest}?"),
                    None => "it has none".to_owned(),
                };
                return Err(invalid(written, format_args!("is no option of {scheme}://; {remedy}")));
            }
            if options.insert(name, value.clone()).is_some() {
                return Err(invalid(written, "is also set under another spelling; remove one"));
            }
        }
        Ok(Options(options))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn secrets(&self) -> Secrets {
        Secrets(SECRETS.iter().filter_map(|name| self.0.get(*name)).cloned().collect())
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, OpenError> {
        let parse = |text: &str| text.parse::<u32>().ok().filter(|&number| number > 0).map(u64::from);
        let wrong = || invalid(name, "is not valid: expected a whole number, at least 1");
        self.get(name).map(|text| parse(text).ok_or_else(wrong)).transpose()
    }

    /// For one whole request, with its body.
    pub fn timeout(&self) -> Result<Duration, OpenError> {
        Ok(Duration::from_millis(self.number("timeout_ms")?.unwrap_or(30_000)))
    }

    pub fn connect_timeout(&self) -> Result<Duration, OpenError> {
        Ok(Duration::from_millis(self.number("connect_timeout_ms")?.unwrap_or(5_000)))
    }

    /// The authorities to trust beside the system's. Each HTTP client has a type of its own for them.
    pub fn authorities<C, E>(&self, parse: fn(&[u8]) -> Result<Vec<C>, E>) -> Result<Vec<C>, OpenError> {
        let Some(path) = self.get("ca_file") else { return Ok(Vec::new()) };
        let pem =
            fs::read(path).map_err(|error| invalid("ca_file", format_args!("cannot be read: {error}")))?;
        let found = parse(&pem).ok().filter(|found| !found.is_empty());
        found.ok_or_else(|| invalid("ca_file", "holds no certificate; name a PEM file"))
    }
}

pub fn invalid(option: &str, problem: impl Display) -> OpenError {
    OpenError(format!("remote.storage.option.{} {problem}", option.escape_debug()))
}

/// The values that no message may repeat.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes a library's or a server's words fit for one line of a log.
    pub fn clean(&self, text: &str) -> String {
        const MAX_CHARS: usize = 400;
        let secrets = self.0.iter().filter(|secret| !secret.is_empty());
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

//! Finds a mechanism's options in `sasl.jaas.config`, or else in a static JAAS file.

mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;

use kasen_env::Env;
use kasen_wire::access::Properties;

use crate::SetupError;
use crate::values::{Values, read_text};
use syntax::Entry;

pub(crate) const LINE: &str = "sasl.jaas.config";
const FILE: &str = "java.security.auth.login.config";
/// Present in a node's values, and absent from a client's.
const LISTENER: &str = "listener.name";

/// Options that any entry may carry without asking for anything.
const HARMLESS: [&str; 2] = ["debug", "serviceName"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Module {
    Plain,
    Scram,
    OAuthBearer,
    Kerberos,
}

impl Module {
    const ALL: [Module; 4] = [Module::Plain, Module::Scram, Module::OAuthBearer, Module::Kerberos];

    pub fn class(self) -> &'static str {
        match self {
            Module::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
            Module::Scram => "org.apache.kafka.common.security.scram.ScramLoginModule",
            Module::OAuthBearer => "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
            Module::Kerberos => "com.sun.security.auth.module.Krb5LoginModule",
        }
    }
}

/// The options of one login module.
pub(crate) struct Jaas {
    /// The setting that they came from.
    key: &'static str,
    module: Module,
    options: Vec<(String, String)>,
}

impl Jaas {
    /// Reads the file, if there is one and no line.
    pub fn find(env: &Env, values: &Properties, module: Module) -> Result<Option<Jaas>, SetupError> {
        let (key, entries) = match (values.text(LINE), values.text(FILE)) {
            (Some(line), _) => (LINE, syntax::parse_line(line)),
            (None, Some(path)) => (FILE, read_section(env, path, values.text(LISTENER))),
            (None, None) => return Ok(None),
        };
        let entries = entries.map_err(|problem| SetupError::new(key, problem))?;
        if let Some(other) = entries.iter().find(|entry| Module::ALL.iter().all(|m| m.class() != entry.class))
        {
            let is_class_name = other.class.contains('.') && other.class.ends_with("LoginModule");
            let name = if is_class_name {
                format!("the login module {:?}", other.class)
            } else {
                "this login module".into()
            };
            return Err(SetupError::new(key, format!("Kasen cannot run {name}; use {}", module.class())));
        }
        let mut matching = entries.into_iter().filter(|entry| entry.class == module.class());
        match (matching.next(), matching.next()) {
            (entry, None) => Ok(entry.map(|entry| Jaas { key, module, options: entry.options })),
            _ => Err(SetupError::new(key, format!("{} is there twice; merge the entries", module.class()))),
        }
    }

    /// Of a repeated option, the last value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.options().filter(|(given, _)| *given == name).last().map(|(_, value)| value)
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The options whose names start with `prefix`, without it.
    pub fn prefixed(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.options().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
    }

    pub fn error(&self, problem: impl fmt::Display) -> SetupError {
        let class = self.module.class().rsplit('.').next().unwrap_or_default();
        SetupError::new(self.key, format!("in {class}, {problem}"))
    }

    /// Refuses every option but `known`, where a final `*` stands for any ending.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), SetupError> {
        let is_known = |name: &str| {
            known.iter().chain(&HARMLESS).any(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => name == *pattern,
            })
        };
        match self.options().position(|(name, _)| !is_known(name)) {
            None => Ok(()),
            // Its name may be the tail of a password that lacks quotes.
            Some(index) => Err(self.error(format!(
                "option number {} is unknown; use only {}",
                index + 1,
                known.join(", ")
            ))),
        }
    }
}

impl fmt::Debug for Jaas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jaas").field("module", &self.module).finish_non_exhaustive()
    }
}

fn read_section(env: &Env, path: &str, listener: Option<&str>) -> Result<Vec<Entry>, String> {
    // To Java, a leading `=` means "this file and no other".
    let path = path.trim_start_matches('=');
    let path = Path::new(path.strip_prefix("file:").unwrap_or(path));
    let text = read_text(env, path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    let mut sections = syntax::parse_file(&text).map_err(|problem| format!("in {path:?} {problem}"))?;
    let section = match listener {
        Some(listener) => sections
            .remove(&format!("{}.KafkaServer", listener.to_ascii_lowercase()))
            .or_else(|| sections.remove("KafkaServer")),
        None => sections.remove("KafkaClient"),
    };
    let entries = section.unwrap_or_default();
    // Taken literally, the placeholder would be a password that anyone can guess.
    let has_placeholder = |value: &str| value.split_once("${").is_some_and(|(_, rest)| rest.contains('}'));
    if entries.iter().flat_map(|entry| &entry.options).any(|(_, value)| has_placeholder(value)) {
        return Err(format!(
            "{path:?} refers to a Java system property with ${{...}}; write the value itself"
        ));
    }
    Ok(entries)
}

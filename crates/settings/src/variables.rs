//! The variables that Apache Kafka's container image takes, as settings.

use std::path::Path;

use crate::error::excerpt;
use crate::security::JAVA_PROPERTIES;
use crate::{Files, Overrides, SettingsError};

/// How the variables start that Kafka's images and scripts keep for the JVM and its logging.
const JVM_VARIABLES: &[&str] = &[
    "KAFKA_DEBUG",
    "KAFKA_GC_",
    "KAFKA_HEAP_",
    "KAFKA_HOME",
    "KAFKA_JMX_",
    "KAFKA_JVM_",
    "KAFKA_LOG4J_",
    "KAFKA_OPTS",
    "KAFKA_TOOLS_",
    "KAFKA_VERSION",
];

/// Where the image looks for the files that the next two lists name.
const SECRETS: &str = "/etc/kafka/secrets";
const STORES: &[(&str, &str)] = &[
    ("KAFKA_SSL_KEYSTORE_FILENAME", "ssl.keystore.location"),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location"),
];
const PASSWORDS: &[(&str, &str)] = &[
    ("KAFKA_SSL_KEY_CREDENTIALS", "ssl.key.password"),
    ("KAFKA_SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password"),
    ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password"),
];

pub(crate) struct Variables {
    /// A later one wins.
    pub settings: Vec<(String, String)>,
    /// The names of the variables that make no difference.
    pub harmless: Vec<String>,
}

impl Variables {
    pub fn read(environment: &[(String, String)], files: Files) -> Result<Variables, SettingsError> {
        // In order, so that KAFKA_CLUSTER_ID wins over CLUSTER_ID and KAFKA_LOGGING_LEVEL over log4j's level.
        let mut variables: Overrides = environment.iter().cloned().collect();
        drop_service_links(&mut variables);
        let secrets = take_secrets(&mut variables, files)?;
        let (mut settings, mut harmless) = (Vec::new(), Vec::new());
        for (variable, value) in variables {
            let implied = match variable.as_str() {
                "KAFKA_OPTS" => java_properties(&value),
                "KAFKA_LOG4J_ROOT_LOGLEVEL" => Vec::from_iter(logging_level(&value)),
                _ => Vec::new(),
            };
            if !implied.is_empty() {
                settings.extend(implied);
            } else if JVM_VARIABLES.iter().any(|start| variable.starts_with(start)) {
                harmless.push(variable);
            } else if let Some(name) = setting_for(&variable) {
                settings.push((name, value));
            }
        }
        settings.extend(secrets);
        Ok(Variables { settings, harmless })
    }
}

/// Kubernetes tells each pod of its namespace's services, so one named `kafka` or `kafka-ui` brings variables
/// that look like settings, and that nobody wrote.
fn drop_service_links(variables: &mut Overrides) {
    let services = variables.keys().filter_map(|name| name.strip_suffix("_SERVICE_HOST"));
    for service in Vec::from_iter(services.map(str::to_owned)) {
        let is_link = |rest: &str| {
            let port = rest.strip_prefix("_SERVICE").unwrap_or(rest).strip_prefix("_PORT");
            rest == "_SERVICE_HOST" || port.is_some_and(|more| more.is_empty() || more.starts_with('_'))
        };
        variables.retain(|name, _| !name.strip_prefix(&service).is_some_and(is_link));
    }
}

/// Removes the variables that name a store or a password's file, and returns what they set.
fn take_secrets(variables: &mut Overrides, files: Files) -> Result<Vec<(String, String)>, SettingsError> {
    let mut path_in = |variable: &str| {
        variables.remove(variable).filter(|name| !name.is_empty()).map(|name| Path::new(SECRETS).join(name))
    };
    let mut settings = Vec::new();
    for &(variable, key) in STORES {
        settings.extend(path_in(variable).map(|path| (key.to_owned(), path.display().to_string())));
    }
    for &(variable, key) in PASSWORDS {
        let Some(path) = path_in(variable) else { continue };
        // The name is not repeated, since a password may have been given in its place.
        let bytes = (files.read)(&path).map_err(|error| {
            SettingsError(format!(
                "the file that {variable} names cannot be read: {}; give the name of a file in {SECRETS} \
                 that holds the password",
                excerpt(&error.to_string())
            ))
        })?;
        let password = String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned();
        settings.push((key.to_owned(), password));
    }
    Ok(settings)
}

/// The settings among the `-Dname=value` options for a JVM.
fn java_properties(options: &str) -> Vec<(String, String)> {
    let pairs = options.split_whitespace().filter_map(|option| option.strip_prefix("-D")?.split_once('='));
    let known = pairs.filter(|(name, _)| JAVA_PROPERTIES.contains(name));
    // A second `=` tells Java to read no other file.
    known.map(|(name, path)| (name.to_owned(), path.trim_start_matches('=').to_owned())).collect()
}

/// The nearest to one of log4j's levels.
fn logging_level(level: &str) -> Option<(String, String)> {
    let level = level.trim().to_lowercase();
    let nearest = match level.as_str() {
        "off" | "fatal" => "error",
        "all" => "trace",
        same @ ("error" | "warn" | "info" | "debug" | "trace") => same,
        _ => return None,
    };
    Some(("logging.level".to_owned(), nearest.to_owned()))
}

/// Kafka's image spells `.` as `_`, `_` as `__` and `-` as `___`.
fn setting_for(variable: &str) -> Option<String> {
    let name = if variable == "CLUSTER_ID" { variable } else { variable.strip_prefix("KAFKA_")? };
    Some(name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"))
}

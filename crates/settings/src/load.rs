//! From what an operator wrote to [`Settings`].

use std::fmt;
use std::sync::Arc;

use crate::catalogue::{BROKER, broker_key, canonical_name};
use crate::error::excerpt;
use crate::layers::Layers;
use crate::{Overrides, Settings, SettingsError, Support, read_properties};

/// Each source wins over the one before it.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The contents of a `server.properties`.
    pub file: Vec<u8>,
    /// The process's variables, of which `KAFKA_*` and `CLUSTER_ID` count.
    pub environment: Vec<(String, String)>,
    pub overrides: Vec<(String, String)>,
}

/// Something that the operator should hear of, though the node can start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// All the keys that were set and make no difference.
    Harmless(Vec<String>),
    Unknown {
        key: String,
        nearest: &'static str,
    },
    /// The key is for a listener that is not among these.
    NoSuchListener {
        key: String,
        listeners: Vec<String>,
    },
    /// This host is advertised, but only loopback is bound because `listeners` is unset.
    LoopbackOnly {
        advertised: String,
    },
    /// Settings that seem to contradict each other, with the remedy.
    Doubtful(String),
}

impl Notice {
    pub fn is_warning(&self) -> bool {
        !matches!(self, Notice::Harmless(_))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Notice::Harmless(keys) => {
                write!(f, "these settings make no difference to Kasen: {}", keys.join(", "))
            }
            Notice::Unknown { key, nearest } => {
                write!(f, "{} is not a setting and has no effect; did you mean {nearest}?", excerpt(key))
            }
            Notice::NoSuchListener { key, listeners } => {
                let (key, listeners) = (excerpt(key), excerpt(&listeners.join(", ")));
                write!(f, "{key} names no listener and has no effect; name one of {listeners}")
            }
            Notice::Doubtful(text) => f.write_str(text),
            Notice::LoopbackOnly { advertised } => write!(
                f,
                "clients are sent to {advertised}, but the node listens on loopback only; \
                 set listeners=PLAINTEXT://:9092 to accept other hosts"
            ),
        }
    }
}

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

impl Settings {
    pub fn load(sources: &Sources) -> Result<(Settings, Vec<Notice>), SettingsError> {
        let mut given = read_properties(&sources.file)?;
        let mut harmless = Vec::new();
        // In order, so that KAFKA_CLUSTER_ID wins over CLUSTER_ID wherever they stand.
        for (variable, value) in sources.environment.iter().cloned().collect::<Overrides>() {
            if JVM_VARIABLES.iter().any(|start| variable.starts_with(start)) {
                harmless.push(variable);
            } else if let Some(name) = setting_for(&variable) {
                given.push((name, value));
            }
        }
        given.extend(sources.overrides.iter().cloned());
        let given: Overrides = given.into_iter().map(|(name, text)| (canonical_name(&name), text)).collect();

        let mut accepted = Overrides::new();
        let mut notices = Vec::new();
        for (name, text) in given {
            let Some(key) = broker_key(&name) else {
                notices.push(Notice::Unknown { nearest: BROKER.nearest(&name), key: name });
                continue;
            };
            let value = key.accept(&name, &text)?;
            if key.support != Support::Honoured {
                harmless.push(name.clone());
            }
            accepted.insert(name, value);
        }
        let settings =
            Settings::read(Layers { fixed: Arc::new(accepted), ..Layers::default() }, &mut notices)?;
        notices.extend(settings.layers.fixed.keys().filter_map(|name| settings.missing_listener(name)));
        if settings.layers.given("listeners").is_none() {
            let remote = settings.listeners.iter().find(|listener| !listener.advertised.is_loopback());
            notices.extend(remote.map(|at| Notice::LoopbackOnly { advertised: at.advertised.to_string() }));
        }
        if !harmless.is_empty() {
            notices.push(Notice::Harmless(harmless));
        }
        Ok((settings, notices))
    }

    /// Settings from code, where an unknown key is an error.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        let overrides = pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let (settings, notices) = Settings::load(&Sources { overrides, ..Sources::default() })?;
        match notices
            .iter()
            .find(|notice| matches!(notice, Notice::Unknown { .. } | Notice::NoSuchListener { .. }))
        {
            Some(unknown) => Err(SettingsError(unknown.to_string())),
            None => Ok(settings),
        }
    }
}

/// Kafka's image spells `.` as `_`, `_` as `__` and `-` as `___`.
fn setting_for(variable: &str) -> Option<String> {
    let name = if variable == "CLUSTER_ID" { variable } else { variable.strip_prefix("KAFKA_")? };
    Some(name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"))
}

//! From what an operator wrote to [`Settings`].

use std::fmt;
use std::sync::Arc;

use crate::catalogue::{BROKER, broker_key, canonical_name};
use crate::error::excerpt;
use crate::layers::Layers;
use crate::secret::HIDDEN;
use crate::variables::Variables;
use crate::{Files, Overrides, Settings, SettingsError, Support, read_properties, resolve_references};

/// Each source wins over the one before it.
#[derive(Clone, Default)]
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

impl Settings {
    pub fn load(sources: &Sources) -> Result<(Settings, Vec<Notice>), SettingsError> {
        Settings::load_with(sources, Files::NONE)
    }

    /// The same, with the `files` that references in values may name.
    pub fn load_with(sources: &Sources, files: Files) -> Result<(Settings, Vec<Notice>), SettingsError> {
        let mut given = read_properties(&sources.file)?;
        let mut notices = Vec::from_iter(drop_fragments(&mut given));
        let Variables { settings, mut harmless } = Variables::read(&sources.environment, files)?;
        given.extend(settings);
        given.extend(sources.overrides.iter().cloned());
        let mut given: Overrides =
            given.into_iter().map(|(name, text)| (canonical_name(&name), text)).collect();
        let provided = resolve_references(&mut given, &sources.environment, files)?;

        let mut accepted = Overrides::new();
        for (name, text) in given {
            let Some(key) = broker_key(&name) else {
                notices.push(Notice::Unknown { nearest: BROKER.nearest(&name), key: name });
                continue;
            };
            let value = if provided.contains(&name) {
                key.accept_shown_as(&name, &text, HIDDEN)
            } else {
                key.accept(&name, &text)
            }?;
            if key.support != Support::Honoured {
                harmless.push(name.clone());
            }
            accepted.insert(name, value);
        }
        let layers = Layers { fixed: Arc::new(accepted), provided: Arc::new(provided), ..Layers::default() };
        let settings = Settings::read(layers, &mut notices)?;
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

/// Takes out the lines that are neither a setting nor a likely typo of one. They may be part of a key or a
/// password whose line was broken, so the notice does not repeat them.
fn drop_fragments(pairs: &mut Vec<(String, String)>) -> Option<Notice> {
    const MOST_TYPOS: usize = 2;
    let is_fragment = |(name, value): &(String, String)| {
        value.trim_matches('=').is_empty()
            && broker_key(name).is_none()
            && strsim::levenshtein(&excerpt(name), BROKER.nearest(name)) > MOST_TYPOS
    };
    let first = pairs.iter().position(is_fragment)?;
    let place =
        first.checked_sub(1).map_or("at its start".to_owned(), |i| format!("after {}", excerpt(&pairs[i].0)));
    pairs.retain(|pair| !is_fragment(pair));
    Some(Notice::Doubtful(format!(
        "the settings file has a line {place} that sets nothing; write KEY=VALUE, and end a line with a \
         backslash to continue its value"
    )))
}

//! References to secrets in a configuration, and keeping secrets out of replies and messages.

use std::collections::BTreeMap;

use crate::blueprint::Config;
use crate::plugin::{Error, Explain, Result, Roots, Setting, SettingKind};
use crate::{Site, fail};

/// What a reply has in the place of a secret. Given back, it stands for what is stored.
pub const HIDDEN: &str = "[hidden]";

const SHORTEST_TOKEN: usize = 8;

/// The texts that no message may repeat.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add_declared(&mut self, config: &Config, declared: &BTreeMap<String, Setting>) {
        let secret = config.iter().filter(|(key, value)| is_secret(declared.values(), key, value));
        self.0.extend(secret.map(|(_, value)| value.clone()));
    }

    pub fn scrub(&self, mut error: Error) -> Error {
        // A server may repeat one token of several headers, or of a URL's query.
        let tails = self.0.iter().flat_map(|it| {
            it.split(['|', '&', ',', ';'])
                .filter_map(|part| part.trim().trim_end_matches('=').rsplit([' ', ':', '=']).next())
        });
        let tokens = tails.filter(|it| it.len() >= SHORTEST_TOKEN && !it.starts_with("//"));
        for secret in self.0.iter().map(String::as_str).filter(|it| !it.trim().is_empty()).chain(tokens) {
            error.message = error.message.replace(secret, HIDDEN);
        }
        error
    }
}

/// Whether it is a URL that lets its holder in.
fn has_login(value: &str) -> bool {
    let signs = ["@", "password=", "token=", "key=", "secret=", "sig=", "signature=", "auth=", "code="];
    value.to_lowercase().split_once("://").is_some_and(|(_, rest)| signs.iter().any(|it| rest.contains(it)))
}

fn is_secret<'a>(mut declared: impl Iterator<Item = &'a Setting>, key: &str, value: &str) -> bool {
    has_login(value) || declared.find(|it| it.covers(key)).is_some_and(|it| it.kind == SettingKind::Secret)
}

impl Site {
    /// A value that is only a reference shows nothing, and stays.
    pub fn masked(&self, config: &Config) -> Config {
        let plugin = config.get("connector.class").and_then(|class| self.plugin(class));
        let mask = |(key, value): (&String, &String)| {
            let is_secret = match plugin {
                Some(plugin) => is_secret(plugin.all_settings().into_iter().flatten(), key, value),
                // Nothing says which of its settings are secret.
                None => key != "name" && key != "connector.class",
            };
            let is_reference = matches!(next_reference(value), Some(("", _, _, "")));
            (
                key.clone(),
                if is_secret && !is_reference && !value.is_empty() {
                    HIDDEN.to_owned()
                } else {
                    value.clone()
                },
            )
        };
        config.iter().map(mask).collect()
    }
}

/// What comes before it, its provider, its argument, and what follows.
fn next_reference(text: &str) -> Option<(&str, &str, &str, &str)> {
    text.match_indices("${").find_map(|(start, _)| {
        let (inner, after) = text[start + 2..].split_once('}')?;
        let (provider, argument) =
            inner.split_once(':').filter(|(it, _)| it.chars().all(char::is_alphanumeric))?;
        Some((&text[..start], provider, argument, after))
    })
}

/// What a file gives is not searched for further references.
pub fn resolve(config: &Config, roots: &Roots) -> (Config, Secrets, Vec<Error>) {
    let (mut resolved, mut secrets, mut faults) = (Config::new(), Secrets::default(), Vec::new());
    for (key, value) in config {
        let (mut whole, mut rest) = (String::new(), value.as_str());
        while let Some((before, provider, argument, after)) = next_reference(rest) {
            let secret = provide(provider, argument, roots)
                .of_setting(key)
                .map_err(|it| faults.push(it))
                .unwrap_or_default();
            (whole, rest) = (whole + before + &secret, after);
            secrets.0.push(secret);
        }
        resolved.insert(key.clone(), whole + rest);
    }
    (resolved, secrets, faults)
}

fn provide(provider: &str, argument: &str, roots: &Roots) -> Result<String> {
    match (provider, argument.rsplit_once(':')) {
        ("file", Some((path, key))) => {
            let bytes = roots.confine(path)?.read_small()?;
            let Ok(properties) = kasen_properties::read_properties(&bytes) else {
                fail!("{path} is no properties file")
            };
            let Some((_, value)) = properties.into_iter().rfind(|(it, _)| it == key) else {
                fail!("{path} has no key {key}")
            };
            Ok(value)
        }
        ("dir" | "directory", Some((path, name))) => {
            let text = String::from_utf8(roots.confine(&format!("{path}/{name}"))?.read_small()?)?;
            Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
        }
        _ => fail!(
            "a reference is ${{file:PATH:KEY}} or ${{dir:FOLDER:NAME}}, within the node's connect.secret.roots"
        ),
    }
}

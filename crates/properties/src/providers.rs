//! Kafka's `config.providers`: references such as `${file:/run/secrets:password}` in the values of settings.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use regex::bytes::{Regex, RegexBuilder};

use crate::error::{SettingsError, excerpt};
use crate::read_properties;

/// The key that lists the providers, with which their own keys begin.
pub const LIST: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// The names that guides give to providers. Taken literally, a reference would be a password that anybody can guess.
const USUAL_NAMES: [&str; 4] = ["dir", "directory", "env", "file"];

/// The caller's way to files, such as `std::fs::read` and `std::fs::canonicalize`.
#[derive(Clone, Copy)]
pub struct Files {
    pub read: fn(&Path) -> io::Result<Vec<u8>>,
    pub real_path: fn(&Path) -> io::Result<PathBuf>,
}

impl Files {
    pub const NONE: Files = Files {
        read: |_| Err(io::ErrorKind::Unsupported.into()),
        real_path: |_| Err(io::ErrorKind::Unsupported.into()),
    };
}

enum Provider {
    /// A key of a properties file. An empty list allows every path.
    File(Vec<PathBuf>),
    /// A whole file of a directory.
    Directory(Vec<PathBuf>),
    Environment(Option<Regex>),
}

struct Resolver<'a> {
    providers: BTreeMap<String, Provider>,
    environment: &'a [(String, String)],
    files: Files,
}

/// Replaces every reference in `values`, and returns the keys that had one. What a provider gives is not
/// searched for further references.
pub fn resolve_references(
    values: &mut BTreeMap<String, String>,
    environment: &[(String, String)],
    files: Files,
) -> Result<BTreeSet<String>, SettingsError> {
    let names = list_items(values.get(LIST).map_or("", String::as_str));
    let providers = names.map(|name| Ok((name.to_owned(), Provider::read(values, name, files)?)));
    let resolver =
        Resolver { providers: providers.collect::<Result<_, SettingsError>>()?, environment, files };
    let mut provided = BTreeSet::new();
    for (key, value) in values.iter_mut().filter(|(key, _)| !key.starts_with(LIST)) {
        let resolved = resolver.resolve(key, value);
        if let Some(resolved) =
            resolved.map_err(|problem| SettingsError(format!("{} {problem}", excerpt(key))))?
        {
            *value = resolved;
            provided.insert(key.clone());
        }
    }
    Ok(provided)
}

/// Whether `value` has what looks like a reference to a provider with a usual name, or one of `names`.
pub fn has_reference(value: &str, names: &[&str]) -> bool {
    USUAL_NAMES.iter().chain(names).any(|name| value.contains(&format!("${{{name}:")))
}

impl Provider {
    fn read(values: &BTreeMap<String, String>, name: &str, files: Files) -> Result<Provider, SettingsError> {
        let setting = |rest: &str| {
            let key = format!("{LIST}.{name}.{rest}");
            let value = values.get(&key).map_or("", |value| value.trim());
            (key, value)
        };
        let allowed_paths = || {
            let (key, paths) = setting("param.allowed.paths");
            let real = |path| {
                let real = (files.real_path)(Path::new(path)).ok().filter(|_| Path::new(path).is_absolute());
                real.ok_or_else(|| SettingsError::invalid(&key, paths, "expected absolute paths that exist"))
            };
            list_items(paths).map(real).collect::<Result<_, _>>()
        };
        let (key, class) = setting("class");
        match class.strip_prefix(PACKAGE) {
            Some("FileConfigProvider") => allowed_paths().map(Provider::File),
            Some("DirectoryConfigProvider") => allowed_paths().map(Provider::Directory),
            Some("EnvVarConfigProvider") => {
                let (key, pattern) = setting("param.allowlist.pattern");
                let is_given = values.contains_key(&key);
                let regex = is_given
                    .then(|| RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).build())
                    .transpose();
                regex
                    .map(Provider::Environment)
                    .map_err(|_| SettingsError::invalid(&key, pattern, "expected a regular expression"))
            }
            _ => {
                let remedy = format_args!(
                    "Kasen cannot load Java plug-ins; use FileConfigProvider, DirectoryConfigProvider or \
                     EnvVarConfigProvider, with {PACKAGE} in front"
                );
                Err(SettingsError::unsupported(&key, class, remedy))
            }
        }
    }
}

impl Resolver<'_> {
    /// None if there is no reference.
    fn resolve(&self, key: &str, value: &str) -> Result<Option<String>, String> {
        let (mut resolved, mut rest) = (String::new(), value);
        while let Some((before, after)) = rest.split_once("${") {
            resolved += before;
            let reference =
                after.split_once('}').and_then(|(inside, after)| Some((inside.split_once(':')?, after)));
            let Some(((name, place), after_reference)) = reference else {
                (resolved, rest) = (resolved + "${", after);
                continue;
            };
            if let Some(provider) = self.providers.get(name) {
                let (path, item) = place.split_once(':').unwrap_or(("", place));
                (resolved, rest) = (resolved + &self.look_up(provider, path, item)?, after_reference);
            } else if USUAL_NAMES.contains(&name) && (key.contains("ssl.") || key.contains("sasl.")) {
                return Err(format!(
                    "refers to the provider {name}; add it to {LIST}, and set {LIST}.{name}.class"
                ));
            } else {
                (resolved, rest) = (resolved + "${", after);
            }
        }
        Ok(Some(resolved + rest).filter(|resolved| resolved != value))
    }

    fn look_up(&self, provider: &Provider, path: &str, item: &str) -> Result<String, String> {
        let (shown_path, shown_item) = (excerpt(path), excerpt(item));
        match provider {
            Provider::File(allowed) => {
                let pairs = read_properties(&self.read(Path::new(path), allowed)?)
                    .map_err(|error| format!("refers to {shown_path}, where {error}"))?;
                let found = pairs.into_iter().rfind(|(key, _)| key == item).map(|(_, value)| value);
                found.ok_or_else(|| {
                    format!("refers to {shown_item} in {shown_path}, which has no such key; add it there")
                })
            }
            Provider::Directory(_) if path.is_empty() || item.contains('/') => {
                Err("has a reference that names no file of a directory; write ${NAME:DIRECTORY:FILE}"
                    .to_owned())
            }
            Provider::Directory(allowed) => {
                let bytes = self.read(&Path::new(path).join(item), allowed)?;
                let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
                if is_malformed {
                    return Err(format!(
                        "refers to {shown_item} in {shown_path}, which is not text; save it as UTF-8"
                    ));
                }
                // Editors and `echo` end a file with a line break that nobody means as part of a password.
                Ok(text.trim_end_matches(['\r', '\n']).to_owned())
            }
            Provider::Environment(_) if !path.is_empty() => {
                Err("has a reference to a variable with a path; write ${NAME:VARIABLE}".to_owned())
            }
            Provider::Environment(Some(allowed)) if !allowed.is_match(item.as_bytes()) => Err(format!(
                "refers to the variable {shown_item}, which is not allowed; widen param.allowlist.pattern"
            )),
            Provider::Environment(_) => {
                let found =
                    self.environment.iter().find(|(name, _)| name == item).map(|(_, value)| value.clone());
                found.ok_or_else(|| format!("refers to the variable {shown_item}, which is not set; set it"))
            }
        }
    }

    fn read(&self, path: &Path, allowed: &[PathBuf]) -> Result<Vec<u8>, String> {
        let shown = excerpt(&path.to_string_lossy());
        let unreadable = |error| {
            format!("refers to {shown}, which cannot be read: {error}; check its path and permissions")
        };
        if allowed.is_empty() {
            return (self.files.read)(path).map_err(unreadable);
        }
        let real = (self.files.real_path)(path).map_err(unreadable)?;
        if !allowed.iter().any(|root| real.starts_with(root)) {
            return Err(format!("refers to {shown}, which is not allowed; add it to param.allowed.paths"));
        }
        (self.files.read)(&real).map_err(unreadable)
    }
}

fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

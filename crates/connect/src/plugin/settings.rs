//! Declaring settings, and reading a configuration by them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;
use kasen_properties::error::excerpt;

use super::{Confined, Error, Explain, Result};
use crate::Site;

/// One setting, with the sentence that the catalogue shows. A key that ends in `*` stands for all that begin so.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub(crate) key: &'static str,
    pub(crate) kind: SettingKind,
    pub(crate) default: Option<&'static str>,
    pub(crate) is_required: bool,
    pub(crate) choices: &'static [&'static str],
    pub(crate) about: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingKind {
    Text,
    Secret,
    Number(i64, i64),
    Flag,
    List,
    Refused,
}

impl Setting {
    const fn new(key: &'static str, kind: SettingKind, about: &'static str) -> Setting {
        Setting { key, kind, default: None, is_required: false, choices: &[], about }
    }

    /// Any text.
    pub const fn text(key: &'static str, about: &'static str) -> Setting {
        Setting::new(key, SettingKind::Text, about)
    }

    /// Text that no reply or message shows.
    pub const fn secret(key: &'static str, about: &'static str) -> Setting {
        Setting::new(key, SettingKind::Secret, about)
    }

    /// A whole number in that range.
    pub const fn number(
        key: &'static str,
        range: std::ops::RangeInclusive<i64>,
        about: &'static str,
    ) -> Setting {
        Setting::new(key, SettingKind::Number(*range.start(), *range.end()), about)
    }

    /// `true` or `false`, and the latter unless a default says otherwise.
    pub const fn flag(key: &'static str, about: &'static str) -> Setting {
        Setting::new(key, SettingKind::Flag, about).default("false")
    }

    /// Items between commas.
    pub const fn list(key: &'static str, about: &'static str) -> Setting {
        Setting::new(key, SettingKind::List, about)
    }

    /// One that users know from elsewhere, with why it has no place here.
    pub const fn refused(key: &'static str, reason: &'static str) -> Setting {
        Setting::new(key, SettingKind::Refused, reason)
    }

    /// What it is unless it is given.
    pub const fn default(self, value: &'static str) -> Setting {
        Setting { default: Some(value), ..self }
    }

    /// It must be given, and not be empty.
    pub const fn required(self) -> Setting {
        Setting { is_required: true, ..self }
    }

    /// It takes only these, in any case, and a class with or without its package. But for a list, the first is its
    /// default.
    pub const fn one_of(self, choices: &'static [&'static str]) -> Setting {
        let default = if matches!(self.kind, SettingKind::List) { None } else { Some(choices[0]) };
        Setting { choices, default, ..self }
    }

    pub(crate) fn covers(&self, key: &str) -> bool {
        self.key.strip_suffix('*').map_or(self.key == key, |start| key.starts_with(start))
    }

    fn choose(&self, given: &str) -> std::result::Result<String, String> {
        let is_it = |it: &&&str| {
            it.eq_ignore_ascii_case(given) || (it.contains('.') && it.rsplit('.').next() == Some(given))
        };
        match self.choices.iter().find(is_it) {
            None if self.choices.is_empty() => Ok(given.to_owned()),
            None => Err(format!("{:?} is not one of {}", excerpt(given), self.choices.join(", "))),
            Some(choice) => Ok((*choice).to_owned()),
        }
    }

    /// The value in its one spelling.
    fn read(&self, given: &str) -> std::result::Result<String, String> {
        let (value, shown) = (given.trim(), excerpt(given));
        match self.kind {
            SettingKind::Refused => Err(format!("{}; remove it", self.about)),
            SettingKind::Secret => Ok(given.to_owned()),
            // A tab may be what is meant.
            SettingKind::Text => self.choose(given.trim_matches(' ')),
            SettingKind::Flag if value.to_lowercase().parse::<bool>().is_ok() => Ok(value.to_lowercase()),
            SettingKind::Flag => Err(format!("{shown:?} is neither true nor false")),
            SettingKind::Number(least, most) => match value.parse::<i64>() {
                Ok(number) if (least..=most).contains(&number) => Ok(number.to_string()),
                _ => Err(format!("{shown:?} is no whole number from {least} to {most}")),
            },
            SettingKind::List => items(value)
                .map(|it| self.choose(it))
                .collect::<std::result::Result<Vec<_>, _>>()
                .map(|it| it.join(",")),
        }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

/// Values that fit their declarations, with references to secrets resolved. One that is absent reads as empty, zero
/// or false.
#[derive(Clone)]
pub struct Settings {
    prefix: String,
    values: BTreeMap<String, String>,
    site: Arc<Site>,
}

impl Settings {
    /// `None` if it is absent or empty.
    pub fn optional(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|it| !it.is_empty())
    }

    /// Its text.
    pub fn text(&self, key: &str) -> &str {
        self.optional(key).unwrap_or_default()
    }

    /// For what only some configurations must have.
    pub fn needed(&self, key: &str, when: impl Display) -> Result<&str> {
        self.optional(key).ok_or_else(|| self.fault(key, format_args!("it is needed {when}")))
    }

    /// Its number.
    pub fn number(&self, key: &str) -> i64 {
        self.text(key).parse().unwrap_or_default()
    }

    /// Its number, as milliseconds. `None` unless that is positive.
    pub fn millis(&self, key: &str) -> Option<Duration> {
        self.text(key).parse().ok().filter(|it| *it > 0).map(Duration::from_millis)
    }

    /// Whether it is true.
    pub fn flag(&self, key: &str) -> bool {
        self.text(key) == "true"
    }

    /// Its items.
    pub fn list(&self, key: &str) -> Vec<String> {
        items(self.text(key)).map(str::to_owned).collect()
    }

    /// Those whose keys begin so, by the rest of their keys.
    pub fn under(&self, start: &str) -> BTreeMap<String, String> {
        let rest =
            |(key, value): (&String, &String)| Some((key.strip_prefix(start)?.to_owned(), value.clone()));
        self.values.iter().filter_map(rest).collect()
    }

    /// A regular expression, which must match the whole of a text.
    pub fn pattern(&self, key: &str) -> Result<Option<Regex>> {
        let whole = |it| Regex::new(it).and_then(|_| Regex::new(&format!(r"\A(?:{it})\z")));
        self.optional(key).map(whole).transpose().of_setting(&self.full(key))
    }

    /// A topic's name.
    pub fn topic(&self, key: &str) -> Result<Arc<str>> {
        crate::task::check_topic_name(self.text(key))
            .of_setting(&self.full(key))
            .map(|()| self.text(key).into())
    }

    /// A path within the node's `connect.file.roots`.
    pub fn file(&self, key: &str) -> Result<Confined> {
        self.confine(self.text(key)).of_setting(&self.full(key))
    }

    /// The same, for a path that is only a part of a setting.
    pub fn confine(&self, path: &str) -> Result<Confined> {
        self.site.files.confine(path)
    }

    /// The path of a file that is within the node's `connect.secret.roots`.
    pub fn secret_file(&self, key: &str) -> Result<Option<PathBuf>> {
        let checked = |path| self.site.secrets.confine(path)?.checked_path();
        self.optional(key).map(checked).transpose().of_setting(&self.full(key))
    }

    /// Refuses the setting.
    pub fn fault(&self, key: &str, message: impl Display) -> Error {
        Error::setting(self.full(key), message)
    }

    fn full(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

/// Takes a configuration apart, and gathers all that is wrong with it.
pub(crate) struct Reader {
    pub site: Arc<Site>,
    pub given: BTreeMap<String, String>,
    /// By their full keys.
    pub declared: BTreeMap<String, Setting>,
    pub faults: Vec<Error>,
    taken: BTreeSet<String>,
}

impl Reader {
    pub fn new(site: Arc<Site>, given: BTreeMap<String, String>) -> Reader {
        Reader { site, given, declared: BTreeMap::new(), faults: Vec::new(), taken: BTreeSet::new() }
    }

    /// Of two declarations with one key, the first counts.
    pub fn section(&mut self, prefix: &str, groups: &[&[Setting]]) -> Settings {
        let (mut values, mut seen) = (BTreeMap::new(), BTreeSet::new());
        for setting in groups.iter().copied().flatten().filter(|it| seen.insert(it.key)) {
            let full = format!("{prefix}{}", setting.key);
            let mut is_given = false;
            for (whole, value) in &self.given {
                let Some(key) = whole.strip_prefix(prefix).filter(|key| setting.covers(key)) else {
                    continue;
                };
                let is_blank = value.is_empty() && !matches!(setting.kind, SettingKind::List);
                if !self.taken.insert(whole.clone()) || is_blank {
                    continue;
                }
                is_given |= !value.trim().is_empty() || setting.kind == SettingKind::Text;
                match setting.read(value) {
                    Ok(value) => _ = values.insert(key.to_owned(), value),
                    Err(fault) => self.faults.push(Error::setting(whole, fault)),
                }
            }
            if let Some(default) = setting.default {
                values.entry(setting.key.to_owned()).or_insert(default.to_owned());
            } else if setting.is_required && !is_given {
                self.faults.push(Error::setting(&full, format_args!("it is needed. {}", setting.about)));
            }
            self.declared.insert(full, *setting);
        }
        Settings { prefix: prefix.to_owned(), values, site: self.site.clone() }
    }

    /// Notes a failure, unless it follows from one that is noted.
    pub fn attempt<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        self.faults.is_empty().then(work)?.map_err(|fault| self.faults.push(fault)).ok()
    }

    pub fn refuse_the_rest(&mut self) {
        for key in self.given.keys().filter(|key| !self.taken.contains(*key)) {
            let known = self.declared.iter().filter(|(_, it)| it.kind != SettingKind::Refused);
            let nearest = known.map(|(it, _)| (strsim::levenshtein(it, key), it)).min();
            let hint = nearest.filter(|(distance, _)| 3 * distance <= key.len());
            let remedy = hint.map_or("remove it".to_owned(), |(_, it)| format!("did you mean {it}?"));
            self.faults
                .push(Error::setting(key, format_args!("this connector does not honour it; {remedy}")));
        }
    }
}

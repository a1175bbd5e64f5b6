//! One key of the catalogue, and the check of a value for it.

use crate::secret::HIDDEN;
use crate::{Scope, SettingsError};

/// Kafka's types of setting, numbered as in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

impl Kind {
    pub fn code(self) -> i8 {
        self as i8
    }

    fn limits(self) -> (i64, i64) {
        match self {
            Kind::Short => (i16::MIN.into(), i16::MAX.into()),
            Kind::Int => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        }
    }
}

/// What a value, or each item of a list, must be beyond having the right type.
#[derive(Clone, Copy, Debug)]
pub enum Allowed {
    Any,
    AtLeast(i64),
    Between(i64, i64),
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    /// A test, and the words for what passes it.
    Form(fn(&str) -> bool, &'static str),
}

/// What Kasen does about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Accepted at the valid values that could make no difference, which are all but [`Key::refused_if`].
    Harmless,
    /// Accepted only at a value that asks for nothing: the default, or empty text.
    Refused,
}

/// A test of a valid value, and what to tell whoever gave one that meets it.
pub type Refusal = (fn(&str) -> bool, &'static str);

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub allowed: Allowed,
    pub support: Support,
    /// What an honoured key means, or why another is harmless or refused.
    pub note: &'static str,
    /// The valid values that Kasen cannot obey, though it takes others, and the remedy for them.
    pub refused_if: Option<Refusal>,
    /// The widest scope in which a broker key can change while the node runs.
    pub live: Option<Scope>,
    /// Described only when it is set.
    pub hidden: bool,
    /// The broker keys that give a topic or group key its default, the strongest first.
    pub synonyms: &'static [&'static str],
}

impl Key {
    /// The canonical spelling of `text`, if Kasen accepts it. `name` is the key as the user wrote it.
    pub(crate) fn accept(&self, name: &str, text: &str) -> Result<String, SettingsError> {
        self.accept_shown_as(name, text, if self.kind == Kind::Password { HIDDEN } else { text })
    }

    /// The same, with `shown` for the text in an error.
    pub(crate) fn accept_shown_as(
        &self,
        name: &str,
        text: &str,
        shown: &str,
    ) -> Result<String, SettingsError> {
        let Some(value) = self.parse(text) else {
            return Err(SettingsError::invalid(name, shown, format_args!("expected {}", self.expectation())));
        };
        if self.support == Support::Refused && !value.is_empty() && self.default != Some(&value) {
            let remedy = format_args!("{}; remove the setting", self.note);
            return Err(SettingsError::unsupported(name, shown, remedy));
        }
        match self.refused_if {
            Some((applies, remedy)) if applies(&value) => {
                Err(SettingsError::unsupported(name, shown, remedy))
            }
            _ => Ok(value),
        }
    }

    /// The canonical spelling of `text`, if it is valid, whether or not Kasen can honour it.
    pub fn parse(&self, text: &str) -> Option<String> {
        let text = text.trim();
        let value = match self.kind {
            Kind::Boolean => text.to_ascii_lowercase().parse::<bool>().ok()?.to_string(),
            Kind::Short | Kind::Int | Kind::Long => {
                let (min, max) = self.range();
                text.parse::<i64>().ok().filter(|number| (min..=max).contains(number))?.to_string()
            }
            Kind::Double => java_double(text.parse().ok().filter(|number: &f64| number.is_finite())?),
            Kind::String | Kind::Class | Kind::Password => text.to_owned(),
            Kind::List => {
                let items: Vec<&str> = list_items(text).collect();
                let is_valid = items.iter().all(|item| !item.is_empty() && self.allows(item));
                return is_valid.then(|| items.join(","));
            }
        };
        self.allows(&value).then_some(value)
    }

    fn range(&self) -> (i64, i64) {
        match self.allowed {
            Allowed::AtLeast(min) => (min, self.kind.limits().1),
            Allowed::Between(min, max) => (min, max),
            _ => self.kind.limits(),
        }
    }

    fn allows(&self, value: &str) -> bool {
        match self.allowed {
            Allowed::Any | Allowed::AtLeast(_) | Allowed::Between(..) => true,
            Allowed::OneOf(words) => words.contains(&value),
            Allowed::OneOfAnyCase(words) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
            Allowed::Form(passes, _) => passes(value),
        }
    }

    /// The valid values, in words.
    pub fn expectation(&self) -> String {
        match (self.kind, self.allowed) {
            (_, Allowed::Form(_, words)) => words.to_owned(),
            (Kind::List, Allowed::OneOf(words)) => format!("a list of {}", words.join(", ")),
            (_, Allowed::OneOf(words) | Allowed::OneOfAnyCase(words)) => {
                format!("one of {}", words.join(", "))
            }
            (Kind::Short | Kind::Int | Kind::Long, _) => match self.range() {
                (i64::MIN, i64::MAX) => "a whole number".to_owned(),
                (min, i64::MAX) => format!("a whole number, at least {min}"),
                (min, max) => format!("a whole number from {min} to {max}"),
            },
            (Kind::Boolean, _) => "true or false".to_owned(),
            (Kind::Double, _) => "a number".to_owned(),
            (Kind::List, _) => "a comma-separated list with no empty item".to_owned(),
            (Kind::String | Kind::Class | Kind::Password, _) => "text".to_owned(),
        }
    }
}

/// The items of a comma-separated list. Empty text has none.
pub(crate) fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|_| !text.trim().is_empty())
}

/// As Kafka prints it, because tools compare what they set with what is described.
fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

//! Settings as DescribeConfigs lists them.

use std::collections::BTreeSet;

use crate::catalogue::{BROKER, GROUP, TOPIC, broker_key};
use crate::error::before_any_secret;
use crate::topic::TopicValues;
use crate::{Key, Kind, Overrides, Settings, Source};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// None if it is unset or sensitive.
    pub value: Option<String>,
    pub source: Source,
    pub kind: Kind,
    pub read_only: bool,
    pub sensitive: bool,
    /// Every setting that bears on this one, the strongest first.
    pub synonyms: Vec<Synonym>,
    pub documentation: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
}

impl Synonym {
    fn new(name: &str, value: &str, source: Source) -> Synonym {
        Synonym { name: name.to_owned(), value: Some(before_any_secret(value)), source }
    }
}

impl Settings {
    fn entry(&self, name: &str, key: &Key, value: Option<&str>, mut synonyms: Vec<Synonym>) -> Entry {
        let source = synonyms.first().map_or(Source::Default, |strongest| strongest.source);
        let is_provided = |name: &str| self.layers.provided.contains(name);
        // A topic's default may be a broker's value in another unit, which is not among the synonyms.
        let may_be_provided = matches!(source, Source::Static | Source::Default)
            && (is_provided(name) && key.synonyms.is_empty()
                || key.synonyms.iter().copied().any(is_provided));
        let sensitive = key.kind == Kind::Password || may_be_provided;
        for synonym in &mut synonyms {
            if key.kind == Kind::Password || (synonym.source == Source::Static && is_provided(&synonym.name))
            {
                synonym.value = None;
            }
        }
        Entry {
            name: name.to_owned(),
            value: value.filter(|_| !sensitive).map(before_any_secret),
            source,
            kind: key.kind,
            read_only: false,
            sensitive,
            synonyms,
            documentation: Some(key.note),
        }
    }

    pub fn describe_topic(&self, overrides: &Overrides) -> Vec<Entry> {
        let values = TopicValues::new(&self.layers, overrides);
        let entry = |key: &Key| {
            let own = overrides.contains_key(key.name).then_some(Source::Topic);
            self.entry_over_broker(key, values.value(key.name), own)
        };
        TOPIC.keys().filter(|key| !key.hidden || overrides.contains_key(key.name)).map(entry).collect()
    }

    pub fn describe_group(&self, overrides: &Overrides) -> Vec<Entry> {
        let entry = |key: &Key| {
            let own = overrides.get(key.name).and_then(|text| key.parse(text));
            let inherited = key.synonyms.first().map_or(key.default, |name| self.layers.value(name));
            self.entry_over_broker(key, own.as_deref().or(inherited), own.is_some().then_some(Source::Group))
        };
        let is_shown = |key: &Key, entry: &Entry| !key.hidden || entry.source != Source::Default;
        GROUP.keys().filter_map(|key| Some(entry(key)).filter(|entry| is_shown(key, entry))).collect()
    }

    /// A topic's or group's key. `own` is the source of the value if that is not the broker.
    fn entry_over_broker(&self, key: &Key, value: Option<&str>, own: Option<Source>) -> Entry {
        let own = value.zip(own).map(|(value, source)| Synonym::new(key.name, value, source));
        let inherited = key.synonyms.first().map(|name| self.synonyms(name, key.synonyms));
        self.entry(key.name, key, value, own.into_iter().chain(inherited.unwrap_or_default()).collect())
    }

    pub fn describe_broker(&self) -> Vec<Entry> {
        let mut names: BTreeSet<&str> = BROKER.keys().filter(|key| !key.hidden).map(|key| key.name).collect();
        for (_, layer) in self.layers.strongest_first() {
            names.extend(layer.keys().map(String::as_str));
        }
        names
            .into_iter()
            .filter_map(|name| self.broker_entry(name, self.layers.given(name), |_| true))
            .collect()
    }

    /// What is stored for every broker, and nothing else.
    pub fn describe_cluster_defaults(&self) -> Vec<Entry> {
        let entry = |(name, value): (&String, &String)| {
            self.broker_entry(name, Some(value), |synonym| synonym.source == Source::DynamicCluster)
        };
        self.layers.cluster.iter().filter_map(entry).collect()
    }

    fn broker_entry(&self, name: &str, given: Option<&str>, keep: fn(&Synonym) -> bool) -> Option<Entry> {
        let key = broker_key(name)?;
        let other_units = TOPIC.keys().map(|key| key.synonyms).find(|names| names.contains(&name));
        let mut synonyms = match other_units {
            // The flush scheduler's interval stands in for the flush interval, but is not another unit of it.
            Some(names) if name != "log.flush.scheduler.interval.ms" => self.synonyms(name, names),
            _ if name == key.name => self.synonyms(name, &[name]),
            _ => self.synonyms(name, &[name, key.name]),
        };
        synonyms.retain(keep);
        Some(Entry {
            read_only: key.live.is_none(),
            ..self.entry(name, key, given.or(self.layers.default_of(key)), synonyms)
        })
    }

    /// The values of `names` in every layer. As in Kafka, the list starts at the first value of `name`
    /// itself, so a retention given only in hours is not named as the source of one in milliseconds.
    fn synonyms(&self, name: &str, names: &[&str]) -> Vec<Synonym> {
        let given = self.layers.strongest_first().into_iter().flat_map(|(source, layer)| {
            names.iter().filter_map(move |&name| Some(Synonym::new(name, layer.get(name)?, source)))
        });
        let default = |&name: &&str| {
            Some(Synonym::new(name, self.layers.default_of(BROKER.get(name)?)?, Source::Default))
        };
        given.chain(names.iter().filter_map(default)).skip_while(|synonym| synonym.name != name).collect()
    }
}

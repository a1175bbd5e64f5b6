//! The settings of tiered storage, for a node and for a topic.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::layers::{Layers, Values};
use crate::topic::TopicValues;
use crate::{Overrides, Settings, SettingsError};

const URL: &str = "remote.storage.url";
const OPTION: &str = "remote.storage.option.";
const SYSTEM_ENABLE: &str = "remote.log.storage.system.enable";
const ENABLE: &str = "remote.storage.enable";
const COPY_DISABLE: &str = "remote.log.copy.disable";
const DELETE_ON_DISABLE: &str = "remote.log.delete.on.disable";
const RESTORE_ON_DISABLE: &str = "remote.log.restore.on.disable";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TieringSettings {
    pub url: Option<String>,
    pub options: StoreOptions,
    pub cache_bytes: u64,
    pub collection_grace: Duration,
    pub task_interval: Duration,
    pub retry_backoff: Duration,
    pub retry_backoff_max: Duration,
    pub max_uploads: usize,
    pub max_pending_reads: usize,
    pub copy_bytes_per_second: Option<u64>,
    pub fetch_bytes_per_second: Option<u64>,
    pub fetch_max_wait: Duration,
    pub list_offsets_timeout: Duration,
}

/// What follows `remote.storage.option.`, with the values, which may be secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StoreOptions(BTreeMap<String, String>);

impl StoreOptions {
    pub fn expose(&self) -> &BTreeMap<String, String> {
        &self.0
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl TieringSettings {
    pub(crate) fn read(layers: &Layers) -> TieringSettings {
        let options = layers.fixed.iter().filter(|(_, value)| !value.is_empty());
        let options =
            options.filter_map(|(name, value)| Some((name.strip_prefix(OPTION)?.to_owned(), value.clone())));
        TieringSettings {
            url: layers.optional(URL).map(str::to_owned),
            options: StoreOptions(options.collect()),
            cache_bytes: layers.get("remote.storage.cache.bytes"),
            collection_grace: layers.millis("remote.storage.collection.grace.ms"),
            task_interval: layers.millis("remote.log.manager.task.interval.ms"),
            retry_backoff: layers.millis("remote.log.manager.task.retry.backoff.ms"),
            retry_backoff_max: layers.millis("remote.log.manager.task.retry.backoff.max.ms"),
            max_uploads: layers.get("remote.log.manager.copier.thread.pool.size"),
            max_pending_reads: layers.get("remote.log.reader.max.pending.tasks"),
            copy_bytes_per_second: layers.limit("remote.log.manager.copy.max.bytes.per.second"),
            fetch_bytes_per_second: layers.limit("remote.log.manager.fetch.max.bytes.per.second"),
            fetch_max_wait: layers.millis("remote.fetch.max.wait.ms"),
            list_offsets_timeout: layers.millis("remote.list.offsets.request.timeout.ms"),
        }
    }

    /// Kafka's tools look at its switch to learn whether topics can be tiered.
    pub(crate) fn adapted_default(layers: &Layers) -> Option<(String, String)> {
        layers.optional(URL).map(|_| (SYSTEM_ENABLE.to_owned(), "true".to_owned()))
    }

    pub(crate) fn check(&self, layers: &Layers) -> Result<(), SettingsError> {
        match (&self.url, layers.get(SYSTEM_ENABLE), self.options.0.keys().next()) {
            (Some(_), false, _) => {
                Err(layers.invalid(SYSTEM_ENABLE, format_args!("{URL} is set; remove one of the two")))
            }
            (None, true, _) => Err(layers.invalid(
                SYSTEM_ENABLE,
                format_args!("no object store is named; set {URL}, as in s3://bucket/prefix"),
            )),
            (None, _, Some(option)) => Err(SettingsError::invalid(
                &format!("{OPTION}{option}"),
                crate::secret::HIDDEN,
                format_args!("no object store is named; set {URL}, or remove the option"),
            )),
            _ => Ok(()),
        }
    }
}

/// A limit of `None` is no limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicTiering {
    pub enabled: bool,
    pub copy_disabled: bool,
    pub delete_on_disable: bool,
    pub restore_on_disable: bool,
    pub local_retention: Option<Duration>,
    pub local_retention_bytes: Option<u64>,
    pub copy_lag: Option<Duration>,
    pub copy_lag_bytes: Option<u64>,
}

impl TopicTiering {
    pub(crate) fn read(values: &TopicValues) -> TopicTiering {
        let (time, size) = (Limits::read(values, "ms"), Limits::read(values, "bytes"));
        TopicTiering {
            enabled: values.get(ENABLE),
            copy_disabled: values.get(COPY_DISABLE),
            delete_on_disable: values.get(DELETE_ON_DISABLE),
            restore_on_disable: values.get(RESTORE_ON_DISABLE),
            local_retention: time.local.map(Duration::from_millis),
            local_retention_bytes: size.local,
            copy_lag: time.lag.map(Duration::from_millis),
            copy_lag_bytes: size.lag,
        }
    }

    /// Whether a closed segment has waited long enough for its upload, given the age of its newest record and
    /// the size of the local log after it. One limit is enough.
    pub fn is_upload_due(&self, age: Duration, bytes_after: u64) -> bool {
        self.copy_lag.is_some_and(|lag| age >= lag)
            || self.copy_lag_bytes.is_some_and(|lag| bytes_after >= lag)
    }
}

/// A topic's three limits in one unit, each of which may stand for the one before it.
struct Limits {
    whole: Option<u64>,
    local: Option<u64>,
    lag: Option<u64>,
}

impl Limits {
    fn keys(unit: &str) -> [String; 3] {
        ["retention", "local.retention", "remote.copy.lag"].map(|start| format!("{start}.{unit}"))
    }

    fn read(values: &TopicValues, unit: &str) -> Limits {
        let [whole, local, lag] = Limits::keys(unit);
        let whole = values.limit(&whole);
        let local = if values.text(&local) == "-2" { whole } else { values.limit(&local) };
        let lag = if values.text(&lag) == "-1" { local } else { values.limit(&lag) };
        Limits { whole, local, lag }
    }

    fn check(values: &TopicValues, unit: &str) -> Result<(), SettingsError> {
        let ([whole_key, local_key, lag_key], Limits { whole, local, lag }) =
            (Limits::keys(unit), Limits::read(values, unit));
        let invalid = |key: &str, remedy| Err(SettingsError::invalid(key, values.text(key), remedy));
        let exceeded = |limit: Option<u64>, by: Option<u64>| limit.filter(|&it| by.is_none_or(|by| by > it));
        if let Some(whole) = exceeded(whole, local) {
            return invalid(&local_key, format!("expected from 0 to {whole_key}, which is {whole}, or -2"));
        }
        if let Some(local) = exceeded(local, lag) {
            return invalid(&lag_key, format!("expected at most {local_key}, which is {local}"));
        }
        if values.get(COPY_DISABLE) && local != whole {
            let remedy = format!(
                "with {COPY_DISABLE}=true new records stay local; set it to -2, which stands for {whole_key}"
            );
            return invalid(&local_key, remedy);
        }
        Ok(())
    }
}

impl Settings {
    pub(crate) fn check_topic_tiering(&self, values: &TopicValues) -> Result<(), SettingsError> {
        if values.get(DELETE_ON_DISABLE) && values.get(RESTORE_ON_DISABLE) {
            let remedy = format_args!("{DELETE_ON_DISABLE} is true as well; keep one of the two");
            return Err(SettingsError::invalid(RESTORE_ON_DISABLE, "true", remedy));
        }
        if !values.get::<bool>(ENABLE) {
            return Ok(());
        }
        if self.tiering.url.is_none() {
            let remedy = format_args!(
                "node {} has no object store; set {URL} on every node, controllers too",
                self.node_id
            );
            return Err(SettingsError::invalid(ENABLE, "true", remedy));
        }
        Limits::check(values, "ms")?;
        Limits::check(values, "bytes")
    }

    /// Checks what a topic's settings may become if it is tiered, or still has records in the bucket.
    pub fn validate_tiered_topic(&self, overrides: &Overrides) -> Result<(), SettingsError> {
        let tiering = self.topic(overrides).tiering;
        if tiering.enabled || tiering.delete_on_disable || tiering.restore_on_disable {
            return Ok(());
        }
        let remedy = format_args!(
            "say what becomes of the records in the bucket: {RESTORE_ON_DISABLE}=true brings them back, \
             {DELETE_ON_DISABLE}=true deletes them, and {ENABLE}=true with {COPY_DISABLE}=true keeps them readable"
        );
        Err(SettingsError::invalid(ENABLE, "false", remedy))
    }
}

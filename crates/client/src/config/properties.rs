//! Settings under Kafka's client keys.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use kasen_properties::error::{HIDDEN, excerpt};

use super::{
    Acks, Assignor, ClientConfig, ConsumerConfig, GroupProtocol, Isolation, MAX_DURATION, OffsetReset,
    ProducerConfig, list, references, security,
};
use crate::{Error, Result};

/// Keys whose listed value describes what this client always does. Any other asks for something it lacks.
const FIXED: &[(&str, &str)] = &[
    ("client.dns.lookup", "use_all_dns_ips"),
    ("metadata.recovery.strategy", "rebootstrap"),
    ("partitioner.ignore.keys", "false"),
    ("interceptor.classes", ""),
    ("transaction.two.phase.commit.enable", "false"),
];

/// Flags that are always as listed, where the opposite wish can go unmet without harm.
const FIXED_FLAGS: &[(&str, bool)] = &[
    ("allow.auto.create.topics", false),
    ("check.crcs", true),
    ("enable.metrics.push", false),
    ("partitioner.adaptive.partitioning.enable", false),
];

/// Keys that only tune Java's client, or its metrics.
const TUNING: &[&str] = &[
    "auto.include.jmx.reporter",
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "connections.max.idle.ms",
    "exclude.internal.topics",
    "metadata.max.idle.ms",
    "metadata.recovery.rebootstrap.trigger.ms",
    "metric.reporters",
    "metrics.num.samples",
    "metrics.recording.level",
    "metrics.sample.window.ms",
    "partitioner.availability.timeout.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "socket.connection.setup.timeout.max.ms",
];

/// Java's serializers and deserializers that leave bytes, or UTF-8 text, as they are.
const PASS_THROUGH: &[&str] =
    &["ByteArraySerializer", "StringSerializer", "ByteArrayDeserializer", "StringDeserializer"];

/// Every setting, as one `client.properties` file holds them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// For [`Client::new`](crate::Client::new).
    pub client: ClientConfig,
    /// For [`Producer::new`](crate::Producer::new).
    pub producer: ProducerConfig,
    /// For [`Consumer::new`](crate::Consumer::new).
    pub consumer: ConsumerConfig,
    /// The keys that were accepted but have no effect, in order. Show them to whoever wrote them.
    pub unused_keys: Vec<String>,
}

/// A value, or what was expected in its place.
type Parsed<T> = std::result::Result<T, String>;

impl Config {
    /// Reads a file such as Java's clients take. See [`from_properties`](Self::from_properties).
    #[expect(clippy::disallowed_methods, reason = "settings are read before there is an Env")]
    pub fn from_file(path: impl AsRef<Path>) -> Result<Config> {
        let path = path.as_ref();
        let unusable =
            |problem: &dyn std::fmt::Display| Error::Config(format!("cannot use {path:?}: {problem}"));
        let bytes = std::fs::read(path).map_err(|error| unusable(&error))?;
        let properties = kasen_properties::read_properties(&bytes).map_err(|error| unusable(&error))?;
        Config::from_properties(properties).map_err(|error| unusable(&error))
    }

    /// Reads Kafka's client keys, of which a later one wins. With `config.providers`, values may refer to
    /// files and the environment, which are then read.
    ///
    /// A key that this client cannot honour goes into [`unused_keys`](Self::unused_keys) if that is
    /// harmless. One that is unknown, or asks for a guarantee that this client lacks, is an error.
    ///
    /// ```
    /// # use kasen_client::Config;
    /// let config = Config::from_properties([("linger.ms", "20"), ("compression.type", "zstd")])?;
    /// assert_eq!(config.producer.linger.as_millis(), 20);
    /// assert!(Config::from_properties([("isolation.level", "serializable")]).is_err());
    /// # Ok::<(), kasen_client::Error>(())
    /// ```
    pub fn from_properties(
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Config> {
        let mut latest = BTreeMap::<String, String>::new();
        for (key, value) in properties {
            latest.insert(key.into(), value.into());
        }
        let provided = references::resolve(&mut latest)?;
        let mut config = Config::default();
        config.unused_keys = security::take_keys(&mut latest, &mut config.client)?;
        for (key, value) in &latest {
            // The value of an unknown key is left out of the message, since it may be a secret.
            let known = config.set(key, value.trim()).map_err(|expected| {
                let value = if provided.contains(key) { HIDDEN.into() } else { excerpt(value) };
                Error::Config(format!("{key}={value} is not supported; use {expected}"))
            })?;
            if !known {
                let key = excerpt(key);
                return Err(Error::Config(format!(
                    "{key} is not a setting of this client; correct or remove it"
                )));
            }
        }
        config.unused_keys.sort();
        // As in Java, idempotence that nobody asked for gives way to settings that rule it out.
        if !latest.contains_key("enable.idempotence") {
            config.producer.idempotent = config.producer.allows_idempotence();
        }
        Ok(config)
    }

    /// Returns whether the key is known.
    fn set(&mut self, key: &str, value: &str) -> Parsed<bool> {
        let Config { client, producer, consumer, unused_keys } = self;
        match key {
            "bootstrap.servers" => client.bootstrap_servers = list(value).map(str::to_owned).collect(),
            "client.id" => client.client_id = value.to_owned(),
            "socket.connection.setup.timeout.ms" => client.connect_timeout = millis(value)?,
            "request.timeout.ms" => client.request_timeout = millis(value)?,
            "default.api.timeout.ms" => client.api_timeout = millis(value)?,
            "retry.backoff.ms" => client.retry_backoff = millis(value)?,
            "retry.backoff.max.ms" => client.retry_backoff_max = millis(value)?,
            "metadata.max.age.ms" => client.metadata_max_age = millis(value)?,
            "send.buffer.bytes" => client.send_buffer_bytes = buffer_size(value)?,
            "receive.buffer.bytes" => client.receive_buffer_bytes = buffer_size(value)?,

            "acks" => producer.acks = one_of(value, ACKS)?,
            "enable.idempotence" => producer.idempotent = one_of(value, FLAGS)?,
            "compression.type" => {
                producer.compression = value.parse().map_err(|_| "none, gzip, snappy, lz4 or zstd")?;
            }
            "linger.ms" => producer.linger = millis(value)?,
            "batch.size" => producer.batch_bytes = number(value)?,
            "buffer.memory" => producer.buffer_bytes = number(value)?,
            "max.request.size" => producer.max_request_bytes = number(value)?,
            "max.in.flight.requests.per.connection" => producer.max_in_flight = number(value)?,
            "max.block.ms" => producer.max_block = millis(value)?,
            "delivery.timeout.ms" => producer.delivery_timeout = millis(value)?,
            "retries" => producer.retries = number(value)?,
            "transactional.id" => producer.transactional_id = Some(value.to_owned()),
            "transaction.timeout.ms" => producer.transaction_timeout = millis(value)?,

            "group.id" => consumer.group_id = Some(value.to_owned()),
            "group.instance.id" => consumer.group_instance_id = Some(value.to_owned()),
            "group.protocol" => consumer.group_protocol = one_of(value, GROUP_PROTOCOLS)?,
            "group.remote.assignor" => consumer.remote_assignor = Some(value.to_owned()),
            "isolation.level" => consumer.isolation = one_of(value, ISOLATIONS)?,
            "partition.assignment.strategy" => {
                let assignor = |name| one_of(class_name(name), ASSIGNORS);
                consumer.assignors = list(value).map(assignor).collect::<Parsed<_>>()?;
            }
            "enable.auto.commit" => consumer.auto_commit = one_of(value, FLAGS)?,
            "auto.commit.interval.ms" => consumer.auto_commit_interval = millis(value)?,
            "auto.offset.reset" => consumer.offset_reset = one_of(value, RESETS)?,
            "session.timeout.ms" => consumer.session_timeout = millis(value)?,
            "heartbeat.interval.ms" => consumer.heartbeat_interval = millis(value)?,
            "max.poll.interval.ms" => consumer.max_poll_interval = millis(value)?,
            "max.poll.records" => consumer.max_poll_records = number(value)?,
            "fetch.min.bytes" => consumer.fetch_min_bytes = number(value)?,
            "fetch.max.wait.ms" => consumer.fetch_max_wait = millis(value)?,
            "fetch.max.bytes" => consumer.fetch_max_bytes = number(value)?,
            "max.partition.fetch.bytes" => consumer.partition_max_bytes = number(value)?,
            "client.rack" => consumer.rack = (!value.is_empty()).then(|| value.to_owned()),

            // Records are plain bytes here, as in Kafka's console tools.
            "key.serializer" | "value.serializer" | "key.deserializer" | "value.deserializer" => {
                if !PASS_THROUGH.contains(&class_name(value)) {
                    unused_keys.push(key.to_owned());
                }
            }
            _ if TUNING.contains(&key) => unused_keys.push(key.to_owned()),
            _ => match (look_up(FIXED, key), look_up(FIXED_FLAGS, key)) {
                (Some(""), _) if !value.is_empty() => return Err("an empty list".into()),
                (Some(only), _) => one_of(value, &[(only, ())])?,
                (_, Some(always)) if one_of(value, FLAGS)? == always => {}
                (_, Some(_)) => unused_keys.push(key.to_owned()),
                (None, None) => return Ok(false),
            },
        }
        Ok(true)
    }
}

const FLAGS: &[(&str, bool)] = &[("true", true), ("false", false)];
const ACKS: &[(&str, Acks)] =
    &[("0", Acks::None), ("1", Acks::Leader), ("all", Acks::All), ("-1", Acks::All)];
const RESETS: &[(&str, OffsetReset)] =
    &[("earliest", OffsetReset::Earliest), ("latest", OffsetReset::Latest), ("none", OffsetReset::Fail)];
const ISOLATIONS: &[(&str, Isolation)] =
    &[("read_uncommitted", Isolation::ReadUncommitted), ("read_committed", Isolation::ReadCommitted)];
const GROUP_PROTOCOLS: &[(&str, GroupProtocol)] =
    &[("classic", GroupProtocol::Classic), ("consumer", GroupProtocol::Consumer)];
const ASSIGNORS: &[(&str, Assignor)] = &[
    ("range", Assignor::Range),
    ("cooperative-sticky", Assignor::CooperativeSticky),
    ("RangeAssignor", Assignor::Range),
    ("CooperativeStickyAssignor", Assignor::CooperativeSticky),
];

fn look_up<T: Copy>(table: &[(&str, T)], key: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
}

fn one_of<T: Copy>(value: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| Vec::from_iter(choices.iter().map(|c| c.0)).join(" or "))
}

fn number<T: std::str::FromStr>(value: &str) -> Parsed<T> {
    value.parse().map_err(|_| "a whole number, 0 or more".into())
}

fn buffer_size(value: &str) -> Parsed<Option<usize>> {
    match value.parse::<i32>() {
        Ok(size @ -1..) => Ok(usize::try_from(size).ok()),
        _ => Err("a size from 0 to 2147483647, or -1 to leave it to the kernel".into()),
    }
}

/// Files say "for ever" with Java's largest long, which becomes the longest time that we count.
fn millis(value: &str) -> Parsed<Duration> {
    Ok(Duration::from_millis(number(value)?).min(MAX_DURATION))
}

/// The short name of one of Kafka's own classes. Anybody else's keeps its package, and so matches nothing.
fn class_name(class: &str) -> &str {
    class.strip_prefix("org.apache.kafka.").and_then(|rest| rest.rsplit('.').next()).unwrap_or(class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_honoured_is_refused_without_showing_secrets() {
        let cases: &[(&[(&str, &str)], &str)] = &[
            (&[("security.protocol", "TLS")], "must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
            (&[("ssl.key.password", "secret")], "ssl.key.password has no effect without security.protocol"),
            (&[("security.protocol", "SSL"), ("ssl.key.pasword", "secret")], "pasword is not a setting"),
            (&[("acks", "allssl.key.password=secret")], "acks=allssl.key.password=[hidden] is not"),
            (&[("transaction.two.phase.commit.enable", "true")], "use false"),
            (&[("isolation.level", "serializable")], "use read_uncommitted or read_committed"),
            (&[("group.protocol", "share")], "use classic or consumer"),
            (&[("linger.ms", "-1")], "linger.ms=-1 is not supported; use a whole number"),
            (&[("partition.assignment.strategy", "com.example.RangeAssignor")], "use range or"),
            (&[("interceptor.classes", "com.example.Encrypt")], "use an empty list"),
            (&[("partitioner.class", "com.example.ByRegion")], "partitioner.class is not a setting"),
            (&[("send.buffer.bytes", "-2")], "or -1"),
            (&[("check.crcs", "no")], "use true or false"),
        ];
        for (properties, expected) in cases {
            let error = Config::from_properties(properties.iter().copied()).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn security_keys_follow_the_protocol_and_never_show_their_values() {
        let keys = [("sasl.mechanism", "PLAIN"), ("sasl.password", "secret"), ("ssl.key.password", "secret")];
        let cases: [(&str, &[&str]); 4] = [
            ("sasl_ssl", &[]),
            ("SSL", &["sasl.mechanism", "sasl.password"]),
            ("SASL_PLAINTEXT", &["ssl.key.password"]),
            ("PLAINTEXT", &["sasl.mechanism", "sasl.password", "ssl.key.password"]),
        ];
        for (protocol, unused) in cases {
            let config =
                Config::from_properties(keys.into_iter().chain([("security.protocol", protocol)])).unwrap();
            assert_eq!(config.unused_keys, unused);
            let (has, client) = (|part| protocol.to_uppercase().contains(part), &config.client);
            assert_eq!((client.tls.is_some(), client.sasl.is_some()), (has("SSL"), has("SASL")));
            assert!(!format!("{config:?}").contains("secret"));
        }
    }

    #[test]
    fn idempotence_gives_way_unless_it_was_asked_for() {
        let implied = Config::from_properties([("acks", "1")]).unwrap().producer;
        assert!(!implied.idempotent && implied.validate().is_ok());
        let asked =
            Config::from_properties([("enable.idempotence", "true"), ("acks", "1")]).unwrap().producer;
        assert!(asked.validate().is_err());
    }

    #[test]
    fn settings_that_rule_each_other_out_are_refused() {
        let modern = ("group.protocol", "consumer");
        let cases = [
            ([modern, ("session.timeout.ms", "10000")], "set the group's consumer.session.timeout.ms"),
            ([modern, ("heartbeat.interval.ms", "100")], "set the group's consumer.heartbeat.interval.ms"),
            ([modern, ("partition.assignment.strategy", "range")], "set group.remote.assignor"),
            ([("group.id", "a"), ("group.remote.assignor", "range")], "needs group.protocol=consumer"),
            ([("transactional.id", "a"), ("acks", "1")], "transactions need idempotence"),
            ([("transactional.id", "a"), ("transaction.timeout.ms", "0")], "at least 1"),
            ([("transactional.id", ""), ("acks", "all")], "transactional.id is empty"),
        ];
        for (properties, expected) in cases {
            let config = Config::from_properties(properties).unwrap();
            let error = config.producer.validate().and(config.consumer.validate()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_java_clients_file_is_understood() {
        let config = Config::from_properties([
            ("bootstrap.servers", "a:1, b:2"),
            ("security.protocol", "plaintext"),
            ("key.serializer", "org.apache.kafka.common.serialization.StringSerializer"),
            ("partition.assignment.strategy", "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"),
            ("value.serializer", "org.apache.kafka.common.serialization.LongSerializer"),
            ("interceptor.classes", ""),
            ("check.crcs", "true"),
            ("enable.metrics.push", "true"),
            ("client.rack", "east"),
            ("max.block.ms", "5"),
            ("max.block.ms", "9223372036854775807"),
        ])
        .unwrap();
        assert_eq!(config.client.bootstrap_servers, ["a:1", "b:2"]);
        assert_eq!(config.consumer.assignors, [Assignor::CooperativeSticky]);
        assert_eq!(config.producer.max_block, MAX_DURATION);
        assert_eq!(config.consumer.rack.as_deref(), Some("east"));
        assert_eq!(config.unused_keys, ["enable.metrics.push", "value.serializer"]);
    }
}

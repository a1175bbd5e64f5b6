//! Settings that change while a node runs.

use std::time::Duration;

use kasen_settings::{Change, Resource, Scope, Settings, alter};

use crate::{settings, stored};

#[test]
fn a_topic_wins_over_its_broker_the_cluster_and_the_file_in_that_order() {
    let size = |value| stored(&[("message.max.bytes", value)]);
    let none = stored(&[]);
    let file = settings(&[("message.max.bytes", "1")]);
    let changed = file.with_dynamic(&size("2"), &size("3"));
    assert_eq!(changed.topic(&stored(&[("max.message.bytes", "4")])).max_message_bytes, 4);
    assert_eq!(changed.topic(&none).max_message_bytes, 3);
    assert_eq!(changed.with_dynamic(&size("2"), &none).topic(&none).max_message_bytes, 2);
    assert_eq!(changed.with_dynamic(&none, &none).topic(&none).max_message_bytes, 1);
}

#[test]
fn the_settings_of_streams_and_debezium_are_taken() {
    let overrides = stored(&[
        ("cleanup.policy", "compact, delete"),
        ("retention.ms", "9223372036854775807"),
        ("retention.bytes", "-1"),
        ("min.compaction.lag.ms", "86400000"),
        ("message.timestamp.type", "CreateTime"),
        ("segment.index.bytes", "52428800"),
    ]);
    Settings::default().validate_topic(&overrides).unwrap();
    let topic = Settings::default().topic(&overrides);
    assert!(topic.compact && topic.delete);
    assert_eq!((topic.retention, topic.retention_bytes), (None, None));
    assert_eq!(topic.min_compaction_lag, Duration::from_hours(24));
}

#[test]
fn a_bad_change_to_a_topic_is_explained() {
    let node = settings(&[("log.cleaner.max.compaction.lag.ms", "10")]);
    for (name, value, explanation) in [
        ("retention.msec", "1", "did you mean retention.ms?"),
        ("retention.ms", "-2", "at least -1"),
        ("compression.type", "brotli", "one of producer, uncompressed"),
        ("cleanup.policy", "compact,,delete", "a list of compact, delete"),
        ("min.compaction.lag.ms", "11", "at most max.compaction.lag.ms, which is 10"),
        ("min.insync.replicas", "0", "from 1 to"),
        ("leader.replication.throttled.replicas", "0-1", "PARTITION:BROKER"),
        ("remote.storage.enable", "true", "set remote.storage.url"),
        ("value.schema.validation", "all", "none, id"),
    ] {
        let error = node.validate_topic(&stored(&[(name, value)])).unwrap_err().to_string();
        assert!(error.starts_with(name) && error.contains(explanation), "{error}");
    }
}

#[test]
fn a_bad_change_to_a_broker_is_explained() {
    for (scope, name, value, explanation) in [
        (Scope::Broker, "num.partitions", "2", "restart"),
        (Scope::Broker, "listeners", "PLAINTEXT://:1", "restart"),
        (Scope::Broker, "max.conections", "2", "did you mean max.connections?"),
        (Scope::Broker, "max.connections", "-1", "from 0 to"),
        (Scope::Cluster, "max.connections.per.ip", "0", "nobody could connect"),
        (Scope::Cluster, "log.cleaner.threads", "0", "log.cleaner.enable=false"),
        (Scope::Broker, "listener.name.plaintxt.max.connections", "2", "name one of PLAINTEXT"),
        (Scope::Cluster, "cordoned.log.dirs", "", "name a broker"),
        (Scope::Broker, "listener.name.plaintext.ssl.keystore.location", "keys", "without TLS"),
    ] {
        let error =
            Settings::default().validate_dynamic(scope, &stored(&[(name, value)])).unwrap_err().to_string();
        assert!(error.starts_with(name) && error.contains(explanation), "{error}");
    }
}

#[test]
fn connection_limits_change_for_an_address_and_a_listener() {
    let limits = stored(&[
        ("max.connections.per.ip", "5"),
        ("max.connections.per.ip.overrides", "10.0.0.7:200, [::1]:0"),
        ("listener.name.plaintext.max.connections", "9"),
    ]);
    let node = Settings::default().with_dynamic(&limits, &stored(&[]));
    let addresses = ["10.0.0.7", "::ffff:10.0.0.7", "::1", "10.0.0.8"];
    assert_eq!(addresses.map(|ip| node.network.max_connections_from(ip.parse().unwrap())), [200, 200, 0, 5]);
    assert_eq!(node.listeners[0].max_connections, 9);
}

#[test]
fn a_listeners_limit_is_one_setting_in_any_case() {
    let mut overrides = stored(&[]);
    for (listener, change, expected) in [
        ("PLAINTEXT", Change::Set("5"), 5),
        ("plaintext", Change::Set("6"), 6),
        ("PlainText", Change::Delete, i32::MAX as usize),
    ] {
        alter(Resource::Broker, &mut overrides, &format!("listener.name.{listener}.max.connections"), change)
            .unwrap();
        Settings::default().validate_dynamic(Scope::Broker, &overrides).unwrap();
        assert_eq!(
            Settings::default().with_dynamic(&stored(&[]), &overrides).listeners[0].max_connections,
            expected
        );
    }
}

#[test]
fn the_limit_of_a_listener_that_has_gone_blocks_no_other_change() {
    let stale = ("listener.name.gone.max.connections", "5");
    let node = Settings::default().with_dynamic(&stored(&[]), &stored(&[stale]));
    node.validate_dynamic(Scope::Broker, &stored(&[stale, ("max.connections", "9")])).unwrap();
}

#[test]
fn lists_are_changed_item_by_item_starting_from_their_default() {
    let mut overrides = stored(&[]);
    for (change, expected) in [
        (Change::Append("compact"), Some("delete,compact")),
        (Change::Append("delete, compact"), Some("delete,compact")),
        (Change::Subtract("delete"), Some("compact")),
        (Change::Delete, None),
        (Change::Subtract("delete"), Some("")),
        (Change::Set("compact"), Some("compact")),
    ] {
        alter(Resource::Topic, &mut overrides, "cleanup.policy", change).unwrap();
        assert_eq!(overrides.get("cleanup.policy").map(String::as_str), expected, "{change:?}");
    }
    let error = alter(Resource::Topic, &mut overrides, "retention.ms", Change::Append("1")).unwrap_err();
    assert!(error.to_string().contains("not a list"));
}

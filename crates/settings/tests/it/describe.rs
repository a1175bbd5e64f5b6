//! What DescribeConfigs is given.

use kasen_settings::{Entry, Kind, Settings, Source};

use crate::{settings, stored};

fn entry(entries: Vec<Entry>, name: &str) -> Entry {
    entries.into_iter().find(|entry| entry.name == name).expect(name)
}

fn synonyms(entry: &Entry) -> Vec<(&str, &str, Source)> {
    entry.synonyms.iter().map(|other| (&*other.name, other.value.as_deref().unwrap(), other.source)).collect()
}

#[test]
fn a_topic_setting_lists_every_layer_under_it() {
    let retention = |value| stored(&[("log.retention.ms", value)]);
    let node = settings(&[("log.retention.hours", "4")]).with_dynamic(&retention("3"), &retention("2"));
    let described = entry(node.describe_topic(&stored(&[("retention.ms", "1")])), "retention.ms");
    assert_eq!(
        (described.value.as_deref(), described.source, described.kind),
        (Some("1"), Source::Topic, Kind::Long)
    );
    let expected = [
        ("retention.ms", "1", Source::Topic),
        ("log.retention.ms", "2", Source::DynamicBroker),
        ("log.retention.ms", "3", Source::DynamicCluster),
        ("log.retention.hours", "4", Source::Static),
        ("log.retention.hours", "168", Source::Default),
    ];
    assert_eq!(synonyms(&described), expected);
}

#[test]
fn a_retention_in_hours_is_described_as_a_default_as_kafka_does() {
    let described =
        entry(settings(&[("log.retention.hours", "1")]).describe_topic(&stored(&[])), "retention.ms");
    assert_eq!((described.value.as_deref(), described.source), (Some("3600000"), Source::Default));
    assert_eq!(described.synonyms, []);
}

#[test]
fn values_are_described_in_kafkas_spelling() {
    for (name, given, described) in [
        ("preallocate", "TRUE", "true"),
        ("segment.ms", " +07 ", "7"),
        ("cleanup.policy", "compact , delete", "compact,delete"),
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("min.cleanable.dirty.ratio", "0.0001", "1.0E-4"),
    ] {
        let entries = Settings::default().describe_topic(&stored(&[(name, given)]));
        assert_eq!(entry(entries, name).value.as_deref(), Some(described));
    }
}

#[test]
fn a_broker_lists_what_can_change_and_hides_secrets() {
    let node = settings(&[("broker.id", "5"), ("num.partitions", "3"), ("ssl.key.password", "")]);
    let described = |name| entry(node.describe_broker(), name);
    assert_eq!(
        synonyms(&described("num.partitions")),
        [("num.partitions", "3", Source::Static), ("num.partitions", "1", Source::Default)]
    );
    assert!(described("num.partitions").read_only && !described("log.retention.ms").read_only);
    assert_eq!(synonyms(&described("node.id"))[0], ("node.id", "5", Source::Static));
    assert_eq!(described("log.retention.ms").value, None);
    let secret = described("ssl.key.password");
    assert!(secret.sensitive && secret.value.is_none() && secret.synonyms[0].value.is_none());
}

#[test]
fn hidden_keys_are_listed_only_when_set() {
    let lists_it = |node: Settings| node.describe_broker().iter().any(|entry| entry.name == "http.listeners");
    assert!(!lists_it(Settings::default()) && lists_it(settings(&[("http.listeners", "")])));
}

#[test]
fn the_cluster_lists_only_its_own_settings() {
    let limit = |value| stored(&[("max.connections", value)]);
    let entries = Settings::default().with_dynamic(&limit("3"), &limit("2")).describe_cluster_defaults();
    assert_eq!(entries.len(), 1);
    assert_eq!((entries[0].value.as_deref(), entries[0].source), (Some("3"), Source::DynamicCluster));
    assert_eq!(synonyms(&entries[0]), [("max.connections", "3", Source::DynamicCluster)]);
}

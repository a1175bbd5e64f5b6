//! The settings of tiered storage.

use std::time::Duration;

use kasen_settings::{Settings, TopicTiering};

use crate::{load, settings, stored};

const URL: (&str, &str) = ("remote.storage.url", "s3://bucket/prefix");
const ON: (&str, &str) = ("remote.storage.enable", "true");

fn topic(pairs: &[(&str, &str)]) -> TopicTiering {
    settings(&[URL]).topic(&stored(pairs)).tiering
}

#[test]
fn options_reach_the_store_and_nobody_else() {
    let file = "remote.storage.url=s3://b\nremote.storage.option.region=north\nremote.storage.option.token=t";
    let variables = [
        ("KAFKA_REMOTE_STORAGE_OPTION_SECRET__ACCESS__KEY", "hunter2"),
        ("KAFKA_REMOTE_STORAGE_OPTION_TOKEN", ""),
    ];
    let (node, notices) = load(file, &variables);
    assert_eq!(notices, []);
    assert_eq!(
        node.tiering.options.expose(),
        &stored(&[("region", "north"), ("secret_access_key", "hunter2")])
    );
    assert!(!format!("{node:?} {:?}", node.describe_broker()).contains("hunter2"));
}

#[test]
fn kafkas_switch_follows_the_url() {
    const SWITCH: &str = "remote.log.storage.system.enable";
    let described =
        |node: Settings| node.describe_broker().into_iter().find(|it| it.name == SWITCH).unwrap().value;
    assert_eq!(described(settings(&[])).unwrap(), "false");
    assert_eq!(described(settings(&[URL])).unwrap(), "true");
    assert_eq!(settings(&[URL, (SWITCH, "true")]).tiering, settings(&[URL]).tiering);
    for pairs in
        [&[URL, (SWITCH, "false")][..], &[(SWITCH, "true")], &[("remote.storage.option.token", "hunter2")]]
    {
        let error = Settings::from_pairs(pairs).unwrap_err().to_string();
        assert!(error.contains("remote.storage.url") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn local_retention_stands_for_retention_and_the_lag_for_local_retention() {
    let limits = |pairs: &[(&str, &str)]| {
        let topic = topic(pairs);
        (topic.local_retention_bytes, topic.copy_lag_bytes)
    };
    assert_eq!(limits(&[]), (None, None));
    assert_eq!(limits(&[("retention.bytes", "90")]), (Some(90), Some(90)));
    assert_eq!(limits(&[("retention.bytes", "90"), ("local.retention.bytes", "40")]), (Some(40), Some(40)));
    assert_eq!(
        limits(&[("local.retention.bytes", "40"), ("remote.copy.lag.bytes", "7")]),
        (Some(40), Some(7))
    );
    let node = settings(&[URL, ("log.retention.hours", "2"), ("log.remote.copy.lag.ms", "-1")]);
    assert_eq!(node.topic(&stored(&[])).tiering.copy_lag, Some(Duration::from_hours(2)));
}

#[test]
fn an_upload_is_due_once_either_lag_is_reached() {
    assert!(topic(&[]).is_upload_due(Duration::ZERO, 0));
    let patient = topic(&[("remote.copy.lag.ms", "1000"), ("remote.copy.lag.bytes", "50")]);
    assert!(!patient.is_upload_due(Duration::from_millis(999), 49));
    assert!(patient.is_upload_due(Duration::from_secs(1), 0) && patient.is_upload_due(Duration::ZERO, 50));
    assert!(!topic(&[("remote.copy.lag.ms", "1000")]).is_upload_due(Duration::ZERO, u64::MAX));
}

#[test]
fn limits_that_contradict_each_other_are_explained() {
    let node = settings(&[URL]);
    for (other, (name, value), explanation) in [
        (("retention.ms", "10"), ("local.retention.ms", "11"), "retention.ms, which is 10"),
        (("retention.ms", "10"), ("local.retention.ms", "-1"), "retention.ms, which is 10"),
        (("retention.bytes", "10"), ("local.retention.bytes", "11"), "retention.bytes, which is 10"),
        (("local.retention.ms", "10"), ("remote.copy.lag.ms", "11"), "local.retention.ms, which is 10"),
        (("retention.bytes", "10"), ("remote.copy.lag.bytes", "11"), "local.retention.bytes, which is 10"),
        (("remote.log.copy.disable", "true"), ("local.retention.ms", "5"), "set it to -2"),
    ] {
        let error = node.validate_topic(&stored(&[ON, other, (name, value)])).unwrap_err().to_string();
        assert!(error.starts_with(name) && error.contains(explanation), "{error}");
        node.validate_topic(&stored(&[other, (name, value)]))
            .expect("as in Kafka, only if the topic is tiered");
    }
    node.validate_topic(&stored(&[ON, ("cleanup.policy", "compact"), ("local.retention.ms", "5")])).unwrap();
}

#[test]
fn turning_tiering_off_takes_one_choice() {
    let node = settings(&[URL]);
    let (delete, restore) =
        (("remote.log.delete.on.disable", "true"), ("remote.log.restore.on.disable", "true"));
    for choice in [ON, delete, restore] {
        node.validate_tiered_topic(&stored(&[choice])).unwrap();
    }
    let error = node.validate_tiered_topic(&stored(&[])).unwrap_err().to_string();
    assert!(error.contains(delete.0) && error.contains(restore.0), "{error}");
    assert!(node.validate_topic(&stored(&[delete, restore])).unwrap_err().to_string().contains("keep one"));
}

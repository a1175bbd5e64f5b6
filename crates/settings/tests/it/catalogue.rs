//! Each key is treated as the catalogue says.

use kasen_settings::catalogue::{BROKER, GROUP, TOPIC};
use kasen_settings::{Allowed, Key, Kind, Notice, Scope, Settings, Sources, Support};
use proptest::prelude::*;

use crate::{seeded, settings, stored};

/// A valid value that is not the default.
fn another_value(key: &Key) -> String {
    let words = match key.allowed {
        Allowed::OneOf(words) | Allowed::OneOfAnyCase(words) => words,
        _ => &[
            "true",
            "false",
            "7",
            "0.25",
            "2000000",
            "30000000",
            "3000",
            "1500",
            "20",
            "3",
            "0:1",
            "10.0.0.7:1",
            "earliest",
        ],
    };
    let is_another = |word: &&&str| key.parse(word).is_some_and(|value| Some(&*value) != key.default);
    words.iter().find(is_another).unwrap_or_else(|| panic!("no other value for {}", key.name)).to_string()
}

/// Everything that the rest of Kasen can read.
fn effect(settings: &Settings) -> String {
    let node = format!("{settings:?}");
    let users = settings.security.initial_users.expose();
    format!("{} {:?} {users}", node.split(" layers:").next().unwrap(), settings.topic(&stored(&[])))
}

/// That, and what is handed to TLS and the logins, which apply their own defaults.
fn whole_effect(settings: &Settings) -> String {
    format!("{} {:?}", effect(settings), settings.security_values("PLAINTEXT", Some("PLAIN")))
}

#[test]
fn the_tables_are_consistent() {
    for catalogue in [&*BROKER, &*TOPIC, &*GROUP] {
        let rows: usize = catalogue.sections().iter().map(|section| section.keys.len()).sum();
        assert_eq!(rows, catalogue.keys().count(), "a key is listed twice");
        for key in catalogue.keys() {
            assert_eq!(key.default.and_then(|text| key.parse(text)).as_deref(), key.default, "{}", key.name);
            for synonym in key.synonyms {
                assert_eq!(BROKER.get(synonym).unwrap().support, key.support, "{synonym}");
            }
        }
    }
}

#[test]
fn every_honoured_broker_key_has_an_effect() {
    let base = [
        ("listeners", "PLAINTEXT://a:1,B://a:2,C://a:3"),
        ("listener.security.protocol.map", "B:PLAINTEXT"),
        ("controller.listener.names", "C"),
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ];
    let before = whole_effect(&settings(&base));
    // These count only under a name with a variable part, as the tests of security, providers and tiering show.
    let has_own_test = |key: &Key| {
        ["sasl.jaas.config", "remote.storage.option.*"].contains(&key.name)
            || key.name.starts_with("config.providers")
    };
    for key in BROKER.keys().filter(|key| key.support == Support::Honoured && !has_own_test(key)) {
        let (value, is_refused) = match key.name {
            "services" => (String::new(), false),
            "listeners" | "advertised.listeners" => ("PLAINTEXT://b:4,C://b:5".into(), false),
            "controller.listener.names" => ("B,C".into(), false),
            "inter.broker.listener.name" => ("B".into(), false),
            "http.listeners" => ("http://b:3".into(), false),
            "group.max.session.timeout.ms" | "broker.session.timeout.ms" => ("7000".into(), false),
            "replica.selector.class" => {
                ("org.apache.kafka.common.replica.RackAwareReplicaSelector".into(), false)
            }
            "group.consumer.assignors" => ("range".into(), false),
            "controller.quorum.voters" => ("1@a:3".into(), false),
            "controller.quorum.bootstrap.servers" => ("b:3".into(), false),
            "listener.security.protocol.map" => ("B:SSL,C:SSL".into(), false),
            "authorizer.class.name" => (String::new(), false),
            // These contradict the listeners, which shows that they are read.
            "security.inter.broker.protocol" => ("SSL".into(), true),
            "process.roles" => ("controller".into(), true),
            "http.login.listeners" => ("B".into(), true),
            // And this one the lack of a store.
            "remote.log.storage.system.enable" => ("true".into(), true),
            _ => (another_value(key), false),
        };
        match Settings::from_pairs(&[&base[..], &[(key.name, &value)]].concat()) {
            Ok(after) => {
                assert!(!is_refused && whole_effect(&after) != before, "{}={value} is ignored", key.name)
            }
            Err(error) => assert!(is_refused, "{error}"),
        }
    }
}

/// So the default that DescribeConfigs shows is the value in force.
#[test]
fn spelling_out_a_default_changes_nothing() {
    // Unset, one yields to a taken port and the others to a smaller cluster.
    let adapts =
        ["http.listeners", "offsets.topic.replication.factor", "transaction.state.log.replication.factor"];
    for key in BROKER.keys().filter(|key| key.support == Support::Honoured && !adapts.contains(&key.name)) {
        if let Some(default) = key.default {
            assert_eq!(
                effect(&settings(&[(key.name, default)])),
                effect(&Settings::default()),
                "{}",
                key.name
            );
        }
    }
}

#[test]
fn every_honoured_live_key_has_the_same_effect_at_run_time_as_at_the_start() {
    let is_live = |key: &&Key| key.live == Some(Scope::Cluster) && !key.needs_restart();
    for key in BROKER.keys().filter(|key| key.support == Support::Honoured).filter(is_live) {
        let pairs = [(key.name, &*another_value(key))];
        Settings::default().validate_dynamic(Scope::Cluster, &stored(&pairs)).unwrap();
        let changed = Settings::default().with_dynamic(&stored(&pairs), &stored(&[]));
        // The metadata reads this one itself, and needs to be told only the node's own value.
        let expected = if key.name == "min.insync.replicas" { Settings::default() } else { settings(&pairs) };
        assert_eq!(effect(&changed), effect(&expected), "{}", key.name);
    }
}

#[test]
fn every_other_broker_key_is_listed_as_harmless_or_refused_with_its_reason() {
    for key in BROKER.keys().filter(|key| key.support != Support::Honoured) {
        let load = |value| {
            Settings::load(&Sources { overrides: vec![(key.name.into(), value)], ..Sources::default() })
        };
        let accepted = if key.support == Support::Refused {
            let error = load(another_value(key)).unwrap_err().to_string();
            assert!(error.starts_with(key.name) && error.contains(key.note), "{error}");
            key.default.map(str::to_owned)
        } else {
            Some(another_value(key))
        };
        if let Some(value) = accepted {
            let (loaded, notices) = load(value).unwrap();
            assert_eq!(notices, [Notice::Harmless(vec![key.name.into()])]);
            assert_eq!(effect(&loaded), effect(&Settings::default()));
        }
    }
}

#[test]
fn every_topic_key_has_an_effect_unless_it_is_harmless_or_refused() {
    let node = settings(&[("remote.storage.url", "s3://bucket")]);
    for key in TOPIC.keys() {
        let overrides = stored(&[(key.name, &another_value(key))]);
        assert_eq!(node.validate_topic(&overrides).is_err(), key.support == Support::Refused, "{}", key.name);
        let has_effect = node.topic(&overrides) != node.topic(&stored(&[]));
        let is_read_by_metadata = ["min.insync.replicas", "unclean.leader.election.enable"]
            .contains(&key.name)
            || [".schema.validation", ".subject.name.strategy"].iter().any(|end| key.name.ends_with(end));
        assert_eq!(has_effect, key.support == Support::Honoured && !is_read_by_metadata, "{}", key.name);
    }
}

#[test]
fn every_group_key_has_an_effect_unless_it_is_harmless() {
    let node = settings(&[
        ("group.consumer.min.session.timeout.ms", "1"),
        ("group.consumer.min.heartbeat.interval.ms", "1"),
    ]);
    for key in GROUP.keys() {
        let has_effect =
            node.consumer_group(&stored(&[(key.name, &another_value(key))])) != node.groups.consumer;
        assert_eq!(has_effect, key.support == Support::Honoured, "{}", key.name);
    }
}

#[test]
fn a_secret_is_never_shown() {
    for key in BROKER.keys().filter(|key| key.kind == Kind::Password) {
        let overrides = vec![(key.name.into(), "hunter2".into())];
        let outcome = Settings::load(&Sources { overrides, ..Sources::default() });
        let described = outcome.as_ref().map(|(loaded, _)| loaded.describe_broker());
        assert!(!format!("{outcome:?} {described:?}").contains("hunter2"), "{}", key.name);
    }
}

#[test]
fn no_number_at_any_extreme_causes_a_panic() {
    let extremes = [i64::MIN, i32::MIN.into(), -2, -1, 0, 1, i16::MAX.into(), i32::MAX.into(), i64::MAX];
    for value in extremes.map(|number| number.to_string()) {
        for key in BROKER
            .keys()
            .chain(TOPIC.keys())
            .chain(GROUP.keys())
            .filter(|key| key.support == Support::Honoured)
        {
            use_everywhere(key.name, &value);
        }
    }
}

/// Whatever is turned down is turned down in one short line, and whatever is taken can be read.
fn use_everywhere(name: &str, value: &str) {
    let (node, overrides) = (Settings::default(), stored(&[(name, value)]));
    let mut errors = Vec::new();
    if BROKER.get(name).is_some() {
        errors.extend(Settings::from_pairs(&[(name, value)]).map(|loaded| effect(&loaded)).err());
        errors.extend(node.validate_dynamic(Scope::Broker, &overrides).err());
    }
    if TOPIC.get(name).is_some() {
        errors.extend(node.validate_topic(&overrides).err());
    }
    if GROUP.get(name).is_some() {
        errors.extend(node.validate_group(&overrides).err());
        node.consumer_group(&overrides);
    }
    for error in errors.iter().map(|error| error.to_string()) {
        assert!(error.lines().count() == 1 && error.len() < 2000, "{error}");
    }
    node.with_dynamic(&overrides, &overrides).topic(&overrides);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_causes_a_panic(
        name in prop::sample::select(Vec::from_iter(
            BROKER.keys().chain(TOPIC.keys()).filter(|key| key.support == Support::Honoured).map(|key| key.name)
        )),
        value in r"(-?[0-9]{1,20}|[A-C\n]{0,2}://|[:,@\[\]\n .é]|localhost|NaN){0,6}",
    ) {
        use_everywhere(name, &value);
    }
}

//! From an operator's settings to a node's.

use std::path::PathBuf;
use std::time::Duration;

use kasen_settings::{Notice, Settings, Sources};

use crate::{listeners, load, settings, stored};

#[test]
fn with_no_settings_a_node_stays_on_loopback() {
    let (node, notices) = load("", &[("PATH", "/bin")]);
    assert_eq!(listeners(&node), ["PLAINTEXT localhost:9092 as localhost:9092"]);
    assert_eq!(node.http.listeners[0].to_string(), "http://localhost:8080");
    assert!(node.http.any_port_will_do);
    assert_eq!(node.log_dirs, [PathBuf::from("./kasen-data")]);
    assert_eq!((node.node_id, node.groups.initial_rebalance_delay), (1, Duration::ZERO));
    assert_eq!(notices, []);
}

#[test]
fn the_settings_that_kafka_ships_with_work() {
    let file = "
        process.roles=broker,controller
        node.id=1
        controller.quorum.bootstrap.servers=localhost:9093
        controller.listener.names=CONTROLLER
        inter.broker.listener.name=PLAINTEXT
        listeners=PLAINTEXT://:9092,CONTROLLER://:9093
        advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
        log.dirs=/tmp/kraft-combined-logs
        log.retention.check.interval.ms=300000
        log.retention.hours=168
        log.segment.bytes=1073741824
        num.io.threads=8
        num.network.threads=3
        num.partitions=1
        num.recovery.threads.per.data.dir=1
        offsets.topic.replication.factor=1
        share.coordinator.state.topic.min.isr=1
        share.coordinator.state.topic.replication.factor=1
        socket.receive.buffer.bytes=102400
        socket.request.max.bytes=104857600
        socket.send.buffer.bytes=102400
        transaction.state.log.min.isr=1
        transaction.state.log.replication.factor=1";
    let (node, notices) = load(file, &[]);
    assert_eq!(
        listeners(&node),
        ["PLAINTEXT :9092 as localhost:9092", "CONTROLLER :9093 as localhost:9093 *"]
    );
    assert_eq!(node.network.send_buffer_bytes, Some(102400));
    assert!(matches!(&notices[..], [Notice::Harmless(keys)] if keys.len() == 5), "{notices:?}");
}

#[test]
fn variables_are_spelled_as_for_kafkas_image() {
    let environment = [
        ("KAFKA_CLUSTER_ID", "specific"),
        ("CLUSTER_ID", "general"),
        ("KAFKA_LISTENERS", "in_side://[::1]:1,out-side://:2"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "IN_SIDE:PLAINTEXT, out-side:plaintext"),
        ("KAFKA_LISTENER_NAME_IN__SIDE_MAX_CONNECTIONS", "5"),
        ("KAFKA_LISTENER_NAME_OUT___SIDE_MAX_CONNECTIONS", "6"),
        ("KAFKA_JMX_PORT", "9101"),
    ];
    let (node, notices) = load("cluster.id=file", &environment);
    assert_eq!(node.cluster_id.as_deref(), Some("specific"));
    assert_eq!(listeners(&node), ["IN_SIDE [::1]:1 as [::1]:1", "OUT-SIDE :2 as :2"]);
    assert_eq!(Vec::from_iter(node.listeners.iter().map(|at| at.max_connections)), [5, 6]);
    assert_eq!(notices, [Notice::Harmless(vec!["KAFKA_JMX_PORT".into()])]);
}

#[test]
fn the_one_voter_may_go_by_any_name_on_the_controller_port() {
    for (controller, voter) in
        [(":9093", "localhost:9093"), ("broker:29093", "broker:29093"), (":29093", "broker:29093")]
    {
        let file = format!(
            "listeners=PLAINTEXT://:9092,CONTROLLER://{controller}
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@{voter}"
        );
        assert_eq!(load(&file, &[]).1, []);
    }
}

#[test]
fn a_listeners_limit_is_found_in_any_case_and_a_stray_one_gets_a_warning() {
    let file = "listener.name.PLAINTEXT.max.connections=5\nlistener.name.plaintxt.max.connections=6";
    let (node, notices) = load(file, &[]);
    assert_eq!(node.listeners[0].max_connections, 5);
    let key = "listener.name.plaintxt.max.connections".into();
    assert_eq!(notices, [Notice::NoSuchListener { key, listeners: vec!["PLAINTEXT".into()] }]);
    let (node, _) = load(file, &[("KAFKA_LISTENER_NAME_PLAINTEXT_MAX_CONNECTIONS", "7")]);
    assert_eq!(node.listeners[0].max_connections, 7);
}

#[test]
fn values_that_ask_for_nothing_missing_are_accepted() {
    let (_, notices) =
        load("cordoned.log.dirs=\ngroup.coordinator.rebalance.protocols=consumer, classic", &[]);
    assert!(
        matches!(&notices[..], [Notice::Harmless(keys)] if keys == &["cordoned.log.dirs"]),
        "{notices:?}"
    );
}

#[test]
fn a_bad_value_that_a_later_source_replaces_does_no_harm() {
    assert_eq!(load("num.partitions=many", &[("KAFKA_NUM_PARTITIONS", "3")]).0.topics.default_partitions, 3);
}

#[test]
fn an_unknown_key_is_answered_with_the_nearest() {
    for (key, nearest) in [
        ("num.partition", "num.partitions"),
        ("retention.ms", "log.retention.ms"),
        ("LOG_DIRS", "log.dirs"),
        ("advertized.listeners", "advertised.listeners"),
    ] {
        assert_eq!(load(&format!("{key}=1"), &[]).1, [Notice::Unknown { key: key.into(), nearest }]);
    }
}

#[test]
fn advertising_a_host_that_is_not_listened_on_gets_a_warning() {
    let notices = load("advertised.listeners=PLAINTEXT://kafka.example:9092", &[]).1;
    assert_eq!(notices, [Notice::LoopbackOnly { advertised: "kafka.example:9092".into() }]);
}

#[test]
fn the_default_http_port_yields_to_a_kafka_listener() {
    assert_eq!(settings(&[("listeners", "PLAINTEXT://localhost:8080")]).http.listeners[0].address.port, 0);
    assert!(!settings(&[("http.listeners", "http://localhost:8080")]).http.any_port_will_do);
}

#[test]
fn the_finest_unit_of_time_wins_and_negative_means_no_limit() {
    let retention = |pairs| settings(pairs).topic(&stored(&[])).retention;
    assert_eq!(retention(&[]), Some(Duration::from_hours(168)));
    assert_eq!(retention(&[("log.retention.hours", "2")]), Some(Duration::from_hours(2)));
    assert_eq!(
        retention(&[("log.retention.hours", "2"), ("log.retention.minutes", "3")]),
        Some(Duration::from_mins(3))
    );
    assert_eq!(
        retention(&[("log.retention.minutes", "3"), ("log.retention.ms", "4")]),
        Some(Duration::from_millis(4))
    );
    assert_eq!(retention(&[("log.retention.hours", "-1")]), None);
}

#[test]
fn settings_that_cannot_work_are_named_with_a_remedy() {
    let two = "listeners=PLAINTEXT://:1,CONTROLLER://:2\ncontroller.listener.names=CONTROLLER\n";
    let cases: &[(&str, &str, &str)] = &[
        ("", "auto.create.topics.enable=yes", "true or false"),
        ("", "log.segment.bytes=1024", "from 1048576 to 2147483647"),
        ("", "log.retention.hours=0", "-1 for no limit"),
        ("", "log.cleaner.min.cleanable.ratio=0,5", "from 0 to 1"),
        ("", "log.dirs=", "one or more"),
        ("", "log.dirs=a,a/", "different"),
        ("node.id=1\n", "broker.id=2", "node.id is 1"),
        ("", "listeners=localhost:9092", "NAME://HOST:PORT"),
        ("", "listeners=PLAINTEXT://:65536", "NAME://HOST:PORT"),
        ("", "listeners=", "add a listener"),
        ("", "listeners=PLAINTEXT://:1,plaintext://:2", "twice"),
        ("", "listeners=INSIDE://:1", "add INSIDE:PLAINTEXT to listener.security.protocol.map"),
        ("", "listeners=PLAINTEXT://0.0.0.0:1", "advertised.listeners"),
        (two, "listeners=PLAINTEXT://:1,CONTROLLER://:1", "a port of its own"),
        ("", "advertised.listeners=OTHER://a:1", "add OTHER to listeners"),
        ("", "controller.listener.names=CONTROLLER", "add CONTROLLER to listeners"),
        ("", "controller.quorum.voters=localhost:9093", "ID@HOST:PORT"),
        ("", "controller.quorum.voters=1@other:9093", "no controller listener on port 9093"),
        (two, "controller.quorum.voters=1@other:1", "no controller listener on port 1"),
        ("", "group.coordinator.rebalance.protocols=consumer,streams", "add classic"),
        ("", "group.coordinator.rebalance.protocols=", "add classic"),
        ("", "transaction.two.phase.commit.enable=true", "two-phase commit"),
        ("", "log.cleaner.threads=0", "log.cleaner.enable=false"),
        ("", "max.connections.per.ip=0", "nobody could connect"),
        ("", "max.connections.per.ip.overrides=a.example:5", "IP:COUNT"),
        ("", "group.min.session.timeout.ms=9999999", "at most group.max.session.timeout.ms"),
        ("", "http.listeners=localhost:8443", "https://HOST:PORT"),
        ("", "listener.name.plaintext.ssl.client.auth=always", "one of required"),
        ("", "max.connection.creation.rate=0", "nobody could connect"),
        ("", "services=registry,ksql", "registry, connect, sql"),
        ("", "remote.log.storage.system.enable=true", "set remote.storage.url"),
    ];
    for (context, setting, remedy) in cases {
        let sources = Sources { file: format!("{context}{setting}").into(), ..Sources::default() };
        let error = Settings::load(&sources).expect_err(setting).to_string();
        assert!(error.starts_with(&format!("{setting} is not ")) && error.contains(remedy), "{error}");
    }
}

//! Roles, voters and listeners, which must agree for nodes to form a cluster.

use std::time::Duration;

use kasen_settings::{Notice, Settings, Sources};

use crate::{listeners, load, settings, stored};

/// Node 2 of three that run on hosts of their own.
const SECOND_OF_THREE: &str = "
    node.id=2
    listeners=PLAINTEXT://:9092,CONTROLLER://:9093
    controller.listener.names=CONTROLLER
    controller.quorum.voters=1@a:9093,2@b:9093,3@c:9093
    ";
const BROKER_ONLY: &str = "
    node.id=4
    process.roles=broker
    listeners=PLAINTEXT://:9092
    controller.listener.names=CONTROLLER
    controller.quorum.bootstrap.servers=a:9093
    ";
const CONTROLLER_ONLY: &str = "
    process.roles=controller
    listeners=CONTROLLER://:9093
    controller.listener.names=CONTROLLER
    ";

fn warnings(notices: &[Notice]) -> Vec<String> {
    notices.iter().filter(|notice| notice.is_warning()).map(Notice::to_string).collect()
}

fn quorum_addresses(node: &Settings) -> Vec<String> {
    node.quorum.addresses().iter().map(ToString::to_string).collect()
}

#[test]
fn the_separate_broker_and_controller_that_kafka_ships_with_work() {
    let common = "
        controller.quorum.bootstrap.servers=localhost:9093
        controller.listener.names=CONTROLLER
        num.network.threads=3
        offsets.topic.replication.factor=1
        transaction.state.log.min.isr=1
        share.coordinator.state.topic.replication.factor=1
        ";
    let broker = "
        process.roles=broker
        node.id=2
        listeners=PLAINTEXT://localhost:9092
        advertised.listeners=PLAINTEXT://localhost:9092
        inter.broker.listener.name=PLAINTEXT
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL";
    let controller = "
        process.roles=controller
        node.id=1
        listeners=CONTROLLER://:9093
        advertised.listeners=CONTROLLER://localhost:9093";
    for (file, roles, listener) in [
        (broker, (true, false), "PLAINTEXT localhost:9092 as localhost:9092"),
        (controller, (false, true), "CONTROLLER :9093 as localhost:9093 *"),
    ] {
        let (node, notices) = load(&format!("{common}{file}"), &[]);
        assert_eq!((node.is_broker, node.is_controller), roles);
        assert_eq!(listeners(&node), [listener]);
        assert_eq!(quorum_addresses(&node), ["localhost:9093"]);
        assert_eq!(warnings(&notices), [""; 0]);
    }
}

#[test]
fn the_clusters_of_kafkas_image_work_with_roles_combined_or_apart() {
    let node = |own: &[(&str, &str)]| {
        let common = [
            ("KAFKA_CONTROLLER_QUORUM_VOTERS", "1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093"),
            ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
            ("KAFKA_INTER_BROKER_LISTENER_NAME", "PLAINTEXT"),
            (
                "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP",
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT",
            ),
        ];
        let (node, notices) = load("", &[&common, own].concat());
        assert_eq!(warnings(&notices), [""; 0]);
        assert_eq!(Vec::from_iter(node.quorum.voters.keys().copied()), [1, 2, 3]);
        listeners(&node)
    };
    let advertised = ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://kafka-2:19092,HOST://localhost:39092");
    let for_clients = ["PLAINTEXT :19092 as kafka-2:19092", "HOST :9092 as localhost:39092"];
    // A container's own name may be one that no other can resolve, so the list of voters says where it is.
    let for_controllers = "CONTROLLER :9093 as kafka-2:9093 *";

    let combined = ("KAFKA_LISTENERS", "PLAINTEXT://:19092,CONTROLLER://:9093,HOST://:9092");
    assert_eq!(
        node(&[("KAFKA_NODE_ID", "2"), combined, advertised]),
        [for_clients[0], for_controllers, for_clients[1]]
    );
    let controller = [("KAFKA_PROCESS_ROLES", "controller"), ("KAFKA_LISTENERS", "CONTROLLER://:9093")];
    assert_eq!(node(&[("KAFKA_NODE_ID", "2"), controller[0], controller[1]]), [for_controllers]);
    let broker = [("KAFKA_PROCESS_ROLES", "broker"), ("KAFKA_LISTENERS", "PLAINTEXT://:19092,HOST://:9092")];
    assert_eq!(node(&[("KAFKA_NODE_ID", "5"), broker[0], broker[1], advertised]), for_clients);
}

#[test]
fn roles_voters_and_listeners_that_disagree_are_named_with_a_remedy() {
    let cases = [
        ("", "process.roles=", "broker, controller or both"),
        ("", "process.roles=broker", "a broker needs a controller"),
        ("process.roles=controller\n", "listeners=PLAINTEXT://:1", "add a listener such as CONTROLLER"),
        (CONTROLLER_ONLY, "listeners=CONTROLLER://:2,PLAINTEXT://:1", "add broker to process.roles"),
        (BROKER_ONLY, "listeners=CONTROLLER://:2,PLAINTEXT://:1", "add controller to process.roles"),
        (BROKER_ONLY, "controller.quorum.voters=4@a:9093", "another node.id"),
        (BROKER_ONLY, "controller.quorum.auto.join.enable=true", "only a controller"),
        (BROKER_ONLY, "controller.quorum.bootstrap.servers=a", "HOST:PORT"),
        (BROKER_ONLY, "controller.quorum.bootstrap.servers=a:1,a:1", "appears twice"),
        ("", "controller.quorum.bootstrap.servers=a:1", "needs a listener for other nodes"),
        (
            SECOND_OF_THREE,
            "controller.quorum.voters=1@a:9093,3@c:9093",
            "node 2 is a controller, yet not listed",
        ),
        (
            SECOND_OF_THREE,
            "controller.quorum.voters=1@a:9093,2@b:9092",
            "no controller listener on port 9092",
        ),
        (SECOND_OF_THREE, "controller.quorum.voters=2@a:9093,2@b:9093", "node 2 appears twice"),
        (SECOND_OF_THREE, "controller.quorum.voters=1@b:9093,2@b:9093", "b:9093 appears twice"),
        (SECOND_OF_THREE, "controller.quorum.voters=1@0.0.0.0:9093,2@b:9093", "where node 1 is reached"),
        (SECOND_OF_THREE, "controller.quorum.voters=-1@a:9093,2@b:9093", "ID@HOST:PORT"),
        (SECOND_OF_THREE, "inter.broker.listener.name=CONTROLLER", "listeners for clients: PLAINTEXT"),
        (SECOND_OF_THREE, "advertised.listeners=PLAINTEXT://localhost:9092", "other hosts, such as a,"),
        (SECOND_OF_THREE, "advertised.listeners=CONTROLLER://127.0.0.1:9093", "other hosts, such as a,"),
        (SECOND_OF_THREE, "listeners=PLAINTEXT://localhost:9092,CONTROLLER://:9093", "other hosts"),
        (SECOND_OF_THREE, "replica.fetch.wait.max.ms=20000", "at most replica.lag.time.max.ms"),
        (SECOND_OF_THREE, "broker.session.timeout.ms=500", "more than broker.heartbeat.interval.ms"),
        (SECOND_OF_THREE, "replica.selector.class=com.example.Selector", "RackAwareReplicaSelector"),
        (SECOND_OF_THREE, "replica.socket.timeout.ms=0", "at least 1"),
    ];
    for (context, setting, remedy) in cases {
        let sources = Sources { file: format!("{context}{setting}").into(), ..Sources::default() };
        let error = Settings::load(&sources).expect_err(setting).to_string();
        assert!(error.starts_with(&format!("{setting} is not ")) && error.contains(remedy), "{error}");
    }
}

#[test]
fn settings_that_may_work_as_they_are_get_a_warning() {
    let cases = [
        ("", "inter.broker.listener.name=INSIDE", "before another node joins"),
        ("", "replica.fetch.wait.max.ms=20000", "before another node joins"),
        ("", "replica.selector.class=com.example.Selector", "before another node joins"),
        ("", "broker.session.timeout.ms=500", "before another node joins"),
        ("", "initial.broker.registration.timeout.ms=-1", "before another node joins"),
        ("", "replica.fetch.min.bytes=-1", "before another node joins"),
        (BROKER_ONLY, "advertised.listeners=PLAINTEXT://localhost:9092", "other hosts, such as a,"),
        (SECOND_OF_THREE, "controller.quorum.bootstrap.servers=a:9093", "has no effect beside"),
    ];
    for (context, setting, remedy) in cases {
        let found = warnings(&load(&format!("{context}{setting}"), &[]).1);
        assert!(matches!(&found[..], [warning] if warning.contains(remedy)), "{setting}: {found:?}");
    }
}

#[test]
fn nodes_on_one_machine_may_advertise_localhost() {
    let own = "controller.quorum.voters=1@localhost:1,2@localhost:9093,3@127.0.0.1:3
               advertised.listeners=PLAINTEXT://localhost:9092";
    assert_eq!(load(&format!("{SECOND_OF_THREE}{own}"), &[]).1, []);
}

#[test]
fn other_nodes_use_the_first_named_controller_listener_and_the_chosen_one_for_brokers() {
    let file = "
        listeners=B://0.0.0.0:2,OUT://h:3,A://h:1,IN://h:4
        listener.security.protocol.map=OUT:PLAINTEXT,IN:PLAINTEXT
        controller.listener.names=A,B
        ";
    let (node, _) = load(file, &[]);
    assert_eq!(
        listeners(&node),
        ["A h:1 as h:1 *", "OUT h:3 as h:3", "B 0.0.0.0:2 as :2 *", "IN h:4 as h:4"]
    );
    assert_eq!(node.replication.inter_broker_listener, "OUT");
    let (node, _) = load(&format!("{file}inter.broker.listener.name=in"), &[]);
    assert_eq!(node.replication.inter_broker_listener, "IN");
}

#[test]
fn defaults_that_follow_other_settings_are_described_as_they_are_in_force() {
    let described = |node: &Settings, key: &str| {
        node.describe_broker().into_iter().find(|entry| entry.name == key).unwrap().value.unwrap()
    };
    let node = settings(&[("broker.heartbeat.interval.ms", "2000")]).with_dynamic(&stored(&[]), &stored(&[]));
    assert_eq!(node.membership.session_timeout, Duration::from_secs(8));
    assert_eq!(described(&node, "broker.session.timeout.ms"), "8000");

    for (file, delay) in [(SECOND_OF_THREE, 3000), (BROKER_ONLY, 3000), (CONTROLLER_ONLY, 0)] {
        let (node, _) = load(file, &[]);
        assert_eq!(node.groups.initial_rebalance_delay, Duration::from_millis(delay));
        assert_eq!(described(&node, "group.initial.rebalance.delay.ms"), delay.to_string());
    }
}

#[test]
fn a_broker_registers_its_own_minimum_of_replicas_whatever_the_cluster_stores() {
    let node = settings(&[("min.insync.replicas", "2")]);
    let node = node.with_dynamic(&stored(&[("min.insync.replicas", "3")]), &stored(&[]));
    assert_eq!(node.replication.static_min_insync_replicas, 2);
}

#[test]
fn a_throttle_applies_to_the_listed_replicas_or_to_all() {
    let topic = Settings::default().topic(&stored(&[
        ("leader.replication.throttled.replicas", "0:1, 2:3"),
        ("follower.replication.throttled.replicas", "*"),
    ]));
    let replicas = [(0, 1), (2, 3), (1, 0), (0, 3)];
    assert_eq!(
        replicas.map(|(index, id)| topic.leader_throttled.contains(index, id)),
        [true, true, false, false]
    );
    assert_eq!(replicas.map(|(index, id)| topic.follower_throttled.contains(index, id)), [true; 4]);
    assert!(!topic.follower_throttled.is_empty());
    assert!(Settings::default().topic(&stored(&[])).leader_throttled.is_empty());
}

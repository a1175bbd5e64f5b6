//! Settings reach the node from a file, the environment and the command line.

use std::fs;

use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::{DescribeConfigsRequest, MetadataRequest, MetadataResponse};
use tempfile::TempDir;

use crate::harness::*;

const BROKER_RESOURCE: i8 = 4;

struct Configured {
    process: Process,
    ready: serde_json::Value,
    home: TempDir,
}

impl Configured {
    fn start(file: &str, environment: &[(&str, &str)], arguments: &[&str]) -> Configured {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("server.properties"), file).unwrap();
        let mut command = kasen();
        command.current_dir(&home).envs(environment.iter().copied());
        command
            .args(["serve", "server.properties", "--json", "--override", "http.listeners="])
            .args(arguments);
        let mut process = Process::spawn(&mut command);
        Configured { ready: serde_json::from_str(&process.ready_line()).unwrap(), process, home }
    }

    fn connect(&self) -> Connection {
        Connection::open(self.ready["bootstrap_servers"].as_str().unwrap())
    }

    fn value_of(&self, key: &str) -> String {
        let resource = DescribeConfigsResource {
            resource_type: BROKER_RESOURCE,
            resource_name: metadata(self.connect()).brokers[0].node_id.to_string(),
            configuration_keys: Some(vec![key.into()]),
        };
        let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
        self.connect().call(4, &request).results.remove(0).configs.remove(0).value.unwrap()
    }
}

fn metadata(mut connection: Connection) -> MetadataResponse {
    connection.call(12, &MetadataRequest::default())
}

#[test]
fn the_environment_wins_over_the_file_and_overrides_win_over_both() {
    let node = Configured::start(
        "listeners=PLAINTEXT://127.0.0.1:0\nnum.partitions=2\nnode.id=2\nbroker.rack=file\n",
        &[("KAFKA_NODE_ID", "3"), ("KAFKA_BROKER_RACK", "environment")],
        &["--override", "broker.rack=first", "--override", "broker.rack=last"],
    );
    assert_eq!(node.value_of("num.partitions"), "2");
    let broker = metadata(node.connect()).brokers.remove(0);
    assert_eq!((broker.node_id, broker.rack.as_deref()), (3, Some("last")));
}

#[test]
fn a_file_may_be_written_in_any_of_javas_forms_and_saved_by_any_editor() {
    let file = "\u{feff}listeners : PLAINTEXT://127.0.0.1:0  \r\n\
                ! kept in C:\\users\\zoë\r\n\
                num.partitions 4\r\n\
                log.dirs=données,\\\r\n    second\r\n\
                broker.rack=Z\\u00fcrich";
    let node = Configured::start(file, &[], &[]);
    assert_eq!(node.value_of("num.partitions"), "4");
    assert_eq!(node.value_of("broker.rack"), "Zürich");
    assert!(node.home.path().join("données").is_dir() && node.home.path().join("second").is_dir());
}

#[test]
fn the_variables_of_a_docker_set_up_work_and_each_listener_advertises_its_own_address() {
    let ports = [reserve_port(), reserve_port(), reserve_port()];
    let [inside, outside, controller] = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
    let environment = [
        ("CLUSTER_ID", "kasenKASENkasenKASEN0w"),
        ("KAFKA_NODE_ID", "1"),
        ("KAFKA_PROCESS_ROLES", "broker,controller"),
        ("KAFKA_LISTENERS", &format!("CONTROLLER://{controller},INSIDE://{inside},OUTSIDE://{outside}")),
        ("KAFKA_ADVERTISED_LISTENERS", "INSIDE://broker:19092,OUTSIDE://kafka.example:29092"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT"),
        ("KAFKA_INTER_BROKER_LISTENER_NAME", "INSIDE"),
        ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", &format!("1@broker:{}", ports[2].number)),
        ("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
        ("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1"),
        ("KAFKA_HEAP_OPTS", "-Xmx1G"),
    ];
    let node = Configured::start("", &environment, &[]);
    for (address, advertised) in [(inside, ("broker", 19092)), (outside, ("kafka.example", 29092))] {
        let response = metadata(Connection::open(&address));
        assert_eq!((response.brokers[0].host.as_str(), response.brokers[0].port), advertised);
        assert_eq!(response.cluster_id.as_deref(), Some("kasenKASENkasenKASEN0w"));
    }
    assert!(!node.process.stderr().contains("WARN"));
}

#[test]
fn harmless_keys_share_one_notice_and_an_unknown_key_gets_a_warning() {
    let node =
        Node::with(&[("num.io.threads", "8"), ("num.network.threads", "3"), ("log.retention.hour", "1")]);
    let logs = node.logs();
    let line_about = |key: &str| {
        let [line] = logs.lines().filter(|line| line.contains(key)).collect::<Vec<_>>()[..] else {
            panic!("expected one line about {key}")
        };
        line
    };
    assert_mentions(line_about("num.io.threads"), &["INFO", "num.network.threads"]);
    assert_mentions(line_about("log.retention.hour"), &["WARN", "did you mean log.retention.hours?"]);
}

//! Settings reach the node from a file, the environment and the command line.

use std::fs;

use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::{CreateTopicsRequest, DescribeConfigsRequest, MetadataRequest, MetadataResponse};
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
        Configured::spawn(file, environment, arguments).once_ready()
    }

    fn spawn(file: &str, environment: &[(&str, &str)], arguments: &[&str]) -> Configured {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("server.properties"), file).unwrap();
        let mut command = kasen();
        command.current_dir(&home).envs(environment.iter().copied());
        command
            .args(["serve", "server.properties", "--json", "--override", "http.listeners="])
            .args(arguments);
        Configured { process: Process::spawn(&mut command), ready: serde_json::Value::Null, home }
    }

    fn once_ready(mut self) -> Configured {
        self.ready = serde_json::from_str(&self.process.ready_line()).unwrap();
        self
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
fn a_broker_and_a_controller_that_are_set_up_as_in_kafkas_samples_find_each_other() {
    let port = reserve_port();
    let at = format!("localhost:{}", port.number);
    let both = format!("controller.quorum.bootstrap.servers={at}\ncontroller.listener.names=CONTROLLER\n");
    let broker = format!(
        "{both}process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://localhost:0\n\
         inter.broker.listener.name=PLAINTEXT\nlistener.security.protocol.map=CONTROLLER:PLAINTEXT,SSL:SSL"
    );
    let controller = format!(
        "{both}process.roles=controller\nnode.id=1\nlisteners=CONTROLLER://127.0.0.1:{}\n\
         advertised.listeners=CONTROLLER://{at}",
        port.number
    );
    let nodes =
        [broker, controller].map(|file| Configured::spawn(&file, &[], &[])).map(Configured::once_ready);
    let mut connection = nodes[0].connect();
    connection.create_topic("orders", 1, &[]);
    assert_eq!(connection.partition("orders", 0).unwrap().replicas, [2]);
}

#[test]
fn the_variables_of_three_containers_form_a_cluster_that_replicates_on_its_inner_listener() {
    let ports = [1, 2, 3].map(|id| (id, reserve_port(), reserve_port()));
    let closed = reserve_port();
    let voters = ports.each_ref().map(|(id, controller, _)| format!("{id}@localhost:{}", controller.number));
    let nodes = ports.each_ref().map(|(id, controller, inner)| {
        let (controller, inner) = (controller.number, inner.number);
        let listeners =
            format!("HOST://127.0.0.1:0,CONTROLLER://127.0.0.1:{controller},INNER://127.0.0.1:{inner}");
        // Nothing listens where clients are sent, so followers that went there would never catch up.
        let advertised = format!("HOST://localhost:{},INNER://localhost:{inner}", closed.number);
        let environment = [
            ("CLUSTER_ID", "kasenKASENkasenKASEN0w"),
            ("KAFKA_NODE_ID", &id.to_string()),
            ("KAFKA_PROCESS_ROLES", "broker,controller"),
            ("KAFKA_CONTROLLER_QUORUM_VOTERS", &voters.join(",")),
            ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
            ("KAFKA_LISTENERS", &listeners),
            ("KAFKA_ADVERTISED_LISTENERS", &advertised),
            ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,INNER:PLAINTEXT,HOST:PLAINTEXT"),
            ("KAFKA_INTER_BROKER_LISTENER_NAME", "INNER"),
            ("KAFKA_DEFAULT_REPLICATION_FACTOR", "3"),
            ("KAFKA_MIN_INSYNC_REPLICAS", "3"),
            ("KAFKA_BROKER_SESSION_TIMEOUT_MS", "120000"),
            ("KAFKA_REPLICA_LAG_TIME_MAX_MS", "120000"),
            ("KAFKA_CONTROLLER_QUORUM_FETCH_TIMEOUT_MS", "10000"),
        ];
        Configured::spawn("", &environment, &[])
    });
    let nodes = nodes.map(Configured::once_ready);
    let connect =
        |id: i32| Connection::open(nodes[id as usize - 1].ready["listeners"]["INNER"].as_str().unwrap());
    eventually("node 1 lists all three", || metadata(connect(1)).brokers.len() == 3);

    let topic = CreatableTopic {
        name: "orders".into(),
        num_partitions: 1,
        replication_factor: -1,
        ..Default::default()
    };
    connect(1).call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() });
    let state = retry("the topic exists", || connect(1).partition("orders", 0).ok_or("it does not".into()));
    assert_eq!(state.isr, [1, 2, 3]);
    eventually("all three take a record", || {
        !connect(state.leader).try_produce("orders", 0, batch(&["copied"])).error_code.is_error()
    });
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

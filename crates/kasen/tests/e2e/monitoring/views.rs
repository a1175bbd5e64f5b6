//! The routes that show the cluster, and the metrics beside them.

use kasen_wire::access::Operation;

use super::*;
use crate::security::{allow, log_in, node_with};

#[test]
fn any_node_shows_the_whole_clusters_nodes_topics_groups_and_traffic() {
    let cluster =
        Cluster::builder().controllers(&[100]).brokers(&[1, 2]).set_all(WATCHFUL).rack(2, "b").start();
    cluster.create_topic(TOPIC, &[&[1, 2], &[2, 1]], &[]);
    cluster.produce(TOPIC, 1, &["a", "b", "c"]);
    commit(&cluster, "a/b ?&", TOPIC, 1, 1);
    let mut write = steadily(&cluster, TOPIC, 100);
    let round_trip = || {
        write();
        let mut consumer = cluster[1].connect();
        let end = consumer.list_offset(TOPIC, 0, -1);
        consumer.call(
            12,
            &kasen_wire::messages::FetchRequest {
                max_wait_ms: 0,
                ..fetch_request(TOPIC, 0, (end - 1).max(0))
            },
        );
    };
    meanwhile(round_trip, || {
        eventually("the overview shows the traffic", || {
            let figures = [
                "bytes_in",
                "bytes_out",
                "records_in",
                "requests",
                "produce_p99_ms",
                "end_to_end_p99_ms",
                "lag",
            ];
            let is_busy = |moment: &Value| figures.iter().all(|figure| moment[figure].as_f64() > Some(0.0));
            api(&cluster, "overview")["history"].as_array().unwrap().iter().any(is_busy)
        });
        eventually("the topic shows its rate", || {
            api(&cluster, "topics/orders")["layout"][0]["records_in"].as_f64() > Some(0.0)
        });
    });

    let overview = api(&cluster, "overview");
    assert_eq!(
        ["brokers", "topics", "partitions", "groups", "offline_partitions"].map(|it| &overview[it]),
        [2, 2, 3, 1, 0]
    );
    let topic = api(&cluster, "topics/orders");
    let partition = &topic["layout"][1];
    assert_eq!([&partition["leader"], &partition["start"], &partition["end"]], [2, 0, 3]);
    let group = json!({ "id": "a/b ?&", "state": "Empty", "type": "classic", "members": 0, "topics": [TOPIC], "lag": 2 });
    for shown in
        [&topic["groups"][0], &api(&cluster, "groups")["groups"][0], &api(&cluster, "group?id=a%2Fb+%3F%26")]
    {
        group.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&shown[key], value, "{shown}"));
    }
    assert_eq!(
        api(&cluster, "group?id=a%2Fb+%3F%26")["history"].as_array().unwrap().last().unwrap()["lag"],
        2
    );
    let listed = &api(&cluster, "topics")["topics"][1];
    assert_eq!(
        [&listed["name"], &listed["bytes"], &listed["offsets"]],
        [&json!(TOPIC), &topic["bytes"], &topic["offsets"]]
    );
    let nodes = api(&cluster, "nodes");
    let roles = nodes["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["id"], it["is_broker"], it["is_voter"], it["rack"]]));
    assert_eq!(
        Value::from_iter(roles),
        json!([[1, true, false, null], [2, true, false, "b"], [100, false, true, null]])
    );
    assert!(nodes["controller"] == 100 && nodes["nodes"][0]["disks"][0]["free_bytes"].is_u64(), "{nodes}");
    for (path, status) in [("topics/absent", 404), ("group?id=absent", 404), ("group", 400)] {
        assert_eq!(get(&format!("/api/v1/{path}")).on(&cluster[1]).status, status);
    }

    let stored: usize = cluster.stored_batches(1, TOPIC, 0).iter().map(|batch| batch.len()).sum();
    assert_eq!(cluster[1].metric("kasen_topic_written_bytes_total{topic=\"orders\"}"), stored);
    for series in [
        "kasen_topic_read_bytes_total{topic=\"orders\"}",
        "kasen_request_seconds_count{api=\"Produce\"}",
        "kasen_request_seconds_bucket{le=\"+Inf\",api=\"ListOffsets\"}",
        "kasen_end_to_end_seconds_count",
    ] {
        assert!(cluster[1].metric(series) > 0, "{series}");
    }
}

#[test]
fn a_user_sees_only_the_topics_groups_and_findings_that_acls_let_them_describe() {
    let node = node_with(WATCHFUL);
    let mut admin = log_in(&node.address(), "admin");
    for topic in [TOPIC, "secret"] {
        admin.create_topic(topic, 1, &[]);
        admin.produce(topic, 0, batch(&["a"]));
        let partitions = vec![kasen_wire::messages::delete_records_request::DeleteRecordsPartition {
            partition_index: 0,
            offset: 1,
        }];
        let topics = vec![kasen_wire::messages::delete_records_request::DeleteRecordsTopic {
            name: topic.into(),
            partitions,
        }];
        admin.call(2, &kasen_wire::messages::DeleteRecordsRequest { topics, timeout_ms: 60_000 });
    }
    admin.call(3, &kasen_wire::messages::FindCoordinatorRequest { key: "own".into(), ..Default::default() });
    for (group, topic) in [("own", TOPIC), ("mixed", TOPIC), ("mixed", "secret"), ("hidden", TOPIC)] {
        eventually("it commits", || {
            admin.call(8, &commit_request(group, topic, 0, 0)).topics[0].partitions[0].error_code
                == ErrorCode::NONE
        });
    }
    for resource in ["Topic:orders", "Group:own", "Group:mixed"] {
        allow(&mut admin, "alice", Operation::Describe, resource);
    }
    let shown = |user, path: &str| get(&format!("/api/v1/{path}")).by(user).on(&node);
    eventually("each group has a finding", || shown("admin", "findings").json()["findings"][2].is_object());
    let seen = ["findings", "groups", "topics", "topics/orders", "group?id=mixed"]
        .map(|path| shown("alice", path).body)
        .concat();
    assert!(!seen.contains("secret") && !seen.contains("hidden"), "{seen}");
    assert_mentions(&seen, &["before group own read them", "\"mixed\""]);
    assert_eq!(["topics/secret", "group?id=hidden"].map(|path| shown("alice", path).status), [403, 403]);
}

#[test]
fn a_metric_has_a_bounded_number_of_series() {
    let node = Node::with(&[("monitor.max.series", "1000")]);
    node.connect().create_topic(TOPIC, 1003, &[]);
    let (_, metrics) = node.http_get("/metrics");
    assert_eq!(
        metrics.lines().filter(|line| line.starts_with("kafka_topic_partition_current_offset{")).count(),
        1000
    );
    assert!(metrics.ends_with("\nkasen_omitted_series 12\n# EOF\n"), "{}", &metrics[metrics.len() - 100..]);
}

#[test]
fn a_finding_names_a_transactional_id_only_to_those_who_may_describe_it() {
    use kasen_client::{Client, ClientConfig, ProducerConfig, Record, Sasl, TransactionalProducer};
    let (node, runtime) = (node_with(WATCHFUL), tokio::runtime::Runtime::new().unwrap());
    let mut admin = log_in(&node.address(), "admin");
    admin.create_topic(TOPIC, 1, &[]);
    allow(&mut admin, "alice", Operation::Describe, "Topic:orders");
    let (mut login, mut config) = (ClientConfig::new(&node.address()), ProducerConfig::default());
    (login.sasl, config.transactional_id) =
        (Some(Sasl::plain("admin", "admin-secret")), Some("payroll".into()));
    let _entered = runtime.enter();
    let client = Client::new(login).unwrap();
    let mut producer = runtime.block_on(TransactionalProducer::start(&client, config)).unwrap();
    let transaction = runtime.block_on(producer.begin()).unwrap();
    runtime.block_on(transaction.send(Record::new(TOPIC).value("open"))).unwrap();

    let shown = |user| get("/api/v1/findings").by(user).on(&node).body;
    eventually("it is named", || shown("admin").contains("payroll"));
    let seen = shown("alice");
    assert!(seen.contains("long_transaction") && !seen.contains("payroll"), "{seen}");
}

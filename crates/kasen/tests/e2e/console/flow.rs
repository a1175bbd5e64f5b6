//! The graph. That of connectors and queries is tested with the demo.

use super::*;

#[test]
fn a_mirror_leads_to_its_copies() {
    let (source, here) = (shop(1), Node::with(crate::client::SETTINGS));
    ok(post("/api/v1/mirrors", json!({ "name": "dr", "source": source.address(), "topics": "orders" }))
        .on(&here));
    let edges = json!([{ "from": "mirror:dr", "to": "topic:orders" }]);
    eventually("the copy is in the graph", || ok(get("/api/v1/flow").on(&here))["edges"] == edges);
}

#[test]
fn a_large_graph_is_cut_and_can_be_narrowed_to_a_topic() {
    let node = shop(1);
    node.connect().create_topic("rare", 1, &[]);
    for (group, topic) in (0..505).map(|n| (format!("g{n}"), "orders")).chain([("z".to_owned(), "rare")]) {
        ok(post(&format!("/api/v1/group/reset?id={group}"), json!({ "topic": topic, "to": "latest" }))
            .on(&node));
    }
    let graph = ok(get("/api/v1/flow").on(&node));
    assert_eq!((graph["nodes"].as_array().unwrap().len(), &graph["omitted"]), (500, &json!(8)));
    let graph = ok(get("/api/v1/flow?topic=rare").on(&node));
    assert_eq!(
        (&graph["edges"], &graph["omitted"]),
        (&json!([{ "from": "topic:rare", "to": "group:z" }]), &json!(0))
    );
}

#[test]
fn any_broker_answers_for_the_whole_cluster() {
    let cluster = Cluster::builder().controllers(&[1]).brokers(&[2, 3]).start();
    ok(post("/api/v1/topics", json!({ "name": "orders", "partitions": 2 })).on(&cluster[2]));
    for partition in [0, 1] {
        ok(post(RECORDS, json!({ "partition": partition, "value": "v" })).on(&cluster[2]));
    }
    ok(post("/api/v1/group/reset?id=g", json!({ "topic": "orders", "to": "latest" })).on(&cluster[2]));
    for node in [&cluster[2], &cluster[3]] {
        assert_eq!(each(&ok(get(RECORDS).on(node))["records"], "/value/text"), json!(["v", "v"]));
        assert_eq!(each(&ok(get("/api/v1/flow").on(node))["edges"], "/to"), json!(["group:g"]));
    }
    refused(get(RECORDS).on(&cluster[1]), 503, "ask a broker");
}

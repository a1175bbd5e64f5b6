//! Three nodes, which share the tasks and may fail.

use std::collections::BTreeSet;

use super::*;

fn three_nodes() -> Cluster {
    let replicated = [("default.replication.factor", "3"), ("min.insync.replicas", "2")];
    Cluster::builder()
        .combined(&[1, 2, 3])
        .short_timeouts()
        .set_all(crate::client::SETTINGS)
        .set_all(&replicated)
        .start()
}

fn workers(node: &Node, name: &str) -> BTreeSet<String> {
    let tasks = status(node, name)["tasks"].as_array().cloned().unwrap_or_default();
    tasks
        .iter()
        .map(|it| {
            if it["state"] == "RUNNING" {
                it["worker_id"].as_str().unwrap().to_owned()
            } else {
                it.to_string()
            }
        })
        .collect()
}

fn on(ids: &[i32]) -> BTreeSet<String> {
    ids.iter().map(|id| format!("node-{id}")).collect()
}

#[test]
fn tasks_are_spread_and_move_when_a_node_dies_or_hangs_and_no_record_is_lost_or_doubled() {
    let mut cluster = three_nodes();
    let config = with(
        datagen("orders", -1),
        json!({ "tasks.max": 3, "max.interval": 10, "topic.creation.default.partitions": 3 }),
    );
    configure(&cluster[1], "orders", config.clone());
    await_equal(on(&[1, 2, 3]), || workers(&cluster[2], "orders"));
    cluster.kill(1);
    await_equal(on(&[2, 3]), || workers(&cluster[2], "orders"));
    cluster.restart(1);
    await_equal(on(&[1, 2, 3]), || workers(&cluster[3], "orders"));
    // It comes back with a task that has gone on elsewhere.
    cluster.pause(2);
    await_equal(on(&[1, 3]), || workers(&cluster[3], "orders"));
    cluster.resume(2);
    await_equal(on(&[1, 2, 3]), || workers(&cluster[1], "orders"));

    let made = || {
        let offsets = get("/connectors/orders/offsets").on(&cluster[1]).json()["offsets"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        offsets.iter().filter_map(|it| it["offset"]["current.iteration"].as_u64()).max().unwrap_or(0)
    };
    let count = made() as i64 + 200;
    steer(&cluster[1], "orders", "stop");
    let count = count.max(made() as i64);
    configure(&cluster[3], "orders", with(config, json!({ "iterations": count, "max.interval": 0 })));
    steer(&cluster[2], "orders", "resume");
    await_equal(Vec::from_iter(0..3 * count), || {
        let mut ids = Vec::from_iter(
            records(&cluster.bootstrap(), "orders").iter().map(|it| text(&it.key).parse::<i64>().unwrap()),
        );
        ids.sort();
        ids
    });
}

#[test]
fn a_task_stays_on_the_nodes_that_it_is_given_and_any_node_takes_its_webhook() {
    let mut cluster = three_nodes();
    configure(
        &cluster[1],
        "hook",
        json!({ "connector.class": "http-webhook", "kafka.topic": "posted", "tasks.nodes": "3" }),
    );
    await_equal(on(&[3]), || workers(&cluster[1], "hook"));
    for id in [1, 2, 3] {
        eventually("it is taken", || {
            post("/connectors/hook/webhook", json!(id)).on(&cluster[id]).status == 204
        });
    }
    assert_eq!(texts(&cluster[1], "posted"), ["1", "2", "3"]);
    cluster.stop(3);
    await_equal(json!("UNASSIGNED"), || status(&cluster[1], "hook")["tasks"][0]["state"].clone());
    assert_eq!(post("/connectors/hook/webhook", json!(4)).on(&cluster[1]).status, 503);
}

#[test]
fn a_followed_file_is_not_taken_for_another_nodes() {
    let cluster = three_nodes();
    let follow = |id: i32| {
        configure(
            &cluster[1],
            "c",
            json!({ "connector.class": "file-source", "file": "app.log", "topic": "lines", "tasks.nodes": id }),
        )
    };
    [1, 2].into_iter().for_each(|id| append(&file(&cluster[id], "app.log"), format!("of {id}\n")));
    follow(1);
    await_equal(["of 1"], || texts(&cluster[1], "lines"));
    follow(2);
    await_failure(&cluster[1], "c", &["tasks.nodes=1"]);
    append(&file(&cluster[1], "app.log"), "more\n");
    follow(1);
    await_equal(["of 1", "more"], || texts(&cluster[1], "lines"));
}

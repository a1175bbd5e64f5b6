//! The way back after a failover.

use super::*;

fn saved(cluster: &Cluster, report: &Value) -> Vec<Value> {
    let node = &cluster[*cluster.brokers().last().unwrap()];
    let lines = std::fs::read_to_string(node.data_dir().join(report["file"].as_str().unwrap())).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn briefly(records: &[Value]) -> Value {
    records.iter().map(|it| json!([it["offset"], it["value"], it["transaction"]])).collect()
}

#[test]
fn the_tail_is_saved_then_cut_on_every_replica_and_the_first_cluster_leads_again() {
    let (mut east, west) = (site(3), site(1));
    east.create_topic(TOPIC, &[&[1, 2, 3]], &[]);
    east.create_topic("quiet", &[&[1, 2, 3]], &[]);
    east.produce("quiet", 0, &["same"]);
    let [mut early, mut late] = ["early", "late"].map(|id| Txn::init(&east, id, Protocol::V2));
    late.send(&east, TOPIC, 0, &["straddles"]);
    early.send(&east, TOPIC, 0, &["settled"]);
    early.commit(&east);
    eventually("its marker is there", || crate::transactions::markers(&east, TOPIC, 0).len() == 1);
    east.produce(TOPIC, 0, &["common"]);
    mirror(&west, &east);
    for topic in [TOPIC, "quiet"] {
        await_copy(&west, &east, topic, 0);
    }
    run(&west, "promote dr --force");

    // East goes on unawares, and one of its replicas is away from then on.
    late.commit(&east);
    eventually("its marker is there", || crate::transactions::markers(&east, TOPIC, 0).len() == 2);
    let mut binary = TestRecord::keyed([0xff], "only east");
    binary.headers.push(("trace".into(), None));
    east[1].connect().produce(TOPIC, 0, TestBatch::of([binary]).build());
    early.send(&east, TOPIC, 0, &["given up"]);
    early.abort(&east);
    eventually("its marker is there", || crate::transactions::markers(&east, TOPIC, 0).len() == 3);
    commit(&east, "only-east", 6);
    commit(&east, "billing", 6);
    east.kill(2);
    for value in ["w1", "w2", "w3"] {
        west.produce(TOPIC, 0, &[value]);
    }
    commit(&west, "billing", 7);

    assert_mentions(
        &text(&east, &format!("create dr {} .* --dry-run", of(&west))),
        &["kasen mirror reverse"],
    );
    let reverse = format!("reverse back {} .*", of(&west));
    let report = run(&east, &reverse);
    assert_eq!(
        report["tails"],
        json!([{ "topic": TOPIC, "partition": 0, "stable": 0, "common": 4, "end": 8 }])
    );
    let records = saved(&east, &report);
    let expected = json!([[0, "straddles", "committed"], [5, "only east", null], [6, "given up", "aborted"]]);
    assert_eq!(briefly(&records), expected);
    assert_eq!(records[1]["key"], json!({ "base64": "/w==" }));
    assert_eq!(records[1]["headers"], json!([{ "key": "trace", "value": null }]));
    assert_eq!(east.read_values(TOPIC, 0)[6], "given up");
    assert_eq!(try_write(&east, TOPIC).0, ErrorCode::POLICY_VIOLATION);
    assert_mentions(&text(&east, "describe back"), &["diverged", "offsets 4 to 7 are only here"]);
    assert_mentions(&refusal(&east, "delete back --with-topics"), &["records that the source lacks"]);
    let taken = report["file"].as_str().unwrap();
    assert_mentions(
        &refusal(&east, &format!("{reverse} --truncate --save {taken}")),
        &["cannot save", "exists"],
    );
    assert_eq!(run(&east, "describe back")["state"], "diverged");

    let wrong = json!([{ "topic": TOPIC, "partition": 0, "stable": 0, "common": 4, "end": 7 }]);
    assert_mentions(&post("/api/v1/mirrors/back/truncate", wrong).on(&east[1]).body, &["from 4 to 8"]);
    let mixed = ["--url", east[1].http_url().unwrap(), "-b", &west.bootstrap(), "--truncate"];
    let mixed = kasen().arg("mirror").args(reverse.split(' ')).args(mixed).output().unwrap();
    assert_mentions(&String::from_utf8(mixed.stderr).unwrap(), &["different clusters"]);
    assert_eq!(briefly(&saved(&east, &run(&east, &format!("{reverse} --truncate")))), expected);
    await_copy(&east, &west, TOPIC, 0);
    east.restart(2);
    east.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    east.wait_for_same_logs(TOPIC, 0);
    assert_eq!(committed_values(&east, TOPIC, 0), ["settled", "common", "w1", "w2", "w3"]);

    run(&east, "promote back --quiet-ms 0");
    assert_eq!((east.produce(TOPIC, 0, &["home"]), committed(&east, "billing")), (8, Some(7)));
    assert_eq!(committed(&east, "only-east"), Some(4));
    assert_mentions(&text(&east, &format!("reverse twice {} .*", of(&west))), &["Topic orders is refused"]);
    assert_mentions(&text(&west, &format!("reverse again {} .*", of(&east))), &["nothing had to be cut"]);
    await_copy(&west, &east, TOPIC, 0);
}

#[test]
fn the_common_offset_is_found_below_what_was_copied_if_the_first_cluster_lost_records() {
    let (mut east, west) = (Cluster::builder().controllers(&[100]).brokers(&[1, 2]).start(), site(1));
    east.create_topic(TOPIC, &[&[1, 2]], &[("unclean.leader.election.enable", "true")]);
    east.produce(TOPIC, 0, &["common"]);
    east.stop(2);
    for value in ["l1", "l2", "l3"] {
        east.produce(TOPIC, 0, &[value]);
    }
    mirror(&west, &east);
    await_copy(&west, &east, TOPIC, 0);
    east.kill(1);
    run(&west, "promote dr --force");
    east.restart(2);
    east.wait_for_leader(TOPIC, 0, 2);
    east.produce(TOPIC, 0, &["n1"]);
    east.produce(TOPIC, 0, &["n2", "n3", "n4"]);

    let report = run(&east, &format!("reverse back {} .* --truncate", of(&west)));
    assert_eq!(
        briefly(&saved(&east, &report)),
        json!([[1, "n1", null], [2, "n2", null], [3, "n3", null], [4, "n4", null]])
    );
    await_copy(&east, &west, TOPIC, 0);
}

#[test]
fn a_key_that_the_tail_had_replaced_in_a_compacted_topic_comes_back() {
    let (east, west) = (site(3), site(1));
    east.create_topic("table", &[&[1, 2, 3]], COMPACTED);
    put_keys(&east, "table", &[("key", Some("common"))]);
    mirror(&west, &east);
    await_copy(&west, &east, "table", 0);
    run(&west, "promote dr --force");
    put_keys(&east, "table", &[("key", Some("only east"))]);
    compact_away(&east, "table", 0);
    put_keys(&west, "table", &[("other", Some("west"))]);

    let report = run(&east, &format!("reverse back {} .* --truncate", of(&west)));
    assert_eq!(saved(&east, &report)[0]["value"], "only east");
    await_copy(&east, &west, "table", 0);
    east.wait_for_same_logs("table", 0);
    assert_eq!(east.read_values("table", 0), ["common", "west"]);
}

#[test]
fn a_transaction_that_commits_during_the_takeover_is_saved_as_committed() {
    let (east, west) = sites();
    let mut producer = Txn::init(&east, "app", Protocol::V2);
    producer.send(&east, TOPIC, 0, &["late"]);
    mirror(&west, &east);
    await_copy(&west, &east, TOPIC, 0);
    run(&west, "promote dr --force");
    let report = std::thread::scope(|threads| {
        let reversal = threads.spawn(|| run(&east, &format!("reverse back {} .*", of(&west))));
        eventually("it waits", || {
            get("/api/v1/mirrors/back").on(&east[1]).body.contains("waits for the transaction")
        });
        producer.commit(&east);
        reversal.join().unwrap()
    });
    assert_eq!(briefly(&saved(&east, &report)), json!([[0, "late", "committed"]]));

    run(&east, "promote back --force");
    east.produce(TOPIC, 0, &["own"]);
    assert_eq!(committed_values(&east, TOPIC, 0), ["late", "own"]);
}

#[test]
fn a_tiered_partition_is_not_cut_and_a_tiered_copy_keeps_what_its_source_deletes() {
    let bucket = tempfile::tempdir().unwrap();
    let url = format!("file://{}", bucket.path().display());
    let east = Cluster::builder()
        .combined(&[1])
        .set("remote.storage.url", &url)
        .set("remote.log.manager.task.interval.ms", "20")
        .start();
    let west = site(1);
    let await_tiering = |topic: &str| {
        let series = format!("kasen_tier_remote_bytes{{topic=\"{topic}\"}}");
        eventually("it is tiered", || east[1].http_get("/metrics").1.contains(&series));
    };
    east.create_topic(TOPIC, &[&[1]], &[("remote.storage.enable", "true")]);
    east.produce(TOPIC, 0, &["common"]);
    await_tiering(TOPIC);
    assert_mentions(&mirror(&west, &east)["not_carried"].to_string(), &["remote.storage.enable"]);
    await_copy(&west, &east, TOPIC, 0);
    run(&west, "promote dr --force");
    east.produce(TOPIC, 0, &["only east"]);
    west.create_topic("other", &[&[1]], &[]);
    west.produce("other", 0, &["a", "b"]);
    let printed = text(&east, &format!("reverse back {} .* --truncate", of(&west)));
    assert_mentions(&printed, &["Saved 1 record", "orders-0 has stopped: a tiered partition cannot be cut"]);
    assert_eq!(east.read_values(TOPIC, 0), ["common", "only east"]);

    east.set_topic_config("other", "remote.storage.enable", "true");
    await_tiering("other");
    let start = TopicPartition::new("other", 0);
    with_admin(&west, async |admin| admin.delete_records(&start, Offset(1)).await.unwrap());
    west.produce("other", 0, &["c"]);
    eventually("it has all three", || east.read_values("other", 0) == ["a", "b", "c"]);
}

//! Each fault is caused, and must be named.

use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, Offset, OffsetReset, TopicPartition,
};

use super::*;
use crate::transactions::{Protocol, Txn};

/// Returns its title, evidence and remedy.
#[track_caller]
fn await_finding(cluster: &Cluster, kind: &str, subject: &str) -> String {
    retry(&format!("{kind} is found"), || {
        let all = api(cluster, "findings");
        let is_it = |it: &&Value| it["kind"] == kind && it["subject"]["name"] == subject;
        let found = all["findings"].as_array().unwrap().iter().find(is_it).ok_or(all.to_string())?;
        assert!(found["evidence"][0].is_string() && found["remedy"].as_str().unwrap().len() > 20, "{found}");
        Ok(found.to_string())
    })
}

#[track_caller]
fn await_none(cluster: &Cluster, kind: &str) {
    eventually(&format!("{kind} is gone"), || !api(cluster, "findings").to_string().contains(kind));
}

/// A member of a group, which commits only when it is told to.
struct Member {
    consumer: Consumer,
    runtime: tokio::runtime::Runtime,
}

impl Member {
    fn join(cluster: &Cluster, group: &str) -> Member {
        let (runtime, mut config) = (tokio::runtime::Runtime::new().unwrap(), ConsumerConfig::default());
        (config.group_id, config.auto_commit, config.offset_reset) =
            (Some(group.into()), false, OffsetReset::Earliest);
        let consumer = runtime.block_on(async {
            let mut consumer =
                Consumer::new(&Client::new(ClientConfig::new(&cluster.bootstrap())).unwrap(), config)
                    .unwrap();
            consumer.subscribe([TOPIC]).unwrap();
            consumer
        });
        Member { consumer, runtime }
    }

    fn read(&mut self) -> usize {
        self.runtime.block_on(self.consumer.poll(Duration::from_millis(20))).unwrap().len()
    }

    fn commit(&mut self) {
        self.runtime.block_on(self.consumer.commit()).unwrap();
    }

    fn leave(self) {
        self.runtime.block_on(self.consumer.close()).unwrap();
    }
}

fn with_orders(settings: &[(&str, &str)], configs: &[(&str, &str)]) -> Cluster {
    let cluster = watched(settings);
    cluster.create_topic(TOPIC, &[&[1]], configs);
    cluster
}

#[test]
fn a_group_whose_member_does_not_move_on_is_stuck_in_the_api_the_metrics_and_the_status() {
    let cluster = with_orders(&[], &[]);
    cluster.produce(TOPIC, 0, &["a", "poison", "c"]);
    commit(&cluster, "billing", TOPIC, 0, 1);
    let mut member = Member::join(&cluster, "billing");
    eventually("it reads", || member.read() > 0);
    assert_mentions(
        &await_finding(&cluster, "group_stuck", "billing"),
        &["orders-0 has stood at offset 1", "2 records", "1 member"],
    );
    assert_eq!(cluster[1].metric("kasen_findings{kind=\"group_stuck\"}"), 1);

    let status = |more: &[&str]| {
        let output =
            kasen().args(["cluster", "status", "-b", &cluster.bootstrap()]).args(more).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let url = cluster[1].http_url().unwrap();
    assert_mentions(
        &status(&["--url", url]),
        &["CRITICAL: Group billing is stuck", "  orders-0 has stood", "Remedy: "],
    );
    assert_eq!(
        serde_json::from_str::<Value>(&status(&["--url", url, "--json"])).unwrap()["findings"][0]["kind"],
        "group_stuck"
    );
    assert_mentions(&status(&[]), &["Findings are not shown", "--url"]);
    member.commit();
    await_none(&cluster, "group_stuck");
    assert_mentions(&status(&["--url", url]), &["No findings"]);
}

#[test]
fn a_group_that_reads_slower_than_is_written_falls_behind_and_skew_is_blamed() {
    let cluster = watched(&[]);
    cluster.create_topic(TOPIC, &[&[1][..]; 3], &[]);
    (1..3).for_each(|partition| commit(&cluster, "billing", TOPIC, partition, 0));
    let (mut write, mut offset) = (steadily(&cluster, TOPIC, 1000), 0);
    let step = || {
        write();
        commit(&cluster, "billing", TOPIC, 0, offset);
        offset += 1;
    };
    let found = meanwhile(step, || await_finding(&cluster, "group_falling_behind", "billing"));
    assert_mentions(
        &found,
        &["Its lag grew from", "records a second, and it reads", "orders-0 alone has", "no members"],
    );
}

#[test]
fn the_time_until_retention_deletes_unread_records_is_told_and_so_is_their_loss() {
    let cluster = with_orders(&[], &[("retention.ms", "36000000")]);
    let now = TestRecord::new("").timestamp.max(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    let aged =
        |hours: i64| TestBatch::of([TestRecord::new("old").at(now - hours * 3_600_000 + 1_800_000)]).build();
    cluster[1].connect().produce(TOPIC, 0, aged(7));
    commit(&cluster, "billing", TOPIC, 0, 0);
    let found = await_finding(&cluster, "unread_records_expiring", "billing");
    assert_mentions(
        &found,
        &["In 3 hours, retention deletes records that group billing has not read", "warning"],
    );
    let left = api(&cluster, "group?id=billing")["offsets"][0]["expires_in_seconds"].as_u64().unwrap();
    assert!((3 * 3600..=3 * 3600 + 1800).contains(&left), "{left}");
    cluster.set_topic_config(TOPIC, "retention.ms", "360000000");
    await_none(&cluster, "unread_records_expiring");

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let admin = Admin::new(&Client::new(ClientConfig::new(&cluster.bootstrap())).unwrap());
        admin.delete_records(&TopicPartition::new(TOPIC, 0), Offset(1)).await.unwrap();
    });
    assert_mentions(
        &await_finding(&cluster, "unread_records_deleted", "billing"),
        &["starts at offset 1", "is at 0"],
    );
}

#[test]
fn retention_by_size_is_foreseen_from_the_rate_of_writes() {
    let cluster = with_orders(&[], &[("retention.bytes", "3000000"), ("segment.bytes", "1048576")]);
    commit(&cluster, "billing", TOPIC, 0, 0);
    (0..28).for_each(|_| _ = cluster.produce(TOPIC, 0, &[&"x".repeat(100_000)]));
    let found = meanwhile(steadily(&cluster, TOPIC, 100), || {
        await_finding(&cluster, "unread_records_expiring", "billing")
    });
    assert_mentions(&found, &["orders-0 may lose offset 0 in", "retention.bytes"]);
}

#[test]
fn a_member_that_keeps_coming_and_going_is_a_rebalance_storm() {
    let cluster = with_orders(&[("monitor.window.ms", "6000")], &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    commit(&cluster, "billing", TOPIC, 0, 0);
    let flap = || {
        let mut member = Member::join(&cluster, "billing");
        while member.read() == 0 {}
        member.leave();
    };
    let found = meanwhile(flap, || await_finding(&cluster, "rebalance_storm", "billing"));
    assert_mentions(&found, &["It rebalanced", "max.poll.interval.ms"]);
}

#[test]
fn a_transaction_that_stays_open_is_named_with_its_id() {
    let cluster = Cluster::builder().combined(&[1, 2]).set_all(WATCHFUL).start();
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    let mut producer = Txn::init(&cluster, "payments-7", Protocol::V2);
    producer.send(&cluster, TOPIC, 0, &["open"]);
    assert_mentions(
        &await_finding(&cluster, "long_transaction", TOPIC),
        &["orders-0 is held at offset 1", "payments-7"],
    );
    producer.commit(&cluster);
    await_none(&cluster, "long_transaction");
}

#[test]
fn a_steady_topic_that_jumps_or_stops_is_named() {
    let cluster = with_orders(&[("monitor.window.ms", "3000")], &[]);
    for (factor, title) in [(10, "Writes to orders have jumped"), (0, "Writes to orders have stopped")] {
        // A stall of the machine makes the earlier rate unsteady, and then nothing may be said.
        let found = retry("the change is found", || {
            meanwhile(steadily(&cluster, TOPIC, 500), || {
                let began = api(&cluster, "topics/orders")["history"]
                    .as_array()
                    .unwrap()
                    .last()
                    .map(|it| it["at"].as_i64());
                let oldest = || {
                    api(&cluster, "topics/orders")["history"]
                        .as_array()
                        .unwrap()
                        .get(14)
                        .map(|it| it["at"].as_i64())
                };
                eventually("two windows have passed", || {
                    oldest() > began && api(&cluster, "topics/orders")["history"][44].is_object()
                });
            });
            meanwhile(steadily(&cluster, TOPIC, 500 * factor), || {
                let since = std::time::Instant::now();
                let mut all = String::new();
                while !all.contains(title) && since.elapsed() < Duration::from_secs(6) {
                    std::thread::sleep(Duration::from_millis(50));
                    all = api(&cluster, "findings").to_string();
                }
                if all.contains(title) { Ok(all) } else { Err(all) }
            })
        });
        assert_mentions(&found, &["rate_change", "Before that it got a steady"]);
    }
}

#[test]
fn a_disk_that_fills_is_named_with_its_time_unless_retention_holds_it() {
    let bucket = tempfile::tempdir().unwrap();
    let (url, horizon) = (format!("file://{}", bucket.path().display()), i64::MAX.to_string());
    let cluster = with_orders(
        &[("monitor.disk.horizon.ms", &horizon), ("remote.storage.url", &url)],
        &[("retention.ms", "-1")],
    );
    meanwhile(steadily(&cluster, TOPIC, 10_000), || {
        assert_mentions(
            &await_finding(&cluster, "disk_filling", "1"),
            &["A disk of node 1 will be full in", "orders-0 grows by"],
        );
        eventually("the node shows it", || {
            api(&cluster, "nodes")["nodes"][0]["disks"][0]["full_in_seconds"].is_u64()
        });
        cluster.set_topic_config(TOPIC, "segment.bytes", "1048576");
        cluster.set_topic_config(TOPIC, "retention.bytes", "1000000");
        await_none(&cluster, "disk_filling");

        cluster.set_topic_config(TOPIC, "retention.bytes", "-1");
        await_finding(&cluster, "disk_filling", "1");
        cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
        cluster.set_topic_config(TOPIC, "local.retention.bytes", "1000000");
        await_none(&cluster, "disk_filling");
    });
}

#[test]
fn segments_that_do_not_reach_the_bucket_are_named_with_the_cause() {
    let home = tempfile::tempdir().unwrap();
    let bucket = home.path().join("bucket");
    std::fs::create_dir(&bucket).unwrap();
    let url = format!("file://{}", bucket.display());
    let eager = [
        ("remote.storage.url", &*url),
        ("remote.log.manager.task.interval.ms", "20"),
        ("remote.log.manager.task.retry.backoff.max.ms", "500"),
    ];
    let cluster = with_orders(&eager, &[("remote.storage.enable", "true"), ("segment.bytes", "1048576")]);
    eventually("it is tiered", || cluster[1].http_get("/metrics").1.contains("kasen_tier_remote_bytes{"));
    std::fs::rename(&bucket, home.path().join("away")).unwrap();
    std::fs::write(&bucket, "").unwrap();
    (0..3).for_each(|_| _ = cluster.produce(TOPIC, 0, &[&"x".repeat(600_000)]));
    assert_mentions(
        &await_finding(&cluster, "uploads_stalled", "1"),
        &["orders-0 has 1.2 MB waiting", "The last failure"],
    );
    std::fs::remove_file(&bucket).unwrap();
    std::fs::rename(home.path().join("away"), &bucket).unwrap();
    await_none(&cluster, "uploads_stalled");
}

#[test]
fn the_operator_that_holds_a_query_back_is_named() {
    let cluster = with_orders(&[], &[]);
    let statements = "CREATE STREAM orders (note STRING) WITH (KAFKA_TOPIC = 'orders', FORMAT = 'KAFKA'); \
        CREATE STREAM rare AS SELECT note FROM orders WHERE \
        ARRAY_MAX(TRANSFORM(GENERATE_SERIES(1, 20000), x => x * LEN(note) % 7)) > 7 EMIT CHANGES;";
    let created = post("/ksql", json!({ "ksql": statements })).on(&cluster[1]);
    assert_eq!(created.status, 200, "{}", created.body);
    let query = created.json()[1]["commandStatus"]["queryId"].as_str().unwrap().to_owned();
    let found =
        meanwhile(steadily(&cluster, TOPIC, 5000), || await_finding(&cluster, "backpressure", &query));
    assert_mentions(&found, &["is held back by its operator filter", "% of the query's time"]);
    let metrics = cluster[1].http_get("/metrics").1;
    assert_mentions(
        &metrics,
        &[&format!("kasen_query_running{{query=\"{query}\"}} 1"), "kasen_query_busy_seconds_total{"],
    );
}

#[test]
fn a_dead_broker_its_partitions_and_a_failing_connector_are_named() {
    let mut cluster = Cluster::builder().combined(&[2]).brokers(&[1]).set_all(WATCHFUL).start();
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    cluster.kill(1);
    await_finding(&cluster, "broker_down", "1");
    let id = api(&cluster, "overview")["cluster"].as_str().unwrap().to_owned();
    assert_mentions(&await_finding(&cluster, "partitions_unavailable", &id), &["orders-0 has no leader"]);

    let (cluster, closed) = (with_orders(&[], &[]), reserve_port());
    let url = format!("http://127.0.0.1:{}/", closed.number);
    let config = json!({ "connector.class": "http-source", "kafka.topic": TOPIC, "url": url });
    let created = post("/connectors", json!({ "name": "poller", "config": config })).on(&cluster[1]);
    assert_eq!(created.status, 201, "{}", created.body);
    assert_mentions(&await_finding(&cluster, "connector_failing", "poller"), &["Task 0 of connector poller"]);
}

#[test]
fn a_healthy_cluster_under_load_has_no_findings() {
    let cluster =
        Cluster::builder().combined(&[1, 2, 3]).set_all(WATCHFUL).set("monitor.window.ms", "12000").start();
    // Its writes are in transactions, so that an idle reader stands before a marker.
    cluster.create_topic("ledger", &[&[2, 3, 1]], &[]);
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[("retention.ms", "600000")]);
    let mut producer = Txn::init(&cluster, "app", Protocol::V2);
    producer.send(&cluster, "ledger", 0, &["a"]);
    producer.commit(&cluster);
    commit(&cluster, "auditor", "ledger", 0, 1);
    let (mut member, mut write) = (Member::join(&cluster, "billing"), steadily(&cluster, TOPIC, 1000));
    let load = || {
        write();
        producer.send(&cluster, "ledger", 0, &["given up"]);
        producer.abort(&cluster);
        let mut read = member.read();
        while read >= 500 {
            read = member.read();
        }
        if read > 0 {
            member.commit();
        }
    };
    meanwhile(load, || {
        let is_long_enough = || {
            assert_eq!(
                api(&cluster, "findings"),
                json!({ "findings": [], "omitted": 0, "silent_nodes": [] })
            );
            api(&cluster, "topics/orders")["history"][44]["records_in"].as_f64() > Some(0.0)
                && api(&cluster, "topics/orders")["history"][0]["records_in"].as_f64() > Some(0.0)
        };
        eventually("three windows have passed", is_long_enough);
    });
    assert!(api(&cluster, "group?id=billing")["offsets"][0]["committed"].as_i64() > Some(1000));
}

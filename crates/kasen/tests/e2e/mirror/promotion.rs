//! Making mirrored topics writable.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;
use crate::transactions::last_stable;

#[test]
fn it_is_refused_while_the_source_is_written_to_and_then_waits_for_the_last_record_and_offset() {
    let (source, here) = sites();
    run(&here, &format!("create dr --source {} --topics .* --interval-ms 3600000", source.bootstrap()));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                source.produce(TOPIC, 0, &["busy"]);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        let output = attempt(&here, "promote dr");
        is_done.store(true, Relaxed);
        assert_mentions(
            &String::from_utf8(output.stderr).unwrap(),
            &["orders-0 is still written to", "--force"],
        );
    });
    assert_eq!(try_write(&here, TOPIC).0, ErrorCode::POLICY_VIOLATION);

    await_copy(&here, &source, TOPIC, 0);
    run(&here, "alter dr --throttle 50000");
    let last = (0..10).map(|_| source.produce(TOPIC, 0, &[&"x".repeat(10_000)])).max().unwrap();
    with_admin(&source, async |admin| admin.add_partitions(TOPIC, 2).await.unwrap());
    source.produce(TOPIC, 1, &["new"]);
    commit(&source, "billing", last + 1);
    assert_eq!(text(&here, "promote dr --quiet-ms 0"), "Promoted 1 topic\n");
    assert_eq!(
        [0, 1].map(|index| here.read_all(TOPIC, index)),
        [0, 1].map(|index| source.read_all(TOPIC, index))
    );
    assert_eq!((here.produce(TOPIC, 0, &["here"]), committed(&here, "billing")), (last + 1, Some(last + 1)));
    assert_eq!(run(&here, "describe dr")["state"], "promoted");
    run(&here, "delete dr");
}

#[test]
fn only_force_promotes_without_the_source_and_some_topics_can_go_first() {
    let (mut source, here) = sites();
    source.create_topic("later", &[&[1]], &[]);
    source.produce(TOPIC, 0, &["a"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);
    source.kill(1);
    assert_mentions(&refusal(&here, "promote dr --timeout 0"), &["Cannot read the source", "--force"]);
    let promoted = run(&here, "promote dr --topics orders --force");
    assert_eq!(promoted["topics"], json!([TOPIC]));
    assert_mentions(&promoted["notes"].to_string(), &["did not answer"]);

    source.restart(1);
    source.produce(TOPIC, 0, &["ignored"]);
    source.produce("later", 0, &["b"]);
    await_copy(&here, &source, "later", 0);
    assert_eq!(try_write(&here, "later").0, ErrorCode::POLICY_VIOLATION);
    here.produce(TOPIC, 0, &["own"]);
    assert_eq!(here.read_values(TOPIC, 0), ["a", "own"]);
}

#[test]
fn the_sources_transactions_stay_open_until_they_are_aborted_and_its_producers_are_forgotten_for_good() {
    let source = site(1);
    let watchful = ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "50");
    let mut here = Cluster::builder()
        .combined(&[1, 2, 3])
        .set("default.replication.factor", "3")
        .set_all(&[watchful])
        .start();
    source.create_topic(TOPIC, &[&[1]], &[]);
    let from =
        |id, epoch, value: &str| TestBatch::of([TestRecord::new(value)]).producer(id, epoch, 0).build();
    for id in 0..4 {
        source[1].connect().produce(TOPIC, 0, from(9000 + id, id as i16 % 2 * 5, "theirs"));
    }
    // Its id is the first that either cluster gives out, and its epoch is ahead.
    let mut foreign = Vec::from_iter((0..3).map(|_| Txn::init(&source, "app", Protocol::Old))).remove(2);
    let mut own = Txn::init(&here, "app", Protocol::Old);
    assert_eq!((own.producer_id, own.epoch), (foreign.producer_id, 0));
    foreign.send(&source, TOPIC, 0, &["open"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);

    assert_eq!(last_stable(&here, TOPIC, 0), 4);
    assert_eq!(run(&here, "promote dr --quiet-ms 500")["aborted_in"], json!(["orders-0"]));
    assert_eq!(last_stable(&here, TOPIC, 0), 6);
    own.send(&here, TOPIC, 0, &["committed"]);
    own.commit(&here);
    eventually("the marker is there", || last_stable(&here, TOPIC, 0) == 8);

    // Each of these would pass for a retry or be fenced: first on this leader, then on another, then after a restart.
    for id in 0..4 {
        let write = |here: &Cluster| {
            retry("a leader takes it", || {
                let mut leader =
                    here[here.leader(TOPIC, 0)].try_connect().map_err(|error| error.to_string())?;
                match leader.try_produce(TOPIC, 0, from(9000 + id, 0, "ours")) {
                    answer if answer.error_code.is_retriable() => Err(answer.error_code.to_string()),
                    answer => Ok((answer.error_code, answer.base_offset)),
                }
            })
        };
        assert_eq!(write(&here), (ErrorCode::NONE, 8 + id));
        let victims = if id == 0 { vec![here.leader(TOPIC, 0)] } else { vec![1, 2, 3] };
        victims.iter().for_each(|&id| here.kill(id));
        here.restart_all(&victims);
        here.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
        assert_eq!(write(&here), (ErrorCode::NONE, 8 + id), "a real retry is still known");
    }
    assert_eq!(
        committed_values(&here, TOPIC, 0),
        [&["theirs"; 4][..], &["committed"], &["ours"; 4]].concat()
    );
}

#[test]
fn an_open_commit_on_another_topic_holds_up_nothing_and_force_takes_a_live_sources_offsets() {
    use kasen_wire::messages::TxnOffsetCommitRequest;
    use kasen_wire::messages::txn_offset_commit_request::{
        TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
    };
    let (source, here) = sites();
    for topic in ["first", "other"] {
        source.create_topic(topic, &[&[1]], &[]);
    }
    source.produce(TOPIC, 0, &["a", "b"]);
    commit(&source, "billing", 1);
    let producer = Txn::init(&source, "app", Protocol::Old);
    assert_eq!(producer.try_add_group(&source, "billing"), ErrorCode::NONE);
    let partitions = vec![TxnOffsetCommitRequestPartition::default()];
    let pending = TxnOffsetCommitRequest {
        transactional_id: "app".into(),
        group_id: "billing".into(),
        producer_id: producer.producer_id,
        producer_epoch: producer.epoch,
        topics: vec![TxnOffsetCommitRequestTopic { name: "other".into(), partitions, ..Default::default() }],
        ..Default::default()
    };
    assert_eq!(source.call(3, &pending).topics[0].partitions[0].error_code, ErrorCode::NONE);
    run(
        &here,
        &format!("create dr --source {} --topics first|orders --interval-ms 3600000", source.bootstrap()),
    );
    assert_eq!(run(&here, "promote dr --topics first --quiet-ms 0")["topics"], json!(["first"]));

    await_copy(&here, &source, TOPIC, 0);
    commit(&source, "billing", 2);
    let promoted = run(&here, "promote dr --force");
    let is_silent = promoted["notes"].to_string().contains("did not answer");
    assert!(is_silent || committed(&here, "billing") == Some(2), "{promoted}");
    assert_eq!(run(&here, "promote dr")["topics"], json!(["first", TOPIC]));
}

#[test]
fn a_promotion_that_waits_for_a_replica_outlasts_a_restart_and_one_that_waits_for_records_times_out() {
    let (source, mut here) = (
        site(1),
        Cluster::builder()
            .controllers(&[100])
            .brokers(&[1, 2])
            .set("default.replication.factor", "2")
            .start(),
    );
    source.create_topic(TOPIC, &[&[1]], &[]);
    let mut producer = Txn::init(&source, "app", Protocol::V2);
    for value in ["open", "never copied"] {
        producer.send(&source, TOPIC, 0, &[&value.repeat(100)]);
    }
    run(&here, &format!("create dr {} .* --throttle 1", of(&source)));
    await_status(&here, "dr", "it has one batch", |status| status["partitions"][0]["copied"] == 1);
    assert_mentions(
        &refusal(&here, "promote dr --quiet-ms 0 --timeout 0"),
        &["1 offsets behind", "--timeout"],
    );

    here.set_topic_config(TOPIC, "min.insync.replicas", "2");
    here.kill(1);
    here.wait_for_isr(TOPIC, 0, &[2]);
    let mut interrupted = Process::spawn(kasen().args([
        "mirror",
        "promote",
        "dr",
        "--force",
        "--url",
        here[2].http_url().unwrap(),
    ]));
    await_status(&here, "dr", "it has begun", |status| status["state"] == "promoting");
    interrupted.signal(rustix::process::Signal::KILL);
    here.kill(2);
    here.restart_all(&[1, 2]);
    await_status(&here, "dr", "it ends by itself", |status| status["state"] == "promoted");
    assert_eq!(here.produce(TOPIC, 0, &["own"]), 2);
    assert_eq!(committed_values(&here, TOPIC, 0), ["own"]);
}

#[test]
fn it_waits_for_the_offsets_of_a_group_whose_coordinator_is_away() {
    let source = Cluster::builder().combined(&[1]).brokers(&[2]).short_timeouts().set_all(SETTINGS);
    let (mut source, here) = (source.set("offsets.topic.replication.factor", "1").start(), site(1));
    source.create_topic("__consumer_offsets", &[&[2]], &[("cleanup.policy", "compact")]);
    source.create_topic(TOPIC, &[&[1]], &[]);
    source.produce(TOPIC, 0, &["a", "b"]);
    commit(&source, "billing", 1);
    mirror(&here, &source);
    eventually("the offset is carried", || committed(&here, "billing") == Some(1));
    run(&here, "alter dr --interval-ms 3600000");
    commit(&source, "billing", 2);
    source.stop(2);
    eventually("the source lists one broker", || source[1].metric("kafka_brokers") == 1);
    assert_mentions(
        &refusal(&here, "promote dr --quiet-ms 0 --timeout 0"),
        &["billing", "COORDINATOR_NOT_AVAILABLE"],
    );

    source.restart(2);
    run(&here, "promote dr --quiet-ms 0");
    assert_eq!(committed(&here, "billing"), Some(2));
}

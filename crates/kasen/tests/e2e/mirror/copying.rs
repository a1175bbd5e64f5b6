//! Records, at their own offsets.

use std::time::{Duration, Instant};

use kasen_client::OffsetSpec;
use kasen_wire::records::Compression;

use super::*;

fn without_epochs(stored: Vec<Bytes>) -> Vec<Vec<u8>> {
    stored.iter().map(|batch| [&batch[..12], &batch[16..]].concat()).collect()
}

#[test]
fn batches_and_markers_keep_their_bytes_and_offsets_under_the_leaders_own_epoch() {
    let (mut source, here) = sites();
    source.stop(1);
    source.restart(1);
    source.produce(TOPIC, 0, &["plain"]);
    let zipped = TestBatch::of(["z1", "z2"].map(TestRecord::new)).compressed(Compression::Zstd).build();
    source[1].connect().produce(TOPIC, 0, zipped);
    let [mut a, mut b] = ["a", "b"].map(|id| Txn::init(&source, id, Protocol::V2));
    a.send(&source, TOPIC, 0, &["kept"]);
    b.send(&source, TOPIC, 0, &["aborted"]);
    a.commit(&source);
    b.abort(&source);
    b.send(&source, TOPIC, 0, &["open"]);
    source.produce(TOPIC, 0, &["behind"]);

    assert_eq!(mirror(&here, &source)["topics"], json!([TOPIC]));
    await_copy(&here, &source, TOPIC, 0);
    assert_eq!(committed_values(&here, TOPIC, 0), ["plain", "z1", "z2", "kept"]);
    b.commit(&source);
    eventually("the marker is copied", || committed_values(&here, TOPIC, 0).len() == 6);
    assert_eq!(committed_values(&here, TOPIC, 0), committed_values(&source, TOPIC, 0));

    let [original, copy] = [&source, &here].map(|cluster| cluster.stored_batches(1, TOPIC, 0));
    let epoch = |stored: &Bytes| batches(stored).next().unwrap().unwrap().leader_epoch().0;
    assert!(original.iter().all(|it| epoch(it) > 0) && copy.iter().all(|it| epoch(it) == 0));
    assert_eq!(without_epochs(copy), without_epochs(original));
}

#[test]
fn the_gaps_of_compaction_and_a_start_within_a_batch_are_kept_on_every_replica() {
    let (source, mut here) =
        (site(1), Cluster::builder().combined(&[1, 2, 3]).set("default.replication.factor", "3").start());
    source.create_topic("table", &[&[1]], COMPACTED);
    put_keys(&source, "table", &[("a", Some("1"))]);
    put_keys(&source, "table", &[("b", Some("1")), ("a", Some("2")), ("c", Some("1"))]);
    put_keys(&source, "table", &[("b", Some("2")), ("c", None)]);
    compact_away(&source, "table", 3);
    source.create_topic(TOPIC, &[&[1], &[1]], &[]);
    let partitions = [0, 1].map(|index| TopicPartition::new(TOPIC, index));
    for (partition, start) in partitions.iter().zip([1, 3]) {
        source.produce(TOPIC, partition.partition, &["a", "b", "c"]);
        with_admin(&source, async |admin| admin.delete_records(partition, Offset(start)).await.unwrap());
    }

    mirror(&here, &source);
    await_status(&here, "dr", "all is copied", |status| status["lag"] == 0);
    assert_eq!(table(&here, "table"), table(&source, "table"));
    assert_eq!(Vec::from_iter(here.read_all("table", 0).iter().map(|it| it.offset).take(3)), [2, 4, 5]);
    let bounds = |cluster| {
        [OffsetSpec::Earliest, OffsetSpec::Latest].map(|spec| {
            with_admin(cluster, async |admin| admin.list_offsets(&partitions, spec).await.unwrap())
        })
    };
    let expected = bounds(&source);
    assert_eq!(bounds(&here), expected);
    for id in [1, 2, 3] {
        here.kill(id);
        source.produce(TOPIC, 1, &["more"]);
        await_copy(&here, &source, TOPIC, 0);
        await_copy(&here, &source, TOPIC, 1);
        here.restart(id);
        for index in [0, 1] {
            here.wait_for_isr(TOPIC, index, &[1, 2, 3]);
        }
    }
    for index in [0, 1] {
        here.wait_for_same_logs(TOPIC, index);
    }

    with_admin(&source, async |admin| admin.delete_records(&partitions[1], Offset(5)).await.unwrap());
    await_copy(&here, &source, TOPIC, 1);
}

#[test]
fn the_copy_stays_exact_while_each_node_of_both_clusters_is_killed() {
    let (mut source, mut here) = (site(3), site(3));
    source.create_topic(TOPIC, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], &[("min.insync.replicas", "2")]);
    mirror(&here, &source);
    let write = |source: &Cluster, round: &str| {
        let mut producer = Txn::init(source, "writer", Protocol::V2);
        for commits in [true, false] {
            for index in 0..3 {
                producer.send(source, TOPIC, index, &[&format!("{round}-{commits}")]);
            }
            if commits { producer.commit(source) } else { producer.abort(source) }
        }
        (0..3).for_each(|index| _ = source.produce(TOPIC, index, &[round]));
    };
    write(&source, "first");
    for id in 1..=3 {
        source.kill(id);
        here.kill(4 - id);
        write(&source, &id.to_string());
        (0..3).for_each(|index| await_copy(&here, &source, TOPIC, index));
        for (cluster, id) in [(&mut source, id), (&mut here, 4 - id)] {
            cluster.restart(id);
            (0..3).for_each(|index| cluster.wait_for_isr(TOPIC, index, &[1, 2, 3]));
        }
        source.wait_for_isr("__transaction_state", 0, &[1, 2, 3]);
    }
    for index in 0..3 {
        let expected = committed_values(&source, TOPIC, index);
        assert_eq!(expected.len(), 8);
        eventually("the markers are copied", || committed_values(&here, TOPIC, index) == expected);
        here.wait_for_same_logs(TOPIC, index);
    }
}

#[test]
fn an_unreachable_source_is_retried_and_the_lag_shows_in_records_and_seconds() {
    let (mut source, here) = sites();
    source.produce(TOPIC, 0, &["a"]);
    mirror(&here, &source);
    await_status(&here, "dr", "it is current", |it| it["lag"] == 0 && it["lag_seconds"] == 0);

    source.kill(1);
    let status = await_status(&here, "dr", "it ages", |it| it["lag_seconds"].as_u64() >= Some(2));
    assert_eq!(status["state"], "retrying");
    assert_mentions(
        &text(&here, "describe dr"),
        &["retrying", "orders-0: cannot read the source", &source.bootstrap()],
    );
    let metric =
        |name: &str| here[1].metric(&format!("{name}{{mirror=\"dr\",topic=\"orders\",partition=\"0\"}}"));
    assert!(metric("kasen_mirror_lag_seconds") >= 2);
    assert_eq!(metric("kasen_mirror_stopped"), 0);

    run(&here, "alter dr --throttle 1");
    source.restart(1);
    for _ in 0..3 {
        source.produce(TOPIC, 0, &["b", "c"]);
    }
    let status = await_status(&here, "dr", "it is behind", |it| it["partitions"][0]["copied"] == 3);
    let lag = status["partitions"][0]["source_end"].as_u64().unwrap() - 3;
    assert_eq!((&status["lag"], metric("kasen_mirror_lag") as u64), (&json!(lag), lag));
    run(&here, "alter dr --throttle 0");
    await_copy(&here, &source, TOPIC, 0);
    await_status(&here, "dr", "it is current", |it| it["lag"] == 0 && it["lag_seconds"] == 0);
    assert_mentions(&text(&here, "list"), &["MIRROR", "dr", "copying", "LAG", "SECONDS"]);
}

#[test]
fn a_throttled_mirror_is_no_faster_than_its_rate() {
    let (source, here) = sites();
    (0..21).for_each(|_| _ = source.produce(TOPIC, 0, &[&"x".repeat(10_000)]));
    let began = Instant::now();
    run(&here, &format!("create dr {} .* --throttle 100000", of(&source)));
    await_copy(&here, &source, TOPIC, 0);
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[test]
fn only_the_mirror_changes_a_mirrored_topic() {
    use kasen_client::{ConfigChange, Resource};
    let (source, here) = sites();
    source.produce(TOPIC, 0, &["a"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);

    let (code, message) = try_write(&here, TOPIC);
    assert_eq!(code, ErrorCode::POLICY_VIOLATION);
    assert_mentions(&message, &["read-only", "mirror 'dr'", "promote"]);
    let mut producer = Txn::init(&here, "local", Protocol::Old);
    assert_eq!(producer.try_add(&here, TOPIC, 0), ErrorCode::NONE);
    let batch = producer.batch(TOPIC, 0, [TestRecord::new("stray")]);
    let answer = here[1].connect().call(11, &producer.produce_request(TOPIC, 0, batch));
    assert_eq!(answer.responses[0].partition_responses[0].error_code, ErrorCode::POLICY_VIOLATION);
    producer.abort(&here);
    producer.wait_for_state(&here, "CompleteAbort");
    with_admin(&here, async |admin| {
        let (topic, set) = (Resource::Topic(TOPIC.into()), |key, value| [ConfigChange::set(key, value)]);
        for refused in [
            admin.delete_records(&TopicPartition::new(TOPIC, 0), Offset(1)).await.map(drop),
            admin.add_partitions(TOPIC, 2).await,
            admin.alter_config(&topic, &set("retention.ms", "1")).await,
        ] {
            assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::POLICY_VIOLATION));
        }
        admin.alter_config(&topic, &set("unclean.leader.election.enable", "true")).await.unwrap();
    });
    source.produce(TOPIC, 0, &["b"]);
    await_copy(&here, &source, TOPIC, 0);
    assert_eq!(here.stored_batches(1, TOPIC, 0).len(), 2);
}

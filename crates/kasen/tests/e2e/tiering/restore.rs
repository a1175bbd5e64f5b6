//! `kasen topic restore`: a topic comes back from the bucket alone.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use kasen_wire::ErrorCode;
use kasen_wire::messages::InitProducerIdRequest;
use serde_json::{Value, json};

use super::damage::{flip_a_bit, names, remove};
use super::retention::delete_before;
use super::*;
use crate::transactions::{Protocol, Txn, committed_values, last_stable};

/// With both addresses of node 1. The error is the command's one line.
fn run(cluster: &Cluster, arguments: &str) -> Result<String, String> {
    let addresses = ["--url", cluster[1].http_url().unwrap(), "-b", &cluster[1].address()];
    let output = kasen().args(arguments.split(' ')).args(addresses).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(stderr.lines().count(), usize::from(!output.status.success()), "{stderr}");
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

#[track_caller]
fn json(cluster: &Cluster, arguments: &str) -> Value {
    serde_json::from_str(&run(cluster, &format!("{arguments} --json")).unwrap()).unwrap()
}

/// Uploads that many segments of `TOPIC`, in a cluster that is then lost. Returns the topic's id.
fn leave_behind(bucket: &Bucket, segments: usize) -> String {
    let cluster = bucket.lone().start();
    let id = create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, segments + 1);
    id.to_string()
}

fn objects_of(bucket: &Bucket, id: &str) -> Vec<String> {
    bucket.objects().into_keys().filter(|name| name.contains(id)).collect()
}

/// Shows any write or deletion in a topic's folder.
fn stamps_of(bucket: &Bucket, id: &str) -> Vec<(SystemTime, String)> {
    let stamp = |name: String| (fs::metadata(bucket.path(&name)).unwrap().modified().unwrap(), name);
    objects_of(bucket, id).into_iter().map(stamp).collect()
}

#[test]
fn a_lost_clusters_topic_is_rebuilt_and_then_no_longer_needs_its_old_objects() {
    let bucket = Bucket::directory();
    let mut old = bucket.lone().start();
    let old_id = create_tiered(&old, TOPIC, &[&[1], &[1]], &[("max.message.bytes", "5000")]).to_string();
    fill(&old, TOPIC, 0, 2);
    // So that the bucket has later leader epochs than a new topic.
    old.restart(1);
    fill_and_offload(&old, TOPIC, 0, 3);
    drop(old);
    let left = stamps_of(&bucket, &old_id);

    let mut cluster = bucket.three_brokers().start();
    assert_mentions(&run(&cluster, "topic restore").unwrap(), &[TOPIC, &old_id, "1 of 2", "restorable"]);
    let restored = json(&cluster, "topic restore events -r 3");
    let ends = [0, 1].map(|index| restored["partitions"][index]["end_offset"].as_i64());
    assert_eq!((ends, &restored["configs"]["max.message.bytes"]), ([Some(40), Some(0)], &json!("5000")));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..40));

    assert_eq!(fill_and_offload(&cluster, TOPIC, 0, 2), 60);
    assert_eq!(fill(&cluster, TOPIC, 1, 1), PER_SEGMENT);
    let partition = &json(&cluster, "topic describe events")["partitions"][0];
    let offsets =
        ["start", "local_start", "remote_end", "end"].map(|it| partition[format!("{it}_offset")].as_i64());
    assert_eq!(offsets, [0, 50, 50, 60].map(Some));
    assert_mentions(&run(&cluster, "topic describe events").unwrap(), &["IN-BUCKET", "0..50", "50..60"]);

    assert_eq!(stamps_of(&bucket, &old_id), left);
    left.iter().for_each(|(_, name)| fs::remove_file(bucket.path(name)).unwrap());
    // Another leader has nothing in its cache.
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    cluster.kill(cluster.leader(TOPIC, 0));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..60));
}

#[test]
fn the_operator_chooses_among_lives_and_gives_a_name_and_settings() {
    let bucket = Bucket::directory();
    let (first, second) = (leave_behind(&bucket, 1), leave_behind(&bucket, 2));
    let left = stamps_of(&bucket, &first);
    let cluster = bucket.lone().start();
    let listed = json(&cluster, "topic restore");
    assert_eq!([&listed[0]["id"], &listed[1]["id"]], [&second, &first]);

    let chosen = format!("topic restore events --id {first}");
    let refusals: [(&str, &[&str]); 7] = [
        ("topic restore events", &[&first, &second]),
        ("topic restore orders", &["no topic 'orders'"]),
        ("topic restore events --id other", &["with the id other"]),
        (&format!("{chosen} -r 2"), &["broker"]),
        (&format!("{chosen} -c retention.ms=soon"), &["retention.ms"]),
        (&format!("{chosen} -c remote.storage.enable=false"), &["remote.storage.enable=true"]),
        (&format!("{chosen} --as __consumer_offsets"), &["cannot be tiered"]),
    ];
    for (arguments, mentions) in refusals {
        assert_mentions(&run(&cluster, arguments).unwrap_err(), mentions);
    }
    assert_eq!(json(&cluster, "topic list --internal"), json!([]));

    json(&cluster, &format!("{chosen} --as early -c segment.ms=90000 --delete-config local.retention.bytes"));
    assert_mentions(
        &run(&cluster, &format!("topic restore events --id {second}")).unwrap(),
        &["Restored topic events"],
    );
    assert_mentions(&run(&cluster, &chosen).unwrap_err(), &["already exists"]);
    assert_eq!(
        [cluster.read_values("early", 0), cluster.read_values(TOPIC, 0)],
        [numbered(0..10), numbered(0..20)]
    );
    let early = json(&cluster, "topic describe early");
    assert_eq!(
        (&early["configs"]["segment.ms"], early["configs"].get("local.retention.bytes")),
        (&json!("90000"), None)
    );

    let copy = early["id"].as_str().unwrap();
    eventually("the objects are being copied", || !objects_of(&bucket, copy).is_empty());
    json(&cluster, "topic delete early");
    eventually("the copies are removed", || objects_of(&bucket, copy).is_empty());
    assert_eq!(stamps_of(&bucket, &first), left);
}

#[test]
fn deleted_records_stay_deleted_and_deleting_more_spares_the_old_objects() {
    let bucket = Bucket::directory();
    let old = bucket.lone().start();
    let old_id = create_tiered(&old, TOPIC, &[&[1]], &[]).to_string();
    fill_and_offload(&old, TOPIC, 0, 3);
    delete_before(&old, 15);
    fill_and_offload(&old, TOPIC, 0, 1);
    drop(old);
    let left = stamps_of(&bucket, &old_id);

    let cluster = bucket.lone().start();
    let restored = json(&cluster, "topic restore events");
    assert_eq!(restored["partitions"][0]["start_offset"], 15);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), 15);

    delete_before(&cluster, 30);
    fill_and_offload(&cluster, TOPIC, 0, 2);
    let own = || objects_of(&bucket, restored["id"].as_str().unwrap());
    eventually("one object of records is left", || {
        own().iter().filter(|it| it.ends_with(".log")).count() == 1
    });
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(30..50));
    assert_eq!(stamps_of(&bucket, &old_id), left);
}

#[test]
fn a_compacted_topic_comes_back_and_goes_on_being_compacted() {
    let configs = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("internal.segment.bytes", "130"),
    ];
    // A segment for each record, of which the last stays on the disk.
    let put = |cluster: &Cluster, records: &[(&str, &str)]| {
        let batches = records.iter().map(|&(key, value)| TestBatch::of([TestRecord::keyed(key, value)]));
        let last = batches.map(|batch| send(cluster, TOPIC, 0, batch)).max().unwrap();
        wait_until_offloaded(cluster, TOPIC, 0, last);
    };
    let bucket = Bucket::directory();
    let old = bucket.lone().start();
    let old_id = create_tiered(&old, TOPIC, &[&[1]], &configs).to_string();
    put(&old, &[("a", "a1"), ("b", "b1"), ("a", "a2"), ("c", "lost")]);
    eventually("the topic is compacted", || old.read_values(TOPIC, 0) == ["b1", "a2", "lost"]);
    drop(old);
    let left = stamps_of(&bucket, &old_id);

    let cluster = bucket.lone().start();
    json(&cluster, "topic restore events");
    assert_eq!(cluster.read_values(TOPIC, 0), ["b1", "a2"]);
    put(&cluster, &[("b", "b2"), ("c", "c1")]);
    eventually("it is compacted again", || cluster.read_values(TOPIC, 0) == ["a2", "b2", "c1"]);
    assert_eq!(stamps_of(&bucket, &old_id), left);
}

#[test]
fn a_topic_in_use_is_refused_and_a_deleted_one_comes_back_within_the_grace_period() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set("remote.storage.collection.grace.ms", "3600000").start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    assert_eq!(json(&cluster, "topic restore")[0]["state"], "in_use");
    assert_mentions(&run(&cluster, "topic restore events --as copy").unwrap_err(), &["in use"]);

    json(&cluster, "topic delete events");
    assert_eq!(json(&cluster, "topic restore")[0]["state"], "deleted");
    json(&cluster, "topic restore events");
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..20));
}

#[test]
fn a_damaged_manifest_is_named_and_its_partition_is_left_out_only_on_request() {
    let bucket = Bucket::directory();
    let old = bucket.lone().start();
    let id = create_tiered(&old, TOPIC, &[&[1], &[1]], &[]);
    for index in [0, 1] {
        fill_and_offload(&old, TOPIC, index, 2);
    }
    drop(old);
    let home = format!("{id}/1/");
    objects_of(&bucket, &home).iter().for_each(|name| fs::write(bucket.path(name), "damaged").unwrap());

    let cluster = bucket.lone().start();
    assert_mentions(json(&cluster, "topic restore")[0]["unreadable"]["1"].as_str().unwrap(), &[&home]);
    assert_mentions(&run(&cluster, "topic restore events").unwrap_err(), &["Partition 1", &home]);
    assert_mentions(&run(&cluster, "topic restore events --skip-unreadable").unwrap(), &["begin empty: 1"]);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..10));
}

#[test]
fn a_damaged_object_holds_up_the_copy_until_its_records_are_deleted() {
    let bucket = Bucket::directory();
    let id = leave_behind(&bucket, 2);
    let first = objects_of(&bucket, &id).into_iter().find(|name| name.ends_with(".log")).unwrap();
    fs::write(bucket.path(&first), "damaged").unwrap();

    let cluster = bucket.lone().start();
    json(&cluster, "topic restore events");
    cluster[1].wait_for_log(&first);
    let end = fill(&cluster, TOPIC, 0, 2);
    delete_before(&cluster, PER_SEGMENT);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(PER_SEGMENT..end));
}

#[test]
fn a_store_that_refuses_is_not_taken_for_an_empty_one() {
    let bucket = Bucket::s3();
    leave_behind(&bucket, 1);
    let cluster = bucket.lone().start();
    bucket.set(Condition::Denying);
    for arguments in ["topic restore", "topic restore events"] {
        assert_mentions(&run(&cluster, arguments).unwrap_err(), &["Cannot read the bucket"]);
    }
    bucket.set(Condition::Up);
    json(&cluster, "topic restore events");
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..10));
}

#[test]
fn a_new_producer_is_not_taken_for_one_of_the_lost_cluster() {
    let first_batch = |cluster: &Cluster, value: &str| {
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let id = retry("a producer id", || {
            let given = cluster.call(4, &request);
            if given.error_code.is_error() {
                Err(given.error_code.to_string())
            } else {
                Ok(given.producer_id)
            }
        });
        TestBatch::of([TestRecord::new(value)]).producer(id, 0, 0)
    };
    let bucket = Bucket::directory();
    let old = bucket.lone().start();
    create_tiered(&old, TOPIC, &[&[1]], &[]);
    send(&old, TOPIC, 0, first_batch(&old, "old"));
    let end = fill_and_offload(&old, TOPIC, 0, 2) - PER_SEGMENT;
    drop(old);

    let cluster = bucket.lone().start();
    // It has its id before the cluster has heard of the topic.
    let batch = first_batch(&cluster, "new");
    json(&cluster, "topic restore events");
    assert_eq!(send(&cluster, TOPIC, 0, batch), end);
    assert_eq!(cluster.read_values(TOPIC, 0).last().unwrap(), "new");
}

#[test]
fn an_aborted_transaction_whose_marker_was_lost_stays_hidden_and_holds_up_no_reader() {
    let bucket = Bucket::directory();
    let old = bucket.lone().start();
    create_tiered(&old, TOPIC, &[&[1]], &[]);
    let mut producer = Txn::init(&old, "billing", Protocol::V2);
    producer.send(&old, TOPIC, 0, &["committed"]);
    producer.commit(&old);
    producer.send(&old, TOPIC, 0, &["aborted"]);
    let end = fill(&old, TOPIC, 0, 2) - PER_SEGMENT;
    producer.abort(&old);
    wait_until_offloaded(&old, TOPIC, 0, end);
    drop(old);

    let cluster =
        bucket.lone().set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "50").start();
    assert_eq!(json(&cluster, "topic restore events")["partitions"][0]["end_offset"], end);
    let after = cluster.produce(TOPIC, 0, &["after"]);
    eventually("the transaction is ended", || last_stable(&cluster, TOPIC, 0) > after);
    let expected = [vec!["committed".to_owned()], numbered(end - PER_SEGMENT..end), vec!["after".to_owned()]];
    assert_eq!(committed_values(&cluster, TOPIC, 0), expected.concat());
}

#[test]
fn a_producer_that_outlived_its_topic_does_not_carry_on_the_transaction_that_it_aborted() {
    let bucket = Bucket::directory();
    let builder = bucket.lone().set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "600000");
    let cluster = builder.set("remote.storage.collection.grace.ms", "3600000").start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    // Its epoch stays the same from one transaction to the next.
    let mut producer = Txn::init(&cluster, "billing", Protocol::Old);
    producer.send(&cluster, TOPIC, 0, &["aborted"]);
    let end = fill(&cluster, TOPIC, 0, 2) - PER_SEGMENT;
    producer.abort(&cluster);
    wait_until_offloaded(&cluster, TOPIC, 0, end);
    json(&cluster, "topic delete events");
    json(&cluster, "topic restore events");

    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST), end);
    eventually("the partition is enrolled", || producer.try_add(&cluster, TOPIC, 0) == ErrorCode::NONE);
    let batch = producer.batch(TOPIC, 0, [TestRecord::new("next")]);
    let response = cluster.call(9, &producer.produce_request(TOPIC, 0, batch));
    assert!(response.responses[0].partition_responses[0].error_code.is_retriable());
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST), end);
}

#[test]
fn a_harmed_snapshot_is_named_and_costs_no_record() {
    for harm in [remove as fn(&Path), flip_a_bit] {
        let bucket = Bucket::directory();
        leave_behind(&bucket, 2);
        let snapshots = names(&bucket, ".snapshot");
        snapshots.iter().for_each(|name| harm(&bucket.path(name)));

        let cluster = bucket.three_brokers().start();
        json(&cluster, "topic restore events -r 3");
        let end = fill_and_offload(&cluster, TOPIC, 0, 2);
        cluster[cluster.leader(TOPIC, 0)].wait_for_log(snapshots.last().unwrap());
        cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
        assert_eq!((end, cluster.read_values(TOPIC, 0)), (40, numbered(0..40)));
    }
}

#[test]
fn a_deleted_topic_is_refused_once_its_removal_has_begun() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    bucket.set(Condition::ReadOnly);
    json(&cluster, "topic delete events");
    cluster[1].wait_for_log("cannot remove a deleted topic's objects");
    assert_mentions(&run(&cluster, "topic restore events").unwrap_err(), &["are being removed"]);
}

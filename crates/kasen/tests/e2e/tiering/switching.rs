//! Turning tiering on and off on a live topic.

use kasen_wire::ErrorCode;

use super::collection::wait_for_kinds;
use super::retention::{delete_before, wait_for_start};
use super::uploads::{two_brokers, wait_for_a_turn, wait_for_bucket};
use super::*;
use crate::configs::{SET, alteration};
use crate::directories::reassign_topic;
use crate::transactions::{Protocol, Txn, committed_values};

type Changes<'a> = &'a [(&'a str, &'a str)];

pub const ON: Changes = &[("remote.storage.enable", "true"), ("local.retention.bytes", "1")];
pub const RESTORING: Changes = &[
    ("remote.storage.enable", "false"),
    ("remote.log.restore.on.disable", "true"),
    ("remote.log.delete.on.disable", "false"),
];
pub const DELETING: Changes = &[
    ("remote.storage.enable", "false"),
    ("remote.log.restore.on.disable", "false"),
    ("remote.log.delete.on.disable", "true"),
];
const FROZEN: Changes = &[("remote.log.copy.disable", "true"), ("local.retention.bytes", "-2")];

fn try_switch(cluster: &Cluster, changes: Changes) -> (ErrorCode, String) {
    let changes = Vec::from_iter(changes.iter().map(|&(key, value)| (key, SET, Some(value))));
    let response = cluster.call(1, &alteration(&[((2, TOPIC), &changes)])).responses.remove(0);
    (response.error_code, response.error_message.unwrap_or_default())
}

#[track_caller]
pub fn switch(cluster: &Cluster, changes: Changes) {
    assert_eq!(try_switch(cluster, changes), (ErrorCode::NONE, String::new()));
}

#[track_caller]
pub fn wait_for_first_stored(cluster: &Cluster, id: i32, offset: i64) {
    retry(&format!("node {id} stores from {offset}"), || match first_stored(cluster, id, TOPIC, 0) {
        Some(first) if first == offset => Ok(()),
        first => Err(format!("it stores from {first:?}")),
    });
}

#[test]
fn a_topic_with_records_is_tiered_from_its_start() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    cluster.create_topic(TOPIC, &[&[1]], &[("internal.segment.bytes", "1024")]);
    let end = fill(&cluster, TOPIC, 0, 5);
    delete_before(&cluster, 15);
    switch(&cluster, ON);
    wait_until_offloaded(&cluster, TOPIC, 0, 40);
    wait_for_bucket(&bucket, &numbered(10..40));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(15..end));
}

#[test]
fn turning_it_off_is_refused_until_the_operator_chooses() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 3);
    let (code, message) = try_switch(&cluster, &RESTORING[..1]);
    assert_eq!(code, ErrorCode::INVALID_CONFIG);
    assert_mentions(
        &message,
        &["remote.log.restore.on.disable", "remote.log.delete.on.disable", "remote.log.copy.disable"],
    );
    assert_eq!(try_switch(&cluster, &[DELETING[0], DELETING[2], RESTORING[1]]).0, ErrorCode::INVALID_CONFIG);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn every_replica_gets_the_records_back_before_the_objects_go() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).set("transaction.state.log.replication.factor", "2").start();
    let id = create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]).to_string();
    fill(&cluster, TOPIC, 0, 2);
    let mut txn = Txn::init(&cluster, "writer", Protocol::V2);
    txn.send(&cluster, TOPIC, 0, &["aborted"]);
    fill(&cluster, TOPIC, 0, 1);
    txn.abort(&cluster);
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    wait_for_first_stored(&cluster, 2, end - PER_SEGMENT);
    delete_before(&cluster, 15);
    let expected = [numbered(15..20), numbered(21..31), numbered(32..end)].concat();

    cluster.stop(2);
    switch(&cluster, RESTORING);
    wait_for_first_stored(&cluster, 1, 10);
    wait_for_a_turn(&cluster);
    assert!(bucket.objects().keys().any(|name| name.contains(&id) && name.ends_with(".log")));

    cluster.restart(2);
    wait_for_kinds(&bucket, &id, &[]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.wait_for_same_logs(TOPIC, 0);
    cluster.stop(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), 15);
    // The first batch begins below the start.
    assert_eq!(committed_values(&cluster, TOPIC, 0)[5..], expected);
}

#[test]
fn a_replica_that_missed_the_return_copies_afresh_before_it_may_lead() {
    for is_on_again in [false, true] {
        let bucket = Bucket::directory();
        let mut cluster = two_brokers(&bucket).start();
        let id = create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]).to_string();
        let end = fill_and_offload(&cluster, TOPIC, 0, 4);
        wait_for_first_stored(&cluster, 2, end - PER_SEGMENT);

        cluster.stop(2);
        reassign_topic(&cluster, TOPIC, &[1]);
        switch(&cluster, RESTORING);
        wait_for_kinds(&bucket, &id, &[]);
        if is_on_again {
            switch(&cluster, &[ON[0], FROZEN[0], FROZEN[1]]);
        }
        // It never learns that it was out, so it keeps its log.
        reassign_topic(&cluster, TOPIC, &[1, 2]);
        cluster.restart(2);
        cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
        cluster.stop(1);
        cluster.wait_for_leader(TOPIC, 0, 2);
        assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
    }
}

#[test]
fn deleting_keeps_what_is_local_and_tiering_can_begin_again() {
    let bucket = Bucket::directory();
    let cluster = two_brokers(&bucket).start();
    let id = create_tiered(&cluster, TOPIC, &[&[1, 2]], &[("local.retention.bytes", "2000")]).to_string();
    let end = fill(&cluster, TOPIC, 0, 6);
    for node in [1, 2] {
        wait_for_first_stored(&cluster, node, 30);
    }
    switch(&cluster, DELETING);
    wait_for_start(&cluster, 30);
    wait_for_kinds(&bucket, &id, &[]);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(30..end));

    switch(&cluster, ON);
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    wait_for_bucket(&bucket, &numbered(30..end - PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(30..end));
}

#[test]
fn a_frozen_bucket_stays_readable_takes_nothing_and_obeys_retention() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 4);
    switch(&cluster, FROZEN);
    let end = fill(&cluster, TOPIC, 0, 4);
    wait_for_a_turn(&cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), 29);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));

    let segment = cluster.stored_batches(1, TOPIC, 0)[0].len();
    for (segments, start) in [(7, 10), (3, 50)] {
        switch(&cluster, &[("retention.bytes", &(segments * segment).to_string())]);
        wait_for_start(&cluster, start);
        assert_eq!(cluster.read_values(TOPIC, 0), numbered(start..end));
    }
    wait_for_first_stored(&cluster, 1, 50);

    switch(&cluster, &[("remote.log.copy.disable", "false"), ON[1]]);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(50..end));
}

#[test]
fn switching_back_and_forth_at_any_moment_loses_nothing() {
    let bucket = Bucket::directory();
    let cluster = two_brokers(&bucket).start();
    let id = create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]).to_string();
    fill_and_offload(&cluster, TOPIC, 0, 4);
    for round in 0..6 {
        switch(&cluster, RESTORING);
        fill(&cluster, TOPIC, 0, round % 3);
        if round == 2 {
            wait_for_first_stored(&cluster, 2, 0);
        } else if round == 4 {
            wait_for_kinds(&bucket, &id, &[]);
        }
        switch(&cluster, ON);
        let end = if round % 2 == 0 {
            fill(&cluster, TOPIC, 0, 1)
        } else {
            fill_and_offload(&cluster, TOPIC, 0, 1)
        };
        assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end), "round {round}");
    }
    switch(&cluster, RESTORING);
    wait_for_kinds(&bucket, &id, &[]);
    let all = numbered(0..list_offset(&cluster, TOPIC, 0, LATEST));
    for node in [1, 2] {
        assert_eq!(cluster.stored_values(node, TOPIC, 0), all);
    }
}

#[test]
fn ordinary_retention_takes_over_once_tiering_is_off() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let id = create_tiered(&cluster, TOPIC, &[&[1]], &[]).to_string();
    let end = fill_and_offload(&cluster, TOPIC, 0, 5);
    switch(&cluster, RESTORING);
    wait_for_kinds(&bucket, &id, &[]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), numbered(0..end));

    switch(&cluster, &[("retention.bytes", "1")]);
    wait_for_start(&cluster, end - PER_SEGMENT);
}

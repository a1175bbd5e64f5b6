//! Replicas that begin after the bucket's records, and replicas that change their log directory.

use std::fs;

use kasen_wire::messages::fetch_request::ReplicaState;
use kasen_wire::{ErrorCode, Uuid};

use super::*;
use crate::directories::moves::send_to;
use crate::directories::{TOPIC, reassign, unmount, wait_for_home};
use crate::transactions::{
    Protocol, Txn, committed_values, fetch_committed, last_stable, start_with_coordinator_on,
};

const KEEP_ALL: (&str, &str) = ("local.retention.bytes", "-2");
const BUCKET_END: i64 = 22;
const OPEN_SINCE: i64 = 25;

/// A partition that node 1 leads, of which a replica that begins at [`BUCKET_END`] can learn little from its records.
struct Story {
    topic_id: Uuid,
    first_epoch: i32,
    open: Txn,
}

/// Node 1 coordinates alone, so that node 2 copies nothing but the partition.
fn two_brokers(builder: ClusterBuilder) -> Cluster {
    start_with_coordinator_on(builder.controllers(&[100]).brokers(&[1, 2]), &[1])
}

fn first_batch() -> TestBatch {
    TestBatch::of(numbered(0..PER_SEGMENT).iter().map(TestRecord::new)).producer(7, 0, 0)
}

fn copied_bytes(node: &Node) -> usize {
    node.metric("kasen_replicated_bytes_total")
}

impl Story {
    /// `interlude` comes after the first batch.
    fn write(
        cluster: &mut Cluster,
        replicas: &[i32],
        configs: &[(&str, &str)],
        interlude: fn(&mut Cluster),
    ) -> Story {
        let configs = [configs, &[("segment.ms", "9000000000000")]].concat();
        let topic_id = create_tiered(cluster, TOPIC, &[replicas], &configs);
        send(cluster, TOPIC, 0, first_batch());
        let first_epoch = cluster.partition(TOPIC, 0).leader_epoch;
        interlude(cluster);
        cluster.restart(1);
        cluster.wait_for_leader(TOPIC, 0, 1);

        let [mut aborted, mut committed, mut open] =
            ["a", "b", "c"].map(|id| Txn::init(cluster, id, Protocol::V2));
        aborted.send(cluster, TOPIC, 0, &["aborted"]);
        committed.send(cluster, TOPIC, 0, &["committed"]);
        fill(cluster, TOPIC, 0, 1);
        // It begins the last segment.
        assert_eq!(aborted.send(cluster, TOPIC, 0, &[&"aborted".repeat(50)]), BUCKET_END);
        aborted.abort(cluster);
        committed.commit(cluster);
        assert_eq!(open.send(cluster, TOPIC, 0, &["open"]), OPEN_SINCE);
        wait_until_uploaded(cluster, TOPIC, 0, BUCKET_END);
        Story { topic_id, first_epoch, open }
    }

    /// Node `id` leads as though it had copied every record.
    fn check_leader(mut self, cluster: &Cluster, id: i32) {
        cluster.wait_for_leader(TOPIC, 0, id);
        assert_eq!(send(cluster, TOPIC, 0, first_batch()), 0, "a retry keeps its offset");
        let bounds = [EARLIEST, EARLIEST_LOCAL, LATEST].map(|which| list_offset(cluster, TOPIC, 0, which));
        assert_eq!((bounds, last_stable(cluster, TOPIC, 0)), ([0, BUCKET_END, OPEN_SINCE + 1], OPEN_SINCE));
        let aborted = fetch_committed(cluster, TOPIC, 0, BUCKET_END).aborted_transactions.unwrap();
        assert_eq!(Vec::from_iter(aborted.iter().map(|it| it.first_offset)), [PER_SEGMENT]);

        let mut request = fetch_request(TOPIC, 0, BUCKET_END);
        request.topics[0].partitions[0].last_fetched_epoch = self.first_epoch;
        let diverged =
            cluster[id].connect().call(12, &request).responses.remove(0).partitions.remove(0).diverging_epoch;
        assert_eq!((diverged.epoch, diverged.end_offset), (self.first_epoch, PER_SEGMENT));

        self.open.commit(cluster);
        let mut expected =
            [numbered(0..10), vec!["committed".into()], numbered(12..BUCKET_END), vec!["open".into()]]
                .concat();
        assert_eq!(committed_values(cluster, TOPIC, 0), expected);

        let end = fill_and_upload(cluster);
        expected.extend(numbered(end - 2 * PER_SEGMENT..end));
        assert_eq!(committed_values(cluster, TOPIC, 0), expected);
    }
}

fn fill_and_upload(cluster: &Cluster) -> i64 {
    let end = fill(cluster, TOPIC, 0, 2);
    wait_until_uploaded(cluster, TOPIC, 0, end - PER_SEGMENT);
    end
}

/// Node 2 has joined with the last segment alone.
#[track_caller]
fn assert_copied_only_the_rest(cluster: &Cluster) {
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    let (copy, original) = (cluster.stored_batches(2, TOPIC, 0), cluster.stored_batches(1, TOPIC, 0));
    assert_eq!(first_stored(cluster, 2, TOPIC, 0), Some(BUCKET_END));
    assert!(original.ends_with(&copy));
    assert_eq!(copied_bytes(&cluster[2]), copy.concat().len());
}

#[test]
fn a_new_replica_copies_only_what_the_bucket_lacks_although_its_leader_has_all() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(bucket.cluster());
    let story = Story::write(&mut cluster, &[1], &[KEEP_ALL], |_| ());
    reassign(&cluster, &[1, 2]);
    assert_copied_only_the_rest(&cluster);
    assert_eq!(first_stored(&cluster, 1, TOPIC, 0), Some(0));

    cluster.kill(2);
    cluster.restart(2);
    reassign(&cluster, &[2]);
    story.check_leader(&cluster, 2);
}

#[test]
fn a_returning_replica_skips_what_was_uploaded_while_it_was_away() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(bucket.cluster());
    let story = Story::write(&mut cluster, &[1, 2], &[KEEP_ALL], |cluster| cluster.stop(2));
    assert_eq!(first_stored(&cluster, 2, TOPIC, 0), Some(0));
    cluster.restart(2);
    assert_copied_only_the_rest(&cluster);

    reassign(&cluster, &[2]);
    story.check_leader(&cluster, 2);
}

#[test]
fn a_follower_behind_its_leaders_local_start_is_told_so_and_needs_no_store_to_go_on() {
    let bucket = Bucket::s3();
    let mut cluster = two_brokers(bucket.cluster());
    let story = Story::write(&mut cluster, &[1, 2], &[], |cluster| cluster.stop(2));
    wait_until_offloaded(&cluster, TOPIC, 0, BUCKET_END);

    let mut request = fetch_request(TOPIC, 0, PER_SEGMENT);
    request.replica_state = ReplicaState { replica_id: 2, replica_epoch: i64::MAX };
    request.topics[0].topic_id = story.topic_id;
    request.topics[0].partitions[0].current_leader_epoch = cluster.partition(TOPIC, 0).leader_epoch;
    let answer = cluster[1].connect().call(17, &request).responses.remove(0).partitions.remove(0);
    assert_eq!((answer.error_code, answer.log_start_offset), (ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE, 0));

    bucket.set(Condition::Down);
    cluster.restart(2);
    assert_copied_only_the_rest(&cluster);
    cluster[2].wait_for_log("cannot begin at the bucket's end");

    bucket.set(Condition::Up);
    reassign(&cluster, &[2]);
    story.check_leader(&cluster, 2);
}

#[test]
fn a_new_replica_copies_its_leaders_whole_log_while_the_store_refuses_it() {
    let bucket = Bucket::s3();
    let mut cluster =
        two_brokers(bucket.cluster().set("remote.log.manager.task.retry.backoff.max.ms", "600000"));
    Story::write(&mut cluster, &[1], &[KEEP_ALL], |_| ());
    bucket.set(Condition::Denying);
    reassign(&cluster, &[1, 2]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.wait_for_same_logs(TOPIC, 0);
    assert_eq!(first_stored(&cluster, 2, TOPIC, 0), Some(0));
}

#[test]
fn a_leader_and_a_follower_move_between_directories_without_the_buckets_records() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(bucket.cluster().log_dirs(2));
    let story = Story::write(&mut cluster, &[1], &[], |_| ());
    reassign(&cluster, &[1, 2]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    wait_until_offloaded(&cluster, TOPIC, 0, BUCKET_END);
    let before = cluster.partition(TOPIC, 0);
    for (id, directory) in [(1, 0), (2, 1), (1, 1)] {
        send_to(&cluster[id], directory);
        wait_for_home(&cluster[id], 0, directory);
    }
    assert_eq!(cluster.partition(TOPIC, 0), before);

    story.check_leader(&cluster, 1);
    let start = fill_and_offload(&cluster, TOPIC, 0, 1) - PER_SEGMENT;
    eventually("the follower offloads too", || first_stored(&cluster, 2, TOPIC, 0) == Some(start));
}

#[test]
fn a_replica_whose_directory_fails_is_rebuilt_in_another_from_the_buckets_end() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(bucket.cluster().log_dirs(2));
    let story = Story::write(&mut cluster, &[1, 2], &[KEEP_ALL], |cluster| cluster.stop(2));
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    let before = copied_bytes(&cluster[2]);
    wait_for_home(&cluster[2], 0, 0);
    unmount(&cluster[2].log_dirs()[0]);

    wait_for_home(&cluster[2], 0, 1);
    eventually("it is rebuilt", || first_stored(&cluster, 2, TOPIC, 0).is_some());
    reassign(&cluster, &[2]);
    assert_eq!(copied_bytes(&cluster[2]) - before, cluster.stored_batches(2, TOPIC, 0).concat().len());
    story.check_leader(&cluster, 2);
}

#[test]
fn a_sole_replica_that_has_lost_its_log_goes_on_from_the_buckets_end() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    send(&cluster, TOPIC, 0, first_batch());
    let uploaded = fill_and_offload(&cluster, TOPIC, 0, 2) - PER_SEGMENT;
    cluster.stop(1);
    fs::remove_dir_all(cluster[1].log_dirs()[0].join(format!("{TOPIC}-0"))).unwrap();

    cluster.restart(1);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST), uploaded);
    assert_eq!(send(&cluster, TOPIC, 0, first_batch()), 0, "a retry keeps its offset");
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

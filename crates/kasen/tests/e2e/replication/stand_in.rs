//! What a leader makes of each fetch. The test fetches in the name of a follower that it has cut off.

use kasen_wire::Uuid;
use kasen_wire::messages::fetch_request::ReplicaState;

use super::*;

const FOLLOWER: i32 = 3;

struct StandIn {
    leader: i32,
    topic_id: Uuid,
    leader_epoch: i32,
    broker_epoch: i64,
}

impl StandIn {
    fn for_follower(cluster: &Cluster, topic_id: Uuid) -> StandIn {
        let PartitionState { leader, leader_epoch, .. } = cluster.partition(TOPIC, 0);
        let mut stand_in = StandIn { leader, topic_id, leader_epoch, broker_epoch: 0 };
        // Earlier runs are refused, and an offset beyond the log states no position.
        while stand_in.fetch(cluster, i64::MAX, -1).error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER {
            stand_in.broker_epoch += 1;
            assert!(stand_in.broker_epoch < 1000);
        }
        stand_in
    }

    fn fetch(&self, cluster: &Cluster, offset: i64, last_epoch: i32) -> PartitionData {
        let mut request = fetch_in_epoch(self.leader_epoch, offset);
        request.replica_state = ReplicaState { replica_id: FOLLOWER, replica_epoch: self.broker_epoch };
        request.topics[0].topic_id = self.topic_id;
        let partition = &mut request.topics[0].partitions[0];
        (partition.last_fetched_epoch, partition.log_start_offset) = (last_epoch, 0);
        cluster[self.leader].connect().call(17, &request).responses.remove(0).partitions.remove(0)
    }
}

/// A leader asks for a change as it notes the fetch, so that request has a head start on this one.
fn isr_after_a_round_trip(cluster: &Cluster, marker: &str) -> Vec<i32> {
    cluster.create_topic(marker, &[&[2]], &[]);
    cluster.partition(TOPIC, 0).isr
}

#[test]
fn a_diverging_or_superseded_fetch_commits_nothing() {
    let mut cluster = three_brokers().cuttable().start();
    let topic_id = cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    let first = cluster.partition(TOPIC, 0).leader_epoch;
    cluster.cut(FOLLOWER, 2);
    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    append(&cluster[2], batch(&["b", "c"]));
    let follower = StandIn::for_follower(&cluster, topic_id);
    let high_watermark = || cluster[2].connect().fetch(TOPIC, 0, 0).high_watermark;
    let before = high_watermark();

    let diverged = follower.fetch(&cluster, 3, first);
    assert_eq!((diverged.diverging_epoch.epoch, diverged.diverging_epoch.end_offset), (first, 1));
    let earlier_run = StandIn { broker_epoch: follower.broker_epoch - 1, ..follower };
    assert_eq!(
        earlier_run.fetch(&cluster, 3, follower.leader_epoch).error_code,
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    );
    let earlier_epoch = StandIn { leader_epoch: first, ..follower };
    assert_eq!(earlier_epoch.fetch(&cluster, 3, first).error_code, ErrorCode::FENCED_LEADER_EPOCH);
    assert_eq!(high_watermark(), before);

    assert_eq!(values(&records_of(&follower.fetch(&cluster, 1, first))), ["b", "c"]);
    assert_eq!(high_watermark(), 1);
    follower.fetch(&cluster, 3, follower.leader_epoch);
    assert_eq!(high_watermark(), 3);
}

#[test]
fn a_follower_joins_only_when_it_is_unfenced_and_has_all_that_may_be_committed() {
    let mut cluster = three_brokers().cuttable().start();
    let topic_id = cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[TWO_IN_SYNC]);
    cluster.produce(TOPIC, 0, &["a"]);
    let first = cluster.partition(TOPIC, 0).leader_epoch;
    take_down(&mut cluster, FOLLOWER);
    let fenced = StandIn::for_follower(&cluster, topic_id);
    assert_eq!(fenced.fetch(&cluster, 1, first).error_code, ErrorCode::NONE);
    assert_eq!(isr_after_a_round_trip(&cluster, "fenced"), [1, 2]);

    // It comes back empty and cannot fetch. What its earlier run had copied must not count.
    cluster.wipe(FOLLOWER);
    cluster.cut(FOLLOWER, 1);
    cluster.cut(FOLLOWER, 2);
    cluster.spawn(FOLLOWER);
    cluster.wait_for_brokers(&[1, 2, 3]);
    cluster.wait_for_partition(TOPIC, 0, "its replica is online", |state| state.offline.is_empty());
    assert_eq!(isr_after_a_round_trip(&cluster, "restarted"), [1, 2]);

    cluster.produce(TOPIC, 0, &["b"]);
    let epoch_of_b = kasen_wire::records::BatchHeader::parse(&cluster.stored_batches(1, TOPIC, 0)[1])
        .unwrap()
        .leader_epoch();
    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    let follower = StandIn::for_follower(&cluster, topic_id);
    follower.fetch(&cluster, 1, first);
    assert_eq!(isr_after_a_round_trip(&cluster, "behind"), [2]);
    follower.fetch(&cluster, 2, epoch_of_b.0);
    cluster.wait_for_isr(TOPIC, 0, &[2, 3]);
}

#[test]
fn the_high_watermark_waits_for_a_member_whose_joining_is_unconfirmed() {
    let mut cluster = three_brokers().cuttable().start();
    let topic_id = cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[]);
    cluster.cut(FOLLOWER, 1);
    take_down(&mut cluster, FOLLOWER);
    cluster.spawn(FOLLOWER);
    cluster.wait_for_brokers(&[1, 2, 3]);
    cluster.produce(TOPIC, 0, &["a"]);
    let follower = StandIn::for_follower(&cluster, topic_id);

    cluster.pause(CONTROLLER);
    follower.fetch(&cluster, 1, follower.leader_epoch);
    assert_eq!(send(&cluster[1], -1, 50, batch(&["b"])).error_code, ErrorCode::REQUEST_TIMED_OUT);
    eventually("node 2 has copied", || cluster.stored_values(2, TOPIC, 0) == ["a", "b"]);
    assert_eq!(cluster[1].connect().partition(TOPIC, 0).unwrap().isr, [1, 2]);
    assert_eq!(list_offset(&cluster[1], 7, LATEST), Ok(1));
    follower.fetch(&cluster, 2, follower.leader_epoch);
    eventually("it is committed", || list_offset(&cluster[1], 7, LATEST) == Ok(2));
}

#[test]
fn the_high_watermark_waits_for_a_member_whose_leaving_is_unconfirmed() {
    let mut cluster = with_topic(three_brokers().set("replica.lag.time.max.ms", "600"), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    cluster.pause(CONTROLLER);
    cluster.pause(FOLLOWER);
    assert_eq!(send(&cluster[1], -1, 1500, batch(&["b"])).error_code, ErrorCode::REQUEST_TIMED_OUT);
    cluster.resume(CONTROLLER);
    eventually("it is committed", || list_offset(&cluster[1], 7, LATEST) == Ok(2));
    assert!(!cluster.partition(TOPIC, 0).isr.contains(&FOLLOWER));
}

//! Consumers that read from a replica in their own rack (KIP-392).

use super::*;

fn in_racks() -> ClusterBuilder {
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    three_brokers().rack(1, "a").rack(2, "b").rack(3, "c").set("replica.selector.class", selector)
}

fn from_rack(rack: &str, offset: i64) -> FetchRequest {
    FetchRequest { rack_id: rack.into(), max_wait_ms: 600_000, ..fetch_request(TOPIC, 0, offset) }
}

#[test]
fn the_leader_sends_a_consumer_to_an_in_sync_follower_in_its_rack() {
    let mut cluster = with_topic(in_racks(), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    let served = |cluster: &Cluster, rack| {
        let data = fetched(&cluster[1], &from_rack(rack, 0));
        (data.preferred_read_replica, records_of(&data).len())
    };
    let answers = ["a", "b", "c", "elsewhere", ""].map(|rack| served(&cluster, rack));
    assert_eq!(answers, [(-1, 1), (2, 0), (3, 0), (-1, 1), (-1, 1)]);

    // A session names the partition again as long as another replica is preferred.
    let mut consumer = cluster[1].connect();
    let session_id = consumer.call(12, &FetchRequest { session_epoch: 0, ..from_rack("b", 1) }).session_id;
    let next = FetchRequest { session_id, session_epoch: 1, topics: Vec::new(), ..from_rack("b", 1) };
    assert_eq!(consumer.call(12, &next).responses[0].partitions[0].preferred_read_replica, 2);

    take_down(&mut cluster, 3);
    assert_eq!(served(&cluster, "c"), (-1, 1));
}

#[test]
fn without_the_selector_the_leader_serves_every_rack() {
    let cluster = with_topic(three_brokers().rack(1, "a").rack(2, "b").rack(3, "c"), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    assert_eq!(values(&records_of(&fetched(&cluster[1], &from_rack("b", 0)))), ["a"]);
}

#[test]
fn a_follower_serves_only_committed_records_and_hears_of_a_commit_at_once() {
    // Longer than the test may take, so that only the leader's news can end the follower's wait.
    let patient =
        in_racks().set("replica.fetch.wait.max.ms", "100000").set("replica.socket.timeout.ms", "100000");
    let mut cluster = with_topic(patient, &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    assert_eq!(values(&records_of(&fetched(&cluster[2], &from_rack("b", 0)))), ["a"]);
    cluster.pause(3);
    append(&cluster[1], batch(&["b"]));
    eventually("node 2 has copied", || cluster.stored_values(2, TOPIC, 0) == ["a", "b"]);
    assert_eq!(values(&records_of(&fetched(&cluster[2], &from_rack("b", 0)))), ["a"]);

    let mut consumer = cluster[2].connect();
    let waiting = consumer.send(12, &from_rack("b", 1));
    cluster.resume(3);
    assert_eq!(values(&records_of(&consumer.receive(waiting).responses[0].partitions[0])), ["b"]);

    // It never makes a consumer reset its offset, and a client from before KIP-392 must use the leader.
    assert_eq!(fetched(&cluster[2], &from_rack("b", 9)).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    let old = cluster[2].connect().call(10, &fetch_request(TOPIC, 0, 0));
    assert_eq!(old.responses[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
}

#[test]
fn a_follower_that_has_lost_its_leader_sends_consumers_back() {
    let builder = in_racks().cuttable().set_on(2, "replica.socket.timeout.ms", "600");
    let cluster = with_topic(builder, &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    eventually("node 2 serves", || !fetched(&cluster[2], &from_rack("b", 0)).error_code.is_error());
    cluster.cut(2, 1);
    assert_eq!(fetched(&cluster[2], &from_rack("b", 1)).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
}

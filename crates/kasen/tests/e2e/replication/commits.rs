//! What is acknowledged, and what consumers see.

use std::time::Duration;

use super::*;

#[test]
fn acks_all_waits_for_every_in_sync_replica_and_consumers_wait_with_it() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    for id in [1, 2, 3] {
        assert_eq!(cluster.stored_values(id, TOPIC, 0), ["a"]);
    }
    cluster.pause(3);
    let late = send(&cluster[1], -1, 50, sequenced(0, "b"));
    assert_eq!((late.error_code, late.base_offset), (ErrorCode::REQUEST_TIMED_OUT, -1));
    assert_eq!(append(&cluster[1], batch(&["c"])), 2);

    // Between the high watermark and the log's end there is nothing to read yet, and no error.
    for offset in 1..=3 {
        let data = cluster[1].connect().fetch(TOPIC, 0, offset);
        assert_eq!((data.error_code, data.high_watermark, bytes_of(&data).len()), (ErrorCode::NONE, 1, 0));
    }
    assert_eq!(cluster[1].connect().fetch(TOPIC, 0, 4).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(list_offset(&cluster[1], 7, LATEST), Ok(1));

    // A duplicate waits like its original, and later batches are appended meanwhile.
    let mut producer = cluster[1].connect();
    let sent = [sequenced(0, "b"), sequenced(1, "d")]
        .map(|it| producer.send(12, &produce_request(TOPIC, 0, -1, it)));
    eventually("the later batch is appended", || cluster.stored_values(1, TOPIC, 0).len() == 4);
    assert!(producer.is_silent_for(Duration::from_millis(50)));
    cluster.resume(3);
    let offsets = sent.map(|sent| producer.receive(sent).responses[0].partition_responses[0].base_offset);
    assert_eq!(offsets, [1, 3]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["a", "b", "c", "d"]);
    cluster.wait_for_same_logs(TOPIC, 0);
    let stored = cluster.stored_batches(2, TOPIC, 0).concat().len();
    assert_eq!([1, 2].map(|id| cluster[id].metric("kasen_replicated_bytes_total")), [0, stored]);
}

#[test]
fn a_stalled_follower_leaves_the_isr_and_returns() {
    let mut cluster = with_topic(three_brokers().set("replica.lag.time.max.ms", "600"), &[TWO_IN_SYNC]);
    cluster.pause(3);
    cluster.produce(TOPIC, 0, &["a"]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);

    cluster.pause(2);
    assert_eq!(
        send(&cluster[1], -1, 60_000, batch(&["b"])).error_code,
        ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
    );
    let refused = send(&cluster[1], -1, 60_000, batch(&["never"]));
    assert_eq!(refused.error_code, ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_mentions(&refused.error_message.unwrap(), &["1 replica(s) in sync", "min.insync.replicas is 2"]);
    append(&cluster[1], batch(&["c"]));
    assert_eq!(cluster.read_values(TOPIC, 0), ["a"], "the high watermark is frozen");
    assert_eq!(cluster.partition(TOPIC, 0).elr, [2]);

    cluster.resume(2);
    cluster.resume(3);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["a", "b", "c"]);
    assert_eq!(cluster.partition(TOPIC, 0).elr, [0; 0]);
}

#[test]
fn a_new_leader_does_not_name_an_end_before_it_is_sure_of_it() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    cluster.pause(3);
    append(&cluster[1], batch(&["b"]));
    eventually("node 2 has copied", || cluster.stored_values(2, TOPIC, 0) == ["a", "b"]);
    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);

    assert_eq!(list_offset(&cluster[2], 5, LATEST), Err(ErrorCode::OFFSET_NOT_AVAILABLE));
    assert_eq!(list_offset(&cluster[2], 4, LATEST), Err(ErrorCode::LEADER_NOT_AVAILABLE));
    assert_eq!(list_offset(&cluster[2], 7, i64::MAX), Err(ErrorCode::OFFSET_NOT_AVAILABLE));
    assert_eq!(list_offset(&cluster[2], 7, -2), Ok(0));
    for offset in [1, 2] {
        let data = cluster[2].connect().fetch(TOPIC, 0, offset);
        assert_eq!((data.error_code, bytes_of(&data).len()), (ErrorCode::NONE, 0));
    }
    cluster.resume(3);
    eventually("the end is known", || list_offset(&cluster[2], 7, LATEST) == Ok(2));
}

#[test]
fn a_request_in_another_epoch_is_refused_with_the_leaders_address() {
    let mut cluster = three_brokers().start();
    let topic_id = cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[]);
    take_down(&mut cluster, 1);
    let epoch = cluster.wait_for_partition(TOPIC, 0, "node 2 leads", |state| state.leader == 2).leader_epoch;
    for node in [&cluster[2], &cluster[3]] {
        assert_eq!(fetched(node, &fetch_in_epoch(epoch - 1, 0)).error_code, ErrorCode::FENCED_LEADER_EPOCH);
        assert_eq!(fetched(node, &fetch_in_epoch(epoch + 1, 0)).error_code, ErrorCode::UNKNOWN_LEADER_EPOCH);
        assert_eq!(list_offset_in_epoch(node, 7, LATEST, epoch - 1), Err(ErrorCode::FENCED_LEADER_EPOCH));
        assert_eq!(list_offset_in_epoch(node, 7, LATEST, epoch + 1), Err(ErrorCode::UNKNOWN_LEADER_EPOCH));
    }
    assert_eq!(list_offset(&cluster[3], 7, LATEST), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));

    let produced = cluster[3].connect().call(12, &produce_request(TOPIC, 0, -1, batch(&["a"])));
    let (answer, node) = (&produced.responses[0].partition_responses[0], &produced.node_endpoints[0]);
    assert_eq!(answer.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!((answer.current_leader.leader_id, answer.current_leader.leader_epoch), (2, epoch));
    assert_eq!(format!("{}:{}", node.host, node.port), cluster[2].address());

    let mut request = fetch_in_epoch(epoch - 1, 0);
    request.topics[0].topic_id = topic_id;
    let response = cluster[3].connect().call(17, &request);
    let leader = &response.responses[0].partitions[0].current_leader;
    assert_eq!((leader.leader_id, leader.leader_epoch, response.node_endpoints[0].node_id), (2, epoch, 2));
}

#[test]
fn a_retry_after_failover_gets_its_original_offset() {
    let mut cluster = with_topic(three_brokers(), &[TWO_IN_SYNC]);
    let batches = Vec::from_iter((0..7).map(|sequence| sequenced(sequence, &sequence.to_string())));
    for batch in &batches {
        cluster[1].connect().produce(TOPIC, 0, batch.clone());
    }
    take_down(&mut cluster, 1);
    let mut producer = cluster[cluster.leader(TOPIC, 0)].connect();
    for (offset, batch) in (0..).zip(&batches).skip(2) {
        assert_eq!(producer.produce(TOPIC, 0, batch.clone()), offset);
    }
    assert_eq!(producer.produce(TOPIC, 0, sequenced(7, "7")), 7);
    assert_eq!(cluster.read_values(TOPIC, 0), ["0", "1", "2", "3", "4", "5", "6", "7"]);
}

#[test]
fn a_new_producers_second_batch_does_not_overtake_its_refused_first() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.produce(TOPIC, 0, &["other"]);
    // First on one connection to a leader that stays.
    cluster.create_topic("pair", &[&[1, 3]], &[TWO_IN_SYNC]);
    cluster.produce("pair", 0, &["other"]);
    take_down(&mut cluster, 3);
    let mut producer = cluster[1].connect();
    assert_eq!(producer.try_produce("pair", 0, sequenced(0, "a")).error_code, ErrorCode::NOT_ENOUGH_REPLICAS);
    cluster.restart(3);
    cluster.wait_for_isr("pair", 0, &[1, 3]);
    let refused = producer.try_produce("pair", 0, sequenced(1, "b"));
    assert_mentions(&refused.error_message.unwrap(), &["sequence 0 must come first"]);
    assert_eq!(producer.produce("pair", 0, sequenced(0, "a")), 1);

    // Then across a failover, with the first batch lost on its way to the earlier leader.
    let mut producer = cluster[2].connect();
    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert!(producer.try_produce(TOPIC, 0, sequenced(1, "b")).error_code.is_retriable());
    assert_eq!(producer.produce(TOPIC, 0, sequenced(0, "a")), 1);
    assert_eq!(producer.produce(TOPIC, 0, sequenced(1, "b")), 2);
}

#[test]
fn many_partitions_and_large_batches_share_one_stream() {
    let limits = three_brokers()
        .set("replica.fetch.max.bytes", "1000")
        .set("replica.fetch.response.max.bytes", "5000");
    let cluster = limits.start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3][..]; 150], &[("flush.messages", "1")]);
    let value = |index: i32| "x".repeat(if index % 50 == 0 { 300_000 } else { 700 });
    let mut request = produce_request(TOPIC, 0, -1, Bytes::new());
    let partition = |index| {
        produce_request(TOPIC, index, -1, batch(&[&value(index)])).topic_data.remove(0).partition_data
    };
    request.topic_data[0].partition_data = (0..150).flat_map(partition).collect();
    let response = cluster[1].connect().call(12, &request);
    assert!(response.responses[0].partition_responses.iter().all(|answer| !answer.error_code.is_error()));
    for index in 0..150 {
        assert_eq!(cluster.stored_values(3, TOPIC, index), [value(index)]);
    }
}

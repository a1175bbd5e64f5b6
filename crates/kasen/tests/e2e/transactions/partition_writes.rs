//! What a partition lets into a transaction (KIP-890), and which markers it takes.

use bytes::Bytes;
use kasen_wire::messages::describe_producers_request::TopicRequest;
use kasen_wire::messages::describe_producers_response::ProducerState;
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kasen_wire::messages::*;

use super::*;

const TOPIC: &str = "orders";

fn with_topic(node: Node) -> Node {
    node.connect().create_topic(TOPIC, 3, &[]);
    node
}

/// Node 1 leads the topic, and node 2 coordinates.
fn apart() -> Cluster {
    let cluster = start_with_coordinator_on(Cluster::builder().controllers(&[100]).brokers(&[1, 2]), &[2]);
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    cluster
}

fn batch_at(txn: &Txn, sequence: i32) -> Bytes {
    TestBatch::of([TestRecord::new(sequence.to_string())])
        .producer(txn.producer_id, txn.epoch, sequence)
        .transactional()
        .build()
}

fn write(txn: &Txn, index: i32, sequence: i32) -> ProduceRequest {
    txn.produce_request(TOPIC, index, batch_at(txn, sequence))
}

/// Each partition's base offset.
fn outcomes(response: ProduceResponse) -> Vec<Result<i64, ErrorCode>> {
    let answers = response.responses.into_iter().flat_map(|topic| topic.partition_responses);
    let outcomes = answers.map(|answer| {
        // A client that takes a refusal's offset for a real one reports a write that never happened.
        assert_eq!(answer.error_code.is_error(), answer.base_offset == -1, "{answer:?}");
        if answer.error_code.is_error() { Err(answer.error_code) } else { Ok(answer.base_offset) }
    });
    outcomes.collect()
}

fn send(node: &Node, version: i16, request: &ProduceRequest) -> Result<i64, ErrorCode> {
    outcomes(node.connect().call(version, request))[0]
}

fn together(mut request: ProduceRequest, other: ProduceRequest) -> ProduceRequest {
    request.topic_data.extend(other.topic_data);
    request
}

fn abort_by_hand(node: &Node, txn: &Txn, coordinator_epoch: i32) -> ErrorCode {
    let marker = WritableTxnMarker {
        producer_id: txn.producer_id,
        producer_epoch: txn.epoch,
        topics: vec![WritableTxnMarkerTopic { name: TOPIC.into(), partition_indexes: vec![0] }],
        coordinator_epoch,
        ..Default::default()
    };
    node.connect().call(1, &WriteTxnMarkersRequest { markers: vec![marker] }).markers[0].topics[0].partitions
        [0]
    .error_code
}

fn producers(node: &Node) -> Vec<ProducerState> {
    let topics = vec![TopicRequest { name: TOPIC.into(), partition_indexes: vec![0] }];
    node.connect()
        .call(0, &DescribeProducersRequest { topics })
        .topics
        .remove(0)
        .partitions
        .remove(0)
        .active_producers
}

#[test]
fn a_write_to_a_partition_that_was_not_added_is_refused_unless_version_2_adds_it() {
    let node = with_topic(Node::start());
    let mut txn = Txn::init(&node, "t", Protocol::Old);
    for _ in ["before the transaction begins", "while it is open elsewhere"] {
        assert_eq!(send(&node, 10, &write(&txn, 0, 0)), Err(ErrorCode::INVALID_TXN_STATE));
        assert_eq!(send(&node, 11, &write(&txn, 0, 0)), Err(ErrorCode::TRANSACTION_ABORTABLE));
        txn.send(&node, TOPIC, 1, &["elsewhere"]);
    }
    let mixed = node.connect().call(11, &together(write(&txn, 0, 0), write(&txn, 1, 2)));
    assert_eq!(outcomes(mixed), [Err(ErrorCode::TRANSACTION_ABORTABLE), Ok(2)]);
    assert_eq!(node.connect().list_offset(TOPIC, 0, -1), 0);

    let mut modern = Txn::init(&node, "modern", Protocol::V2);
    let both = node.connect().call(12, &together(write(&modern, 0, 0), write(&modern, 2, 0)));
    assert_eq!(outcomes(both), [Ok(0), Ok(0)]);
    modern.commit(&node);
    for index in [0, 2] {
        assert_eq!(committed_values(&node, TOPIC, index), ["0"]);
    }
}

#[test]
fn a_running_producer_outlives_a_lower_transaction_version() {
    let node = with_topic(Node::start());
    let mut txn = Txn::init(&node, "t", Protocol::V2);
    let lower = FeatureUpdateKey {
        feature: "transaction.version".into(),
        max_version_level: 1,
        upgrade_type: 2,
        ..Default::default()
    };
    let request = UpdateFeaturesRequest { feature_updates: vec![lower], ..Default::default() };
    assert_eq!(node.connect().call(2, &request).error_code, OK);
    txn.send(&node, TOPIC, 0, &["a"]);
    txn.commit(&node);
    assert_eq!(committed_values(&node, TOPIC, 0), ["a"]);
}

#[test]
fn produce_12_does_not_commit_its_sender_to_version_2() {
    let node = with_topic(Node::start());
    let mut txn = Txn::init(&node, "t", Protocol::Old);
    for (sequence, offset) in [(0, 0), (1, 2)] {
        assert_eq!(txn.try_add(&node, TOPIC, 0), OK);
        assert_eq!(send(&node, 12, &write(&txn, 0, sequence)), Ok(offset));
        txn.commit(&node);
    }
    assert_eq!((txn.epoch, committed_values(&node, TOPIC, 0)), (0, vec!["0".into(), "1".into()]));
}

#[test]
fn a_producer_whose_epoch_a_partition_has_outrun_goes_on_under_a_new_id() {
    let node = with_topic(Node::start());
    let mut txn = Txn::init(&node, "t", Protocol::V2);
    let (first_id, mut ahead) = (txn.producer_id, txn.clone());
    ahead.epoch += 300;
    assert_eq!(abort_by_hand(&node, &ahead, 0), OK);

    txn.send(&node, TOPIC, 1, &["aborted"]);
    assert_eq!(send(&node, 12, &write(&txn, 0, 0)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(txn.try_end(&node, true), ErrorCode::PRODUCER_FENCED);
    txn.abort(&node);
    assert_ne!(txn.producer_id, first_id);
    for index in [0, 1] {
        txn.send(&node, TOPIC, index, &["committed"]);
        txn.commit(&node);
        assert_eq!(committed_values(&node, TOPIC, index), ["committed"]);
    }
}

#[test]
fn an_abort_by_hand_cannot_fence_the_coordinator() {
    let node = with_topic(Node::start());
    let mut txn = Txn::init(&node, "t", Protocol::Old);
    assert_eq!(abort_by_hand(&node, &txn, 99), OK);
    txn.send(&node, TOPIC, 0, &["a"]);
    txn.commit(&node);
    assert_eq!(committed_values(&node, TOPIC, 0), ["a"]);
}

#[test]
fn a_request_for_more_partitions_than_a_transaction_may_have_is_refused() {
    let node = with_topic(Node::start());
    let txn = Txn::init(&node, "t", Protocol::Old);
    let mut request = txn.add_request(&[(TOPIC, 0)]);
    request.v3_and_below_topics[0].partitions = vec![0; 20_001];
    assert_eq!(add_codes(&node.connect().call(3, &request)), [ErrorCode::POLICY_VIOLATION; 20_001]);
}

#[test]
fn a_write_that_is_delayed_past_the_abort_fails_and_the_last_stable_offset_moves_on() {
    for (protocol, refusal) in
        PROTOCOLS.into_iter().zip([ErrorCode::TRANSACTION_ABORTABLE, ErrorCode::INVALID_PRODUCER_EPOCH])
    {
        let node = with_topic(Node::start());
        let mut txn = Txn::init(&node, "t", protocol);
        txn.send(&node, TOPIC, 0, &["aborted"]);
        let delayed = [write(&txn, 0, 1), write(&txn, 0, 0), write(&txn, 1, 0)];
        txn.abort(&node);
        for request in &delayed {
            assert_eq!(send(&node, protocol.produce_version(), request), Err(refusal), "{protocol:?}");
        }
        for (index, end) in [(0, 3), (1, 1)] {
            node.connect().produce(TOPIC, index, batch(&["later"]));
            assert_eq!(last_stable(&node, TOPIC, index), end);
            assert_eq!(committed_values(&node, TOPIC, index), ["later"]);
        }
    }
}

#[test]
fn a_write_fails_if_a_marker_lands_while_the_coordinator_is_being_asked() {
    let mut cluster = apart();
    let txn = Txn::init(&cluster, "t", Protocol::Old);
    assert_eq!(txn.try_add(&cluster, TOPIC, 0), OK);
    cluster.pause(2);
    // Both requests are read at once, so the first is answered only when the second has begun to wait.
    let mut producer = cluster[1].connect();
    cluster.pause(1);
    let first = producer.send(11, &produce_request(TOPIC, 0, -1, batch(&["plain"])));
    let second = producer.send(11, &write(&txn, 0, 0));
    cluster.resume(1);
    assert_eq!(outcomes(producer.receive(first)), [Ok(0)]);

    assert_eq!(abort_by_hand(&cluster[1], &txn, 0), OK);
    cluster.resume(2);
    assert_eq!(outcomes(producer.receive(second)), [Err(ErrorCode::INVALID_TXN_STATE)]);
    assert_eq!((last_stable(&cluster, TOPIC, 0), cluster[1].connect().list_offset(TOPIC, 0, -1)), (2, 2));
}

#[test]
fn a_connections_appends_keep_their_order_while_one_waits_for_the_coordinator() {
    let mut cluster = apart();
    let txn = Txn::init(&cluster, "t", Protocol::V2);
    cluster.pause(2);
    let mut producer = cluster[1].connect();
    let requests = [write(&txn, 0, 0), produce_request(TOPIC, 0, -1, batch(&["behind"])), write(&txn, 0, 1)];
    let pending = requests.map(|request| producer.send(12, &request));
    assert_eq!(cluster[1].connect().produce(TOPIC, 0, batch(&["other connection"])), 0);
    cluster.resume(2);
    assert_eq!(pending.map(|pending| outcomes(producer.receive(pending))[0]), [Ok(1), Ok(2), Ok(3)]);
}

#[test]
fn without_its_coordinator_a_write_is_retried_and_the_next_cannot_overtake_it() {
    let mut cluster = apart();
    // From now on the log lets an unknown producer start at any sequence.
    cluster.produce(TOPIC, 0, &["plain"]);
    let (txn, mut open) =
        (Txn::init(&cluster, "t", Protocol::Old), Txn::init(&cluster, "open", Protocol::Old));
    assert_eq!(txn.try_add(&cluster, TOPIC, 0), OK);
    open.send(&cluster, TOPIC, 0, &["first"]);
    cluster.kill(2);
    let mut producer = cluster[1].connect();
    let mut send_here = |request| outcomes(producer.call(11, &request))[0];
    assert_eq!(send_here(write(&txn, 0, 0)), Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    assert_eq!(send_here(write(&open, 0, 1)), Ok(2), "an open transaction needs no coordinator");

    cluster.restart(2);
    let mut once_verified = |sequence| {
        retry("the coordinator answers", || match send_here(write(&txn, 0, sequence)) {
            Err(code @ ErrorCode::NOT_ENOUGH_REPLICAS) => Err(code.to_string()),
            outcome => Ok(outcome),
        })
    };
    assert!(once_verified(1).is_err_and(|code| code.is_retriable()));
    assert_eq!([0, 1].map(once_verified), [Ok(3), Ok(4)]);
}

#[test]
fn a_fenced_producer_is_told_of_its_epoch_in_every_version() {
    let node = Node::start();
    let topic_id = node.connect().create_topic(TOPIC, 2, &[]);
    let mut zombie = Txn::init(&node, "t", Protocol::Old);
    zombie.send(&node, TOPIC, 0, &["fenced"]);
    Txn::init(&node, "t", Protocol::Old);
    // The first partition knows from the marker, and the second must ask.
    for (version, (index, sequence)) in (3..=13).flat_map(|version| [(version, (0, 1)), (version, (1, 0))]) {
        let mut request = write(&zombie, index, sequence);
        request.topic_data[0].topic_id = topic_id;
        assert_eq!(
            send(&node, version, &request),
            Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            "version {version}"
        );
    }
}

#[test]
fn sequences_go_on_in_the_older_protocol_and_start_at_zero_in_version_2() {
    let node = with_topic(Node::start());
    node.connect().produce(TOPIC, 0, batch(&["plain"]));
    let gap = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    let mut old = Txn::init(&node, "old", Protocol::Old);
    for index in [0, 1] {
        assert_eq!(old.try_add(&node, TOPIC, index), OK);
    }
    assert_eq!(send(&node, 11, &write(&old, 1, 7)), gap, "nothing can have expired from an empty partition");
    assert_eq!(send(&node, 11, &write(&old, 0, 7)), Ok(1));
    old.commit(&node);
    assert_eq!(old.try_add(&node, TOPIC, 0), OK);
    assert_eq!([0, 8, 8].map(|sequence| send(&node, 11, &write(&old, 0, sequence))), [gap, Ok(3), Ok(3)]);

    let mut modern = Txn::init(&node, "modern", Protocol::V2);
    for offset in [4, 6] {
        let answers = [1, 0, 0].map(|sequence| send(&node, 12, &write(&modern, 0, sequence)));
        assert_eq!(answers, [gap, Ok(offset), Ok(offset)]);
        modern.commit(&node);
    }
}

#[test]
fn requests_that_misuse_a_transaction_are_refused() {
    let node = with_topic(Node::start());
    let (mut txn, other) = (Txn::init(&node, "t", Protocol::V2), Txn::init(&node, "other", Protocol::V2));
    txn.send(&node, TOPIC, 0, &["sound"]);
    let named =
        |id: Option<&str>| ProduceRequest { transactional_id: id.map(Into::into), ..write(&txn, 1, 0) };
    let plain = TestBatch::of([TestRecord::new("plain")]).producer(txn.producer_id, txn.epoch, 1).build();
    for (request, refusal) in [
        (named(None), ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED),
        (named(Some("unknown")), ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        (named(Some("other")), ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        (together(write(&txn, 0, 1), write(&other, 1, 0)), ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        (write(&txn, 0, -1), ErrorCode::INVALID_RECORD),
        (write(&txn, 9, 0), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (txn.produce_request(TOPIC, 0, plain), ErrorCode::INVALID_TXN_STATE),
        (txn.produce_request(TRANSACTIONS_TOPIC, 0, batch_at(&txn, 0)), ErrorCode::INVALID_TOPIC_EXCEPTION),
    ] {
        assert_eq!(send(&node, 12, &request), Err(refusal));
    }
    assert_eq!(Vec::from_iter(txn.describe(&node).topics.into_iter().map(|it| it.partitions)), [[0]]);
    txn.commit(&node);
    assert_eq!(committed_values(&node, TOPIC, 0), ["sound"]);
}

#[test]
fn a_partition_refuses_markers_of_older_epochs_and_describes_what_it_knows() {
    let mut node = with_topic(Node::start());
    let described = |node: &Node| {
        let [it] = &producers(node)[..] else { panic!("there is one producer") };
        (it.producer_epoch, it.last_sequence, it.coordinator_epoch, it.current_txn_start_offset)
    };
    let earlier = Txn::init(&node, "t", Protocol::Old);
    let mut txn = Txn::init(&node, "t", Protocol::Old);
    txn.send(&node, TOPIC, 0, &["a", "b"]);
    assert_eq!(described(&node), (1, 1, -1, 0));
    // Each start is a new epoch of the coordinator.
    node.kill();
    node.restart();
    txn.abort(&node);
    let (.., coordinator, _) = described(&node);
    assert!(coordinator > 0);
    assert_eq!(described(&node), (1, 1, coordinator, -1));

    txn.send(&node, TOPIC, 0, &["c"]);
    node.kill();
    node.restart();
    assert_eq!(last_stable(&node, TOPIC, 0), 3);
    assert_eq!(abort_by_hand(&node, &txn, coordinator - 1), ErrorCode::TRANSACTION_COORDINATOR_FENCED);
    assert_eq!(abort_by_hand(&node, &earlier, coordinator), ErrorCode::INVALID_PRODUCER_EPOCH);
    assert_eq!(described(&node), (1, 2, coordinator, 3));
    txn.epoch += 1;
    assert_eq!(abort_by_hand(&node, &txn, coordinator), OK);
    assert_eq!(described(&node), (2, -1, coordinator, -1));
}

#[test]
fn a_producer_expires_only_once_its_transaction_has_ended() {
    let quick = [("producer.id.expiration.ms", "1"), ("producer.id.expiration.check.interval.ms", "10")];
    let node = with_topic(Node::with(&quick));
    let mut txn = Txn::init(&node, "t", Protocol::V2);
    txn.send(&node, TOPIC, 0, &["a"]);
    node.connect().produce(TOPIC, 0, TestBatch::of([TestRecord::new("b")]).producer(1 << 40, 0, 0).build());
    eventually("the later producer expires", || producers(&node).len() == 1);
    assert_eq!(producers(&node)[0].producer_id, txn.producer_id);
    txn.send(&node, TOPIC, 0, &["c"]);
    txn.commit(&node);
    eventually("the transaction's producer expires", || producers(&node).is_empty());
    assert_eq!(committed_values(&node, TOPIC, 0), ["a", "b", "c"]);
}

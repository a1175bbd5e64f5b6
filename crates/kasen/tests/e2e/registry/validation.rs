//! The broker refuses records that do not fit a topic's schemas.

use kasen_wire::ErrorCode;
use kasen_wire::records::Compression;

use super::*;
use crate::security::memory_bytes;
use crate::transactions::{Protocol, Txn, read_committed};

const FULL: (&str, &str) = ("value.schema.validation", "full");

fn framed(id: i64, payload: &[u8]) -> Vec<u8> {
    [&[0][..], &(id as i32).to_be_bytes(), payload].concat()
}

/// The reason for the first record that is refused.
#[track_caller]
fn verdict(node: &Node, topic: &str, record: TestRecord) -> Option<String> {
    let mut answer = node.connect().try_produce(topic, 0, TestBatch::of([record]).build());
    assert_eq!(
        answer.error_code,
        if answer.record_errors.is_empty() { ErrorCode::NONE } else { ErrorCode::INVALID_RECORD }
    );
    answer.record_errors.pop().and_then(|error| error.batch_index_error_message)
}

#[test]
fn a_bad_batch_is_refused_whole_with_each_record_and_its_reason() {
    let node = Node::start();
    node.connect().create_topic("orders", 1, &[FULL]);
    let (id, foreign) =
        (register(&node, "orders-value", record(&["a", "b"])), register(&node, "other-value", record(&[])));
    let good = || TestRecord::keyed("any key", framed(id, &[2, 4]));
    let records = [
        (good(), None),
        (TestRecord::new("plain text"), Some("its first byte is 112")),
        (TestRecord::tombstone("k"), None),
        (TestRecord::new([0, 0]), Some("only 2 bytes")),
        (TestRecord::new(framed(99, &[])), Some("unknown schema id 99")),
        (TestRecord::new(framed(foreign, &[])), Some("not registered under the subject orders-value")),
        (TestRecord::new(framed(id, &[2])), Some("field b: the payload ends too early")),
        (TestRecord::new(framed(id, &[2, 4, 6])), Some("1 bytes are left over")),
    ];
    for compression in [Compression::None, Compression::Zstd] {
        let batch = TestBatch::of(records.iter().map(|(record, _)| record.clone())).compressed(compression);
        let answer = node.connect().try_produce("orders", 0, batch.build());
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::INVALID_RECORD, -1));
        assert_mentions(&answer.error_message.unwrap(), &["record 1 of the batch"]);
        assert_eq!(Vec::from_iter(answer.record_errors.iter().map(|it| it.batch_index)), [1, 3, 4, 5, 6, 7]);
        for error in answer.record_errors {
            assert_mentions(
                &error.batch_index_error_message.unwrap(),
                &["its value", records[error.batch_index as usize].1.unwrap()],
            );
        }
        node.connect().produce(
            "orders",
            0,
            TestBatch::of([good(), TestRecord::tombstone("k")]).compressed(compression).build(),
        );
    }
    assert_eq!(node.connect().fetch_all("orders", 0).len(), 4);

    let mut damaged = TestBatch::of([good()]).build().to_vec();
    let place = damaged.len() - 3;
    damaged[place] = 0xff;
    assert_eq!(
        node.connect().try_produce("orders", 0, damaged.into()).error_code,
        ErrorCode::CORRUPT_MESSAGE
    );
}

#[test]
fn a_refused_batch_takes_no_sequence_number_and_leaves_a_transaction_whole() {
    let node = Node::with(&[("transaction.state.log.num.partitions", "1")]);
    node.connect().create_topic("orders", 2, &[FULL]);
    let good = TestRecord::new(framed(register(&node, "orders-value", record(&[])), &[]));
    let bad = TestRecord::new("plain");
    let send = |record: &TestRecord, sequence| {
        let batch = TestBatch::of([record.clone()]).producer(7, 0, sequence).build();
        let answer = node.connect().try_produce("orders", 0, batch);
        (answer.error_code, answer.base_offset)
    };
    assert_eq!(
        [send(&good, 0), send(&bad, 1), send(&good, 2), send(&good, 1), send(&good, 1)],
        [
            (ErrorCode::NONE, 0),
            (ErrorCode::INVALID_RECORD, -1),
            (ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, -1),
            (ErrorCode::NONE, 1),
            (ErrorCode::NONE, 1)
        ]
    );

    let mut txn = Txn::init(&node, "till", Protocol::V2);
    txn.send_records(&node, "orders", 1, [good.clone()]);
    let batch = txn.batch("orders", 1, [bad]);
    assert_eq!(txn.try_produce(&node, "orders", 1, batch).error_code, ErrorCode::INVALID_RECORD);
    txn.abort(&node);
    txn.send_records(&node, "orders", 1, [good.clone(), good]);
    txn.commit(&node);
    eventually("the commit is seen alone", || read_committed(&node, "orders", 1).len() == 2);
}

#[test]
fn a_schema_that_comes_before_its_reference_is_used_once_that_has_come() {
    let node = Node::start();
    node.connect().create_topic("_schemas", 1, &[]);
    node.connect().create_topic("orders", 1, &[FULL]);
    let store = |subject: &str, id: i32, schema: Value| {
        let key = json!({ "keytype": "SCHEMA", "subject": subject, "version": 1, "magic": 1 });
        let value = with(with(with(schema, "subject", subject), "version", 1), "id", id);
        let record = TestRecord::keyed(key.to_string(), value.to_string());
        node.connect().produce("_schemas", 0, TestBatch::of([record]).build());
    };
    let reference = json!([{ "name": "Order", "subject": "part", "version": 1 }]);
    store("orders-value", 2, with(of_type("AVRO", r#"["Order"]"#), "references", reference));
    let send = || verdict(&node, "orders", TestRecord::new(framed(2, &[0])));
    assert_mentions(&send().unwrap(), &["cannot be compiled"]);
    store("part", 1, record(&[]));
    assert_eq!(send(), None);
}

#[test]
fn payloads_of_the_other_two_types_are_checked_too() {
    let node = Node::start();
    node.connect().create_topic("orders", 1, &[FULL]);
    set_level(&node, "orders-value", "NONE");
    let json = register(&node, "orders-value", of_type("JSON", r#"{"properties":{"n":{"minimum":1}}}"#));
    let protobuf = register(
        &node,
        "orders-value",
        of_type("PROTOBUF", "message A {} message B { required string s = 1; }"),
    );
    let cases: [(i64, &[u8], Option<&str>); 6] = [
        (json, br#"{"n":1}"#, None),
        (json, br#"{"n":0}"#, Some("field n: it is less than the minimum of 1")),
        (protobuf, &[0], None),
        (protobuf, &[2, 2, 10, 1, b'a'], None),
        (protobuf, &[2, 2, 10, 1, 0xff], Some("field s: it is not UTF-8")),
        (protobuf, &[2, 4], Some("no message at the indexes [2]")),
    ];
    for (id, payload, expected) in cases {
        let found = verdict(&node, "orders", TestRecord::new(framed(id, payload)));
        assert_eq!(found.is_some(), expected.is_some(), "{payload:?}: {found:?}");
        assert_mentions(&found.unwrap_or_default(), expected.as_slice());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn checking_a_protobuf_record_keeps_none_of_its_items() {
    let node = Node::start();
    node.connect().create_topic("orders", 1, &[FULL]);
    let schema =
        "message A { repeated A a = 1; optional int32 b = 2; optional int32 c = 3; optional int32 d = 4; }";
    let id = register(&node, "orders-value", of_type("PROTOBUF", schema));
    let items = |count| TestRecord::new(framed(id, &[vec![0], [10, 0].repeat(count)].concat()));
    assert_eq!(verdict(&node, "orders", items(1)), None);
    let before = memory_bytes(&node, "VmHWM");
    assert_eq!(verdict(&node, "orders", items(500_000)), None);
    // As values they would take over 100 MB.
    assert!(memory_bytes(&node, "VmHWM") < before + (40 << 20));
}

#[test]
fn the_settings_choose_the_side_the_depth_and_the_subject_and_change_live() {
    let cluster = Cluster::start(1);
    let node = &cluster[1];
    let strategy = |name| format!("io.confluent.kafka.serializers.subject.{name}NameStrategy");
    cluster.create_topic("orders", &[&[1]], &[]);
    let ids = [("orders-key", "a"), ("orders-value", "b"), ("Order", "c"), ("orders-Order", "d")]
        .map(|(subject, field)| register(node, subject, record(&[field])));
    let takes = |key: &[u8], value: &[u8]| verdict(node, "orders", TestRecord::keyed(key, value)).is_none();
    let takes_each = |payload: &[u8]| ids.map(|id| takes(b"plain", &framed(id, payload)));
    assert!(takes(b"plain", b"plain"));

    cluster.set_topic_config("orders", "confluent.value.schema.validation", "true");
    assert_eq!(takes_each(b""), [false, true, false, false]);
    cluster.set_topic_config("orders", "confluent.value.subject.name.strategy", &strategy("Record"));
    assert_eq!(takes_each(b""), [false, false, true, false]);
    cluster.set_topic_config("orders", "confluent.value.subject.name.strategy", &strategy("TopicRecord"));
    cluster.set_topic_config("orders", FULL.0, FULL.1);
    assert_eq!([takes_each(b""), takes_each(&[2])], [[false; 4], [false, false, false, true]]);

    cluster.set_topic_config("orders", "key.schema.validation", "id");
    let value = framed(ids[3], &[2]);
    assert_eq!(
        [b"plain", &*framed(ids[1], b""), &framed(ids[0], b"")].map(|key| takes(key, &value)),
        [false, false, true]
    );
}

#[test]
fn a_broker_catches_up_before_it_calls_an_id_unknown() {
    let cluster = Cluster::builder().combined(&[1, 2, 3]).set_on(3, "services", "").start();
    cluster.create_topic("orders", &[&[3]], &[FULL]);
    assert_mentions(
        &verdict(&cluster[3], "orders", TestRecord::new(framed(1, &[0]))).unwrap(),
        &["unknown schema id 1"],
    );
    for round in 0..20 {
        let id = register(&cluster[1], "orders-value", record(&[&format!("f{round}?")]));
        assert_eq!(verdict(&cluster[3], "orders", TestRecord::new(framed(id, &[0]))), None);
    }
}

#[test]
fn while_the_schemas_cannot_be_read_known_ids_pass_and_others_are_retried() {
    let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1, 2]).start();
    cluster.create_topic("_schemas", &[&[2]], &[]);
    cluster.create_topic("orders", &[&[1]], &[FULL]);
    let id = register(&cluster[1], "orders-value", record(&[]));
    cluster.wait_for_isr("_schemas", 0, &[1, 2]);
    cluster.set_topic_config("_schemas", "min.insync.replicas", "1");
    cluster.stop(1);
    cluster.kill(2);
    cluster.restart(1);
    let send = |cluster: &Cluster| {
        cluster[1].connect().try_produce(
            "orders",
            0,
            TestBatch::of([TestRecord::new(framed(id, &[]))]).build(),
        )
    };
    let answer = send(&cluster);
    assert!(answer.error_code.is_retriable(), "{answer:?}");
    assert_mentions(&answer.error_message.unwrap(), &["cannot be validated now"]);

    cluster.restart(2);
    eventually("the record is taken", || send(&cluster).error_code == ErrorCode::NONE);
    [2, 100].into_iter().for_each(|id| cluster.kill(id));
    assert_eq!(send(&cluster).error_code, ErrorCode::NONE);
}

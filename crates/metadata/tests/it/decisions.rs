use std::sync::Arc;

use kasen_env::sim::SimRandom;
use kasen_metadata::controller::{self, Layout};
use kasen_metadata::{Image, MetadataRecord};
use kasen_wire::{ErrorCode, NodeId, ProducerId};

use crate::steps::{Step, apply, create, id, nodes};

/// Three brokers and the topic `old.topic`, with two partitions of two replicas.
fn cluster() -> Image {
    let mut image = Image::default();
    for step in [Step::Register(1), Step::Register(2), Step::Register(3), create("old.topic", 1, 2, 2)] {
        step.run(&mut image).unwrap();
    }
    image
}

#[test]
fn requests_get_kafkas_error_codes() {
    use ErrorCode as E;
    let named = |name: &str| create(name, 2, 1, 1);
    let assigned = |partitions: &[(i32, &[i32])]| {
        let partitions = partitions.iter().map(|(index, brokers)| (*index, nodes(brokers))).collect();
        Step::Create("new".into(), id(2), Layout::Assigned(partitions))
    };
    let grow = |total, brokers: Option<&[&[i32]]>| {
        Step::Grow("old.topic".into(), total, brokers.map(|all| all.iter().map(|ids| nodes(ids)).collect()))
    };
    let cases = [
        (named(&"x".repeat(249)), E::NONE),
        (named(&"x".repeat(250)), E::INVALID_TOPIC_EXCEPTION),
        (named(""), E::INVALID_TOPIC_EXCEPTION),
        (named(".."), E::INVALID_TOPIC_EXCEPTION),
        (named("../x"), E::INVALID_TOPIC_EXCEPTION),
        (named("café"), E::INVALID_TOPIC_EXCEPTION),
        (named("old_topic"), E::INVALID_TOPIC_EXCEPTION),
        (named("old.topic"), E::TOPIC_ALREADY_EXISTS),
        (named("__cluster_metadata"), E::INVALID_REQUEST),
        (create("new", 2, 0, 1), E::INVALID_PARTITIONS),
        (create("new", 2, i32::MIN, 1), E::INVALID_PARTITIONS),
        (create("new", 2, 10_000, 3), E::NONE),
        (create("new", 2, 10_001, 1), E::POLICY_VIOLATION),
        (create("new", 2, 0, 0), E::INVALID_REPLICATION_FACTOR),
        (create("new", 2, 1, 4), E::INVALID_REPLICATION_FACTOR),
        (assigned(&[(1, &[1, 2]), (0, &[3, 1])]), E::NONE),
        (assigned(&[(1, &[1])]), E::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[1]), (0, &[2])]), E::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[])]), E::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[9])]), E::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[1, 1])]), E::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), E::INVALID_REPLICA_ASSIGNMENT),
        (grow(3, None), E::NONE),
        (grow(3, Some(&[&[3, 1]])), E::NONE),
        (grow(2, None), E::INVALID_PARTITIONS),
        (grow(-1, None), E::INVALID_PARTITIONS),
        (grow(i32::MAX, None), E::POLICY_VIOLATION),
        (grow(4, Some(&[&[3, 1]])), E::INVALID_REPLICA_ASSIGNMENT),
        (grow(3, Some(&[&[3]])), E::INVALID_REPLICA_ASSIGNMENT),
        (Step::Grow("absent".into(), 3, None), E::UNKNOWN_TOPIC_OR_PARTITION),
        (Step::Delete("absent".into()), E::UNKNOWN_TOPIC_ID),
        (Step::ConfigureTopic("absent".into(), "1".into()), E::UNKNOWN_TOPIC_OR_PARTITION),
    ];
    for (step, expected) in cases {
        let code = step.clone().run(&mut cluster()).err().map_or(E::NONE, |error| error.code);
        assert_eq!(code, expected, "{step:?}");
    }
}

#[test]
fn a_restart_leaves_the_topics_of_other_brokers_untouched() {
    let mut image = cluster();
    create("elsewhere", 2, 1, 1).run(&mut image).unwrap();
    let before = image.clone();
    Step::Register(1).run(&mut image).unwrap();
    assert!(image.broker(NodeId(1)).unwrap().epoch > before.broker(NodeId(1)).unwrap().epoch);
    assert_ne!(image.topic("old.topic"), before.topic("old.topic"));
    assert!(Arc::ptr_eq(image.topic("elsewhere").unwrap(), before.topic("elsewhere").unwrap()));
}

#[test]
fn a_deleted_id_is_kept_until_every_holder_has_confirmed() {
    let mut image = cluster();
    Step::Delete("old.topic".into()).run(&mut image).unwrap();
    create("old_topic", 2, 1, 1).run(&mut image).unwrap();
    for broker in [1, 1, 3] {
        Step::Confirm(broker).run(&mut image).unwrap();
    }
    assert_eq!(image.deleted_topic(id(1)).unwrap().holders, [NodeId(2)].into());
    Step::Confirm(2).run(&mut image).unwrap();
    assert_eq!(image.deleted_topic(id(1)), None);
}

#[test]
fn each_item_of_a_request_sees_those_before_it() {
    let steps = [create("a.b", 2, 1, 1), create("a_b", 3, 1, 1), Step::Grow("a.b".into(), 2, None)];
    let (records, outcomes) = controller::each(&cluster(), steps, |image, step| step.decide(image)).unwrap();
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert!(matches!(records[..], [MetadataRecord::TopicCreated(_), MetadataRecord::PartitionsAdded { .. }]));
}

#[test]
fn snapshots_and_differences_agree_with_any_history() {
    for seed in 0..20 {
        let random = SimRandom::new(seed);
        let mut image = cluster();
        for _ in 0..100 {
            let before = image.clone();
            let refused = Step::random(&random).run(&mut image).is_err();
            assert!(!refused || image == before, "seed {seed}");

            let mut restored = Image::default();
            apply(&mut restored, &image.to_records());
            assert_eq!(restored, image, "seed {seed}");

            let mut topics: Vec<_> = before.topics().collect();
            for (old, new) in image.topic_changes(&before) {
                topics.retain(|&topic| Some(topic) != old);
                topics.extend(new);
            }
            topics.sort_by_key(|topic| &topic.name);
            assert!(topics.into_iter().eq(image.topics()), "seed {seed}");
        }
    }
}

#[test]
fn producer_ids_in_use_cost_only_their_own_blocks() {
    let in_use = [0, 1999, 3000, i64::MAX].map(ProducerId).into();
    let mut image = cluster();
    for expected in [2000..3000, 4000..5000, 5000..6000] {
        let (records, block) = controller::allocate_producer_ids(&image, &in_use).unwrap();
        assert_eq!(block, expected);
        apply(&mut image, &records);
    }
}

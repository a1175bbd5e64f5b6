//! Registration, feature levels, and the size of decisions about a whole broker.

use kasen_metadata::controller::{self, FeatureUpdate, Layout, MAX_PARTITION_CHANGES, Upkeep};
use kasen_metadata::{FeatureRanges, MetadataRecord, supported_features};
use kasen_wire::{ErrorCode, NodeId};

use crate::board::{Board, Event, TOPIC};
use crate::steps::{id, nodes, registration};

const VERSION: &str = "kasen.version";

#[test]
fn a_repeated_registration_changes_nothing() {
    let mut board = Board::new(&[1]);
    let incarnation = board.image.broker(NodeId(1)).unwrap().incarnation;
    let before = board.image.clone();
    assert_eq!(board.register(1, |it| it.incarnation = incarnation).unwrap(), board.epoch(1));
    assert_eq!(board.image, before);
}

#[test]
fn an_id_passes_to_another_directory_only_once_its_holder_is_fenced() {
    let mut board = Board::new(&[1]);
    let earlier = board.epoch(1);
    let refusal = board.register(1, |it| it.directory_id = id(2)).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    board.play(Event::Fence(&[1])).unwrap();
    assert!(board.register(1, |it| it.directory_id = id(2)).unwrap() > earlier);

    let image = &board.image;
    let refusals = [
        controller::unfence_broker(image, NodeId(1), earlier),
        controller::shut_down_broker(image, NodeId(1), earlier),
        controller::alter_partitions(image, NodeId(1), earlier, &[]),
        controller::report_replicas(image, NodeId(1), earlier, &[]),
    ];
    assert_eq!(refusals.map(|it| it.unwrap_err().code), [ErrorCode::STALE_BROKER_EPOCH; 4]);
}

#[test]
fn deleted_topics_do_not_wait_for_unregistered_brokers() {
    let mut board = Board::new(&[1, 2, 3]);
    let topic = board.topic_id();
    board.play(Event::Unregister(1)).unwrap();
    board.commit(|image| controller::delete_topic(image, topic)).unwrap();
    board.commit(|image| controller::confirm_removal(image, NodeId(2), &[topic])).unwrap();
    assert_eq!(board.image.deleted_topic(topic).unwrap().holders, [NodeId(3)].into());
    board.play(Event::Unregister(3)).unwrap();
    assert_eq!(board.image.deleted_topic(topic), None);
    assert_eq!(board.play(Event::Unregister(3)).unwrap_err().code, ErrorCode::BROKER_ID_NOT_REGISTERED);
}

#[test]
fn a_level_is_finalized_only_when_every_node_supports_it() {
    let newer = || FeatureRanges::from([(VERSION.to_owned(), 2..=3)]);
    let update = |board: &mut Board, name, level, allow_downgrade| {
        let update = FeatureUpdate { name, level, allow_downgrade };
        board
            .commit(|image| controller::update_feature(image, &nodes(&[100]), update))
            .map_err(|it| it.message)
    };
    let mut board = Board::new(&[1]);
    (1..=4).for_each(|node| board.start(node, |it| it.features = newer()));
    assert!(update(&mut board, VERSION, 3, false).unwrap_err().contains("controller 100 has not said"));
    board.commit(|image| controller::register_controller(image, NodeId(100), supported_features())).unwrap();
    assert!(update(&mut board, VERSION, 3, false).unwrap_err().contains("node 100 supports levels 2 to 2"));
    board.commit(|image| controller::register_controller(image, NodeId(100), newer())).unwrap();
    board.play(Event::Fence(&[5])).unwrap();
    assert!(update(&mut board, VERSION, 3, false).unwrap_err().contains("node 5 supports"));
    board.play(Event::Unregister(5)).unwrap();
    update(&mut board, VERSION, 3, false).unwrap();
    assert_eq!(*board.image.features(), [(VERSION.to_owned(), 3)].into());

    assert_eq!(board.register(5, |_| {}).unwrap_err().code, ErrorCode::UNSUPPORTED_VERSION);
    let older = controller::register_controller(&board.image, NodeId(101), supported_features());
    assert_eq!(older.unwrap_err().code, ErrorCode::UNSUPPORTED_VERSION);
    assert!(update(&mut board, "group.version", 0, true).unwrap_err().contains("does not have"));
    assert!(update(&mut board, VERSION, 2, false).unwrap_err().contains("downgrade"));
    assert!(update(&mut board, VERSION, 1, true).is_err());
    update(&mut board, VERSION, 2, true).unwrap();
    board.register(5, |_| {}).unwrap();
}

#[test]
fn a_cluster_of_level_1_is_raised_by_its_first_start() {
    let mut board = Board::new(&[1]);
    board.image.apply(&MetadataRecord::FeatureFinalized { name: VERSION.into(), level: 1 });
    board.commit(|image| controller::found_cluster(image, "other".into(), id(8))).unwrap();
    assert_eq!((board.image.features()[VERSION], board.image.cluster_id()), (2, "board"));
}

#[test]
fn decisions_stay_small_when_one_broker_leads_200_000_partitions() {
    let mut board = Board::default();
    (1..=2).for_each(|node| board.start(node, |_| {}));
    let assignments = vec![nodes(&[1, 2]); 10_000];
    board.create(TOPIC, Layout::Assigned((0..).zip(assignments.clone()).collect())).unwrap();
    for total in (20_000..=200_000).step_by(10_000) {
        board.commit(|image| controller::add_partitions(image, TOPIC, total, Some(&assignments))).unwrap();
    }
    let size = |records: &[MetadataRecord]| postcard::to_stdvec(records).unwrap().len();
    let restart = controller::register_broker(&board.image, registration(&board.image, 1)).unwrap().0;
    let recovery = controller::recover(&board.image).unwrap().0;
    assert!(size(&restart) < 200 && size(&recovery) < 200);

    board.play(Event::Fence(&[1])).unwrap();
    let partitions = &board.image.topic(TOPIC).unwrap().partitions;
    assert!(partitions.iter().all(|partition| partition.leader == NodeId(2)));

    [Event::Fence(&[2]), Event::Unfence(1)].into_iter().for_each(|event| board.play(event).unwrap());
    let upkeep = Upkeep { unclean_leader_election: true, ..Upkeep::default() };
    let (records, has_more) = controller::upkeep(&board.image, upkeep).unwrap();
    assert!(has_more && size(&records) < 100 * MAX_PARTITION_CHANGES);
}

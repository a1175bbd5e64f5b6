//! Where new partitions go.

use std::collections::{BTreeMap, BTreeSet};

use kasen_metadata::Partition;
use kasen_metadata::controller::{self, Layout};
use kasen_wire::{ErrorCode, NodeId};

use crate::board::{Board, Event, TOPIC};
use crate::steps::nodes;

/// One broker for each letter, which names its rack; `-` is none.
fn cluster(racks: &str) -> Board {
    let mut board = Board::default();
    for (node, rack) in (0..).zip(racks.chars()) {
        board.start(node, |it| it.rack = (rack != '-').then(|| rack.to_string()));
    }
    board
}

fn counts(partitions: i32, replication_factor: i16) -> Layout {
    Layout::Counts { partitions, replication_factor }
}

fn partitions(board: &Board) -> impl Iterator<Item = &Partition> {
    board.image.topics().flat_map(|topic| &topic.partitions).map(AsRef::as_ref)
}

/// How many more the busiest of `brokers` has than the idlest.
fn spread(brokers: impl Iterator<Item = usize>, holders: impl Iterator<Item = NodeId>) -> usize {
    let mut loads: BTreeMap<usize, usize> = brokers.map(|broker| (broker, 0)).collect();
    holders.for_each(|id| _ = loads.entry(id.0 as usize).and_modify(|load| *load += 1));
    loads.values().max().unwrap() - loads.values().min().unwrap()
}

#[test]
fn replicas_use_every_rack_that_they_can_and_load_its_brokers_evenly() {
    for racks in ["---", "-------", "abc", "aabbcc", "aaabbbccc", "aaaabbc", "aabb", "aaaab-", "abcdeabcde"] {
        for (factor, count) in
            [1, 2, 3].into_iter().flat_map(|factor| [7, 60, 101].map(|count| (factor, count)))
        {
            let case = format!("{count} partitions of {factor} on {racks}");
            let mut board = cluster(racks);
            board.create(TOPIC, counts(count, factor)).unwrap();
            let rack_of = |broker: usize| racks.as_bytes()[broker];
            let all_racks = BTreeSet::from_iter(racks.bytes());
            for partition in partitions(&board) {
                let used = BTreeSet::from_iter(partition.replicas.iter().map(|id| rack_of(id.0 as usize)));
                assert_eq!(used.len(), all_racks.len().min(factor as usize), "{case}");
                assert_eq!(BTreeSet::from_iter(&partition.replicas).len(), factor as usize, "{case}");
            }
            assert!(spread(0..racks.len(), partitions(&board).map(|it| it.leader)) <= 1, "{case}");
            for rack in all_racks {
                let brokers = (0..racks.len()).filter(|&broker| rack_of(broker) == rack);
                assert!(
                    spread(brokers, partitions(&board).flat_map(|it| it.replicas.clone())) <= 2,
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn single_partition_topics_are_spread_evenly_too() {
    for racks in ["------", "aabbcc"] {
        let mut board = cluster(racks);
        (0..60).for_each(|number| board.create(&format!("t{number}"), counts(1, 3)).unwrap());
        assert_eq!(spread(0..6, partitions(&board).map(|it| it.leader)), 0, "{racks}");
        assert_eq!(spread(0..6, partitions(&board).flat_map(|it| it.replicas.clone())), 0, "{racks}");
    }
}

#[test]
fn a_failed_brokers_partitions_go_to_many_others() {
    let mut board = cluster("------");
    board.create(TOPIC, counts(120, 3)).unwrap();
    board.play(Event::Fence(&[0])).unwrap();
    assert!(spread(1..6, partitions(&board).map(|it| it.leader)) <= 8);
}

#[test]
fn brokers_that_are_down_are_a_last_resort() {
    let mut board = cluster("abc");
    board.play(Event::Fence(&[0])).unwrap();
    board.create("two", counts(6, 2)).unwrap();
    assert!(partitions(&board).all(|it| !it.replicas.contains(&NodeId(0))));
    board.create("three", counts(6, 3)).unwrap();
    board.commit(|image| controller::add_partitions(image, "three", 9, None)).unwrap();
    assert!(partitions(&board).all(|it| it.isr.len() == 2 && it.leader == it.replicas[0]));

    let refusal = board.create("down", Layout::Assigned(vec![(0, nodes(&[0]))])).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    board.play(Event::Fence(&[1, 2])).unwrap();
    assert_eq!(board.create("none", counts(1, 1)).unwrap_err().code, ErrorCode::INVALID_REPLICATION_FACTOR);
}

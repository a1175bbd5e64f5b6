//! How even the cluster ends, how little moves for that, and that it then stays.

use super::*;

#[test]
fn a_grown_cluster_ends_within_a_tenth_of_even_in_every_kind_of_load() {
    for seed in 0..SEEDS {
        let (mut world, case) = (World::grown(seed), format!("seed {seed}"));
        let fair_share = {
            let (first, later) = GROWTHS[seed as usize % GROWTHS.len()];
            let stored =
                world.partitions().map(|(key, it)| world.loads[&key].bytes * it.replicas.len() as u64);
            stored.sum::<u64>() * later.len() as u64 / (first.len() + later.len()) as u64
        };
        let copied: u64 = world.settle(&case).iter().map(|it| it.bytes).sum();
        world.assert_even(&case);
        assert!(
            copied <= fair_share * 6 / 5,
            "{case}: {copied} bytes were copied for a share of {fair_share}"
        );
    }
}

#[test]
fn like_partitions_move_only_to_new_brokers_and_only_until_those_have_enough() {
    for (first, later) in GROWTHS {
        for (partitions, factor) in [(100, 1), (90, 2), (80, 3), (211, 3)] {
            let case = format!("{partitions} partitions of {factor} on {first} and {later}");
            let mut world = World::new(first);
            world.create("like", partitions, factor, || of_size(100 * MB));
            assert_eq!(world.plan().moves, [], "{case}");
            world.add_brokers(later);
            let moves = world.settle(&case);
            world.assert_even(&case);
            assert!(moves.iter().flat_map(Move::arrivals).all(|id| id.0 as usize > first.len()), "{case}");
            let share = (partitions as usize * factor as usize).div_ceil(first.len() + later.len());
            assert!(copies(&moves) <= share * later.len(), "{case}: {} copies", copies(&moves));
        }
    }
}

/// With so few partitions, one leader too many is a quarter.
#[test]
fn three_brokers_with_24_partitions_grow_to_six_in_one_round() {
    for seed in 0..SEEDS {
        let (random, mut world, case) = (SimRandom::new(seed), World::new("abc"), format!("seed {seed}"));
        let size = [23 * MB, 166 * MB][seed as usize % 2];
        world.create("growth", 24, 3, || of_size(size + random.below(1 + seed / 2 * 20_000)));
        world.add_brokers("abc");
        let planned = world.plan().moves;
        assert_eq!(world.settle(&case), planned, "{case}");
        world.assert_even(&case);
        assert!(copies(&planned) <= 36, "{case}");
    }
}

#[test]
fn loads_that_waver_by_a_tenth_move_nothing() {
    for seed in 0..SEEDS / 3 {
        let (random, mut world, case) = (SimRandom::new(seed), World::grown(seed), format!("seed {seed}"));
        world.settle(&case);
        let steady = world.loads.clone();
        let waver = |load: u64| load * (90 + random.below(21)) / 100;
        for _ in 0..20 {
            for (load, steady) in world.loads.values_mut().zip(steady.values()) {
                load.bytes = waver(steady.bytes);
                load.written_per_second = waver(steady.written_per_second);
                load.read_per_second = waver(steady.read_per_second);
            }
            assert_eq!(world.plan().moves, [], "{case}");
        }
    }
}

#[test]
fn brokers_with_equally_many_replicas_swap_a_large_one_for_a_small_one() {
    for (sizes, swapped) in [([500, 500, 300, 300], 2), ([500, 500, 500, 300], 0)] {
        let mut world = World::new("--");
        world.assign("few", &[&[1], &[1], &[2], &[2]]);
        world.unpin();
        world.loads = world.partitions().map(|(key, _)| key).zip(sizes.map(|it| of_size(it * MB))).collect();
        assert_eq!(copies(&world.settle("few")), swapped, "{sizes:?}");
    }
}

#[test]
fn a_partition_that_outweighs_all_others_is_not_passed_around() {
    let mut world = World::new("---");
    let mut sizes = [100_000 * MB].into_iter();
    world.create("skewed", 12, 1, || of_size(sizes.next().unwrap_or(100 * MB)));
    assert!(world.settle("skewed").iter().all(|it| it.key.1 != 0));
}

#[test]
fn a_broker_does_not_get_back_what_it_has_just_given_up() {
    let mut world = World::new("--");
    world.assign("lopsided", &[&[1], &[1], &[1], &[1]]);
    world.assign("led", &[&[1, 2], &[1, 2], &[1, 2], &[1, 2]]);
    world.unpin();
    assert_ne!(world.plan().moves, []);
    world.given_up = world.partitions().map(|(key, _)| (key, NodeId(2))).collect();
    assert_eq!(world.plan().moves, []);
}

#[test]
fn partitions_spread_over_racks_and_stay_so_though_the_racks_are_unequal() {
    for racks in ["aaabc", "aaaabbc", "aaab"] {
        let mut world = World::new(&racks[..3]);
        world.create("crowded", 40, 3, || of_size(100 * MB));
        world.add_brokers(&racks[3..]);
        assert_eq!(world.settle(racks)[0].reason, Reason::Racks);
        let all = BTreeSet::from_iter(racks.chars()).len();
        assert!(world.partitions().all(|(_, it)| world.racks_of(&it.replicas) == all), "{racks}");
    }
}

#[test]
fn a_broker_gets_no_more_than_it_has_room_for() {
    let mut world = World::new("--");
    world.create("large", 30, 1, || of_size(100 * MB));
    world.add_brokers("-");
    world.room.insert(NodeId(3), 350 * MB);
    assert_eq!(world.plan().moves.iter().flat_map(Move::arrivals).filter(|id| id.0 == 3).count(), 3);
}

#[test]
fn loads_are_left_alone_while_a_broker_is_down_or_silent() {
    let mut world = World::grown(0);
    world.board.play(Event::Fence(&[2])).unwrap();
    let plan = world.plan();
    assert!(plan.is_held && plan.moves.is_empty() && plan.obstacles[&NodeId(2)].contains("is down"));

    let mut world = World::grown(0);
    world.room.remove(&NodeId(2));
    let plan = world.plan();
    assert!(plan.is_held && plan.moves.is_empty() && plan.obstacles[&NodeId(2)].contains("not reported"));
}

#[test]
fn a_restarted_broker_leads_again_on_request() {
    let mut world = World::new("---");
    world.create("orders", 12, 3, Load::default);
    world.board.play(Event::Fence(&[1])).unwrap();
    world.board.play(Event::Restart(1)).unwrap();
    world.catch_up();
    assert_eq!(world.plan().moves, []);
    world.restores_leaders = true;
    let moves = world.settle("restart");
    assert!(moves.len() == 4 && moves.iter().all(|it| it.givers().next().is_none()), "{moves:?}");
    world.assert_even("restart");
}

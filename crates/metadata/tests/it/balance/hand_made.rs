//! Assignments that an operator made.

use kasen_metadata::controller::Reassignment;

use super::*;
use crate::features::at_level;

impl World {
    fn reassign(&mut self, topic: &str, partition: i32, target: &[NodeId]) {
        let reassignment = Reassignment { topic, partition, target: Some(target.to_vec()) };
        self.board
            .commit(|image| controller::reassign(image, &[reassignment], true))
            .unwrap()
            .remove(0)
            .unwrap();
    }
}

#[test]
fn they_stay_while_the_rest_is_evened_out_around_them() {
    for seed in 0..SEEDS / 3 {
        let (random, mut world, case) = (SimRandom::new(seed), World::grown(seed), format!("seed {seed}"));
        world.assign("chosen", &[&[1, 2], &[1, 3], &[1, 2]]);
        let more = [nodes(&[2, 1])];
        world.board.commit(|image| controller::add_partitions(image, "chosen", 4, Some(&more))).unwrap();
        for index in 0..5 {
            let first = 1 + random.below(2) as i32;
            world.reassign("a", index * 5, &nodes(&[first, first + 1]));
        }
        world.catch_up();
        let pinned = |world: &World| {
            let pinned = world.partitions().filter(|&(key, _)| world.image().is_pinned(key));
            Vec::from_iter(pinned.map(|(_, it)| it.clone()))
        };
        let before = pinned(&world);
        assert_eq!(before.len(), 9, "{case}");
        assert_ne!(world.settle(&case), [], "{case}");
        assert_eq!(pinned(&world), before, "{case}");
    }
}

#[test]
fn an_operator_overtakes_a_plan_or_takes_over_a_move() {
    let mut world = World::new("-");
    world.create("orders", 4, 1, Load::default);
    world.add_brokers("-");
    let moves = world.plan().moves;
    let [first, second] = [&moves[0], &moves[1]].map(|it| it.key);
    world.reassign("orders", first.1, &nodes(&[1]));
    assert_eq!(world.begin(&moves), 1);
    assert!(world.image().is_filling(second, NodeId(2)));

    world.reassign("orders", second.1, &nodes(&[2]));
    assert!(!world.image().is_filling(second, NodeId(2)));
    assert_eq!(world.unpin(), 1, "one is still under way");
}

#[test]
fn topics_from_before_the_balancer_count_as_hand_made() {
    let mut world = World::on(at_level(4), "-");
    world.create("old", 4, 1, Load::default);
    world.add_brokers("-");
    world.board.commit(|image| controller::finish_upgrade(image, &[])).unwrap();
    assert_eq!(world.plan().moves, []);
    assert_eq!(world.unpin(), 4);
    assert_eq!(copies(&world.settle("unpinned")), 2);
}

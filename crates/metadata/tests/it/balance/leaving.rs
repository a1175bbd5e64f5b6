//! Brokers that die or are decommissioned.

use kasen_wire::ErrorCode;

use super::*;

const VOTERS: &[NodeId] = &[NodeId(100)];

impl World {
    fn decommission(&mut self, node: i32) -> Result<(), String> {
        self.board
            .commit(|image| controller::decommission(image, NodeId(node), VOTERS))
            .map_err(|it| it.message)
    }

    fn complete(&mut self, node: i32) -> bool {
        self.board.commit(|image| controller::complete_decommission(image, NodeId(node), VOTERS)).unwrap()
    }

    fn held_by(&self, node: i32) -> usize {
        self.image().held_by(NodeId(node)).count()
    }
}

#[test]
fn a_decommission_moves_that_brokers_replicas_and_nothing_else() {
    for seed in 0..SEEDS / 3 {
        let (mut world, case) = (World::grown(seed), format!("seed {seed}"));
        world.is_balancing = false;
        world.assign("chosen", &[&[1, 2]]);
        if seed % 4 >= 2 {
            world.board.play(Event::Fence(&[1])).unwrap();
        }
        let held = world.held_by(1);
        world.decommission(1).unwrap();
        assert!(!world.complete(1), "{case}");
        let moves = world.settle(&case);
        assert_eq!((moves.len(), copies(&moves), world.held_by(1)), (held, held, 0), "{case}");
        assert!(world.complete(1) && world.image().broker(NodeId(1)).is_none(), "{case}");
    }
}

#[test]
fn a_dead_brokers_replicas_are_rebuilt_the_most_endangered_first() {
    for seed in 0..SEEDS / 3 {
        let (mut world, case) = (World::grown(seed), format!("seed {seed}"));
        world.board.play(Event::Fence(&[1])).unwrap();
        world.dead.insert(NodeId(1));
        let rebuilds = world.plan().moves.into_iter().take_while(|it| it.reason == Reason::Rebuild);
        let in_sync =
            Vec::from_iter(rebuilds.map(|it| world.image().partition_at(it.key).unwrap().isr.len()));
        assert!(in_sync.len() == world.held_by(1) && in_sync.is_sorted(), "{case}");
        world.settle(&case);
        assert!(world.partitions().all(|(_, it)| it.isr.len() == it.replicas.len()), "{case}");
    }
}

#[test]
fn the_only_copy_on_a_dead_broker_is_waited_for() {
    let mut world = World::new("--");
    world.assign("lone", &[&[1]]);
    world.board.play(Event::Fence(&[1])).unwrap();
    world.dead.insert(NodeId(1));
    world.decommission(1).unwrap();
    let plan = world.plan();
    assert!(plan.moves.is_empty() && plan.obstacles[&NodeId(1)].contains("lone-0 cannot leave node 1"));
    assert!(!world.complete(1));
}

#[test]
fn a_move_to_a_broker_that_dies_is_sent_elsewhere() {
    let mut world = World::new("---");
    world.is_balancing = false;
    world.assign("lone", &[&[1]]);
    world.decommission(1).unwrap();
    let moves = world.plan().moves;
    world.begin(&moves);
    world.board.commit(|image| controller::fence_brokers(image, &moves[0].to)).unwrap();
    world.dead.insert(moves[0].to[0]);
    assert_eq!(copies(&world.settle("stranded")), 1);
    assert!(world.complete(1));
}

#[test]
fn a_decommission_that_would_cost_a_replica_or_a_rack_is_refused() {
    for (racks, node, problem) in
        [("---", 1, "replication factor of 3"), ("abca", 2, "is in 3 racks"), ("abca", 7, "not a broker")]
    {
        let mut world = World::new(racks);
        world.assign("orders", &[&[1, 2, 3]]);
        let refusal = world.decommission(node).unwrap_err();
        assert!(refusal.contains(problem), "{refusal}");
    }
    assert!(World::new("-").decommission(1).unwrap_err().contains("last broker"));
    let refusal = controller::decommission(World::new("--").image(), NodeId(1), &nodes(&[1])).unwrap_err();
    assert!(refusal.message.contains("last voter"));
}

#[test]
fn a_broker_that_has_left_gets_nothing_unless_it_is_a_new_one() {
    let mut world = World::new("--");
    world.decommission(2).unwrap();
    let refusal = world.board.create("chosen", Layout::Assigned(vec![(0, nodes(&[2]))])).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert!(world.complete(2));

    world.board.start(2, |_| {});
    world.create("orders", 4, 1, Load::default);
    assert_eq!((world.held_by(2), world.plan().moves), (0, vec![]));
    world.board.play(Event::Unregister(2)).unwrap();
    world.board.start(2, |it| it.directory_id = id(2));
    assert_eq!(copies(&world.settle("new")), 2);
}

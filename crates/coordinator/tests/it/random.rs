use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::rig::{Act, OPERATOR, REBALANCE, RETENTION, Rig, SESSION};

fn act() -> impl Strategy<Value = Act> {
    let name = || select(&["a", "b", "c", "A1", "A2", "B1", "B2"][..]);
    let topic = || select(&["orders", "refunds"][..]);
    const OFFERS: &[&[&str]] = &[&["sticky"], &["sticky", "range"], &["range", "sticky"]];
    let rare = [
        Act::DeleteGroup,
        Act::Sweep,
        Act::ReportDeletions,
        Act::Failover,
        Act::RemoveInstance("A"),
        Act::Recreate("orders"),
        Act::DeleteOffset("orders"),
        Act::DeleteOffset("refunds"),
        Act::Commit(OPERATOR, "refunds", 0),
        Act::CommitFor(OPERATOR, "orders", 0, 5),
        Act::JumpWallClock(RETENTION as i64),
        Act::Live(&["a", "A1", "B1"], REBALANCE),
        Act::Configure(|config| config.max_group_size = 2),
        Act::Configure(|config| config.initial_rebalance_delay = Duration::from_secs(3)),
    ];
    prop_oneof![
        8 => name().prop_map(Act::Join),
        8 => name().prop_map(Act::Sync),
        1 => name().prop_map(Act::AskId),
        1 => name().prop_map(Act::Beat),
        2 => name().prop_map(Act::Leave),
        1 => (name(), topic()).prop_map(|(name, topic)| Act::Subscribe(name, topic)),
        2 => (name(), select(OFFERS)).prop_map(|(name, protocols)| Act::Offer(name, "consumer", protocols)),
        4 => (name(), topic(), 0..100_i64).prop_map(|(name, topic, offset)| Act::Commit(name, topic, offset)),
        3 => (1..=SESSION).prop_map(Act::Wait),
        4 => select(rare.to_vec()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_log_replays_to_the_same_state_and_everything_ends(
        acts in prop::collection::vec((act(), 0..=100_usize), 1..120),
    ) {
        let mut rig = Rig::new();
        for (act, compacted_percent) in acts {
            rig.play(act);
            rig.check_compacted(compacted_percent);
        }
        for act in [Act::Wait(10 * REBALANCE), Act::Wait(RETENTION), Act::Sweep] {
            rig.play(act);
        }
        rig.check_at_rest();
    }
}

//! Nodes and their clients, as shipped, under faults drawn from a seed.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SIMULATION_SEED` | The first seed. Set alone, it replays that seed and prints its faults and logs. |
//! | `SIMULATION_SEEDS` | How many seeds to run. They are shared among all cores. |
//! | `SIMULATION_TRACE_FILE` | Where a replay test writes the first seed's trace, instead of comparing. |

mod admin;
mod audit;
mod clients;
mod faults;
mod group;
mod logs;
mod member_timeouts;
mod mirror;
mod node;
mod operator;
mod owners;
mod plan;
mod planted;
mod plots;
mod producers;
mod readers;
mod replay;
mod run;
mod search;
mod story;
mod tiering;
mod transactions;
mod workers;

use plan::{Plan, Work};
use story::Event;

#[test]
fn one_node_keeps_its_promises() {
    search::check(Plan::alone, 16, &[Event::ANYWHERE, Event::ALONE].concat());
}

#[test]
fn a_cluster_keeps_its_promises() {
    search::check(Plan::cluster, 21, &[Event::ANYWHERE, Event::IN_A_CLUSTER].concat());
}

#[test]
fn transactions_keep_their_promises() {
    let expected = [Event::WITH_WORKERS, Event::WITH_TRANSACTIONS, Event::WITH_COPIERS].concat();
    search::check(|seed| Plan::of(Work::Transactions, seed), 5, &expected);
}

#[test]
fn compaction_keeps_its_promises() {
    search::check(|seed| Plan::of(Work::Table, seed), 3, Event::WITH_A_TABLE);
}

#[test]
fn groups_keep_their_promises() {
    search::check(
        |seed| Plan::of(Work::Owners, seed),
        3,
        &[Event::WITH_WORKERS, Event::WITH_OWNERS].concat(),
    );
}

#[test]
fn tiered_records_keep_their_promises() {
    search::check(
        |seed| Plan::tiered(Work::Records, seed),
        3,
        &[Event::WITH_A_BUCKET, Event::WITH_RETENTION].concat(),
    );
}

#[test]
fn tiered_transactions_keep_their_promises() {
    search::check(|seed| Plan::tiered(Work::Transactions, seed), 1, &[Event::Offload, Event::RecordReplayed]);
}

#[test]
fn tiered_tables_keep_their_promises() {
    search::check(|seed| Plan::tiered(Work::Table, seed), 2, Event::WITH_A_TIERED_TABLE);
}

#[test]
fn a_mirror_keeps_its_promises() {
    search::check(Plan::mirrored, 3, Event::WITH_A_MIRROR);
}

#[test]
fn a_mirror_replays_exactly() {
    replay::check("a_mirror_replays_exactly", 1, Plan::mirrored);
}

#[test]
fn tiering_replays_exactly() {
    replay::check("tiering_replays_exactly", 1, |seed| Plan::tiered(Work::Records, seed));
}

#[test]
fn one_node_replays_exactly() {
    replay::check("one_node_replays_exactly", 2, Plan::alone);
}

#[test]
fn a_cluster_replays_exactly() {
    replay::check("a_cluster_replays_exactly", 2, Plan::cluster);
}

#[test]
fn workers_replay_exactly() {
    const WORK: [Work; 3] = [Work::Transactions, Work::Table, Work::Owners];
    replay::check("workers_replay_exactly", WORK.len() as u64, |seed| {
        Plan::of(WORK[seed as usize % WORK.len()], seed)
    });
}

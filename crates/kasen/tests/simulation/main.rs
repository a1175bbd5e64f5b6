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
mod node;
mod operator;
mod plan;
mod planted;
mod plots;
mod producers;
mod readers;
mod replay;
mod run;
mod search;
mod story;

use plan::Plan;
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
fn one_node_replays_exactly() {
    replay::check("one_node_replays_exactly", Plan::alone);
}

#[test]
fn a_cluster_replays_exactly() {
    replay::check("a_cluster_replays_exactly", Plan::cluster);
}

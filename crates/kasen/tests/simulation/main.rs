//! A whole node and its clients, as shipped, under faults drawn from a seed.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SIMULATION_SEED` | The first seed. Set alone, it replays that seed and prints its faults and logs. |
//! | `SIMULATION_SEEDS` | How many seeds to run. |

mod admin;
mod audit;
mod clients;
mod faults;
mod group;
mod node;
mod producers;
mod run;
mod story;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use kasen_env::sim::Trace;
use story::Event;

const DEFAULT_SEEDS: u64 = 16;

fn variable(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is {value:?}; give a whole number")))
}

#[test]
fn nothing_acknowledged_is_lost_and_progress_resumes() {
    let (first, count) = (variable("SIMULATION_SEED"), variable("SIMULATION_SEEDS"));
    if let (Some(seed), None) = (first, count) {
        println!("{:#?}", run::with_logs(|| run::run(seed, &Trace::default()).events));
        return;
    }

    let (first, count) = (first.unwrap_or(0), count.unwrap_or(DEFAULT_SEEDS));
    let mut totals: BTreeMap<Event, u64> = Event::ALL.iter().map(|&event| (event, 0)).collect();
    let mut failed = Vec::new();
    for seed in first..first + count {
        match catch_unwind(|| run::run(seed, &Trace::default()).events) {
            Ok(events) => {
                totals.iter_mut().for_each(|(event, total)| *total += events.get(event).unwrap_or(&0))
            }
            Err(_) => {
                println!("seed {seed} failed; replay it with SIMULATION_SEED={seed}");
                failed.push(seed);
            }
        }
    }
    println!("{totals:#?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    totals.retain(|_, total| *total == 0);
    assert!(totals.is_empty(), "{count} seeds never led to {:?}", totals.keys());
}

#[test]
fn one_seed_gives_one_trace() {
    let trace_of = |seed| {
        println!("seed {seed}");
        run::run(seed, &Trace::recording()).trace
    };
    let first = variable("SIMULATION_SEED").unwrap_or(0);
    let mut previous = Vec::new();
    // Each seed runs twice and is traced, so this takes an eighth as many.
    let count = variable("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS).div_ceil(8).max(2);
    for seed in first..first + count {
        let (trace, again) = (trace_of(seed), trace_of(seed));
        if let Some(line) = trace.iter().zip(&again).position(|(one, other)| one != other) {
            let shared = trace[line.saturating_sub(20)..line].join("\n");
            panic!(
                "seed {seed} has two traces. After\n{shared}\ncomes\n{}\nor\n{}",
                trace[line], again[line]
            );
        }
        assert_eq!(trace.len(), again.len(), "one trace of seed {seed} ends early");
        for activity in ["node: Sync ", "node: Read ", "node: sent ", "clients: received "] {
            assert!(trace.iter().any(|line| line.starts_with(activity)), "the trace has no {activity:?}");
        }
        assert!(trace != previous, "seed {seed} has the trace of the seed before");
        previous = trace;
    }
}

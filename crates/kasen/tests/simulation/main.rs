//! A whole node and its clients, as shipped, under faults drawn from a seed.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SIMULATION_SEED` | The first seed. Set alone, it replays that seed and prints its faults and logs. |
//! | `SIMULATION_SEEDS` | How many seeds to run. |
//! | `SIMULATION_TRACE_FILE` | Where `one_seed_gives_one_trace` writes the first seed's trace, instead of comparing. |

mod admin;
mod audit;
mod clients;
mod faults;
mod group;
mod member_timeouts;
mod node;
mod producers;
mod run;
mod story;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::process::Command;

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

/// The second trace comes from another process, as a replay's does, so that randomness which is fixed once
/// for each process shows too.
#[test]
fn one_seed_gives_one_trace() {
    const TRACE_FILE: &str = "SIMULATION_TRACE_FILE";
    let trace_of = |seed| run::run(seed, &Trace::recording()).trace.join("\n");
    let first = variable("SIMULATION_SEED").unwrap_or(0);
    if let Some(path) = std::env::var_os(TRACE_FILE) {
        return std::fs::write(path, trace_of(first)).unwrap();
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    let mut previous = String::new();
    // Each seed runs twice and is traced, so this takes fewer.
    let count = variable("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS).div_ceil(2).max(2);
    for seed in first..first + count {
        println!("seed {seed}");
        let mut replay = Command::new(std::env::current_exe().unwrap());
        replay.args(["--exact", "one_seed_gives_one_trace"]);
        let replay =
            replay.env("SIMULATION_SEED", seed.to_string()).env(TRACE_FILE, file.path()).output().unwrap();
        assert!(replay.status.success(), "{}", String::from_utf8_lossy(&replay.stdout));
        let (trace, again) = (trace_of(seed), std::fs::read_to_string(file.path()).unwrap());
        let lines: Vec<&str> = trace.lines().collect();
        if let Some((at, other)) = again.lines().enumerate().find(|(at, other)| lines.get(*at) != Some(other))
        {
            let shared = lines[at.saturating_sub(20)..at].join("\n");
            panic!("seed {seed} has two traces. After\n{shared}\ncomes\n{:?}\nor\n{other:?}", lines.get(at));
        }
        assert_eq!(trace.len(), again.len(), "one trace of seed {seed} ends early");
        for activity in ["node: Sync ", "node: Read ", "node: sent ", "clients: received "] {
            assert!(lines.iter().any(|line| line.starts_with(activity)), "the trace has no {activity:?}");
        }
        assert!(trace != previous, "seed {seed} has the trace of the seed before");
        previous = trace;
    }
}

//! Start time and memory, with a new broker for every round and only one running at a time.

use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;

use super::server::Server;
use super::table::{Rounds, Table, Target};
use super::workloads::SMALL_REQUESTS;
use super::{Bench, proc};

const TOPIC: [&str; 2] = ["--topic", "footprint"];
/// Kafka refuses to create 10,000 partitions in one request.
const TOPICS: u64 = 10;
const PARTITIONS_PER_TOPIC: u64 = 1_000;
/// Of 256 KiB each.
const REQUESTS_FOR_5_GB: u64 = 19_000;

const START: &str = "ms to first acknowledged record";
const IDLE: &str = "resident MB, idle";
const LOADED: &str = "peak resident MB under `small`";

struct Footprint {
    start_ms: f64,
    idle_megabytes: f64,
    idle_cpu_percent: f64,
    loaded_megabytes: f64,
}

pub fn empty(bench: &Bench, table: &mut Table) -> Result<()> {
    let rounds = alternate(bench, |server| Footprint::of(bench, server, Duration::from_secs(1)))?;
    table.row("footprint", START, Target::Below(30.0), &rounds, |round| round.start_ms);
    table.row("footprint", IDLE, Target::Below(10.0), &rounds, |round| round.idle_megabytes);
    table.row("footprint", LOADED, Target::Below(10.0), &rounds, |round| round.loaded_megabytes);
    Ok(())
}

pub fn many_partitions(bench: &Bench, table: &mut Table) -> Result<()> {
    let rounds = alternate(bench, |server| {
        server.launch()?;
        let partitions = bench.scaled(PARTITIONS_PER_TOPIC).to_string();
        for topic in 0..TOPICS {
            let options = ["--topic", &format!("wide-{topic}"), "--partitions", &partitions];
            // One keyed request puts a batch in every partition.
            bench.generator.run(server, "keyed", 1, &options)?;
        }
        Footprint::of(bench, server, Duration::from_secs(10).mul_f64(bench.scale))
    })?;
    table.row("partitions", START, Target::None, &rounds, |round| round.start_ms);
    table.row("partitions", IDLE, Target::Below(5.0), &rounds, |round| round.idle_megabytes);
    table.row("partitions", "% of a core, idle", Target::None, &rounds, |round| round.idle_cpu_percent);
    table.row("partitions", LOADED, Target::Below(5.0), &rounds, |round| round.loaded_megabytes);
    Ok(())
}

pub fn restart(bench: &Bench, table: &mut Table) -> Result<()> {
    let rounds = alternate(bench, |server| {
        server.launch()?;
        bench.generator.run(server, "bulk", bench.scaled(REQUESTS_FOR_5_GB), &TOPIC)?;
        time_to_first_record(bench, server)
    })?;
    table.row("restart", START, Target::Below(30.0), &rounds, |&start_ms| start_ms);
    Ok(())
}

impl Footprint {
    /// Lets the broker settle for `idle`, and then watches it for as long again.
    fn of(bench: &Bench, server: &mut Server, idle: Duration) -> Result<Footprint> {
        let start_ms = time_to_first_record(bench, server)?;
        let pid = server.pids()?[0];
        thread::sleep(idle);
        let cpu_before = proc::cpu_seconds(pid)?;
        thread::sleep(idle);
        let idle_cpu_percent = 100.0 * (proc::cpu_seconds(pid)? - cpu_before) / idle.as_secs_f64();
        let idle_megabytes = proc::resident_megabytes(pid)?;
        bench.generator.run(server, "small", bench.scaled(SMALL_REQUESTS), &[])?;
        let loaded_megabytes = proc::peak_resident_megabytes(pid)?;
        Ok(Footprint { start_ms, idle_megabytes, idle_cpu_percent, loaded_megabytes })
    }
}

/// Starts the broker, after `kill -9` if it is running, and returns milliseconds.
fn time_to_first_record(bench: &Bench, server: &mut Server) -> Result<f64> {
    let started_at_ms = UNIX_EPOCH.elapsed()?.as_secs_f64() * 1e3;
    server.launch()?;
    Ok(bench.generator.run(server, "single", 1, &TOPIC)?.finished_at_ms - started_at_ms)
}

/// The first round, which brings the programs into the page cache, is discarded.
fn alternate<T>(bench: &Bench, mut measure: impl FnMut(&mut Server) -> Result<T>) -> Result<Rounds<T>> {
    let mut rounds = Rounds::new();
    for round in 0..=bench.rounds {
        for &kind in &bench.brokers {
            let measured = measure(&mut Server::prepare(kind, bench, 1)?)?;
            if round > 0 {
                rounds.push(kind, measured);
            }
        }
    }
    Ok(rounds)
}

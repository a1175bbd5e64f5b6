//! How close Kafka's Java clients stay to their quotas.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Bench;
use super::server::Server;
use super::table::{Rounds, Table, Target};
use crate::jvm::Jars;
use crate::process::Run;

const BYTES_PER_SECOND: u64 = 2_000_000;
/// Short, because a burst at the start then counts for more. `--scale` does not apply.
const ROUND_SECONDS: u64 = 5;
/// How many share one quota.
const CLIENTS: [u64; 2] = [1, 4];
const MOST_PERCENT_OFF: f64 = 10.0;
const TIMEOUT_PER_ROUND: Duration = Duration::from_mins(5);

/// What `Throttled.java` prints: bytes of values.
#[derive(Deserialize)]
struct Round {
    clients: u64,
    produced: f64,
    consumed: f64,
}

type Side = (&'static str, fn(&Round) -> f64);

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let jars = Jars::kafka()?;
    let classes = jars.compile("interop/bench")?;
    let mut results = CLIENTS.map(|_| Rounds::new());
    for &kind in &bench.brokers {
        let server = Server::start(kind, bench, 1)?;
        let numbers = [BYTES_PER_SECOND, ROUND_SECONDS, bench.rounds as u64].into_iter().chain(CLIENTS);
        let mut program = classes.program("Throttled");
        program.arg(server.address()).args(numbers.map(|number| number.to_string()));
        let output = program.run(TIMEOUT_PER_ROUND * bench.rounds.try_into()?)?;
        for (clients, rounds) in CLIENTS.iter().zip(&mut results) {
            let all = output.lines().map(serde_json::from_str).collect::<Result<Vec<Round>, _>>()?;
            let own: Vec<_> = all.into_iter().filter(|round| round.clients == *clients).collect();
            ensure!(own.len() == bench.rounds, "rounds on {kind:?} are missing from\n{output}");
            own.into_iter().for_each(|round| rounds.push(kind, round));
        }
    }
    let sides: [Side; 2] = [("producing", |it| it.produced), ("consuming", |it| it.consumed)];
    for (clients, rounds) in CLIENTS.iter().zip(&results) {
        for (side, bytes) in sides {
            let percent = |round: &Round| 100.0 * bytes(round) / (BYTES_PER_SECOND * ROUND_SECONDS) as f64;
            table.row("quotas", &format!("% of the quota, {clients} {side}"), Target::None, rounds, percent);
            let (figure, target) = (format!("% off it, {clients} {side}"), Target::Always(MOST_PERCENT_OFF));
            table.row("quotas", &figure, target, rounds, |round| (percent(round) - 100.0).abs());
        }
    }
    Ok(())
}

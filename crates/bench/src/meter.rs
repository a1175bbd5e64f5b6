//! Wall time, and the brokers' CPU time.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kasen_env::Env;

pub struct Reading {
    pub elapsed: Duration,
    pub broker_cpu: Option<Duration>,
    pub finished_at_ms: i64,
}

pub async fn time<T>(broker_pids: &[u32], work: impl Future<Output = Result<T>>) -> Result<(T, Reading)> {
    let broker_cpu = || broker_pids.iter().map(|&pid| cpu_time(pid)).sum::<Result<Duration>>();
    let (cpu_before, started) = (broker_cpu()?, Instant::now());
    let outcome = work.await?;
    let (elapsed, finished_at_ms) = (started.elapsed(), Env::os().clock.now_ms());
    let broker_cpu = (!broker_pids.is_empty()).then_some(broker_cpu()?.saturating_sub(cpu_before));
    Ok((outcome, Reading { elapsed, broker_cpu, finished_at_ms }))
}

/// User and system time of all the threads that a process has had.
fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))
        .with_context(|| format!("cannot see process {pid}; --broker-pid needs a broker on this machine"))?;
    // The second field, the program's name, may hold spaces. The times are the 14th and the 15th.
    let from_third = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks: u64 = from_third.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
}

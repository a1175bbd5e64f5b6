//! Wall time, and the brokers' CPU time.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;

pub struct Reading {
    pub elapsed: Duration,
    pub broker_cpu: Option<Duration>,
    pub finished_at_ms: f64,
}

pub async fn time<T>(broker_pids: &[i32], work: impl Future<Output = Result<T>>) -> Result<(T, Reading)> {
    let broker_cpu = || broker_pids.iter().map(|&pid| cpu_time(pid)).sum::<Result<Duration>>();
    let (cpu_before, started) = (broker_cpu()?, Instant::now());
    let outcome = work.await?;
    let (elapsed, finished_at_ms) = (started.elapsed(), UNIX_EPOCH.elapsed()?.as_secs_f64() * 1e3);
    let broker_cpu = (!broker_pids.is_empty()).then_some(broker_cpu()?.saturating_sub(cpu_before));
    Ok((outcome, Reading { elapsed, broker_cpu, finished_at_ms }))
}

/// User and system time of all the threads that a process has had, in nanoseconds where `/proc` has ticks.
#[cfg(target_os = "linux")]
fn cpu_time(pid: i32) -> Result<Duration> {
    use anyhow::Context;
    use nix::time::ClockId;

    let time = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid)).and_then(ClockId::now);
    time.map(Duration::from)
        .with_context(|| format!("cannot see process {pid}; --broker-pid needs a broker on this machine"))
}

#[cfg(not(target_os = "linux"))]
fn cpu_time(_pid: i32) -> Result<Duration> {
    anyhow::bail!("only Linux tells another process's CPU time; leave out --broker-pid")
}

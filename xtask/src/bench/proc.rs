//! What Linux knows about processes, and which cores they may use.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::time::ClockId;
use rustix::io::Errno;
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

/// The value after the colon on the line that starts with `name`.
fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let line = text.lines().find(|line| line.starts_with(name)).and_then(|line| line.split_once(':'));
    Ok(line.with_context(|| format!("{file} has no {name}"))?.1.trim().to_owned())
}

fn megabytes(file: &str, name: &str) -> Result<f64> {
    Ok(field(file, name)?.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

pub fn resident_megabytes(pid: u32) -> Result<f64> {
    megabytes(&format!("/proc/{pid}/status"), "VmRSS")
}

pub fn peak_resident_megabytes(pid: u32) -> Result<f64> {
    megabytes(&format!("/proc/{pid}/status"), "VmHWM")
}

/// User and system time of all the threads that a process has had.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid.try_into()?))?;
    Ok(Duration::from(clock.now()?).as_secs_f64())
}

pub fn describe_machine() -> Result<String> {
    let system = rustix::system::uname();
    // Only x86 names its model.
    let model = field("/proc/cpuinfo", "model name").unwrap_or(system.machine().to_string_lossy().into());
    let (cores, memory) = (sched_getaffinity(None)?.count(), megabytes("/proc/meminfo", "MemTotal")? / 1e3);
    Ok(format!("{cores} cores of {model}, {memory:.0} GB, Linux {}", system.release().to_string_lossy()))
}

/// Runs `work` with `servers` on one core, and this thread, and so the programs it starts, on another.
pub fn pinned<T>(servers: &[u32], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let allowed = sched_getaffinity(None)?;
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| {
        let mut alone = CpuSet::new();
        alone.set(core);
        alone
    });
    let (Some(server_core), Some(own_core)) = (cores.next(), cores.next()) else {
        bail!("peak rates need two cores; pass --no-peak");
    };
    let confine_all = |server_cores: &CpuSet, own_cores: &CpuSet| {
        servers.iter().try_for_each(|&pid| confine(pid, server_cores))?;
        anyhow::Ok(sched_setaffinity(None, own_cores)?)
    };
    confine_all(&server_core, &own_core)?;
    let outcome = work()?;
    confine_all(&allowed, &allowed)?;
    Ok(outcome)
}

fn confine(pid: u32, cores: &CpuSet) -> Result<()> {
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let id = thread?.file_name().to_string_lossy().parse()?;
        match sched_setaffinity(Pid::from_raw(id), cores) {
            // The thread has ended since it was listed.
            Err(Errno::SRCH) => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

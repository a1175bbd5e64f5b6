//! What is measured at the end of each calm.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, process};

use anyhow::{Context, Result};

use super::level::{Allowance, Trend};
use super::pipeline::Pipeline;
use crate::bench::proc;
use crate::cluster::Cluster;

/// In MB.
pub const MEMORY: Allowance = Allowance { share: 0.1, amount: 5.0 };
pub const FILES: Allowance = Allowance { share: 0.1, amount: 10.0 };
/// In milliseconds.
pub const LATENCY: Allowance = Allowance { share: 0.5, amount: 2.0 };

pub struct Sample {
    minute: f64,
    /// Of each node.
    megabytes: Vec<f64>,
    files: Vec<f64>,
    p99_ms: f64,
    disk_megabytes: f64,
    own_megabytes: f64,
}

impl Sample {
    pub fn take(cluster: &mut Cluster, pipeline: &mut Pipeline, elapsed: Duration) -> Result<Sample> {
        let mut latencies = pipeline.timed_writes()?;
        latencies.sort();
        let p99 =
            latencies.get(latencies.len() * 99 / 100).context("no write was acknowledged in the calm")?;

        cluster.ensure_running()?;
        let (mut megabytes, mut files, mut stored) = (Vec::new(), Vec::new(), files_below(pipeline.folder()));
        for node in &mut cluster.nodes {
            let process = node.process()?;
            megabytes.push(proc::resident_megabytes(process.pid())?);
            files.push(fs::read_dir(format!("/proc/{}/fd", process.pid()))?.count() as f64);
            stored.push(process.stderr_path().to_owned());
            stored.extend(files_below(node.folder()));
        }
        let bytes: u64 = stored.iter().flat_map(fs::metadata).map(|file| file.blocks() * 512).sum();
        Ok(Sample {
            minute: elapsed.as_secs_f64() / 60.0,
            megabytes,
            files,
            p99_ms: p99.as_secs_f64() * 1e3,
            disk_megabytes: bytes as f64 / 1e6,
            own_megabytes: proc::resident_megabytes(process::id())?,
        })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Sample { megabytes, files, p99_ms, .. } = self;
        write!(f, "{megabytes:.1?} MB resident, {files:.0?} open files, produce p99 {p99_ms:.1} ms")
    }
}

pub fn print_table(samples: &[Sample]) {
    println!("| Minute | Resident MB | Open files | Produce p99 ms | MB on disk | xtask's MB |");
    println!("|--:|--:|--:|--:|--:|--:|");
    for Sample { minute, megabytes, files, p99_ms, disk_megabytes, own_megabytes } in samples {
        println!(
            "| {minute:.1} | {megabytes:.1?} | {files:.0?} | {p99_ms:.1} | {disk_megabytes:.0} | {own_megabytes:.0} |"
        );
    }
}

/// Only the node that is never killed has figures that can be compared over time.
pub fn trends(samples: &[Sample], spared: u8) -> [Trend; 3] {
    let index = usize::from(spared) - 1;
    let trend = |name, allowance, figure: &dyn Fn(&Sample) -> f64| {
        Trend::of(name, &Vec::from_iter(samples.iter().map(figure)), allowance)
    };
    [
        trend(format!("resident MB of node {spared}"), MEMORY, &|it| it.megabytes[index]),
        trend(format!("open files of node {spared}"), FILES, &|it| it.files[index]),
        trend("produce p99 in ms".into(), LATENCY, &|it| it.p99_ms),
    ]
}

/// In order. The nodes go on deleting, so a folder that cannot be listed counts as empty.
pub fn files_below(top: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder { &mut folders } else { &mut files }.push(entry.path());
        }
    }
    files.sort();
    files
}

//! `cargo xtask soak`: chaos at a gentler pace and for longer, with tiering, a query and a connector beside it.

mod archive;
mod events;
mod level;
mod pipeline;
mod readers;
mod samples;
mod writer;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::pipeline::{Folders, Pipeline};
use self::samples::Sample;
use super::run::{Run, say};
use super::{Setup, announce, conduct, schedule};
use crate::workspace::KasenBinary;

/// It is never killed, since a new process would start without what the old one leaked.
const SPARED: u8 = 1;

/// Enough for every kind of fault, and for a trend. A longer run has one a minute.
const LEAST_INTERVALS: u32 = 8;

/// What an interval keeps of its calm, however slow the recovery was.
const LEAST_CALM: Duration = Duration::from_secs(4);

/// No recovery may take longer, so no reader is further behind.
const LONGEST_RETENTION: Duration = Duration::from_mins(5);

/// Of the clients that chaos runs at full speed.
const SLOWDOWN: f64 = 10.0;
const EVENTS_PER_SECOND: f64 = 100.0;

/// Whatever fills up to a limit, or waits for a timer, does so within the warm-up.
const SETTINGS: &[(&str, &str)] = &[
    ("log.initial.task.delay.ms", "1000"),
    ("log.retention.check.interval.ms", "2000"),
    ("monitor.window.ms", "20000"),
    ("offsets.topic.segment.bytes", "1048576"),
    ("transaction.state.log.segment.bytes", "1048576"),
    ("remote.log.manager.task.interval.ms", "2000"),
    ("remote.storage.collection.grace.ms", "10000"),
    ("remote.storage.cache.bytes", "16777216"),
];

#[derive(clap::Args)]
pub struct Args {
    /// How long the load and the faults go on
    #[arg(long, default_value_t = 60, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    minutes: u32,
    /// Decides the faults [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Multiplies the rate of every writer
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[command(flatten)]
    kasen: KasenBinary,
}

pub fn run(args: Args) -> Result<()> {
    ensure!((0.1..=100.0).contains(&args.scale), "--scale must be from 0.1 to 100");
    let (seed, folders) = (announce(args.seed), Folders::new()?);
    let own = folders.settings();
    let settings = [SETTINGS, &own.each_ref().map(|(key, value)| (*key, value.as_str()))].concat();
    let setup =
        Setup { command: "soak", secured: true, settings: &settings, slowdown: SLOWDOWN / args.scale };

    let outcome = conduct(&setup, args.kasen, |run| {
        let retention = (Duration::from_mins(args.minutes.into()) / 2).min(LONGEST_RETENTION);
        let mut pipeline = Pipeline::start(run, &folders, EVENTS_PER_SECOND * args.scale, retention)?;
        let samples = endure(run, &mut pipeline, seed, args.minutes)?;
        say(&pipeline.finish(run)?);

        let mut findings = run.finish()?;
        findings.extend(schedule::missing_kinds(&run.inflicted));
        samples::print_table(&samples);
        for trend in samples::trends(&samples, SPARED) {
            println!("{trend}");
            findings.extend((!trend.is_level()).then(|| trend.to_string()));
        }
        Ok(findings)
    });
    if outcome.is_err() {
        eprintln!("The bucket and the connector's objects are in {}", folders.keep().display());
    }
    outcome.with_context(|| format!("the soak with --seed {seed} failed"))?;
    println!("PASS");
    Ok(())
}

/// Each interval has rounds of faults, a recovery, and a calm that ends with a sample.
fn endure(run: &mut Run, pipeline: &mut Pipeline, seed: u64, minutes: u32) -> Result<Vec<Sample>> {
    let (started, count) = (Instant::now(), minutes.max(LEAST_INTERVALS));
    let interval = Duration::from_mins(minutes.into()) / count;
    let (mut rounds, mut samples) = (schedule::plan(seed, Duration::MAX), Vec::new());
    for index in 0..count {
        let beginning = started + interval * index;
        for round in rounds.by_ref() {
            run.play(&round, Some(SPARED))?;
            pipeline.await_recovery(run)?;
            if beginning.elapsed() >= interval / 3 {
                break;
            }
        }
        let now = Instant::now();
        let calm = (beginning + interval).saturating_duration_since(now).max(LEAST_CALM);
        // Meanwhile leaders return to their places, and clients follow them.
        run.rest_until(now + calm / 3)?;
        pipeline.time_writes();
        run.rest_until(now + calm)?;
        let sample = Sample::take(&mut run.cluster, pipeline, started.elapsed())?;
        say(&format!("interval {} of {count}: {sample}", index + 1));
        samples.push(sample);
    }
    Ok(samples)
}

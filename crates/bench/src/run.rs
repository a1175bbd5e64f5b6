//! One run, from creating the topic to deleting it.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::{try_join, try_join_all};
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Args;
use crate::address::Address;
use crate::link::Link;
use crate::meter::{self, Reading};
use crate::read::{Reader, Tally};
use crate::report::{Latency, Report};
use crate::topic::{self, Partition, Topic};
use crate::workload::{Load, Timed};
use crate::write::{self, Plan, Writer};

/// Time for the paced writer to connect before its first record is due.
const LEAD_TIME: Duration = Duration::from_millis(100);
/// How long an interrupted run may take to delete its topic.
const CLEAN_UP_TIME: Duration = Duration::from_secs(15);

/// Once `stop` is ready the run fails, after deleting the topic that it would have deleted anyway.
pub async fn measure(args: &Args, stop: impl Future<Output = ()>) -> Result<Report> {
    let load = Load::of(args)?;
    let brokers = Address::all_of(&args.target)?;
    let name = args.topic.clone().unwrap_or_else(|| format!("kasen-bench-{:08x}", rand::random::<u32>()));
    let remedy = format!("topic {name} may be left, which `kasen topic delete` removes");
    let stopped = Notify::new();
    let interrupted = async || {
        stopped.notified().await;
        anyhow!("interrupted before the run ended")
    };

    let whole_run = async {
        let mut link = tokio::select! {
            link = Link::open_any(&brokers) => link?,
            error = interrupted() => return Err(error),
        };
        // This is not interrupted, or the deletion could overtake it.
        topic::create(&mut link, &name, &load, args.replication_factor).await?;
        let work = async { Run::new(args, load, Topic::find(&mut link, &name).await?)?.report().await };
        let report = tokio::select! {
            report = work => report,
            error = interrupted() => Err(error),
        };
        if args.topic.is_some() {
            return report;
        }
        // The first link may be in the middle of a request.
        match async { topic::delete(&mut Link::open_any(&brokers).await?, &name).await }.await {
            Ok(()) => report,
            Err(error) => Err(anyhow!("{:#}; {remedy}", report.err().unwrap_or(error))),
        }
    };
    let giving_up = async {
        stop.await;
        stopped.notify_one();
        sleep(CLEAN_UP_TIME).await;
    };
    tokio::select! {
        report = whole_run => report,
        () = giving_up => Err(anyhow!("interrupted, and the cluster does not answer; {remedy}")),
    }
}

struct Run<'a> {
    args: &'a Args,
    load: Load,
    topic: Topic,
    plans: Vec<Plan>,
    /// How many records each partition is to get, by index.
    records: BTreeMap<i32, u64>,
    progress: ProgressBar,
}

impl Run<'_> {
    fn new(args: &Args, load: Load, topic: Topic) -> Result<Run<'_>> {
        let (name, partitions) = (&topic.name, topic.partitions.len());
        ensure!(
            args.partitions.is_none_or(|wanted| usize::from(wanted.get()) == partitions),
            "topic {name} exists with another number of partitions; leave out --partitions"
        );
        load.ensure_reaches(partitions)?;
        let plans = write::plan(&load, &topic);
        let mut records = BTreeMap::new();
        for plan in &plans {
            for &partition in &plan.partitions {
                *records.entry(partition).or_default() += plan.requests * load.records_per_batch;
            }
        }
        let (verb, times) = match load.timed {
            Timed::Writing => ("Wrote or read", 2),
            Timed::Reading { passes: reads } | Timed::Following { readers: reads } => {
                ("Wrote or read", 1 + reads as u64)
            }
            Timed::Delivery { .. } => ("Delivered", 1),
        };
        let progress = kasen_cli::progress(verb, Some(records.values().sum::<u64>().saturating_mul(times)));
        Ok(Run { args, load, topic, plans, records, progress })
    }

    async fn report(&self) -> Result<Report> {
        let pids = &self.args.broker_pid;
        let written = Tally {
            requests: self.plans.iter().map(|plan| plan.requests).sum(),
            batches: self.plans.iter().map(|plan| plan.requests * plan.partitions.len() as u64).sum(),
            records: self.records.values().sum(),
        };
        let (mut latency_ms, mut produce_latency_ms) = (None, None);
        let (read, reading) = match self.load.timed {
            Timed::Writing => {
                let ((), reading) = meter::time(pids, self.write(self.writers().await?)).await?;
                let mut tallies = Vec::new();
                for (partition, records) in self.written_partitions() {
                    let reader = Reader::open(&self.topic.name, partition, records).await?;
                    tallies.push(self.read(vec![reader], 1).await?);
                }
                (tallies.into_iter().sum(), reading)
            }
            Timed::Reading { passes } => {
                self.write(self.writers().await?).await?;
                meter::time(pids, self.read(self.readers(1).await?, passes)).await?
            }
            Timed::Following { readers } => {
                let both =
                    try_join(self.read(self.readers(readers).await?, 1), self.write(self.writers().await?));
                let ((read, ()), reading) = meter::time(pids, both).await?;
                (read, reading)
            }
            Timed::Delivery { interval } => {
                let ((read, latencies), reading) = meter::time(pids, self.deliver(interval)).await?;
                [latency_ms, produce_latency_ms] = latencies.map(Some);
                (read, reading)
            }
        };

        let timed = match self.load.timed {
            Timed::Writing | Timed::Delivery { .. } => written,
            Timed::Reading { .. } | Timed::Following { .. } => read,
        };
        let Reading { elapsed, broker_cpu, finished_at_ms } = reading;
        Ok(Report {
            workload: self.args.workload,
            seconds: elapsed.as_secs_f64(),
            finished_at_ms,
            requests: timed.requests,
            batches: timed.batches,
            records: timed.records,
            bytes: timed.records * self.load.value_bytes as u64,
            records_written: written.records,
            records_read: read.records,
            broker_cpu_seconds: broker_cpu.map(|cpu| cpu.as_secs_f64()),
            latency_ms,
            produce_latency_ms,
        })
    }

    async fn writers(&self) -> Result<Vec<Writer<'_>>> {
        try_join_all(self.plans.iter().map(Writer::open)).await
    }

    async fn write(&self, mut writers: Vec<Writer<'_>>) -> Result<()> {
        let writing = writers.iter_mut().map(|writer| {
            let batches = writer.plan.partitions.len() as u64;
            writer.write(self.load.in_flight, move |_| self.advance(batches))
        });
        try_join_all(writing).await.map(drop)
    }

    async fn read(&self, readers: Vec<Reader>, passes: usize) -> Result<Tally> {
        let read_all = async |mut reader: Reader| {
            let mut tallies = Vec::new();
            for _ in 0..passes {
                tallies.push(reader.read(|_| self.advance(1)).await?);
            }
            anyhow::Ok(tallies)
        };
        Ok(try_join_all(readers.into_iter().map(read_all)).await?.into_iter().flatten().sum())
    }

    fn advance(&self, batches: u64) {
        self.progress.inc(batches * self.load.records_per_batch);
    }

    fn written_partitions(&self) -> impl Iterator<Item = (&Partition, u64)> {
        let partitions = self.topic.partitions.iter();
        partitions.filter_map(|partition| Some((partition, *self.records.get(&partition.index)?)))
    }

    async fn readers(&self, per_partition: usize) -> Result<Vec<Reader>> {
        let wanted = (0..per_partition).flat_map(|_| self.written_partitions());
        try_join_all(wanted.map(|(partition, records)| Reader::open(&self.topic.name, partition, records)))
            .await
    }

    /// Times each record's delivery and its acknowledgement from when it was due, so that a stall counts against all
    /// that it holds up.
    async fn deliver(&self, interval: Duration) -> Result<(Tally, [Latency; 2])> {
        let mut reader = self.readers(1).await?.remove(0);
        let (plan, start) = (self.plans[0].clone(), Instant::now() + LEAD_TIME);
        let due = move |record: u64| start + interval.mul_f64(record as f64);

        // tokio's timers round up to a millisecond, so the writer sleeps on a thread of its own.
        let writing = spawn_blocking(move || {
            let mut acknowledged = Histogram::<u64>::new(3)?;
            // With one request in flight, a record's turn comes as soon as the one before has been answered.
            let mut pace = |record: u64| {
                if let Some(answered) = record.checked_sub(1) {
                    acknowledged += due(answered).elapsed().as_micros() as u64;
                }
                thread::sleep(due(record).saturating_duration_since(Instant::now()));
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { Writer::open(&plan).await?.write(1, &mut pace).await })?;
            acknowledged += due(plan.requests - 1).elapsed().as_micros() as u64;
            anyhow::Ok(acknowledged)
        });
        let mut microseconds = Histogram::<u64>::new(3)?;
        let reading = reader.read(|record| {
            microseconds += due(record).elapsed().as_micros() as u64;
            self.advance(1);
        });
        let (read, acknowledged) = try_join(reading, async { writing.await? }).await?;
        Ok((read, [&microseconds, &acknowledged].map(Latency::of)))
    }
}

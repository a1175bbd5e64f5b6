//! One run, from creating the topic to deleting it.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use hdrhistogram::Histogram;
use tokio::task::spawn_blocking;

use crate::Args;
use crate::link::Link;
use crate::meter::{self, Reading};
use crate::read::{Reader, Tally};
use crate::report::{Latency, Report};
use crate::topic::{self, Partition, Topic};
use crate::workload::{Load, Timed};
use crate::write::{self, Plan, Writer};

/// Time for the paced writer to connect before its first record is due.
const LEAD_TIME: Duration = Duration::from_millis(100);

pub async fn measure(args: &Args) -> Result<Report> {
    let load = Load::of(args)?;
    let name = args.topic.clone().unwrap_or_else(|| format!("kasen-bench-{:08x}", rand::random::<u32>()));
    let mut link = Link::open(&args.bootstrap_server).await?;
    topic::create(&mut link, &name, &load, args.replication_factor).await?;
    let report = async { Run::new(args, load, Topic::find(&mut link, &name).await?).report().await }.await;
    let deleted = if args.topic.is_none() { topic::delete(&mut link, &name).await } else { Ok(()) };
    report.and_then(|report| deleted.map(|()| report))
}

struct Run<'a> {
    args: &'a Args,
    load: Load,
    topic: Topic,
    plans: Vec<Plan>,
    /// How many records each partition is to get, by index.
    records: BTreeMap<i32, u64>,
}

impl Run<'_> {
    fn new(args: &Args, load: Load, topic: Topic) -> Run<'_> {
        let plans = write::plan(&load, &topic);
        let mut records = BTreeMap::new();
        for plan in &plans {
            for &partition in &plan.partitions {
                *records.entry(partition).or_default() += plan.requests * load.records_per_batch;
            }
        }
        Run { args, load, topic, plans, records }
    }

    async fn report(&self) -> Result<Report> {
        let pids = &self.args.broker_pid;
        let written = Tally {
            requests: self.plans.iter().map(|plan| plan.requests).sum(),
            batches: self.plans.iter().map(|plan| plan.requests * plan.partitions.len() as u64).sum(),
            records: self.records.values().sum(),
        };
        let mut latency_ms = None;
        let (read, reading) = match self.load.timed {
            Timed::Writing => {
                let ((), reading) = meter::time(pids, self.write(self.writers().await?)).await?;
                let mut tallies = Vec::new();
                for (partition, records) in self.written_partitions() {
                    tallies.push(Reader::open(&self.topic.name, partition, records).await?.read(drop).await?);
                }
                (tallies.into_iter().sum(), reading)
            }
            Timed::Reading { passes } => {
                self.write(self.writers().await?).await?;
                meter::time(pids, read(self.readers(1).await?, passes)).await?
            }
            Timed::Following { readers } => {
                let both = try_join(read(self.readers(readers).await?, 1), self.write(self.writers().await?));
                let ((read, ()), reading) = meter::time(pids, both).await?;
                (read, reading)
            }
            Timed::Delivery { interval } => {
                let ((read, latency), reading) = meter::time(pids, self.deliver(interval)).await?;
                latency_ms = Some(latency);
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
        })
    }

    async fn writers(&self) -> Result<Vec<Writer<'_>>> {
        try_join_all(self.plans.iter().map(Writer::open)).await
    }

    async fn write(&self, mut writers: Vec<Writer<'_>>) -> Result<()> {
        try_join_all(writers.iter_mut().map(|writer| writer.write(self.load.in_flight, drop))).await.map(drop)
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

    /// Times each record from when it was due, so that a stall counts against all that it holds up.
    async fn deliver(&self, interval: Duration) -> Result<(Tally, Latency)> {
        let mut reader = self.readers(1).await?.remove(0);
        let (plan, start) = (self.plans[0].clone(), Instant::now() + LEAD_TIME);
        let due = move |record: u64| start + interval.mul_f64(record as f64);

        // tokio's timers round up to a millisecond, so the writer sleeps on a thread of its own.
        let writing = spawn_blocking(move || {
            let pace = |record| thread::sleep(due(record).saturating_duration_since(Instant::now()));
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { Writer::open(&plan).await?.write(1, pace).await })
        });
        let mut microseconds = Histogram::<u64>::new(3)?;
        let reading = reader.read(|record| microseconds += due(record).elapsed().as_micros() as u64);
        let (read, ()) = try_join(reading, async { writing.await? }).await?;
        Ok((read, Latency::of(&microseconds)))
    }
}

async fn read(readers: Vec<Reader>, passes: usize) -> Result<Tally> {
    let read_all = async |mut reader: Reader| {
        let mut tallies = Vec::new();
        for _ in 0..passes {
            tallies.push(reader.read(drop).await?);
        }
        anyhow::Ok(tallies)
    };
    Ok(try_join_all(readers.into_iter().map(read_all)).await?.into_iter().flatten().sum())
}

use std::fmt;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::workload::Workload;

/// The counts cover the timed part: what was written or, for workloads that time reading, what was read.
#[derive(Debug, Serialize)]
pub struct Report {
    pub workload: Workload,
    pub seconds: f64,
    /// When the timed part ended, in milliseconds since 1970.
    pub finished_at_ms: f64,
    pub requests: u64,
    pub batches: u64,
    pub records: u64,
    /// Of the records' values, before compression.
    pub bytes: u64,
    pub records_written: u64,
    /// Counted once for each reader and pass.
    pub records_read: u64,
    pub broker_cpu_seconds: Option<f64>,
    /// Until the reader has the record, and until the writer has its acknowledgement.
    pub latency_ms: Option<Latency>,
    pub produce_latency_ms: Option<Latency>,
}

#[derive(Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Latency {
    pub(crate) fn of(microseconds: &Histogram<u64>) -> Latency {
        let at = |quantile| microseconds.value_at_quantile(quantile) as f64 / 1e3;
        Latency { p50: at(0.5), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, value: fmt::Arguments<'_>| writeln!(f, "{name:<16}{value}");
        let (megabytes, seconds) = (self.bytes as f64 / 1e6, self.seconds);
        row("Time", format_args!("{seconds:.3} s"))?;
        for (name, count) in [("Requests", self.requests), ("Records", self.records)] {
            row(name, format_args!("{count} ({:.0}/s)", count as f64 / seconds))?;
        }
        row("Values", format_args!("{megabytes:.1} MB ({:.1} MB/s)", megabytes / seconds))?;
        if let Some(cpu) = self.broker_cpu_seconds {
            row(
                "Broker CPU",
                format_args!("{cpu:.2} s ({:.1} µs/request)", cpu * 1e6 / self.requests as f64),
            )?;
        }
        for (name, latency) in
            [("Latency (ms)", &self.latency_ms), ("Produce (ms)", &self.produce_latency_ms)]
        {
            if let Some(Latency { p50, p99, p999, max }) = latency {
                row(name, format_args!("p50 {p50:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2}"))?;
            }
        }
        row("Read back", format_args!("all {} records written", self.records_written))
    }
}

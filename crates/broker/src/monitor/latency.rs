//! Histograms of how long requests and records take. Adding to one takes no lock.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kasen_wire::ApiKey;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// Each bucket ends at twice the one before, the last but one at 66 seconds.
const FIRST_BOUND_MICROS: u64 = 125;
const BUCKETS: usize = 21;
const API_KEYS: usize = 128;

pub type Counts = [u64; BUCKETS];

#[derive(Default)]
pub struct Histogram {
    counts: [AtomicU64; BUCKETS],
    micros: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        let bucket = micros.div_ceil(FIRST_BOUND_MICROS).max(1).next_power_of_two().ilog2() as usize;
        self.counts[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
    }

    pub fn counts(&self) -> Counts {
        std::array::from_fn(|bucket| self.counts[bucket].load(Relaxed))
    }

    fn snapshot(&self, api: Option<String>) -> (Option<String>, Counts, f64) {
        (api, self.counts(), self.micros.load(Relaxed) as f64 / 1e6)
    }
}

fn bound_seconds(bucket: usize) -> f64 {
    (FIRST_BOUND_MICROS << bucket) as f64 / 1e6
}

/// In milliseconds, of what was observed between two counts. Within a bucket times are taken to be spread evenly.
pub fn p99_between(before: &Counts, after: &Counts) -> Option<f32> {
    let counts = after.iter().zip(before).map(|(after, before)| (after - before) as f64);
    let mut left = 0.99 * counts.clone().sum::<f64>();
    for (bucket, count) in counts.enumerate().filter(|(_, count)| *count > 0.0) {
        if left <= count {
            let (high, width) = (bound_seconds(bucket), bound_seconds(bucket.saturating_sub(1)));
            return Some((1000.0 * (high - width * (1.0 - left / count))) as f32);
        }
        left -= count;
    }
    None
}

pub struct Latencies {
    requests: Box<[Histogram]>,
    pub end_to_end: Histogram,
}

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies {
            requests: (0..API_KEYS).map(|_| Histogram::default()).collect(),
            end_to_end: Histogram::default(),
        }
    }
}

impl Latencies {
    pub fn of(&self, api: ApiKey) -> &Histogram {
        &self.requests[api.code() as usize % API_KEYS]
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let apis = ApiKey::ALL.iter().copied();
        let requests = apis.map(|api| self.of(api).snapshot(Some(format!("{api:?}"))));
        let used = requests.filter(|(_, counts, _)| counts.iter().any(|count| *count > 0)).collect();
        registry.register_collector(Box::new(Histograms {
            name: "kasen_request_seconds",
            help: "From reading a request until its response is ready.",
            all: used,
        }));
        registry.register_collector(Box::new(Histograms {
            name: "kasen_end_to_end_seconds",
            help: "From appending a batch until the first consumer asks for what follows it.",
            all: vec![self.end_to_end.snapshot(None)],
        }));
    }
}

#[derive(Debug)]
struct Histograms {
    name: &'static str,
    help: &'static str,
    all: Vec<(Option<String>, Counts, f64)>,
}

impl Collector for Histograms {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(self.name, self.help, None, MetricType::Histogram)?;
        self.all.iter().try_for_each(|(api, counts, sum)| {
            let bound = |bucket| if bucket == BUCKETS - 1 { f64::INFINITY } else { bound_seconds(bucket) };
            let (buckets, count) =
                (Vec::from_iter((0..BUCKETS).map(|it| (bound(it), counts[it]))), counts.iter().sum());
            match api {
                Some(api) => {
                    let labels = [("api", api.as_str())];
                    metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(*sum, count, &buckets, None)
                }
                None => metric.encode_histogram::<NoLabelSet>(*sum, count, &buckets, None),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentile_lies_in_the_bucket_of_the_slowest_hundredth() {
        let histogram = Histogram::default();
        histogram.observe(Duration::from_secs(3600));
        let before = histogram.counts();
        assert_eq!(p99_between(&before, &before), None);
        for (count, micros) in [(980, 0), (15, 3000), (5, 900_000)] {
            (0..count).for_each(|_| histogram.observe(Duration::from_micros(micros)));
        }
        assert!((2.0..=4.0).contains(&p99_between(&before, &histogram.counts()).unwrap()));
    }
}

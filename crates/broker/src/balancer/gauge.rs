//! Turns the brokers' samples into loads that are steady enough to plan on.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_metadata::balance::{Key, Load};

use super::loads::ReportLoads;

#[derive(Default)]
pub struct Gauge(BTreeMap<Key, Estimate>);

#[derive(Clone, Copy, Default)]
struct Estimate {
    bytes: f64,
    /// Sums in which older samples count for less, and the seconds that they cover, counted likewise.
    written: f64,
    read: f64,
    seconds: f64,
}

impl Gauge {
    /// What is older than `memory` has lost most of its weight.
    pub fn absorb<'a>(&mut self, reports: impl Iterator<Item = &'a ReportLoads>, memory: Duration) {
        let mut samples: BTreeMap<Key, Estimate> = BTreeMap::new();
        for report in reports {
            for (key, sample) in &report.replicas {
                let all = samples.entry(*key).or_default();
                // One size for all replicas, so that a move does not change what the partition weighs.
                all.bytes = all.bytes.max(sample.bytes as f64);
                if !report.elapsed.is_zero() {
                    all.written += sample.written as f64;
                    all.read += sample.read as f64;
                    all.seconds = all.seconds.max(report.elapsed.as_secs_f64());
                }
            }
        }
        for (key, new) in samples {
            let kept = memory.as_secs_f64() / (memory.as_secs_f64() + new.seconds);
            let estimate = self.0.entry(key).or_default();
            // Retention takes a segment at a time, so a log is weighed by its recent peak.
            estimate.bytes = new.bytes + (estimate.bytes - new.bytes).max(0.0) * kept;
            estimate.written = estimate.written * kept + new.written;
            estimate.read = estimate.read * kept + new.read;
            estimate.seconds = estimate.seconds * kept + new.seconds;
        }
    }

    /// Forgets the partitions that no longer exist. Traffic is spread over at least `shortest`.
    pub fn loads(&mut self, shortest: Duration, exists: impl Fn(Key) -> bool) -> BTreeMap<Key, Load> {
        self.0.retain(|&key, _| exists(key));
        let load = |&Estimate { bytes, written, read, seconds }| {
            let rate = |sum: f64| (sum / shortest.as_secs_f64().max(seconds)) as u64;
            Load { bytes: bytes as u64, written_per_second: rate(written), read_per_second: rate(read) }
        };
        self.0.iter().map(|(&key, estimate)| (key, load(estimate))).collect()
    }
}

#[cfg(test)]
mod tests {
    use kasen_wire::{NodeId, TopicId};

    use super::*;
    use crate::balancer::loads::Sample;

    const KEY: Key = (TopicId::ZERO, 0);

    fn after(gauge: &mut Gauge, seconds: u64, samples: &[Sample]) -> Load {
        let elapsed = Duration::from_secs(seconds);
        let report =
            |&it| ReportLoads { node: NodeId(1), survey: 1, elapsed, room: 0, replicas: vec![(KEY, it)] };
        gauge.absorb(Vec::from_iter(samples.iter().map(report)).iter(), Duration::from_secs(900));
        gauge.loads(Duration::from_secs(10), |_| true)[&KEY]
    }

    #[test]
    fn a_burst_or_a_dropped_segment_hardly_shows_but_a_lasting_change_does() {
        let mut gauge = Gauge::default();
        let replicas = [
            Sample { bytes: 2000, written: 30_000, read: 3000 },
            Sample { bytes: 10, written: 0, read: 3000 },
        ];
        let steady = Load { bytes: 2000, written_per_second: 100, read_per_second: 20 };
        assert_eq!(after(&mut gauge, 300, &replicas), steady);

        let jolted = after(&mut gauge, 1, &[Sample { bytes: 1000, written: 1000, read: 0 }]);
        assert!(jolted.bytes > 1990 && jolted.written_per_second < 105, "{jolted:?}");

        let quiet = [Sample { bytes: 1000, ..Sample::default() }];
        (0..30).for_each(|_| _ = after(&mut gauge, 300, &quiet));
        assert_eq!(after(&mut gauge, 300, &quiet), Load { bytes: 1000, ..Load::default() });
        assert!(gauge.loads(Duration::MAX, |_| false).is_empty());
    }

    #[test]
    fn a_short_first_sample_is_not_taken_for_the_rate() {
        let load = after(&mut Gauge::default(), 1, &[Sample { written: 1000, ..Sample::default() }]);
        assert_eq!(load.written_per_second, 100);
    }
}

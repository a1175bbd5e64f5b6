//! Connections that fetch, check and count.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use kasen_wire::messages::FetchRequest;
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::records::batches;
use tokio::time::Instant;

use crate::link::{FETCH_VERSION, Link, PATIENCE};
use crate::topic::Partition;

const FETCH_BYTES: i32 = 1 << 20;
const MAX_WAIT_MS: i32 = 500;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: u64,
    pub batches: u64,
    pub records: u64,
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |sum, tally| Tally {
            requests: sum.requests + tally.requests,
            batches: sum.batches + tally.batches,
            records: sum.records + tally.records,
        })
    }
}

/// Reads what the run writes to one partition.
pub struct Reader {
    link: Link,
    request: FetchRequest,
    offsets: Range<i64>,
}

impl Reader {
    pub async fn open(topic: &str, partition: &Partition, records: u64) -> Result<Reader> {
        let wanted = FetchPartition {
            partition: partition.index,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let request = FetchRequest {
            max_wait_ms: MAX_WAIT_MS,
            min_bytes: 1,
            max_bytes: FETCH_BYTES,
            topics: vec![FetchTopic {
                topic: topic.to_owned(),
                partitions: vec![wanted],
                ..Default::default()
            }],
            ..Default::default()
        };
        let offsets = partition.start..partition.start.saturating_add_unsigned(records);
        Ok(Reader { link: Link::open(&partition.leader).await?, request, offsets })
    }

    /// Fails unless the partition holds just the expected records, in sound batches. Calls `on_batch`
    /// with the number of each batch as it arrives.
    pub async fn read(&mut self, mut on_batch: impl FnMut(u64)) -> Result<Tally> {
        let Range { start: mut next, end } = self.offsets;
        let mut tally = Tally::default();
        let mut last_progress = Instant::now();
        while next < end {
            self.request.topics[0].partitions[0].fetch_offset = next;
            let response = self.link.call(FETCH_VERSION, &self.request).await?;
            tally.requests += 1;
            let data = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
            let data = data.with_context(|| format!("cannot read back: {}", response.error_code))?;
            let index = data.partition_index;
            ensure!(!data.error_code.is_error(), "cannot read back partition {index}: {}", data.error_code);
            ensure!(
                data.high_watermark <= end,
                "partition {index} holds more than was written to it; is another producer using the topic?"
            );

            let records = data.records.map(|records| records.into_bytes()).unwrap_or_default();
            for batch in batches(&records) {
                let batch = batch.and_then(|batch| batch.verify_checksum().map(|()| batch));
                let batch =
                    batch.with_context(|| format!("partition {index} is damaged at offset {next}"))?;
                ensure!(batch.base_offset().0 == next, "partition {index} has no batch at offset {next}");
                on_batch(tally.batches);
                next += i64::from(batch.record_count());
                tally.batches += 1;
                tally.records += batch.record_count() as u64;
                last_progress = Instant::now();
            }
            ensure!(last_progress.elapsed() < PATIENCE, "partition {index} ends at offset {next}, not {end}");
        }
        Ok(tally)
    }
}

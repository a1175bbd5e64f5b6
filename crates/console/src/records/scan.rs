//! Finding the first records, or the last, of several partitions in the order of their times.
//!
//! Each partition is read in windows that grow, and only for as long as it could still add to the answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use kasen_client::{Client, ConsumerConfig, ConsumerRecord, Offset, Timestamp, TopicPartition};
use kasen_formats::json;
use kasen_inspect::span::{Span, UntilEnd, reader};
use memchr::memmem;
use tokio::time::{Instant, timeout_at};

use super::{MAX_SCAN_BYTES, MAX_SCAN_RECORDS, MAX_SCAN_TIME};
use crate::Result;
use crate::decoding::{Decoded, Decoder};

const MAX_FIRST_WINDOW: usize = 64;
const MAX_WINDOW: usize = 16_384;

pub struct Scan<'a> {
    pub is_backward: bool,
    pub limit: usize,
    pub filter: Option<&'a str>,
    pub lanes: BTreeMap<TopicPartition, Lane>,
    pub scanned: usize,
    /// Whether a limit ended it early.
    pub is_cut: bool,
    bytes: usize,
}

pub struct Lane {
    pub unread: Span,
    /// In the direction of the scan.
    pub matches: Vec<ConsumerRecord>,
    /// The time of the farthest record that was read.
    edge: Option<Timestamp>,
}

impl<'a> Scan<'a> {
    pub fn new(
        spans: &BTreeMap<TopicPartition, Span>,
        is_backward: bool,
        limit: usize,
        filter: Option<&'a str>,
    ) -> Self {
        let lane = |unread: &Span| Lane { unread: *unread, matches: Vec::new(), edge: None };
        let lanes = spans.iter().map(|(partition, span)| (partition.clone(), lane(span))).collect();
        Scan { is_backward, limit, filter, lanes, scanned: 0, is_cut: false, bytes: 0 }
    }

    pub async fn run(
        &mut self,
        client: &Client,
        config: &ConsumerConfig,
        decoder: &mut Decoder<'_>,
    ) -> Result<()> {
        let deadline = Instant::now() + MAX_SCAN_TIME;
        let mut size = self.limit.div_ceil(self.lanes.len().max(1)).min(MAX_FIRST_WINDOW) + 1;
        loop {
            let windows = self.windows(size as i64);
            self.is_cut |= !windows.is_empty() && self.is_spent(deadline);
            if windows.is_empty() || self.is_cut {
                return Ok(());
            }
            self.read(client, config, &windows, decoder, deadline).await?;
            size = (size * 4).min(MAX_WINDOW);
        }
    }

    /// The answer so far, in the direction of the scan. Within a partition, offsets decide.
    pub fn picks(&self) -> impl Iterator<Item = &ConsumerRecord> {
        let is_first = |a: &&ConsumerRecord, b: &&ConsumerRecord| {
            ((a.timestamp, a.partition.partition) < (b.timestamp, b.partition.partition)) != self.is_backward
        };
        self.lanes.values().map(|lane| lane.matches.iter()).kmerge_by(is_first).take(self.limit)
    }

    fn is_spent(&self, deadline: Instant) -> bool {
        self.scanned >= MAX_SCAN_RECORDS || self.bytes >= MAX_SCAN_BYTES || Instant::now() >= deadline
    }

    fn windows(&self, size: i64) -> BTreeMap<TopicPartition, Span> {
        let taken = self.picks().map(|it| it.partition.partition).counts();
        let last = self.picks().nth(self.limit - 1).map(|it| it.timestamp);
        let is_past = |(edge, last)| if self.is_backward { edge <= last } else { edge >= last };
        let wanted = self.lanes.iter().filter(|(partition, lane)| {
            let is_used_up = taken.get(&partition.partition).unwrap_or(&0) == &lane.matches.len();
            is_used_up
                && !lane.unread.is_empty()
                && lane.matches.len() < self.limit
                && !lane.edge.zip(last).is_some_and(is_past)
        });
        let window = |it: Span| match self.is_backward {
            true => Span { start: it.clamp(Offset(it.end.0 - size)), ..it },
            false => Span { end: it.clamp(Offset(it.start.0.saturating_add(size))), ..it },
        };
        wanted.map(|(partition, lane)| (partition.clone(), window(lane.unread))).collect()
    }

    async fn read(
        &mut self,
        client: &Client,
        config: &ConsumerConfig,
        windows: &BTreeMap<TopicPartition, Span>,
        decoder: &mut Decoder<'_>,
        deadline: Instant,
    ) -> Result<()> {
        let (mut consumer, mut until_end) =
            (reader(client, config.clone(), windows)?, UntilEnd::new(client, windows));
        let mut seen = BTreeSet::new();
        'reading: loop {
            // It is later than the scan's own, so that what has been asked for may still arrive.
            let Ok(polled) =
                timeout_at(deadline + Duration::from_secs(1), until_end.poll(&mut consumer)).await
            else {
                self.is_cut = true;
                break;
            };
            let Some(records) = polled? else { break };
            for record in records {
                self.is_cut = self.scanned > 0 && self.is_spent(deadline);
                if self.is_cut {
                    break 'reading;
                }
                let headers = record.headers.iter().flat_map(|it| [Some(&it.key), it.value.as_ref()]);
                let parts = [record.key.as_ref(), record.value.as_ref()].into_iter().chain(headers);
                self.bytes +=
                    parts.flatten().map(|it| it.len() + size_of::<kasen_client::Bytes>()).sum::<usize>();
                self.scanned += 1;
                let is_match = matches(self.filter, &record, decoder).await;
                let Some(lane) = self.lanes.get_mut(&record.partition) else { continue };
                if seen.insert(record.partition.partition) || !self.is_backward {
                    lane.edge = Some(record.timestamp);
                }
                if !self.is_backward {
                    lane.unread.start = Offset(record.offset.0 + 1);
                }
                lane.matches.extend(is_match.then_some(record));
            }
        }
        for (partition, lane) in &mut self.lanes {
            let Some(window) = windows.get(partition) else { continue };
            if self.is_backward {
                lane.matches.sort_by_key(|it| std::cmp::Reverse(it.offset));
                lane.matches.truncate(self.limit);
                lane.unread.end = window.start;
            } else if !self.is_cut {
                // Markers and compacted gaps are passed too.
                lane.unread.start = window.end;
            }
        }
        Ok(())
    }
}

async fn matches(filter: Option<&str>, record: &ConsumerRecord, decoder: &mut Decoder<'_>) -> bool {
    let Some(filter) = filter else { return true };
    let contains = |bytes: &[u8]| memmem::find(bytes, filter.as_bytes()).is_some();
    for bytes in [&record.key, &record.value].into_iter().flatten() {
        let is_found = match decoder.decode(bytes).await.map(Decoded::value) {
            Some(Ok(value)) => contains(json::encode(&value).as_bytes()),
            _ => contains(bytes),
        };
        if is_found {
            return true;
        }
    }
    record.headers.iter().any(|it| contains(&it.key) || it.value.as_deref().is_some_and(contains))
}

//! One answer's worth of records, as text.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_client::{Client, ConsumerConfig, ConsumerRecord, Offset, Timestamp, TopicPartition};
use kasen_inspect::span::{Span, readable_spans, reader};
use serde::Serialize;
use tokio::time::Instant;

use super::choice::{Choice, Cursor, Start};
use super::scan::Scan;
use super::{MAX_SCAN_RECORDS, letters, reading};
use crate::call::Call;
use crate::decoding::{Decoder, Shown, as_text, cut};
use crate::{Result, connect};

/// How much an answer may hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub records: usize,
    pub text_bytes: usize,
    /// Of one key or value.
    pub part_bytes: usize,
}

#[derive(Serialize)]
pub struct Page {
    /// The oldest first.
    pub records: Vec<Row>,
    scanned: usize,
    next: Cursor,
    is_at_end: bool,
    /// Whether it has fewer than were asked for because it met a limit.
    pub is_cut: bool,
}

#[derive(Serialize)]
pub struct Row {
    pub partition: i32,
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Shown>,
    pub value: Option<Shown>,
    pub headers: Vec<HeaderRow>,
    dead_letter_of: Option<String>,
}

#[derive(Serialize)]
pub struct HeaderRow {
    key: String,
    value: Option<String>,
}

pub async fn read(call: &Call, choice: Choice, room: Room) -> Result<Page> {
    let Choice { partition, mut start, filter, limit, wait } = choice;
    let partitions = call.partitions(&call.topic, partition.as_ref().map(std::slice::from_ref)).await?;
    let (client, config, admin) = (connect(&call.node.link)?, reading(call)?, &call.node.admin);
    let (mut decoder, deadline, mut scanned) = (Decoder::new(call), Instant::now() + wait, 0);
    loop {
        let mut spans = readable_spans(admin, &partitions, config.isolation).await?;
        start.narrow(admin, &mut spans).await?;
        let mut scan = Scan::new(&spans, start == Start::Newest, limit, filter.as_deref());
        scan.run(&client, &config, &mut decoder).await?;
        scanned += scan.scanned;
        let page = Page { scanned, ..lay_out(&scan, &spans, room, &mut decoder).await };
        let is_done = !page.records.is_empty() || page.is_cut || scanned >= MAX_SCAN_RECORDS;
        if is_done || !await_more(&client, config.clone(), spans, deadline).await? {
            return Ok(page);
        }
        start = Start::Cursor(page.next);
    }
}

async fn lay_out(
    scan: &Scan<'_>,
    spans: &BTreeMap<TopicPartition, Span>,
    room: Room,
    decoder: &mut Decoder<'_>,
) -> Page {
    let picks = Vec::from_iter(scan.picks());
    let (mut records, mut bytes, mut taken) = (Vec::new(), 0, BTreeMap::<i32, usize>::new());
    for record in &picks {
        if bytes >= room.text_bytes {
            break;
        }
        let row = Row::of(record, room.part_bytes, decoder).await;
        bytes += row.text_bytes();
        *taken.entry(row.partition).or_default() += 1;
        records.push(row);
    }
    let (mut next, mut is_at_end) = (BTreeMap::new(), true);
    for (partition, lane) in &scan.lanes {
        let left = lane.matches.get(taken.get(&partition.partition).copied().unwrap_or(0));
        let end = spans[partition].end;
        let offset = if scan.is_backward { end } else { left.map_or(lane.unread.start, |it| it.offset) };
        next.insert(partition.partition, offset);
        is_at_end &= offset >= end;
    }
    if scan.is_backward {
        records.reverse();
    }
    let is_cut = scan.is_cut || records.len() < picks.len();
    Page { records, scanned: scan.scanned, next: Cursor(next), is_at_end, is_cut }
}

/// Whether anything came after the spans' ends in time.
async fn await_more(
    client: &Client,
    mut config: ConsumerConfig,
    mut spans: BTreeMap<TopicPartition, Span>,
    deadline: Instant,
) -> Result<bool> {
    let wait = deadline.saturating_duration_since(Instant::now());
    if wait.is_zero() {
        return Ok(false);
    }
    spans.values_mut().for_each(|span| span.start = span.end);
    config.fetch_max_wait = wait.min(Duration::from_secs(1));
    // Its last fetches are still waiting when it ends, and the scan must not queue behind them.
    Ok(!reader(&client.isolated(), config, &spans)?.poll_batches(wait).await?.is_empty())
}

impl Row {
    async fn of(record: &ConsumerRecord, part_bytes: usize, decoder: &mut Decoder<'_>) -> Row {
        let text = |bytes: &[u8]| {
            let mut text = as_text(bytes).map_or_else(|| kasen_inspect::printable(bytes), String::from);
            cut(&mut text, part_bytes);
            text
        };
        let headers = record
            .headers
            .iter()
            .map(|it| HeaderRow { key: text(&it.key), value: it.value.as_deref().map(text) });
        let mut row = Row {
            partition: record.partition.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: None,
            value: None,
            headers: headers.collect(),
            dead_letter_of: letters::origin(record).map(|it| it.topic.to_owned()),
        };
        for (bytes, shown) in [(&record.key, &mut row.key), (&record.value, &mut row.value)] {
            if let Some(bytes) = bytes {
                *shown = Some(decoder.show(bytes, part_bytes).await);
            }
        }
        row
    }

    fn text_bytes(&self) -> usize {
        let header =
            |it: &HeaderRow| size_of::<HeaderRow>() + it.key.len() + it.value.as_ref().map_or(0, String::len);
        self.key
            .iter()
            .chain(&self.value)
            .map(|it| it.text.len())
            .chain(self.headers.iter().map(header))
            .sum()
    }
}

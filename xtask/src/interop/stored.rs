//! What a broker wrote to disk. Clients turn compression and idempotence off in silence when they
//! dislike the broker's API versions, and only the stored batches tell.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::broker::Broker;

/// The codecs, in the order of their numbers in a batch's attributes.
pub const CODECS: &[&str] = &["none", "gzip", "snappy", "lz4", "zstd"];

pub fn first_segment(broker: &Broker, topic: &str, partition: i32) -> PathBuf {
    broker.log_dir().join(format!("{topic}-{partition}/00000000000000000000.log"))
}

/// Checks that partition 0 uses `codec` and no other. A client may leave a batch that would not shrink as it is.
pub fn ensure_codec(broker: &Broker, topic: &str, codec: &str) -> Result<()> {
    let found: Vec<_> = batches(broker, topic)?.iter().map(|batch| batch.codec).collect();
    ensure!(
        found.contains(&codec) && found.iter().all(|&found| found == codec || found == "none"),
        "expected batches stored as {codec}, but found {found:?}"
    );
    Ok(())
}

/// Checks that every batch in partition 0 carries a producer id, or that none does.
pub fn ensure_idempotent(broker: &Broker, topic: &str, idempotent: bool) -> Result<()> {
    let ids: Vec<_> = batches(broker, topic)?.iter().map(|batch| batch.producer_id).collect();
    ensure!(
        !ids.is_empty() && ids.iter().all(|&id| (id >= 0) == idempotent),
        "expected idempotence to be {idempotent}, but the stored batches have producer ids {ids:?}"
    );
    Ok(())
}

struct Batch {
    codec: &'static str,
    producer_id: i64,
}

fn batches(broker: &Broker, topic: &str) -> Result<Vec<Batch>> {
    const LENGTH: usize = 8;
    const AFTER_LENGTH: usize = 12;
    const ATTRIBUTES: usize = 21;
    const PRODUCER_ID: usize = 43;

    let path = first_segment(broker, topic, 0);
    let segment = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut batches, mut start) = (Vec::new(), 0);
    while start < segment.len() {
        let attributes = u16::from_be_bytes(field(&segment, start + ATTRIBUTES)?);
        batches.push(Batch {
            codec: CODECS
                .get(usize::from(attributes & 0b111))
                .context("a stored batch has an unknown codec")?,
            producer_id: i64::from_be_bytes(field(&segment, start + PRODUCER_ID)?),
        });
        start += AFTER_LENGTH + u32::from_be_bytes(field(&segment, start + LENGTH)?) as usize;
    }
    Ok(batches)
}

fn field<const N: usize>(segment: &[u8], at: usize) -> Result<[u8; N]> {
    segment.get(at..).and_then(<[u8]>::first_chunk).copied().context("the segment ends inside a batch")
}

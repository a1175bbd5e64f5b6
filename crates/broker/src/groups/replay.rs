//! Rebuilding a shard from its log.

use kasen_coordinator::{Record, RecordError, Shard};
use kasen_log::{Log, LogError};
use kasen_wire::Offset;
use kasen_wire::records::{BatchError, batches};

const READ_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("at offset {0}, {1}")]
    Batch(Offset, BatchError),
    #[error("at offset {0}, {1}")]
    Record(Offset, RecordError),
    #[error("the log ends at offset {end}, but has nothing to read at {from}")]
    Missing { from: Offset, end: Offset },
}

/// Replays the whole log, which must all be committed. Nothing is skipped: a missing record could bring
/// back an older offset, or a member that was fenced.
pub async fn replay(log: &Log) -> Result<Shard, LoadError> {
    let end = log.offsets().end;
    let (mut shard, mut scratch, mut next) = (Shard::default(), Vec::new(), log.offsets().start);
    while next < end {
        let bytes = log.read_bytes(next, end, READ_BYTES).await?;
        if bytes.is_empty() {
            // Compaction keeps the last batch of every segment, so this is no gap of its making.
            return Err(LoadError::Missing { from: next, end });
        }
        next = apply(&mut shard, &bytes, next, &mut scratch)?;
        tokio::task::yield_now().await;
    }
    Ok(shard)
}

/// Applies the batches that were read at `from`, and returns where to read next.
fn apply(shard: &mut Shard, bytes: &[u8], from: Offset, scratch: &mut Vec<u8>) -> Result<Offset, LoadError> {
    let mut next = from;
    for batch in batches(bytes) {
        let damaged = move |error| LoadError::Batch(next, error);
        let batch = batch.map_err(damaged)?;
        batch.verify_checksum().map_err(damaged)?;
        for record in batch.records(scratch).map_err(damaged)? {
            let record = record.map_err(damaged)?;
            let decoded = Record::decode(record.key.unwrap_or_default(), record.value);
            shard.apply(decoded.map_err(|error| LoadError::Record(record.offset, error))?);
        }
        next = batch.next_offset();
    }
    if next > from { Ok(next) } else { Err(LoadError::Batch(from, BatchError::Truncated)) }
}

//! Whether two clusters hold the same batch.
//!
//! A copy has other leader epochs than its source, so only the contents can show that the logs agree. Either side
//! may have compacted the batch, which keeps its offsets and its producer.

use std::cmp::Ordering;

use kasen_wire::records::{Batch, BatchError};

#[derive(Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    Different,
    /// The source has compacted it away.
    Unknown,
}

/// `theirs` is the source's first batch that reaches the last offset of `ours`.
pub fn compare(ours: &Batch, theirs: &Batch) -> Result<Likeness, BatchError> {
    if theirs.base_offset() > ours.last_offset() {
        return Ok(Likeness::Unknown);
    }
    let outline = |batch: &Batch| {
        (
            batch.base_offset(),
            batch.last_offset(),
            batch.producer(),
            batch.base_sequence(),
            batch.is_control(),
        )
    };
    theirs.verify_checksum()?;
    let is_same = outline(ours) == outline(theirs) && (ours.crc() == theirs.crc() || agree(ours, theirs)?);
    Ok(if is_same { Likeness::Same } else { Likeness::Different })
}

/// In the records that both still have.
fn agree(ours: &Batch, theirs: &Batch) -> Result<bool, BatchError> {
    let (mut our_scratch, mut their_scratch) = (Vec::new(), Vec::new());
    let (mut ours, mut theirs) = (ours.records(&mut our_scratch)?, theirs.records(&mut their_scratch)?);
    let mut pair = (ours.next().transpose()?, theirs.next().transpose()?);
    while let (Some(our), Some(their)) = pair {
        match our.offset.cmp(&their.offset) {
            Ordering::Equal if our != their => return Ok(false),
            Ordering::Less | Ordering::Equal => pair.0 = ours.next().transpose()?,
            Ordering::Greater => pair.1 = theirs.next().transpose()?,
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use kasen_wire::records::{BatchBuilder, BatchHeader, BatchOptions, HEADER_BYTES};
    use kasen_wire::{Offset, Timestamp};

    use super::*;

    /// One record for each letter, of which compaction has removed those that are a `-`.
    fn batch(base: i64, values: &str) -> Vec<u8> {
        let mut whole = BatchBuilder::new(BatchOptions::default());
        for value in values.bytes() {
            whole.push(Timestamp(5), Some(b"k"), Some(&[value]), &[]);
        }
        let mut bytes = whole.finish();
        let mut header = BatchHeader::parse(&bytes).unwrap();
        header.set_base_offset(Offset(base));
        bytes[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        let (whole, mut scratch) = (Batch::parse(&bytes).unwrap(), Vec::new());
        let mut thinned = BatchBuilder::new(BatchOptions::like(&whole));
        let records = whole.records(&mut scratch).unwrap().map(Result::unwrap);
        records.filter(|record| record.value != Some(b"-")).for_each(|record| thinned.push_record(&record));
        thinned.finish()
    }

    #[test]
    fn batches_are_the_same_if_only_compaction_parts_them() {
        use Likeness::*;
        let ours = batch(10, "ab-d");
        for (base, theirs, expected) in [
            (10, "ab-d", Same),
            (10, "abcd", Same),
            (10, "-bc-", Same),
            (10, "----", Same),
            (10, "ab-x", Different),
            (10, "-xc-", Different),
            (10, "ab-de", Different),
            (13, "d", Different),
            (14, "e", Unknown),
        ] {
            let found = compare(&Batch::parse(&ours).unwrap(), &Batch::parse(&batch(base, theirs)).unwrap());
            assert_eq!(found.unwrap(), expected, "{theirs} at {base}");
        }
    }
}

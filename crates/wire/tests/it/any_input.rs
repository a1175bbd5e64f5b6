//! What must hold for any bytes at all. The fuzzers in `fuzz/` and the plain tests both call this.

use bytes::Bytes;
use kasen_wire::records::{Batch, BatchBuilder, BatchOptions, HEADER_BYTES, batches, check_produced};
use kasen_wire::{ApiKey, Decoder, Encoder, Message, Request, RequestHeader, Timestamp, Visitor};

/// Reads `frame` as a request, and what follows its header also as the response.
pub fn codec(frame: &[u8]) {
    let mut input = Decoder::new(Bytes::copy_from_slice(frame));
    let Ok(header) = RequestHeader::decode(&mut input) else { return };
    if let Some(key) =
        ApiKey::from_i16(header.api_key).filter(|key| key.versions().contains(&header.api_version))
    {
        key.visit(BothHalves {
            body: Bytes::copy_from_slice(input.remaining()),
            version: header.api_version,
        });
    }
}

struct BothHalves {
    body: Bytes,
    version: i16,
}

impl Visitor for BothHalves {
    type Output = ();

    fn visit<R: Request>(self) {
        for recode in [recode::<R>, recode::<R::Response>] {
            if let Some(canonical) = recode(self.body.clone(), self.version) {
                assert_eq!(recode(canonical.clone(), self.version), Some(canonical));
            }
        }
    }
}

fn recode<M: Message>(bytes: Bytes, version: i16) -> Option<Bytes> {
    let mut out = Encoder::default();
    M::decode(&mut Decoder::new(bytes), version).ok()?.encode(&mut out, version);
    Some(out.bytes.into())
}

/// Reads `bytes` as batches: as they are, and as one batch whose length and checksum are right.
pub fn batch(bytes: &[u8]) {
    for bytes in [bytes, &sealed(bytes.to_vec())] {
        if let Ok((batch, scan)) = check_produced(bytes) {
            assert_eq!(batch.scan(), Ok(scan));
        }
        batches(bytes).flatten().for_each(scan_agrees_with_records);
    }
}

/// Mends the length and the checksum, which would otherwise hide every other fault.
pub fn sealed(mut batch: Vec<u8>) -> Vec<u8> {
    if batch.len() >= HEADER_BYTES {
        let (length, checksum) = (batch.len() as u32 - 12, crc_fast::crc32_iscsi(&batch[21..]));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
    batch
}

fn scan_agrees_with_records(batch: Batch) {
    let mut scratch = Vec::new();
    let records: Result<Vec<_>, _> = batch.records(&mut scratch).and_then(Iterator::collect);
    let Ok(scan) = batch.scan() else { return };
    let records = records.expect("the scan accepted these records");
    assert_eq!(scan.record_count as usize, records.len());
    assert_eq!(
        scan.first_keyless,
        records.iter().position(|record| record.key.is_none()).map(|at| at as i32)
    );

    let options = BatchOptions::like(&batch);
    if options.log_append_time.is_none() {
        let newest = records.iter().map(|record| record.timestamp).fold(Timestamp::NONE, Timestamp::max);
        assert_eq!(scan.max_timestamp, newest);
    }
    let mut builder = BatchBuilder::new(options);
    records.iter().for_each(|record| builder.push_record(record));
    let rebuilt = builder.finish();
    let rebuilt = Batch::parse(&rebuilt).expect("a built batch parses");
    assert_eq!(rebuilt.scan().map(|scan| scan.record_count), Ok(scan.record_count));
    let mut scratch = Vec::new();
    let copies = rebuilt.records(&mut scratch).expect("a built batch inflates").flatten();
    assert!(copies.eq(records));
}

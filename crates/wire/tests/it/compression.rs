//! The framings that other people's producers use, and data that inflates too far.

use std::io::Write;

use kasen_wire::records::*;
use kasen_wire::{ErrorCode, Timestamp};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::any_input::sealed;

/// Spans several blocks of every codec, of which some compress and some do not.
fn large_batch(options: BatchOptions) -> Vec<u8> {
    let noise = (0..20_000_u32).flat_map(|n| crc_fast::crc32_iscsi(n.to_string().as_bytes()).to_le_bytes());
    let text = (0..9000).flat_map(|n| format!("record {}", n * n % 977).into_bytes());
    let mut builder = BatchBuilder::new(options);
    builder.push(Timestamp(1), None, Some(&noise.collect::<Vec<u8>>()), &[]);
    builder.push(Timestamp(2), None, Some(&text.collect::<Vec<u8>>()), &[]);
    builder.finish()
}

fn with_body(plain_batch: &[u8], compression: Compression, body: &[u8]) -> Vec<u8> {
    let mut batch = [&plain_batch[..HEADER_BYTES], body].concat();
    batch[22] = compression as u8;
    sealed(batch)
}

fn lz4(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_framing_inflates_whole_and_fails_when_cut() {
    let original = large_batch(BatchOptions::default());
    let plain = &original[HEADER_BYTES..];
    let built =
        |compression| large_batch(BatchOptions { compression, ..Default::default() }).split_off(HEADER_BYTES);
    let checked =
        FrameInfo::new().block_checksums(true).content_checksum(true).content_size(Some(plain.len() as u64));
    let mut cases = vec![
        ("raw snappy", Compression::Snappy, snap::raw::Encoder::new().compress_vec(plain).unwrap()),
        ("two gzip members", Compression::Gzip, [gzip(&plain[..99]), gzip(&plain[99..])].concat()),
        ("zstd of unstated size", Compression::Zstd, zstd::encode_all(plain, 1).unwrap()),
        ("lz4 with every check", Compression::Lz4, lz4(checked, plain)),
        (
            "lz4 with large blocks",
            Compression::Lz4,
            lz4(FrameInfo::new().block_size(BlockSize::Max4MB), plain),
        ),
    ];
    cases.extend(Compression::ALL[1..].iter().map(|&codec| (codec.name(), codec, built(codec))));
    for (name, codec, body) in cases {
        let whole = with_body(&original, codec, &body);
        let batch = Batch::parse(&whole).unwrap();
        assert_eq!(batch.records(&mut Vec::new()).map(|records| records.flatten().count()), Ok(2), "{name}");
        assert!(batch.inflate().unwrap().unwrap() == plain, "{name}");
        let cut = with_body(&original, codec, &body[..body.len() - 1]);
        assert_eq!(check_produced(&cut).err(), Some(BatchError::Inflate(codec)), "{name}");
    }
}

#[test]
fn snappy_is_written_in_the_framing_that_java_writes() {
    let batch = large_batch(BatchOptions { compression: Compression::Snappy, ..Default::default() });
    assert!(batch[HEADER_BYTES..].starts_with(b"\x82SNAPPY\0"));
}

#[test]
fn lz4_that_a_consumer_would_reject_is_refused() {
    let original = large_batch(BatchOptions::default());
    let plain = &original[HEADER_BYTES..];
    let flipped = |mut body: Vec<u8>, at: usize| {
        body[at] ^= 1;
        body
    };
    let small = || FrameInfo::new().block_size(BlockSize::Max64KB);
    let cases = [
        ("linked blocks", lz4(small().block_mode(BlockMode::Linked), plain)),
        ("a bad descriptor checksum", flipped(lz4(small(), plain), 6)),
        ("a bad block checksum", flipped(lz4(small().block_checksums(true), plain), 1000)),
        ("a bad content checksum", flipped(lz4(small().content_checksum(true), plain), 1000)),
    ];
    for (name, body) in cases {
        let batch = with_body(&original, Compression::Lz4, &body);
        assert_eq!(check_produced(&batch).err(), Some(BatchError::Inflate(Compression::Lz4)), "{name}");
    }
}

#[test]
fn a_higher_level_compresses_better() {
    for (compression, low, high) in [(Compression::Gzip, 1, 9), (Compression::Zstd, -50, 9)] {
        let size =
            |level| large_batch(BatchOptions { compression, level: Some(level), ..Default::default() }).len();
        assert!(size(high) < size(low), "{compression}");
    }
}

#[test]
fn a_batch_may_not_inflate_beyond_the_limit() {
    let mebibyte = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    let bomb = mebibyte.repeat((MAX_INFLATED_BYTES >> 20) + 1);
    let batch = with_body(&large_batch(BatchOptions::default()), Compression::Zstd, &bomb);
    let mut scratch = Vec::new();
    let error = Batch::parse(&batch).unwrap().records(&mut scratch).unwrap_err();
    assert_eq!((error, error.code()), (BatchError::InflatesTooFar, ErrorCode::MESSAGE_TOO_LARGE));
    assert!(scratch.capacity() <= MAX_INFLATED_BYTES + 1);
}

#[test]
fn a_size_that_snappy_merely_claims_allocates_nothing() {
    let batch = with_body(&large_batch(BatchOptions::default()), Compression::Snappy, b"\x80\x80\x80\x20\0a");
    let mut scratch = Vec::new();
    assert!(Batch::parse(&batch).unwrap().records(&mut scratch).is_err());
    assert_eq!(scratch.capacity(), 0);
}

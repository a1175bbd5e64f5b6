//! Snappy, which librdkafka sends as one raw block and Java in the framing of xerial's library.

use std::io;

use super::{Failure, Output};

/// The magic number, then the framing's version and the oldest compatible one.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const BLOCK_BYTES: usize = 32 << 10;

/// Snappy's best is to turn three bytes into 64.
const MAX_RATIO: usize = 22;

pub fn inflate(body: &[u8], output: &mut Output) -> Result<(), Failure> {
    if !body.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
        return inflate_block(body, output);
    }
    let mut blocks = body.get(XERIAL_HEADER.len()..).ok_or(Failure::Malformed)?;
    while !blocks.is_empty() {
        let (length, rest) = blocks.split_first_chunk().ok_or(Failure::Malformed)?;
        let (block, rest) =
            rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(Failure::Malformed)?;
        inflate_block(block, output)?;
        blocks = rest;
    }
    Ok(())
}

fn inflate_block(block: &[u8], output: &mut Output) -> Result<(), Failure> {
    let claimed = snap::raw::decompress_len(block).map_err(|_| Failure::Malformed)?;
    if claimed / MAX_RATIO > block.len() {
        return Err(Failure::Malformed);
    }
    let inflated = snap::raw::Decoder::new().decompress(block, output.reserve(claimed)?);
    output.filled += inflated.map_err(|_| Failure::Malformed)?;
    Ok(())
}

pub fn deflate(plain: &[u8], _level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    out.extend_from_slice(XERIAL_HEADER);
    for block in plain.chunks(BLOCK_BYTES) {
        let start = out.len() + 4;
        out.resize(start + snap::raw::max_compress_len(block.len()), 0);
        let length = encoder.compress(block, &mut out[start..])?;
        out[start - 4..start].copy_from_slice(&(length as u32).to_be_bytes());
        out.truncate(start + length);
    }
    Ok(())
}

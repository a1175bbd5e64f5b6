//! One LZ4 frame of independent blocks, which is all that Java's clients can read.
//!
//! The frame is taken apart here because the library's reader allocates and zeroes two buffers of the
//! frame's block size, up to 4 MiB each, for every batch.

use std::io::{self, Write};

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Failure, Output};

const MAGIC: u32 = 0x184d_2204;

// The frame's flags.
const VERSION_1_INDEPENDENT: u8 = 0x60;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;

/// Set in the length of a block that did not compress.
const STORED: u32 = 1 << 31;

pub fn inflate(mut input: &[u8], output: &mut Output) -> Result<(), Failure> {
    let input = &mut input;
    let frame = Descriptor::read(input)?;
    loop {
        let length = word(input)?;
        if length == 0 {
            break;
        }
        let block = input.split_off(..(length & !STORED) as usize).ok_or(Failure::Malformed)?;
        require(frame.flags & BLOCK_CHECKSUMS == 0 || word(input)? == XxHash32::oneshot(0, block))?;
        let inflated = if length & STORED == 0 {
            inflate_block(block, frame.max_block_bytes, output)?
        } else {
            output.reserve(block.len())?.copy_from_slice(block);
            block.len()
        };
        require(inflated.max(block.len()) <= frame.max_block_bytes)?;
        output.filled += inflated;
    }
    let content = &output.buffer[..output.filled];
    require(frame.flags & CONTENT_CHECKSUM == 0 || word(input)? == XxHash32::oneshot(0, content))?;
    require(frame.content_bytes.is_none_or(|bytes| bytes == content.len() as u64) && input.is_empty())
}

struct Descriptor {
    flags: u8,
    max_block_bytes: usize,
    content_bytes: Option<u64>,
}

impl Descriptor {
    fn read(input: &mut &[u8]) -> Result<Descriptor, Failure> {
        require(word(input)? == MAGIC)?;
        let start = *input;
        let [flags, block_size] = take(input)?;
        require(flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == VERSION_1_INDEPENDENT)?;
        let max_block_bytes = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(Failure::Malformed),
        };
        let content_bytes =
            if flags & CONTENT_SIZE == 0 { None } else { Some(u64::from_le_bytes(take(input)?)) };
        let checksum = XxHash32::oneshot(0, &start[..start.len() - input.len()]);
        require(take(input)? == [(checksum >> 8) as u8])?;
        Ok(Descriptor { flags, max_block_bytes, content_bytes })
    }
}

fn inflate_block(block: &[u8], max_bytes: usize, output: &mut Output) -> Result<usize, Failure> {
    loop {
        match decompress_into(block, output.room()) {
            Ok(inflated) => return Ok(inflated),
            Err(DecompressError::OutputTooSmall { .. }) if output.room().len() < max_bytes => {
                output.grow()?
            }
            Err(_) => return Err(Failure::Malformed),
        }
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Failure> {
    let (bytes, rest) = input.split_first_chunk().ok_or(Failure::Malformed)?;
    *input = rest;
    Ok(*bytes)
}

fn word(input: &mut &[u8]) -> Result<u32, Failure> {
    take(input).map(u32::from_le_bytes)
}

fn require(condition: bool) -> Result<(), Failure> {
    if condition { Ok(()) } else { Err(Failure::Malformed) }
}

pub fn deflate(plain: &[u8], _level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
    encoder.write_all(plain)?;
    Ok(encoder.try_finish()?)
}

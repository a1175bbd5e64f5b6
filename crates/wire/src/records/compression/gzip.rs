//! Gzip, in one or more members.

use std::io::{self, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Failure, Output};

pub fn inflate(body: &[u8], output: &mut Output) -> Result<(), Failure> {
    let mut decoder = MultiGzDecoder::new(body);
    loop {
        if output.room().is_empty() {
            output.grow()?;
        }
        match decoder.read(output.room()).map_err(|_| Failure::Malformed)? {
            0 => return Ok(()),
            bytes => output.filled += bytes,
        }
    }
}

pub fn deflate(plain: &[u8], level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
    // Kafka's settings say -1 for the default.
    let level = level.and_then(|level| u32::try_from(level.min(9)).ok());
    let mut encoder = GzEncoder::new(out, level.map(flate2::Compression::new).unwrap_or_default());
    encoder.write_all(plain)?;
    encoder.try_finish()
}

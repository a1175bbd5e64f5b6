//! The bytes of the journal, and how a torn write is told from damage.
//!
//! ```text
//! file  = "KASENQRM" version:u32 frame* seal? zeros
//! frame = length:u32 crc(payload):u32 crc(position:u64 length crc(payload)):u32 payload
//! ```
//!
//! A frame is written only after the one before it is synced, so a crash can tear only the last. Anything
//! valid beyond a bad frame therefore proves damage. The seal, an empty frame that is written after each
//! sync and overwritten by the next frame, extends that proof to the last one.

use std::ops::Range;

use crc_fast::crc32_iscsi as crc32c;

const MAGIC: &[u8; 8] = b"KASENQRM";
pub(super) const VERSION: u32 = 2;
const PREAMBLE_BYTES: usize = 12;
pub(super) const HEADER_BYTES: usize = 12;

pub(super) fn preamble() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_be_bytes()].concat()
}

pub(super) fn header(position: u64, payload: &[u8]) -> [u8; HEADER_BYTES] {
    let length = u32::try_from(payload.len()).expect("a frame is far smaller than 4 GiB");
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&length.to_be_bytes());
    header[4..8].copy_from_slice(&crc32c(payload).to_be_bytes());
    let checksum = header_checksum(position, &header);
    header[8..].copy_from_slice(&checksum);
    header
}

fn header_checksum(position: u64, header: &[u8; HEADER_BYTES]) -> [u8; 4] {
    let mut covered = [0; 16];
    covered[..8].copy_from_slice(&position.to_be_bytes());
    covered[8..].copy_from_slice(&header[..8]);
    crc32c(&covered).to_be_bytes()
}

/// Where the payload is, if a whole and valid frame starts at `position`.
fn frame_at(file: &[u8], position: usize) -> Option<Range<usize>> {
    let (header, rest) = file.get(position..)?.split_first_chunk::<HEADER_BYTES>()?;
    if header[8..] != header_checksum(position as u64, header) {
        return None;
    }
    let payload = rest.get(..u32::from_be_bytes(*header.first_chunk()?) as usize)?;
    let start = position + HEADER_BYTES;
    (header[4..8] == crc32c(payload).to_be_bytes()).then_some(start..start + payload.len())
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Scan {
    pub version: u32,
    /// Never empty.
    pub payloads: Vec<Range<usize>>,
    /// Where the next frame goes.
    pub end: usize,
    /// Whether the last frame is known to have been synced.
    pub is_sealed: bool,
    /// How far past `end` the remains of an unfinished write reach.
    pub torn_bytes: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Newer(u32),
    DamagedAt(usize),
}

pub(super) fn scan(file: &[u8]) -> Result<Scan, Unreadable> {
    let version = file.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk());
    let version = match version.map(|bytes| u32::from_be_bytes(*bytes)) {
        None | Some(0) => return Err(Unreadable::DamagedAt(0)),
        Some(version) if version > VERSION => return Err(Unreadable::Newer(version)),
        Some(version) => version,
    };
    let mut payloads = Vec::new();
    let mut end = PREAMBLE_BYTES;
    while let Some(payload) = frame_at(file, end).filter(|payload| !payload.is_empty()) {
        end = payload.end;
        payloads.push(payload);
    }
    let is_sealed = frame_at(file, end).is_some();
    let expected_end = if is_sealed { end + HEADER_BYTES } else { end };
    let used = file[expected_end..].iter().rposition(|&byte| byte != 0).map(|last| expected_end + last + 1);
    let is_followed = |used| (end + 1..used).any(|position| frame_at(file, position).is_some());
    // The first frame is synced before the file gets its name.
    if payloads.is_empty() || used.is_some_and(is_followed) {
        return Err(Unreadable::DamagedAt(end));
    }
    Ok(Scan { version, payloads, end, is_sealed, torn_bytes: used.map_or(0, |used| used - end) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_of(payloads: &[&[u8]]) -> Vec<u8> {
        let mut file = preamble();
        for payload in payloads {
            file.extend(header(file.len() as u64, payload));
            file.extend(*payload);
        }
        file
    }

    #[test]
    fn every_flipped_bit_of_a_sealed_file_is_damage() {
        let file = file_of(&[b"first", b"second", b""]);
        for bit in 0..(file.len() - HEADER_BYTES) * 8 {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(scan(&damaged).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn any_part_of_a_last_write_is_a_torn_tail() {
        let mut before = file_of(&[b"first", b""]);
        let after = file_of(&[b"first", b"second"]);
        let end = before.len() - HEADER_BYTES;
        before.resize(after.len(), 0);
        for split in end + 1..after.len() {
            for (head, tail) in [(&before, &after), (&after, &before)] {
                let torn = [&head[..split], &tail[split..]].concat();
                let scan = scan(&torn).unwrap();
                assert_eq!(scan.end, if torn == after { after.len() } else { end }, "split at {split}");
                assert_eq!(scan.torn_bytes > 0, torn != before && torn != after, "split at {split}");
            }
        }
    }

    #[test]
    fn a_newer_file_is_not_taken_for_damage() {
        assert_eq!(scan(b"KASENQRM\0\0\0\x03anything"), Err(Unreadable::Newer(3)));
    }
}

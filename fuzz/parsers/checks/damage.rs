//! An input as a list of damages to a set of sound files, which are too many and too entangled to be an input.

use crc_fast::crc32_iscsi;
use kasen_wire::records::{HEADER_BYTES, LOG_OVERHEAD};

use super::counted;

pub type Files = Vec<(String, Vec<u8>)>;

/// Each damage is a file's number, a letter, a place of two bytes, and counted bytes.
pub fn apply(mut files: Files, mut input: &[u8]) -> Option<Files> {
    while let Some((&[number, letter, high, low], rest)) = input.split_first_chunk() {
        let bytes;
        (bytes, input) = counted(rest)?;
        let number = usize::from(number).checked_rem(files.len())?;
        let file = &mut files[number].1;
        let place = usize::from(u16::from_be_bytes([high, low])) % (file.len() + 1);
        let end = file.len().min(place + bytes.len());
        match letter {
            b'o' => drop(file.splice(place..end, bytes.iter().copied())),
            // One byte gives way to several, as when a number of postcard's grows.
            b'g' => drop(file.splice(place..end.min(place + 1), bytes.iter().copied())),
            b'c' => file.truncate(place),
            b'r' => drop(files.remove(number)),
            _ => return None,
        }
    }
    Some(files)
}

/// Makes the checksums right again, which would otherwise hide every other fault.
pub fn mend(files: &mut Files) {
    for (name, file) in files {
        if name.ends_with(".log") {
            mend_batches(file);
        } else if let Some((covered, checksum)) = file.split_last_chunk_mut() {
            *checksum = crc32_iscsi(covered).to_be_bytes();
        }
    }
}

fn mend_batches(mut rest: &mut [u8]) {
    while let Some(length) = rest.get(8..).and_then(|rest| rest.first_chunk())
        && let size @ HEADER_BYTES.. = LOG_OVERHEAD + u32::from_be_bytes(*length) as usize
        && let Some(batch) = rest.split_off_mut(..size)
    {
        let checksum = crc32_iscsi(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}

//! The envelope of every file that is not a segment: `KASN`, a 16-bit format version, a postcard body,
//! and a CRC-32C of all that. Later versions keep the envelope, so damage never passes for a newer format.

use crc_fast::{CrcAlgorithm, checksum};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &[u8; 4] = b"KASN";
const VERSION: u16 = 1;

#[derive(Debug)]
pub enum Unreadable {
    Newer(u16),
    Damaged,
}

fn crc(bytes: &[u8]) -> [u8; 4] {
    (checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32).to_be_bytes()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let head = [&MAGIC[..], &VERSION.to_be_bytes()].concat();
    let mut bytes = postcard::to_extend(value, head).expect("plain data can be serialized");
    bytes.extend(crc(&bytes));
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    let (version, body) = bytes
        .split_last_chunk()
        .filter(|(covered, stored)| crc(covered) == **stored)
        .and_then(|(covered, _)| covered.strip_prefix(MAGIC)?.split_first_chunk())
        .ok_or(Unreadable::Damaged)?;
    match u16::from_be_bytes(*version) {
        version if version > VERSION => Err(Unreadable::Newer(version)),
        _ => postcard::from_bytes(body).map_err(|_| Unreadable::Damaged),
    }
}

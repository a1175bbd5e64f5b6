//! The envelope of every file that is not a segment: `KASN`, a 16-bit format version, a postcard body,
//! and a CRC-32C of all that. Later versions keep the envelope, so damage never passes for a newer format.

use crc_fast::{CrcAlgorithm, checksum};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &[u8; 4] = b"KASN";
/// Of the files whose format has never changed.
const FIRST_VERSION: u16 = 1;

#[derive(Debug)]
pub enum Unreadable {
    Newer(u16),
    Damaged,
}

fn crc(bytes: &[u8]) -> [u8; 4] {
    (checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32).to_be_bytes()
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_as(FIRST_VERSION, value)
}

pub fn encode_as(version: u16, value: &impl Serialize) -> Vec<u8> {
    let head = [&MAGIC[..], &version.to_be_bytes()].concat();
    let mut bytes = postcard::to_extend(value, head).expect("plain data can be serialized");
    bytes.extend(crc(&bytes));
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    parse(open(bytes, FIRST_VERSION)?.1)
}

/// The version and the body of a file whose version is at most `newest`.
pub fn open(bytes: &[u8], newest: u16) -> Result<(u16, &[u8]), Unreadable> {
    let (version, body) = bytes
        .split_last_chunk()
        .filter(|(covered, stored)| crc(covered) == **stored)
        .and_then(|(covered, _)| covered.strip_prefix(MAGIC)?.split_first_chunk())
        .ok_or(Unreadable::Damaged)?;
    match u16::from_be_bytes(*version) {
        version if version > newest => Err(Unreadable::Newer(version)),
        version => Ok((version, body)),
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Unreadable> {
    postcard::from_bytes(body).map_err(|_| Unreadable::Damaged)
}

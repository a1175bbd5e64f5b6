//! The zigzag varints that records are made of.
//!
//! Readers take from the front of a slice, and give `None` if it is malformed or too short.

/// The most bytes that a 32-bit and a 64-bit number take.
pub const MAX_INT_BYTES: usize = 5;
pub const MAX_LONG_BYTES: usize = 10;

/// Nearly every number in a record fits in two bytes, so those cases are inlined and have no loop.
#[inline(always)]
fn read_unsigned(input: &mut &[u8], max_bytes: usize) -> Option<u64> {
    let (value, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => read_wide(input, max_bytes)?,
    };
    *input = rest;
    Some(value)
}

#[cold]
fn read_wide(input: &[u8], max_bytes: usize) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, byte) in input.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

#[inline(always)]
pub fn read_long(input: &mut &[u8]) -> Option<i64> {
    let zigzag = read_unsigned(input, MAX_LONG_BYTES)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Reads a 32-bit number that may not be negative.
#[inline(always)]
pub fn read_count(input: &mut &[u8]) -> Option<i32> {
    let zigzag = read_unsigned(input, MAX_INT_BYTES)?;
    (zigzag & !0xffff_fffe == 0).then_some((zigzag >> 1) as i32)
}

/// Reads a length and that many bytes.
#[inline(always)]
pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_count(input)?;
    input.split_off(..length as usize)
}

/// As [`read_bytes`], with a length of -1 for null.
#[inline(always)]
pub fn read_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    if let [1, rest @ ..] = *input {
        *input = rest;
        return Some(None);
    }
    read_bytes(input).map(Some)
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn write(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn write_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    write(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

#[inline]
pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub fn size_nullable(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}

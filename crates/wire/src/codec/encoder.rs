//! Writing frames into a reusable buffer.

use super::Prefix;

/// Any number of encoded frames, less the record data that is sent straight from files.
#[derive(Debug, Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    /// In ascending order. Frame sizes count the gaps.
    pub gaps: Vec<Gap>,
    /// Where the last frame has its `throttle_time_ms`.
    throttle_time_at: Option<usize>,
}

/// The sender must put `length` bytes of its own before `bytes[at]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub at: usize,
    pub length: usize,
}

impl Encoder {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.gaps.clear();
        self.throttle_time_at = None;
    }

    /// Raises the last frame's throttle time to at least `ms`, and returns it. None if it has no such field.
    pub fn raise_throttle_time(&mut self, ms: i32) -> Option<i32> {
        let field = self.bytes.get_mut(self.throttle_time_at?..)?.first_chunk_mut()?;
        let raised = i32::from_be_bytes(*field).max(ms);
        *field = raised.to_be_bytes();
        Some(raised)
    }

    #[inline]
    pub(crate) fn mark_throttle_time(&mut self) {
        self.throttle_time_at = Some(self.bytes.len());
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(crate) fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    pub(crate) fn length(&mut self, prefix: Prefix, flexible: bool, length: Option<usize>) {
        let signed = length.map_or(-1, |length| length as i32);
        match prefix {
            Prefix::Presence => self.bytes.push(signed as u8),
            _ if flexible => self.varint(length.map_or(0, |length| length + 1)),
            Prefix::Short => self.put(&(signed as i16).to_be_bytes()),
            Prefix::Long => self.put(&signed.to_be_bytes()),
        }
    }

    /// The protocol cannot carry more than 32767 bytes, which an error that quotes a client's own string
    /// could exceed. The rest is cut off.
    pub(crate) fn string(&mut self, text: &str, flexible: bool) {
        let text = &text[..text.floor_char_boundary(i16::MAX as usize)];
        self.length(Prefix::Short, flexible, Some(text.len()));
        self.put(text.as_bytes());
    }

    /// Appends what `contents` writes, after its size.
    pub(crate) fn frame(&mut self, contents: impl FnOnce(&mut Encoder)) {
        self.put(&[0; 4]);
        self.throttle_time_at = None;
        let (start, first_gap) = (self.bytes.len(), self.gaps.len());
        contents(self);
        let elsewhere: usize = self.gaps[first_gap..].iter().map(|gap| gap.length).sum();
        let size = (self.bytes.len() - start + elsewhere) as u32;
        self.bytes[start - 4..start].copy_from_slice(&size.to_be_bytes());
    }
}

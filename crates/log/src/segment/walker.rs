//! Reads a segment batch by batch and verifies each. Everything that is read from the disk passes here.

use std::sync::Arc;

use kasen_env::File;
use kasen_wire::Offset;
use kasen_wire::records::{Batch, BatchHeader, HEADER_BYTES};

use super::{Boundary, MAX_OFFSET, SegmentFile, View};
use crate::LogError;
use crate::volume::Volume;

const READ_BYTES: u64 = 256 << 10;

pub enum Step<'a> {
    Batch(Batch<'a>),
    /// What comes next is not the batch that belongs there. The walk goes on only after `skip_damage`.
    Damage,
    End,
}

/// Whether a batch may start later than the last one ended. No checksum covers its base offset.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    Never,
    /// Only if the next batch, or else the next file, leaves room for it. In a log without gaps, a damaged
    /// offset runs into them.
    IfConfirmed,
    Expected,
}

pub struct Damage {
    /// The offset at which good batches resume.
    pub resumes_at: Offset,
    pub error: LogError,
}

pub struct Walker<'a> {
    volume: &'a Volume,
    segment: Arc<SegmentFile>,
    /// A missing file reads as an empty one, so its records count as damaged.
    file: Option<Arc<dyn File>>,
    position: u64,
    end_position: u64,
    offset: Offset,
    end_offset: Option<Offset>,
    next_file: Option<Offset>,
    gaps: Gaps,
    buffer: Vec<u8>,
    buffer_position: u64,
}

impl<'a> Walker<'a> {
    pub fn whole(volume: &'a Volume, segment: &View) -> Result<Walker<'a>, LogError> {
        Walker::between(volume, segment, segment.summary.first_boundary(), segment.summary.last_boundary())
    }

    pub fn between(
        volume: &'a Volume,
        segment: &View,
        from: Boundary,
        to: Boundary,
    ) -> Result<Self, LogError> {
        let gaps = if segment.summary.has_gaps { Gaps::Expected } else { Gaps::Never };
        let mut walker = Walker::to_end_of_file(volume, &segment.file, from, gaps, None)?;
        walker.end_position = walker.end_position.min(to.position);
        Ok(walker.ending_at(to.offset))
    }

    /// No gap or damage leads past `next_file`, the base of the next segment. Batches that follow one
    /// another exactly may, because they prove that file wrong.
    pub fn to_end_of_file(
        volume: &'a Volume,
        segment: &Arc<SegmentFile>,
        from: Boundary,
        gaps: Gaps,
        next_file: Option<Offset>,
    ) -> Result<Walker<'a>, LogError> {
        let file = segment.open_if_present(volume)?;
        let size = file.as_ref().map_or(Ok(0), |file| file.size());
        Ok(Walker {
            volume,
            segment: segment.clone(),
            file,
            position: from.position,
            end_position: size.map_err(|error| volume.fault("read", &segment.path(), error))?,
            offset: from.offset,
            end_offset: None,
            next_file,
            gaps,
            buffer: Vec::new(),
            buffer_position: 0,
        })
    }

    /// Stopping short of `end`, or going past it, is damage.
    pub fn ending_at(self, end: Offset) -> Walker<'a> {
        Walker { end_offset: Some(end), ..self }
    }

    /// The offset and position after the last batch.
    pub fn place(&self) -> (Offset, u64) {
        (self.offset, self.position)
    }

    pub fn next(&mut self) -> Result<Step<'_>, LogError> {
        if self.position >= self.end_position {
            let is_complete = self.end_offset.is_none_or(|end| end == self.offset);
            return Ok(if is_complete { Step::End } else { Step::Damage });
        }
        let (position, expected, allows_gaps) = (self.position, self.offset, self.gaps != Gaps::Never);
        let follows = |base| base == expected || allows_gaps && base > expected;
        let Some(header) = self.verified_at(position, follows)? else { return Ok(Step::Damage) };
        if self.gaps == Gaps::IfConfirmed && header.base_offset() != expected {
            let following = self.header_at(position + header.size() as u64)?.map(|next| next.base_offset());
            if following.or(self.next_file).is_none_or(|base| base < header.next_offset()) {
                return Ok(Step::Damage);
            }
        }
        self.position += header.size() as u64;
        self.offset = header.next_offset();
        Ok(Batch::parse(self.bytes(position, header.size())?).map_or(Step::Damage, Step::Batch))
    }

    /// Moves on to the next good batch, or to the end.
    pub fn skip_damage(&mut self) -> Result<Damage, LogError> {
        let (first, position) = self.place();
        // Trust the damaged batch's length if it leads somewhere, since its records may look like batches.
        let after_batch = self.header_at(position)?.map(|header| position + header.size() as u64);
        let mut resumed = None;
        for candidate in after_batch.into_iter().chain(position + 1..self.end_position) {
            if candidate == self.end_position {
                break;
            }
            if let Some(header) = self.verified_at(candidate, |base| base > first)? {
                resumed = Some((header.base_offset(), candidate));
                break;
            }
        }
        (self.offset, self.position) =
            resumed.unwrap_or((self.end_offset.unwrap_or(first), self.end_position.max(position)));
        let last = first.max(self.offset + -1);
        let error = LogError::Corrupt { path: self.segment.path(), position, first, last };
        Ok(Damage { resumes_at: self.offset, error })
    }

    fn header_at(&mut self, position: u64) -> Result<Option<BatchHeader>, LogError> {
        let room = self.end_position.saturating_sub(position);
        if room < HEADER_BYTES as u64 {
            return Ok(None);
        }
        let header = BatchHeader::parse(self.bytes(position, HEADER_BYTES)?).ok();
        Ok(header.filter(|header| header.size() as u64 <= room))
    }

    fn verified_at(
        &mut self,
        position: u64,
        may_start_at: impl Fn(Offset) -> bool,
    ) -> Result<Option<BatchHeader>, LogError> {
        let (expected, next_file) = (self.offset, self.next_file);
        let end = self.end_offset.unwrap_or(MAX_OFFSET);
        let is_in_place = |header: &BatchHeader| {
            let base = header.base_offset();
            let end = next_file.filter(|_| base != expected).map_or(end, |next| next.min(end));
            may_start_at(base) && base < end && header.last_offset_delta() >= 0 && header.last_offset() < end
        };
        let Some(header) = self.header_at(position)?.filter(is_in_place) else { return Ok(None) };
        let batch = Batch::parse(self.bytes(position, header.size())?);
        Ok(batch.and_then(|batch| batch.verify_checksum()).is_ok().then_some(header))
    }

    /// Bytes that lie before `end_position`.
    fn bytes(&mut self, position: u64, length: usize) -> Result<&[u8], LogError> {
        let buffered_end = self.buffer_position + self.buffer.len() as u64;
        if position < self.buffer_position || position + length as u64 > buffered_end {
            let mut kept = 0;
            if (self.buffer_position..buffered_end).contains(&position) {
                self.buffer.copy_within((position - self.buffer_position) as usize.., 0);
                kept = (buffered_end - position) as usize;
            }
            self.buffer.resize(length.max(READ_BYTES.min(self.end_position - position) as usize), 0);
            self.buffer_position = position;
            let file = self.file.as_ref().expect("a missing file has no bytes to read");
            file.read_exact_at(&mut self.buffer[kept..], position + kept as u64)
                .map_err(|error| self.volume.fault("read", &self.segment.path(), error))?;
        }
        Ok(&self.buffer[(position - self.buffer_position) as usize..][..length])
    }
}

//! Reading whole batches.
//!
//! The index narrows a read to a window between two of its entries. If this process wrote or verified the
//! window and the page cache holds it, the read finishes at once. Otherwise the pool verifies it.

use std::ops::Range;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_env::{File, FileRange};
use kasen_wire::Offset;
use kasen_wire::records::{BatchHeader, HEADER_BYTES, batches};

use super::Log;
use crate::segment::{Boundary, Index, Step, View, Walker};
use crate::{Aborted, LogError};

/// Up to here, one read and a copy cost less than probing the cache and `sendfile`.
const COPY_BYTES: u64 = 32 << 10;
/// A read this large may stop at an index entry short of its limit, which spares it, and the read after
/// it, from looking at any header.
const ROUNDED_BYTES: u64 = 512 << 10;
/// Bounds the memory of a read that has to be verified.
const VERIFIED_BYTES: u64 = 4 << 20;
const HEADER_READ_BYTES: u64 = 16 << 10;

pub enum Slice {
    Empty,
    Memory(Bytes),
    /// Verified, and in the page cache a moment ago. It reads short if the log is truncated meanwhile.
    File(FileRange),
}

impl From<Bytes> for Slice {
    fn from(bytes: Bytes) -> Slice {
        if bytes.is_empty() { Slice::Empty } else { Slice::Memory(bytes) }
    }
}

/// Copies a small part, which would keep all of `buffer` alive while a response waits.
fn part_of(buffer: Vec<u8>, part: Range<usize>) -> Bytes {
    if part.len() < buffer.capacity() / 2 {
        Bytes::copy_from_slice(&buffer[part])
    } else {
        Bytes::from(buffer).slice(part)
    }
}

fn lacks_records(bytes: &[u8]) -> bool {
    batches(bytes).all(|batch| batch.is_ok_and(|batch| batch.record_count() == 0))
}

impl Slice {
    pub fn len(&self) -> usize {
        match self {
            Slice::Empty => 0,
            Slice::Memory(bytes) => bytes.len(),
            Slice::File(range) => range.length,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[derive(Clone, Copy)]
struct Wanted {
    from: Offset,
    until: Offset,
    max_bytes: u64,
    at_least_one: bool,
}

impl Wanted {
    fn new(from: Offset, until: Offset, max_bytes: usize, at_least_one: bool) -> Wanted {
        Wanted { from, until, max_bytes: max_bytes.min(i32::MAX as usize) as u64, at_least_one }
    }

    /// Whether `batch` may follow `taken` bytes of earlier ones.
    fn has_room_for(&self, batch: &BatchHeader, taken: u64) -> bool {
        let fits = taken + batch.size() as u64 <= self.max_bytes || self.at_least_one && taken == 0;
        fits && batch.last_offset() < self.until
    }
}

enum Plan {
    Nothing,
    NeedsIndex(View),
    Read(Window),
}

/// The part of a segment that holds everything a read may return.
struct Window {
    segment: View,
    low: Boundary,
    high: Boundary,
    /// The batches before it are within the read's limits.
    fits_until: Boundary,
    is_checked: bool,
}

impl Log {
    /// Whole batches, from the one that holds `from` or the next that compaction left. They are of one segment,
    /// unless compaction has emptied them all.
    /// They end before `until` and fit in `max_bytes`, except for the first if `at_least_one` is set.
    pub async fn read(
        &self,
        from: Offset,
        until: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Slice, LogError> {
        Ok(self.read_slice(Wanted::new(from, until, max_bytes, at_least_one)).await?.0)
    }

    /// Like `read`, with the aborted transactions that overlap the batches. `until` must be stable.
    pub async fn read_committed(
        &self,
        from: Offset,
        until: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<(Slice, Vec<Aborted>), LogError> {
        let revision = || self.state.lock().transactions.aborts.revision();
        loop {
            let before = revision();
            let (slice, end) = self.read_slice(Wanted::new(from, until, max_bytes, at_least_one)).await?;
            if slice.is_empty() || planted::has(Bug::HideAborted) {
                return Ok((slice, Vec::new()));
            }
            let aborted = self.aborted(from..end).await?;
            // Otherwise the records may have been removed since they were read, and their aborts forgotten.
            if revision() == before {
                return Ok((slice, aborted));
            }
        }
    }

    /// With the offset after its last batch.
    async fn read_slice(&self, wanted: Wanted) -> Result<(Slice, Offset), LogError> {
        match self.read_segment(wanted).await? {
            (Slice::Memory(headers), end) if lacks_records(&headers) => {
                Ok(Box::pin(self.read_on_to_records(headers.into(), Wanted { from: end, ..wanted })).await)
            }
            read => Ok(read),
        }
    }

    /// librdkafka takes a run of responses without records for a batch that is too large, and gives up.
    async fn read_on_to_records(&self, mut taken: Vec<u8>, mut rest: Wanted) -> (Slice, Offset) {
        let limit = rest.max_bytes;
        loop {
            (rest.max_bytes, rest.at_least_one) = (limit.saturating_sub(taken.len() as u64), false);
            // An error is for the next read to meet.
            let Ok((bytes, end)) = self.read_on_pool(rest).await else { break };
            if bytes.is_empty() {
                break;
            }
            taken.extend_from_slice(&bytes);
            rest.from = end;
            if !lacks_records(&bytes) {
                break;
            }
        }
        (Slice::Memory(taken.into()), rest.from)
    }

    async fn read_segment(&self, wanted: Wanted) -> Result<(Slice, Offset), LogError> {
        if let Some(read) = self.read_at_once(wanted)? {
            return Ok(read);
        }
        let (bytes, end) = self.read_on_pool(wanted).await?;
        // Now it is verified and cached. Copying it to the socket would hold up the thread's other connections.
        if bytes.len() as u64 > COPY_BYTES
            && let Ok(Some(read @ (Slice::File(_), _))) = self.read_at_once(Wanted { until: end, ..wanted })
        {
            return Ok(read);
        }
        Ok((Slice::from(bytes), end))
    }

    /// Like `read` with `at_least_one`, but always into memory.
    pub async fn read_bytes(&self, from: Offset, until: Offset, max_bytes: usize) -> Result<Bytes, LogError> {
        let wanted = Wanted::new(from, until, max_bytes, true);
        match self.read_at_once(wanted)? {
            Some((Slice::Empty, _)) => Ok(Bytes::new()),
            Some((Slice::Memory(bytes), _)) => Ok(bytes),
            Some((Slice::File(_), _)) | None => Ok(self.read_on_pool(wanted).await?.0),
        }
    }

    /// `None` if that would mean waiting, for the disk or for a truncation.
    fn read_at_once(&self, wanted: Wanted) -> Result<Option<(Slice, Offset)>, LogError> {
        let Some(_uncut) = self.cutting.try_read() else { return Ok(None) };
        Ok(match self.plan(wanted)? {
            Plan::Nothing => Some((Slice::Empty, wanted.from)),
            Plan::NeedsIndex(_) => None,
            Plan::Read(window) => window.read_cached(wanted),
        })
    }

    async fn read_on_pool(&self, mut wanted: Wanted) -> Result<(Bytes, Offset), LogError> {
        wanted.max_bytes = wanted.max_bytes.min(VERIFIED_BYTES);
        self.on_pool(move |log| log.despite_cleanup(|| log.read_from_disk(wanted))).await
    }

    /// The bytes from `from` to the end. It reads nothing, so it may count some earlier batches too.
    pub fn bytes_from(&self, from: Offset) -> u64 {
        let state = self.state.lock();
        let segments = state.segments_from(from);
        let index = segments.first().and_then(|segment| segment.index.as_ref());
        let skipped = index.map_or(0, |index| index.entries()[index.floor(from)].position);
        segments.iter().map(|segment| segment.summary.size).sum::<u64>() - skipped
    }

    fn plan(&self, wanted: Wanted) -> Result<Plan, LogError> {
        let state = self.state.lock();
        state.check_open()?;
        let (start, end) = (state.start, state.end());
        if !(start..=end).contains(&wanted.from) {
            return Err(LogError::OutOfRange { offset: wanted.from, start, end });
        }
        let has_room = wanted.at_least_one || wanted.max_bytes >= HEADER_BYTES as u64;
        if wanted.from >= wanted.until.min(end) || !has_room {
            return Ok(Plan::Nothing);
        }
        let segment = &state.segments_from(wanted.from)[0];
        let Some(index) = &segment.index else { return Ok(Plan::NeedsIndex(segment.view())) };
        let mut window = Window::around(wanted, segment.view(), index);
        window.is_checked = segment.checked.contains(window.low.position..window.high.position);
        Ok(Plan::Read(window))
    }

    fn read_from_disk(&self, wanted: Wanted) -> Result<(Bytes, Offset), LogError> {
        let window = loop {
            match self.plan(wanted)? {
                Plan::Nothing => return Ok((Bytes::new(), wanted.from)),
                Plan::NeedsIndex(segment) => self.load_index(&segment)?,
                Plan::Read(window) => break window,
            }
        };
        let mut walker = Walker::between(&self.volume, &window.segment, window.low, window.high)?;
        let mut taken = Vec::with_capacity(window.length().min(wanted.max_bytes) as usize);
        let (mut end, mut is_full, mut is_sound) = (wanted.from, false, true);
        // Verifies to the end of the window, so that the next reader can skip all this.
        loop {
            match walker.next()? {
                Step::Batch(batch) if batch.last_offset() < wanted.from => {}
                Step::Batch(batch) => {
                    is_full = is_full || !wanted.has_room_for(&batch, taken.len() as u64);
                    if !is_full {
                        taken.extend_from_slice(batch.bytes());
                        end = batch.next_offset();
                    }
                }
                Step::Damage => {
                    is_sound = false;
                    if is_full || !taken.is_empty() {
                        break;
                    }
                    let damage = walker.skip_damage()?;
                    if damage.resumes_at > wanted.from {
                        self.note_checked(&window, false);
                        return Err(self.report_damage(damage.error));
                    }
                }
                Step::End => break,
            }
        }
        self.note_checked(&window, is_sound);
        let all = 0..taken.len();
        Ok((part_of(taken, all), end))
    }

    /// Damage ends all trust in a segment: reading it has just put the bad bytes in the page cache.
    fn note_checked(&self, window: &Window, is_sound: bool) {
        if let Some(segment) = self.state.lock().segment_mut(&window.segment) {
            if is_sound {
                segment.checked.add(window.low.position..window.high.position);
            } else {
                segment.checked = Default::default();
            }
        }
    }
}

impl Window {
    fn around(wanted: Wanted, segment: View, index: &Index) -> Window {
        let end = segment.summary.last_boundary();
        let floor = index.floor(wanted.from);
        let (low, later) = (index.entries()[floor], &index.entries()[floor + 1..]);

        let fits =
            |at: &Boundary| at.offset <= wanted.until && at.position - low.position <= wanted.max_bytes;
        let fit = if fits(&end) { end } else { *later[..later.partition_point(fits)].last().unwrap_or(&low) };
        let is_nearly_full =
            wanted.max_bytes >= ROUNDED_BYTES && fit.position - low.position >= wanted.max_bytes / 4 * 3;
        let high = if fit.offset == end.offset.min(wanted.until) || is_nearly_full {
            fit
        } else {
            let latest_start = if low.offset == wanted.from { &low } else { later.first().unwrap_or(&end) };
            let reach = latest_start.position + wanted.max_bytes;
            let within = later.partition_point(|at| at.offset < wanted.until && at.position < reach);
            *later.get(within).unwrap_or(&end)
        };
        Window { segment, low, high, fits_until: fit, is_checked: false }
    }

    fn length(&self) -> u64 {
        self.high.position - self.low.position
    }

    /// `None` if that cannot be done without the disk.
    fn read_cached(&self, wanted: Wanted) -> Option<(Slice, Offset)> {
        let file = self.segment.file.handle().filter(|_| self.is_checked)?;
        let mut cache = CachedBytes { file: &*file, end: self.high.position, position: 0, bytes: Vec::new() };
        if self.length() <= COPY_BYTES {
            cache.load(self.low.position, self.length())?;
        }
        let (range, end) = self.select(wanted, &mut cache)?;
        let (position, length) = (range.start, range.end - range.start);
        let slice = if length == 0 {
            Slice::Empty
        } else if length <= COPY_BYTES {
            let within = cache.load(position, length)?;
            Slice::Memory(part_of(cache.bytes, within))
        } else {
            file.is_cached(range).then_some(Slice::File(FileRange {
                file,
                position,
                length: length as usize,
            }))?
        };
        Some((slice, end))
    }

    fn select(&self, wanted: Wanted, cache: &mut CachedBytes) -> Option<(Range<u64>, Offset)> {
        let mut start = self.low.position;
        let starts_at_entry = self.low.offset == wanted.from;
        while !starts_at_entry && start < self.high.position {
            match cache.header_at(start)? {
                batch if batch.last_offset() < wanted.from => start += batch.size() as u64,
                _ => break,
            }
        }
        let (mut end, mut end_offset) = (start.max(self.fits_until.position), self.fits_until.offset);
        while end < self.high.position {
            match cache.header_at(end)? {
                batch if wanted.has_room_for(&batch, end - start) => {
                    (end, end_offset) = (end + batch.size() as u64, batch.next_offset());
                }
                _ => break,
            }
        }
        (end <= self.high.position).then_some((start..end, end_offset))
    }
}

/// The bytes last read from the page cache.
struct CachedBytes<'a> {
    file: &'a dyn File,
    end: u64,
    position: u64,
    bytes: Vec<u8>,
}

impl CachedBytes<'_> {
    /// Returns where in `bytes` the given part of the file is.
    fn load(&mut self, position: u64, length: u64) -> Option<Range<usize>> {
        if position < self.position || position + length > self.position + self.bytes.len() as u64 {
            let room = self.end.checked_sub(position).filter(|room| *room >= length)?;
            self.bytes.resize(length.max(HEADER_READ_BYTES.min(room)) as usize, 0);
            self.position = position;
            self.file.read_cached_at(&mut self.bytes, position).then_some(())?;
        }
        let start = (position - self.position) as usize;
        Some(start..start + length as usize)
    }

    fn header_at(&mut self, position: u64) -> Option<BatchHeader> {
        let within = self.load(position, HEADER_BYTES as u64)?;
        BatchHeader::parse(&self.bytes[within]).ok()
    }
}

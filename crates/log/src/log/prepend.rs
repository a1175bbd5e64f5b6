//! Putting records from the bucket back before a log's start.
//!
//! They become one new segment, which a checkpoint commits just as it does one that compaction wrote.

use std::ops::Range;

use bytes::Bytes;
use kasen_env::File;
use kasen_wire::records::{Batch, BatchBuilder, BatchHeader, BatchOptions, batches};
use kasen_wire::{LeaderEpoch, Offset};

use super::Log;
use super::checkpoint::Swap;
use super::state::planned_segment;
use crate::epochs::Epochs;
use crate::names::FileName;
use crate::segment::{Segment, SegmentFile, Step, Summary, View, Walker};
use crate::{Aborted, LogError};

const MALFORMED: LogError = LogError::Unfit("the batches are damaged, out of order or of other offsets");

pub struct Prefix {
    /// They end at the log's start. Compaction may have left gaps anywhere, or no batch at all.
    pub offsets: Range<Offset>,
    pub batches: Bytes,
    /// Those that overlap the batches, wherever their markers are.
    pub aborted: Vec<Aborted>,
}

/// The new first segment, under its temporary name.
struct Front {
    segment: Segment,
    epochs: Epochs,
    /// Compaction has removed some of its records.
    is_thinned: bool,
}

impl Log {
    /// Durably lowers the start to that of `prefix`. A crash leaves either start.
    pub async fn prepend(&self, prefix: Prefix) -> Result<(), LogError> {
        self.on_pool(move |log| {
            // This also keeps truncations away.
            let _compacting = log.compacting.lock();
            log.check_start(&prefix)?;
            log.volume.ensure_space()?;
            let straddling = log.clear_front(prefix.offsets.end)?;
            let aborted = log.unknown_aborts(&prefix)?;

            let first =
                BatchHeader::parse(&prefix.batches).map_or(prefix.offsets.start, |it| it.base_offset());
            let (base, generation) = (first.min(prefix.offsets.start), log.volume.env.random.u64());
            let name = SegmentFile::planned(FileName::Cleaned(base, generation).within(&log.folder()));
            let segment = Segment::new(Summary { generation, ..Summary::empty(base) }, name.clone());
            let discard = |_: &LogError| log.volume.discard(&name.retire());

            let front = log.write_front(segment, &prefix, straddling.as_ref()).inspect_err(discard)?;
            let mut leftovers = log.leftovers.lock();
            let swap = log.install(front, &prefix, straddling, aborted).inspect_err(discard)?;
            leftovers.swap = Some(Box::new(swap));
            log.write_checkpoint(&mut leftovers)
        })
        .await
    }

    fn check_start(&self, Prefix { offsets, .. }: &Prefix) -> Result<(), LogError> {
        let state = self.state.lock();
        state.check_open()?;
        if offsets.end != state.start || !(Offset(0)..offsets.end).contains(&offsets.start) {
            return Err(LogError::OutOfRange { offset: offsets.end, start: state.start, end: state.end() });
        }
        Ok(())
    }

    /// Removes the files before `start`, whose names may be needed. Returns the segment that holds records on
    /// both sides of it, which is closed.
    fn clear_front(&self, start: Offset) -> Result<Option<View>, LogError> {
        {
            let mut writer = self.writer.lock();
            if self.state.lock().active().summary.base < start {
                self.roll(&mut writer)?;
            }
        }
        self.expire(start)?;
        Ok(Some(self.state.lock().segments[0].view()).filter(|first| first.summary.base < start))
    }

    /// In the order of their markers.
    fn unknown_aborts(&self, prefix: &Prefix) -> Result<Vec<Aborted>, LogError> {
        let (start, end) = (prefix.offsets.end, self.offsets().end);
        // In this order, so that a transaction that ends meanwhile is in one of the two.
        let open = self.open_transactions().into_iter().map(|open| (open.producer.id, open.first_offset));
        let ended = self.find_aborted(start..start)?.into_iter().map(|it| (it.producer, it.first_offset));
        let known: Vec<_> = open.chain(ended).collect();

        let mut unknown = prefix.aborted.clone();
        unknown.retain(|it| {
            it.marker_offset >= prefix.offsets.start
                && it.first_offset < start
                && !known.contains(&(it.producer, it.first_offset))
        });
        unknown.sort_by_key(|aborted| aborted.marker_offset);
        if unknown.last().is_some_and(|last| last.marker_offset >= end) {
            return Err(LogError::Unfit("the marker of an aborted transaction has not been replicated yet"));
        }
        Ok(unknown)
    }

    /// The segment takes over the live part of `straddling`, whose deleted records nobody vouches for.
    fn write_front(
        &self,
        segment: Segment,
        prefix: &Prefix,
        straddling: Option<&View>,
    ) -> Result<Front, LogError> {
        let (file, start) = (segment.file.open(&self.volume)?, prefix.offsets.end);
        let mut front = Front { segment, epochs: Epochs::default(), is_thinned: false };
        let mut surveyed = 0;
        for batch in batches(&prefix.batches) {
            let batch = batch.and_then(|batch| batch.verify_checksum().map(|()| batch)).or(Err(MALFORMED))?;
            surveyed += batch.size();
            // The log has the batch that its start lies in.
            if straddling.is_none() || batch.next_offset() <= start {
                self.account(&mut front, &batch)?;
            }
        }
        if surveyed < prefix.batches.len() || front.segment.summary.end > start {
            return Err(MALFORMED);
        }
        self.write_tail(&front, &*file, &prefix.batches[..front.segment.summary.size as usize])?;

        if let Some(straddling) = straddling {
            let mut walker = Walker::whole(&self.volume, straddling)?;
            loop {
                match walker.next()? {
                    Step::Batch(batch) if batch.last_offset() < start => {}
                    Step::Batch(batch) => {
                        self.account(&mut front, &batch)?;
                        self.write_tail(&front, &*file, batch.bytes())?;
                    }
                    Step::Damage => match walker.skip_damage()? {
                        damage if damage.resumes_at > start => return Err(self.report_damage(damage.error)),
                        _ => {}
                    },
                    Step::End => break,
                }
            }
        } else if front.segment.summary.end < start {
            let header = self.header_before(start, &front);
            self.account(&mut front, &Batch::parse(&header).or(Err(MALFORMED))?)?;
            self.write_tail(&front, &*file, &header)?;
        }
        file.sync().map_err(|error| self.volume.fault("sync", &front.segment.file.path(), error))?;
        front.segment.synced_size = front.segment.summary.size;
        self.volume.sync_dir(&self.folder())?;
        Ok(front)
    }

    fn account(
        &self,
        Front { segment, epochs, is_thinned }: &mut Front,
        batch: &Batch,
    ) -> Result<(), LogError> {
        let Summary { end, newest_time, .. } = segment.summary;
        if batch.base_offset() < end || batch.last_offset_delta() < 0 {
            return Err(MALFORMED);
        }
        *is_thinned |= batch.base_offset() > end || batch.record_count() <= batch.last_offset_delta();
        epochs.begin(batch.leader_epoch(), batch.base_offset(), end);
        let arrived = if newest_time.0 >= 0 { newest_time } else { self.volume.now() };
        segment.add(batch, arrived, self.config.load().index_interval_bytes);
        Ok(())
    }

    /// Writes the bytes that were last accounted for.
    fn write_tail(
        &self,
        Front { segment, .. }: &Front,
        file: &dyn File,
        bytes: &[u8],
    ) -> Result<(), LogError> {
        let written = file.write_all_at(&[bytes], segment.summary.size - bytes.len() as u64);
        written.map_err(|error| self.volume.fault("write", &segment.file.path(), error))
    }

    /// A batch without records, because a segment that stops short of its end counts as damaged.
    fn header_before(&self, end: Offset, front: &Front) -> Vec<u8> {
        let epochs = &self.state.lock().epochs;
        let epoch = epochs.before(end).or(epochs.earliest()).max(front.epochs.latest());
        let options = BatchOptions {
            base_offset: end + -1,
            leader_epoch: epoch.unwrap_or(LeaderEpoch::NONE),
            last_offset_delta: Some(0),
            ..BatchOptions::default()
        };
        BatchBuilder::new(options).finish()
    }

    /// The caller holds `leftovers`. An error leaves the log as it was.
    fn install(
        &self,
        Front { segment, epochs, is_thinned }: Front,
        prefix: &Prefix,
        straddling: Option<View>,
        aborted: Vec<Aborted>,
    ) -> Result<Swap, LogError> {
        let revised = self.revise_aborts(aborted)?;
        let state = &mut *self.state.lock();
        if state.is_closed || state.start != prefix.offsets.end {
            state.transactions.aborts.retired.extend(revised.pages.iter().map(|page| page.id));
            state.check_open()?;
            return Err(LogError::OutOfRange {
                offset: prefix.offsets.end,
                start: state.start,
                end: state.end(),
            });
        }
        state.transactions.aborts.revise(revised);

        // The first of the replaced segments gives the new one its name.
        let (cleaned, base) = (segment.view(), segment.summary.base);
        let mut replaced = Vec::from_iter(straddling);
        state.segments.splice(..replaced.len(), [segment]);
        if replaced.first().is_none_or(|first| first.summary.base != base) {
            replaced.insert(0, planned_segment(&self.folder(), base).view());
        }
        state.damage.take_if(|damage| damage.end <= prefix.offsets.end);
        state.epochs.learn_earlier(epochs);
        state.start = prefix.offsets.start;
        state.deleted_before = state.deleted_before.min(state.start);
        state.fits_version_2 = false;
        state.compaction.start_over();
        if is_thinned || self.config.load().compact {
            state.compaction.note_purged(prefix.offsets.end);
        }
        self.note_change(state);
        Ok(Swap { cleaned, replaced })
    }
}

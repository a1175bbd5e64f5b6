//! The aborted index on disk: filing it in pages, searching it, and rebuilding a page that is lost.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_wire::Offset;

use super::Log;
use super::state::marker_in;
use crate::LogError;
use crate::format::{self, Unreadable};
use crate::names::FileName;
use crate::segment::{Segment, Step, Walker};
use crate::transactions::{Aborted, Page, Revised, Transactions, merge};

/// A checkpoint holds up to this fraction of a page itself, so that a few aborts cost no file.
const INLINE_SHARE: usize = 32;

impl Log {
    /// The aborted transactions that overlap `offsets`, in the order of their markers.
    pub async fn aborted(&self, offsets: Range<Offset>) -> Result<Vec<Aborted>, LogError> {
        let search = self.state.lock().transactions.aborts.search(offsets.clone());
        match search.finish(|_| Err(())) {
            Ok(found) => Ok(found),
            Err(()) => self.on_pool(|log| log.find_aborted(offsets)).await,
        }
    }

    /// Like `aborted`, for a thread that may wait for the disk.
    pub(super) fn find_aborted(&self, offsets: Range<Offset>) -> Result<Vec<Aborted>, LogError> {
        self.despite_cleanup(|| {
            let search = self.state.lock().transactions.aborts.search(offsets.clone());
            search.finish(|page| self.load_page(page))
        })
    }

    fn load_page(&self, page: &Page) -> Result<Arc<[Aborted]>, LogError> {
        let file: Arc<[Aborted]> = match self.read_page(page)? {
            Some(entries) => entries,
            None => {
                self.check_listed(page)?;
                let entries = self.rebuild_page(page)?;
                // Keeps the page listed, and the folder ours, until its file is written.
                let _leftovers = self.leftovers.lock();
                self.check_listed(page)?;
                self.try_write_page(page, &entries);
                entries
            }
        }
        .into();
        let mut state = self.state.lock();
        state.transactions.aborts.cache(page, file.clone());
        self.schedule_visit(&mut state);
        Ok(file)
    }

    fn check_listed(&self, page: &Page) -> Result<(), LogError> {
        let state = self.state.lock();
        if state.transactions.aborts.lists(page.id) { state.check_open() } else { Err(LogError::Closed) }
    }

    fn path_of(&self, page_id: u64) -> PathBuf {
        FileName::Aborted(page_id).within(&self.folder())
    }

    /// `None` if its file is missing or damaged.
    fn read_page(&self, page: &Page) -> Result<Option<Vec<Aborted>>, LogError> {
        let path = self.path_of(page.id);
        match self.volume.fs().read(&path).map(|bytes| format::decode(&bytes)) {
            Ok(Ok(entries)) => Ok(Some(entries)),
            Ok(Err(Unreadable::Damaged)) => Ok(None),
            Ok(Err(Unreadable::Newer(version))) => Err(LogError::Newer { path, version }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.volume.fault("read", &path, error)),
        }
    }

    /// A failure is reported and fails nothing: the entries are still in the checkpoint or the segments.
    fn try_write_page(&self, page: &Page, entries: &[Aborted]) -> bool {
        let path = self.path_of(page.id);
        let write = || self.volume.fs().replace(&path, &format::encode(&entries));
        let discard = |error| {
            self.volume.fault("write", &path, error);
            self.volume.discard(&path.with_added_extension("tmp"));
        };
        !self.volume.is_full() && write().map_err(discard).is_ok()
    }

    fn rebuild_page(&self, page: &Page) -> Result<Vec<Aborted>, LogError> {
        tracing::warn!(file = %self.path_of(page.id).display(), "rebuilding a missing or damaged index");
        // Damage may hide a marker, and then aborted records would be served as committed.
        let found = self.reread_transactions(page.first_offset..page.markers.end, |damage| {
            Err(self.report_damage(damage))
        })?;
        Ok(page.entries(found.aborts.recent()).to_vec())
    }

    /// The transactions of a log that would hold only `offsets`.
    pub(super) fn reread_transactions(
        &self,
        offsets: Range<Offset>,
        on_damage: impl Fn(LogError) -> Result<(), LogError>,
    ) -> Result<Transactions, LogError> {
        let (mut found, now) = (Transactions::default(), self.volume.now());
        let from = offsets.start.max(self.offsets().start);
        let with_start = |segment: &Segment| {
            let indexed = segment.index.as_ref().map(|index| index.entries()[index.floor(from)]);
            (segment.view(), indexed.unwrap_or(segment.summary.first_boundary()))
        };
        let segments: Vec<_> = self.state.lock().segments_from(from).iter().map(with_start).collect();
        for (segment, start) in segments.into_iter().take_while(|(_, start)| start.offset < offsets.end) {
            let mut walker = Walker::between(&self.volume, &segment, start, segment.summary.last_boundary())?;
            while walker.place().0 < offsets.end {
                match walker.next()? {
                    Step::Batch(batch) if (from..offsets.end).contains(&batch.last_offset()) => {
                        found.record(&batch, marker_in(&batch), now);
                        found.note_committed(batch.next_offset());
                    }
                    Step::Batch(_) => {}
                    Step::Damage => {
                        let damage = walker.skip_damage()?;
                        if damage.resumes_at > from {
                            on_damage(damage.error)?;
                        }
                    }
                    Step::End => break,
                }
            }
        }
        Ok(found)
    }

    /// Asks for a checkpoint each time that the aborts in memory have grown by a page's worth.
    pub(super) fn note_aborts(&self, before: usize, after: usize) {
        if after > before {
            let per_page = self.volume.config.lock().aborts_per_file;
            if after / per_page > before / per_page {
                self.checkpoint_soon();
            }
        }
    }

    /// Moves recent aborts into pages. The caller holds `leftovers`, and commits them with a checkpoint.
    pub(super) fn file_aborts(&self) {
        while self.file_page().is_some() {}
    }

    fn file_page(&self) -> Option<()> {
        let per_page = self.volume.config.lock().aborts_per_file;
        let (revision, last, recent) = {
            let state = self.state.lock();
            let aborts = &state.transactions.aborts;
            if aborts.recent().len() <= per_page.div_ceil(INLINE_SHARE) || self.volume.is_full() {
                return None;
            }
            let last = aborts.pages().last().filter(|last| last.count < per_page).cloned();
            let room = per_page - last.as_ref().map_or(0, |last| last.count);
            (aborts.revision(), last, aborts.recent()[..room.min(aborts.recent().len())].to_vec())
        };
        // A last page that cannot be read stays as it is, for its next reader to rebuild.
        let earlier = last.and_then(|last| Some(last.entries(&self.read_page(&last).ok()??).to_vec()));
        let replaces_last = earlier.is_some();
        let entries = [earlier.unwrap_or_default(), recent].concat();
        let page = Page::of(self.volume.env.random.u64(), &entries)?;
        let is_written = self.try_write_page(&page, &entries);

        let mut state = self.state.lock();
        self.note_change(&mut state);
        let aborts = &mut state.transactions.aborts;
        if is_written && aborts.revision() == revision {
            aborts.add_page(page, replaces_last);
            Some(())
        } else {
            aborts.retired.push(page.id);
            None
        }
    }

    /// Writes the pages that the index needs in order to hold `entries` too, which are in the order of their
    /// markers. The caller holds `leftovers`.
    pub(super) fn revise_aborts(&self, mut entries: Vec<Aborted>) -> Result<Revised, LogError> {
        let listed = self.state.lock().transactions.aborts.pages().to_vec();
        let paged_end = listed.last().map_or(Offset(0), |last| last.markers.end);
        let recent = entries.split_off(entries.partition_point(|entry| entry.marker_offset < paged_end));
        let last = entries.last().map_or(Offset::NONE, |last| last.marker_offset);
        let replaced = listed.partition_point(|page| page.markers.start <= last);
        for page in &listed[..replaced] {
            let file = self.read_page(page)?.map_or_else(|| self.rebuild_page(page), Ok)?;
            merge(&mut entries, page.entries(&file).iter().copied());
        }
        let (per_page, mut pages) = (self.volume.config.lock().aborts_per_file, Vec::new());
        for part in entries.chunks(per_page) {
            let page = Page::of(self.volume.env.random.u64(), part).expect("a chunk has entries");
            if !self.try_write_page(&page, part) {
                pages.iter().for_each(|page: &Page| self.volume.discard(&self.path_of(page.id)));
                return Err(LogError::Unfit("the aborted index cannot be written; check the disk"));
            }
            pages.push(page);
        }
        Ok(Revised { replaced, pages, recent })
    }

    /// Removes the files of the pages that were retired before the last checkpoint was taken.
    pub(super) fn discard_pages(&self, retired: &[u64]) {
        retired.iter().for_each(|&id| self.volume.discard(&self.path_of(id)));
        self.state.lock().transactions.aborts.retired.drain(..retired.len());
    }
}

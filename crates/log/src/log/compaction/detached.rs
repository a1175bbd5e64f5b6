//! A round over records that have left the log. Its caller reads and stores them; what survives is decided here,
//! by the same rules as in the log.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use kasen_wire::Offset;
use kasen_wire::records::{Batch, batches};
use parking_lot::Mutex;

use super::keys::Keys;
use super::plan::Limits;
use super::progress::Waiting;
use super::sieve::{Kept, Sieve, emptied};
use super::transactions::{Aborts, Unended};
use super::walk::Fault;
use crate::{Aborted, Log};

/// Bounds what a round remembers of the excerpts that it has learnt.
const MAX_EXCERPTS: usize = 100_000;

/// Whole batches whose bytes have been checked, and the aborted transactions that overlap them.
#[derive(Clone)]
pub struct Excerpt {
    pub batches: Bytes,
    pub aborted: Vec<Aborted>,
}

pub struct Sifted {
    /// It ends where it did before.
    pub excerpt: Excerpt,
    /// The batches without a last header that only marks that end.
    pub needed_bytes: usize,
    pub is_changed: bool,
    pub unended: Unended,
}

/// A batch of the excerpt cannot be parsed.
#[derive(Debug)]
pub struct Unparsable;

/// What a round has come across so far.
pub struct Findings {
    pub learnt_before: Offset,
    pub met_tombstone: bool,
    pub waiting: Waiting,
}

/// Each method takes the partition's log, which knows the live producers and lends its threads.
pub struct DetachedRound(Arc<Mutex<Work>>);

struct Work {
    sieve: Sieve,
    /// The number of each learnt excerpt's first record, by the excerpt's first offset.
    first_records: BTreeMap<Offset, u32>,
    is_partial: bool,
}

impl DetachedRound {
    /// A partial round does not sift from the start. It cannot tell which markers still have records, and so
    /// leaves them all.
    pub fn new(log: &Log, limits: Limits, memory_bytes: u64, is_partial: bool) -> DetachedRound {
        let random = &log.volume.env.random;
        let sieve = Sieve::new(limits, log.config(), Keys::new(memory_bytes, [random.u64(), random.u64()]));
        DetachedRound(Arc::new(Mutex::new(Work { sieve, first_records: BTreeMap::new(), is_partial })))
    }

    /// Notes the keys of the next excerpt, and breaks once memory has run out.
    pub async fn learn(&self, log: &Log, excerpt: Excerpt) -> Result<ControlFlow<()>, Unparsable> {
        let work = self.0.clone();
        log.on_pool(move |log| work.lock().learn(log, &excerpt)).await.map_err(|_| Unparsable)
    }

    /// Excerpts come in order, each with what the one before has left `unended`. Going back is allowed.
    pub async fn sift(&self, log: &Log, excerpt: Excerpt, unended: Unended) -> Result<Sifted, Unparsable> {
        let work = self.0.clone();
        log.on_pool(move |log| work.lock().sift(log, excerpt, unended)).await.map_err(|_| Unparsable)
    }

    pub fn findings(&self) -> Findings {
        let Sieve { learnt_before, met_tombstone, ref waiting, .. } = self.0.lock().sieve;
        Findings { learnt_before, met_tombstone, waiting: waiting.clone() }
    }
}

impl Work {
    fn learn(&mut self, log: &Log, excerpt: &Excerpt) -> Result<ControlFlow<()>, Fault> {
        self.sieve.aborts = Aborts::all(&excerpt.aborted);
        for batch in batches(&excerpt.batches).take(1) {
            self.first_records.insert(batch?.base_offset(), self.sieve.next_record);
        }
        for batch in batches(&excerpt.batches) {
            if self.sieve.learn(log, &batch?)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        let has_room = self.first_records.len() < MAX_EXCERPTS;
        Ok(if has_room { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }

    fn sift(&mut self, log: &Log, excerpt: Excerpt, unended: Unended) -> Result<Sifted, Fault> {
        (self.sieve.aborts, self.sieve.unended) = (Aborts::all(&excerpt.aborted), unended);
        let mut kept = Vec::with_capacity(excerpt.batches.len());
        let (mut last, mut is_last_kept) = (None, true);
        for batch in batches(&excerpt.batches) {
            let batch = batch?;
            if last.is_none() {
                self.sieve.next_record = self.first_records.get(&batch.base_offset()).copied().unwrap_or(0);
            }
            let size = kept.len();
            match self.sift_batch(log, &batch)? {
                Kept::All => kept.extend_from_slice(batch.bytes()),
                Kept::Changed(bytes) => kept.extend_from_slice(&bytes),
                Kept::Nothing => {}
            }
            (last, is_last_kept) = (Some(batch), kept.len() > size);
        }

        let (needed_bytes, learnt_before) = (kept.len(), self.sieve.learnt_before);
        let is_clean = last.as_ref().is_none_or(|last| last.next_offset() <= learnt_before);
        match last.filter(|_| !is_last_kept) {
            Some(last) if last.record_count() == 0 => kept.extend_from_slice(last.bytes()),
            Some(last) => kept.extend_from_slice(&emptied(&last)),
            None => {}
        }
        kept.shrink_to_fit();
        // An abort that outlived its marker would hide its producer's later records from consumers.
        let mut aborted = excerpt.aborted.clone();
        aborted.retain(|it| !is_clean && it.marker_offset >= learnt_before);
        Ok(Sifted {
            is_changed: excerpt.batches != kept || aborted.len() < excerpt.aborted.len(),
            excerpt: Excerpt { batches: kept.into(), aborted },
            needed_bytes,
            unended: std::mem::take(&mut self.sieve.unended),
        })
    }

    fn sift_batch(&mut self, log: &Log, batch: &Batch) -> Result<Kept, Fault> {
        if self.is_partial && batch.is_control() && batch.record_count() > 0 {
            return Ok(Kept::All);
        }
        let kept = self.sieve.sift(log, batch, false)?;
        if self.is_partial && batch.is_transactional() && !matches!(kept, Kept::All) {
            // That may have been the last record of its marker, which only a whole round can tell.
            self.sieve.waiting.marker_due = Some(log.volume.now());
        }
        Ok(kept)
    }
}

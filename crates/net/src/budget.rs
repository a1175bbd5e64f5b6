//! A limit on the memory that many connections hold for large frames.
//!
//! A connection borrows as its buffer grows, and keeps the loan for its next frames until memory is short.
//! So a steady stream of frames, large or small, takes no lock here.
//!
//! Half-received frames could hold all of it and wait for each other. So one connection at a time may
//! overdraw, and one that keeps others waiting while it waits for its peer is cut off. One that waits for
//! memory is cut off only if its holder crowds out another.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep};

use crate::ledger::{Grant, Holder, Ledger};

/// How often a borrower looks at whether memory is short.
const TICK: Duration = Duration::from_secs(1);
/// For how many ticks one frame may keep others waiting.
const PATIENCE_TICKS: u8 = 5;

pub struct Budget {
    ledger: Mutex<Ledger>,
    /// These two follow the ledger, to be read without its lock.
    waiting: AtomicUsize,
    is_overdrawn: AtomicBool,
    recalls: AtomicU64,
}

/// Picks the budget for a frame from its first bytes, which follow the size.
pub type Lender = Box<dyn Fn(&[u8]) -> (Arc<Budget>, Holder) + Send + Sync>;

impl Budget {
    /// It is exceeded by one frame at most.
    pub fn new(limit_bytes: usize) -> Arc<Budget> {
        Arc::new(Budget {
            ledger: Mutex::new(Ledger::new(limit_bytes)),
            waiting: AtomicUsize::new(0),
            is_overdrawn: AtomicBool::new(false),
            recalls: AtomicU64::new(0),
        })
    }

    pub fn lent_bytes(&self) -> usize {
        self.with(|ledger| ledger.lent)
    }

    /// Connections that are not read until there is memory.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// How often a connection was told to give way.
    pub fn recalls(&self) -> u64 {
        self.recalls.load(Relaxed)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = act(&mut ledger);
        self.waiting.store(ledger.waiting, Relaxed);
        self.is_overdrawn.store(ledger.is_overdrawn, Relaxed);
        outcome
    }

    /// Fails once `ticks` are too many.
    fn check_patience(&self, ticks: u8, cause: &'static str) -> io::Result<()> {
        if ticks < PATIENCE_TICKS {
            return Ok(());
        }
        self.recalls.fetch_add(u64::from(ticks == PATIENCE_TICKS), Relaxed);
        Err(io::Error::new(io::ErrorKind::OutOfMemory, cause))
    }
}

/// What one connection has borrowed. Dropping it gives all back.
pub(crate) struct Loan {
    budget: Arc<Budget>,
    holder: Holder,
    granted: Grant,
    /// With its ticket. Kept here, so that a read which is cancelled does not lose its place in the queue.
    asking: Option<(u64, oneshot::Receiver<Grant>)>,
    timer: Pin<Box<Sleep>>,
    ticks_in_the_way: u8,
    /// Those in which it waited for memory itself, while its holder crowded out another.
    ticks_crowding: u8,
}

impl Loan {
    pub(crate) fn new((budget, holder): (Arc<Budget>, Holder)) -> Loan {
        let (granted, timer) = (Grant::default(), Box::pin(sleep(TICK)));
        Loan { budget, holder, granted, asking: None, timer, ticks_in_the_way: 0, ticks_crowding: 0 }
    }

    /// Cancel-safe, if the next call asks for the same.
    pub(crate) async fn grow(&mut self, bytes: usize) -> io::Result<()> {
        let Loan { budget, holder, granted, asking, timer, ticks_crowding, .. } = self;
        let grant = if granted.overdrawn > 0 {
            budget.with(|ledger| ledger.overdraw(holder, bytes));
            Grant { bytes, overdrawn: bytes }
        } else {
            let (_, answer) = asking.get_or_insert_with(|| {
                let (sender, answer) = oneshot::channel();
                (budget.with(|ledger| ledger.ask(holder, bytes, sender)), answer)
            });
            loop {
                tokio::select! {
                    biased;
                    grant = &mut *answer => break grant.expect("only its loan withdraws an ask"),
                    () = next_tick(timer), if granted.bytes > 0 => {}
                }
                if budget.with(|ledger| ledger.is_crowding(holder, TICK)) {
                    *ticks_crowding = ticks_crowding.saturating_add(1);
                    let cause = "its user's large requests held most of the memory for which others waited";
                    budget.check_patience(*ticks_crowding, cause)?;
                }
            }
        };
        *asking = None;
        granted.bytes += grant.bytes;
        granted.overdrawn += grant.overdrawn;
        Ok(())
    }

    /// Whether the loan should be given back once it is not needed.
    pub(crate) fn is_wanted_back(&self) -> bool {
        self.budget.waiting() > 0 || self.budget.is_overdrawn.load(Relaxed)
    }

    pub(crate) fn note_progress(&mut self) {
        (self.ticks_in_the_way, self.ticks_crowding) = (0, 0);
    }

    /// For a borrower that waits for anything but memory. Cancel-safe.
    pub(crate) async fn tick(&mut self) {
        next_tick(&mut self.timer).await;
        // A place in the queue that nobody attends would gather memory, and block those behind it.
        self.withdraw();
        self.ticks_in_the_way = match self.budget.waiting() {
            0 => 0,
            _ => self.ticks_in_the_way.saturating_add(1),
        };
    }

    /// Fails once the borrower has kept others waiting for too long.
    pub(crate) fn check_patience(&self) -> io::Result<()> {
        let cause = "a large request made no end while others waited for its memory";
        self.budget.check_patience(self.ticks_in_the_way, cause)
    }

    fn withdraw(&mut self) {
        if let Some((ticket, mut answer)) = self.asking.take() {
            // Under the lock the ask is either answered or still waiting.
            self.budget.with(|ledger| {
                ledger.settle(&self.holder, answer.try_recv().unwrap_or_default(), Some(ticket));
            });
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.withdraw();
        self.budget.with(|ledger| ledger.settle(&self.holder, self.granted, None));
    }
}

async fn next_tick(timer: &mut Pin<Box<Sleep>>) {
    timer.as_mut().await;
    timer.as_mut().reset(Instant::now() + TICK);
}

//! A limit on the memory that many connections hold for large frames.
//!
//! A connection borrows as its buffer grows, and keeps the loan for its next frames until memory is short.
//! So a steady stream of frames, large or small, takes no lock here.
//!
//! Half-received frames could hold all of it and wait for each other. So one connection at a time may
//! overdraw, and one that keeps others waiting while it waits for its peer is cut off.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

/// How often a borrower looks at whether memory is short.
const TICK: Duration = Duration::from_secs(1);
/// For how many ticks one frame may keep others waiting.
const PATIENCE_TICKS: u8 = 5;

pub struct Budget {
    bytes: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
    lent: AtomicUsize,
    waiting: AtomicUsize,
    recalls: AtomicU64,
}

/// Picks the budget for a frame from its first bytes, which follow the size.
pub type Lender = Box<dyn Fn(&[u8]) -> Arc<Budget> + Send + Sync>;

impl Budget {
    /// It is exceeded by one frame at most.
    pub fn new(limit_bytes: usize) -> Arc<Budget> {
        Arc::new(Budget {
            bytes: Arc::new(Semaphore::new(limit_bytes.min(Semaphore::MAX_PERMITS))),
            overdraft: Arc::new(Semaphore::new(1)),
            lent: AtomicUsize::new(0),
            waiting: AtomicUsize::new(0),
            recalls: AtomicU64::new(0),
        })
    }

    pub fn lent_bytes(&self) -> usize {
        self.lent.load(Relaxed)
    }

    /// Connections that are not read until there is memory.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// How often a connection was told to give way.
    pub fn recalls(&self) -> u64 {
        self.recalls.load(Relaxed)
    }

    /// Both queues are served in order.
    async fn grant(self: Arc<Self>, bytes: u32) -> Grant {
        let _waiter = Waiter::new(&self);
        let grant = tokio::select! {
            biased;
            permit = self.bytes.clone().acquire_many_owned(bytes) => permit.map(Grant::Bytes),
            permit = self.overdraft.clone().acquire_owned() => permit.map(Grant::Overdraft),
        };
        grant.expect("neither is ever closed")
    }
}

struct Waiter<'a>(&'a Budget);

impl Waiter<'_> {
    fn new(budget: &Budget) -> Waiter<'_> {
        budget.waiting.fetch_add(1, Relaxed);
        Waiter(budget)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

enum Grant {
    Bytes(OwnedSemaphorePermit),
    Overdraft(OwnedSemaphorePermit),
}

/// What one connection has borrowed. Dropping it gives all back.
pub(crate) struct Loan {
    budget: Arc<Budget>,
    bytes: usize,
    permits: Vec<OwnedSemaphorePermit>,
    is_overdrawn: bool,
    /// Kept here, so that a read which is cancelled does not lose its place in the queue.
    asking: Option<Pin<Box<dyn Future<Output = Grant> + Send>>>,
    timer: Pin<Box<Sleep>>,
    ticks_in_the_way: u8,
}

impl Loan {
    pub(crate) fn new(budget: Arc<Budget>) -> Loan {
        let (permits, timer) = (Vec::new(), Box::pin(sleep(TICK)));
        Loan { budget, bytes: 0, permits, is_overdrawn: false, asking: None, timer, ticks_in_the_way: 0 }
    }

    /// Cancel-safe, if the next call asks for the same.
    pub(crate) async fn grow(&mut self, bytes: usize) {
        if !self.is_overdrawn {
            let permits = u32::try_from(bytes).expect("a frame's size is an i32");
            let asking = self.asking.get_or_insert_with(|| Box::pin(self.budget.clone().grant(permits)));
            let grant = asking.await;
            self.asking = None;
            self.is_overdrawn = matches!(grant, Grant::Overdraft(_));
            let (Grant::Bytes(permit) | Grant::Overdraft(permit)) = grant;
            self.permits.push(permit);
        }
        self.bytes += bytes;
        self.budget.lent.fetch_add(bytes, Relaxed);
    }

    /// Whether the loan should be given back once it is not needed.
    pub(crate) fn is_wanted_back(&self) -> bool {
        self.is_overdrawn || self.budget.waiting() > 0 || self.budget.overdraft.available_permits() == 0
    }

    pub(crate) fn note_progress(&mut self) {
        self.ticks_in_the_way = 0;
    }

    /// For a borrower that waits for anything but memory. Cancel-safe.
    pub(crate) async fn tick(&mut self) {
        self.timer.as_mut().await;
        self.timer.as_mut().reset(Instant::now() + TICK);
        // A place in the queue that nobody attends would gather memory, and block those behind it.
        self.asking = None;
        self.ticks_in_the_way = match self.budget.waiting() {
            0 => 0,
            _ => self.ticks_in_the_way.saturating_add(1),
        };
    }

    /// Fails once the borrower has kept others waiting for too long.
    pub(crate) fn check_patience(&self) -> io::Result<()> {
        if self.ticks_in_the_way < PATIENCE_TICKS {
            return Ok(());
        }
        self.budget.recalls.fetch_add(u64::from(self.ticks_in_the_way == PATIENCE_TICKS), Relaxed);
        let message = "a large request made no end while others waited for its memory";
        Err(io::Error::new(io::ErrorKind::OutOfMemory, message))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.budget.lent.fetch_sub(self.bytes, Relaxed);
    }
}

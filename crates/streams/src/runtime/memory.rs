//! Dividing the memory budget.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Config, Error, Result, Storage};

/// What the tasks' caches may take together.
pub(super) struct Pool {
    budget: usize,
    limit: usize,
    /// Whether state can leave memory for a disk.
    spills: bool,
    used: AtomicUsize,
    accounts: AtomicUsize,
}

/// One state's part of the pool.
pub(super) struct Account {
    pool: Arc<Pool>,
    used: usize,
}

/// For the blocks that are read from disk.
pub(super) fn block_cache_bytes(config: &Config) -> usize {
    config.memory_budget / 16
}

impl Pool {
    /// The rest of the budget is for buffers, compaction, and what the allocator holds on to.
    pub fn new(config: &Config) -> Arc<Pool> {
        let (budget, spills) = (config.memory_budget, config.storage != Storage::Memory);
        let limit = if spills { budget / 5 } else { budget / 4 * 3 };
        Arc::new(Pool { budget, limit, spills, used: AtomicUsize::new(0), accounts: AtomicUsize::new(0) })
    }

    pub fn open(self: &Arc<Pool>) -> Account {
        self.accounts.fetch_add(1, Relaxed);
        Account { pool: self.clone(), used: 0 }
    }
}

impl Account {
    /// Notes how much the state takes now, and says whether it should give some back.
    ///
    /// One may take more than an even share while others leave theirs unused.
    pub fn is_over(&mut self, bytes: usize) -> bool {
        let Pool { limit, used, accounts, .. } = &*self.pool;
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.used, bytes));
        used.fetch_add(change, Relaxed).wrapping_add(change) > *limit
            && bytes >= limit / accounts.load(Relaxed)
    }

    /// For a state that is still over with nothing uncommitted.
    pub fn require_disk(&self) -> Result<()> {
        if self.pool.spills { Ok(()) } else { Err(Error::MemoryBudget(self.pool.budget)) }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.pool.used.fetch_sub(self.used, Relaxed);
        self.pool.accounts.fetch_sub(1, Relaxed);
    }
}

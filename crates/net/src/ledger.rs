//! Who holds how much of a budget, and who is served next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

/// A holder gets no more than this many times what it leaves free, so that the next one finds room.
const HELD_PER_FREE: usize = 7;

/// Whom a connection's memory is counted for.
pub type Holder = Arc<str>;

/// What a loan has got, at once or in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Grant {
    pub(crate) bytes: usize,
    /// The part of `bytes` beyond the limit. Only one loan at a time has any.
    pub(crate) overdrawn: usize,
}

struct Ask {
    bytes: usize,
    since: Instant,
    answer: oneshot::Sender<Grant>,
}

#[derive(Default)]
struct Account {
    held: usize,
    /// By ticket.
    asks: BTreeMap<u64, Ask>,
    /// The value of `Ledger::overdrafts` when it last had one.
    last_overdraft: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    free: usize,
    accounts: BTreeMap<Holder, Account>,
    tickets: u64,
    overdrafts: u64,
    pub(crate) lent: usize,
    pub(crate) waiting: usize,
    pub(crate) is_overdrawn: bool,
}

impl Ledger {
    pub(crate) fn new(limit_bytes: usize) -> Ledger {
        Ledger { free: limit_bytes, ..Ledger::default() }
    }

    /// Returns a ticket.
    pub(crate) fn ask(&mut self, holder: &Holder, bytes: usize, answer: oneshot::Sender<Grant>) -> u64 {
        self.tickets += 1;
        self.waiting += 1;
        let ask = Ask { bytes, since: Instant::now(), answer };
        self.accounts.entry(holder.clone()).or_default().asks.insert(self.tickets, ask);
        self.serve();
        self.tickets
    }

    /// For the loan that has the overdraft.
    pub(crate) fn overdraw(&mut self, holder: &Holder, bytes: usize) {
        self.accounts.entry(holder.clone()).or_default().held += bytes;
        self.lent += bytes;
    }

    /// Takes back `grant`, and the ask with `ticket` if it still waits.
    pub(crate) fn settle(&mut self, holder: &Holder, grant: Grant, ticket: Option<u64>) {
        let Some(account) = self.accounts.get_mut(holder) else { return };
        self.waiting -= usize::from(ticket.is_some_and(|ticket| account.asks.remove(&ticket).is_some()));
        account.held -= grant.bytes;
        if account.held == 0 && account.asks.is_empty() {
            self.accounts.remove(holder);
        }
        self.lent -= grant.bytes;
        self.free += grant.bytes - grant.overdrawn;
        self.is_overdrawn &= grant.overdrawn == 0;
        self.serve();
    }

    /// Whether `holder` has most, while one with less than half as much has waited for `time`.
    pub(crate) fn is_crowding(&self, holder: &Holder, time: Duration) -> bool {
        let held = self.accounts.get(holder).map_or(0, |account| account.held);
        let is_crowded_out = |other: &Account| {
            other.held < held / 2 && other.asks.values().next().is_some_and(|ask| ask.since.elapsed() >= time)
        };
        self.accounts.values().all(|other| other.held <= held) && self.accounts.values().any(is_crowded_out)
    }

    /// Memory goes to the holder that has least. The overdraft goes round, or one that has much in
    /// half-received frames might never finish any.
    fn serve(&mut self) {
        while self.waiting > 0 {
            let free = self.free;
            let fits = |account: &&mut Account| {
                let bytes = account.asks.values().next().map_or(0, |ask| ask.bytes);
                account.held + bytes <= free.saturating_sub(bytes).saturating_mul(HELD_PER_FREE)
            };
            let (account, is_overdraft) = match first_by(&mut self.accounts, |_| 0).filter(fits) {
                Some(account) => (Some(account), false),
                None if self.is_overdrawn => return,
                None => (first_by(&mut self.accounts, |account| account.last_overdraft), true),
            };
            let Some(account) = account else { return };
            let Some((_, Ask { bytes, answer, .. })) = account.asks.pop_first() else { return };
            if is_overdraft {
                self.overdrafts += 1;
                account.last_overdraft = self.overdrafts;
                self.is_overdrawn = true;
            } else {
                self.free -= bytes;
            }
            account.held += bytes;
            self.lent += bytes;
            self.waiting -= 1;
            // A loan withdraws its ask before it stops listening.
            let _ = answer.send(Grant { bytes, overdrawn: if is_overdraft { bytes } else { 0 } });
        }
    }
}

/// Of the accounts that wait: by `rank`, then by what they hold, then in order of asking.
fn first_by(accounts: &mut BTreeMap<Holder, Account>, rank: fn(&Account) -> u64) -> Option<&mut Account> {
    let waiting = accounts.values_mut().filter(|account| !account.asks.is_empty());
    waiting.min_by_key(|account| (rank(account), account.held, account.asks.keys().next().copied()))
}

//! Records go into a response without a copy, and so keep their whole block alive until the client has taken
//! them, even after the cache has let it go. That memory has a limit, beyond which they are copied.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

/// How much more the responses keep alive than they hold.
#[derive(Default)]
pub struct Loans(Arc<AtomicU64>);

struct Loan {
    part: Bytes,
    excess: u64,
    total: Arc<AtomicU64>,
}

impl Loans {
    /// `part` is a slice of `block_size` bytes.
    pub fn lend(&self, part: Bytes, block_size: u64, limit: u64) -> Bytes {
        let excess = block_size - part.len() as u64;
        let earlier = self.0.fetch_add(excess, Ordering::Relaxed);
        let loan = Loan { part, excess, total: self.0.clone() };
        if earlier + excess <= limit { Bytes::from_owner(loan) } else { Bytes::copy_from_slice(&loan.part) }
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.part
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.total.fetch_sub(self.excess, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_copied_while_too_much_is_lent() {
        let (loans, block) = (Loans::default(), Bytes::from(vec![7; 100]));
        let lend = || loans.lend(block.slice(..10), 100, 180);
        let lent = [lend(), lend(), lend()];
        assert_eq!(lent.each_ref().map(|part| part.as_ptr() == block.as_ptr()), [true, true, false]);
        assert!(lent.iter().all(|part| *part == block[..10]));
        drop(lent);
        assert_eq!(lend().as_ptr(), block.as_ptr());
    }
}

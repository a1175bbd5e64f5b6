//! Ways for an operator that returns no `Result` to say what is wrong with the record in hand.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::sync::Arc;

use crate::RecordError;

/// For one record. Further ones are dropped.
const MAX_WARNINGS: usize = 8;

#[derive(Default)]
pub(crate) struct Reports {
    pub rejection: Option<String>,
    pub warnings: Vec<String>,
}

thread_local!(static PENDING: RefCell<Option<Box<Reports>>> = const { RefCell::new(None) });

/// Fails the record once its operators have returned, as an error would: it is undone, and `on_error` applies.
pub fn reject(cause: impl Display) {
    let cause = cause.to_string();
    PENDING.with_borrow_mut(|reports| _ = reports.get_or_insert_default().rejection.get_or_insert(cause));
}

/// Notes a flaw for which the record is not given up. It goes to the topic of a [`Letter`], or else to the log.
pub fn warn(cause: impl Display) {
    let cause = cause.to_string();
    PENDING.with_borrow_mut(|reports| {
        let warnings = &mut reports.get_or_insert_default().warnings;
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&cause) {
            warnings.push(cause);
        }
    });
}

#[inline]
pub(crate) fn take() -> Option<Box<Reports>> {
    PENDING.take()
}

type Compose = dyn Fn(&RecordError) -> Vec<u8> + Send + Sync;

/// Composes what [`OnError::DeadLetter`](crate::OnError::DeadLetter) writes, in place of the record itself.
#[derive(Clone)]
pub struct Letter(pub(crate) Arc<Compose>);

impl Letter {
    /// `compose` returns the value of a record without a key.
    pub fn new(compose: impl Fn(&RecordError) -> Vec<u8> + Send + Sync + 'static) -> Letter {
        Letter(Arc::new(compose))
    }
}

impl fmt::Debug for Letter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Letter").finish_non_exhaustive()
    }
}

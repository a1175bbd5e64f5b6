//! Lets the batches that reach an event loop together share one write for each partition.
//!
//! A connection offers its batches, and lets the others that are ready to run do the same. Whichever comes back
//! first writes for all. Nothing waits for a request that has not arrived, so this adds no delay to a quiet node.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use kasen_log::Vetted;
use kasen_replication::{Acks, Refusal, Replica, Written};
use kasen_wire::Offset;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use thread_local::ThreadLocal;

/// One connection's offers beyond this gain nothing from company, and would leave the processor's cache meanwhile.
pub const LONE_BYTES: usize = 128 << 10;
/// These bound how long a round holds up its thread.
const ROUND_BYTES: usize = 1 << 20;
const ROUND_BATCHES: usize = 2048;
const MAX_BATCHES_IN_A_WRITE: usize = 256;

pub struct Offer {
    pub replica: Arc<Replica>,
    pub batch: Vetted,
    pub acks: Acks,
}

/// An offer that was taken. If one was not, neither was any later one for its partition.
pub struct Taken {
    pub outcome: Result<Written, Refusal>,
    pub log_start: Offset,
}

#[derive(Default)]
pub struct JointAppends {
    open_rounds: ThreadLocal<Mutex<Arc<Mutex<Round>>>>,
    /// Batches that went into the write of an earlier one.
    pub saved_writes: Counter,
}

#[derive(Default)]
struct Round {
    offers: Vec<Offer>,
    bytes: usize,
    /// One for each offer, once the round has been written.
    taken: Option<Vec<Option<Taken>>>,
}

impl JointAppends {
    /// Empties `offers`, and says what became of each. Unless `is_sociable`, it does no work for others.
    pub async fn append(&self, offers: &mut Vec<Offer>, is_sociable: bool) -> Vec<Option<Taken>> {
        let bytes = offers.iter().map(|offer| offer.batch.header().size()).sum();
        if !is_sociable || !(1..LONE_BYTES).contains(&bytes) {
            return write(offers, &self.saved_writes);
        }
        let (round, own) = {
            let mut open = self.open_rounds.get_or_default().lock();
            if open.lock().is_closed() {
                *open = Arc::default();
            }
            let mut round = open.lock();
            let own = round.offers.len()..round.offers.len() + offers.len();
            round.offers.append(offers);
            round.bytes += bytes;
            (Arc::clone(&open), own)
        };
        let_others_run().await;
        let Round { offers, taken, .. } = &mut *round.lock();
        taken.get_or_insert_with(|| write(offers, &self.saved_writes))[own]
            .iter_mut()
            .map(Option::take)
            .collect()
    }
}

impl Round {
    fn is_closed(&self) -> bool {
        self.taken.is_some() || self.bytes >= ROUND_BYTES || self.offers.len() >= ROUND_BATCHES
    }
}

/// Unlike tokio's `yield_now`, it does not ask the kernel for further events.
async fn let_others_run() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn write(offers: &mut Vec<Offer>, saved_writes: &Counter) -> Vec<Option<Taken>> {
    let mut taken = Vec::from_iter(offers.iter().map(|_| None));
    let mut order = Vec::from_iter(offers.iter().zip(0..).map(|(offer, at)| (offer.replica.key(), at)));
    order.sort_by_key(|&((topic, partition), _)| (u128::from_ne_bytes(topic.0), partition));
    let mut batches = Vec::new();
    for partition in order.chunk_by(|one, other| one.0 == other.0) {
        // A partition that moves to another directory has two replicas in turn.
        let are_alike = |&(_, one): &(_, usize), &(_, other): &(_, usize)| {
            Arc::ptr_eq(&offers[one].replica, &offers[other].replica)
                && offers[one].acks == offers[other].acks
        };
        for run in partition.chunk_by(are_alike).flat_map(|run| run.chunks(MAX_BATCHES_IN_A_WRITE)) {
            let Offer { replica, acks, .. } = &offers[run[0].1];
            batches.clear();
            batches.extend(run.iter().map(|&(_, at)| &offers[at].batch));
            let (log_start, mut places) = (replica.start(), run.iter());
            let report = |outcome| {
                let &(_, at) = places.next().expect("a batch has one outcome");
                taken[at] = Some(Taken { outcome, log_start });
            };
            let count = replica.append_jointly(&batches, *acks, report);
            if count > 1 {
                saved_writes.inc_by(count as u64 - 1);
            }
            if count < run.len() {
                break;
            }
        }
    }
    offers.clear();
    taken
}

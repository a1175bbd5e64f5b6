//! Runs the transaction coordinator on the partitions of the transactions topic that this node leads.

mod admission;
mod ending;
mod machine;

use std::sync::{Arc, Weak};
use std::time::Duration;

use kasen_coordinator::transactions::{Fate, Record, Refusal, Shard, State, Step, Transaction};
use kasen_env::Env;
use kasen_wire::records::Producer;
use kasen_wire::{ApiError, ErrorCode, ProducerId, Timestamp, TopicId, TopicPartition};
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, timeout_at};

pub use self::admission::{Admission, Admit};
use self::machine::{Shared, TransactionMachine};
use crate::Broker;
use crate::shards::{Access, Budget, Shards};
use crate::view::Views;

pub const NOT_UPGRADED: &str = "transactions begin once every node of the cluster has been upgraded";

/// For the ids of all the partitions that one node leads.
const MAX_MEMORY_BYTES: usize = 2 << 30;
/// Requests wait for the last transaction's markers until those have taken this long. They usually take one
/// round of replication, whereas a client that is told to ask again first sleeps.
const MARKER_PATIENCE: Duration = Duration::from_secs(2);

pub struct Transactions {
    pub shards: Shards<TransactionMachine>,
    shared: Arc<Shared>,
}

pub struct Summary {
    pub id: Arc<str>,
    pub producer_id: ProducerId,
    pub state: State,
    pub started_at: Timestamp,
}

#[derive(Default)]
pub struct Census {
    pub ids: usize,
    pub open: usize,
    pub ending: usize,
}

impl Transactions {
    pub fn start(env: Env, views: Views, broker: Weak<Broker>) -> Transactions {
        let shared = Arc::new(Shared {
            broker,
            budget: Budget::new(MAX_MEMORY_BYTES),
            commits: Counter::default(),
            aborts: Counter::default(),
        });
        Transactions { shards: Shards::start(env, views, shared.clone()), shared }
    }

    pub async fn describe(&self, id: &str) -> Result<Option<Transaction>, ErrorCode> {
        self.shards.of(id)?.read(|machine, _| machine.shard.get(id).cloned()).await
    }

    /// The ids of every partition that this node leads.
    pub async fn list(&self) -> Result<Vec<Summary>, ErrorCode> {
        let summary = |(id, transaction): (&Arc<str>, &Transaction)| Summary {
            id: id.clone(),
            producer_id: transaction.producer.id,
            state: transaction.state,
            started_at: transaction.started_at,
        };
        let mut all = Vec::new();
        for partition in self.shards.all() {
            match partition.read(|machine, _| machine.shard.list().map(summary).collect::<Vec<_>>()).await {
                Ok(found) => all.extend(found),
                Err(ErrorCode::NOT_COORDINATOR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    /// What one partition of the transactions topic knows of records that are open elsewhere.
    pub async fn fates(
        &self,
        index: i32,
        open: &[(Producer, TopicId, TopicPartition)],
        must_prove_leadership: bool,
    ) -> Result<Vec<Option<Fate>>, ErrorCode> {
        let access = if must_prove_leadership { Access::Write } else { Access::Read };
        let ask = |machine: &mut TransactionMachine, step: &mut Step| {
            if must_prove_leadership {
                prove_leadership(step);
            }
            let fate = |(producer, topic, at): &(_, _, TopicPartition)| {
                machine.shard.fate(*producer, &(*topic, at.clone()))
            };
            open.iter().map(fate).collect()
        };
        self.shards.at(index)?.call(access, ask).await
    }

    /// For metrics, which may run slightly ahead of the log.
    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for partition in self.shards.all() {
            partition.peek(|machine, _| {
                census.ids += machine.shard.list().len();
                census.open += machine.shard.open_count();
                census.ending += machine.ending_count();
            });
        }
        census
    }

    /// The ids whose transactions began before that time and have not ended.
    pub fn open_since(&self, time: kasen_wire::Timestamp) -> Vec<(kasen_wire::ProducerId, String)> {
        let mut open = Vec::new();
        for partition in self.shards.all() {
            partition.peek(|machine, _| {
                let old = machine.shard.list().filter(|(_, it)| it.state.is_open() && it.started_at <= time);
                open.extend(old.map(|(id, transaction)| (transaction.producer.id, id.to_string())));
            });
        }
        open
    }

    pub fn commits(&self) -> Counter {
        self.shared.commits.clone()
    }

    pub fn aborts(&self) -> Counter {
        self.shared.aborts.clone()
    }
}

impl Broker {
    /// Puts a request to the shard that holds `id`, fetching or awaiting what it lacks. The outcome is
    /// returned once it has committed.
    pub(crate) async fn coordinate<T>(
        &self,
        id: &str,
        access: Access,
        request: impl Fn(&mut Shard, &mut Step) -> Result<T, Refusal>,
    ) -> Result<T, ApiError> {
        if id.is_empty() {
            return Err(ApiError::new(ErrorCode::INVALID_REQUEST, "the transactional id is empty"));
        }
        if !self.view().image.has_transactions() {
            return Err(ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, NOT_UPGRADED));
        }
        let partition = self.transactions.shards.of(id)?;
        let give_up_at = Instant::now() + MARKER_PATIENCE;
        let mut producer_id = None;
        loop {
            let mut markers_written = None;
            let decide = |machine: &mut TransactionMachine, step: &mut Step| {
                markers_written = machine.markers_written(id);
                step.producer_id = producer_id.take();
                let outcome = request(&mut machine.shard, step);
                // Producers act on these for good: a repeated commit succeeds, or a fenced one is given up.
                let is_final = matches!(outcome, Ok(_) | Err(Refusal::Error(_)));
                if access == Access::Write && is_final && step.records.is_empty() {
                    prove_leadership(step);
                }
                outcome
            };
            let held = partition.decide(access, decide).await?;
            match (held.value().as_ref().err(), markers_written) {
                (Some(Refusal::NeedsProducerId), _) => producer_id = Some(self.next_producer_id().await?),
                (Some(Refusal::AwaitsMarkers), Some(written)) if Instant::now() < give_up_at => {
                    drop(timeout_at(give_up_at, written).await);
                }
                _ => return held.release().await?.map_err(|refusal| explain(id, refusal)),
            }
        }
    }
}

/// No producer has this id. A coordinator that has been replaced cannot commit the record.
fn prove_leadership(step: &mut Step) {
    step.records.push(Record { id: "".into(), value: None });
}

fn explain(id: &str, refusal: Refusal) -> ApiError {
    let Refusal::Error(error) = refusal else {
        return ApiError::new(ErrorCode::CONCURRENT_TRANSACTIONS, "the last transaction is still ending");
    };
    // Most responses have no room for the message, which here is for the operator.
    if error.code == ErrorCode::POLICY_VIOLATION {
        tracing::warn!(transactional_id = id, cause = error.message, "refused a producer");
    }
    error
}

/// Old versions of a request know one code for every stale epoch.
pub fn code_for(error: &ApiError, knows_fenced: bool) -> ErrorCode {
    match error.code {
        ErrorCode::PRODUCER_FENCED if !knows_fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        code => code,
    }
}

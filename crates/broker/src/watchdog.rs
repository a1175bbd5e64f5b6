//! Ends the transactions that are open in a partition although no coordinator is going to end them.
//!
//! Verification keeps stray writes out, so this takes a loss of acknowledged data: an unclean election, or
//! a power cut that a record of the transaction survived, and its enrolment or its marker did not.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use kasen_coordinator::transactions::Fate;
use kasen_log::OpenTransaction;
use kasen_metadata::TRANSACTIONS_TOPIC;
use kasen_replication::Order;
use kasen_wire::records::{Marker, Outcome, Producer};
use kasen_wire::{ApiError, ErrorCode, NodeId, TopicId, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::Broker;
use crate::markers::Destination;
use crate::peers::PeerRequest;

const MAX_PER_QUESTION: usize = 1000;

struct Suspect {
    transaction: OpenTransaction,
    partition: TopicPartition,
    destination: Destination,
}

/// A partition knows only the producer's id, which does not tell its coordinator, so all are asked.
#[derive(Serialize, Deserialize)]
pub struct AskFates {
    coordinators: Vec<i32>,
    transactions: Vec<(Producer, TopicId, TopicPartition)>,
    /// Each must first commit a write, which one that has been replaced unawares cannot.
    must_prove_leadership: bool,
}

impl PeerRequest for AskFates {
    type Answer = Vec<Option<Fate>>;

    const TIMEOUT: Duration = Duration::from_secs(15);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Self::Answer, ApiError> {
        let ask = |&index| broker.transactions.fates(index, &self.transactions, self.must_prove_leadership);
        Ok(merge(self.transactions.len(), try_join_all(self.coordinators.iter().map(ask)).await?))
    }
}

/// At most one coordinator knows a producer.
fn merge(count: usize, answers: Vec<Vec<Option<Fate>>>) -> Vec<Option<Fate>> {
    (0..count).map(|place| answers.iter().find_map(|answer| *answer.get(place)?)).collect()
}

pub async fn run(broker: Arc<Broker>) {
    let mut views = broker.views.subscribe();
    loop {
        let interval = broker.view().settings.transactions.check_interval;
        tokio::time::sleep(interval).await;
        let has_coordinators = views.borrow_and_update().image.topic(TRANSACTIONS_TOPIC).is_some();
        let mut suspects = open_transactions(&broker);
        if suspects.is_empty() && !has_coordinators && views.changed().await.is_err() {
            return;
        }
        suspects.retain(|suspect| broker.now().since(suspect.transaction.since) >= interval);
        for suspects in suspects.chunks(MAX_PER_QUESTION) {
            if let Err(error) = examine(&broker, suspects).await {
                tracing::debug!(%error, "cannot ask every coordinator about the open transactions");
                break;
            }
        }
    }
}

fn open_transactions(broker: &Broker) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    for topic in broker.view().topics.values() {
        for (replica, _) in topic.replicas() {
            let Some(epoch) = replica.leader_epoch().filter(|_| !replica.is_mirrored()) else { continue };
            let partition = &replica.log().id().partition;
            let destination = Destination { topic: topic.metadata.id, partition: partition.partition, epoch };
            let open = replica.log().open_transactions().into_iter();
            suspects.extend(open.map(|transaction| Suspect {
                transaction,
                partition: partition.clone(),
                destination,
            }));
        }
    }
    suspects
}

async fn examine(broker: &Broker, suspects: &[Suspect]) -> Result<(), ApiError> {
    let suspects = orphans(broker, suspects.iter().collect(), false).await?;
    let confirmed = orphans(broker, suspects.into_iter().map(|(suspect, _)| suspect).collect(), true).await?;
    join_all(confirmed.into_iter().map(|(suspect, outcome)| repair(broker, suspect, outcome))).await;
    Ok(())
}

/// Those that no coordinator is going to end, each with the outcome that it should have had.
async fn orphans<'a>(
    broker: &Broker,
    suspects: Vec<&'a Suspect>,
    must_prove_leadership: bool,
) -> Result<Vec<(&'a Suspect, Outcome)>, ApiError> {
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let mut by_leader = BTreeMap::<NodeId, Vec<i32>>::new();
    if let Some(topic) = broker.view().image.topic(TRANSACTIONS_TOPIC) {
        for (index, partition) in (0..).zip(&topic.partitions) {
            if !partition.has_leader() {
                return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.into());
            }
            by_leader.entry(partition.leader).or_default().push(index);
        }
    }
    let name = |suspect: &&Suspect| {
        (suspect.transaction.producer, suspect.destination.topic, suspect.partition.clone())
    };
    let questions = by_leader.into_iter().map(|(leader, coordinators)| {
        let question = AskFates {
            coordinators,
            transactions: suspects.iter().map(name).collect(),
            must_prove_leadership,
        };
        async move { broker.ask_peer(leader, &question).await }
    });
    let fates = merge(suspects.len(), try_join_all(questions).await?);
    let judge = |(suspect, fate)| match fate {
        Some(Fate::Live) => None,
        Some(Fate::Ended(outcome)) => Some((suspect, outcome)),
        None => Some((suspect, Outcome::Abort)),
    };
    Ok(suspects.into_iter().zip(fates).filter_map(judge).collect())
}

async fn repair(broker: &Broker, suspect: &Suspect, outcome: Outcome) {
    let Suspect { transaction: OpenTransaction { producer, first_offset, .. }, partition, destination } =
        suspect;
    let view = broker.view();
    let Ok(replica) = view.replica(&partition.topic, partition.partition).cloned() else { return };
    drop(view);
    let marker = Marker { producer: *producer, outcome, coordinator_epoch: -1 };
    let order = Order::Repair { first_offset: *first_offset };
    // Most often its own marker has arrived meanwhile.
    if !matches!(replica.check_marker(marker, order), Ok(true)) {
        return;
    }
    match broker.write_marker(*destination, marker, order).await {
        Ok(()) => {
            broker.repaired_transactions.inc();
            tracing::warn!(
                %partition, producer = %producer.id, %first_offset, ?outcome,
                "ended a transaction whose marker or coordinator's record was lost"
            );
        }
        Err(error) => tracing::warn!(%partition, %error, "cannot end a hanging transaction; will try again"),
    }
}

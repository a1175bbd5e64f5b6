//! One producer's dealings with coordinators, under either transaction protocol.
//!
//! Under version 2 (KIP-890), leaders add partitions by themselves, and every transaction ends with a new
//! epoch. Under the older protocol the producer adds them, and has to ask for a new epoch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kasen_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kasen_wire::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    TxnOffsetCommitRequest,
};
use kasen_wire::records::{Outcome, Producer as Identity};
use kasen_wire::{ErrorCode, Offset, ProducerId, TopicPartition};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config::MAX_DURATION;
use crate::coordinator::Coordinator;
use crate::retry::millis;
use crate::routing::{by_topic, numbers_by_topic};
use crate::{Client, Error, ProducerConfig, Progress, Result};

/// What is known of the current transaction's requests.
#[derive(Default)]
pub(super) struct Notes {
    /// Why the last attempt failed, until one succeeds.
    pub trouble: Option<Error>,
    /// Whether the coordinator may have heard of the transaction.
    has_begun: bool,
    /// Whether one of them may yet reach a broker, or has left a gap in a sequence.
    needs_new_epoch: bool,
    /// By group and partition, those in a request that may yet reach its coordinator.
    stray_offsets: BTreeMap<(String, TopicPartition), Offset>,
}

pub(super) struct Session {
    pub version: i16,
    pub identity: Identity,
    pub notes: Arc<Mutex<Notes>>,
    client: Client,
    coordinator: Coordinator,
    groups: Mutex<BTreeMap<String, Arc<Coordinator>>>,
    timeout: Duration,
}

impl Session {
    pub async fn start(client: &Client, id: &str, config: &ProducerConfig) -> Result<Session> {
        // A coordinator may hold a request until the last transaction's markers are written.
        let client = client.isolated();
        let coordinator = Coordinator::of_transactions(client.clone(), id);
        let attempt = || async {
            let version = coordinator.feature("transaction.version").await?;
            Ok((version, coordinator.new_epoch(None, config.transaction_timeout).await?))
        };
        let too_late =
            || format!("transactional id {id} was not taken within {:?} (max.block.ms)", config.max_block);
        let deadline = Instant::now() + config.max_block;
        let (version, identity) =
            client.retry_until(deadline, too_late, Error::is_retriable, attempt).await?;
        let (version, timeout) =
            (version.clamp(1, config.max_transaction_version), config.transaction_timeout);
        let (notes, groups) = Default::default();
        Ok(Session { version, identity, notes, client, coordinator, groups, timeout })
    }

    /// A request's version tells the broker which protocol the producer follows.
    pub fn max_produce_version(&self) -> i16 {
        if self.is_older() { 11 } else { 12 }
    }

    fn is_older(&self) -> bool {
        self.version < 2
    }

    pub async fn add_partitions(&self, partitions: &[TopicPartition]) -> Result<()> {
        self.notes.lock().has_begun = true;
        if !self.is_older() {
            return Ok(());
        }
        let topic = |(name, partitions)| AddPartitionsToTxnTopic { name, partitions };
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.coordinator.key.clone(),
            v3_and_below_producer_id: self.identity.id.0,
            v3_and_below_producer_epoch: self.identity.epoch,
            v3_and_below_topics: numbers_by_topic(partitions).map(topic).collect(),
            ..Default::default()
        };
        let attempt = || async {
            let mut skipped = Ok(());
            for topic in self.coordinator.send(&request, ..=3).await?.results_by_topic_v3_and_below {
                for answer in topic.results_by_partition {
                    let code = answer.partition_error_code;
                    let result = self.coordinator.check_partition(&topic.name, answer.partition_index, code);
                    // Another partition has the reason.
                    if code == ErrorCode::OPERATION_NOT_ATTEMPTED { skipped = result } else { result? }
                }
            }
            skipped
        };
        self.client.retry_while(Error::is_retriable, || self.noted(attempt())).await
    }

    pub async fn add_offsets(&self, progress: &Progress) -> Result<()> {
        if progress.offsets.is_empty() {
            return Ok(());
        }
        progress.check()?;
        self.check_strays(progress)?;
        self.notes.lock().has_begun = true;
        if self.is_older() {
            let request = AddOffsetsToTxnRequest {
                transactional_id: self.coordinator.key.clone(),
                producer_id: self.identity.id.0,
                producer_epoch: self.identity.epoch,
                group_id: progress.group_id.clone(),
            };
            let attempt = || async {
                match self.coordinator.send(&request, ..).await?.error_code {
                    code @ ErrorCode::GROUP_AUTHORIZATION_FAILED => {
                        Err(Error::refused(format_args!("group {}", progress.group_id), code, None))
                    }
                    code => self.coordinator.check(code),
                }
            };
            self.client.retry(|| self.noted(attempt())).await?;
        }
        let new = || Arc::new(Coordinator::of_group(self.client.clone(), &progress.group_id));
        let group = self.groups.lock().entry(progress.group_id.clone()).or_insert_with(new).clone();
        // A rebalance may overtake the request and leave the member its partitions. If not, `committer` fails.
        let may_pass = |error: &Error| {
            error.may_pass()
                || matches!(error.code(), Some(ErrorCode::ILLEGAL_GENERATION | ErrorCode::STALE_MEMBER_EPOCH))
        };
        self.client.retry_while(may_pass, || self.noted(self.commit_offsets(&group, progress))).await
    }

    async fn commit_offsets(&self, group: &Coordinator, progress: &Progress) -> Result<()> {
        let partitions = progress.offsets.iter().map(|(partition, at)| {
            let entry = TxnOffsetCommitRequestPartition {
                partition_index: partition.partition,
                committed_offset: at.offset.0,
                committed_leader_epoch: at.epoch.0,
                ..Default::default()
            };
            (partition, entry)
        });
        let committer = progress.committer()?;
        let topic = |(name, partitions): (String, _)| TxnOffsetCommitRequestTopic {
            topic_id: committer.topic_id(&name),
            name,
            partitions,
        };
        let request = TxnOffsetCommitRequest {
            transactional_id: self.coordinator.key.clone(),
            group_id: progress.group_id.clone(),
            producer_id: self.identity.id.0,
            producer_epoch: self.identity.epoch,
            generation_id_or_member_epoch: committer.generation,
            member_id: committer.member_id.clone(),
            group_instance_id: committer.instance_id.clone(),
            topics: by_topic(partitions).map(topic).collect(),
        };
        let with_ids = (!self.is_older()).then_some(6);
        let versions = match group
            .commits_by_id::<TxnOffsetCommitRequest>(&committer, &progress.offsets, with_ids)
            .await?
        {
            true => 6..=6,
            false if self.is_older() => 3..=4,
            false => 5..=5,
        };
        let response = group.send(&request, versions).await;
        if response.is_err() {
            self.note_stray(progress);
        }
        for topic in response?.topics {
            for answer in topic.partitions {
                if answer.error_code == ErrorCode::REQUEST_TIMED_OUT {
                    self.note_stray(progress);
                }
                if answer.error_code == ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED {
                    self.coordinator.check(answer.error_code)?;
                }
                group.check_commit(
                    &committer,
                    (&topic.name, topic.topic_id),
                    answer.partition_index,
                    answer.error_code,
                )?;
            }
        }
        Ok(())
    }

    fn note_stray(&self, progress: &Progress) {
        let offsets = progress
            .offsets
            .iter()
            .map(|(partition, at)| ((progress.group_id.clone(), partition.clone()), at.offset));
        self.notes.lock().stray_offsets.extend(offsets);
    }

    /// Offsets have no sequence, so a stray request that arrived after a later one would undo it.
    fn check_strays(&self, progress: &Progress) -> Result<()> {
        for ((group, partition), stray) in &self.notes.lock().stray_offsets {
            if *group == progress.group_id
                && progress.offsets.get(partition).is_some_and(|at| at.offset != *stray)
            {
                let message = format!(
                    "group {group}: an earlier offset for {partition} went unanswered, and could yet replace this one"
                );
                return Err(Error::timed_out(message, None));
            }
        }
        Ok(())
    }

    /// Keeps trying until the coordinator has given its word.
    pub async fn end(&mut self, outcome: Outcome) -> Result<()> {
        if !self.notes.lock().has_begun {
            return Ok(());
        }
        let request = EndTxnRequest {
            transactional_id: self.coordinator.key.clone(),
            producer_id: self.identity.id.0,
            producer_epoch: self.identity.epoch,
            committed: outcome == Outcome::Commit,
        };
        let attempt = || async {
            let response =
                self.coordinator.send(&request, if self.is_older() { 0..=4 } else { 5..=5 }).await?;
            self.coordinator.check(response.error_code).map(|()| response)
        };
        match self.persist(attempt).await {
            Ok(response) if !self.is_older() => {
                self.identity =
                    Identity { id: ProducerId(response.producer_id), epoch: response.producer_epoch };
                *self.notes.lock() = Notes::default();
                return Ok(());
            }
            Ok(_) => {}
            // None of the transaction's requests had reached the coordinator.
            Err(error) if outcome == Outcome::Abort && error.code() == Some(ErrorCode::INVALID_TXN_STATE) => {
            }
            Err(error) => return Err(error),
        }
        // An abort cuts short whatever was under way.
        self.notes.lock().needs_new_epoch |= outcome == Outcome::Abort;
        Ok(())
    }

    /// Moves to a new epoch if the last transaction's end did not, and one of its requests is in doubt.
    pub async fn prepare_next(&mut self, has_batch_in_doubt: bool) -> Result<()> {
        let needs_new_epoch = self.notes.lock().needs_new_epoch || (has_batch_in_doubt && self.is_older());
        if needs_new_epoch {
            let attempt = || self.coordinator.new_epoch(Some(self.identity), self.timeout);
            self.identity = self.persist(attempt).await?;
        }
        *self.notes.lock() = Notes::default();
        Ok(())
    }

    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let too_late =
            || format!("the coordinator of transactional id {} never answered", self.coordinator.key);
        let deadline = Instant::now() + MAX_DURATION;
        self.client.retry_until(deadline, too_late, Error::is_retriable, || self.noted(attempt())).await
    }

    async fn noted<T>(&self, attempt: impl Future<Output = Result<T>>) -> Result<T> {
        let result = attempt.await;
        let mut notes = self.notes.lock();
        notes.trouble = result.as_ref().err().cloned();
        notes.needs_new_epoch |= result.as_ref().is_err_and(Error::leaves_doubt);
        result
    }
}

impl Coordinator {
    /// One attempt to take a transactional id's next epoch. With `current`, only if that is still its holder.
    pub(crate) async fn new_epoch(&self, current: Option<Identity>, timeout: Duration) -> Result<Identity> {
        let current = current.unwrap_or(Identity { id: ProducerId::NONE, epoch: -1 });
        let request = InitProducerIdRequest {
            transactional_id: Some(self.key.clone()),
            transaction_timeout_ms: millis(timeout),
            producer_id: current.id.0,
            producer_epoch: current.epoch,
            ..Default::default()
        };
        let response = self.send(&request, 3..=5).await?;
        self.check(response.error_code)?;
        Ok(Identity { id: ProducerId(response.producer_id), epoch: response.producer_epoch })
    }
}

//! Changing a ledger from any node.
//!
//! All nodes write under one transactional id, and starting a producer fences the one before. So a commit
//! succeeds only if nobody else has written since this node started its producer and then read to the end. That
//! makes the decisions serial, without an election, and each is stored whole or not at all.

use std::sync::Arc;
use std::time::Duration;

use kasen_client::{
    ErrorCode, NewTopic, Offset, OffsetSpec, ProducerConfig, Record, Resource, TransactionError,
    TransactionalProducer, Uuid,
};
use kasen_wire::service_topics::MAX_SERVICE_RECORD_BYTES;
use tokio::time::{sleep, timeout};

use super::follower::Follower;
use super::{BACKOFF, Contents, LONGEST_BACKOFF, Ledger, REQUEST_TIMEOUT, unusable};
use crate::{Error, Fault, Result, on_worker};

const WRITE_WITHIN: Duration = Duration::from_secs(30);
/// The controller adds replicas as brokers join.
const REPLICAS: usize = 3;
/// The broker gives them to a new topic of this name.
const NEEDED_SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("flush.messages", "1"), ("unclean.leader.election.enable", "false")];

/// What to store, and what to answer once it is.
type Decision<C, T, E> = std::result::Result<(Vec<<C as Contents>::Change>, T), E>;

pub struct Writer {
    producer: TransactionalProducer,
    /// The one whose settings were checked.
    topic: Uuid,
}

/// A transaction's last record, and the reader that looks out for it.
type Watch<C> = (Arc<Follower<C>>, Offset);

impl<C: Contents> Ledger<C> {
    /// `decide` may be called several times, each time with the newest state. Says whether anything was stored.
    pub async fn change<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        decide: impl Fn(&C) -> Decision<C, T, E> + Clone + Send + 'static,
    ) -> std::result::Result<(T, bool), E> {
        let mut obstacle = None;
        timeout(WRITE_WITHIN, self.keep_trying(decide, &mut obstacle)).await.unwrap_or_else(|_| {
            let cause = obstacle.map(|error: Error| format!(": {}", error.message)).unwrap_or_default();
            let message =
                format!("The change was not confirmed in time, and may or may not have been made{cause}");
            Err(Fault::Timeout.because(message).into())
        })
    }

    async fn keep_trying<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        decide: impl Fn(&C) -> Decision<C, T, E> + Clone + Send + 'static,
        obstacle: &mut Option<Error>,
    ) -> std::result::Result<(T, bool), E> {
        let decide = async move || {
            let (state, decide) = (self.newest().await?, decide.clone());
            on_worker(move || decide(&state)).await
        };
        // Many calls ask for what is there already, and those need fence nobody.
        let (changes, answer) = decide().await?;
        if changes.is_empty() {
            return Ok((answer, false));
        }
        let (mut slot, mut pause) = (self.writer.lock().await, BACKOFF);
        let mut in_doubt: Option<(Watch<C>, T)> = None;
        loop {
            // Taken out, so that an attempt which fails or is given up leaves no producer behind.
            let writer = match slot.take().filter(|writer| self.is_following(writer.topic)) {
                Some(writer) => Ok(writer),
                None => self.take_over().await,
            };
            let failure = match writer {
                Ok(mut writer) => {
                    if let Some(((follower, offset), answer)) = in_doubt.take()
                        && follower.has_seen(offset).await?
                    {
                        return Ok((answer, true));
                    }
                    let ((changes, answer), mut watch) = (decide().await?, None);
                    let outcome = self.commit(&mut writer.producer, &changes, &mut watch).await;
                    match outcome {
                        Ok(()) => {
                            // Any node that reads after this answer must find the change.
                            if let Some((follower, offset)) = watch {
                                follower.reach(offset + 1).await?;
                            }
                            *slot = Some(writer);
                            return Ok((answer, !changes.is_empty()));
                        }
                        Err(TransactionError::Rejected(cause)) => return Err(unusable::<C>(cause).into()),
                        Err(error) => {
                            in_doubt = watch.map(|watch| (watch, answer));
                            unusable::<C>(error.cause().clone())
                        }
                    }
                }
                Err(error) if error.fault == Fault::Unsafe => return Err(error.into()),
                Err(error) => error,
            };
            *obstacle = Some(failure);
            // At random, or two nodes could go on fencing each other.
            sleep(pause.mul_f64(rand::random_range(0.5..1.5))).await;
            pause = LONGEST_BACKOFF.min(2 * pause);
        }
    }

    /// When it returns, every earlier transaction has ended.
    async fn take_over(&self) -> Result<Writer> {
        let topic = self.prepare_topic().await?;
        let mut config = ProducerConfig::default();
        config.transactional_id = Some(C::NAME.to_owned());
        (config.linger, config.max_request_bytes) = (Duration::ZERO, MAX_SERVICE_RECORD_BYTES);
        (config.max_block, config.delivery_timeout, config.transaction_timeout) =
            (REQUEST_TIMEOUT, 2 * REQUEST_TIMEOUT, 2 * REQUEST_TIMEOUT);
        let producer = TransactionalProducer::start(&self.client, config).await.map_err(unusable::<C>)?;
        // Somebody else's open transaction would hide what the last writer has committed behind it.
        self.catch_up(OffsetSpec::Latest).await?;
        Ok(Writer { producer, topic })
    }

    /// For those who write to the topic in transactions of their own.
    pub async fn provide(&self) -> Result<()> {
        self.prepare_topic().await.map(drop)
    }

    async fn prepare_topic(&self) -> Result<Uuid> {
        if self.topic_id().await?.is_none() {
            let replicas =
                self.admin.describe_cluster().await.map_err(unusable::<C>)?.brokers.len().clamp(1, REPLICAS);
            let topic = NewTopic::new(C::TOPIC).partitions(1).replication_factor(replicas as i16);
            match self.admin.create_topic(&topic).await {
                Err(error) if error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
                    return Err(unusable::<C>(error));
                }
                _ => {}
            }
        }
        // Whoever made the topic, nothing may be confirmed that it could lose.
        let settings =
            self.admin.describe_config(&Resource::Topic(C::TOPIC.to_owned())).await.map_err(unusable::<C>)?;
        for (key, needed) in NEEDED_SETTINGS {
            if !settings.iter().any(|it| it.key == key && it.value.as_deref() == Some(needed)) {
                let (topic, held) = (C::TOPIC, C::HOLDS);
                return Err(Fault::Unsafe.because(format_args!(
                    "The topic {topic} could lose {held}; run: kasen topic alter {topic} --config {key}={needed}"
                )));
            }
        }
        Ok(self.admin.describe_topic(C::TOPIC).await.map_err(unusable::<C>)?.id)
    }

    fn is_following(&self, topic: Uuid) -> bool {
        self.follower.lock().as_ref().is_some_and(|follower| follower.follows(topic))
    }

    /// Sets `watch` from the moment at which the changes may come to count.
    async fn commit(
        &self,
        producer: &mut TransactionalProducer,
        changes: &[C::Change],
        watch: &mut Option<Watch<C>>,
    ) -> std::result::Result<(), TransactionError> {
        let (mut transaction, mut last) = (producer.begin().await?, None);
        for (key, value) in changes.iter().map(C::encode) {
            let mut record = Record::new(C::TOPIC).key(&key);
            record.value = value.as_deref();
            last = Some(transaction.send(record).await?);
        }
        transaction.flush().await?;
        if let Some(delivery) = last {
            let offset = delivery.await.map_err(TransactionError::Aborted)?.offset;
            let offset = offset.expect("a transaction's records are acknowledged");
            let follower = self.follower.lock().clone();
            let gone =
                || TransactionError::Aborted(kasen_client::Error::Usage("the topic was deleted".to_owned()));
            let (follower, _) = watch.insert((follower.ok_or_else(gone)?, offset));
            follower.watch_for(offset);
        }
        transaction.commit().await
    }
}

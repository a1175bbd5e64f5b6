//! Producer ids, with and without a transactional id. Each writes to one of a few partitions.

use anyhow::{Result, ensure};
use kasen_wire::messages::*;
use kasen_wire::records::BatchOptions;
use kasen_wire::{ProducerId, Records, Uuid};

use super::requests::{Pool, WIDTH, batch, first_error, produce};
use super::{Population, Resume, sample};
use crate::broker::Broker;

/// So that each stays below the 10,000 producers that a partition remembers.
const PARTITIONS: usize = 20;

struct Producer {
    transactional_id: Option<String>,
    id: ProducerId,
    epoch: i16,
    partition: usize,
    last_offset: i64,
}

impl Producer {
    fn batch(&self, base_sequence: i32) -> (usize, Records) {
        let options = BatchOptions {
            producer_id: self.id,
            producer_epoch: self.epoch,
            base_sequence,
            transactional: self.transactional_id.is_some(),
            ..Default::default()
        };
        (self.partition, batch(options))
    }
}

struct Producers {
    pool: Pool,
    name: String,
    topic: Uuid,
    count: usize,
    all: Vec<Producer>,
}

impl Producers {
    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Producers> {
        let mut pool = Pool::open(node)?;
        let topic = pool.create_topic(name, PARTITIONS)?;
        Ok(Producers { pool, name: name.into(), topic, count, all: Vec::new() })
    }

    fn create(&mut self, is_transactional: bool) -> Result<()> {
        let name = |index| is_transactional.then(|| format!("{}-{index}", self.name));
        let requests = (0..self.count).map(|index| InitProducerIdRequest {
            transactional_id: name(index),
            transaction_timeout_ms: 60_000,
            ..Default::default()
        });
        let answers = self.pool.ask_all(requests, |it| it.error_code)?;
        self.all.extend(answers.into_iter().enumerate().map(|(index, answer)| Producer {
            transactional_id: name(index),
            id: ProducerId(answer.producer_id),
            epoch: answer.producer_epoch,
            partition: index % PARTITIONS,
            last_offset: -1,
        }));
        Ok(())
    }
}

pub struct Idempotent {
    producers: Producers,
    /// Of every producer's next batch.
    sequence: i32,
}

impl Population for Idempotent {
    const NAME: &str = "producer ids";
    const USUAL: u64 = 10_000;
    const WORK: &str = "batch";
    const PASSES: usize = 5;
    const RESUME: Option<Resume<Self>> = Some(Self::resume);

    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self> {
        Ok(Idempotent { producers: Producers::prepare(node, name, count)?, sequence: 0 })
    }

    fn create(&mut self, _: &Broker) -> Result<()> {
        self.producers.create(false)
    }

    /// Producers share requests, whose own cost would hide that of finding a producer.
    fn pass(&mut self) -> Result<usize> {
        let Producers { pool, topic, all, .. } = &mut self.producers;
        let request = |lot: &[Producer]| produce(*topic, lot.iter().map(|it| it.batch(self.sequence)));
        let offsets = pool.produce_all(all.chunks(PARTITIONS).map(request))?;
        for (producer, offset) in all.iter_mut().zip(offsets) {
            ensure!(offset > producer.last_offset, "a new batch was taken for a retry");
            producer.last_offset = offset;
        }
        self.sequence += 1;
        Ok(all.len())
    }
}

impl Idempotent {
    fn resume(&self, node: &Broker) -> Result<()> {
        let Producers { topic, all, .. } = &self.producers;
        let retries = sample(all).map(|producer| produce(*topic, [producer.batch(self.sequence - 1)]));
        let offsets = Pool::open(node)?.produce_all(retries)?;
        ensure!(sample(all).map(|it| it.last_offset).eq(offsets), "a retry was stored again");
        Ok(())
    }
}

pub struct Transactional(Producers);

impl Population for Transactional {
    const NAME: &str = "transactional ids";
    const USUAL: u64 = 10_000;
    const WORK: &str = "transaction";
    const PASSES: usize = 1;
    const RESUME: Option<Resume<Self>> = Some(Self::resume);

    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self> {
        let mut producers = Producers::prepare(node, name, count)?;
        producers.pool.find_coordinator(1)?;
        Ok(Transactional(producers))
    }

    fn create(&mut self, _: &Broker) -> Result<()> {
        self.0.create(true)
    }

    fn pass(&mut self) -> Result<usize> {
        let Producers { pool, topic, all, .. } = &mut self.0;
        for lot in all.chunks_mut(WIDTH) {
            pool.produce_all(lot.iter().map(|producer| ProduceRequest {
                transactional_id: producer.transactional_id.clone(),
                ..produce(*topic, [producer.batch(0)])
            }))?;
            let commits = lot.iter().map(|producer| EndTxnRequest {
                transactional_id: producer.transactional_id.clone().unwrap_or_default(),
                producer_id: producer.id.0,
                producer_epoch: producer.epoch,
                committed: true,
            });
            for (answer, producer) in pool.ask_all(commits, |it| it.error_code)?.into_iter().zip(lot) {
                producer.epoch = answer.producer_epoch;
            }
        }
        Ok(all.len())
    }
}

impl Transactional {
    fn resume(&self, node: &Broker) -> Result<()> {
        let requests = sample(&self.0.all).map(|producer| DescribeTransactionsRequest {
            transactional_ids: producer.transactional_id.iter().cloned().collect(),
        });
        let answers = Pool::open(node)?
            .ask_all(requests, |it| first_error(it.transaction_states.iter().map(|it| it.error_code)))?;
        let states = answers.iter().flat_map(|answer| &answer.transaction_states);
        let known = states.map(|it| (it.producer_id, it.producer_epoch, it.transaction_state.as_str()));
        let expected = sample(&self.0.all).map(|it| (it.id.0, it.epoch, "CompleteCommit"));
        ensure!(known.eq(expected), "a transactional id has lost its state");
        Ok(())
    }
}

//! Topics that are created one by one, and whose partitions are all written and read.

use anyhow::{Result, ensure};
use kasen_wire::Uuid;

use super::requests::{Pool, batch, ensure_fetched, fetch, produce};
use super::{Population, Resume, sample};
use crate::broker::Broker;

const PER_TOPIC: usize = 100;

pub struct Partitions {
    pool: Pool,
    name: String,
    count: usize,
    /// Each with its number of partitions.
    topics: Vec<(Uuid, usize)>,
    /// Of every partition.
    end: i64,
}

impl Population for Partitions {
    const NAME: &str = "partitions";
    const USUAL: u64 = 10_000;
    const WORK: &str = "batch written and read";
    const PASSES: usize = 2;
    const RESUME: Option<Resume<Self>> = Some(Self::resume);

    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self> {
        Ok(Partitions { pool: Pool::open(node)?, name: name.into(), count, topics: Vec::new(), end: 0 })
    }

    /// A partition has no files before its first record.
    fn create(&mut self, _: &Broker) -> Result<()> {
        for first in (0..self.count).step_by(PER_TOPIC) {
            let width = PER_TOPIC.min(self.count - first);
            self.topics.push((self.pool.create_topic(&format!("{}-{first}", self.name), width)?, width));
        }
        self.write()
    }

    fn pass(&mut self) -> Result<usize> {
        self.write()?;
        let requests = self.topics.iter().map(|&(topic, width)| fetch(topic, 0..width, self.end - 1));
        let (answers, batch) = (self.pool.ask_all(requests, |it| it.error_code)?, batch(Default::default()));
        answers
            .iter()
            .zip(&self.topics)
            .try_for_each(|(answer, topic)| ensure_fetched(answer, topic.1, &batch))?;
        Ok(self.count)
    }
}

impl Partitions {
    fn write(&mut self) -> Result<()> {
        let batch = batch(Default::default());
        let request = |&(topic, width): &_| produce(topic, (0..width).map(|index| (index, batch.clone())));
        let offsets = self.pool.produce_all(self.topics.iter().map(request))?;
        ensure!(offsets == vec![self.end; self.count], "not every batch is at offset {}", self.end);
        self.end += 1;
        Ok(())
    }

    fn resume(&self, node: &Broker) -> Result<()> {
        let all = self.topics.iter().flat_map(|&(topic, width)| (0..width).map(move |index| (topic, index)));
        let all = Vec::from_iter(all);
        let requests =
            sample(&all).map(|&(topic, index)| produce(topic, [(index, batch(Default::default()))]));
        let offsets = Pool::open(node)?.produce_all(requests)?;
        ensure!(offsets.iter().all(|&offset| offset == self.end), "not every log ends at {}", self.end);
        Ok(())
    }
}

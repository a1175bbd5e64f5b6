//! Pairs of connections with a partition each. One waits in a fetch while the other produces, and then they swap.

use anyhow::{Result, ensure};
use kasen_wire::Uuid;
use kasen_wire::messages::{ApiVersionsRequest, FetchRequest, ProduceRequest};

use super::requests::{Pool, batch, ensure_fetched, fetch, offsets, produce};
use super::{Population, Resume};
use crate::ask::Conversation;
use crate::broker::Broker;

pub struct Connections {
    topic: Uuid,
    pairs: usize,
    readers: Vec<Conversation>,
    writers: Vec<Conversation>,
    /// Of every partition.
    end: i64,
}

impl Population for Connections {
    const NAME: &str = "connections";
    const USUAL: u64 = 500;
    const WORK: &str = "produce or fetch";
    const PASSES: usize = 20;
    const RESUME: Option<Resume<Self>> = None;

    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self> {
        let (mut pool, pairs) = (Pool::open(node)?, count.div_ceil(2));
        let topic = pool.create_topic(name, pairs)?;
        pool.produce_all((0..pairs).map(|pair| produce(topic, [(pair, batch(Default::default()))])))?;
        Ok(Connections { topic, pairs, readers: Vec::new(), writers: Vec::new(), end: 1 })
    }

    fn create(&mut self, node: &Broker) -> Result<()> {
        for side in [&mut self.readers, &mut self.writers] {
            for _ in 0..self.pairs {
                let mut connection = Conversation::open(node.address)?;
                let code = connection.ask(&hello())?.error_code;
                ensure!(!code.is_error(), "a connection is greeted with {code}");
                side.push(connection);
            }
        }
        Ok(())
    }

    fn pass(&mut self) -> Result<usize> {
        let batch = batch(Default::default());
        for (pair, reader) in self.readers.iter_mut().enumerate() {
            reader.send(&fetch(self.topic, [pair], self.end))?;
        }
        for (pair, writer) in self.writers.iter_mut().enumerate() {
            writer.send(&produce(self.topic, [(pair, batch.clone())]))?;
        }
        for (reader, writer) in self.readers.iter_mut().zip(&mut self.writers) {
            let answer = writer.receive::<ProduceRequest>()?;
            ensure!(offsets(&answer).eq([self.end]), "a produce gives {answer:?}");
            ensure_fetched(&reader.receive::<FetchRequest>()?, 1, &batch)?;
        }
        std::mem::swap(&mut self.readers, &mut self.writers);
        self.end += 1;
        Ok(2 * self.pairs)
    }
}

fn hello() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "xtask".into(),
        client_software_version: "1".into(),
        ..Default::default()
    }
}

//! A task's input partitions, merged in order of time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use kasen_client::{Admin, Client, Consumer, FetchedBatch, Offset, OffsetSpec, Position, TopicPartition};
use tokio::time::Instant;

use super::reader;
use crate::engine::{Admitted, Checkpoint, Engine, Input, Site};
use crate::layout::Layout;
use crate::topology::{Feed, Graph, SourceId};
use crate::{Config, Error, Result, Start};

const FOR_EVER: Duration = Duration::from_secs(24 * 3600);

/// Ranks after every record.
const LAST: (i64, bool, usize) = (i64::MAX, true, usize::MAX);

pub(super) struct Inputs(Vec<Inlet>);

/// Each has a consumer of its own, so that a quiet partition's fetch never holds up a busy one. It has one response
/// in hand and one on its way, and fetches no more until the first is used up.
struct Inlet {
    source: SourceId,
    partition: TopicPartition,
    consumer: Consumer,
    batches: VecDeque<FetchedBatch>,
    /// The rest of the batch in hand.
    records: VecDeque<Admitted>,
    /// The offset after the last that the engine has been told of.
    next: i64,
    may_skip: bool,
    /// `next` is being looked up.
    is_skipping: bool,
}

/// Where a partition that has never been read is begun.
pub(super) async fn first_offset(
    client: &Client,
    config: &Config,
    layout: &Layout,
    feed: &Feed,
    partition: &TopicPartition,
) -> Result<i64> {
    if let Some(offset) = config.first_offsets.get(partition) {
        return Ok(offset.0);
    }
    let skips = matches!(feed, Feed::Topic { name, is_table: false } if config.start == Start::End && partition.partition < layout.inputs[&**name].first_partitions);
    reader::offset(client, partition, if skips { OffsetSpec::LastStable } else { OffsetSpec::Earliest }).await
}

impl Inputs {
    /// Also returns the offsets that the group has committed.
    pub async fn open(
        client: &Client,
        layout: &Layout,
        site: &Site,
        checkpoint: &Checkpoint,
    ) -> Result<(Inputs, BTreeMap<TopicPartition, Offset>)> {
        let (job, sources) = (&site.job, Vec::from_iter(site.sources()));
        let partitions = Vec::from_iter(sources.iter().map(|source| site.partitions[*source].clone()));
        let committed =
            Admin::new(client).stable_group_offsets(&job.config.application_id, &partitions).await?;
        let mut inlets = Vec::new();
        for (source, partition) in sources.into_iter().zip(partitions) {
            let feed = &job.graph.sources[source].feed;
            let stored = checkpoint.offsets.get(&job.inputs[source].id.to_string()).copied();
            let next = match committed.get(&partition).map(|offset| offset.0).or(stored) {
                Some(offset) => offset,
                None => first_offset(client, &job.config, layout, feed, &partition).await?,
            };
            let may_skip = job.config.skip_expired_input && matches!(feed, Feed::Topic { .. });
            let consumer = reader::consumer(client, &[(partition.clone(), Position::At(Offset(next)))])?;
            let (batches, records) = Default::default();
            inlets.push(Inlet {
                source,
                partition,
                consumer,
                batches,
                records,

                next,
                may_skip,
                is_skipping: false,
            });
        }
        Ok((Inputs(inlets), committed))
    }

    pub fn positions(&self) -> impl Iterator<Item = (SourceId, i64)> {
        self.0.iter().map(|inlet| (inlet.source, inlet.next))
    }

    /// Gives the engine up to `count` records, the earliest first. It stops at a partition that is known to have more,
    /// or has not answered yet, since that may be earlier still.
    pub fn feed(&mut self, graph: &Graph, engine: &mut Engine, mut count: usize) -> Result<()> {
        self.0.iter_mut().try_for_each(|inlet| inlet.collect(engine))?;
        while count > 0 {
            let (mut first, mut second) = (LAST, LAST);
            for (index, inlet) in self.0.iter_mut().enumerate() {
                // A row goes before a record of the same time, which may be joined with it.
                let is_stream =
                    !matches!(graph.sources[inlet.source].feed, Feed::Topic { is_table: true, .. });
                match inlet.peek(graph)?.map(|time| (time, is_stream, index)) {
                    Some(rank) => (first, second) = (first.min(rank), second.min(first.max(rank))),
                    None if inlet.consumer.caught_up_at(&inlet.partition).is_none() => return Ok(()),
                    None => {}
                }
            }
            let (_, is_stream, index) = first;
            let Some(inlet) = self.0.get_mut(index) else { break };
            while let Some(record) =
                inlet.records.pop_front_if(|record| count > 0 && (record.time(), is_stream, index) < second)
            {
                (inlet.next, count) = (record.input.offset + 1, count - 1);
                engine.enqueue(record);
            }
        }
        Ok(())
    }

    /// Until a partition that has run out has more. Cancel-safe.
    pub async fn wait(&mut self) -> Result<()> {
        let polls = Vec::from_iter(
            self.0.iter_mut().filter(|inlet| inlet.is_empty()).map(|inlet| Box::pin(inlet.poll())),
        );
        if polls.is_empty() { Ok(()) } else { select_all(polls).await.0 }
    }

    pub fn caught_up_at(&self, source: SourceId) -> Option<Instant> {
        let inlet = self.0.iter().find(|inlet| inlet.source == source && inlet.is_empty())?;
        inlet.consumer.caught_up_at(&inlet.partition)
    }
}

impl Inlet {
    fn is_empty(&self) -> bool {
        self.records.is_empty() && self.batches.is_empty()
    }

    async fn poll(&mut self) -> Result<()> {
        loop {
            if self.is_skipping {
                let start = self.consumer.position(&self.partition).await?.0;
                if start <= self.next {
                    return Err(Error::Lost(format!(
                        "{} ends before offset {}; move the group's offset",
                        self.partition, self.next
                    )));
                }
                tracing::warn!(partition = %self.partition, from = self.next, to = start, "input has expired, and is skipped");
                (self.next, self.is_skipping) = (start, false);
            }
            match self.consumer.poll_batches(FOR_EVER).await {
                Err(kasen_client::Error::NoPosition(_)) if self.may_skip => {
                    self.consumer.seek(&self.partition, Position::Beginning)?;
                    self.is_skipping = true;
                }
                Err(kasen_client::Error::NoPosition(_)) => {
                    return Err(Error::Lost(format!(
                        "{} no longer has offset {}, which was to be read next; move the group's offset, or set \
                         skip_expired_input",
                        self.partition, self.next
                    )));
                }
                polled => {
                    self.batches.extend(polled?);
                    return Ok(());
                }
            }
        }
    }

    /// If it has run out, takes what has arrived, without waiting.
    fn collect(&mut self, engine: &mut Engine) -> Result<()> {
        if self.is_empty() {
            self.poll().now_or_never().transpose()?;
        }
        if self.is_empty()
            && !self.is_skipping
            && let Some(Ok(Offset(position))) = self.consumer.position(&self.partition).now_or_never()
            && position != self.next
        {
            self.next = position;
            engine.reach(self.source, position);
        }
        Ok(())
    }

    /// The time of its next record.
    fn peek(&mut self, graph: &Graph) -> Result<Option<i64>> {
        while self.records.is_empty()
            && let Some(batch) = self.batches.pop_front()
        {
            Input::decode(self.source, batch.bytes(), self.next, |input| {
                self.records.push_back(Admitted::new(graph, input))
            })
            .map_err(|error| reader::damaged(&batch, error))?;
        }
        Ok(self.records.front().map(Admitted::time))
    }
}

//! Keeps the assigned partitions located and fetched.
//!
//! State changes only between awaits, so a poll can be cancelled at any time without losing records.

use std::collections::BTreeMap;

use kasen_wire::{ErrorCode, NodeId, Offset, TopicPartition};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cursor::{Cursor, Source};
use super::requests::{self, Answer, Fetched, Place, Search, Ticket};
use super::{FetchedBatch, Position};
use crate::group::Offsets;
use crate::offsets::Bookmark;
use crate::retry::sleep_until_some;
use crate::{Client, ConsumerConfig, ConsumerRecord, Error, Result};

pub(super) struct Fetcher {
    pub config: ConsumerConfig,
    pub cursors: BTreeMap<TopicPartition, Cursor>,
    client: Client,
    /// Connections for fetches alone, which brokers hold until there is something to read.
    fetching: Client,
    errands: JoinSet<Answer>,
    /// Those with a fetch under way, and when it is overdue.
    busy_brokers: BTreeMap<NodeId, Instant>,
    locating: bool,
    locate_after: Instant,
    failures: u32,
    /// How many look-ups in a row have found a transaction in the way. Fetches say nothing about that.
    waits: u32,
    /// Hands out serials and turns.
    counter: u64,
}

impl Fetcher {
    pub fn new(client: &Client, config: ConsumerConfig) -> Fetcher {
        Fetcher {
            config,
            cursors: BTreeMap::new(),
            client: client.clone(),
            fetching: client.isolated(),
            errands: JoinSet::new(),
            busy_brokers: BTreeMap::new(),
            locating: false,
            locate_after: Instant::now(),
            failures: 0,
            waits: 0,
            counter: 0,
        }
    }

    pub fn add(&mut self, partition: TopicPartition) {
        self.counter += 1;
        self.cursors.entry(partition).or_insert(Cursor { serial: self.counter, ..Cursor::default() });
    }

    pub fn cursor(&mut self, partition: &TopicPartition) -> Result<&mut Cursor> {
        let unassigned = || Error::Usage(format!("{partition} is not assigned to this consumer"));
        self.cursors.get_mut(partition).ok_or_else(unassigned)
    }

    pub fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        self.counter += 1;
        let serial = self.counter;
        let cursor = self.cursor(partition)?;
        let epoch = match position {
            Position::At(offset) if !cursor.is_astray => Some(cursor.bookmark_at(offset).epoch),
            _ => None,
        };
        cursor.restart(serial, Some(position), epoch);
        Ok(())
    }

    pub fn rewind(&mut self) {
        self.counter += 1;
        for cursor in self.cursors.values_mut().filter(|cursor| cursor.origin.is_some()) {
            cursor.restart(self.counter, None, None);
        }
    }

    /// Adds the leader epochs that are known to lead up to these offsets.
    pub fn bookmarks(&self, offsets: BTreeMap<TopicPartition, Offset>) -> Offsets {
        let mark = |(partition, offset): (TopicPartition, Offset)| {
            let cursor = self.cursors.get(&partition);
            (partition, cursor.map_or(offset.into(), |cursor| cursor.bookmark_at(offset)))
        };
        offsets.into_iter().map(mark).collect()
    }

    pub fn positions(&self) -> Offsets {
        self.cursors
            .iter()
            .filter_map(|(partition, cursor)| Some((partition.clone(), cursor.bookmark()?)))
            .collect()
    }

    pub fn take_records(&mut self) -> Result<Vec<ConsumerRecord>> {
        let mut taken = Vec::new();
        for cursor in self.cursors.values_mut().filter(|cursor| !cursor.paused) {
            match cursor.take_records(&mut taken, self.config.max_poll_records) {
                Err(error) if taken.is_empty() => return Err(error),
                // Positions have moved past what was taken, so that goes out now and the error next time.
                Err(_) => break,
                Ok(()) => {}
            }
        }
        Ok(taken)
    }

    pub fn take_batches(&mut self) -> Result<Vec<FetchedBatch>> {
        let mut taken = Vec::new();
        for cursor in self.cursors.values_mut().filter(|cursor| !cursor.paused) {
            if let (Some(record), Some(batch)) = (cursor.records.front(), cursor.batches.front_mut()) {
                batch.first_wanted = record.offset;
                cursor.records.clear();
            }
            if let Some(last) = cursor.batches.back() {
                cursor.move_to(Bookmark { offset: last.next_offset(), epoch: last.leader_epoch() });
            }
            taken.extend(cursor.batches.drain(..).filter(|batch| !batch.is_hidden));
        }
        Ok(taken)
    }

    /// Starts whatever look-up and fetches are needed and not yet under way.
    pub fn start_errands(&mut self) {
        let ticket = |partition: &TopicPartition, cursor: &Cursor| Ticket {
            partition: partition.clone(),
            serial: cursor.serial,
        };
        if self.next_lookup().is_some_and(|time| time <= Instant::now()) {
            let lost = self.cursors.iter().filter(|(_, cursor)| cursor.place().is_none());
            let search = |(partition, cursor): (_, &Cursor)| Search {
                ticket: ticket(partition, cursor),
                position: cursor.position,
                origin: cursor.origin,
            };
            self.errands.spawn(requests::locate(
                self.client.clone(),
                self.config.clone(),
                lost.map(search).collect(),
            ));
            self.locating = true;
        }
        let mut shares: BTreeMap<NodeId, Vec<_>> = BTreeMap::new();
        for (partition, cursor) in self.cursors.iter_mut().filter(|(_, cursor)| !cursor.paused) {
            if let (Some(place), Some(Source { broker, .. })) = (cursor.place(), cursor.source)
                && !self.busy_brokers.contains_key(&broker)
            {
                shares.entry(broker).or_default().push((partition, cursor, place));
            }
        }
        // A fetch for only the quiet partitions would keep the busy ones waiting behind it.
        shares.retain(|_, share| share.iter().all(|(_, cursor, _)| cursor.batches.is_empty()));
        for (broker, mut share) in shares {
            share.sort_by_key(|(_, cursor, _)| cursor.turn);
            self.counter += 1;
            let mut wanted = Vec::new();
            for (partition, cursor, place) in share {
                // A fetch from an earlier source may still be under way.
                cursor.serial = self.counter;
                cursor.origin.get_or_insert(place.at.offset);
                wanted.push((ticket(partition, cursor), place));
            }
            self.errands.spawn(requests::fetch(self.fetching.clone(), &self.config, broker, wanted));
            let patience = self.config.fetch_max_wait + self.client.suspicion_delay();
            self.busy_brokers.insert(broker, Instant::now() + patience);
        }
    }

    fn next_lookup(&self) -> Option<Instant> {
        (!self.locating && self.cursors.values().any(|cursor| cursor.place().is_none()))
            .then_some(self.locate_after)
    }

    /// Waits until an errand has ended, or another is due. Fails with what retrying will not mend.
    pub async fn progress(&mut self) -> Result<()> {
        let (next_lookup, overdue_at) = (self.next_lookup(), self.busy_brokers.values().min().copied());
        tokio::select! {
            biased;
            Some(answer) = self.errands.join_next() => match answer {
                Ok(answer) => self.take_in(answer),
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => Err(Error::Closed),
            },
            () = sleep_until_some(next_lookup) => Ok(()),
            () = sleep_until_some(overdue_at) => {
                self.doubt_slow_brokers();
                Ok(())
            }
        }
    }

    /// A broker that hangs never says that it has been replaced.
    fn doubt_slow_brokers(&mut self) {
        let now = Instant::now();
        for (broker, overdue_at) in self.busy_brokers.iter_mut().filter(|(_, at)| **at <= now) {
            *overdue_at = now + self.client.suspicion_delay();
            for cursor in self.cursors.values_mut() {
                cursor.source.take_if(|source| source.broker == *broker);
            }
        }
    }

    fn take_in(&mut self, answer: Answer) -> Result<()> {
        let mut errors = Vec::new();
        match answer {
            Answer::Located(places) => {
                self.locating = false;
                for (ticket, place) in places {
                    match (holder(&mut self.cursors, &ticket), place) {
                        // An offset that was known may have moved on meanwhile.
                        (Some(cursor), Ok(Place { leader, at })) => {
                            if cursor.offset().is_none() {
                                cursor.move_to(at);
                            }
                            cursor.source = Some(Source::new(leader, leader.broker));
                        }
                        (Some(_), Err(error)) => errors.push(error),
                        (None, _) => {}
                    }
                }
                if errors.is_empty() {
                    self.waits = 0;
                }
            }
            Answer::Fetched(broker, results) => {
                self.busy_brokers.remove(&broker);
                errors.extend(
                    results
                        .into_iter()
                        .filter_map(|(ticket, result)| self.store(&ticket, broker, result).err()),
                );
                if errors.is_empty() {
                    self.failures = 0;
                }
            }
        }
        if let Some(error) = errors.first() {
            tracing::debug!(%error, "cannot read yet");
            let count = if error.awaits_markers() { &mut self.waits } else { &mut self.failures };
            *count = count.saturating_add(1);
            self.locate_after = self.client.retry_after(error, *count);
        }
        // Kafka calls a corrupt message retriable, but stored data does not heal.
        let is_final =
            |error: &Error| !error.is_retriable() || error.code() == Some(ErrorCode::CORRUPT_MESSAGE);
        errors.into_iter().find(is_final).map_or(Ok(()), Err)
    }

    fn store(&mut self, ticket: &Ticket, broker: NodeId, fetched: Result<Fetched>) -> Result<()> {
        let Some(cursor) = holder(&mut self.cursors, ticket) else { return Ok(()) };
        let leader = cursor.source.map(|source| source.leader).filter(|leader| leader.broker == broker);
        let config = self.client.config();
        if let Ok(Fetched::Batches(_, Some(end))) = fetched {
            cursor.end = Some((end, Instant::now()));
        }
        match fetched {
            Ok(Fetched::Batches(batches, _)) if batches.is_empty() => {
                // A broker that is cut off from the cluster finds nothing new for ever.
                if cursor
                    .source
                    .take_if(|source| source.useful_at.elapsed() >= config.request_timeout)
                    .is_some()
                {
                    self.client.turn_to(None);
                }
                Ok(())
            }
            Ok(Fetched::Batches(batches, _)) => {
                self.counter += 1;
                (cursor.batches, cursor.turn) = (batches.into(), self.counter);
                cursor.source.iter_mut().for_each(|source| source.useful_at = Instant::now());
                // A follower may have fallen out of sync since.
                cursor.source.take_if(|source| {
                    leader.is_none() && source.chosen_at.elapsed() >= config.metadata_max_age
                });
                Ok(())
            }
            Ok(Fetched::Referred(replica)) => {
                cursor.source = leader.map(|leader| Source::new(leader, replica));
                Ok(())
            }
            // A follower may just be behind. Only the leader can say that the position is wrong.
            Ok(Fetched::Diverged(_)) | Err(Error::Broker { code: ErrorCode::OFFSET_OUT_OF_RANGE, .. })
                if leader.is_none() =>
            {
                cursor.source = None;
                let subject = format_args!("partition {} on broker {broker}", ticket.partition);
                Err(Error::refused(subject, ErrorCode::OFFSET_NOT_AVAILABLE, None))
            }
            Ok(Fetched::Diverged(agreed)) => {
                cursor.rejoin(&ticket.partition, agreed, self.config.offset_reset)
            }
            Err(error) => {
                cursor.source = None;
                if error.code() != Some(ErrorCode::OFFSET_OUT_OF_RANGE) {
                    return Err(error);
                }
                cursor.is_astray = true;
                let position = self.config.offset_reset.position(&ticket.partition)?;
                let (partition, from) = (&ticket.partition, cursor.offset());
                tracing::warn!(%partition, ?from, to = ?position, "the position is out of range, and is reset");
                (cursor.position, cursor.epoch) = (Some(position), None);
                Ok(())
            }
        }
    }
}

fn holder<'a>(cursors: &'a mut BTreeMap<TopicPartition, Cursor>, ticket: &Ticket) -> Option<&'a mut Cursor> {
    cursors.get_mut(&ticket.partition).filter(|cursor| cursor.serial == ticket.serial)
}

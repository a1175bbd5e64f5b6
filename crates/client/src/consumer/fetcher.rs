//! The assigned partitions: where each is being read, and what has been fetched but not handed out.
//!
//! State changes only between awaits, so a poll can be cancelled at any time without losing records.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::requests::{self, Answer, Fetched, Place, Ticket};
use super::{FetchedBatch, Position};
use crate::group::Offsets;
use crate::offsets::Bookmark;
use crate::retry::sleep_until_some;
use crate::routing::Leader;
use crate::{Client, ConsumerConfig, ConsumerRecord, Error, OffsetReset, Result};

pub(super) struct Fetcher {
    pub config: ConsumerConfig,
    pub cursors: BTreeMap<TopicPartition, Cursor>,
    client: Client,
    /// Connections for fetches alone, which brokers hold until there is something to read.
    fetching: Client,
    errands: JoinSet<Answer>,
    busy_brokers: BTreeSet<NodeId>,
    locating: bool,
    locate_after: Instant,
    failures: u32,
    /// Hands out serials and turns.
    counter: u64,
}

#[derive(Default)]
pub(super) struct Cursor {
    pub paused: bool,
    /// What is handed out next. `None` is wherever the group, or else the reset policy, says.
    pub position: Option<Position>,
    /// The leader epoch of what was last read, which shows up a log that has been cut and refilled since.
    epoch: Option<LeaderEpoch>,
    /// The log was found not to lead up to the position, so the next seek is taken on trust.
    is_astray: bool,
    leader: Option<Leader>,
    serial: u64,
    /// When it last received data. Those that have waited longest go first in a fetch.
    turn: u64,
    batches: VecDeque<FetchedBatch>,
    /// What is left of the first batch, once that has been decoded.
    records: VecDeque<ConsumerRecord>,
}

impl Cursor {
    pub fn offset(&self) -> Option<Offset> {
        match self.position? {
            Position::At(offset) => Some(offset),
            Position::Beginning | Position::End => None,
        }
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        Some(Bookmark { offset: self.offset()?, epoch: self.epoch.unwrap_or(LeaderEpoch::NONE) })
    }

    /// The epoch vouches for every offset up to the position, and for none beyond.
    pub fn bookmark_at(&self, offset: Offset) -> Bookmark {
        let reached = self.bookmark().filter(|reached| offset <= reached.offset);
        reached.map_or(offset.into(), |reached| Bookmark { offset, ..reached })
    }

    fn move_to(&mut self, Bookmark { offset, epoch }: Bookmark) {
        (self.position, self.epoch, self.is_astray) = (Some(Position::At(offset)), Some(epoch), false);
    }

    fn place(&self) -> Option<Place> {
        Some(Place { leader: self.leader?, at: self.bookmark()? })
    }

    /// Goes back to where the log agrees with what was read, if that lies before the position.
    fn rejoin(&mut self, partition: &TopicPartition, agreed: Bookmark, reset: OffsetReset) -> Result<()> {
        let from = self.offset().unwrap_or(agreed.offset);
        if agreed.offset < from {
            if reset == OffsetReset::Fail {
                (self.is_astray, self.leader) = (true, None);
                return Err(Error::Truncated { partition: partition.clone(), offset: agreed.offset });
            }
            tracing::warn!(%partition, %from, to = %agreed.offset, "the log has lost records; going back");
        }
        self.move_to(Bookmark { offset: from.min(agreed.offset), ..agreed });
        Ok(())
    }

    fn take_records(&mut self, taken: &mut Vec<ConsumerRecord>, limit: usize) -> Result<()> {
        while let Some(batch) = self.batches.front().filter(|_| taken.len() < limit) {
            if self.records.is_empty() {
                self.records = batch.records()?.into();
            }
            let count = self.records.len().min(limit - taken.len());
            taken.extend(self.records.drain(..count));
            let next = self.records.front().map_or(batch.next_offset(), |record| record.offset);
            self.move_to(Bookmark { offset: next, epoch: batch.leader_epoch() });
            if self.records.is_empty() {
                self.batches.pop_front();
            }
        }
        Ok(())
    }
}

impl Fetcher {
    pub fn new(client: &Client, config: ConsumerConfig) -> Fetcher {
        Fetcher {
            config,
            cursors: BTreeMap::new(),
            client: client.clone(),
            fetching: client.isolated(),
            errands: JoinSet::new(),
            busy_brokers: BTreeSet::new(),
            locating: false,
            locate_after: Instant::now(),
            failures: 0,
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
        let (paused, leader) = (cursor.paused, cursor.leader);
        let epoch = match position {
            Position::At(offset) if !cursor.is_astray => Some(cursor.bookmark_at(offset).epoch),
            _ => None,
        };
        *cursor = Cursor { paused, leader, serial, epoch, position: Some(position), ..Cursor::default() };
        Ok(())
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
            taken.extend(cursor.batches.drain(..));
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
            let wanted =
                lost.map(|(partition, cursor)| (ticket(partition, cursor), cursor.position)).collect();
            let (group_id, reset) = (self.config.group_id.clone(), self.config.offset_reset);
            self.errands.spawn(requests::locate(self.client.clone(), group_id, reset, wanted));
            self.locating = true;
        }
        let mut shares: BTreeMap<NodeId, Vec<_>> = BTreeMap::new();
        for (partition, cursor) in self.cursors.iter().filter(|(_, cursor)| !cursor.paused) {
            if let Some(place) =
                cursor.place().filter(|place| !self.busy_brokers.contains(&place.leader.broker))
            {
                shares.entry(place.leader.broker).or_default().push((partition, cursor, place));
            }
        }
        for (broker, mut share) in shares {
            // A fetch for only the quiet partitions would keep the busy ones waiting behind it.
            if share.iter().all(|(_, cursor, _)| cursor.batches.is_empty()) {
                share.sort_by_key(|(_, cursor, _)| cursor.turn);
                let wanted =
                    share.iter().map(|(partition, cursor, place)| (ticket(partition, cursor), *place));
                self.errands.spawn(requests::fetch(
                    self.fetching.clone(),
                    &self.config,
                    broker,
                    wanted.collect(),
                ));
                self.busy_brokers.insert(broker);
            }
        }
    }

    fn next_lookup(&self) -> Option<Instant> {
        (!self.locating && self.cursors.values().any(|cursor| cursor.place().is_none()))
            .then_some(self.locate_after)
    }

    /// Waits until an errand has ended, or another is due. Fails with what retrying will not mend.
    pub async fn progress(&mut self) -> Result<()> {
        let next_lookup = self.next_lookup();
        tokio::select! {
            biased;
            Some(answer) = self.errands.join_next() => match answer {
                Ok(answer) => self.take_in(answer),
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => Err(Error::Closed),
            },
            () = sleep_until_some(next_lookup) => Ok(()),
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
                            cursor.leader = Some(leader);
                        }
                        (Some(_), Err(error)) => errors.push(error),
                        (None, _) => {}
                    }
                }
            }
            Answer::Fetched(broker, results) => {
                self.busy_brokers.remove(&broker);
                errors.extend(
                    results.into_iter().filter_map(|(ticket, result)| self.store(&ticket, result).err()),
                );
                if errors.is_empty() {
                    self.failures = 0;
                }
            }
        }
        if let Some(error) = errors.first() {
            tracing::debug!(%error, "cannot read yet");
            self.failures = self.failures.saturating_add(1);
            self.locate_after = self.client.retry_at(self.failures);
        }
        // Kafka calls a corrupt message retriable, but stored data does not heal.
        let is_final =
            |error: &Error| !error.is_retriable() || error.code() == Some(ErrorCode::CORRUPT_MESSAGE);
        errors.into_iter().find(is_final).map_or(Ok(()), Err)
    }

    fn store(&mut self, ticket: &Ticket, fetched: Result<Fetched>) -> Result<()> {
        let Some(cursor) = holder(&mut self.cursors, ticket) else { return Ok(()) };
        match fetched {
            Ok(Fetched::Diverged(agreed)) => {
                cursor.rejoin(&ticket.partition, agreed, self.config.offset_reset)
            }
            Ok(Fetched::Batches(batches)) if batches.is_empty() => Ok(()),
            Ok(Fetched::Batches(batches)) => {
                self.counter += 1;
                (cursor.batches, cursor.turn) = (batches.into(), self.counter);
                Ok(())
            }
            Err(error) => {
                cursor.leader = None;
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

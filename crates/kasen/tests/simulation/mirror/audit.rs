//! The promoted cluster at the end, against its source and against what the clients of both were told.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_client::{Admin, Client, Isolation, Offset, TopicPartition};
use kasen_env::Env;
use kasen_metadata::{CopyState, Seam};
use kasen_wire::records::{Marker, Outcome};

use super::traffic::{self, GROUP};
use super::{IDLER, Pair, Side, impostors, partitions};
use crate::audit::{self, Stored};
use crate::clients::{self, persist};
use crate::story::{BROKEN, Event, promise};
use crate::transactions::{Replica, Verdict, Visible};

type Records = BTreeMap<Offset, Stored>;

impl Side {
    fn client(&self, env: &Env) -> Client {
        clients::connect(env, self.story.plan, "auditor")
    }

    async fn visible(&self, env: &Env) -> Visible {
        let (client, mut visible) = (self.client(env), Visible::new());
        for partition in partitions() {
            let (_, records) = audit::read(&client, &partition, Isolation::ReadCommitted).await;
            visible.insert(partition, records);
        }
        visible
    }

    async fn offsets(&self, env: &Env) -> BTreeMap<TopicPartition, Offset> {
        let admin = Admin::new(&self.client(env));
        persist(async || admin.group_offsets(GROUP).await).await.unwrap()
    }

    /// All that does not begin with `others` must be of its transactions.
    fn settle(&self, mut visible: Visible, others: &str) {
        visible.values_mut().for_each(|records| records.retain(|_, record| !record.id.starts_with(others)));
        self.workshop.ledger.settle(&visible, &self.story);
    }
}

impl Pair {
    pub(super) fn seam(&self, partition: &TopicPartition) -> Seam {
        match self.lookout.state(partition) {
            CopyState::Sealed(seam) => seam,
            state => panic!("{BROKEN}: {partition} was promoted, and is {state:?}"),
        }
    }

    /// The last writes, after which both clusters stand still.
    pub(super) async fn close_books(&self, env: &Env) {
        let (east, west) = (self.east.client(env), self.west.client(env));
        let at_east = async {
            self.east.workshop.producer(&east, IDLER, Duration::from_secs(1)).await;
            self.east.workshop.await_stability(&Admin::new(&east), &partitions()).await;
        };
        let at_west = async {
            self.west.workshop.await_stability(&Admin::new(&west), &partitions()).await;
            for partition in partitions() {
                let mut namesakes = self.namesakes(&partition);
                // Those with later epochs are few, and only they could fence.
                namesakes.sort_by_key(|namesake| namesake.epoch == 0);
                for namesake in namesakes.into_iter().take(3) {
                    self.pose(&west, &partition, namesake).await;
                }
            }
        };
        tokio::join!(at_east, at_west);
    }

    pub(super) async fn audit(&self, env: &Env) {
        let (originals, mut own, last_offsets, carried) = tokio::join!(
            self.east.visible(env),
            self.west.visible(env),
            self.east.offsets(env),
            self.west.offsets(env)
        );
        let mut copies = Visible::new();
        for (partition, records) in &mut own {
            let (seam, carried) = (self.seam(partition), carried.get(partition).copied());
            self.verify_files(partition, seam, records);
            self.verify_impostors(partition, records);
            promise!(
                carried <= Some(seam.copied),
                "offset {carried:?} was carried to {partition}, past {seam:?}"
            );
            // A commit that was held up may undo a later one, so the source's own last word counts too.
            let mut last = self.east.traffic.last_commits.borrow()[partition].clone();
            last.push(last_offsets.get(partition).copied());
            promise!(
                self.course.is_forced || last.contains(&carried),
                "a clean promotion left the group at {carried:?} of {partition}, and not at one of {last:?}"
            );
            let later = records.split_off(&seam.end);
            copies.insert(partition.clone(), std::mem::replace(records, later));
        }
        if !self.course.is_forced {
            self.verify_nothing_lost(&copies);
        }
        self.east.settle(originals, traffic::PREFIX);
        // That has resolved the transactions that were in doubt.
        for (partition, records) in &copies {
            for (offset, record) in
                records.iter().filter(|(_, record)| !record.id.starts_with(traffic::PREFIX))
            {
                self.east.workshop.ledger.verify_read(&format!("the copy of {partition}"), *offset, record);
            }
        }
        // Anything that was copied after the promotion would be a record that nobody sent here.
        self.west.settle(own, impostors::PREFIX);
    }

    /// The copy, then markers that abort what was open in it, and then this cluster's own batches.
    fn verify_files(&self, partition: &TopicPartition, seam: Seam, visible: &Records) {
        let (story, log) = (&self.west.story, self.lookout.copy(partition));
        let (copy, sealed) = (log.before(seam.copied), log.before(seam.end));
        promise!((copy.end(), sealed.end()) == (seam.copied, seam.end), "{partition} does not fit {seam:?}");
        for batch in sealed.batches().filter(|batch| batch.base_offset() >= seam.copied) {
            let is_abort = Marker::parse(&batch).unwrap().is_some_and(|it| it.outcome == Outcome::Abort);
            promise!(is_abort, "{partition} has something else than an abort within {seam:?}");
            story.count(Event::AbortedByPromotion, 1);
        }
        Replica::read(&format!("{partition} at its promotion"), &sealed.0);
        self.lookout.verify_prefixes(partition, copy);
        promise!(
            Replica::read(&partition.to_string(), &log.0).committed == *visible,
            "the markers of {partition} commit other records than a consumer gets"
        );
        self.lookout.count_elections(partition, seam.copied);
        story.count(
            Event::RecordLeftBehind,
            (self.lookout.original(partition).end() - seam.copied).max(0) as u64,
        );
    }

    fn verify_impostors(&self, partition: &TopicPartition, visible: &Records) {
        let found = visible.iter().filter(|(_, record)| record.id.starts_with(impostors::PREFIX));
        let found = BTreeMap::from_iter(found.map(|(offset, record)| (*offset, record.id.clone())));
        let mut told = BTreeMap::new();
        for ((_, id), offset) in self.impostors.0.borrow().iter().filter(|((at, _), _)| at == partition) {
            told.insert(*offset, format!("{}{id}", impostors::PREFIX));
        }
        promise!(found == told, "new producers of {partition} were told {told:?}, and it has {found:?}");
    }

    fn verify_nothing_lost(&self, copies: &Visible) {
        for (partition, offset, id) in self.east.traffic.acknowledged.borrow().iter() {
            let is_there = copies[partition].get(offset).is_some_and(|record| record.id == *id);
            promise!(is_there, "a clean promotion lost {id} at {offset} of {partition}");
        }
        let entries = self.east.workshop.ledger.0.borrow();
        for write in entries.iter().filter(|it| it.verdict == Verdict::Committed).flat_map(|it| &it.writes) {
            let (partition, record) = (&write.partition, &write.record);
            let is_there = copies[partition].values().any(|copy| copy == record);
            promise!(is_there, "a clean promotion lost {record:?} of {partition}, which was committed");
        }
    }
}

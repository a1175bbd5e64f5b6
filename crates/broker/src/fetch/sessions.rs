//! Fetch sessions (KIP-227): the broker remembers what a reader wants, so that each request and each
//! response need name only what changed.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_env::Random;
use kasen_replication::Bounds;
use kasen_wire::ErrorCode;
use kasen_wire::access::Principal;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Outcome, TopicRef, Wanted};

const NO_SESSION: i32 = 0;
/// Request epochs that ask for a full fetch, with a new session and with none.
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// A session that has gone unused for this long gives way to a new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// Over all sessions. A reader that does not fit goes on with full fetches.
const MAX_PARTITIONS: usize = 1_000_000;
const MAX_TOPIC_NAME_BYTES: usize = 249;

type Key = (TopicRef, i32);

#[derive(Default)]
pub struct Sessions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    sessions: BTreeMap<i32, Session>,
    partitions: usize,
}

struct Session {
    /// To anybody else it does not exist.
    owner: Principal,
    next_epoch: i32,
    uses_topic_ids: bool,
    last_used: Instant,
    entries: BTreeMap<Key, Entry>,
    turns: u64,
}

struct Entry {
    wanted: Wanted,
    /// Partitions are read in this order. One that returned records goes last, so that none starves.
    turn: u64,
    /// What the last response that named this partition said.
    reported: Option<Bounds>,
}

/// The partitions that one request stands for.
pub struct Plan {
    pub wanted: Vec<Wanted>,
    uses_topic_ids: bool,
    kind: Kind,
}

enum Kind {
    Sessionless,
    Opening(Principal),
    Incremental { id: i32, next_epoch: i32 },
}

impl Plan {
    /// For a response that reports on no partition. A session is opened only by one that reports on all.
    pub fn continued_session(&self) -> i32 {
        match self.kind {
            Kind::Incremental { id, .. } => id,
            _ => NO_SESSION,
        }
    }
}

impl Sessions {
    pub fn plan(
        &self,
        reader: &Principal,
        (id, epoch): (i32, i32),
        uses_topic_ids: bool,
        listed: Vec<Wanted>,
        forgotten: impl Iterator<Item = Key>,
    ) -> Result<Plan, ErrorCode> {
        if epoch == OPENING_EPOCH || epoch == CLOSING_EPOCH {
            if id != NO_SESSION {
                let mut cache = self.0.lock();
                if cache.find(id, reader).is_some() {
                    cache.remove(id);
                }
            }
            let kind = if epoch == OPENING_EPOCH { Kind::Opening(reader.clone()) } else { Kind::Sessionless };
            return Ok(Plan { wanted: listed, uses_topic_ids, kind });
        }

        let mut cache = self.0.lock();
        match cache.find(id, reader) {
            None => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            Some(session) if session.next_epoch != epoch => {
                return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
            }
            Some(session) if session.uses_topic_ids != uses_topic_ids => {
                return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
            }
            Some(_) => {}
        }
        let mut session = cache.remove(id).expect("it was just found");
        if !cache.has_room_for(session.entries.len(), &listed) {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        listed.into_iter().for_each(|wanted| session.want(wanted));
        forgotten.for_each(|key| drop(session.entries.remove(&key)));
        if session.entries.is_empty() {
            return Ok(Plan { wanted: Vec::new(), uses_topic_ids, kind: Kind::Sessionless });
        }
        session.next_epoch = epoch.checked_add(1).unwrap_or(1);
        session.last_used = Instant::now();
        let mut entries: Vec<&Entry> = session.entries.values().collect();
        entries.sort_unstable_by_key(|entry| entry.turn);
        let wanted = entries.into_iter().map(|entry| entry.wanted.clone()).collect();
        let kind = Kind::Incremental { id, next_epoch: session.next_epoch };
        cache.insert(id, session);
        Ok(Plan { wanted, uses_topic_ids, kind })
    }

    /// Records what is about to be sent. Returns the session's id and which outcomes are news.
    pub fn respond(
        &self,
        plan: &Plan,
        outcomes: &[Outcome],
        slots: usize,
        random: &(dyn Random + 'static),
    ) -> Result<(i32, Vec<bool>), ErrorCode> {
        let everything = || vec![true; outcomes.len()];
        match plan.kind {
            Kind::Sessionless => Ok((NO_SESSION, everything())),
            Kind::Opening(ref owner) => {
                let mut cache = self.0.lock();
                if !cache.free_a_slot(slots) || !cache.has_room_for(0, &plan.wanted) {
                    return Ok((NO_SESSION, everything()));
                }
                let mut session = Session {
                    owner: owner.clone(),
                    next_epoch: 1,
                    uses_topic_ids: plan.uses_topic_ids,
                    last_used: Instant::now(),
                    entries: BTreeMap::new(),
                    turns: 0,
                };
                plan.wanted.iter().for_each(|wanted| session.want(wanted.clone()));
                session.report(&plan.wanted, outcomes);
                // Random, so that a reader from before a restart does not land in another's session.
                let mut ids = std::iter::repeat_with(|| (random.u64() >> 33) as i32);
                let id = ids
                    .find(|id| *id != NO_SESSION && !cache.sessions.contains_key(id))
                    .expect("ids never end");
                cache.insert(id, session);
                Ok((id, everything()))
            }
            Kind::Incremental { id, next_epoch } => match self.0.lock().sessions.get_mut(&id) {
                None => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
                Some(session) if session.next_epoch != next_epoch => {
                    Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
                }
                Some(session) => Ok((id, session.report(&plan.wanted, outcomes))),
            },
        }
    }
}

impl Cache {
    fn find(&self, id: i32, reader: &Principal) -> Option<&Session> {
        self.sessions.get(&id).filter(|session| session.owner == *reader)
    }

    fn insert(&mut self, id: i32, session: Session) {
        self.partitions += session.entries.len();
        self.sessions.insert(id, session);
    }

    fn remove(&mut self, id: i32) -> Option<Session> {
        self.sessions.remove(&id).inspect(|session| self.partitions -= session.entries.len())
    }

    fn has_room_for(&self, held: usize, more: &[Wanted]) -> bool {
        let is_oversized = |wanted: &Wanted| matches!(&wanted.topic, TopicRef::Name(name) if name.len() > MAX_TOPIC_NAME_BYTES);
        self.partitions + held + more.len() <= MAX_PARTITIONS && !more.iter().any(is_oversized)
    }

    /// Drops the stale sessions, which also keeps vanished readers from holding memory.
    fn free_a_slot(&mut self, slots: usize) -> bool {
        let now = Instant::now();
        for (_, stale) in self.sessions.extract_if(.., |_, session| now - session.last_used > STALE_AFTER) {
            self.partitions -= stale.entries.len();
        }
        self.sessions.len() < slots
    }
}

impl Session {
    fn want(&mut self, wanted: Wanted) {
        self.turns += 1;
        let key = (wanted.topic.clone(), wanted.partition);
        match self.entries.get_mut(&key) {
            Some(entry) => entry.wanted = wanted,
            None => drop(self.entries.insert(key, Entry { wanted, turn: self.turns, reported: None })),
        }
    }

    fn report(&mut self, wanted: &[Wanted], outcomes: &[Outcome]) -> Vec<bool> {
        let news = wanted.iter().zip(outcomes).map(|(wanted, outcome)| {
            let entry = self.entries.get_mut(&(wanted.topic.clone(), wanted.partition));
            let entry = entry.expect("a session changes only with its epoch");
            let (bounds, is_notable) = match outcome {
                Outcome::Records(bounds, slice) | Outcome::Stable(bounds, slice, _) => {
                    if !slice.is_empty() {
                        self.turns += 1;
                        entry.turn = self.turns;
                    }
                    (Some(*bounds), !slice.is_empty())
                }
                Outcome::Redirected(bounds, _) => (Some(*bounds), true),
                // Forgetting the bounds makes the end of the error news too.
                Outcome::Offloaded(..) | Outcome::Unread(_) => (None, true),
            };
            std::mem::replace(&mut entry.reported, bounds) != bounds || is_notable
        });
        news.collect()
    }
}

//! Every connection, and what is on its way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Waker;
use std::time::Duration;

use super::{HostId, Route};
use crate::sim::{Crash, SimRandom, Trace};

/// Connection `n` has the ends `2n`, which called, and `2n + 1`.
pub type EndId = u64;

pub fn peer(end: EndId) -> EndId {
    end ^ 1
}

pub enum Segment {
    Call,
    Answer,
    Data(Vec<u8>),
    Finish,
    Reset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Calling,
    Open,
    /// The peer will send no more.
    Finished,
    Reset,
    /// Its process has let go of it.
    Closed,
}

pub struct End {
    /// From the peer to this end.
    pub route: Route,
    pub status: Status,
    pub unread: VecDeque<u8>,
    pub reader: Option<Waker>,
    /// Each with the time at which it is due.
    inbound: VecDeque<(Duration, Segment)>,
    stalled_until: Duration,
}

#[derive(Default)]
pub struct Backlog {
    pub calls: VecDeque<EndId>,
    pub acceptor: Option<Waker>,
}

pub struct Station {
    pub name: String,
    pub has_power: bool,
    pub listeners: BTreeMap<u16, Backlog>,
    pub trace: Trace,
}

pub struct Obstacle {
    pub route: Route,
    pub delay: Duration,
    pub until: Duration,
}

pub struct Wires {
    pub now: Duration,
    pub max_latency: Duration,
    pub hosts: Vec<Station>,
    pub obstacles: Vec<Obstacle>,
    pub ends: BTreeMap<EndId, End>,
    pub random: SimRandom,
    /// The ends that something may be on its way to.
    awaiting: BTreeSet<EndId>,
    next_end: EndId,
    trace: Trace,
}

impl Wires {
    pub fn new(random: SimRandom, trace: Trace) -> Wires {
        Wires {
            now: Duration::ZERO,
            max_latency: Duration::ZERO,
            hosts: Vec::new(),
            obstacles: Vec::new(),
            ends: BTreeMap::new(),
            random,
            awaiting: BTreeSet::new(),
            next_end: 0,
            trace,
        }
    }

    pub fn add_host(&mut self, name: &str) -> HostId {
        let trace = self.trace.named(name);
        self.hosts.push(Station {
            name: name.to_owned(),
            has_power: true,
            listeners: BTreeMap::new(),
            trace,
        });
        self.hosts.len() - 1
    }

    /// Returns the caller's end.
    pub fn call(&mut self, caller: HostId, callee: HostId, port: u16) -> EndId {
        let id = self.next_end;
        self.next_end += 2;
        for (id, from, to) in [(id, callee, caller), (peer(id), caller, callee)] {
            let end = End {
                route: Route { from, to, port: Some(port) },
                status: Status::Calling,
                unread: VecDeque::new(),
                reader: None,
                inbound: VecDeque::new(),
                stalled_until: Duration::ZERO,
            };
            self.ends.insert(id, end);
        }
        self.send(id, Segment::Call);
        id
    }

    pub fn send(&mut self, from: EndId, segment: Segment) {
        let Some(end) = self.ends.get_mut(&peer(from)) else { return };
        // Most segments are quick, and a few take all the time allowed.
        let most = self.random.below(self.max_latency.as_millis() as u64 + 1);
        let latency = Duration::from_millis(self.random.below(most + 1));
        end.inbound.push_back((self.now + latency, segment));
        self.awaiting.insert(peer(from));
    }

    pub fn close(&mut self, id: EndId) {
        self.send(id, Segment::Finish);
        self.abandon(id);
    }

    /// Closes an end without telling its peer.
    fn abandon(&mut self, id: EndId) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        (end.status, end.reader) = (Status::Closed, None);
        if self.ends[&peer(id)].status == Status::Closed {
            self.ends.remove(&id);
            self.ends.remove(&peer(id));
        }
    }

    /// The ends that a process of `host` holds, or that wait to be accepted there.
    fn ends_at(&self, host: HostId) -> Vec<EndId> {
        let is_held = |id: EndId, end: &End| match end.status {
            Status::Calling => id.is_multiple_of(2),
            status => status != Status::Closed,
        };
        self.ends
            .iter()
            .filter(|(id, end)| end.route.to == host && is_held(**id, end))
            .map(|(id, _)| *id)
            .collect()
    }

    pub fn crash(&mut self, host: HostId, crash: Crash) {
        self.hosts[host].listeners.clear();
        self.hosts[host].has_power &= crash == Crash::Kill;
        for id in self.ends_at(host) {
            if self.hosts[host].has_power {
                self.close(id);
            } else {
                self.abandon(id);
            }
        }
    }

    pub fn reset(&mut self, host: HostId) -> usize {
        let ends = self.ends_at(host);
        for &id in &ends {
            self.receive(id, Segment::Reset);
            self.send(id, Segment::Reset);
        }
        ends.len()
    }

    pub fn stall(&mut self, route: Route, duration: Duration) {
        for end in self.ends.values_mut().filter(|end| route.covers(&end.route)) {
            end.stalled_until = self.now.saturating_add(duration);
        }
    }

    pub fn heal(&mut self) {
        self.obstacles.clear();
        self.ends.values_mut().for_each(|end| end.stalled_until = Duration::ZERO);
    }

    pub fn advance(&mut self, by: Duration) {
        self.now += by;
        self.obstacles.retain(|obstacle| obstacle.until > self.now);
        for id in std::mem::take(&mut self.awaiting) {
            while let Some(segment) = self.take_due(id) {
                self.receive(id, segment);
            }
            if self.ends.get(&id).is_some_and(|end| !end.inbound.is_empty()) {
                self.awaiting.insert(id);
            }
        }
    }

    fn take_due(&mut self, id: EndId) -> Option<Segment> {
        let end = self.ends.get_mut(&id)?;
        let obstacles = self.obstacles.iter().filter(|obstacle| obstacle.route.covers(&end.route));
        let delay = obstacles.map(|obstacle| obstacle.delay).max().unwrap_or_default();
        let due = end.inbound.front()?.0.saturating_add(delay).max(end.stalled_until);
        if due > self.now || !self.hosts[end.route.to].has_power {
            return None;
        }
        end.inbound.pop_front().map(|(_, segment)| segment)
    }

    fn receive(&mut self, id: EndId, segment: Segment) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        if let Some(reader) = end.reader.take() {
            reader.wake();
        }
        match (end.status, segment) {
            (Status::Closed, Segment::Data(_) | Segment::Answer) => self.send(id, Segment::Reset),
            (Status::Closed | Status::Reset, _) => {}
            (_, Segment::Call) => self.answer(id),
            (_, Segment::Answer) => end.status = Status::Open,
            (_, Segment::Data(bytes)) => end.unread.extend(&bytes),
            (_, Segment::Finish) => end.status = Status::Finished,
            (_, Segment::Reset) => end.status = Status::Reset,
        }
    }

    fn answer(&mut self, id: EndId) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        let listeners = &mut self.hosts[end.route.to].listeners;
        let Some(backlog) = end.route.port.and_then(|port| listeners.get_mut(&port)) else {
            self.send(id, Segment::Reset);
            return self.abandon(id);
        };
        end.status = Status::Open;
        backlog.calls.push_back(id);
        if let Some(acceptor) = backlog.acceptor.take() {
            acceptor.wake();
        }
        self.send(id, Segment::Answer);
    }
}

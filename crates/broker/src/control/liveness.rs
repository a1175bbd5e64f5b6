//! Fencing the brokers that have died, and unfencing those that are ready.
//!
//! A broker with no heartbeat connection, because that closed or because this controller is new, is
//! probed. So a killed process is noticed in milliseconds, and only a silent one takes a whole session.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::{Endpoint, Image, controller};
use kasen_net::Connection;
use kasen_wire::NodeId;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::sessions::{Fault, Patience, Reach, Run, Sessions};
use crate::Broker;

const TICKS_PER_SESSION: u32 = 16;
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(200);
/// A proxy accepts on behalf of a dead process too, but then hangs up.
const PROBE_MUST_LAST: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_PAUSE: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Liveness {
    /// With the term that they belong to.
    sessions: Mutex<(u64, Sessions)>,
    news: Notify,
    /// Brokers that this node has fenced for a fault.
    pub fencings: Counter,
}

impl Liveness {
    pub(super) fn with_sessions<T>(&self, term: u64, visit: impl FnOnce(&mut Sessions) -> T) -> T {
        let mut current = self.sessions.lock();
        if term > current.0 {
            *current = (term, Sessions::default());
        }
        visit(&mut current.1)
    }

    pub(super) fn look_now(&self) {
        self.news.notify_one();
    }

    /// A connection to the controller listener has ended.
    pub fn line_closed(&self, peer: SocketAddr) {
        if self.sessions.lock().1.line_closed(peer) {
            self.look_now();
        }
    }
}

/// The one task that fences and unfences, so that the two never overtake each other.
pub async fn watch_brokers(broker: &Arc<Broker>, term: u64) {
    let (liveness, settings) = (&broker.control.liveness, &broker.settings);
    let patience =
        Patience { silence: settings.membership.session_timeout, stall: settings.log.dir_failure_timeout };
    let tick = (patience.silence / TICKS_PER_SESSION).clamp(SHORTEST_TICK, LONGEST_TICK);
    let mut images = broker.quorum.images();
    let mut probes = BTreeMap::new();
    let mut last_look = Instant::now();
    loop {
        let image = images.borrow_and_update().clone();
        // Time in which this controller did not run, and so could hear nobody, counts against nobody.
        let elapsed = std::mem::replace(&mut last_look, Instant::now()).elapsed().min(tick);
        let (faults, ready, out_of_touch, is_alone) = liveness.with_sessions(term, |sessions| {
            match_registrations(broker, &image, sessions);
            let faults = sessions.advance(elapsed, patience);
            let ready: Vec<Run> =
                sessions.fit_to_serve().filter(|&run| awaits_unfencing(&image, run)).collect();
            (faults, ready, BTreeSet::from_iter(sessions.out_of_touch()), sessions.is_empty())
        });

        probes.retain(|suspect, _| out_of_touch.contains(suspect));
        for suspect @ (run, beats) in out_of_touch {
            let probe = || AbortOnDropHandle::new(tokio::spawn(probe(broker.clone(), term, run, beats)));
            probes.entry(suspect).or_insert_with(probe);
        }
        let is_settled = is_alone && faults.is_empty();
        fence(broker, &image, faults).await;
        if !unfence(broker, &ready).await {
            sleep(tick).await;
        }
        tokio::select! {
            biased;
            changed = images.changed() => if changed.is_err() { return },
            () = liveness.news.notified() => {}
            () = sleep(tick), if !is_settled => {}
        }
    }
}

/// Every unfenced broker has a session, but for this node, which is plainly alive.
fn match_registrations(broker: &Broker, image: &Image, sessions: &mut Sessions) {
    let is_this_node = |node: NodeId| node == broker.node_id && broker.settings.is_broker;
    sessions.retain(|(node, epoch)| {
        // A registration newer than the image is kept: its heartbeat saw a later one.
        image.broker(node).is_some_and(|info| info.epoch <= epoch && (info.fenced || !is_this_node(node)))
    });
    for info in image.brokers().filter(|info| !info.fenced && !is_this_node(info.id)) {
        sessions.grant((info.id, info.epoch));
    }
}

fn is_unfenced(image: &Image, (node, epoch): Run) -> bool {
    controller::check_registration(image, node, epoch).is_ok_and(|info| !info.fenced)
}

fn awaits_unfencing(image: &Image, (node, epoch): Run) -> bool {
    controller::check_registration(image, node, epoch).is_ok_and(|info| info.fenced && !info.shutting_down)
}

/// If this fails, the brokers get new sessions, which fail in their turn.
async fn fence(broker: &Broker, image: &Image, mut faults: Vec<(Run, Fault)>) {
    faults.retain(|&(run, _)| is_unfenced(image, run));
    if faults.is_empty() {
        return;
    }
    let decision = broker.quorum.decide(|image| {
        faults.retain(|&(run, _)| is_unfenced(image, run));
        controller::fence_brokers(image, &Vec::from_iter(faults.iter().map(|&((node, _), _)| node)))
    });
    if let Err(error) = decision.await {
        return tracing::warn!(cause = error.message, "cannot fence a broker");
    }
    for ((node, _), reason) in faults {
        broker.control.liveness.fencings.inc();
        tracing::warn!(broker = node.0, %reason, "fenced a broker");
    }
}

/// Returns whether it could.
async fn unfence(broker: &Broker, ready: &[Run]) -> bool {
    if ready.is_empty() {
        return true;
    }
    let unfence_one = |image: &Image, &(node, epoch): &Run| controller::unfence_broker(image, node, epoch);
    match broker.quorum.decide(|image| controller::each(image, ready, unfence_one)).await {
        Ok(outcomes) => {
            // This node's own unfencing is announced as its being ready.
            let unfenced =
                ready.iter().zip(outcomes).filter(|(run, done)| done.is_ok() && run.0 != broker.node_id);
            unfenced.for_each(|((node, _), _)| tracing::info!(broker = node.0, "unfenced a broker"));
            true
        }
        Err(error) => {
            tracing::warn!(cause = error.message, "cannot unfence a broker");
            false
        }
    }
}

/// Only connects, which the kernel answers however busy the process is. The connection is then held,
/// because a dying process may close its heartbeat connection before its listener.
async fn probe(broker: Arc<Broker>, term: u64, run: Run, beats: u64) {
    let Some((address, is_voter)) = probe_address(&broker, run.0) else { return };
    // A controller need not be able to reach a client listener, so a broker gets time to find a new one.
    let refusal_is_proof = is_voter || beats > 0;
    let liveness = &broker.control.liveness;
    let note = |reach| {
        liveness.with_sessions(term, |sessions| {
            if let Some(session) = sessions.get_mut(run).filter(|session| session.beats == beats) {
                session.reach = reach;
            }
        });
    };
    loop {
        match timeout(PROBE_TIMEOUT, broker.env.net.connect(&address.host, address.port)).await {
            Ok(Ok(socket)) => {
                let mut connection = Connection::new(socket, 0);
                if timeout(PROBE_MUST_LAST, connection.read_frame()).await.is_err() {
                    note(Reach::Connected);
                    let _ended = connection.read_frame().await;
                    note(Reach::Unknown);
                }
            }
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::ConnectionRefused && refusal_is_proof => {
                note(Reach::Refused);
                return liveness.look_now();
            }
            Ok(Err(_)) | Err(_) => {}
        }
        sleep(PROBE_PAUSE).await;
    }
}

/// With whether it is the address at which the quorum reaches it.
fn probe_address(broker: &Broker, node: NodeId) -> Option<(Endpoint, bool)> {
    let voter = broker.quorum.status().voters.into_iter().find(|voter| voter.id == node);
    if let Some(address) = voter.and_then(|voter| voter.address) {
        return Some((address, true));
    }
    let image = broker.quorum.image();
    let endpoints = &image.broker(node)?.endpoints;
    let inter_broker = endpoints.get(&broker.settings.replication.inter_broker_listener);
    Some((inter_broker.or(endpoints.values().next())?.clone(), false))
}

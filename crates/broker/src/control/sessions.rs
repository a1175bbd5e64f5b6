//! The active controller's opinion of which brokers are alive. It reads no clock and does no I/O.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use kasen_metadata::BrokerEpoch;
use kasen_wire::NodeId;

/// How long a broker without a heartbeat connection may also leave a probe unanswered.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// One run of a broker.
pub type Run = (NodeId, BrokerEpoch);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it sent no heartbeat for broker.session.timeout.ms")]
    Silent,
    #[error("its port refuses connections")]
    Refusing,
    #[error("it has no connection to the controller, and cannot be reached")]
    Unreachable,
    #[error("it has no connection to the controller, and another process has its id")]
    Replaced,
    #[error("it has not kept up with the metadata for log.dir.failure.timeout.ms; its disk may hang")]
    Stalled,
}

/// What the latest attempt to connect to a broker has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Unknown,
    Connected,
    Refused,
}

#[derive(Clone, Copy, Debug)]
pub struct Beat {
    /// The connection that it came on.
    pub line: SocketAddr,
    /// The index of the metadata that the broker has put into effect.
    pub applied: u64,
    pub wants_to_serve: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub silence: Duration,
    pub stall: Duration,
}

#[derive(Default)]
pub struct Sessions(BTreeMap<Run, Session>);

#[derive(Default)]
pub struct Session {
    /// Heartbeats heard so far.
    pub beats: u64,
    /// The open connection that the last one came on.
    pub line: Option<SocketAddr>,
    pub reach: Reach,
    /// Whether another process has asked for the id since the last heartbeat.
    pub is_contested: bool,
    silent_for: Duration,
    out_of_touch_for: Duration,
    /// An index that was committed at an earlier heartbeat and is not yet applied, and for how long.
    owed: Option<(u64, Duration)>,
    is_fit_to_serve: bool,
}

impl Sessions {
    /// The run's session, which starts in full if it has none.
    pub fn grant(&mut self, run: Run) -> &mut Session {
        self.0.entry(run).or_default()
    }

    pub fn get_mut(&mut self, run: Run) -> Option<&mut Session> {
        self.0.get_mut(&run)
    }

    pub fn retain(&mut self, keep: impl Fn(Run) -> bool) {
        self.0.retain(|&run, _| keep(run));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether heartbeats came on that connection.
    pub fn line_closed(&mut self, line: SocketAddr) -> bool {
        self.0.values_mut().any(|session| session.line.take_if(|open| *open == line).is_some())
    }

    /// Those that should be probed, each with the number of its heartbeats.
    pub fn out_of_touch(&self) -> impl Iterator<Item = (Run, u64)> {
        let unconnected = self.0.iter().filter(|(_, session)| session.line.is_none());
        unconnected.map(|(&run, session)| (run, session.beats))
    }

    /// Those that want to serve, and had caught up with the metadata at their last heartbeat.
    pub fn fit_to_serve(&self) -> impl Iterator<Item = Run> {
        let fit = self.0.iter().filter(|(_, session)| session.is_fit_to_serve && session.line.is_some());
        fit.map(|(&run, _)| run)
    }

    /// Lets time pass, and ends the sessions that have failed.
    pub fn advance(&mut self, elapsed: Duration, patience: Patience) -> Vec<(Run, Fault)> {
        let mut ended = Vec::new();
        self.0.retain(|&run, session| {
            let fault = session.advance(elapsed, patience);
            ended.extend(fault.map(|fault| (run, fault)));
            fault.is_none()
        });
        ended
    }
}

impl Session {
    /// `committed` is the index of the controller's own metadata.
    pub fn hear(&mut self, beat: Beat, committed: u64) {
        // On a busy cluster the newest index is never reached, so reaching an earlier newest is enough.
        let target = self.owed.map_or(committed, |(index, _)| index);
        let has_caught_up = beat.applied >= target;
        let owed = self.owed.filter(|_| !has_caught_up).unwrap_or((committed, Duration::ZERO));
        *self = Session {
            beats: self.beats + 1,
            line: Some(beat.line),
            owed: Some(owed).filter(|&(index, _)| index > beat.applied),
            is_fit_to_serve: beat.wants_to_serve && has_caught_up,
            ..Session::default()
        };
    }

    fn advance(&mut self, elapsed: Duration, patience: Patience) -> Option<Fault> {
        self.silent_for += elapsed;
        if let Some((_, owed_for)) = &mut self.owed {
            *owed_for += elapsed;
        }
        if self.line.is_none() {
            let is_answering = self.reach == Reach::Connected && !self.is_contested;
            self.out_of_touch_for =
                if is_answering { Duration::ZERO } else { self.out_of_touch_for + elapsed };
            if self.reach == Reach::Refused {
                return Some(Fault::Refusing);
            }
            if self.out_of_touch_for >= PROBE_PATIENCE {
                return Some(if self.is_contested { Fault::Replaced } else { Fault::Unreachable });
            }
        }
        if self.silent_for >= patience.silence {
            return Some(Fault::Silent);
        }
        self.owed.filter(|&(_, owed_for)| owed_for >= patience.stall).map(|_| Fault::Stalled)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use Step::*;

    use super::*;

    const RUN: Run = (NodeId(2), BrokerEpoch(7));
    const PATIENCE: Patience = Patience { silence: Duration::from_secs(3), stall: Duration::from_secs(5) };

    #[derive(Clone, Copy)]
    enum Step {
        /// A heartbeat on this port, having applied the first index while the second is committed.
        Heard(u16, u64, u64),
        Closed(u16),
        Probed(Reach),
        Contested,
        Millis(u64),
    }

    /// The first fault, and whether the broker could be unfenced at the end.
    fn run(steps: &[Step]) -> (Option<Fault>, bool) {
        let line = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let (mut sessions, mut faults) = (Sessions::default(), Vec::new());
        sessions.grant(RUN);
        for &step in steps {
            match step {
                Heard(port, applied, committed) => sessions
                    .grant(RUN)
                    .hear(Beat { line: line(port), applied, wants_to_serve: true }, committed),
                Closed(port) => _ = sessions.line_closed(line(port)),
                Probed(reach) => sessions.grant(RUN).reach = reach,
                Contested => sessions.grant(RUN).is_contested = true,
                Millis(ms) => faults.extend(sessions.advance(Duration::from_millis(ms), PATIENCE)),
            }
        }
        (faults.first().map(|&(_, fault)| fault), sessions.fit_to_serve().eq([RUN]))
    }

    #[test]
    fn a_broker_is_given_up_for_the_right_reason_and_no_sooner() {
        const BEAT: Step = Heard(1, 9, 9);
        const UP: Step = Probed(Reach::Connected);
        const DOWN: Step = Probed(Reach::Refused);
        const STUCK: Step = Heard(1, 8, 9);
        let cases: &[(&str, &[Step], Option<Fault>)] = &[
            ("heartbeats", &[BEAT, Millis(2999), BEAT, Millis(2999)], None),
            ("silence", &[BEAT, Millis(3000)], Some(Fault::Silent)),
            ("killed", &[BEAT, Closed(1), DOWN, Millis(0)], Some(Fault::Refusing)),
            ("its host has gone", &[BEAT, Closed(1), Millis(1000)], Some(Fault::Unreachable)),
            ("only the connection broke", &[BEAT, Closed(1), UP, Millis(2999)], None),
            ("a late probe", &[BEAT, Closed(1), Heard(2, 9, 9), DOWN, Millis(2000)], None),
            ("an old connection closes late", &[BEAT, Heard(2, 9, 9), Closed(1), Millis(2000)], None),
            ("a new controller reaches it", &[UP, Millis(2999)], None),
            ("a new controller never hears it", &[UP, Millis(3000)], Some(Fault::Silent)),
            ("its successor has its port", &[UP, Contested, Millis(1000)], Some(Fault::Replaced)),
            ("an impostor", &[UP, Contested, Millis(999), BEAT, Millis(2000)], None),
            ("stuck", &[STUCK, Millis(2500), STUCK, Millis(2500)], Some(Fault::Stalled)),
            ("behind but moving", &[STUCK, Millis(2500), Heard(1, 9, 12), Millis(2500)], None),
        ];
        for (name, steps, expected) in cases {
            assert_eq!(run(steps).0, *expected, "{name}");
        }
    }

    #[test]
    fn only_a_broker_that_keeps_up_with_the_metadata_may_serve() {
        let cases: &[(&str, &[Step], bool)] = &[
            ("never heard", &[], false),
            ("level", &[Heard(1, 9, 9)], true),
            ("behind", &[Heard(1, 2, 900)], false),
            ("still behind", &[Heard(1, 2, 900), Heard(1, 899, 901)], false),
            ("one heartbeat behind", &[Heard(1, 2, 900), Heard(1, 900, 905)], true),
            ("gone since", &[Heard(1, 9, 9), Closed(1)], false),
        ];
        for (name, steps, expected) in cases {
            assert_eq!(run(steps).1, *expected, "{name}");
        }
    }
}

//! Which faults strike when. The seed alone decides; whom they strike depends on who then leads the quorum.

use std::ops::Range;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// `kill -9`, and a restart when the round ends.
    Kill,
    /// SIGSTOP.
    Pause,
    /// Nothing passes between the node and the other nodes. Clients reach it still.
    Isolate,
    /// Nothing passes between the node and one other node.
    Separate,
    /// The node cannot call the others, but they can call it.
    Mute,
    /// The others cannot call the node, but it can call them.
    Deafen,
}

use Action::*;

/// The kinds of fault that a run must inflict, both on the quorum's leader and on a follower.
const KINDS: [(&str, &[Action]); 4] = [
    ("kill -9", &[Kill]),
    ("SIGSTOP", &[Pause]),
    ("a partition both ways", &[Isolate]),
    ("a partition one way", &[Mute, Deafen]),
];

/// The nodes in order of rank: the quorum's leader, then its followers.
pub const RANKS: [usize; 3] = [0, 1, 2];
const LEADER: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub action: Action,
    pub rank: usize,
    /// The time until the next fault joins it, or the round ends.
    pub hold: Duration,
}

/// Faults that pile up on different nodes and are then healed together.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub faults: Vec<Fault>,
    /// The least time until the next round.
    pub calm: Duration,
}

impl Round {
    /// Turns a kill away from this rank: to another node, or into a pause if those are killed too.
    pub fn spare(&mut self, spared: usize) {
        let is_killed = |rank| self.faults.iter().any(|fault| (fault.action, fault.rank) == (Kill, rank));
        if !is_killed(spared) {
            return;
        }
        let stand_in = RANKS.into_iter().find(|&rank| !is_killed(rank));
        for fault in &mut self.faults {
            match stand_in {
                Some(other) if fault.rank == spared => fault.rank = other,
                Some(other) if fault.rank == other => fault.rank = spared,
                None if fault.rank == spared => fault.action = Pause,
                _ => {}
            }
        }
    }

    fn length(&self) -> Duration {
        self.faults.iter().map(|fault| fault.hold).sum::<Duration>() + self.calm
    }
}

/// First each required fault alone, which takes less than a minute, then any mixture.
pub fn plan(seed: u64, length: Duration) -> impl Iterator<Item = Round> {
    let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(seed));
    let mut elapsed = Duration::ZERO;
    let rounds = dice.opening().into_iter().chain(std::iter::repeat_with(move || dice.mixture()));
    rounds.take_while(move |round| {
        elapsed += round.length();
        elapsed <= length
    })
}

/// The required faults that are not among these.
pub fn missing(inflicted: &[Fault]) -> Vec<String> {
    let mut missing = Vec::new();
    for (kind, actions) in KINDS {
        for (victim, leads) in [("the quorum's leader", true), ("a follower", false)] {
            if !inflicted
                .iter()
                .any(|fault| actions.contains(&fault.action) && (fault.rank == LEADER) == leads)
            {
                missing.push(format!("{kind} never struck {victim}"));
            }
        }
    }
    missing
}

/// The kinds of fault that are not among these, whomever they struck.
pub fn missing_kinds(inflicted: &[Fault]) -> Vec<String> {
    let missing =
        KINDS.iter().filter(|(_, actions)| !inflicted.iter().any(|it| actions.contains(&it.action)));
    missing.map(|(kind, _)| format!("{kind} never struck")).collect()
}

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn opening(&mut self) -> Vec<Round> {
        let mut rounds = Vec::new();
        for (_, actions) in KINDS {
            for rank in [LEADER, self.0.random_range(1..RANKS.len())] {
                rounds
                    .push(Round { faults: vec![self.fault(actions, rank, 3_000..6_000)], calm: self.calm() });
            }
        }
        rounds.shuffle(&mut self.0);
        rounds
    }

    fn mixture(&mut self) -> Round {
        let mut ranks = RANKS;
        ranks.shuffle(&mut self.0);
        let victims = &ranks[..self.0.random_range(1..=ranks.len())];
        let fault = |&rank: &usize| {
            // Some faults end before anybody has noticed them, and some outlast every timeout.
            let longest = if self.0.random_bool(0.4) { 500 } else { 8_000 };
            self.fault(&[Kill, Kill, Pause, Isolate, Separate, Mute, Deafen], rank, 0..longest)
        };
        Round { faults: victims.iter().map(fault).collect(), calm: self.calm() }
    }

    fn fault(&mut self, actions: &[Action], rank: usize, hold_ms: Range<u64>) -> Fault {
        let action = *actions.choose(&mut self.0).expect("every kind has an action");
        Fault { action, rank, hold: Duration::from_millis(self.0.random_range(hold_ms)) }
    }

    fn calm(&mut self) -> Duration {
        Duration::from_millis(self.0.random_range(0..1_500))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(seed: u64, seconds: u64) -> Vec<Fault> {
        plan(seed, Duration::from_secs(seconds)).flat_map(|round| round.faults).collect()
    }

    #[test]
    fn a_seed_gives_one_schedule_however_long_the_run() {
        assert!(faults(7, 600).starts_with(&faults(7, 60)));
        assert_ne!(faults(7, 60), faults(8, 60));
    }

    #[test]
    fn a_spared_node_is_never_killed_and_the_others_still_are() {
        for spared in RANKS {
            let mut inflicted = Vec::new();
            for mut round in plan(7, Duration::from_hours(1)) {
                round.spare(spared);
                let struck = RANKS.map(|rank| round.faults.iter().filter(|it| it.rank == rank).count());
                assert!(struck.iter().all(|&count| count <= 1), "{round:?}");
                inflicted.extend(round.faults);
            }
            assert!(!inflicted.iter().any(|fault| (fault.action, fault.rank) == (Kill, spared)));
            assert_eq!(missing_kinds(&inflicted[..8]), [""; 0]);
            inflicted.retain(|fault| fault.action != Kill);
            assert_eq!(missing_kinds(&inflicted), ["kill -9 never struck"]);
        }
    }

    #[test]
    fn a_minute_holds_every_kind_of_fault_and_a_short_run_is_told_what_it_lacks() {
        for seed in 0..500 {
            assert_eq!(missing(&faults(seed, 60)), [""; 0], "seed {seed}");
            assert!(!missing(&faults(seed, 20)).is_empty(), "seed {seed}");
        }
        let mut inflicted = faults(1, 60);
        inflicted.retain(|fault| (fault.action, fault.rank) != (Pause, LEADER));
        assert_eq!(missing(&inflicted), ["SIGSTOP never struck the quorum's leader"]);
    }
}

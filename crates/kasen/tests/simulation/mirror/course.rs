//! What a seed fixes about a mirror and its two clusters.

use std::time::Duration;

use kasen_env::sim::SimRandom;
use kasen_metadata::TRANSACTIONS_TOPIC;

use crate::clients::Topic;
use crate::plan::{Layout, Plan, Work};
use crate::plots::Plot;
use crate::transactions::SOURCE;

#[derive(Clone, Copy, Debug)]
pub struct Course {
    /// Otherwise the source's clients are stopped first, and nothing may be lost.
    pub is_forced: bool,
    /// Whether a transaction stays open at the source for longer than any promotion waits.
    pub leaves_open: bool,
    /// Whether the promotion follows a commit whose markers are held up.
    pub delays_markers: bool,
    pub loss: Option<Loss>,
    pub goes_back: bool,
}

/// How the source loses committed records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The mirror can see the log shrink.
    Seen,
    /// The mirror is cut off until the log has outgrown the copy again.
    Unseen,
}

impl Plan {
    /// The plan of the source.
    pub fn mirrored(seed: u64) -> Plan {
        let random = SimRandom::new(seed).fork().fork();
        // In turn, so that any short range of seeds has them all.
        let loss = (seed % 4 == 2).then_some(if seed % 8 == 2 { Loss::Unseen } else { Loss::Seen });
        let course = Course {
            is_forced: seed.is_multiple_of(2),
            leaves_open: random.one_in(2),
            delays_markers: seed % 4 == 1,
            loss,
            goes_back: seed.is_multiple_of(3),
        };
        let plain = Topic::Plain.name();
        let targets = [SOURCE, SOURCE, plain, TRANSACTIONS_TOPIC];
        Plan {
            mirror: Some(course),
            // The quorum has to outlast two brokers.
            layout: if loss.is_some() { Layout::Separate } else { Layout::Combined },
            target: if loss.is_some() { plain } else { targets[random.below(4) as usize] },
            trouble: Duration::from_millis(random.below(5000)),
            ..Plan::of_site(&random, seed)
        }
    }

    /// The plan of the cluster that mirrors this one.
    pub fn of_mirror(self) -> Plan {
        let plan = Plan::of_site(&SimRandom::new(!self.seed).fork().fork(), !self.seed);
        Plan {
            site: "west",
            mirror: self.mirror,
            target: if self.target == TRANSACTIONS_TOPIC { SOURCE } else { self.target },
            opening: self.opening.and(plan.opening),
            trouble: self.trouble,
            ..plan
        }
    }

    fn of_site(random: &SimRandom, seed: u64) -> Plan {
        let elections = [Plot::BackToBackElections, Plot::DeposedLeader];
        let plots = if random.one_in(2) { &elections[..] } else { &Plot::ALL };
        Plan {
            work: Work::Transactions,
            layout: if random.one_in(6) { Layout::ExtraBroker } else { Layout::Combined },
            flushes: random.one_in(3),
            opening: Some(plots[random.below(plots.len() as u64) as usize]),
            tick: Duration::from_millis(10),
            ..Plan::alone(seed)
        }
    }
}

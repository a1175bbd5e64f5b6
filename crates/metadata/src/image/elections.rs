//! Tells the operator of the elections that were not routine.

use std::collections::BTreeMap;

use kasen_wire::TopicPartition;

use crate::{Election, Image};

impl Image {
    /// Logs a line for each unusual kind of election since `earlier`, with a count and an example.
    pub fn log_elections(&self, earlier: &Image) {
        let mut held: BTreeMap<Election, (usize, TopicPartition)> = BTreeMap::new();
        for (before, after) in self.topic_changes(earlier).filter_map(|(before, after)| before.zip(after)) {
            for index in after.partitions.differences(&before.partitions) {
                let Some((old, new)) = before.partitions.get(index).zip(after.partitions.get(index)) else {
                    break;
                };
                let is_new = new.has_leader() && (new.leader, new.election) != (old.leader, old.election);
                // The only replica comes back this way at every restart.
                let is_routine = new.replicas.len() == 1 && new.election != Election::Unclean;
                if is_new && !is_routine {
                    let example = || (0, TopicPartition::new(after.name.clone(), index as i32));
                    held.entry(new.election).or_insert_with(example).0 += 1;
                }
            }
        }
        for (election, (partitions, example)) in held {
            match election {
                Election::InSync => {}
                Election::Eligible => {
                    tracing::info!(partitions, %example, "elected eligible leader replicas")
                }
                Election::Candidate => {
                    tracing::info!(partitions, %example, "elected the candidates with the longest logs");
                }
                Election::Unclean => {
                    tracing::warn!(partitions, %example, "elected leaders uncleanly; records may be lost");
                }
            }
        }
    }
}

//! A classic group as operators and offset retention see it.

use std::collections::BTreeSet;

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::{Decoder, Message, Timestamp};

use super::{Classic, Phase};
use crate::offsets::Usage;
use crate::{GroupState, StoredMember, Summary};

/// The one protocol type whose metadata is known to name topics.
pub(crate) const CONSUMER: &str = "consumer";

/// The protocol and its metadata are shown only while the group is stable.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub summary: Summary,
    pub protocol: Option<String>,
    pub members: Vec<StoredMember>,
}

impl Classic {
    pub fn summary(&self) -> Summary {
        let state = match self.phase {
            Phase::Empty { .. } => GroupState::Empty,
            Phase::Preparing(_) => GroupState::PreparingRebalance,
            Phase::Completing { .. } => GroupState::CompletingRebalance,
            Phase::Stable { .. } => GroupState::Stable,
        };
        Summary {
            id: self.id.clone(),
            kind: "classic",
            state,
            members: self.members.len(),
            epoch: self.generation,
            protocol_type: self.protocol_type.clone(),
        }
    }

    pub fn describe(&self) -> Description {
        let mut generation = self.snapshot(Timestamp::NONE);
        if !matches!(self.phase, Phase::Stable { .. }) {
            generation.protocol = None;
            for member in &mut generation.members {
                member.metadata = Bytes::new();
            }
        }
        Description { summary: self.summary(), protocol: generation.protocol, members: generation.members }
    }

    pub fn usage(&self) -> Usage {
        match self.phase {
            Phase::Empty { since } => Usage::Unused { since },
            _ if self.protocol_type != CONSUMER => Usage::Opaque,
            phase => Usage::Consumers {
                topics: self.subscribed_topics(),
                is_settled: matches!(phase, Phase::Stable { .. }),
            },
        }
    }

    fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let protocol = self.protocol.as_ref()?;
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let metadata = member.metadata(protocol)?;
            // After the version comes the topic list, in every version so far and to come.
            let mut body = Decoder::new(metadata.slice_ref(metadata.get(2..)?));
            topics.extend(ConsumerProtocolSubscription::decode(&mut body, 0).ok()?.topics);
        }
        Some(topics)
    }
}

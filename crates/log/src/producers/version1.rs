//! Producers as a checkpoint of version 1 has them: five batches at most, all of one epoch.

use std::collections::BTreeMap;

use kasen_wire::{Offset, ProducerId, Timestamp};
use serde::Deserialize;

use super::{Producer, Producers, StoredBatch};

#[derive(Deserialize)]
pub struct ProducersV1(BTreeMap<ProducerId, ProducerV1>);

#[derive(Deserialize)]
struct ProducerV1 {
    epoch: i16,
    batches: Vec<(i32, i32, Offset, Offset, Timestamp)>,
    appended_at: Timestamp,
}

impl From<ProducersV1> for Producers {
    fn from(stored: ProducersV1) -> Producers {
        let convert = |(id, ProducerV1 { epoch, batches, appended_at })| {
            let with_epoch = |(base_sequence, last_sequence, base_offset, last_offset, timestamp)| {
                StoredBatch { epoch, base_sequence, last_sequence, base_offset, last_offset, timestamp }
            };
            (
                id,
                Producer {
                    batches: batches.into_iter().map(with_epoch).collect(),
                    is_partial: true,
                    appended_at,
                },
            )
        };
        Producers { known: stored.0.into_iter().map(convert).collect(), refused: BTreeMap::new() }
    }
}

//! How the sample would spread under another partition count, hash or key.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::sample::Tally;
use super::{Hash, skew_of};

const MAX_PARTITIONS: usize = 10_000;
const MAX_SIMULATIONS: usize = 100;

/// What to try. Each combination is simulated, and an empty list leaves the choice open.
#[derive(Clone, Default)]
pub struct Alternatives {
    pub partitions: Vec<usize>,
    pub hashes: Vec<Hash>,
    pub key_fields: Vec<String>,
}

#[derive(Serialize)]
pub struct Simulation {
    /// `None` for the key that the records have.
    pub key_field: Option<String>,
    pub hash: Hash,
    pub partitions: usize,
    pub distinct_keys: usize,
    pub skew: f64,
    /// What the busiest consumer would have to do.
    pub fullest_share: f64,
    pub empty_partitions: usize,
    /// The sample's records in each partition.
    pub spread: Vec<u64>,
}

/// Of the partition count, where none is named.
const GROWTHS: [usize; 3] = [1, 2, 4];

impl Alternatives {
    pub fn check(&self) -> Result<()> {
        let is_sound = self.partitions.iter().all(|count| (1..=MAX_PARTITIONS).contains(count));
        ensure!(is_sound, "a simulation may have from 1 to {MAX_PARTITIONS} partitions");
        let counts = if self.partitions.is_empty() { GROWTHS.len() } else { self.partitions.len() };
        let count = counts.saturating_mul(self.hashes.len().max(1)).saturating_mul(1 + self.key_fields.len());
        ensure!(
            count <= MAX_SIMULATIONS,
            "that makes {count} simulations, and the limit is {MAX_SIMULATIONS}; name fewer partition counts, hashes or fields"
        );
        Ok(())
    }

    /// Left open, they are the present ones, more partitions, and the other hashes.
    pub(super) fn layouts(&self, count: usize, hash: Hash) -> Vec<(usize, Hash)> {
        let more =
            GROWTHS.into_iter().map(|times| count * times).filter(|it| *it <= MAX_PARTITIONS.max(count));
        let counts = if self.partitions.is_empty() { more.collect() } else { self.partitions.clone() };
        let hashes = if self.hashes.is_empty() { &[hash] } else { &*self.hashes };
        let mut layouts =
            Vec::from_iter(hashes.iter().flat_map(|hash| counts.iter().map(|count| (*count, *hash))));
        if self.partitions.is_empty() && self.hashes.is_empty() && count > 1 {
            layouts.extend(Hash::ALL.into_iter().filter(|it| *it != hash).map(|it| (count, it)));
        }
        layouts
    }
}

pub(super) fn simulate(
    key_field: Option<&String>,
    keys: &Tally,
    (partitions, hash): (usize, Hash),
) -> Simulation {
    let (mut spread, mut anywhere) = (vec![0; partitions], 0);
    for (key, count) in keys {
        *hash.place(key.as_deref(), partitions).map_or(&mut anywhere, |it| &mut spread[it]) += count;
    }
    for (index, records) in spread.iter_mut().enumerate() {
        *records += anywhere / partitions as u64 + u64::from((index as u64) < anywhere % partitions as u64);
    }
    let skew = skew_of(&spread);
    Simulation {
        key_field: key_field.cloned(),
        hash,
        partitions,
        distinct_keys: keys.keys().flatten().count(),
        skew,
        fullest_share: skew / partitions as f64,
        empty_partitions: spread.iter().filter(|it| **it == 0).count(),
        spread,
    }
}

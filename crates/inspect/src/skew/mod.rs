//! How evenly records spread over partitions, and why. It reads a sample as any consumer does, so it costs producers
//! nothing.

mod cause;
mod hash;
mod sample;
mod simulation;

use std::cmp::Reverse;

use anyhow::Result;
pub use cause::Cause;
pub use hash::Hash;
use kasen_formats::Value;
use sample::Tally;
pub use sample::{Progress, Sample, key_of};
use serde::Serialize;
pub use simulation::{Alternatives, Simulation};

/// Of a key's name in a report.
const MAX_NAME_BYTES: usize = 1000;

/// Knows how a topic's keys and values are stored.
pub trait Interpreter {
    fn name(&mut self, key: &[u8]) -> impl Future<Output = Result<String>> + Send;

    fn value(&mut self, bytes: &[u8]) -> impl Future<Output = Result<Value>> + Send;
}

#[derive(Serialize)]
pub struct Report {
    pub topic: Option<String>,
    /// The fullest partition over the mean: 1 is even.
    pub skew: f64,
    pub partitions: Vec<Partition>,
    pub sampled: u64,
    pub is_cut: bool,
    pub distinct_keys: usize,
    pub keys: Vec<Key>,
    /// The one that the producers seem to use.
    pub hash: Option<Hash>,
    pub cause: Cause,
    pub explanation: String,
    pub remedy: Option<&'static str>,
    pub simulations: Vec<Simulation>,
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: usize,
    pub records: u64,
    pub share: f64,
    /// This and the next are of the sample.
    pub byte_share: f64,
    pub distinct_keys: usize,
}

#[derive(Serialize)]
pub struct Key {
    pub key: Option<String>,
    pub partition: usize,
    pub sampled: u64,
    pub share: f64,
}

impl Sample {
    pub async fn report(
        &self,
        topic: Option<String>,
        top: usize,
        alternatives: &Alternatives,
        interpreter: &mut impl Interpreter,
    ) -> Result<Report> {
        self.check_fields()?;
        let (mut tally, mut placed) = (Tally::new(), Vec::new());
        for (partition, load) in self.loads.iter().enumerate() {
            for (key, count) in &load.keys {
                *tally.entry(key.clone()).or_default() += count;
                placed.push((Reverse(*count), key, partition));
            }
        }
        placed.sort();
        let (sampled, distinct_keys) = (tally.values().sum(), tally.keys().flatten().count());
        let mut keys = Vec::new();
        for (Reverse(count), key, partition) in placed.into_iter().take(top) {
            let key = if let Some(key) = key { Some(name(interpreter, key).await?) } else { None };
            keys.push(Key { key, partition, sampled: count, share: ratio(count, sampled) });
        }

        let (skew, hash) =
            (skew_of(&Vec::from_iter(self.loads.iter().map(|it| it.records))), cause::find_hash(self));
        let (cause, hot) = cause::diagnose(self, &tally, skew, hash);
        let hot = match hot {
            Some(key) => Some((name(interpreter, key).await?, ratio(tally[&Some(key.to_vec())], sampled))),
            None => None,
        };
        let (mut explanation, remedy) = cause.words(hot, distinct_keys, self.loads.len());
        let mut simulations = Vec::new();
        if sampled == 0 {
            explanation = "There are no records to judge by".to_owned();
        } else {
            let layouts = alternatives.layouts(self.loads.len(), hash.unwrap_or(Hash::Murmur2));
            let fields = self.fields.iter().map(|(name, keys)| (Some(name), keys));
            for (field, keys) in [(None, &tally)].into_iter().chain(fields) {
                simulations.extend(layouts.iter().map(|layout| simulation::simulate(field, keys, *layout)));
            }
        }
        let (partitions, is_cut) = (self.partitions(), self.is_cut);
        Ok(Report {
            topic,
            skew,
            partitions,
            sampled,
            is_cut,
            distinct_keys,
            keys,
            hash,
            cause,
            explanation,
            remedy,
            simulations,
        })
    }

    fn partitions(&self) -> Vec<Partition> {
        let records = self.loads.iter().map(|it| it.records).sum();
        let bytes = self.loads.iter().map(|it| it.sampled_bytes).sum();
        let partitions = self.loads.iter().enumerate().map(|(partition, load)| Partition {
            partition,
            records: load.records,
            share: ratio(load.records, records),
            byte_share: ratio(load.sampled_bytes, bytes),
            distinct_keys: load.keys.keys().flatten().count(),
        });
        partitions.collect()
    }
}

async fn name(interpreter: &mut impl Interpreter, key: &[u8]) -> Result<String> {
    let mut name = interpreter.name(key).await?;
    if name.len() > MAX_NAME_BYTES {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name.push('…');
    }
    Ok(name)
}

fn skew_of(records: &[u64]) -> f64 {
    let fullest = records.iter().copied().max().unwrap_or(0);
    (ratio(fullest, records.iter().sum()) * records.len() as f64).max(1.0)
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

//! Why the spread is as it is.

use serde::Serialize;

use super::sample::{Sample, Tally};
use super::{Hash, ratio};

/// A skew below this is even enough.
const TOLERATED: f64 = 1.25;
/// A key is heavy if it has this many times the records of the others' mean.
const HEAVY: f64 = 3.0;
/// With this many keys of like weight for each partition, chance alone leaves the spread within `TOLERATED`.
const ENOUGH_KEYS: usize = 200;
/// The share of the keys that a hash must explain.
const CONVINCING: f64 = 0.95;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    None,
    HotKey,
    TooFewKeys,
    TooFewPartitions,
    /// Something other than the keys chose the partitions.
    Placement,
}

/// The one that puts the sample's keys where they are.
pub(super) fn find_hash(sample: &Sample) -> Option<Hash> {
    let count = sample.loads.len();
    let placed = || {
        let loads = sample.loads.iter().enumerate();
        loads.flat_map(|(partition, load)| load.keys.keys().flatten().map(move |key| (partition, key)))
    };
    let keys = placed().count() as u64;
    let explained =
        |hash: &Hash| placed().filter(|(at, key)| hash.place(Some(key), count) == Some(*at)).count();
    // One partition fits every hash.
    Hash::ALL.into_iter().find(|hash| count > 1 && ratio(explained(hash) as u64, keys) >= CONVINCING)
}

/// With the key that is to blame, if one is.
pub(super) fn diagnose<'a>(
    sample: &'a Sample,
    keys: &Tally,
    skew: f64,
    hash: Option<Hash>,
) -> (Cause, Option<&'a [u8]>) {
    let (partitions, sampled) = (sample.loads.len(), keys.values().sum::<u64>());
    let (distinct, keyed) = (keys.keys().flatten().count(), sampled - keys.get(&None).unwrap_or(&0));
    let Some(fullest) = sample.loads.iter().max_by_key(|it| it.records).filter(|_| sampled > 0) else {
        return (Cause::None, None);
    };
    if partitions == 1 {
        return (
            if distinct == 1 && keyed == sampled { Cause::TooFewKeys } else { Cause::TooFewPartitions },
            None,
        );
    } else if skew < TOLERATED {
        return (Cause::None, None);
    }

    let fair = sampled as f64 / partitions as f64;
    let held = fullest.keys.values().sum::<u64>() as f64;
    let is_heavy = |count: u64| {
        let others = (keyed - count) as f64 / (distinct - 1).max(1) as f64;
        distinct > 1 && count as f64 >= (HEAVY * others).max(fair / 10.0)
    };
    let own = fullest.keys.iter().filter_map(|(key, count)| Some((&**key.as_ref()?, *count)));
    let heavy = Vec::from_iter(own.filter(|(_, count)| is_heavy(*count)));
    // It fills a partition alone, or it is most of what this one has too much.
    let is_hot = |(_, count): &&(_, u64)| *count as f64 >= fair.min((held - fair) * 0.75);
    if let Some((key, _)) = heavy.iter().max_by_key(|(_, count)| *count).filter(is_hot) {
        return (Cause::HotKey, Some(key));
    }
    let cause = if *fullest.keys.get(&None).unwrap_or(&0) as f64 * 2.0 > held {
        Cause::Placement
    } else if distinct < partitions {
        Cause::TooFewKeys
    } else if hash.is_none() {
        Cause::Placement
    } else if heavy.len() > 1 {
        Cause::TooFewPartitions
    } else if distinct < partitions * ENOUGH_KEYS {
        Cause::TooFewKeys
    } else {
        Cause::Placement
    };
    (cause, None)
}

impl Cause {
    /// What is the matter, and what to do about it.
    pub(super) fn words(
        self,
        hot: Option<(String, f64)>,
        keys: usize,
        partitions: usize,
    ) -> (String, Option<&'static str>) {
        let (key, share) = hot.unwrap_or_default();
        let (text, remedy) = match self {
            Cause::None => return ("The records are spread evenly".to_owned(), None),
            Cause::HotKey => (
                format!(
                    "A hot key: {key} has {:.1}% of the records, and a key stays in one partition",
                    share * 100.0
                ),
                "More partitions will not help. Add a second field to the key, or choose one with more values",
            ),
            Cause::TooFewKeys => (
                format!("Too few keys: {keys} cannot spread evenly over {partitions} partitions"),
                "Choose a key with more values, or none where order does not matter",
            ),
            Cause::TooFewPartitions if partitions == 1 => (
                "Too few partitions: one takes every record, so only one consumer of a group can work"
                    .to_owned(),
                "Add partitions if that consumer cannot keep up. Keys then move, which breaks their order once",
            ),
            Cause::TooFewPartitions => (
                "Too few partitions: several busy keys share the fullest one".to_owned(),
                "Choose a partition count that parts them. Keys then move, which breaks their order once",
            ),
            Cause::Placement => (
                "The keys do not explain it: producers chose the partitions, or partitions were added"
                    .to_owned(),
                "Check the producers' partitioner. After partitions were added, retention evens it out",
            ),
        };
        (text, Some(remedy))
    }
}

//! What the clients saw, and whether the logs that are left bear it out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    Java,
    Librdkafka,
}

impl Client {
    pub const ALL: [Client; 2] = [Client::Java, Client::Librdkafka];
}

/// A producer numbers its records in the order in which it sends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    producer: Client,
    number: u64,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}:{}", self.producer, self.number)
    }
}

impl FromStr for Record {
    type Err = Error;

    /// Reads a record's key, such as `Java:17`.
    fn from_str(key: &str) -> Result<Self> {
        let record = key.split_once(':').and_then(|(name, number)| {
            let producer = Client::ALL.into_iter().find(|client| format!("{client:?}") == name)?;
            Some(Record { producer, number: number.parse().ok()? })
        });
        record.with_context(|| format!("no producer wrote the key {key:?}"))
    }
}

/// A record at its place in the topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    pub partition: usize,
    pub offset: usize,
    pub record: Record,
}

impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Sighting { partition, offset, record } = self;
        write!(f, "{record} at offset {offset} of partition {partition}")
    }
}

/// What one client's producer was told, and what its group of consumers was given.
#[derive(Default)]
pub struct Testimony {
    pub acknowledged: Vec<Sighting>,
    /// Acknowledged without an offset, as librdkafka does when a later batch's success implies theirs.
    pub implied: Vec<Record>,
    pub read: Vec<Sighting>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Anomaly {
    #[error("{0} was acknowledged, but is not there")]
    Lost(Sighting),
    #[error("{0} was acknowledged, but is nowhere")]
    LostWithoutOffset(Record),
    #[error("{0} is in the topic once already")]
    Doubled(Sighting),
    #[error("{0} follows a record that was sent after it")]
    Reordered(Sighting),
    #[error("{0} was never acknowledged there, though every send was answered")]
    Unclaimed(Sighting),
    #[error("{0:?} read {1}, which is not there")]
    Withdrawn(Client, Sighting),
    #[error("{0:?} never read {1}")]
    Skipped(Client, Sighting),
    #[error("{0:?} wrote or read nothing")]
    Idle(Client),
}

/// `logs` holds each partition's records from offset 0, once every send is answered and read to the end.
pub fn anomalies(testimonies: &BTreeMap<Client, Testimony>, logs: &[Vec<Record>]) -> Vec<Anomaly> {
    let stored = || {
        logs.iter().enumerate().flat_map(|(partition, log)| {
            log.iter().enumerate().map(move |(offset, &record)| Sighting { partition, offset, record })
        })
    };
    let is_gone = |seen: &&Sighting| {
        logs.get(seen.partition).and_then(|log| log.get(seen.offset)) != Some(&seen.record)
    };
    let acknowledged: BTreeSet<_> =
        testimonies.values().flat_map(|told| &told.acknowledged).copied().collect();
    let mut found: Vec<_> = acknowledged.iter().filter(is_gone).copied().map(Anomaly::Lost).collect();

    let implied: BTreeSet<_> = testimonies.values().flat_map(|told| &told.implied).copied().collect();
    let (mut records, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for sighting in stored() {
        let Record { producer, number } = sighting.record;
        if !records.insert(sighting.record) {
            found.push(Anomaly::Doubled(sighting));
        } else if latest.insert((producer, sighting.partition), number) > Some(number) {
            found.push(Anomaly::Reordered(sighting));
        } else if !acknowledged.contains(&sighting) && !implied.contains(&sighting.record) {
            found.push(Anomaly::Unclaimed(sighting));
        }
    }
    found.extend(implied.difference(&records).copied().map(Anomaly::LostWithoutOffset));

    for (&client, testimony) in testimonies {
        // A group reads some records again after a rebalance, so only the set of them counts.
        let read: BTreeSet<_> = testimony.read.iter().copied().collect();
        found.extend(read.iter().filter(is_gone).map(|&gone| Anomaly::Withdrawn(client, gone)));
        found.extend(stored().filter(|each| !read.contains(each)).map(|each| Anomaly::Skipped(client, each)));
        if testimony.acknowledged.is_empty() || read.is_empty() {
            found.push(Anomaly::Idle(client));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::Anomaly::*;
    use super::Client::*;
    use super::*;

    const SOUND: &str = "Java:0 Librdkafka:0 Java:1 Librdkafka:1";

    fn at(offset: usize, key: &str) -> Sighting {
        Sighting { partition: 0, offset, record: key.parse().unwrap() }
    }

    /// Keys in the order of their offsets, with `-` for an offset that was not seen.
    fn sightings(keys: &str) -> Vec<Sighting> {
        let seen = keys.split_whitespace().enumerate().filter(|(_, key)| *key != "-");
        seen.map(|(offset, key)| at(offset, key)).collect()
    }

    fn check(acknowledged: &str, read: &str, log: &str) -> Vec<Anomaly> {
        check_with_implied(acknowledged, "", read, log)
    }

    /// Librdkafka's group reads the log as it is, and Java's reads `read`.
    fn check_with_implied(acknowledged: &str, implied: &str, read: &str, log: &str) -> Vec<Anomaly> {
        let records = |keys| Vec::from_iter(sightings(keys).iter().map(|sighting| sighting.record));
        let testimony = |client, read| {
            let mut acknowledged = sightings(acknowledged);
            acknowledged.retain(|sighting| sighting.record.producer == client);
            (client, Testimony { acknowledged, implied: records(implied), read: sightings(read).repeat(2) })
        };
        anomalies(&[testimony(Java, read), testimony(Librdkafka, log)].into(), &[records(log)])
    }

    #[test]
    fn a_sound_history_passes_even_if_records_are_read_twice() {
        assert_eq!(check(SOUND, SOUND, SOUND), []);
    }

    #[test]
    fn a_record_that_is_cut_off_or_overwritten_is_lost() {
        let cut = "Java:0 Librdkafka:0 Java:1";
        assert_eq!(check(SOUND, cut, cut), [Lost(at(3, "Librdkafka:1"))]);
        let overwritten = "Java:0 Librdkafka:0 Librdkafka:1";
        assert_eq!(
            check(SOUND, overwritten, overwritten),
            [Lost(at(2, "Java:1")), Lost(at(3, "Librdkafka:1")), Unclaimed(at(2, "Librdkafka:1"))]
        );
    }

    #[test]
    fn a_record_that_is_acknowledged_without_an_offset_must_be_somewhere() {
        let acknowledged = "Java:0 - Java:1 Librdkafka:1";
        assert_eq!(check_with_implied(acknowledged, "Librdkafka:0", SOUND, SOUND), []);
        assert_eq!(
            check_with_implied(SOUND, "Librdkafka:2", SOUND, SOUND),
            [LostWithoutOffset("Librdkafka:2".parse().unwrap())]
        );
    }

    #[test]
    fn a_retry_that_is_appended_again_is_doubled() {
        let log = &format!("{SOUND} Java:1");
        assert_eq!(check(SOUND, log, log), [Doubled(at(4, "Java:1"))]);
    }

    #[test]
    fn a_producers_records_must_keep_their_order() {
        let log = "Java:1 Librdkafka:0 Java:0";
        assert_eq!(check(log, log, log), [Reordered(at(2, "Java:0"))]);
    }

    #[test]
    fn a_record_that_nobody_was_told_of_is_unclaimed() {
        assert_eq!(check("Java:0 Librdkafka:0 - Librdkafka:1", SOUND, SOUND), [Unclaimed(at(2, "Java:1"))]);
    }

    #[test]
    fn a_record_that_was_read_must_stay() {
        assert_eq!(check(SOUND, &format!("{SOUND} Java:2"), SOUND), [Withdrawn(Java, at(4, "Java:2"))]);
        assert_eq!(
            check(SOUND, "Java:0 Librdkafka:0 Java:7 Librdkafka:1", SOUND),
            [Withdrawn(Java, at(2, "Java:7")), Skipped(Java, at(2, "Java:1"))]
        );
    }

    #[test]
    fn a_group_must_read_everything() {
        assert_eq!(
            check(SOUND, "Java:0 - Java:1 Librdkafka:1", SOUND),
            [Skipped(Java, at(1, "Librdkafka:0"))]
        );
    }

    #[test]
    fn a_client_that_did_nothing_proves_nothing() {
        assert_eq!(check("Java:0", "Java:0", "Java:0"), [Idle(Librdkafka)]);
        assert_eq!(check("", "", ""), [Idle(Java), Idle(Librdkafka)]);
    }
}

//! What Java's consumer finds in a topic, and what it means for two clusters to hold the same.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::cluster::Cluster;
use crate::interop::clients::driver::Record;
use crate::interop::expect::{PATIENCE, same, same_items};
use crate::jvm::Classes;
use crate::talker::Talker;

pub const COMMITTED: &str = "read_committed";
pub const UNCOMMITTED: &str = "read_uncommitted";

pub struct Reader(Talker);

/// A whole topic at one isolation level.
#[derive(Deserialize)]
pub struct View {
    /// Of each partition.
    pub ends: Vec<i64>,
    /// By partition, and then as they were read.
    pub records: Vec<Record>,
}

impl Reader {
    pub fn start(programs: &Classes) -> Result<Reader> {
        Talker::spawn(&mut programs.program("Reader")).map(Reader)
    }

    pub fn read(&mut self, cluster: &Cluster, topic: &str, isolation: &str) -> Result<View> {
        self.0.say(&format!("{} {topic} {isolation}", cluster.bootstrap()))?;
        let answer = self.0.hear(PATIENCE).with_context(|| {
            format!(
                "cannot read {topic} on {}\n{}",
                cluster.name(),
                self.0.process.last_lines().unwrap_or_default()
            )
        })?;
        Ok(serde_json::from_str(&answer)?)
    }
}

impl View {
    pub fn keys(&self, partition: i32) -> Vec<&str> {
        self.records
            .iter()
            .filter(|it| it.partition == partition)
            .filter_map(|it| it.key.as_deref())
            .collect()
    }

    /// Whether compaction has been in every partition of a topic that has no markers.
    pub fn ensure_gaps(&self) -> Result<()> {
        (0..).zip(&self.ends).try_for_each(|(partition, &end)| {
            let left = self.keys(partition).len();
            ensure!((left as i64) < end, "partition {partition} still has {left} of {end} records");
            Ok(())
        })
    }

    /// Each key's last record, be it a tombstone.
    pub fn table(&self) -> BTreeMap<Option<&str>, &Record> {
        self.records.iter().map(|record| (record.key.as_deref(), record)).collect()
    }

    pub fn ensure_copy_of(&self, source: &View) -> Result<()> {
        ensure!(!source.records.is_empty(), "the source has no records");
        same(&self.ends, &source.ends).context("the ends differ")?;
        same_items(&self.records, &source.records)
    }

    /// Each side compacts by itself, and may have removed what the other still has.
    pub fn ensure_compacted_copy_of(&self, source: &View) -> Result<()> {
        source.ensure_gaps().context("the source is not compacted")?;
        ensure!(source.records.iter().any(|it| it.value.is_none()), "the source has no tombstone");
        same(&self.ends, &source.ends).context("the ends differ")?;
        let place = |record: &Record| (record.partition, record.offset);
        ensure!(self.records.is_sorted_by(|a, b| place(a) < place(b)), "the copy's offsets do not rise");
        let originals = BTreeMap::from_iter(source.records.iter().map(|record| (place(record), record)));
        for record in &self.records {
            originals.get(&place(record)).map_or(Ok(()), |&original| same(record, original))?;
        }
        let [copied, original] = [self, source].map(|view| Vec::from_iter(view.table().into_values()));
        same_items(&copied, &original).context("the tables differ")
    }
}

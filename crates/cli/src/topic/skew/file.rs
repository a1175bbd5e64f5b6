//! A sample of records that are in no topic yet, placed as a producer would place them.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kasen_formats::{Value, files, json};
use kasen_inspect::skew::{Hash, Sample, key_of};

use super::Args;
use crate::Target;
use crate::format::Format;
use crate::output::{progress, visible};
use crate::produce::lines::{self, Layout};
use crate::produce::open;

struct Placing {
    sample: Sample,
    partitions: usize,
    hash: Hash,
    limit: u64,
    records: u64,
    has_keys: bool,
    bar: indicatif::ProgressBar,
}

impl Placing {
    /// Whether there was room for it.
    fn add(&mut self, key: Option<Vec<u8>>, value_bytes: usize) -> bool {
        self.sample.is_cut = self.records == self.limit;
        if !self.sample.is_cut {
            let in_turn = self.records as usize % self.partitions;
            let partition = self.hash.place(key.as_deref(), self.partitions).unwrap_or(in_turn);
            let bytes = key.as_ref().map_or(0, Vec::len) + value_bytes;
            (self.records, self.has_keys) = (self.records + 1, self.has_keys || key.is_some());
            self.sample.add(partition, key, bytes as u64);
            self.bar.inc(1);
        }
        !self.sample.is_cut
    }
}

pub async fn sample(target: &Target, args: &Args, path: &Path) -> Result<Sample> {
    let partitions = match (&args.topic, args.partitions.first()) {
        (Some(topic), _) => target.admin().await?.describe_topic(topic).await?.partitions.len(),
        (None, Some(count)) => *count,
        (None, None) => {
            bail!("a file has no partitions; name a count with --partitions, or a topic that has it")
        }
    };
    let mut placing = Placing {
        sample: Sample::new(partitions, args.key_fields.get(1..).unwrap_or_default()),
        partitions,
        hash: args.hashes.first().copied().unwrap_or(Hash::Murmur2),
        limit: args.sample,
        records: 0,
        has_keys: false,
        bar: progress("Sampled", None),
    };
    let path = Some(path).filter(|path| path.as_os_str() != "-");
    match args.key_separator.clone() {
        Some(separator) => read_lines(args, path, separator, &mut placing).await?,
        None => read_records(args, path, &mut placing)?,
    }
    Ok(placing.sample)
}

async fn read_lines(
    args: &Args,
    path: Option<&Path>,
    separator: String,
    placing: &mut Placing,
) -> Result<()> {
    let layout =
        Layout { format: Format::Text, key_separator: Some(separator), null_marker: None, skip_empty: true };
    let mut feed = lines::read(layout, args.encoding, path, files::MAX_RECORD_BYTES)?;
    while let Some(items) = feed.recv().await {
        if !items?.into_iter().all(|it| placing.add(it.key, it.value.map_or(0, |value| value.len()))) {
            break;
        }
    }
    Ok(())
}

fn read_records(args: &Args, path: Option<&Path>, placing: &mut Placing) -> Result<()> {
    let field =
        args.key_fields.first().context("say what the file's key is, with --key-field or --key-separator")?;
    let (kind, (name, input)) = (args.shape.kind(path)?, open(path)?);
    let mut fields = Vec::new();
    let outcome = files::read(input, kind, &args.shape.options(args.encoding), &mut |_, record| {
        if let (0, Value::Struct(members) | Value::Map(members)) = (placing.records, &record) {
            fields.extend(members.iter().map(|(name, _)| visible(name.to_string())));
        }
        let had_room = placing.add(key_of(&record, field), json::encode(&record).len());
        if had_room {
            placing.sample.count_fields(&record);
        }
        had_room
    });
    outcome.map_err(|error| anyhow!("cannot read {name}: {error}"))?;
    ensure!(
        placing.has_keys || placing.records == 0,
        "no record of {name} has a value for the field {field}, and the first has the fields [{}]; correct --key-field",
        fields.join(", ")
    );
    Ok(())
}

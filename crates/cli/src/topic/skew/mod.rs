//! `kasen topic skew`.

mod file;
mod render;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kasen_formats::Value;
use kasen_formats::files::Encoding;
use kasen_inspect::printable;
use kasen_inspect::skew::{Alternatives, Hash, Interpreter, Progress, Sample};

use crate::format::{Format, Speller, separator};
use crate::output::{Output, progress};
use crate::produce::shape::{Shape, encoding};
use crate::target::{Target, connect};

#[derive(clap::Args)]
pub struct Args {
    /// The topic to sample; with --file, the one whose partition count to take
    #[arg(required_unless_present = "file")]
    topic: Option<String>,
    /// How many records to read: a topic's newest, shared among its partitions by their size, or a file's first
    #[arg(long, value_name = "COUNT", default_value_t = 100_000)]
    sample: u64,
    /// How many keys to show
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    top: usize,
    /// How the topic's keys are stored, so that they are shown by name [default: text]
    #[arg(long, value_enum, value_name = "FORMAT", conflicts_with = "file")]
    key_format: Option<Format>,
    /// How the topic's values are stored, for --key-field [default: json]
    #[arg(long, value_enum, conflicts_with = "file", requires = "key_fields")]
    format: Option<Format>,

    /// Simulate these partition counts [default: the present one, twice and four times that]
    #[arg(short, long, value_name = "COUNT", value_delimiter = ',')]
    partitions: Vec<usize>,
    /// Simulate these of murmur2 (Java), crc32 (librdkafka) and fnv1a (sarama)
    #[arg(long = "hash", value_name = "NAME", value_delimiter = ',')]
    hashes: Vec<Hash>,
    /// Simulate this field as the key (repeatable): a.b is nested, and a,b is both. A file's key is the first
    #[arg(long = "key-field", value_name = "NAME")]
    key_fields: Vec<String>,

    /// Sample this file, or - for standard input, in place of a topic
    #[arg(long, help_heading = "Sampling a file")]
    file: Option<PathBuf>,
    /// The file is lines, whose keys end at SEPARATOR (\t for a tab)
    #[arg(short, long, value_name = "SEPARATOR", value_parser = separator, help_heading = "Sampling a file")]
    #[arg(requires = "file", conflicts_with_all = ["key_fields", "Shape"])]
    key_separator: Option<String>,
    /// The file's encoding, unless it has a byte-order mark [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding, requires = "file", help_heading = "Sampling a file")]
    encoding: Option<&'static Encoding>,
    #[command(flatten, next_help_heading = "Sampling a file")]
    shape: Shape,
}

pub async fn run(target: &Target, args: Args, output: Output) -> Result<()> {
    let (partitions, hashes) = (args.partitions.clone(), args.hashes.clone());
    let alternatives = Alternatives { partitions, hashes, key_fields: args.key_fields.clone() };
    alternatives.check()?;
    let mut formats = Formats {
        keys: Speller::new(args.key_format.unwrap_or(Format::Text), target)?,
        values: Speller::new(args.format.unwrap_or(Format::Json), target)?,
    };
    let sample = match (&args.file, &args.topic) {
        (Some(path), _) => file::sample(target, &args, path).await?,
        (None, topic) => {
            sample_topic(target, &args, topic.as_deref().unwrap_or_default(), &mut formats).await?
        }
    };
    let report = sample.report(args.topic.clone(), args.top, &alternatives, &mut formats).await?;
    output.print(&report, |it| render::render(it, args.file.as_deref()))
}

async fn sample_topic(target: &Target, args: &Args, topic: &str, formats: &mut Formats) -> Result<Sample> {
    ensure!(args.shape == Shape::default(), "the options for reading a file need --file");
    let config = target.config()?;
    let (client, bar) = (connect(&config).await?, progress("Sampled", Some(args.sample)));
    let show = |it: Progress| {
        bar.set_length(it.total);
        bar.set_position(it.records);
        true
    };
    Sample::of_topic(&client, config.consumer, topic, (args.sample, &args.key_fields), formats, show).await
}

struct Formats {
    keys: Speller,
    values: Speller,
}

impl Interpreter for Formats {
    async fn name(&mut self, key: &[u8]) -> Result<String> {
        let value = self.keys.decode(key).await;
        Ok(match value.with_context(|| format!("the key {} does not fit --key-format", printable(key)))? {
            Some(value) => kasen_inspect::spell(&value),
            None => printable(&self.keys.format.write(key)),
        })
    }

    async fn value(&mut self, bytes: &[u8]) -> Result<Value> {
        let value = self.values.decode(bytes).await.context("it does not fit --format")?;
        value.context("it has no fields; name a --format such as json or avro")
    }
}

//! `kasen produce`.

pub mod lines;
mod loading;
pub mod shape;

use std::collections::VecDeque;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use kasen_client::{Compression, Delivery, Header, Producer, Record};
use kasen_formats::files::Encoding;
use loading::Loading;
use serde_json::json;
use tokio::sync::mpsc;

use crate::format::{Format, separator};
use crate::output::{Output, count, progress};
use crate::target::{Target, connect};

/// Reading pauses while this many records await confirmation.
const MAX_UNCONFIRMED: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    topic: String,

    /// The file to read; without one, or with `-`, standard input
    file: Option<PathBuf>,

    /// How values are stored. With any but the first three, the input is a file of records [default: text; with
    /// --input, json]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// The input's encoding, unless it has a byte-order mark [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = shape::encoding)]
    encoding: Option<&'static Encoding>,

    /// Take what comes before the first SEPARATOR as the key (\t for a tab)
    #[arg(short, long, value_name = "SEPARATOR", value_parser = separator)]
    key_separator: Option<String>,

    /// Send a key or value that is exactly TEXT as null
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,

    /// Leave out empty lines, which otherwise become records with empty values
    #[arg(long)]
    skip_empty: bool,

    /// Add a header to every record (repeatable)
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = crate::key_value)]
    headers: Vec<(String, String)>,

    /// Send everything to one partition
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,

    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,

    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    loading: Loading,
}

/// A record that is ready to send.
pub struct Item {
    line: u64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

/// Yields them as they become available, and ends after an error.
type Feed = mpsc::Receiver<Result<Vec<Item>>>;

/// The file, or standard input, with its name for messages.
pub fn open(file: Option<&Path>) -> Result<(String, Box<dyn Read + Send>)> {
    let Some(path) = file else { return Ok(("standard input".into(), Box::new(std::io::stdin()))) };
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path.display().to_string(), Box::new(file)))
}

pub async fn run(args: Args) -> Result<()> {
    let mut config = args.target.config()?;
    config.producer.compression = args.compression.unwrap_or(config.producer.compression);
    // Leaves room for base64. The producer checks the record's real size.
    let max_line_bytes = config.producer.max_request_bytes.saturating_mul(2);
    let file = args.file.as_deref().filter(|path| path.as_os_str() != "-");
    let format =
        args.format.unwrap_or(if args.loading.shape.input.is_some() { Format::Json } else { Format::Text });
    let input = if format.is_plain() {
        ensure!(
            args.loading == Loading::default(),
            "the options for loading records need a --format such as json or avro"
        );
        let (key_separator, null_marker) = (args.key_separator.clone(), args.null_marker.clone());
        let layout = lines::Layout { format, key_separator, null_marker, skip_empty: args.skip_empty };
        lines::read(layout, args.encoding, file, max_line_bytes)?
    } else {
        loading::read(&args, format, file).await?
    };
    let typed = file.is_none() && std::io::stdin().is_terminal();

    let mut sending = Sending {
        producer: Producer::new(&connect(&config).await?, config.producer)?,
        headers: args.headers.iter().map(|(key, value)| Header::new(key.clone(), value.clone())).collect(),
        unconfirmed: VecDeque::new(),
        confirmed: if typed { ProgressBar::hidden() } else { progress("Sent", None) },
        args: &args,
    };
    let read = sending.send_all(input).await;
    // Whatever went wrong, the count says exactly how many records were confirmed.
    let outcome = read.and(sending.finish().await);
    let records = sending.confirmed.position();
    drop(sending);
    outcome
        .with_context(|| format!("stopped after sending {} to {}", count(records, "record"), args.topic))?;
    let report = json!({ "topic": args.topic, "records": records });
    args.output.print(&report, |_| format!("Sent {} to {}", count(records, "record"), args.topic))
}

struct Sending<'a> {
    args: &'a Args,
    producer: Producer,
    headers: Vec<Header>,
    /// With their line numbers.
    unconfirmed: VecDeque<(u64, Delivery)>,
    confirmed: ProgressBar,
}

impl Sending<'_> {
    async fn send_all(&mut self, mut input: Feed) -> Result<()> {
        loop {
            let waiting = self.unconfirmed.len();
            tokio::select! {
                biased;
                confirmed = self.confirm_oldest(), if waiting > 0 => confirmed?,
                items = input.recv(), if waiting < MAX_UNCONFIRMED => {
                    let Some(items) = items else { return Ok(()) };
                    for item in items? {
                        self.send(&item).await.with_context(|| format!("line {}", item.line))?;
                    }
                }
            }
        }
    }

    async fn send(&mut self, item: &Item) -> Result<()> {
        let mut record = Record::new(&self.args.topic).headers(&self.headers);
        (record.key, record.value) = (item.key.as_deref(), item.value.as_deref());
        record.partition = self.args.partition;
        self.unconfirmed.push_back((item.line, self.producer.send(record).await?));
        Ok(())
    }

    /// Cancel-safe.
    async fn confirm_oldest(&mut self) -> Result<()> {
        let Some((line, delivery)) = self.unconfirmed.front_mut() else { return Ok(()) };
        let receipt = delivery.await.with_context(|| format!("line {line}"));
        self.unconfirmed.pop_front();
        receipt.map(|_| self.confirmed.inc(1))
    }

    async fn finish(&mut self) -> Result<()> {
        let flushed = self.producer.flush().await;
        let mut outcome = Ok(());
        while !self.unconfirmed.is_empty() {
            outcome = outcome.and(self.confirm_oldest().await);
        }
        outcome.and(flushed.map_err(Into::into))
    }
}

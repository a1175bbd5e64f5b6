//! `kasen produce`.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use kasen_client::{Compression, Delivery, Header, Producer, Record};
use serde_json::json;
use tokio::sync::mpsc;

use crate::format::{Format, separator};
use crate::lines::{self, Line};
use crate::output::{Output, count, progress};
use crate::target::{Target, connect};

/// Reading pauses while this many records await confirmation.
const MAX_UNCONFIRMED: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    topic: String,

    /// The file to read; without one, or with `-`, standard input
    file: Option<PathBuf>,

    /// How keys and values are spelled
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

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
}

pub async fn run(args: Args) -> Result<()> {
    let mut config = args.target.config()?;
    config.producer.compression = args.compression.unwrap_or(config.producer.compression);
    // Leaves room for base64. The producer checks the record's real size.
    let max_line_bytes = config.producer.max_request_bytes.saturating_mul(2);
    let file = args.file.as_deref().filter(|path| path.as_os_str() != "-");
    let input = lines::read(file, args.format, max_line_bytes)?;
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
    async fn send_all(&mut self, mut input: mpsc::Receiver<Result<Vec<Line>>>) -> Result<()> {
        loop {
            let waiting = self.unconfirmed.len();
            tokio::select! {
                biased;
                confirmed = self.confirm_oldest(), if waiting > 0 => confirmed?,
                lines = input.recv(), if waiting < MAX_UNCONFIRMED => {
                    let Some(lines) = lines else { return Ok(()) };
                    for line in lines? {
                        self.send(&line).await.with_context(|| format!("line {}", line.number))?;
                    }
                }
            }
        }
    }

    async fn send(&mut self, line: &Line) -> Result<()> {
        let Args { topic, format, key_separator, null_marker, skip_empty, partition, .. } = self.args;
        // With keys, an empty line cannot be a record.
        if line.bytes.is_empty() && (*skip_empty || key_separator.is_some()) {
            return Ok(());
        }
        let (key, value) = match key_separator {
            Some(separator) => {
                let at =
                    line.bytes.windows(separator.len()).position(|window| window == separator.as_bytes());
                let at = at.with_context(|| {
                    format!("it has no {separator:?}; add a key, or change --key-separator")
                })?;
                (Some(&line.bytes[..at]), &line.bytes[at + separator.len()..])
            }
            None => (None, &line.bytes[..]),
        };
        let is_set = |field: &&[u8]| null_marker.as_ref().is_none_or(|marker| marker.as_bytes() != *field);
        let key = key.filter(is_set).map(|key| format.read(key)).transpose()?;
        let value = Some(value).filter(is_set).map(|value| format.read(value)).transpose()?;
        let mut record = Record::new(topic).headers(&self.headers);
        (record.key, record.value, record.partition) = (key.as_deref(), value.as_deref(), *partition);
        self.unconfirmed.push_back((line.number, self.producer.send(record).await?));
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

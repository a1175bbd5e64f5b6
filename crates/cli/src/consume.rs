//! `kasen consume`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, ConsumerRecord, Isolation, Offset, OffsetReset, Position,
};
use kasen_inspect::span::{UntilEnd, partitions_of, readable_spans, spans, unread};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::format::{Format, Speller, Spelling, separator};
use crate::output::{progress, write_error};
use crate::target::{Target, connect};

/// How long a write may go on after a signal. It counts as printed only if it ends.
const LAST_WRITE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    topic: String,

    /// Start at the oldest record, unless the group has an offset; otherwise only new records are printed
    #[arg(long)]
    from_beginning: bool,

    /// Stop at the end that the topic had at the start
    #[arg(long)]
    until_end: bool,

    /// Stop after COUNT records
    #[arg(short = 'n', long, value_name = "COUNT")]
    max_records: Option<u64>,

    /// Share the topic within this group, and commit what has been printed
    #[arg(short, long)]
    group: Option<String>,

    /// Whether to print only what transactions have committed [default: read_uncommitted]
    #[arg(long, value_enum, value_name = "LEVEL")]
    isolation_level: Option<IsolationLevel>,

    /// Read only this partition
    #[arg(short, long, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,

    /// Start at this offset of the partition
    #[arg(long, requires = "partition", conflicts_with = "from_beginning")]
    #[arg(value_parser = clap::value_parser!(i64).range(0..))]
    offset: Option<i64>,

    /// How values are stored. Those that have a structure are printed as JSON
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// How keys are stored [default: as the values if that is raw or base64, and otherwise text]
    #[arg(long, value_enum, value_name = "FORMAT")]
    key_format: Option<Format>,

    /// Print the key and SEPARATOR before each value (\t for a tab)
    #[arg(short, long, value_name = "SEPARATOR", value_parser = separator, conflicts_with = "json")]
    key_separator: Option<String>,

    /// What to print for a null key or value
    #[arg(long, value_name = "TEXT", default_value = "null", conflicts_with = "json")]
    null_marker: String,

    /// Print each record as a JSON object, with its place, timestamp, key and headers
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.target.config_over(&[("max.poll.records", "5000")])?;
    let client = connect(&config).await?;
    let mut reading = Reading::start(&args, &client, config.consumer).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = Notify::new();
    let stopping = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        stop.notify_one();
        tokio::time::sleep(LAST_WRITE).await;
    };
    let outcome = tokio::select! {
        outcome = reading.print_all(&stop) => outcome,
        () = stopping => Ok(()),
    };
    let Reading { mut consumer, unprinted, .. } = reading;
    unread(&mut consumer, &unprinted)?;
    tokio::select! {
        closed = consumer.close() => outcome.and(closed.context("cannot commit what was printed")),
        _ = interrupt.recv() => anyhow::bail!("interrupted again before the last commit; some records may be printed twice"),
    }
}

struct Reading<'a> {
    args: &'a Args,
    consumer: Consumer,
    until_end: Option<UntilEnd>,
    /// Polled, but not known to have reached standard output.
    unprinted: Vec<ConsumerRecord>,
}

impl<'a> Reading<'a> {
    async fn start(args: &'a Args, client: &Client, mut config: ConsumerConfig) -> Result<Reading<'a>> {
        let admin = Admin::new(client);
        let mut partitions = partitions_of(&admin, &args.topic).await?;
        if let Some(chosen) = args.partition {
            let last = partitions.len() as i32 - 1;
            ensure!(
                chosen <= last,
                "topic {} has no partition {chosen}; choose from 0 to {last}",
                args.topic
            );
            partitions.retain(|partition| partition.partition == chosen);
        }
        config.group_id = args.group.clone().or(config.group_id);
        if args.from_beginning || args.offset.is_some() {
            config.offset_reset = OffsetReset::Earliest;
        }
        let isolation = match args.isolation_level {
            Some(IsolationLevel::ReadUncommitted) => Isolation::ReadUncommitted,
            Some(IsolationLevel::ReadCommitted) => Isolation::ReadCommitted,
            None => config.isolation,
        };
        config.isolation = isolation;
        let shares = config.group_id.is_some() && args.partition.is_none();
        let mut consumer = Consumer::new(client, config)?;
        if shares {
            consumer.subscribe([&args.topic])?;
        } else {
            consumer.assign(partitions.clone())?;
        }
        if let Some(offset) = args.offset.map(Offset) {
            for (partition, span) in spans(&admin, &partitions).await? {
                let (start, end) = (span.start, span.end);
                ensure!(
                    (start..=end).contains(&offset),
                    "{partition} has no offset {offset}; choose from {start} to {end}"
                );
                consumer.seek(&partition, Position::At(offset))?;
            }
        }
        let until_end = if args.until_end {
            Some(UntilEnd::new(client, &readable_spans(&admin, &partitions, isolation).await?))
        } else {
            None
        };
        Ok(Reading { args, consumer, until_end, unprinted: Vec::new() })
    }

    /// `None` at the end.
    async fn poll(&mut self) -> Result<Option<Vec<ConsumerRecord>>> {
        match &mut self.until_end {
            Some(until_end) => until_end.poll(&mut self.consumer).await,
            None => Ok(Some(self.consumer.poll(Duration::MAX).await?)),
        }
    }

    async fn print_all(&mut self, stop: &Notify) -> Result<()> {
        let mut stdout = tokio::io::stdout();
        // Records on a terminal are their own progress, and a pipe may lead to one.
        let printed = if stdout_is_a_file() { progress("Read", None) } else { ProgressBar::hidden() };
        let (mut printer, mut text) = (Printer::new(self.args)?, Vec::new());
        while let wanted @ 1.. = self.args.max_records.map_or(u64::MAX, |max| max - printed.position()) {
            let polled = tokio::select! {
                biased;
                () = stop.notified() => None,
                polled = self.poll() => polled?,
            };
            let Some(records) = polled else { break };
            self.unprinted = records;
            text.clear();
            let (mut count, mut outcome) = (0, Ok(()));
            for record in self.unprinted.iter().take(wanted.try_into().unwrap_or(usize::MAX)) {
                outcome = printer.render(record, &mut text).await;
                if outcome.is_err() {
                    break;
                }
                count += 1;
            }
            stdout.write_all(&text).await.and(stdout.flush().await).map_err(write_error)?;
            self.unprinted.drain(..count);
            printed.inc(count as u64);
            outcome?;
        }
        Ok(())
    }
}

fn stdout_is_a_file() -> bool {
    std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file())
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: i64,
    key: Box<RawValue>,
    value: Box<RawValue>,
    headers: Vec<JsonHeader>,
}

#[derive(Serialize)]
struct JsonHeader {
    key: String,
    value: Option<String>,
}

/// Turns records into lines.
struct Printer<'a> {
    args: &'a Args,
    keys: Speller,
    values: Speller,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args) -> Result<Printer<'a>> {
        let keys = Speller::new(args.key_format.unwrap_or(args.format.for_keys()), &args.target)?;
        Ok(Printer { args, keys, values: Speller::new(args.format, &args.target)? })
    }

    /// Appends one whole line, or nothing.
    async fn render(&mut self, record: &ConsumerRecord, text: &mut Vec<u8>) -> Result<()> {
        let (args, ConsumerRecord { partition, offset, .. }) = (self.args, record);
        let mut fields = [None, None];
        let key = record.key.as_ref().filter(|_| args.json || args.key_separator.is_some());
        let sides = [("key", key, &mut self.keys), ("value", record.value.as_ref(), &mut self.values)];
        for ((side, bytes, speller), field) in sides.into_iter().zip(&mut fields) {
            let Some(bytes) = bytes else { continue };
            let unreadable = || format!("cannot decode the {side} at offset {offset} of {partition}");
            *field = Some(speller.spell(bytes).await.with_context(unreadable)?);
        }
        if args.json {
            let json = self.to_json(record, fields).with_context(|| {
                format!("the record at offset {offset} of {partition} is not UTF-8; use --format base64")
            })?;
            serde_json::to_writer(&mut *text, &json)?;
            text.push(b'\n');
            return Ok(());
        }
        for (field, after) in fields.iter().zip([args.key_separator.as_deref(), Some("\n")]) {
            let Some(after) = after else { continue };
            text.extend_from_slice(match field {
                Some(Spelling::Plain(bytes)) => bytes,
                Some(Spelling::Json(json)) => json.as_bytes(),
                None => args.null_marker.as_bytes(),
            });
            text.extend_from_slice(after.as_bytes());
        }
        Ok(())
    }

    fn to_json<'r>(
        &self,
        record: &'r ConsumerRecord,
        fields: [Option<Spelling<'_>>; 2],
    ) -> Option<JsonRecord<'r>> {
        let [key, value] = fields.map(|field| match field {
            Some(Spelling::Plain(bytes)) => to_raw_value(str::from_utf8(&bytes).ok()?).ok(),
            Some(Spelling::Json(json)) => RawValue::from_string(json).ok(),
            None => Some(RawValue::NULL.to_owned()),
        });
        let header = |header: &kasen_client::Header| {
            let value = header
                .value
                .as_ref()
                .map(|bytes| String::from_utf8(self.args.format.write(bytes).into_owned()));
            Some(JsonHeader {
                key: String::from_utf8_lossy(&header.key).into_owned(),
                value: value.transpose().ok()?,
            })
        };
        Some(JsonRecord {
            topic: &record.partition.topic,
            partition: record.partition.partition,
            offset: record.offset.0,
            timestamp: record.timestamp.0,
            key: key?,
            value: value?,
            headers: record.headers.iter().map(header).collect::<Option<_>>()?,
        })
    }
}

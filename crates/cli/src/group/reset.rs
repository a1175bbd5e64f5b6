//! `kasen group reset`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kasen_client::{Admin, Offset, Timestamp, TopicPartition};
use kasen_inspect::reset::{self, Destination, Move};
use kasen_inspect::span::partitions_of;
use serde::Serialize;

use crate::output::{Output, count, or_dash, table};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub struct Args {
    group: String,
    /// A topic to move (repeatable) [default: every partition in which the group has an offset]
    #[arg(short, long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Move only this partition of those topics
    #[arg(short, long, requires = "topics")]
    partition: Option<i32>,

    /// To the oldest record
    #[arg(long, group = "destination")]
    to_earliest: bool,
    /// To the end, skipping all that is there
    #[arg(long, group = "destination")]
    to_latest: bool,
    /// To this offset, or the nearest that exists
    #[arg(long, group = "destination", value_name = "OFFSET")]
    to_offset: Option<i64>,
    /// To the first record at or after a time, such as 2026-03-01T09:00:00Z
    #[arg(long, group = "destination", value_name = "TIME", value_parser = time)]
    to_datetime: Option<Timestamp>,
    /// Forwards by this many offsets, or back if negative
    #[arg(long, group = "destination", value_name = "COUNT", allow_negative_numbers = true)]
    shift_by: Option<i64>,

    /// Show the new offsets without committing them
    #[arg(long)]
    dry_run: bool,
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let time: jiff::Timestamp =
        text.parse().map_err(|_| "write a time with its zone, as in 2026-03-01T09:00:00Z")?;
    Ok(Timestamp(time.as_millisecond()))
}

#[derive(Serialize)]
struct Report<'a> {
    group: &'a str,
    dry_run: bool,
    partitions: Vec<Move>,
}

pub async fn run(admin: &Admin, args: Args, output: Output) -> Result<()> {
    let committed = admin.group_offsets(&args.group).await?;
    let partitions = args.partitions(admin, &committed).await?;
    let destination = match args {
        Args { to_earliest: true, .. } => Destination::Earliest,
        Args { to_offset: Some(offset), .. } => Destination::Offset(Offset(offset)),
        Args { to_datetime: Some(time), .. } => Destination::Time(time),
        Args { shift_by: Some(shift), .. } => Destination::Shift(shift),
        _ => Destination::Latest,
    };
    let moves = reset::plan(admin, &committed, &partitions, destination).await?;
    if !args.dry_run {
        reset::commit(admin, &args.group, &moves).await?;
    }
    output.print(&Report { group: &args.group, dry_run: args.dry_run, partitions: moves }, render)
}

impl Args {
    async fn partitions(
        &self,
        admin: &Admin,
        committed: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<TopicPartition>> {
        if self.topics.is_empty() {
            ensure!(
                !committed.is_empty(),
                "group {} has no offsets; check its name, or name a --topic",
                self.group
            );
            return Ok(committed.keys().cloned().collect());
        }
        let mut partitions = Vec::new();
        for topic in &self.topics {
            match self.partition {
                Some(number) => partitions.push(TopicPartition::new(&**topic, number)),
                None => partitions.extend(partitions_of(admin, topic).await?),
            }
        }
        Ok(partitions)
    }
}

fn render(report: &Report<'_>) -> String {
    let row = |it: &Move| {
        [
            it.partition.topic.to_string(),
            it.partition.partition.to_string(),
            or_dash(it.from),
            it.to.to_string(),
        ]
    };
    let verb = if report.dry_run { "Would move" } else { "Moved" };
    let offsets = count(report.partitions.len(), "offset");
    let table = table(["TOPIC", "PARTITION", "FROM", "TO"], report.partitions.iter().map(row));
    format!("{verb} {offsets} of group {}\n\n{table}", report.group)
}

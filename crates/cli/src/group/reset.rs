//! `kasen group reset`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kasen_client::{Admin, Offset, OffsetSpec, Timestamp, TopicPartition};
use serde::Serialize;

use crate::output::{Output, count, or_dash, table};
use crate::span::{partitions_of, spans};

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

#[derive(Serialize)]
struct Move {
    #[serde(flatten)]
    partition: TopicPartition,
    from: Option<Offset>,
    to: Offset,
}

pub async fn run(admin: &Admin, args: Args, output: Output) -> Result<()> {
    let committed = admin.group_offsets(&args.group).await?;
    let partitions = args.partitions(admin, &committed).await?;
    // The ends come first: a record that arrives after the search by time must not lie before them.
    let spans = spans(admin, &partitions).await?;
    let at_time = match args.to_datetime {
        Some(time) => admin.list_offsets(&partitions, OffsetSpec::Time(time)).await?,
        None => BTreeMap::new(),
    };
    let mut moves = Vec::new();
    for (partition, span) in spans {
        let from = committed.get(&partition).copied();
        let wanted = match args {
            Args { to_earliest: true, .. } => span.start,
            Args { to_offset: Some(offset), .. } => Offset(offset),
            Args { shift_by: Some(shift), .. } => {
                let from =
                    from.with_context(|| format!("{partition} has no offset to shift; use --to-offset"))?;
                Offset(from.0.saturating_add(shift))
            }
            _ => at_time.get(&partition).copied().unwrap_or(span.end),
        };
        moves.push(Move { partition, from, to: wanted.max(span.start).min(span.end) });
    }
    if !args.dry_run {
        admin
            .alter_group_offsets(&args.group, &moves.iter().map(|it| (it.partition.clone(), it.to)).collect())
            .await?;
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

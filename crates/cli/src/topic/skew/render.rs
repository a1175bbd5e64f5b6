//! A report on skew, for people.

use std::path::Path;

use kasen_inspect::skew::{Key, Partition, Report, Simulation};

use crate::output::{count, table, visible};

pub fn render(report: &Report, file: Option<&Path>) -> String {
    let (skew, records) = (report.skew, count(report.sampled, "record"));
    let (title, sample) = match file {
        Some(path) => (
            format!(
                "With the records of {}, the fullest partition would hold {skew:.2} times the mean",
                path.display()
            ),
            if report.is_cut { format!("the first {records}") } else { records },
        ),
        None => (
            format!(
                "The fullest partition of {} holds {skew:.2} times the mean",
                report.topic.as_deref().unwrap_or_default()
            ),
            format!("the newest {records}"),
        ),
    };
    let verdict = [Some(&*report.explanation), report.remedy].into_iter().flatten();
    let mut parts = vec![
        Vec::from_iter([title].into_iter().chain(verdict.map(|it| visible(it.into())))).join("\n"),
        table(["PARTITION", "RECORDS", "SHARE", "BYTES", "KEYS"], report.partitions.iter().map(partition)),
    ];
    if report.sampled > 0 {
        let headings = ["KEY", "HASH", "PARTITIONS", "KEYS", "SKEW", "FULLEST", "EMPTY"];
        parts.extend([
            format!("Most frequent keys in {sample}"),
            table(["KEY", "PARTITION", "RECORDS", "SHARE"], report.keys.iter().map(key)),
            "How these records would spread".to_owned(),
            table(headings, report.simulations.iter().map(simulation)),
        ]);
    }
    parts.join("\n\n")
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn partition(it: &Partition) -> [String; 5] {
    [
        it.partition.to_string(),
        it.records.to_string(),
        percent(it.share),
        percent(it.byte_share),
        it.distinct_keys.to_string(),
    ]
}

fn key(it: &Key) -> [String; 4] {
    [
        it.key.clone().unwrap_or("(null)".into()),
        it.partition.to_string(),
        it.sampled.to_string(),
        percent(it.share),
    ]
}

fn simulation(it: &Simulation) -> [String; 7] {
    [
        it.key_field.clone().unwrap_or("(as it is)".into()),
        it.hash.to_string(),
        it.partitions.to_string(),
        it.distinct_keys.to_string(),
        format!("{:.2}", it.skew),
        percent(it.fullest_share),
        it.empty_partitions.to_string(),
    ]
}

//! The rules that turn figures into findings. Each is a pure function.

pub mod cluster;
pub mod disks;
pub mod groups;
pub mod rates;
pub mod transactions;
pub mod uploads;

use std::time::Duration;

/// Of one kind of thing in a finding's evidence.
const MAX_NAMED: usize = 5;

/// As a person would say it.
fn time(time: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| time.as_secs() >= 2 * size).unwrap_or((1, "second"));
    count(time.as_secs() / size, unit)
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn bytes(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(size, _)| bytes >= *size) {
        Some((size, unit)) => format!("{:.1} {unit}", bytes / size),
        None => format!("{bytes:.0} bytes"),
    }
}

fn first_few(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut few = Vec::from_iter(lines.by_ref().take(MAX_NAMED));
    few.extend(Some(lines.count()).filter(|more| *more > 0).map(|more| format!("And {more} more")));
    few
}

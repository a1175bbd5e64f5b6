//! Medians, ratios and verdicts, as a Markdown table that grows while the run goes on.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::server::Kind;

/// A CPU target also holds this close to the floor, since Kafka's distance from it varies by machine.
const NEAR_FLOOR: f64 = 1.25;

/// What each server gave, round by round.
pub struct Rounds<T>(BTreeMap<Kind, Vec<T>>);

impl<T> Rounds<T> {
    pub fn new() -> Rounds<T> {
        Rounds(BTreeMap::new())
    }

    pub fn push(&mut self, kind: Kind, round: T) {
        self.0.entry(kind).or_default().push(round);
    }
}

impl Rounds<f64> {
    pub fn median(&self, kind: Kind) -> Option<f64> {
        self.0.get(&kind).map(|values| Spread::of(values.clone()).median)
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// At most Kafka's CPU divided by this, or near the floor.
    CpuBelow(f64),
    /// At most Kafka's figure divided by this.
    Below(f64),
    /// At least Kafka's figure multiplied by this.
    Above(f64),
    /// At most this in every round, whatever Kafka does.
    Always(f64),
    /// A median of at least this, whatever Kafka does.
    AtLeast(f64),
    /// The same, of at most this.
    AtMost(f64),
    /// The same, and below Kafka's too.
    RiseBelow(f64),
}

impl Target {
    /// Takes Kasen's figures, and its median over each peer's. `None` if it takes a peer that did not run.
    fn holds(self, kasen: Option<Spread>, over_kafka: Option<f64>, over_floor: Option<f64>) -> Option<bool> {
        match self {
            Target::None => None,
            Target::CpuBelow(_) if over_floor.is_some_and(|ratio| ratio <= NEAR_FLOOR) => Some(true),
            Target::CpuBelow(times) | Target::Below(times) => over_kafka.map(|ratio| ratio <= 1.0 / times),
            Target::Above(times) => over_kafka.map(|ratio| ratio >= times),
            Target::Always(limit) => Some(kasen.is_some_and(|it| it.most <= limit)),
            Target::AtMost(limit) => Some(kasen.is_some_and(|it| it.median <= limit)),
            Target::RiseBelow(limit) if !kasen.is_some_and(|it| it.median <= limit) => Some(false),
            Target::RiseBelow(_) => over_kafka.map(|ratio| ratio < 1.0),
            Target::AtLeast(limit) => Some(kasen.is_some_and(|it| it.median >= limit)),
        }
    }

    fn describe(self) -> String {
        match self {
            Target::None => String::new(),
            Target::CpuBelow(times) | Target::Below(times) => format!("≤ 1/{times}"),
            Target::Above(times) => format!("≥ {times}"),
            Target::Always(limit) => format!("always ≤ {limit}"),
            Target::AtMost(limit) => format!("median ≤ {limit}"),
            Target::RiseBelow(limit) => format!("≤ {limit}, and below Kafka's"),
            Target::AtLeast(limit) => format!("median ≥ {limit}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Spread {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Spread { median, least: values[0], most: values[last] }
    }

    fn describe(self) -> String {
        format!("{} ({}–{})", number(self.median), number(self.least), number(self.most))
    }
}

/// With at least three significant digits, down to a thousandth.
pub fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

pub struct Table {
    missed: Vec<String>,
}

impl Table {
    pub fn start() -> Table {
        println!(
            "| Workload | Figure | Kasen | Apache Kafka | Floor | Kasen/Kafka | Kasen/floor | Target | Holds |"
        );
        println!("|---|---|--:|--:|--:|--:|--:|---|---|");
        Table { missed: Vec::new() }
    }

    pub fn row<T>(
        &mut self,
        workload: &str,
        figure: &str,
        target: Target,
        rounds: &Rounds<T>,
        value: impl Fn(&T) -> f64,
    ) {
        let spread = |kind| rounds.0.get(&kind).map(|rounds| Spread::of(rounds.iter().map(&value).collect()));
        let spreads @ [kasen, kafka, floor] = [Kind::Kasen, Kind::Kafka, Kind::Floor].map(spread);
        // A median of zero means that the rounds were too short to measure, and proves nothing.
        let measured = |spread: Option<Spread>| spread.map(|s| s.median).filter(|&median| median > 0.0);
        let ratios @ [over_kafka, over_floor] =
            [kafka, floor].map(|peer| Some(measured(kasen)? / measured(peer)?));
        let verdict = match (target, target.holds(kasen, over_kafka, over_floor)) {
            (Target::None, _) => "",
            (_, None) => "unknown",
            (_, Some(true)) if target.holds(kasen, over_kafka, None) == Some(true) => "yes",
            (_, Some(true)) => "yes, by the floor",
            (_, Some(false)) => self.miss(workload, figure),
        };
        let spreads = spreads.map(|spread| spread.map(Spread::describe).unwrap_or_default()).join(" | ");
        let ratios = ratios.map(|ratio| ratio.map(number).unwrap_or_default()).join(" | ");
        println!("| `{workload}` | {figure} | {spreads} | {ratios} | {} | {verdict} |", target.describe());
    }

    /// A row for events that must not happen, added up over the rounds.
    pub fn count<T>(&mut self, workload: &str, figure: &str, rounds: &Rounds<T>, value: impl Fn(&T) -> f64) {
        let sum = |kind| rounds.0.get(&kind).map(|rounds| rounds.iter().map(&value).sum::<f64>());
        let sums @ [kasen, _] = [Kind::Kasen, Kind::Kafka].map(sum);
        let verdict = if kasen == Some(0.0) { "yes" } else { self.miss(workload, figure) };
        let sums = sums.map(|sum| sum.map(|sum| sum.to_string()).unwrap_or_default()).join(" | ");
        println!("| `{workload}` | {figure} | {sums} |  |  |  | 0 | {verdict} |");
    }

    fn miss(&mut self, workload: &str, figure: &str) -> &'static str {
        self.missed.push(format!("{workload} ({figure})"));
        "**no**"
    }

    /// Fails if a target was missed.
    pub fn finish(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "targets missed: {}", self.missed.join("; "));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cpu_target_may_hold_by_the_floor() {
        let cases = [
            (Target::CpuBelow(3.0), Some(0.33), Some(2.0), Some(true)),
            (Target::CpuBelow(3.0), Some(0.34), Some(1.26), Some(false)),
            (Target::CpuBelow(3.0), Some(0.34), Some(1.25), Some(true)),
            (Target::CpuBelow(3.0), None, Some(1.26), None),
            (Target::Below(10.0), Some(0.11), Some(1.0), Some(false)),
            (Target::Above(8.0), Some(7.9), Some(1.0), Some(false)),
            (Target::Above(8.0), Some(8.0), Some(0.5), Some(true)),
        ];
        for (target, over_kafka, over_floor, expected) in cases {
            assert_eq!(target.holds(None, over_kafka, over_floor), expected, "{over_kafka:?} {over_floor:?}");
        }
    }

    #[test]
    fn a_missed_target_fails_the_run() {
        let finish = |kasen: f64| {
            let (mut table, mut rounds) = (Table::start(), Rounds::new());
            rounds.push(Kind::Kasen, kasen);
            rounds.push(Kind::Kafka, 10.0);
            table.row("footprint", "MB", Target::Below(10.0), &rounds, |&megabytes| megabytes);
            table.finish().map_err(|error| error.to_string())
        };
        assert_eq!(finish(0.5), Ok(()));
        assert_eq!(finish(2.0), Err("targets missed: footprint (MB)".to_owned()));
    }

    #[test]
    fn one_bad_round_misses_a_limit_and_one_event_a_count() {
        let missed = |values: [f64; 3]| {
            let (mut table, mut rounds) = (Table::start(), Rounds::new());
            values.into_iter().for_each(|value| rounds.push(Kind::Kasen, value));
            rounds.push(Kind::Kafka, 13.0);
            table.row("failover", "pause", Target::Always(3.0), &rounds, |&value| value);
            table.count("failover", "lost", &rounds, |&value| value);
            table.missed
        };
        assert_eq!(missed([0.0, 0.0, 0.0]), [""; 0]);
        assert_eq!(missed([0.0, 3.0, 0.0]), ["failover (lost)"]);
        assert_eq!(missed([0.0, 3.1, 0.0]), ["failover (pause)", "failover (lost)"]);
    }

    #[test]
    fn a_cell_shows_the_median_and_the_range() {
        assert_eq!(Spread::of(vec![1234.5, 0.25, 20.0]).describe(), "20.0 (0.250–1234)");
        assert_eq!(Spread::of(vec![4.0, 1.0]).describe(), "2.50 (1.00–4.00)");
    }
}

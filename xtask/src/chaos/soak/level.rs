//! Whether a figure stays level over a run.

use std::fmt;

/// How far a figure may rise: by this share of its early value, and by this much more.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub share: f64,
    pub amount: f64,
}

pub struct Trend {
    name: String,
    early: f64,
    late: f64,
    limit: f64,
}

impl Trend {
    /// Leaves out the first fifth of the samples as the warm-up, and compares the first third of the rest with
    /// the last third.
    pub fn of(name: String, samples: &[f64], Allowance { share, amount }: Allowance) -> Trend {
        let warm = &samples[samples.len() / 5..];
        let third = warm.len().div_ceil(3);
        let (early, late) = (lower_quartile(&warm[..third]), lower_quartile(&warm[warm.len() - third..]));
        Trend { name, early, late, limit: early * (1.0 + share) + amount }
    }

    pub fn is_level(&self) -> bool {
        self.late <= self.limit
    }
}

/// A busy machine or a passing role only adds to a sample, whereas a leak lifts the lowest ones too.
fn lower_quartile(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len().div_ceil(4).min(sorted.len() - 1)]
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Trend { name, early, late, limit } = self;
        let verdict = if self.is_level() { "level" } else { "NOT level" };
        write!(f, "{name}: {verdict}, from {early:.1} to {late:.1} with a limit of {limit:.1}")
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{FILES, LATENCY, MEMORY};
    use super::*;

    /// An hour with a sample for each minute.
    fn is_level(allowance: Allowance, at: impl Fn(f64) -> f64) -> bool {
        Trend::of(String::new(), &Vec::from_iter((0..60).map(f64::from).map(at)), allowance).is_level()
    }

    #[test]
    fn a_slow_leak_is_not_level() {
        assert!(!is_level(MEMORY, |minute| 60.0 + minute / 2.0));
        assert!(!is_level(FILES, |minute| 150.0 + minute));
        assert!(!is_level(LATENCY, |minute| 3.0 + minute / 4.0));
    }

    #[test]
    fn a_leak_is_not_hidden_by_noise_or_by_a_late_start() {
        assert!(!is_level(MEMORY, |minute| 60.0 + minute / 2.0 + minute % 3.0 * 20.0));
        assert!(!is_level(MEMORY, |minute| if minute < 46.0 { 60.0 } else { 80.0 }));
    }

    #[test]
    fn warming_up_falling_and_passing_peaks_are_level() {
        assert!(is_level(MEMORY, |minute| 10.0 + 10.0 * minute.min(12.0)));
        assert!(is_level(FILES, |minute| 300.0 - minute));
        assert!(is_level(LATENCY, |minute| if minute > 40.0 && minute % 2.0 == 1.0 { 900.0 } else { 3.0 }));
    }

    #[test]
    fn the_limit_is_a_share_and_an_amount_above_the_early_value() {
        let trend = |late| {
            let samples = [1.0, 1.0, 100.0, 100.0, 100.0, 500.0, 500.0, late, late, late];
            Trend::of("files".into(), &samples, Allowance { share: 0.5, amount: 10.0 }).to_string()
        };
        assert_eq!(trend(160.0), "files: level, from 100.0 to 160.0 with a limit of 160.0");
        assert_eq!(trend(161.0), "files: NOT level, from 100.0 to 161.0 with a limit of 160.0");
    }
}

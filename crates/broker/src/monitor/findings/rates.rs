//! A topic whose rate was steady, and is suddenly far from that.

use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};

use super::time;
use crate::monitor::timeline::WINDOW;

/// Records a second, below which nothing is a pattern.
const LEAST_RATE: f32 = 10.0;
const STEADY_WITHIN: f32 = 1.5;
const SUDDEN_FACTOR: f32 = 3.0;

/// `rates` are three windows' steps, the newest first. The last third of a window is compared with the first two windows.
pub fn examine(topic: &str, rates: &[f32], third: Duration) -> Option<Finding> {
    let mean = |rates: &[f32]| rates.iter().sum::<f32>() / rates.len() as f32;
    let (recent, earlier) = (rates.get(..WINDOW / 3)?, &rates[WINDOW..]);
    let (now, usual) = (mean(recent), mean(earlier));
    let is_steady = earlier
        .chunks(WINDOW / 3)
        .map(mean)
        .all(|rate| (usual / STEADY_WITHIN..=usual * STEADY_WITHIN).contains(&rate));
    if !is_steady || usual == 0.0 || usual.max(now) < LEAST_RATE {
        return None;
    }
    // In most steps, so that one burst is not enough.
    let has_risen = recent.iter().filter(|rate| **rate >= usual * SUDDEN_FACTOR).count() > recent.len() / 2;
    let (change, remedy) = match now {
        _ if has_risen => (
            "jumped",
            "Check for a producer that retries in a loop or replays old data, and that consumers and disks keep up. A quota limits it.",
        ),
        0.0 => (
            "stopped",
            "Check that its producers run, can log in and have no errors, and that their own input still flows.",
        ),
        _ if now <= usual / SUDDEN_FACTOR => {
            ("dropped", "Check whether some of its producers have stopped, fail or are throttled.")
        }
        _ => return None,
    };
    Some(Finding {
        severity: Severity::Warning,
        kind: "rate_change".to_owned(),
        subject: SubjectKind::Topic.named(topic),
        title: format!("Writes to {topic} have {change}"),
        evidence: vec![
            format!("It got {now:.0} records a second in the last {}", time(third)),
            format!("Before that it got a steady {usual:.0} for {}", time(6 * third)),
        ],
        remedy: remedy.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_change_from_a_steady_rate_is_found() {
        let bursts = [[500.0; 5], [0.0; 5]].concat().repeat(4);
        let cases: [(&[f32], &[f32], Option<&str>); 8] = [
            (&[400.0; 5], &[100.0; 40], Some("jumped")),
            (&[20.0; 5], &[100.0; 40], Some("dropped")),
            (&[0.0; 5], &[100.0; 40], Some("stopped")),
            (&[200.0; 5], &[100.0; 40], None),
            (&[100.0, 5000.0, 100.0, 100.0, 100.0], &[100.0; 40], None),
            (&[0.0; 5], &[2.0; 40], None),
            (&[500.0; 5], &[0.0; 40], None),
            (&[0.0; 5], &bursts, None),
        ];
        for (recent, earlier, expected) in cases {
            let title =
                examine("t", &[recent, earlier].concat(), Duration::ZERO).map(|finding| finding.title);
            assert_eq!(title, expected.map(|change| format!("Writes to t have {change}")), "{recent:?}");
        }
    }
}

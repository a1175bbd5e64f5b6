//! Showing how far the cluster is with moving replicas.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::{count, visible};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// On standard error. The bar needs a terminal, and is gone once dropped.
pub struct Follower {
    bar: ProgressBar,
    /// What one move is of.
    noun: &'static str,
    noted: BTreeSet<String>,
}

impl Follower {
    pub fn new(noun: &'static str, total: u64) -> Follower {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {elapsed}").expect("the template is well formed");
        let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
        Follower { bar, noun, noted: BTreeSet::new() }
    }

    /// Until the next look. It grows with the wait, because each look is a login, which the audit log notes.
    pub async fn pause(&self) {
        tokio::time::sleep((self.bar.elapsed() / 50).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }

    pub fn show<'a>(&mut self, left: u64, bytes_left: u64, obstacles: impl IntoIterator<Item = &'a String>) {
        let total = self.bar.length().unwrap_or(0).max(left);
        self.bar.set_length(total);
        self.bar.set_position(total - left);
        self.bar.set_message(format!("{} and {} left", count(left, self.noun), HumanBytes(bytes_left)));
        for obstacle in obstacles.into_iter().filter(|it| self.noted.insert((*it).clone())) {
            // A notice that cannot be shown is no reason to fail.
            let _ = self.bar.suspend(|| writeln!(io::stderr(), "note: {}", visible(obstacle.clone())));
        }
    }
}

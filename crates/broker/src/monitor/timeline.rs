//! The steps at which history is kept, and a value's course over them.

use std::collections::VecDeque;
use std::time::Duration;

use kasen_settings::MonitorSettings;
use kasen_wire::Timestamp;
use tokio::time::Instant;

/// In `monitor.window.ms`.
pub const WINDOW: usize = 15;
pub const KEPT: usize = 3 * WINDOW;

#[derive(Default)]
pub struct Timeline {
    /// The newest first.
    steps: VecDeque<(Instant, Timestamp)>,
    count: u64,
    last_sample: Option<Instant>,
    /// Since the sample before.
    pub elapsed: Duration,
    /// Whether the latest sample is a step.
    pub is_step: bool,
}

impl Timeline {
    pub fn advance(&mut self, time: Timestamp, settings: &MonitorSettings) {
        let now = Instant::now();
        self.elapsed = self.last_sample.replace(now).map_or(Duration::ZERO, |last| now - last);
        self.is_step =
            self.steps.front().is_none_or(|(last, _)| now - *last >= settings.window / WINDOW as u32);
        if self.is_step {
            self.count += 1;
            self.steps.truncate(KEPT);
            self.steps.push_front((now, time));
        }
    }

    /// From the step so many back until the latest.
    pub fn span(&self, back: usize) -> Option<Duration> {
        Some(self.steps.front()?.0 - self.steps.get(back)?.0)
    }

    pub fn time(&self, back: usize) -> Option<Timestamp> {
        self.steps.get(back).map(|(_, time)| *time)
    }
}

/// It stores only changes, so that what is idle costs one entry.
pub struct Track<T>(VecDeque<(u64, T)>);

impl<T> Default for Track<T> {
    fn default() -> Track<T> {
        Track(VecDeque::new())
    }
}

impl<T: Copy + PartialEq> Track<T> {
    /// Does nothing between steps.
    pub fn note(&mut self, timeline: &Timeline, value: T) {
        if timeline.is_step && self.0.back().is_none_or(|(_, last)| *last != value) {
            self.0.push_back((timeline.count, value));
        }
        while self.0.get(1).is_some_and(|(step, _)| step + KEPT as u64 <= timeline.count) {
            self.0.pop_front();
        }
    }

    /// `None` before it began.
    pub fn at(&self, timeline: &Timeline, back: usize) -> Option<T> {
        let step = timeline.count.checked_sub(back as u64)?;
        let index = self.0.partition_point(|(changed, _)| *changed <= step).checked_sub(1)?;
        Some(self.0[index].1)
    }

    /// The last window's values, oldest first, once it has them all.
    pub fn window(&self, timeline: &Timeline) -> Option<Vec<T>> {
        (0..=WINDOW).rev().map(|back| self.at(timeline, back)).collect()
    }

    pub fn is_constant(&self) -> bool {
        self.0.len() <= 1
    }
}

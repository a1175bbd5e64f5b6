//! Watching the cluster. Each broker keeps a short history of its own replicas and groups, and whichever node is
//! asked adds up what they all tell.

mod findings;
mod groups;
mod lag;
mod latency;
mod metrics;
mod node;
mod partitions;
mod reading;
mod timeline;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kasen_http::Finding;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::sleep;

pub use self::groups::GroupReading;
pub use self::lag::{Measure, MeasureLags};
pub use self::latency::Latencies;
pub use self::node::Moment;
pub use self::reading::{AskReading, Choice, Panorama, TopicReading};
use self::timeline::Timeline;
use crate::Broker;

/// Asked at each sample, with the window. A finding that comes with a group counts only while that is far behind.
pub type Finder = Box<dyn Fn(Duration) -> Vec<(Finding, Option<String>)> + Send + Sync>;

#[derive(Default)]
pub struct Monitor {
    pub latencies: Latencies,
    backlogs: lag::Cache,
    history: Mutex<History>,
    finder: OnceLock<Finder>,
    panoramas: Panoramas,
}

/// Each makes every broker read its whole history, so further ones wait.
struct Panoramas(Semaphore);

impl Default for Panoramas {
    fn default() -> Panoramas {
        Panoramas(Semaphore::new(8))
    }
}

#[derive(Default)]
struct History {
    timeline: Timeline,
    partitions: partitions::Partitions,
    groups: groups::Groups,
    node: node::Node,
    of_services: Vec<(Finding, Option<String>)>,
}

impl Broker {
    /// Starts taking samples.
    pub fn monitor_with(self: &Arc<Self>, finder: Finder) {
        if self.monitor.finder.set(finder).is_ok() && self.settings.is_broker {
            let broker = self.clone();
            tokio::spawn(self.until_stopped(async move {
                loop {
                    broker.sample().await;
                    sleep(broker.settings.monitor.interval).await;
                }
            }));
        }
    }

    async fn sample(&self) {
        let settings = &self.settings.monitor;
        let (groups, disks) = tokio::join!(self.measure_groups(|_| true), self.disk_spaces());
        let of_services = self.monitor.finder.get().map(|find| find(settings.window)).unwrap_or_default();
        let (view, history) = (self.view(), &mut *self.monitor.history.lock());
        history.timeline.advance(self.now(), settings);
        history.partitions.sample(&view, &history.timeline);
        history.groups.sample(groups, &history.timeline);
        history.node.sample(
            self,
            &view,
            disks,
            &history.partitions,
            history.groups.total_lag(),
            &history.timeline,
        );
        history.of_services = of_services;
        self.monitor.backlogs.forget_old();
    }
}

//! How a node watches itself.

use std::time::Duration;

use crate::layers::{Layers, Values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MonitorSettings {
    pub interval: Duration,
    pub window: Duration,
    pub disk_horizon: Duration,
    pub max_series: usize,
}

impl MonitorSettings {
    pub(crate) fn read(layers: &Layers) -> MonitorSettings {
        MonitorSettings {
            interval: layers.millis("monitor.interval.ms"),
            window: layers.millis("monitor.window.ms"),
            disk_horizon: layers.millis("monitor.disk.horizon.ms"),
            max_series: layers.get("monitor.max.series"),
        }
    }
}

//! What an instance reports of itself.

use std::time::Duration;

use serde::Serialize;

use crate::engine::{Gauges, Meter};
use crate::topology::{Drive, Graph, NodeId, StageId};

/// One instance's figures, at most a commit interval old.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// In the order of the topology's description.
    pub operators: Vec<OperatorMetrics>,
    /// Those that the instance runs or keeps a copy of.
    pub tasks: Vec<TaskMetrics>,
}

impl Metrics {
    /// The figures of the operator with this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorMetrics> {
        self.operators.iter().find(|operator| operator.name == name)
    }
}

/// One operator's figures, over the instance's running tasks. Counts include work that was done again.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct OperatorMetrics {
    /// As in the topology's description.
    pub name: String,
    /// How many records it has been given.
    pub records: u64,
    /// The same per second, over the last one.
    pub rate: f64,
    /// The time spent in it, without the operators after it. Estimated from one record in 61.
    pub busy: Duration,
    /// How many records came too late for it.
    pub late: u64,
    /// How many records it failed on.
    pub failed: u64,
    /// Its event time in the task that is furthest behind, if it has one.
    pub watermark: Option<i64>,
    /// The size of its committed keys and values.
    pub state_bytes: u64,
    /// The age of the oldest of its tasks' latest snapshots. `None` unless each has one.
    pub snapshot_age: Option<Duration>,
}

/// One task: one partition of one stage.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskMetrics {
    /// As in the topology's description.
    pub stage: String,
    /// Of the stage's inputs.
    pub partition: i32,
    /// What it is doing.
    pub phase: Phase,
    /// How many entries it has loaded from snapshots.
    pub restored_from_snapshot: u64,
    /// How many records it has read from its changelog.
    pub restored_from_changelog: u64,
    /// What its state takes in memory, apart from the disk's shared cache.
    pub memory_bytes: usize,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Phase {
    /// It is this instance's, and its state is being brought up to date.
    #[default]
    Restoring,
    /// It processes records and answers queries.
    Running,
    /// It is another's, and this copy is behind.
    WarmingUp,
    /// It is another's, and this copy could take over at once.
    Standby,
}

/// What one running task adds to its operators' figures.
pub(crate) struct Sample {
    pub stage: StageId,
    pub gauges: Gauges,
    pub snapshot_age: Option<Duration>,
}

pub(crate) fn of_operators(
    graph: &Graph,
    meters: &[Meter],
    rates: &[f64],
    samples: &[Sample],
) -> Vec<OperatorMetrics> {
    let operator = |node: NodeId| {
        let samples = samples.iter().filter(|sample| sample.stage == graph.nodes[node].stage);
        let clock = graph
            .clocks
            .iter()
            .position(|clock| clock.node == node && matches!(clock.drive, Drive::Events { .. }));
        let states = graph.states.iter().filter(|state| state.node == node && state.stored.is_some());
        let sizes = samples
            .clone()
            .flat_map(|sample| states.clone().filter_map(|state| sample.gauges.sizes.get(&state.prefix)));
        let ages: Option<Vec<_>> = samples.clone().map(|sample| sample.snapshot_age).collect();
        let Meter { records, busy, late, failed } = meters[node];
        OperatorMetrics {
            name: graph.nodes[node].name.clone(),
            records,
            rate: rates.get(node).copied().unwrap_or_default(),
            busy,
            late,
            failed,
            watermark: clock
                .and_then(|clock| samples.clone().map(|it| it.gauges.times[clock]).min())
                .filter(|time| *time >= 0),
            state_bytes: sizes.sum(),
            snapshot_age: ages
                .filter(|_| states.clone().next().is_some())
                .and_then(|ages| ages.into_iter().max()),
        }
    };
    (0..graph.stages.len()).flat_map(|stage| graph.nodes_of(stage)).map(operator).collect()
}

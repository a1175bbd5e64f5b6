//! What a commit writes to the changelog: each entry that has changed, and then the task's own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CHANGELOG, Engine, OUTBOX_BYTES, Outbox};
use crate::error::Fault;
use crate::state::{Key, State, Value};
use crate::topology::Drive;
use crate::{Result, data};

/// All that a task knows beyond its operators' entries. Everything is by name, so it outlasts an upgrade.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// By topic id. They count if the group's have expired.
    pub offsets: BTreeMap<String, i64>,
    /// By clock.
    pub times: BTreeMap<String, i64>,
    /// By source, for watermarks.
    pub newest: BTreeMap<String, i64>,
    /// By state, in bytes.
    pub sizes: BTreeMap<String, u64>,
    pub serial: u64,
}

impl Checkpoint {
    pub const KEY: &[u8] = &[0; 7];

    pub fn read(state: &State) -> Result<Checkpoint> {
        state
            .committed(Checkpoint::KEY)?
            .map_or_else(|| Ok(Checkpoint::default()), |bytes| Checkpoint::decode(&bytes))
    }

    pub fn decode(bytes: &[u8]) -> Result<Checkpoint> {
        data::decode(bytes).map_err(Fault::into_error)
    }

    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("a checkpoint is plain data")
    }
}

/// How far a commit's changes have been handed out.
#[derive(Default)]
pub(crate) struct Progress {
    lane: usize,
    change: usize,
}

impl Engine {
    /// Adds some more of the open transaction's changes to `out`. Returns whether that was all.
    pub fn log_changes(&mut self, progress: &mut Progress, out: &mut Outbox) -> Result<bool> {
        let to = (CHANGELOG, self.site.partition);
        while let Some(cache) = self.state.lanes.get(progress.lane) {
            for change in cache.read().changes(progress.change) {
                if out.bytes() >= OUTBOX_BYTES {
                    return Ok(false);
                }
                progress.change += 1;
                if change.before != change.after {
                    let size = |value: Option<&[u8]>| {
                        value.map_or(0, |value| (change.key.len() + value.len()) as u64)
                    };
                    let total =
                        self.sizes.entry(*change.key.first_chunk().expect("a key has a prefix")).or_default();
                    *total = (*total + size(change.after)).saturating_sub(size(change.before));
                    out.push(to, Some(change.key), change.after, None, Vec::new());
                }
            }
            *progress = Progress { lane: progress.lane + 1, change: 0 };
        }
        let checkpoint = self.checkpoint().encode();
        out.push(to, Some(Checkpoint::KEY), Some(&checkpoint), None, Vec::new());
        self.state
            .lane_of(Checkpoint::KEY)
            .write()
            .set(Key::new(Checkpoint::KEY), Some(Value::from_vec(checkpoint)))?;
        Ok(true)
    }

    fn checkpoint(&self) -> Checkpoint {
        let (job, graph) = (&self.site.job, &self.site.job.graph);
        let clocks = self
            .site
            .stage()
            .clocks
            .iter()
            .filter(|clock| matches!(graph.clocks[**clock].drive, Drive::Events { .. }));
        let newest = |source| (graph.source_name(source).to_owned(), self.timekeeper.settled(source));
        let size =
            |state: &crate::topology::StateSpec| Some((state.name.clone(), *self.sizes.get(&state.prefix)?));
        Checkpoint {
            offsets: self
                .positions()
                .map(|(source, offset)| (job.inputs[source].id.to_string(), offset))
                .collect(),
            times: clocks.map(|clock| (graph.clock_name(*clock), self.lanes[0].times[*clock])).collect(),
            newest: self.site.sources().filter(|_| job.config.watermarks.is_some()).map(newest).collect(),
            sizes: graph.states.iter().filter_map(size).collect(),
            serial: self.lanes.iter().map(|lane| lane.serial).max().unwrap_or(0),
        }
    }
}

//! Reading what has been committed, from any thread.

use std::sync::Arc;

use super::Job;
use super::context::MAX_KEY_BYTES;
use crate::Result;
use crate::data::KeyGroup;
use crate::state::{Entry, Key, Limit, Reader, Space, State, Value};
use crate::topology::Graph;

pub(crate) struct Committed {
    /// `None` for a global table.
    graph: Option<Arc<Graph>>,
    state: Arc<State>,
    group: KeyGroup,
    found: Option<Value>,
}

impl Committed {
    pub fn new(graph: &Arc<Graph>, state: Arc<State>, group: KeyGroup) -> Committed {
        Committed { graph: Some(graph.clone()), state, group, found: None }
    }

    /// `None` until it has been loaded.
    pub fn of_global(job: &Job, index: usize) -> Option<Committed> {
        let state = job.globals[index].read().clone()?;
        Some(Committed { graph: None, state, group: KeyGroup::default(), found: None })
    }

    /// What a global table's keys start with.
    pub fn global_key() -> Key {
        Key::new(&[1, 0, 0, 0, 0])
    }
}

impl Reader for Committed {
    fn key(&self, space: Space) -> Key {
        self.graph.as_ref().map_or_else(Committed::global_key, |graph| graph.key(space))
    }

    fn group(&self) -> KeyGroup {
        self.group
    }

    fn get(&mut self, key: &Key) -> Result<Option<&[u8]>> {
        self.found = if key.len() > MAX_KEY_BYTES { None } else { self.state.committed(key)? };
        Ok(self.found.as_deref())
    }

    fn scan(&mut self, from: &Key, to: &Key, limit: Limit) -> Result<Vec<Entry>> {
        if from.len() > MAX_KEY_BYTES + 1 {
            Ok(Vec::new())
        } else {
            self.state.scan_committed(from, Some(to), limit)
        }
    }
}

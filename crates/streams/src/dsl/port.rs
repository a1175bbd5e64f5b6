//! Where one operator calls the next.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Shared;
use crate::engine::Context;
use crate::error::Outcome;
use crate::topology::NodeId;

#[derive(Clone)]
pub(crate) struct Record<K, V> {
    pub key: K,
    pub value: V,
    pub time: i64,
}

impl<K, V> Record<K, V> {
    pub fn with<W>(self, value: W) -> Record<K, W> {
        Record { key: self.key, value, time: self.time }
    }

    pub fn map<W>(self, change: impl FnOnce(V) -> W) -> Record<K, W> {
        Record { key: self.key, value: change(self.value), time: self.time }
    }
}

type Call<K, V> = Box<dyn Fn(&mut Context<'_>, Record<K, V>) -> Outcome + Send + Sync>;

/// An operator's output. Others attach to it until the topology is built, and are called in that order.
pub(crate) struct Port<K, V> {
    attached: Mutex<Vec<(NodeId, Call<K, V>)>>,
    fixed: OnceLock<Vec<(NodeId, Call<K, V>)>>,
}

impl<K: Clone, V: Clone> Port<K, V> {
    pub fn new() -> Arc<Port<K, V>> {
        Arc::new(Port { attached: Mutex::default(), fixed: OnceLock::new() })
    }

    pub fn attach(&self, node: NodeId, call: impl Fn(&mut Context<'_>, Record<K, V>) -> Outcome + Shared) {
        self.attached.lock().push((node, Box::new(call)));
    }

    fn calls(&self) -> &[(NodeId, Call<K, V>)] {
        self.fixed.get_or_init(|| std::mem::take(&mut self.attached.lock()))
    }

    pub fn is_used(&self) -> bool {
        !self.calls().is_empty()
    }

    pub fn emit(&self, cx: &mut Context<'_>, record: Record<K, V>) -> Outcome {
        let Some(((last, call), others)) = self.calls().split_last() else { return Ok(()) };
        for (node, call) in others {
            cx.within(*node, |cx| call(cx, record.clone()))?;
        }
        cx.within(*last, |cx| call(cx, record))
    }
}
